/*
 * store_alert.h: the alert that this aggregator's store cannot be written or rolled up.
 *
 * Every other alert reaches the receivers by way of the store. This one lives in memory and is handed to them
 * directly. It is stored too whenever that works, so that `alerts` lists it and it outlasts a restart.
 */
#pragma once

#include "aggregator/alerts/notifiers/notifier.h"

struct store_alert;

/* Borrows the first two. `machine` is this aggregator's. */
struct store_alert *store_alert_new(struct store *store, struct notifier *notifier, const char *machine);
void store_alert_free(struct store_alert *self);
/* Call it every few seconds. */
void store_alert_update(struct store_alert *self, const struct store_status *status, uint64_t now_ns);
