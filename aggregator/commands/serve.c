/* serve.c: `kvmstat-agg serve` starts the services, and passes signals on to them. */
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "aggregator/alerts/notifiers/notifier.h"
#include "aggregator/queries/endpoint.h"
#include "aggregator/serve/service.h"
#include "common/base/daemon.h"
#include "common/base/log.h"
#include "common/cli/command.h"

static const struct service *const services[] = { &http_service, &alert_service, &upkeep_service,
						  &receiver_service };
#define SERVICE_COUNT ARRAY_SIZE(services)

static const struct option_group memory_options = {
	"Memory",
	(const struct option_def[]){
		{ "query-memory", "SIZE", option_disk_size, 0,
		  "what the running HTTP queries may gather in all, and a step of an alert rule", "256M" },
		{ 0 },
	},
	sizeof(uint64_t),
};

static void reload(void **running)
{
	for (size_t i = 0; i < SERVICE_COUNT; i++) {
		struct error err;

		if (running[i] && services[i]->reload && services[i]->reload(running[i], &err) < 0)
			log_error("%s; the old settings stay", err.message);
	}
}

static bool all_are_alive(void **running)
{
	for (size_t i = 0; i < SERVICE_COUNT; i++)
		if (running[i] && services[i]->is_alive && !services[i]->is_alive(running[i]))
			return false;
	return true;
}

static void wait_until_stopped(int signal_fd, void **running)
{
	for (;;) {
		struct pollfd wait = { .fd = signal_fd, .events = POLLIN };
		int signal;

		poll(&wait, 1, DAEMON_ALIVE_MS);
		signal = daemon_next_signal(signal_fd);
		if (signal == SIGHUP)
			reload(running);
		else if (signal)
			return;
		if (all_are_alive(running))
			daemon_notify_alive();
	}
}

static int run(const struct invocation *call, struct error *err)
{
	struct store_config config =
		*(const struct store_config *)options_values(call->options, &store_options);
	struct server server = {
		.options = call->options,
		.store = &config,
		.config_path = call->config_path,
		.store_options = endpoint_store_options(call),
		.query_bytes = *(const uint64_t *)options_values(call->options, &memory_options),
	};
	void *running[SERVICE_COUNT] = { 0 };
	struct store *store = NULL;
	int signal_fd = daemon_catch_signals(err);
	int lock_fd = -1, ret;

	if (signal_fd < 0)
		return signal_fd;
	config.monitor = store_monitor_new();
	sem_init(&server.announced, 0, 0);
	ret = store_open(&store, &config, STORE_CREATE, err);
	if (ret >= 0)
		ret = lock_fd = store_lock_folder(config.data_dir, err);
	for (size_t i = 0; i < SERVICE_COUNT && ret >= 0; i++)
		ret = services[i]->start(&running[i], &server, err);
	server_announce(&server, ret >= 0);
	if (ret >= 0) {
		log_info("ready");
		daemon_notify_ready();
		wait_until_stopped(signal_fd, running);
		daemon_notify_stopping();
	}
	for (size_t i = SERVICE_COUNT; i--;)
		if (running[i])
			services[i]->stop(running[i]);
	store_close(store);
	store_monitor_free(config.monitor);
	if (lock_fd >= 0)
		close(lock_fd);
	close(signal_fd);
	return MIN(ret, 0);
}

const struct command agg_serve_command = {
	.name = "serve",
	.summary = "receive summaries from agents, store them, and raise alerts",
	.description =
		"Agents connect over TCP with a key from `enroll`, or on this machine through the socket "
		"agents.sock in the data folder. SIGHUP reloads the alert rules.",
	.groups = { &store_options, &receiver_options, &upkeep_options, &alert_options, &http_options,
		    &memory_options },
	.default_config = AGG_DEFAULT_CONFIG,
	.run = run,
};
