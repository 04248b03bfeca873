/* notifier.c: tells the log and the receivers what has changed among the store's alerts. */
#include "aggregator/alerts/notifiers/notifier.h"

#include <stdlib.h>
#include <unistd.h>

#include "aggregator/alerts/storage.h"
#include "aggregator/http_client/curl.h"
#include "common/base/log.h"

#define THROUGH_ALERTMANAGER "alertmanager"
#define BEAT_NS NS_PER_MINUTE
#define BEAT_LAPSES_NS (3 * BEAT_NS)
#define STUCK_NS (5 * NS_PER_MINUTE)
/* Long enough to get past the group_wait of a usual route. */
#define TRIAL_LAPSES_NS (2 * NS_PER_MINUTE)

struct notifier {
	VECTOR(struct alert_receiver) receivers;
	struct arena arena;
	const char *store_options;
	bool beats_through_alertmanager;
	uint64_t last_beat_ns, reminded_ns;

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
	  "POST JSON here when an alert fires, grows or ends; repeatable" },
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

int notifier_new(struct notifier **out, const struct delivery_config *config, const struct alert_links *links,
		 sem_t *delivered, struct error *err)
{
	const struct strings *urls[] = { &config->alertmanagers, &config->webhooks, &config->heartbeats };
	const char *token_files[] = { config->alertmanager_token_file, config->webhook_token_file, NULL };
	struct notifier *notifier = xcalloc(1, sizeof(*notifier));
	int ret = 0;

	notifier->store_options = links->store_options ?: "";
	if (config->ca_file && access(config->ca_file, R_OK) < 0)
		ret = error_set(err, -errno, "--alert-ca: cannot read %s: %m", config->ca_file);
	for (enum receiver_kind kind = 0; kind < ARRAY_SIZE(urls); kind++) {
		for (size_t i = 0; ret >= 0 && i < urls[kind]->count; i++) {
			struct destination to = { .url = urls[kind]->items[i],
						  .token_file = token_files[kind],
						  config->ca_file,
						  delivered };
			struct alert_receiver receiver = { kind, *links };

			if (!strcasecmp(to.url, THROUGH_ALERTMANAGER))
				notifier->beats_through_alertmanager = true;
			else if ((ret = alert_receiver_open(&receiver, to, &notifier->arena, err)) >= 0)
				*VECTOR_PUSH(&notifier->receivers) = receiver;
		}
	}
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
		log_warning("alert %s %s: %s. %s See: %s%s", alert->id,
			    alert->grown_ns ? "has grown" : "is firing", alert->summary,
			    alert->description ?: "", alert->command ?: "", notifier->store_options);
	for (struct alert_receiver *to = notifier->receivers.items; to < END_OF(&notifier->receivers); to++)
		if (to->kind != RECEIVER_HEARTBEAT && (to->is_ours || alert_is_of_store(alert)))
			alert_receiver_post(to, alert, is_news, 0);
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
			outbox_clear(receiver->outbox);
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
			ret = alert_receiver_resume(receiver, store, &notifier->firing, err);
		if (receiver->is_ours)
			failure = alert_receiver_save(receiver, store, &notifier->firing, err) ?: failure;
	}
	return ret ?: failure;
}

/* False if every receiver has had an alert waiting for over STUCK_NS, or is another aggregator's to tell. */
static bool gets_through(const struct notifier *notifier, uint64_t now_ns)
{
	bool any_stuck = false;

	for (size_t i = 0; i < notifier->receivers.count; i++) {
		struct alert_receiver *receiver = &notifier->receivers.items[i];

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
		struct alert_receiver *receiver = &notifier->receivers.items[i];

		if (receiver->kind == RECEIVER_HEARTBEAT ||
		    (receiver->kind == RECEIVER_ALERTMANAGER && notifier->beats_through_alertmanager))
			alert_receiver_post(receiver, &beat, true, beat.start_ns + BEAT_LAPSES_NS);
	}
}

static int try_receiver(struct alert_receiver *receiver, uint64_t now_ns, struct error *err)
{
	struct alert trial = { "test",
			       "test",
			       .severity = "critical",
			       .places = { &(struct place){ 0 }, 1 },
			       .start_ns = time_floor(now_ns, NS_PER_S),
			       .summary = "A trial alert from kvmstat",
			       .description = "Someone ran `kvmstat-agg alerts --test`. Nothing is wrong." };

	alert_receiver_post(receiver, &trial, true, trial.start_ns + TRIAL_LAPSES_NS);
	if (receiver->kind == RECEIVER_WEBHOOK) {
		trial.end_ns = trial.start_ns;
		trial.outcome = "recovered";
		alert_receiver_post(receiver, &trial, true, 0);
	}
	return outbox_deliver(receiver->outbox, err);
}

int notifier_test(struct notifier *notifier, uint64_t now_ns, FILE *out, struct error *err)
{
	size_t tried = 0, failed = 0;

	for (size_t i = 0; i < notifier->receivers.count; i++) {
		struct alert_receiver *receiver = &notifier->receivers.items[i];

		/* A trial must not tell a dead man's switch that all is well. */
		if (receiver->kind == RECEIVER_HEARTBEAT)
			continue;
		tried++;
		if (try_receiver(receiver, now_ns, err) < 0) {
			log_error("%s", err->message);
			failed++;
		} else {
			fprintf(out, "%s took the trial alert\n", receiver->name);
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
