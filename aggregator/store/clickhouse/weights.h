/*
 * weights.h: which rollups are behind, told without a lock or a clock.
 *
 * Every insert brings a mark for each unit of time that it touches, with a weight. A mark is a row of
 * `data` in the same partition, so both are stored or neither is. A recomputed rollup is followed by a mark
 * with the weight that its sources had beforehand. So a rollup is behind exactly while its sources weigh
 * more than it does; readers then take the sources instead.
 */
#pragma once

#include "aggregator/store/clickhouse/expiry.h"
#include "aggregator/store/clickhouse/tier.h"

/* One unit of a tier, in one generation. */
struct time_unit {
	uint64_t start_ns;
	uint32_t generation;
	int tier;
};

struct unit_weight {
	struct time_unit unit;
	uint64_t weight;     /* the rows that were inserted for it, in any finer tier */
	struct range extent; /* from the first start to the last end */
	uint64_t fresh_ns, touched_ns;
};

/* Sorted by tier, start and generation. */
struct unit_weights {
	struct unit_weight *items;
	size_t count;
};

/* `insert` tells the marks of inserts apart, which add up. It is 0 for a rollup's, of which the heaviest
 * counts. */
void unit_weight_put(struct buffer *out, const struct unit_weight *unit, uint64_t insert);
void unit_weight_merge(struct unit_weight *into, const struct unit_weight *from);

/* The rollups that are behind within whole days, each as the mark that it should have. */
struct unit_weights unit_weights_behind(struct shard *shard, struct range days, struct arena *arena);
/* Takes out those whose sources are declared dropped. */
void unit_weights_leave_dropped(struct unit_weights *behind, const struct expiries *expiries);
/* One for each partition; its unit starts where the partition does. */
struct unit_weights unit_weights_of_partitions(struct shard *shard, struct arena *arena);

/* One for each step of time in which the tier, or one that feeds it, has anything. Weights are upper bounds.
 */
struct unit_weights unit_weights_by_step(struct shard *shard, int tier, struct range range, uint64_t step_ns,
					 struct arena *arena);

/* A number for the unit that a row belongs to, in SQL and in C. */
const char *sql_unit_key(struct shard *shard, int tier);
uint64_t unit_key(struct time_unit unit);
/* A condition on the rows of any tier that lie in these units: at least one, of one tier, sorted by start. */
void sql_in_units(struct shard *shard, const struct time_unit *units, size_t count);
