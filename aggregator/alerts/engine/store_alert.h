/*
 * store_alert.h: the alert that this aggregator's store cannot be written or rolled up.
 *
 * Every other alert reaches the receivers by way of the store. This one lives in memory and is handed to them
 * directly. It is stored too whenever that works, so that `alerts` lists it and it outlasts a restart.
 */
#pragma once

#include "aggregator/alerts/notifiers/notifier.h"

struct store_alert;

/* Borrows both. */
struct store_alert *store_alert_new(struct store *store, struct notifier *notifier);
void store_alert_free(struct store_alert *watch);
/* Call it every few seconds. Each failure is a message, or "" while all is well. */
void store_alert_update(struct store_alert *watch, const char *write_failure, const char *upkeep_failure,
			uint64_t now_ns);
