/* storage.h: the alerts in a store, which all its aggregators and every reading command share. */
#pragma once

#include "aggregator/alerts/alert.h"
#include "aggregator/store/store.h"

/* The kind of record, with the version of its format. */
#define ALERT_STORAGE_KIND "alerts.1"
/* Names of records: a check's firing alerts, and each alert that has ended. */
#define ALERT_STORAGE_FIRING "firing/"
#define ALERT_STORAGE_ENDED "ended/"

/* These fill an empty list, in `arena` and in the order of alerts_sort. The first reads only what fires. */
int alert_storage_firing(struct store *store, struct arena *arena, struct alerts *list, struct error *err);
/* Firing and ended ones, as far as alerts_select keeps them. */
int alert_storage_list(struct store *store, const struct selection *selection, uint64_t now_ns,
		       struct arena *arena, struct alerts *list, struct error *err);
/* Appends those that the check of this name holds to be firing, in its own order. */
int alert_storage_of_check(struct store *store, const char *name, struct arena *arena, struct alerts *list,
			   struct error *err);
/* Appends the alert of this id, if it has ended. Returns how many were appended. */
int alert_storage_ended(struct store *store, const char *id, struct arena *arena, struct alerts *list,
			struct error *err);

/* Appends those that alert_storage_end has ended lately. Their checks may not know yet. */
int alert_storage_overruled(struct store *store, struct arena *arena, struct alerts *list, struct error *err);

/* The record named `prefix` and `name` that holds `list`; it deletes the record if that is empty. */
struct record alert_storage_record(const char *prefix, const char *name, const struct alerts *list,
				   struct arena *arena);
/* Ends an alert from outside its check. That is final, whatever the check still says of it. */
int alert_storage_end(struct store *store, const struct alert *alert, struct error *err);
/* Deletes those that ended over 90 days ago, and all but the newest 10,000. */
int alert_storage_prune(struct store *store, uint64_t now_ns, struct error *err);
