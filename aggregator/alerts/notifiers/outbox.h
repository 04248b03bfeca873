/* outbox.h: delivers to one receiver, on a thread of its own, and keeps what it could not deliver yet. */
#pragma once

#include "aggregator/alerts/alert.h"
#include "aggregator/alerts/notification_counts.h"

struct destination {
	enum receiver_kind kind;
	const char *url;
	const char *token_file, *ca_file, *page_url; /* each may be NULL */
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
 * Hands over an alert. It is news if it has just fired or ended; otherwise only its figures are newer.
 * Unless it is handed over again, one that fires lapses at `lapses_ns`, if that is not 0.
 */
void outbox_post(struct outbox *outbox, const struct alert *alert, bool is_news, uint64_t lapses_ns);
/* When the oldest news that it has not delivered happened; UINT64_MAX if there is none. */
uint64_t outbox_behind_since_ns(struct outbox *outbox);
