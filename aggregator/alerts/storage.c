/* storage.c: the alerts in a store, which all its aggregators and every reading command share. */
#include "aggregator/alerts/storage.h"

#include <string.h>
#include <xxhash.h>

#include "aggregator/alerts/alert_json.h"
#include "aggregator/alerts/print.h"
#include "aggregator/store/trusted_time.h"
#include "common/base/log.h"

#define KEEP_NS (90 * NS_PER_DAY)
#define KEEP_COUNT 10000

int alert_storage_get(struct store *store, const char *prefix, const char *name, struct arena *arena,
		      struct record *record, struct error *err)
{
	struct record *found;
	size_t count;
	int ret;

	*record = (struct record){ arena_printf(arena, "%s%s", prefix, name) };
	ret = store_get_records(store, ALERT_STORAGE_KIND, record->name, arena, &found, &count, err);
	if (ret >= 0 && count)
		*record = *found;
	return ret;
}

/* A damaged record is passed over, or it would keep every later alert from being sent. */
int alert_storage_read(struct store *store, const char *prefix, const char *name, struct arena *arena,
		       struct alerts *list, struct error *err)
{
	static _Thread_local uint64_t complained_ns;
	struct record *records;
	size_t count;
	int ret = store_get_records(store, ALERT_STORAGE_KIND, arena_printf(arena, "%s%s", prefix, name),
				    arena, &records, &count, err);

	for (size_t i = 0; ret >= 0 && i < count; i++)
		if (alerts_decode(records[i].data, records[i].size_bytes, arena, list, err) < 0 &&
		    log_is_due(&complained_ns, NS_PER_HOUR))
			log_warning("the store's record %s is damaged, and its alerts are left out: %s",
				    records[i].name, err->message);
	return ret;
}

int alert_storage_firing(struct store *store, struct arena *arena, struct alerts *list, struct error *err)
{
	struct alerts claimed = { 0 }, overruled = { 0 };
	int ret = alert_storage_read(store, ALERT_STORAGE_FIRING, "", arena, &claimed, err);

	if (ret >= 0 && claimed.count)
		ret = alert_storage_read(store, ALERT_STORAGE_OVERRULED, "", arena, &overruled, err);
	for (size_t i = 0; i < claimed.count; i++)
		if (!alerts_find(&overruled, claimed.items[i].id))
			alerts_add(list, &claimed.items[i], arena);
	alerts_sort(list);
	return ret;
}

/* The firing ones are read first, so an alert that ends between the two reads is not missed. */
int alert_storage_all(struct store *store, struct arena *arena, struct alerts *list, struct error *err)
{
	struct alerts firing = { 0 };
	int ret = alert_storage_firing(store, arena, &firing, err)
			  ?: alert_storage_read(store, ALERT_STORAGE_ENDED, "", arena, list, err);
	const struct alerts ended = *list;

	for (size_t i = 0; i < firing.count; i++)
		if (!alerts_find(&ended, firing.items[i].id))
			alerts_add(list, &firing.items[i], arena);
	alerts_sort(list);
	return ret;
}

int alert_storage_hash(struct store *store, uint64_t *hash, struct error *err)
{
	static const char *const prefixes[] = { ALERT_STORAGE_FIRING, ALERT_STORAGE_OVERRULED };
	struct arena arena = { 0 };
	struct record *records;
	size_t count;
	int ret = 0;

	*hash = 1;
	for (size_t i = 0; ret >= 0 && i < ARRAY_SIZE(prefixes); i++) {
		ret = store_get_records(store, ALERT_STORAGE_KIND, prefixes[i], &arena, &records, &count,
					err);
		for (size_t j = 0; ret >= 0 && j < count; j++)
			*hash = XXH3_64bits_withSeed(records[j].data, records[j].size_bytes, *hash);
	}
	arena_release(&arena);
	return ret;
}

struct record alert_storage_record(const char *prefix, const char *name, const struct alerts *list,
				   struct arena *arena)
{
	const char *text = list->count ? alerts_encode(list, arena) : NULL;

	return (struct record){ arena_printf(arena, "%s%s", prefix, name), text, strlen(text ?: "") };
}

int alert_storage_end(struct store *store, struct alert *alert, const char *outcome, uint64_t now_ns,
		      struct arena *arena, struct error *err)
{
	struct alerts ended = { 0 }, one = { alert, 1 };
	struct record records[2];
	int ret = alert_storage_read(store, ALERT_STORAGE_ENDED, alert->id, arena, &ended, err);

	if (ended.count)
		*alert = *ended.items;
	if (ret < 0 || ended.count)
		return ret;
	alert_end(alert, outcome, now_ns);
	records[0] = alert_storage_record(ALERT_STORAGE_ENDED, alert->id, &one, arena);
	records[1] = alert_storage_record(ALERT_STORAGE_OVERRULED, alert->id, &one, arena);
	return store_put_records(store, ALERT_STORAGE_KIND, records, ARRAY_SIZE(records), err);
}

int alert_storage_prune(struct store *store, uint64_t now_ns, struct error *err)
{
	struct alerts ended = { 0 }, overruled = { 0 }, claimed = { 0 };
	struct arena arena = { 0 };
	int ret = trusted_time_read(store, now_ns, &now_ns, err)
			  ?: alert_storage_read(store, ALERT_STORAGE_ENDED, "", &arena, &ended, err)
			  ?: alert_storage_read(store, ALERT_STORAGE_OVERRULED, "", &arena, &overruled, err)
			  ?: alert_storage_read(store, ALERT_STORAGE_FIRING, "", &arena, &claimed, err);
	struct record *deletions = ARENA_NEW(&arena, struct record, ended.count + overruled.count);
	size_t count = 0;

	alerts_sort(&ended);
	for (size_t i = 0; i < ended.count; i++)
		if (i >= KEEP_COUNT || ended.items[i].end_ns + KEEP_NS < now_ns)
			deletions[count++].name =
				arena_printf(&arena, ALERT_STORAGE_ENDED "%s", ended.items[i].id);
	for (size_t i = 0; i < overruled.count; i++)
		if (overruled.items[i].end_ns + NS_PER_HOUR < now_ns &&
		    !alerts_find(&claimed, overruled.items[i].id))
			deletions[count++].name =
				arena_printf(&arena, ALERT_STORAGE_OVERRULED "%s", overruled.items[i].id);
	if (ret >= 0 && count) {
		log_info("dropping %zu records of alerts that ended long ago", count);
		ret = store_put_records(store, ALERT_STORAGE_KIND, deletions, count, err);
	}
	arena_release(&arena);
	return ret;
}
