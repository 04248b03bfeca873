/* service.h: a part of `serve` that runs on threads of its own. */
#pragma once

#include <semaphore.h>
#include <stdatomic.h>

#include "aggregator/store/store.h"

/* Counted by the receiver since `serve` started, and shown by /metrics. */
struct ingest_counters {
	atomic_uint_fast64_t summaries, cells, duplicates, malformed, refused, store_failures;
};

/* What the services share. They start in order (HTTP, alerts, upkeep, receiver) and stop in reverse. */
struct server {
	const struct options *options;
	const struct store_config *store; /* the store exists; each thread opens a handle of its own */
	const char *config_path;	  /* or NULL */
	const char *store_options; /* what a command needs to find this store, such as " --data-dir /x" */
	uint64_t query_bytes;	   /* for all HTTP queries together, and as much again for a step of a rule */
	struct ingest_counters ingest;

	/* Set by the HTTP service if it runs: the web page's address, and who is told of new summaries. */
	const char *page_url;
	void (*on_stored)(void *context, const struct summary *summary);
	void *on_stored_context;

	sem_t announced;
	bool is_ready;
};

/*
 * A `serve` that fails to start must have changed nothing. So a thread that writes or notifies first waits
 * here until all services have started, and ends if this returns false. The receiver starts last, and so need
 * not wait.
 */
bool server_wait_until_ready(struct server *server);
void server_announce(struct server *server, bool is_ready);

struct service {
	/* Sets `*self`, which stays NULL if the options leave the service off. */
	int (*start)(void **self, struct server *server, struct error *err);
	/* Optional. At SIGHUP; on failure the service goes on as it was. */
	int (*reload)(void *self, struct error *err);
	/* Optional. False if its thread is stuck, so that systemd's watchdog restarts `serve`. */
	bool (*is_alive)(void *self);
	/* Ends its threads and frees it. */
	void (*stop)(void *self);
};

extern const struct service http_service, alert_service, upkeep_service, receiver_service;
extern const struct option_group http_options, upkeep_options, receiver_options;
