/* routes.h: answers one HTTP request. */
#pragma once

#include <pthread.h>

#include "aggregator/http/counters.h"
#include "aggregator/http/readers.h"
#include "aggregator/http/reply.h"
#include "aggregator/serve/service.h"

/* What all requests share. */
struct site {
	const struct server *server;
	struct counters *counters;
	/* Scrapes have handles of their own, so that slow queries leave no gap in the graphs. */
	struct readers *query_readers, *scrape_readers;
	uint64_t timeout_ns;
	size_t max_rows;
	pthread_mutex_t token_lock;
	char *token;
};

/* Takes over `token`, and frees the one before. With NULL, no request is let in. */
void site_set_token(struct site *site, char *token);
void site_answer(struct site *site, struct MHD_Connection *connection, const char *method, const char *path,
		 struct reply *reply);
