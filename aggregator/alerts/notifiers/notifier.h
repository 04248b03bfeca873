/* notifier.h: tells the log and the receivers what has changed among the store's alerts. */
#pragma once

#include <semaphore.h>

#include "aggregator/alerts/notifiers/receiver.h"

/* Alertmanager forgets what it is not reminded of. */
#define NOTIFIER_REMIND_NS (20 * NS_PER_S)

/* Its values are a struct delivery_config. */
extern const struct option_group alert_options;

struct delivery_config {
	struct strings alertmanagers, webhooks, heartbeats;
	const char *alertmanager_token_file, *webhook_token_file, *ca_file;
};

struct notifier;

/* Borrows `config`, and the text of `links`. `delivered`, which says that a poll has work, may be NULL. */
int notifier_new(struct notifier **out, const struct delivery_config *config, const struct alert_links *links,
		 sem_t *delivered, struct error *err);
void notifier_free(struct notifier *notifier);
int notifier_start(struct notifier *notifier, struct error *err);

/*
 * Never waits for a receiver. Of the aggregators that share a store, all tell Alertmanager, which drops
 * repeats, but only one tells each webhook. `holder` and `step_ns` are for those leases: see lease.h.
 */
int notifier_poll(struct notifier *notifier, struct store *store, const char *holder, uint64_t step_ns,
		  uint64_t now_ns, struct error *err);
/* Tells of an alert; of one about this aggregator's store, whoever has the leases. */
void notifier_tell(struct notifier *notifier, const struct alert *alert, bool is_news);
/* Says that all is well to those who listen for a heartbeat, if it is time to. */
void notifier_heartbeat(struct notifier *notifier, uint64_t now_ns);

/* Without notifier_start: sends each receiver a trial alert, and prints how that went. */
int notifier_test(struct notifier *notifier, uint64_t now_ns, FILE *out, struct error *err);
