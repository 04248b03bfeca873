/* orphans.h: enters in the ledger the summaries whose writer died after storing their data. */
#pragma once

#include "aggregator/store/clickhouse/expiry.h"

/*
 * While their generation is open, a resend replaces their rows. After that it would go to the next generation
 * and count twice, so this comes before a write to a later generation, and before a drop. No `hosts` means
 * all.
 */
void orphans_record(struct shard *shard, struct range range, const struct strings *hosts,
		    const struct expiries *expiries, uint64_t now_ns);
