/*
 * service.c: the thread of `serve` that judges each step when it is due, and tells the receivers. Its header
 * is serve/service.h.
 */
#include "aggregator/serve/service.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "aggregator/alerts/engine/rules_file.h"
#include "aggregator/alerts/engine/store_alert.h"
#include "aggregator/alerts/engine/watch.h"
#include "aggregator/alerts/notifiers/notifier.h"
#include "aggregator/alerts/storage.h"
#include "common/base/log.h"

/* How soon the receivers hear of an --accept. */
#define POLL_NS (2 * NS_PER_S)
#define STUCK_NS (10 * NS_PER_MINUTE)

struct alerter {
	struct server *server;
	struct store *store;
	struct budget budget;
	struct notifier *notifier;
	struct watch *watch;
	struct store_alert *store_alert;
	char *holder; /* this aggregator's name in leases; NULL where no other can share the store */
	uint64_t started_ns, pruned_ns, complained_ns, shortest_step_ns;

	pthread_t thread;
	bool running;
	sem_t woken;
	atomic_bool stop;
	atomic_uint_fast64_t alive_ns;
	struct rules *_Atomic new_rules;
};

static int poll_receivers(struct alerter *self, struct error *err)
{
	/* A webhook's lease is renewed only by a poll, so its term must hold a few. */
	return notifier_poll(self->notifier, self->store, self->holder,
			     MAX(self->shortest_step_ns, 2 * POLL_NS), clock_ns(CLOCK_REALTIME), err);
}

static void change_rules(struct alerter *self, struct rules *rules)
{
	self->shortest_step_ns = NS_PER_MINUTE;
	for (size_t i = 0; i < rules->list.count; i++)
		self->shortest_step_ns = MIN(self->shortest_step_ns, rules->list.items[i].step_ns);
	watch_free(self->watch);
	self->watch = watch_new(self->store, rules, self->holder, self->started_ns, &self->stop);
}

static void work(struct alerter *self)
{
	struct rules *rules = atomic_exchange(&self->new_rules, NULL);
	struct store_status status = store_status(self->server->store->monitor);
	uint64_t now_ns = clock_ns(CLOCK_REALTIME);
	struct error err;
	int ret;

	if (rules)
		change_rules(self, rules);
	store_alert_update(self->store_alert, &status, now_ns);
	ret = watch_advance(self->watch, now_ns, &err);
	ret = poll_receivers(self, &err) ?: ret;
	if (ret >= 0 && log_is_due(&self->pruned_ns, NS_PER_DAY))
		ret = alert_storage_prune(self->store, now_ns, &err);
	if (ret < 0 && ret != -ECANCELED && log_is_due(&self->complained_ns, NS_PER_MINUTE))
		log_error("alerts: %s", err.message);
	if (ret >= 0 && watch_is_sound(self->watch))
		notifier_heartbeat(self->notifier, now_ns);
}

static void wait_for_work(struct alerter *self)
{
	uint64_t now_ns = clock_ns(CLOCK_REALTIME), due_ns = MAX(watch_next_due_ns(self->watch), now_ns);
	const struct timespec until =
		time_as_timespec(clock_ns(CLOCK_MONOTONIC) + MIN(due_ns - now_ns, POLL_NS));

	sem_clockwait(&self->woken, CLOCK_MONOTONIC, &until);
}

static void *run(void *context)
{
	struct alerter *self = context;
	struct error err;

	if (!server_wait_until_ready(self->server))
		return NULL;
	for (; !self->stop; wait_for_work(self)) {
		work(self);
		self->alive_ns = clock_ns(CLOCK_MONOTONIC);
	}
	/* Records what has been delivered, so that it is not sent again. */
	poll_receivers(self, &err);
	return NULL;
}

static void stop(void *context)
{
	struct alerter *self = context;

	self->stop = true;
	sem_post(&self->woken);
	if (self->running)
		pthread_join(self->thread, NULL);
	store_alert_free(self->store_alert);
	notifier_free(self->notifier);
	watch_free(self->watch);
	rules_free(self->new_rules);
	store_close(self->store);
	free(self->holder);
	free(self);
}

static int start(void **out, struct server *server, struct error *err)
{
	struct alerter *self = xcalloc(1, sizeof(*self));
	char machine[HOST_NAME_MAX + 1] = "", folder[PATH_MAX];
	struct rules *rules = NULL;
	int ret = rules_read(&rules, server->config_path, err);

	gethostname(machine, sizeof(machine) - 1);
	self->server = server;
	self->new_rules = rules;
	self->budget.limit_bytes = server->query_bytes;
	self->started_ns = clock_ns(CLOCK_REALTIME);
	self->alive_ns = clock_ns(CLOCK_MONOTONIC);
	sem_init(&self->woken, 0, 0);
	/* Only one `serve` runs on a folder, and one that is restarted need not wait for its own leases. */
	if (server->store->clickhouse_url)
		self->holder = xasprintf("%s:%s", machine, realpath(server->store->data_dir, folder) ?: "");
	if (ret >= 0)
		ret = store_open(&self->store, server->store, STORE_WRITE, err);
	if (ret >= 0)
		store_set_budget(self->store, &self->budget);
	if (ret >= 0)
		ret = notifier_new(&self->notifier, options_values(server->options, &alert_options),
				   &(struct alert_links){ server->page_url, server->store_options },
				   &self->woken, err);
	if (ret >= 0)
		self->store_alert = store_alert_new(self->store, self->notifier, machine);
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
	rules_free(atomic_exchange(&self->new_rules, rules));
	sem_post(&self->woken);
	return 0;
}

static bool is_alive(void *context)
{
	struct alerter *self = context;

	return atomic_load(&self->alive_ns) + STUCK_NS > clock_ns(CLOCK_MONOTONIC);
}

const struct service alert_service = { start, reload, is_alive, stop };
