/*
 * block.h: a summary as the bytes that SQLite holds. Its head has all but the histograms, which follow,
 * so that a reader who needs none reads a third. The names of VMs are apart, in a roster, because they
 * seldom change; the host, its group and its labels are the store's business.
 */
#pragma once

#include "aggregator/store/sqlite/bits.h"
#include "common/report/selection.h"

struct block {
	const uint8_t *data; /* to be decoded, BITS_SLACK_BYTES more must be readable */
	size_t head_bytes;
	size_t size_bytes; /* head_bytes, to leave the histograms out */
};

struct roster {
	struct vm *vms; /* with no times */
	size_t count;
};

struct block block_encode(const struct summary *summary, struct arena *arena);
/*
 * With a NULL roster, the VMs have no names. With a selection, other cells have no histograms. Borrows from
 * the block and the roster. Returns false if the bytes are damaged.
 */
bool block_decode(struct block block, const struct roster *roster, const struct selection *selection,
		  struct summary *summary, struct arena *arena);

const void *roster_encode(const struct summary *summary, size_t *size_bytes, struct arena *arena);
/* Borrows `data`, which must be followed by a NUL. */
bool roster_decode(const char *data, size_t size_bytes, struct roster *roster, struct arena *arena);
