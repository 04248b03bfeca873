/*
 * weights.h: tells which rollups are behind their sources, without a lock or a clock.
 *
 * A unit is the stretch of one tier, in one generation, that is recomputed as a whole. Every insert of data
 * includes a weight row (`detail` is 'mark') for each unit that it touches, with the number of rows that it
 * adds there. The weight row lies in the same partition as those rows, so both are stored or neither is.
 * After a unit has been recomputed, it gets a weight row with the weight that its sources had before that
 * began. So a rollup is behind exactly while its sources weigh more than it does, and until it has caught up,
 * readers take the sources in its place.
 */
#pragma once

#include "aggregator/store/clickhouse/expiry.h"
#include "aggregator/store/clickhouse/tier.h"

struct time_unit {
	uint64_t start_ns;
	uint32_t generation;
	int tier;
};

/* Of one tier, and sorted by start. */
struct time_units {
	struct time_unit *items;
	size_t count;
};

struct unit_weight {
	struct time_unit unit;
	uint64_t weight;     /* the rows that were inserted for it, in its own tier or a finer one */
	struct range extent; /* from the first start to the last end */
	uint64_t fresh_ns;   /* the latest arrival_fresh_ns */
	uint64_t touched_ns; /* when it was last written to */
};

/* Sorted by tier, start and generation. */
struct unit_weights {
	struct unit_weight *items;
	size_t count;
};

/*
 * Encodes a weight row. Those of inserts add up, and each has a random `insert_id`. Those of a recomputed
 * rollup have an `insert_id` of 0, and only the heaviest counts.
 */
void unit_weight_put_row(struct buffer *out, const struct unit_weight *weight, uint64_t insert_id);
void unit_weight_merge(struct unit_weight *into, const struct unit_weight *from);

/* The rollups that are behind within whole days, each with the weight that its sources have. */
struct unit_weights unit_weights_behind(struct shard *shard, struct range days, struct arena *arena);
/* Removes the units whose sources are declared dropped, since those can no longer be recomputed. */
void unit_weights_remove_dropped(struct unit_weights *behind, const struct expiries *expiries);
/* One for each partition. Its unit starts where the partition does; its extent spans its units' starts. */
struct unit_weights unit_weights_of_partitions(struct shard *shard, struct arena *arena);
/* One for each day on which some tier has data. Its extent is that of the data. */
struct unit_weights unit_weights_by_day(struct shard *shard, struct arena *arena);
/* One for each step of time in which the tier, or one that feeds it, has data. Weights are upper bounds. */
struct unit_weights unit_weights_by_step(struct shard *shard, int tier, struct range range, uint64_t step_ns,
					 struct arena *arena);

/* A number for the unit that a row belongs to, in SQL and in C. */
const char *sql_unit_key(struct shard *shard, int tier);
uint64_t unit_key(struct time_unit unit);
/* A condition that selects the rows, of any tier, that lie in these units. There must be at least one. */
void sql_in_units(struct shard *shard, struct time_units units);
