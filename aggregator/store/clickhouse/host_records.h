/*
 * host_records.h: the tables `hosts` and `spans`, which hold each host's record and what it has delivered.
 *
 * They are written after the data, and outlive it. A row of `spans` only ever lists summaries that are
 * stored, and a longer row replaces a shorter one with the same beginning. So aggregators that write at the
 * same time may leave rows that overlap, but never lose or invent a summary.
 */
#pragma once

#include "aggregator/store/clickhouse/shard.h"
#include "aggregator/store/host_record.h"

/* A row of `spans`. The run is 0 for a host's imported rollups, and for the mark of a lost beginning. */
struct span_row {
	struct span span;
	struct identity_range identities;
	uint64_t lost_events;
	bool absorbed; /* a tombstone: a longer row has taken its place */
	bool changed;
};

struct stored_host {
	struct host_record record;
	VECTOR(struct span_row) rows;
};

/* It starts zeroed but for `shard`. Text that is loaded lives in the shard's arena. */
struct host_records {
	struct shard *shard;
	struct keymap names;
	VECTOR(struct stored_host) items;
};

/* Adds an empty one if the name is new. The result may move at the next call. */
struct stored_host *host_records_get(struct host_records *records, const char *host);
/* Loads the hosts that have been added; or if there are none, all hosts. */
void host_records_load(struct host_records *records);
/*
 * Loads the hosts of the arrivals, with only the spans that can bear on those. So a put costs no more for a
 * host with a long history.
 */
void host_records_load_for(struct host_records *records, struct arrival *const *arrivals, size_t count);
/* Loads only the spans of all hosts; of those outside the window, only the nearest on each side. */
void host_records_load_window(struct host_records *records, struct range window);
/* Writes what has changed. */
void host_records_save(struct host_records *records);
void host_records_release(struct host_records *records);

/* As host_record_enter, and updates the host's rows to match. */
void host_records_enter(struct host_records *records, struct arrival *arrival, const struct profile *profile,
			uint64_t now_ns);
/* A normalized copy of its spans. It borrows the host's name. */
struct timeline stored_host_timeline(const struct stored_host *host, struct arena *arena);
