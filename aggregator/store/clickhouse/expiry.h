/*
 * expiry.h: the table `expiry`, whose notes say what has been dropped, or is about to be.
 *
 * Nothing can be locked, so a partition goes in three steps:
 * 1. It is sealed. From then on writers put data for its time into the next generation.
 * 2. Once the writes under way have landed and are rolled up, it is declared dropped. From then on readers
 *    use coarser levels.
 * 3. Once the reads under way have ended, its rows are removed.
 */
#pragma once

#include "aggregator/store/clickhouse/shard.h"

/* The least time from step 1 to step 2, and from step 2 to step 3. */
#define SEAL_GRACE_S 2
#define DROP_GRACE_S 10

/* The table keeps these numbers. */
enum expiry_state {
	EXPIRY_SEALED,	/* `level` is a tier, and the range is the partition's */
	EXPIRY_DROPPED, /* `level` is a tier, and the range is that of the data which the partition held */
	EXPIRY_ABSENT,	/* `level` is a level_number that an imported rollup can never fill */
};

/* One note. */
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

/* The notes whose partitions may overlap the range. */
struct expiries expiries_load(struct shard *shard, struct range range, struct arena *arena);
/* Encodes a row for an insert into EXPIRY_TARGET. */
void expiry_put(struct buffer *out, const struct expiry *expiry);
#define EXPIRY_TARGET "expiry (state, level, since_ns, until_ns, lot, fresh_ns)"

/* Whether the note says that the level lacks data. */
bool expiry_is_hole(const struct expiry *note, struct level level);
/* The generation that takes new data which starts at this time. */
uint32_t expiries_open_generation(const struct expiries *expiries, uint64_t start_ns);
/* The oldest note in that state about the partition, or about one that is made from it; or NULL. */
const struct expiry *expiries_find(const struct expiries *expiries, enum expiry_state state, int tier,
				   uint64_t start_ns, uint32_t generation);
