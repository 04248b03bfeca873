/*
 * expiry.h: the table of what has been dropped, or is about to be.
 *
 * A partition goes in three steps, since nothing can be locked. It is sealed, so that writers turn to the
 * next generation. Once writes under way have landed and are rolled up, it is declared dropped, so that
 * readers turn to coarser levels. Once reads under way have ended, it is removed.
 */
#pragma once

#include "aggregator/store/clickhouse/shard.h"
#include "aggregator/store/plan.h"

#define SEAL_GRACE_S 2
#define DROP_GRACE_S 10

/* The table keeps these numbers. */
enum expiry_state {
	EXPIRY_SEALED,	/* `level` is a tier, and the range is the partition's */
	EXPIRY_DROPPED, /* the same, but the range is what it held */
	EXPIRY_ABSENT,	/* `level` is a level_number that an imported rollup can never fill */
};

struct expiry {
	enum expiry_state state;
	int level;
	struct range range;
	uint32_t generation;
	uint64_t fresh_ns;
	int64_t age_s; /* by the server's clock */
};

struct expiries {
	struct expiry *items;
	size_t count;
};

/* Those whose partitions may overlap the range. */
struct expiries expiries_load(struct shard *shard, struct range range, struct arena *arena);
void expiry_put(struct buffer *out, const struct expiry *expiry);
#define EXPIRY_TARGET "expiry (state, level, since_ns, until_ns, lot, fresh_ns)"

bool expiry_is_hole(const struct expiry *note, struct level level);
/* The generation for data that starts at this time. */
uint32_t expiries_open_generation(const struct expiries *expiries, uint64_t start_ns);
/* The oldest note in that state of the partition, or of one that is made from it; or NULL. */
const struct expiry *expiries_find(const struct expiries *expiries, enum expiry_state state, int tier,
				   uint64_t start_ns, uint32_t generation);
