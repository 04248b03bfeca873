/* storage.h: the alerts in a store, which all its aggregators and every reading command share. */
#pragma once

#include "aggregator/alerts/alert.h"

/* The kind of record, with the version of its format. */
#define ALERT_STORAGE_KIND "alerts.1"
/* Names of records: a check's firing alerts, and each alert that has ended. */
#define ALERT_STORAGE_FIRING "firing/"
#define ALERT_STORAGE_ENDED "ended/"
/*
 * An alert is overruled when it is ended from outside its check, as by --accept. It is stored under this
 * name too, so that one short read tells which of the checks' firing alerts have ended.
 */
#define ALERT_STORAGE_OVERRULED "overruled/"

/* The record named `prefix` and `name`. If there is none, its `data` is NULL. */
int alert_storage_get(struct store *store, const char *prefix, const char *name, struct arena *arena,
		      struct record *record, struct error *err);
/* Appends the alerts of the records whose names start so. */
int alert_storage_read(struct store *store, const char *prefix, const char *name, struct arena *arena,
		       struct alerts *list, struct error *err);

/* These fill an empty list, in `arena` and in the order of alerts_sort. The first reads only what fires. */
int alert_storage_firing(struct store *store, struct arena *arena, struct alerts *list, struct error *err);
int alert_storage_all(struct store *store, struct arena *arena, struct alerts *list, struct error *err);
/* Changes whenever what alert_storage_firing reads does, and costs far less. */
int alert_storage_hash(struct store *store, uint64_t *hash, struct error *err);

/* The record named `prefix` and `name` that holds `list`; it deletes the record if that is empty. */
struct record alert_storage_record(const char *prefix, const char *name, const struct alerts *list,
				   struct arena *arena);
/* Overrules an alert, unless it has ended; either way `*alert` is then as it ended, in `arena`. */
int alert_storage_end(struct store *store, struct alert *alert, const char *outcome, uint64_t now_ns,
		      struct arena *arena, struct error *err);
/* Deletes those that ended over 90 days ago, and all but the newest 10,000. */
int alert_storage_prune(struct store *store, uint64_t now_ns, struct error *err);
