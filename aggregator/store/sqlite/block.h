/*
 * block.h: a summary as the bytes that SQLite holds. Every reader needs its head. Its tail has sections that
 * are read only on demand: histograms, which are two thirds of the bytes, the cells' measures, and waits.
 * The names of VMs are in a roster; the host, its group, its labels and its slow samples are stored apart.
 */
#pragma once

#include "aggregator/store/sqlite/bits.h"
#include "aggregator/store/sqlite/roster.h"
#include "common/report/report.h"

struct block {
	const uint8_t *data; /* the head, and then the tail */
	size_t head_bytes, tail_bytes;
};

/* `seed` goes into the checksum, so that a block cannot be taken for another: the reader must know it. */
struct block block_encode(const struct summary *summary, uint64_t seed, struct arena *arena);

/* All bytes that a source gives must be followed by BITS_SLACK_BYTES that may be read. */
struct block_source {
	const uint8_t *head;
	size_t head_bytes, tail_bytes;
	uint64_t seed;
	const struct roster *roster; /* if NULL, the VMs have no names */
	/* Yields a part of the tail, or NULL. */
	const uint8_t *(*read_tail)(void *context, size_t at, size_t size_bytes);
	void *context;
};

/*
 * Reads a block of any version. It leaves out the sections that `needs` does not ask for, and, unless
 * `selection` is NULL, the histograms of cells that are not selected. The summary borrows from the source.
 * Returns false if the bytes are damaged.
 */
bool block_decode(const struct block_source *source, const struct report_needs *needs,
		  const struct selection *selection, struct summary *summary, struct arena *arena);
