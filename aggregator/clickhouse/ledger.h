/*
 * ledger.h: each host's record, and the summaries that it has delivered, as runs of quanta.
 *
 * It is written after the data, and outlives it. A row of `spans` only ever says what is stored, and a
 * longer one replaces a shorter; so aggregators that write at once may overlap, but never lose or invent.
 */
#pragma once

#include "aggregator/clickhouse/expiry.h"

/* A span with the identities in it. Imported rollups and the marks of lost beginnings have a run of 0. */
struct entry {
	struct span span;
	uint64_t run, first_sequence, last_sequence;
	uint64_t lost_events;
	bool absorbed; /* a longer one has taken its place */
	bool changed;
};

struct account {
	struct host host;
	const struct profile *profile; /* NULL until it has a record */
	bool forgotten, changed;
	VECTOR(struct entry) entries;
};

struct ledger {
	struct shard *shard;
	struct keymap names;
	VECTOR(struct account) accounts;
};

/* Adds an empty one if need be. It may move at the next call. */
struct account *ledger_account(struct ledger *ledger, const char *host);
/* Fills the accounts that it has; or if it has none, those of all hosts. Text is in the shard's arena. */
void ledger_load(struct ledger *ledger);
/* Only spans, and of those outside the window only the nearest on each side. */
void ledger_load_window(struct ledger *ledger, struct range window);
void ledger_save(struct ledger *ledger);
void ledger_release(struct ledger *ledger);

/* Returns false if the host has delivered it before. */
bool ledger_enter(struct ledger *ledger, const struct arrival *arrival, const struct profile *profile,
		  uint64_t now_ns);
/* Normalized. Borrows the host's name. */
struct timeline account_timeline(const struct account *account, struct arena *arena);
