/*
 * host_records.h: each host's record, and the summaries that it has delivered, as runs of quanta.
 *
 * It is written after the data, and outlives it. A row of `spans` only ever says what is stored, and a
 * longer one replaces a shorter; so aggregators that write at once may overlap, but never lose or invent.
 */
#pragma once

#include "aggregator/store/clickhouse/expiry.h"

/* A span with the identities in it. Imported rollups and the marks of lost beginnings have a run of 0. */
struct entry {
	struct span span;
	uint64_t run, first_sequence, last_sequence;
	uint64_t lost_events;
	bool absorbed; /* a longer one has taken its place */
	bool changed;
};

struct host_record {
	struct host host;
	const struct profile *profile; /* NULL until it has a record */
	bool forgotten, changed;
	VECTOR(struct entry) entries;
};

struct host_records {
	struct shard *shard;
	struct keymap names;
	VECTOR(struct host_record) items;
};

/* Adds an empty one if need be. It may move at the next call. */
struct host_record *host_records_get(struct host_records *records, const char *host);
/* Fills the accounts that it has; or if it has none, those of all hosts. Text is in the shard's arena. */
void host_records_load(struct host_records *records);
/* Only spans, and of those outside the window only the nearest on each side. */
void host_records_load_window(struct host_records *records, struct range window);
void host_records_save(struct host_records *records);
void host_records_release(struct host_records *records);

/* Returns false if the host has delivered it before. */
bool host_records_add(struct host_records *records, const struct arrival *arrival,
		      const struct profile *profile, uint64_t now_ns);
/* Normalized. Borrows the host's name. */
struct timeline host_record_timeline(const struct host_record *record, struct arena *arena);
