/* select.h: the statements that read summaries. */
#pragma once

#include "aggregator/store/clickhouse/shard.h"

/* Visits what the shard has of the scan. Its snapshot must cover the window. Resets the shard's arena. */
void select_summaries(struct shard *shard, const struct scan *scan);
