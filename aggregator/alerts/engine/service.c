/*
 * service.c: the thread of `serve` that judges each step when it is due, and tells the receivers. Its header
 * is serve/service.h.
 */
#include "aggregator/serve/service.h"

#include <pthread.h>
#include <stdlib.h>

#include "aggregator/alerts/engine/rules_file.h"
#include "aggregator/alerts/engine/store_alert.h"
#include "aggregator/alerts/engine/watch.h"
#include "aggregator/alerts/notifiers/notifier.h"
#include "aggregator/alerts/storage.h"
#include "aggregator/store/status.h"
#include "common/base/log.h"

/* How soon the receivers hear of an --accept, and a failed store is tried again. */
#define POLL_NS (2 * NS_PER_S)
#define STUCK_NS (10 * NS_PER_MINUTE)

struct alerter {
	struct server *server;
	struct store *store;
	struct budget budget;
	struct notifier *notifier;
	struct watch *watch;
	struct store_alert *store_alert;
	uint64_t started_ns, pruned_ns, complained_ns;

	pthread_t thread;
	bool running;
	atomic_bool stop;
	atomic_uint_fast64_t alive_ns;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct rules *new_rules; /* under the lock */
};

/* Returns rules to change to, if there are any. */
static struct rules *pause_for(struct alerter *self, uint64_t pause_ns)
{
	uint64_t until_ns = clock_ns(CLOCK_MONOTONIC) + pause_ns;
	struct timespec until = { until_ns / NS_PER_S, until_ns % NS_PER_S };
	struct rules *rules;

	pthread_mutex_lock(&self->lock);
	if (pause_ns && !self->new_rules && !atomic_load(&self->stop))
		pthread_cond_clockwait(&self->changed, &self->lock, CLOCK_MONOTONIC, &until);
	rules = self->new_rules;
	self->new_rules = NULL;
	pthread_mutex_unlock(&self->lock);
	return rules;
}

/* Returns how long to pause. */
static uint64_t work(struct alerter *self)
{
	uint64_t now_ns = clock_ns(CLOCK_REALTIME), due_ns;
	struct error err;
	struct store_status status = store_status(self->server->store->monitor);
	int ret;

	store_alert_update(self->store_alert, status.write_failure.message, status.upkeep_failure.message,
			   now_ns);
	ret = notifier_poll(self->notifier, self->store, now_ns, &err);
	if (ret >= 0 && log_is_due(&self->pruned_ns, NS_PER_DAY))
		ret = alert_storage_prune(self->store, now_ns, &err);
	due_ns = watch_next_due_ns(self->watch);
	ret = watch_advance(self->watch, now_ns, &err) ?: ret;
	if (ret < 0) {
		if (ret != -ECANCELED && log_is_due(&self->complained_ns, NS_PER_MINUTE))
			log_error("alerts: %s", err.message);
		return POLL_NS;
	}
	notifier_heartbeat(self->notifier, now_ns);
	/* A step was just judged, so the receivers are polled again at once. */
	return due_ns <= now_ns ? 0 : MIN(due_ns - now_ns, POLL_NS);
}

static void *run(void *context)
{
	struct alerter *self = context;
	struct error err;

	if (!server_wait_until_ready(self->server))
		return NULL;
	for (uint64_t pause_ns = 0; !atomic_load(&self->stop); pause_ns = work(self)) {
		struct rules *rules = pause_for(self, pause_ns);

		if (rules) {
			watch_free(self->watch);
			self->watch = watch_new(self->store, rules, self->started_ns, &self->stop);
		}
		atomic_store(&self->alive_ns, clock_ns(CLOCK_MONOTONIC));
	}
	/* Records what has been delivered, so that it is not sent again. */
	notifier_poll(self->notifier, self->store, clock_ns(CLOCK_REALTIME), &err);
	return NULL;
}

static void stop(void *context)
{
	struct alerter *self = context;

	pthread_mutex_lock(&self->lock);
	atomic_store(&self->stop, true);
	pthread_cond_signal(&self->changed);
	pthread_mutex_unlock(&self->lock);
	if (self->running)
		pthread_join(self->thread, NULL);
	store_alert_free(self->store_alert);
	notifier_free(self->notifier);
	watch_free(self->watch);
	rules_free(self->new_rules);
	store_close(self->store);
	free(self);
}

static int start(void **out, struct server *server, struct error *err)
{
	struct alerter *self = xcalloc(1, sizeof(*self));
	int ret = rules_read(&self->new_rules, server->config_path, err);

	self->server = server;
	self->budget.limit_bytes = server->query_bytes;
	self->started_ns = clock_ns(CLOCK_REALTIME);
	self->alive_ns = clock_ns(CLOCK_MONOTONIC);
	pthread_mutex_init(&self->lock, NULL);
	pthread_cond_init(&self->changed, NULL);
	if (ret >= 0)
		ret = store_open(&self->store, server->store, STORE_WRITE, err);
	if (ret >= 0)
		store_set_budget(self->store, &self->budget);
	if (ret >= 0)
		ret = notifier_new(&self->notifier, options_values(server->options, &alert_options),
				   server->page_url, err);
	if (ret >= 0)
		self->store_alert = store_alert_new(self->store, self->notifier);
	if (ret >= 0)
		ret = notifier_start(self->notifier, err);
	if (ret >= 0 && (errno = pthread_create(&self->thread, NULL, run, self)))
		ret = error_set(err, -errno, "cannot start a thread: %m");
	if (ret < 0) {
		stop(self);
		return ret;
	}
	self->running = true;
	*out = self;
	return 0;
}

static int reload(void *context, struct error *err)
{
	struct alerter *self = context;
	struct rules *rules;
	int ret = rules_read(&rules, self->server->config_path, err);

	if (ret < 0)
		return ret;
	log_info("reloaded the alert rules");
	pthread_mutex_lock(&self->lock);
	rules_free(self->new_rules);
	self->new_rules = rules;
	pthread_cond_signal(&self->changed);
	pthread_mutex_unlock(&self->lock);
	return 0;
}

static bool is_alive(void *context)
{
	struct alerter *self = context;

	return atomic_load(&self->alive_ns) + STUCK_NS > clock_ns(CLOCK_MONOTONIC);
}

const struct service alert_service = { start, reload, is_alive, stop };
