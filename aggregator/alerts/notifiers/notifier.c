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
#include "common/base/log.h"

#define THROUGH_ALERTMANAGER "alertmanager"
#define BEAT_NS NS_PER_MINUTE
#define BEAT_LAPSES_NS (3 * BEAT_NS)
#define STUCK_NS (5 * NS_PER_MINUTE)
/* Long enough to get past the group_wait of a usual route. */
#define TRIAL_LAPSES_NS (2 * NS_PER_MINUTE)

struct alert_receiver {
	struct outbox *outbox;
	enum receiver_kind kind;
	/* The record in the store that holds `told_until_ns`: all earlier news has been delivered. */
	const char *record_name;
	uint64_t told_until_ns;
};

struct notifier {
	VECTOR(struct alert_receiver) receivers;
	struct arena arena;
	bool beats_through_alertmanager, caught_up;
	uint64_t last_beat_ns, latest_news_ns;

	struct alerts firing;
	struct arena firing_arena;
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
		 struct error *err)
{
	const struct strings *urls[] = { &config->alertmanagers, &config->webhooks, &config->heartbeats };
	const char *token_files[] = { config->alertmanager_token_file, config->webhook_token_file, NULL };
	struct notifier *notifier = xcalloc(1, sizeof(*notifier));
	int ret = 0;

	if (config->ca_file && access(config->ca_file, R_OK) < 0)
		ret = error_set(err, -errno, "--alert-ca: cannot read %s: %m", config->ca_file);
	for (enum receiver_kind kind = 0; ret >= 0 && kind < ARRAY_SIZE(urls); kind++)
		ret = add_receivers(
			notifier, urls[kind],
			(struct destination){ kind, NULL, token_files[kind], config->ca_file, page_url },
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

/* Each aggregator tells of its own store's trouble through notifier_tell. */
static bool is_told_directly(const struct alert *alert)
{
	return !strcmp(alert->kind, ALERT_KIND_STORE);
}

static void leave_out_those_told_directly(struct alerts *list)
{
	size_t kept = 0;

	for (size_t i = 0; i < list->count; i++)
		if (!is_told_directly(&list->items[i]))
			list->items[kept++] = list->items[i];
	list->count = kept;
}

static uint64_t happened_ns(const struct alert *alert)
{
	return alert->end_ns ?: alert->start_ns;
}

void notifier_tell(struct notifier *notifier, const struct alert *alert, bool is_news)
{
	if (is_news && alert->end_ns)
		log_info("alert %s ended (%s): %s", alert->id, alert->outcome ?: "withdrawn", alert->summary);
	else if (is_news)
		log_warning("alert %s is firing: %s. %s See: %s", alert->id, alert->summary,
			    alert->description ?: "", alert->command ?: "");
	notifier->latest_news_ns = MAX(notifier->latest_news_ns, happened_ns(alert));
	for (size_t i = 0; i < notifier->receivers.count; i++)
		if (notifier->receivers.items[i].kind != RECEIVER_HEARTBEAT)
			outbox_post(notifier->receivers.items[i].outbox, alert, is_news, 0);
}

/* An end comes before a start at the same time, since the second may have the labels of the first. */
static int in_order_of_news(const void *left, const void *right)
{
	const struct alert *a = left, *b = right;

	return COMPARE(happened_ns(a), happened_ns(b)) ?: COMPARE(!a->end_ns, !b->end_ns);
}

/* A receiver with no record is new, and is told only of what fires. */
static int catch_up_receiver(struct alert_receiver *receiver, struct store *store, const struct alerts *all,
			     struct arena *arena, struct error *err)
{
	struct alerts news = { 0 };
	struct record *record;
	size_t count;
	int ret = store_get_records(store, ALERT_STORAGE_KIND, receiver->record_name, arena, &record, &count,
				    err);

	if (ret < 0)
		return ret;
	receiver->told_until_ns = count ? strtoull(record->data, NULL, 10) : 0;
	for (size_t i = 0; i < all->count; i++) {
		struct alert firing = all->items[i];

		firing.end_ns = 0;
		firing.outcome = NULL;
		if (count ? firing.start_ns >= receiver->told_until_ns : !all->items[i].end_ns)
			alerts_add(&news, &firing, arena);
		if (count && all->items[i].end_ns && all->items[i].end_ns >= receiver->told_until_ns)
			alerts_add(&news, &all->items[i], arena);
	}
	if (news.count)
		qsort(news.items, news.count, sizeof(*news.items), in_order_of_news);
	for (size_t i = 0; i < news.count; i++)
		outbox_post(receiver->outbox, &news.items[i], true, 0);
	return 0;
}

static int catch_up(struct notifier *notifier, struct store *store, uint64_t now_ns, struct error *err)
{
	struct arena *arena = &notifier->firing_arena;
	struct alerts all = { 0 };
	int ret = alert_storage_list(store, &(struct selection){ 0 }, now_ns, arena, &all, err);

	for (size_t i = 0; i < notifier->receivers.count && ret >= 0; i++)
		if (notifier->receivers.items[i].kind != RECEIVER_HEARTBEAT)
			ret = catch_up_receiver(&notifier->receivers.items[i], store, &all, arena, err);
	if (ret < 0) {
		arena_reset(arena);
		return ret;
	}
	for (size_t i = 0; i < all.count; i++) {
		notifier->latest_news_ns = MAX(notifier->latest_news_ns, happened_ns(&all.items[i]));
		if (all.items[i].end_ns || is_told_directly(&all.items[i]))
			continue;
		log_warning("alert %s is still firing: %s", all.items[i].id, all.items[i].summary);
		alerts_add(&notifier->firing, &all.items[i], arena);
	}
	notifier->caught_up = true;
	return 0;
}

/* Those that fired at the last poll, and no longer do. */
static int list_ended(const struct notifier *notifier, struct store *store, const struct alerts *firing,
		      uint64_t now_ns, struct arena *arena, struct alerts *ended, struct error *err)
{
	for (size_t i = 0; i < notifier->firing.count; i++) {
		struct alert alert = notifier->firing.items[i];
		int ret = alerts_find(firing, alert.id)
				  ? 1
				  : alert_storage_ended(store, alert.id, arena, ended, err);

		/* It neither fires nor has ended: another aggregator judged that step differently, and won.
		 */
		if (ret == 0) {
			alert_end(&alert, "withdrawn", now_ns);
			alerts_add(ended, &alert, arena);
			ret = alert_storage_end(store, &alert, err);
		}
		if (ret < 0)
			return ret;
	}
	return 0;
}

static int save_progress(struct notifier *notifier, struct store *store, struct error *err)
{
	for (size_t i = 0; i < notifier->receivers.count; i++) {
		struct alert_receiver *receiver = &notifier->receivers.items[i];
		uint64_t until_ns =
			MIN(outbox_behind_since_ns(receiver->outbox), notifier->latest_news_ns + 1);
		char text[24];
		struct record record = { receiver->record_name, text, sprintf(text, "%" PRIu64, until_ns) };
		int ret;

		if (receiver->kind == RECEIVER_HEARTBEAT || until_ns == receiver->told_until_ns)
			continue;
		ret = store_put_records(store, ALERT_STORAGE_KIND, &record, 1, err);
		if (ret < 0)
			return ret;
		receiver->told_until_ns = until_ns;
	}
	return 0;
}

int notifier_poll(struct notifier *notifier, struct store *store, uint64_t now_ns, struct error *err)
{
	struct alerts firing = { 0 }, ended = { 0 };
	struct arena arena = { 0 };
	int ret = notifier->caught_up ? 0 : catch_up(notifier, store, now_ns, err);

	if (ret >= 0)
		ret = alert_storage_firing(store, &arena, &firing, err);
	leave_out_those_told_directly(&firing);
	if (ret >= 0)
		ret = list_ended(notifier, store, &firing, now_ns, &arena, &ended, err);
	if (ret < 0) {
		arena_release(&arena);
		return ret;
	}
	for (size_t i = 0; i < ended.count; i++)
		notifier_tell(notifier, &ended.items[i], true);
	for (size_t i = firing.count; i--;)
		notifier_tell(notifier, &firing.items[i],
			      !alerts_find(&notifier->firing, firing.items[i].id));
	arena_release(&notifier->firing_arena);
	notifier->firing_arena = arena;
	notifier->firing = firing;
	return save_progress(notifier, store, err);
}

/* False if every receiver has had an alert waiting for over STUCK_NS. */
static bool gets_through(const struct notifier *notifier, uint64_t now_ns)
{
	bool any_stuck = false;

	for (size_t i = 0; i < notifier->receivers.count; i++) {
		const struct alert_receiver *receiver = &notifier->receivers.items[i];

		if (receiver->kind == RECEIVER_HEARTBEAT)
			continue;
		if (outbox_behind_since_ns(receiver->outbox) > now_ns - STUCK_NS)
			return true;
		any_stuck = true;
	}
	return !any_stuck;
}

void notifier_heartbeat(struct notifier *notifier, uint64_t now_ns)
{
	struct alert beat = { "heartbeat", "heartbeat", .severity = "none",
			      .summary = "kvmstat's alerting works" };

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
