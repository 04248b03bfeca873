/*
 * receiver.c: one receiver of alerts. Its record in the store says what it is still owed, for whoever tells
 * it next: "TIME; ID=TIME ID=TIME". It is owed an alert's news from the first time that stands with its id.
 * Of an alert that is not listed, it is owed all if that fires, and else the news from the leading time on.
 * 0.1.0 wrote that time alone, for all alerts.
 */
#include "aggregator/alerts/notifiers/receiver.h"

#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

#include "aggregator/alerts/notifiers/payload.h"
#include "aggregator/alerts/storage.h"
#include "aggregator/http_client/curl.h"

#define API_PATH "/api/v2/alerts"
/* How long Alertmanager goes on with an alert if we fall silent: enough for a restart or an upgrade. */
#define VALID_NS (15 * NS_PER_MINUTE)
#define MESSAGE_PLACES 100
/* The record of a receiver that has none: it is new, and is told only of what fires. */
#define NEW_RECORD "9999999999999999999;"

/* People give the address of Alertmanager, or of its API. */
static const char *api_url(const char *url, struct arena *arena)
{
	size_t query_at = strcspn(url, "?#"), length = query_at, api_length = strlen(API_PATH);

	while (url[length - 1] == '/')
		length--;
	if (length >= api_length && !strncmp(url + length - api_length, API_PATH, api_length))
		length -= api_length;
	return arena_printf(arena, "%.*s" API_PATH "%s", (int)length, url, url + query_at);
}

int alert_receiver_open(struct alert_receiver *receiver, struct destination to, struct arena *arena,
			struct error *err)
{
	static const char *const kinds[] = { "Alertmanager", "webhook", "heartbeat" };

	receiver->record_name =
		arena_printf(arena, "told/%016" PRIx64, (uint64_t)XXH3_64bits(to.url, strlen(to.url)));
	to.name = receiver->name =
		arena_printf(arena, "%s %s", kinds[receiver->kind], net_url_shown(to.url, arena));
	to.counts = &notification_counts[receiver->kind];
	to.takes_state = receiver->kind != RECEIVER_WEBHOOK;
	to.takes_arrays = receiver->kind == RECEIVER_ALERTMANAGER;
	to.url = to.takes_arrays ? api_url(to.url, arena) : to.url;
	return outbox_new(&receiver->outbox, &to, err);
}

void alert_receiver_post(struct alert_receiver *receiver, const struct alert *alert, bool is_news,
			 uint64_t lapses_ns)
{
	bool by_place = receiver->kind == RECEIVER_ALERTMANAGER;
	uint64_t news_ns = is_news ? alert_news_ns(alert) : NO_NEWS;
	struct arena arena = { 0 };
	struct alert shown = alert_for_store(alert, receiver->links.store_options, &arena);

	/* One that lapses is a beat or a trial, and is not stored. */
	receiver->latest_ns = MAX(receiver->latest_ns, lapses_ns ? 0 : alert_news_ns(alert));
	lapses_ns = lapses_ns ?: time_floor(clock_ns(CLOCK_REALTIME) + VALID_NS, NS_PER_S);
	for (size_t first = 0; first < (by_place ? alert->places.count : is_news); first += MESSAGE_PLACES) {
		char *text = by_place ? payload_alertmanager(&shown, first, MESSAGE_PLACES, lapses_ns,
							     receiver->links.page_url)
				      : payload_webhook(&shown, receiver->links.page_url);

		outbox_post(receiver->outbox, (struct outbox_message){ xstrdup(alert->id), text, first,
								       news_ns, alert_is_of_store(alert) });
	}
	arena_release(&arena);
}

static uint64_t owed_since_ns(const char *record, const struct alert *alert, struct arena *arena)
{
	const char *entry = strstr(record, arena_printf(arena, " %s=", alert->id));

	if (entry)
		return strtoull(strchr(entry, '=') + 1, NULL, 10);
	if (strchr(record, ';') && (alert_is_of_store(alert) || !alert->end_ns))
		return alert_is_of_store(alert) ? NO_NEWS : 0;
	return strtoull(record, NULL, 10);
}

int alert_receiver_resume(struct alert_receiver *receiver, struct store *store, const struct alerts *firing,
			  struct error *err)
{
	struct arena arena = { 0 };
	struct alerts all = { 0 };
	struct record record;
	int ret = alert_storage_get(store, "", receiver->record_name, &arena, &record, err)
			  ?: alert_storage_all(store, &arena, &all, err);

	for (size_t i = all.count; ret >= 0 && i--;) {
		/* One that the last poll saw firing is told as that saw it. The next poll tells the rest. */
		const struct alert *polled = alerts_find(firing, all.items[i].id),
				   *alert = polled ?: &all.items[i];
		uint64_t since_ns = owed_since_ns(record.data ?: NEW_RECORD, alert, &arena);
		struct alert begun = *alert;

		if (!polled && !alert->end_ns && !alert_is_of_store(alert))
			continue;
		begun.end_ns = 0;
		begun.outcome = NULL;
		if (polled || alert_news_ns(&begun) >= since_ns)
			alert_receiver_post(receiver, &begun, alert_news_ns(&begun) >= since_ns, 0);
		if (alert->end_ns && alert->end_ns >= since_ns)
			alert_receiver_post(receiver, alert, true, 0);
		receiver->latest_ns = MAX(receiver->latest_ns, alert_news_ns(alert));
	}
	receiver->is_ours = ret >= 0;
	arena_release(&arena);
	return ret;
}

int alert_receiver_save(struct alert_receiver *receiver, struct store *store, const struct alerts *firing,
			struct error *err)
{
	struct record record = { receiver->record_name };
	char *text;
	FILE *out = open_memstream(&text, &record.size_bytes);
	uint64_t hash;
	int ret = 0;

	fprintf(out, "%" PRIu64 ";", receiver->latest_ns + 1);
	outbox_owed(receiver->outbox, out);
	for (const struct alert *alert = firing->items; alert < END_OF(firing); alert++)
		fprintf(out, " %s=%" PRIu64, alert->id, alert_news_ns(alert) + 1);
	fclose(out);
	record.data = text;
	hash = XXH3_64bits(text, record.size_bytes);
	if (hash != receiver->record_hash)
		ret = store_put_records(store, ALERT_STORAGE_KIND, &record, 1, err);
	receiver->record_hash = ret < 0 ? 0 : hash;
	free(text);
	return ret;
}
