/* storage.c: the alerts in a store, which all its aggregators and every reading command share. */
#include "aggregator/alerts/storage.h"

#include <stdlib.h>
#include <string.h>

#include "aggregator/alerts/alert_json.h"
#include "aggregator/store/trusted_time.h"
#include "common/base/log.h"

/*
 * An alert is overruled when it is ended from outside its check, as by --accept. It is stored under this
 * prefix too, so that one short read tells which of the checks' firing alerts have ended.
 */
#define OVERRULED "overruled/"
#define KEEP_NS (90 * NS_PER_DAY)
#define KEEP_COUNT 10000

/* A damaged record is passed over, or it would keep every later alert from being sent. */
static int read_alerts(struct store *store, const char *prefix, struct arena *arena, struct alerts *list,
		       struct error *err)
{
	static _Thread_local uint64_t complained_ns;
	struct record *records;
	size_t count;
	int ret = store_get_records(store, ALERT_STORAGE_KIND, prefix, arena, &records, &count, err);

	for (size_t i = 0; ret >= 0 && i < count; i++)
		if (alerts_decode(records[i].data, records[i].size_bytes, arena, list, err) < 0 &&
		    log_is_due(&complained_ns, NS_PER_HOUR))
			log_warning("the store's record %s is damaged, and its alerts are left out: %s",
				    records[i].name, err->message);
	return ret;
}

int alert_storage_ended(struct store *store, const char *id, struct arena *arena, struct alerts *list,
			struct error *err)
{
	size_t before = list->count;
	int ret = read_alerts(store, arena_printf(arena, ALERT_STORAGE_ENDED "%s", id), arena, list, err);

	return ret < 0 ? ret : (int)(list->count - before);
}

int alert_storage_overruled(struct store *store, struct arena *arena, struct alerts *list, struct error *err)
{
	return read_alerts(store, OVERRULED, arena, list, err);
}

int alert_storage_of_check(struct store *store, const char *name, struct arena *arena, struct alerts *list,
			   struct error *err)
{
	return read_alerts(store, arena_printf(arena, ALERT_STORAGE_FIRING "%s", name), arena, list, err);
}

int alert_storage_firing(struct store *store, struct arena *arena, struct alerts *list, struct error *err)
{
	struct alerts claimed = { 0 }, overruled = { 0 };
	int ret = read_alerts(store, ALERT_STORAGE_FIRING, arena, &claimed, err);

	if (ret >= 0 && claimed.count)
		ret = alert_storage_overruled(store, arena, &overruled, err);
	for (size_t i = 0; i < claimed.count; i++)
		if (!alerts_find(&overruled, claimed.items[i].id))
			alerts_add(list, &claimed.items[i], arena);
	alerts_sort(list);
	return MIN(ret, 0);
}

int alert_storage_list(struct store *store, const struct selection *selection, uint64_t now_ns,
		       struct arena *arena, struct alerts *list, struct error *err)
{
	/* The firing ones are read first, so an alert that ends between the two reads is not missed. */
	int ret = alert_storage_firing(store, arena, list, err);
	struct alerts firing = *list, ended = { 0 };

	if (ret >= 0)
		ret = read_alerts(store, ALERT_STORAGE_ENDED, arena, &ended, err);
	for (size_t i = 0; i < ended.count; i++)
		if (!alerts_find(&firing, ended.items[i].id))
			alerts_add(list, &ended.items[i], arena);
	alerts_select(list, selection, now_ns);
	alerts_sort(list);
	return MIN(ret, 0);
}

struct record alert_storage_record(const char *prefix, const char *name, const struct alerts *list,
				   struct arena *arena)
{
	struct record record = { .name = arena_printf(arena, "%s%s", prefix, name) };
	char *text;

	if (!list->count)
		return record;
	text = alerts_encode(list);
	record.data = arena_strdup(arena, text);
	record.size_bytes = strlen(text);
	free(text);
	return record;
}

int alert_storage_end(struct store *store, const struct alert *alert, struct error *err)
{
	struct arena arena = { 0 };
	struct alert copy = *alert;
	const struct alerts one = { &copy, 1 };
	const struct record records[] = { alert_storage_record(ALERT_STORAGE_ENDED, alert->id, &one, &arena),
					  alert_storage_record(OVERRULED, alert->id, &one, &arena) };
	int ret = store_put_records(store, ALERT_STORAGE_KIND, records, ARRAY_SIZE(records), err);

	arena_release(&arena);
	return ret;
}

int alert_storage_prune(struct store *store, uint64_t now_ns, struct error *err)
{
	struct alerts ended = { 0 }, overruled = { 0 }, claimed = { 0 };
	struct arena arena = { 0 };
	int ret = trusted_time_read(store, now_ns, &now_ns, err)
			  ?: read_alerts(store, ALERT_STORAGE_ENDED, &arena, &ended, err)
			  ?: alert_storage_overruled(store, &arena, &overruled, err)
			  ?: read_alerts(store, ALERT_STORAGE_FIRING, &arena, &claimed, err);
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
			deletions[count++].name = arena_printf(&arena, OVERRULED "%s", overruled.items[i].id);
	if (ret >= 0 && count) {
		log_info("dropping %zu records of alerts that ended long ago", count);
		ret = store_put_records(store, ALERT_STORAGE_KIND, deletions, count, err);
	}
	arena_release(&arena);
	return ret;
}
