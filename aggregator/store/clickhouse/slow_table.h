/*
 * slow_table.h: the table `slow_samples`, which has a row for each summary that came with any.
 *
 * An import that is repeated may put a row into a second partition, so readers take one row of each key.
 */
#pragma once

#include "aggregator/store/clickhouse/shard.h"

/*
 * Stores the slow samples of the arrivals that are new. First it sets `is_new` of those that are nothing but
 * slow samples.
 */
void slow_table_put(struct shard *shard, struct arrival *const *arrivals, size_t count, uint64_t now_ns);
