/*
 * history.h: the older spans and identities of a host. They leave its row, which every commit rewrites, so
 * that commits cost the same for a host whose labels change, or whose agent restarts, all the time.
 *
 * `old_spans` has the beginning of the timeline in stretches. Each runs from the start of its first span to
 * that of the next stretch, or of the host's row, and no span reaches beyond its stretch. `old_seen` has a
 * row for each range of identities. What an arrival needs moves back into the record, and leaves when saved.
 */
#pragma once

#include "aggregator/store/host_record.h"
#include "aggregator/store/lapse.h"
#include "aggregator/store/sqlite/stored_spans.h"

/* These two bring back what host_record_enter needs to judge the arrival. The first is false after damage. */
bool history_restore_spans(struct db *db, uint32_t host, struct host_record *record,
			   const struct arrival *arrival, struct arena *arena);
void history_restore_seen(struct db *db, uint32_t host, struct host_record *record,
			  const struct arrival *arrival);
/* These two take the oldest out of a record that has many. The spans must be normalized. */
void history_take_spans(struct db *db, uint32_t host, struct host_record *record, struct arena *arena);
bool history_take_seen(struct db *db, uint32_t host, struct host_record *record);

/* For a walk over the hosts by id: whether this one has old spans. `*next` starts at 0. */
bool history_has_spans(struct db *db, int64_t host, int64_t *next);
/* Puts the old spans that a window needs before `*spans`, in `arena`. Returns false after damage. */
bool history_prepend_spans(struct db *db, uint32_t host, struct range window, struct bytes *spans,
			   struct arena *arena);
/* The quanta that are missing before the spans of the host's row. */
uint64_t history_missing_quanta(struct db *db, uint32_t host);

/* Deletes what has lapsed. Returns whether the host still has old spans. */
bool history_trim(struct db *db, uint32_t host, struct lapse *lapse);
/* For a host that is being deleted. */
void history_delete(struct db *db, uint32_t host);
