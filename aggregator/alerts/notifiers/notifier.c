/* notifier.c: tells the log and the receivers what has changed among the store's alerts. */
#include "aggregator/alerts/notifiers/notifier.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "aggregator/alerts/notifiers/outbox.h"
#include "aggregator/alerts/storage.h"
#include "aggregator/http_client/curl.h"
#include "aggregator/store/lease.h"
#include "common/base/log.h"

/* The record of a receiver that has none: it is new, and is told only of what fires. */
#define NEW_RECORD "9999999999999999999;"
#define THROUGH_ALERTMANAGER "alertmanager"
#define BEAT_NS NS_PER_MINUTE
#define BEAT_LAPSES_NS (3 * BEAT_NS)
#define STUCK_NS (5 * NS_PER_MINUTE)
/* Long enough to get past the group_wait of a usual route. */
#define TRIAL_LAPSES_NS (2 * NS_PER_MINUTE)

/*
 * A receiver's record says what it is still owed, for whoever tells it next: "TIME; ID=TIME ID=TIME". It is
 * owed an alert's news from the first time that stands with its id. Of an alert that is not listed, it is
 * owed all if that fires, and else the news from the leading time on. 0.1.0 wrote that time alone, for all.
 */
struct alert_receiver {
	struct outbox *outbox;
	enum receiver_kind kind;
	const char *record_name;
	uint64_t record_hash; /* as it was last written */
	struct lease lease;
	bool is_ours; /* this aggregator tells it, and has posted what it was owed */
};

struct notifier {
	VECTOR(struct alert_receiver) receivers;
	struct arena arena;
	bool beats_through_alertmanager;
	uint64_t last_beat_ns, latest_news_ns, reminded_ns;

	struct alerts firing;
	struct arena firing_arena;
	uint64_t firing_hash; /* 0 until they have been read */
};

static int option_url(void *field, const char *text, struct arena *arena, struct error *err)
{
	int ret = net_url_check(text, err);

	return ret < 0 ? ret : option_each(field, text, arena, err);
}

static int option_heartbeat(void *field, const char *text, struct arena *arena, struct error *err)
{
	return (strcasecmp(text, THROUGH_ALERTMANAGER) ? option_url : option_each)(field, text, arena, err);
}

#define FIELD(name) offsetof(struct delivery_config, name)
static const struct option_def defs[] = {
	{ "alertmanager", "URL", option_url, FIELD(alertmanagers),
	  "send alerts to this Alertmanager; repeat it for each member of a cluster" },
	{ "webhook", "URL", option_url, FIELD(webhooks),
	  "POST JSON here when an alert fires or ends; repeatable" },
	{ "heartbeat", "URL", option_heartbeat, FIELD(heartbeats),
	  "POST here each minute while alerting works, for a dead man's switch; the word "
	  "'" THROUGH_ALERTMANAGER "' keeps an alert named KvmstatHeartbeat firing instead" },
	{ "alertmanager-token-file", "FILE", option_text, FIELD(alertmanager_token_file),
	  "a bearer token for Alertmanager" },
	{ "webhook-token-file", "FILE", option_text, FIELD(webhook_token_file),
	  "a bearer token for the webhooks" },
	{ "alert-ca", "FILE", option_text, FIELD(ca_file),
	  "check the receivers' certificates against these, instead of the system's" },
	{ 0 },
};
const struct option_group alert_options = { "Alert delivery", defs, sizeof(struct delivery_config) };

static int add_receivers(struct notifier *notifier, const struct strings *urls,
			 struct destination destination, struct error *err)
{
	for (size_t i = 0; i < urls->count; i++) {
		const char *url = destination.url = urls->items[i];
		struct outbox *outbox;
		int ret;

		if (!strcasecmp(url, THROUGH_ALERTMANAGER)) {
			notifier->beats_through_alertmanager = true;
			continue;
		}
		ret = outbox_new(&outbox, &destination, err);
		if (ret < 0)
			return ret;
		*VECTOR_PUSH(&notifier->receivers) =
			(struct alert_receiver){ outbox, destination.kind,
						 arena_printf(&notifier->arena, "told/%016" PRIx64,
							      (uint64_t)XXH3_64bits(url, strlen(url))) };
	}
	return 0;
}

int notifier_new(struct notifier **out, const struct delivery_config *config, const char *page_url,
		 sem_t *delivered, struct error *err)
{
	const struct strings *urls[] = { &config->alertmanagers, &config->webhooks, &config->heartbeats };
	const char *token_files[] = { config->alertmanager_token_file, config->webhook_token_file, NULL };
	struct notifier *notifier = xcalloc(1, sizeof(*notifier));
	int ret = 0;

	if (config->ca_file && access(config->ca_file, R_OK) < 0)
		ret = error_set(err, -errno, "--alert-ca: cannot read %s: %m", config->ca_file);
	for (enum receiver_kind kind = 0; ret >= 0 && kind < ARRAY_SIZE(urls); kind++)
		ret = add_receivers(notifier, urls[kind],
				    (struct destination){ kind, NULL, token_files[kind], config->ca_file,
							  page_url, delivered },
				    err);
	if (ret >= 0 && notifier->beats_through_alertmanager && !config->alertmanagers.count)
		ret = error_set(err, -EUSAGE,
				"--heartbeat " THROUGH_ALERTMANAGER " needs --alertmanager URL");
	if (ret < 0) {
		notifier_free(notifier);
		return ret;
	}
	*out = notifier;
	return 0;
}

void notifier_free(struct notifier *notifier)
{
	if (!notifier)
		return;
	for (size_t i = 0; i < notifier->receivers.count; i++)
		outbox_free(notifier->receivers.items[i].outbox);
	free(notifier->receivers.items);
	arena_release(&notifier->arena);
	arena_release(&notifier->firing_arena);
	free(notifier);
}

int notifier_start(struct notifier *notifier, struct error *err)
{
	int ret = 0;

	for (size_t i = 0; i < notifier->receivers.count && ret >= 0; i++)
		ret = outbox_start(notifier->receivers.items[i].outbox, err);
	return ret;
}

void notifier_tell(struct notifier *notifier, const struct alert *alert, bool is_news)
{
	if (is_news && alert->end_ns)
		log_info("alert %s ended (%s): %s", alert->id, alert->outcome ?: "withdrawn", alert->summary);
	else if (is_news)
		log_warning("alert %s %s: %s. %s See: %s", alert->id,
			    alert->grown_ns ? "has grown" : "is firing", alert->summary,
			    alert->description ?: "", alert->command ?: "");
	notifier->latest_news_ns = MAX(notifier->latest_news_ns, alert_news_ns(alert));
	for (const struct alert_receiver *to = notifier->receivers.items; to < END_OF(&notifier->receivers);
	     to++)
		if (to->kind != RECEIVER_HEARTBEAT && (to->is_ours || alert_is_of_store(alert)))
			outbox_post(to->outbox, alert, is_news, 0);
}

/* Reads what fires now, and tells how that differs from what fired before. */
static int tell_changes(struct notifier *notifier, struct store *store, uint64_t now_ns, struct error *err)
{
	struct alerts stored = { 0 }, firing = { 0 }, ended = { 0 };
	struct arena arena = { 0 };
	int ret = alert_storage_firing(store, &arena, &stored, err);

	for (size_t i = stored.count; i--;)
		if (!alert_is_of_store(&stored.items[i]))
			alerts_add(&firing, &stored.items[i], &arena);
	for (size_t i = 0; ret >= 0 && i < notifier->firing.count; i++) {
		if (alerts_find(&firing, notifier->firing.items[i].id))
			continue;
		/* One that has not ended either was overwritten by an aggregator that judged differently. */
		alerts_add(&ended, &notifier->firing.items[i], &arena);
		ret = alert_storage_end(store, END_OF(&ended) - 1, "withdrawn", now_ns, &arena, err);
	}
	if (ret < 0) {
		arena_release(&arena);
		return ret;
	}
	for (size_t i = 0; i < ended.count; i++)
		notifier_tell(notifier, &ended.items[i], true);
	for (const struct alert *alert = firing.items; alert < END_OF(&firing); alert++) {
		const struct alert *before = alerts_find(&notifier->firing, alert->id);

		notifier_tell(notifier, alert, !before || alert->grown_ns > before->grown_ns);
	}
	arena_release(&notifier->firing_arena);
	notifier->firing_arena = arena;
	notifier->firing = firing;
	notifier->reminded_ns = now_ns;
	return 0;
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

static int post_what_is_owed(struct notifier *notifier, struct alert_receiver *receiver, struct store *store,
			     struct error *err)
{
	struct arena arena = { 0 };
	struct alerts all = { 0 };
	struct record record;
	int ret = alert_storage_get(store, "", receiver->record_name, &arena, &record, err)
			  ?: alert_storage_all(store, &arena, &all, err);

	for (size_t i = all.count; ret >= 0 && i--;) {
		/* One that the last poll saw firing is told as that saw it. The next poll tells the rest. */
		const struct alert *polled = alerts_find(&notifier->firing, all.items[i].id),
				   *alert = polled ?: &all.items[i];
		uint64_t since_ns = owed_since_ns(record.data ?: NEW_RECORD, alert, &arena);
		struct alert firing = *alert;

		if (!polled && !alert->end_ns && !alert_is_of_store(alert))
			continue;
		firing.end_ns = 0;
		firing.outcome = NULL;
		if (polled || alert_news_ns(&firing) >= since_ns)
			outbox_post(receiver->outbox, &firing, alert_news_ns(&firing) >= since_ns, 0);
		if (alert->end_ns && alert->end_ns >= since_ns)
			outbox_post(receiver->outbox, alert, true, 0);
		notifier->latest_news_ns = MAX(notifier->latest_news_ns, alert_news_ns(alert));
	}
	receiver->is_ours = ret >= 0;
	arena_release(&arena);
	return ret;
}

static int save_what_is_owed(const struct notifier *notifier, struct alert_receiver *receiver,
			     struct store *store, struct error *err)
{
	struct record record = { receiver->record_name };
	char *text;
	FILE *out = open_memstream(&text, &record.size_bytes);
	uint64_t hash;
	int ret = 0;

	fprintf(out, "%" PRIu64 ";", notifier->latest_news_ns + 1);
	outbox_owed(receiver->outbox, out);
	for (const struct alert *alert = notifier->firing.items; alert < END_OF(&notifier->firing); alert++)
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

int notifier_poll(struct notifier *notifier, struct store *store, const char *holder, uint64_t step_ns,
		  uint64_t now_ns, struct error *err)
{
	struct alert_receiver *first = notifier->receivers.items, *end = END_OF(&notifier->receivers);
	uint64_t hash;
	int ret = alert_storage_hash(store, &hash, err), failure = 0;

	for (struct alert_receiver *receiver = first; ret >= 0 && receiver < end; receiver++) {
		receiver->lease.holder = receiver->kind == RECEIVER_WEBHOOK ? holder : NULL;
		receiver->lease.is_failing = outbox_owed(receiver->outbox, NULL) <= now_ns - STUCK_NS;
		failure = lease_update(&receiver->lease, store, receiver->record_name, step_ns, now_ns, err)
				  ?: failure;
		if (receiver->is_ours && !receiver->lease.is_held)
			outbox_hand_over(receiver->outbox);
		receiver->is_ours &= receiver->lease.is_held;
	}
	if (ret >= 0 && hash != notifier->firing_hash &&
	    (ret = tell_changes(notifier, store, now_ns, err)) >= 0)
		notifier->firing_hash = hash;
	if (now_ns - notifier->reminded_ns >= NOTIFIER_REMIND_NS) {
		notifier->reminded_ns = now_ns;
		for (size_t i = 0; i < notifier->firing.count; i++)
			notifier_tell(notifier, &notifier->firing.items[i], false);
	}
	for (struct alert_receiver *receiver = first; ret >= 0 && receiver < end; receiver++) {
		if (receiver->kind != RECEIVER_HEARTBEAT && receiver->lease.is_held && !receiver->is_ours)
			ret = post_what_is_owed(notifier, receiver, store, err);
		if (receiver->is_ours)
			failure = save_what_is_owed(notifier, receiver, store, err) ?: failure;
	}
	return ret ?: failure;
}

/* False if every receiver has had an alert waiting for over STUCK_NS, or is another aggregator's to tell. */
static bool gets_through(const struct notifier *notifier, uint64_t now_ns)
{
	bool any_stuck = false;

	for (size_t i = 0; i < notifier->receivers.count; i++) {
		const struct alert_receiver *receiver = &notifier->receivers.items[i];

		if (receiver->kind == RECEIVER_HEARTBEAT)
			continue;
		if (receiver->is_ours && outbox_owed(receiver->outbox, NULL) > now_ns - STUCK_NS)
			return true;
		any_stuck = true;
	}
	return !any_stuck;
}

void notifier_heartbeat(struct notifier *notifier, uint64_t now_ns)
{
	struct alert beat = { "heartbeat", "heartbeat", .severity = "none",
			      .places = { &(struct place){ 0 }, 1 }, .summary = "kvmstat's alerting works" };

	if (now_ns - notifier->last_beat_ns < BEAT_NS || !gets_through(notifier, now_ns))
		return;
	notifier->last_beat_ns = now_ns;
	beat.start_ns = time_floor(now_ns, NS_PER_S);
	for (size_t i = 0; i < notifier->receivers.count; i++) {
		const struct alert_receiver *receiver = &notifier->receivers.items[i];

		if (receiver->kind == RECEIVER_HEARTBEAT ||
		    (receiver->kind == RECEIVER_ALERTMANAGER && notifier->beats_through_alertmanager))
			outbox_post(receiver->outbox, &beat, true, beat.start_ns + BEAT_LAPSES_NS);
	}
}

static int try_receiver(const struct alert_receiver *receiver, uint64_t now_ns, struct error *err)
{
	struct alert trial = { "test",
			       "test",
			       .severity = "critical",
			       .places = { &(struct place){ 0 }, 1 },
			       .start_ns = time_floor(now_ns, NS_PER_S),
			       .summary = "A trial alert from kvmstat",
			       .description = "Someone ran `kvmstat-agg alerts --test`. Nothing is wrong." };

	outbox_post(receiver->outbox, &trial, true, trial.start_ns + TRIAL_LAPSES_NS);
	if (receiver->kind == RECEIVER_WEBHOOK) {
		trial.end_ns = trial.start_ns;
		trial.outcome = "recovered";
		outbox_post(receiver->outbox, &trial, true, 0);
	}
	return outbox_deliver(receiver->outbox, err);
}

int notifier_test(struct notifier *notifier, uint64_t now_ns, FILE *out, struct error *err)
{
	size_t tried = 0, failed = 0;

	for (size_t i = 0; i < notifier->receivers.count; i++) {
		const struct alert_receiver *receiver = &notifier->receivers.items[i];

		/* A trial must not tell a dead man's switch that all is well. */
		if (receiver->kind == RECEIVER_HEARTBEAT)
			continue;
		tried++;
		if (try_receiver(receiver, now_ns, err) < 0) {
			log_error("%s", err->message);
			failed++;
		} else {
			fprintf(out, "%s took the trial alert\n", outbox_name(receiver->outbox));
		}
	}
	if (!tried)
		return error_set(err, -EUSAGE,
				 "there is no receiver to try; give --alertmanager or --webhook, or the "
				 "--config of `serve`");
	return failed ? error_set(err, -EIO, "%zu of %zu receivers did not take the trial alert", failed,
				  tried)
		      : 0;
}
