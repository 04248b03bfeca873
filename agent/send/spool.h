/*
 * spool.h: the summaries that no aggregator has acknowledged yet, in the order in which they were made.
 *
 * Each is a file, NUMBER.summary, that becomes NUMBER-START.summary once its wall time is fixed. What
 * the disk will not take waits in memory, and without a folder all does.
 */
#pragma once

#include "agent/send/record.h"
#include "agent/send/state.h"

#define SPOOL_UNDATED UINT64_MAX
/* For a live agent whose disk is full. */
#define SPOOL_MEMORY_BYTES (16 * 1024 * 1024)

struct spool_entry {
	uint64_t number;
	uint64_t start_ns; /* wall time, or SPOOL_UNDATED */
	uint8_t *data;	   /* NULL once it is in its file */
	uint32_t size_bytes;
	bool synced;
	bool busy; /* the caller's: it is not to be sent now */
};

struct spool;

/* Takes up the files in the folder of `state`, which it borrows. A limit of 0 is none. */
struct spool *spool_new(struct agent_state *state, uint64_t limit_bytes);
/* Flushes, and says what is left. */
void spool_free(struct spool *spool);

/* Oldest first. Adding and removing move the entries. */
struct spool_entry *spool_entries(struct spool *spool, size_t *count);
/* The first entry whose number is at least `number`; the end if there is none. */
size_t spool_position(const struct spool *spool, uint64_t number);
struct spool_entry *spool_find(struct spool *spool, uint64_t number);
uint64_t spool_next_number(const struct spool *spool);
uint64_t spool_bytes(const struct spool *spool);

/* Takes over `data`, a record from malloc. Drops the oldest entries if it must. */
void spool_add(struct spool *spool, uint8_t *data, size_t size_bytes, uint64_t start_ns);
/* Fails as spool_record_unpack does, or with the system's error. */
int spool_read(struct spool *spool, const struct spool_entry *entry, struct spool_record *record,
	       struct arena *arena, struct error *err);
/* Returns once the start is on disk, so that the summary is never sent with two. */
void spool_date(struct spool *spool, struct spool_entry *entry, uint64_t start_ns);
void spool_remove(struct spool *spool, struct spool_entry *entry);
/* The same for one that is given up: it is counted in the state. */
void spool_drop(struct spool *spool, struct spool_entry *entry);

/* Makes all entries safe from a power cut. False if the disk refused some. */
bool spool_flush(struct spool *spool);
