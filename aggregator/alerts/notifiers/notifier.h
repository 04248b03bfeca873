/* notifier.h: tells the log and the receivers what has changed among the store's alerts. */
#pragma once

#include "aggregator/alerts/alert.h"
#include "aggregator/store/store.h"

/* Its values are a struct delivery_config. */
extern const struct option_group alert_options;

struct delivery_config {
	struct strings alertmanagers, webhooks, heartbeats;
	const char *alertmanager_token_file, *webhook_token_file, *ca_file;
};

struct notifier;

/* Borrows its arguments. `page_url` may be NULL. */
int notifier_new(struct notifier **out, const struct delivery_config *config, const char *page_url,
		 struct error *err);
void notifier_free(struct notifier *notifier);
int notifier_start(struct notifier *notifier, struct error *err);

/* Never waits for a receiver. The first call also hands over what they missed before a restart. */
int notifier_poll(struct notifier *notifier, struct store *store, uint64_t now_ns, struct error *err);
/* Hands the receivers an alert. It is news if it has just fired or ended. */
void notifier_tell(struct notifier *notifier, const struct alert *alert, bool is_news);
/* Says that all is well to those who listen for a heartbeat, if it is time to. */
void notifier_heartbeat(struct notifier *notifier, uint64_t now_ns);

/* Without notifier_start: sends each receiver a trial alert, and prints how that went. */
int notifier_test(struct notifier *notifier, uint64_t now_ns, FILE *out, struct error *err);
