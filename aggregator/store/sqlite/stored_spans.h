/* stored_spans.h: a normalized timeline as bytes. Those of consecutive stretches of it can be joined. */
#pragma once

#include "aggregator/store/sqlite/db.h"

/* Of a fixed size, so that SQLite rewrites only the page on which the last one has grown. Little-endian. */
struct stored_span {
	uint64_t since_ns, until_ns, quantum_ns, fresh_ns;
	uint32_t profile;
	uint8_t origin, rolled_up;
} __attribute__((packed));

struct bytes spans_encode(const struct span *spans, size_t count, struct arena *arena);
/*
 * Those that overlap the window, the one that reaches furthest before it, and the first after it. Returns
 * false if it lacks any because of damage.
 */
bool spans_decode(struct db *db, struct bytes bytes, struct range window, struct timeline *timeline,
		  struct arena *arena);
