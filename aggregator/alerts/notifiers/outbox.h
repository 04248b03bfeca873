/* outbox.h: delivers to one receiver, on a thread of its own, and keeps what it could not deliver yet. */
#pragma once

#include <semaphore.h>

#include "aggregator/alerts/alert.h"
#include "aggregator/alerts/notification_counts.h"

#define NO_NEWS UINT64_MAX

struct destination {
	enum receiver_kind kind;
	const char *url;
	const char *token_file, *ca_file, *page_url; /* each may be NULL */
	sem_t *delivered;			     /* posted whenever the outbox gets empty; or NULL */
};

struct outbox;

/* Borrows the text of `destination`. */
int outbox_new(struct outbox **out, const struct destination *destination, struct error *err);
void outbox_free(struct outbox *outbox);
int outbox_start(struct outbox *outbox, struct error *err);
/* For one that was not started: delivers what it holds, once, on this thread. */
int outbox_deliver(struct outbox *outbox, struct error *err);

/* "Alertmanager http://am1:9093", with no secret in it. */
const char *outbox_name(const struct outbox *outbox);

/*
 * Queues an alert. It is news if it has just fired, grown or ended; only Alertmanager gets one that is not.
 * There, one that fires lapses at `lapses_ns` unless it is posted again; 0 is in a quarter of an hour.
 */
void outbox_post(struct outbox *outbox, const struct alert *alert, bool is_news, uint64_t lapses_ns);
/* Drops what another aggregator will now deliver: all but the alerts about this one's store. */
void outbox_hand_over(struct outbox *outbox);
/* When the oldest news that waits happened, or NO_NEWS. Each goes to `list`, if given, as " ID=TIME". */
uint64_t outbox_owed(struct outbox *outbox, FILE *list);
