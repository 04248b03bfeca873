/*
 * rows.h: summaries as rows of the table `data`, and back.
 *
 * A summary is a row of kind 'summary', one for each VM and one for each cell. Rows of any kind merge by
 * the same sums, so a rollup or a report is one GROUP BY.
 */
#pragma once

#include "aggregator/store/clickhouse/shard.h"

#define ROW_PLACE "tier, detail, start_ns, host, profile, group_profile, lot, run, sequence"
/* What a row is about, but for its vCPU. */
#define ROW_SUBJECT "kind, vm, vm_id, pid, event, isa, code, ev_name"
#define ROW_NUMBERS                                                                                     \
	"samples, min_ns, max_ns, time_ns, m2_within, squares_high, squares_low, present_ns, vcpu_ns, " \
	"watched_ns, runq_ns, host_cpu_ns, lost_events, unpaired"
#define ROW_MERGED_NUMBERS                                                                                   \
	"sum(samples), min(min_ns), max(max_ns), sum(time_ns), sum(m2_within), sum(squares_high), "          \
	"sum(squares_low), sum(present_ns), sum(vcpu_ns), sum(watched_ns), sum(runq_ns), sum(host_cpu_ns), " \
	"sum(lost_events), sum(unpaired)"
#define ROW_HISTOGRAM "buckets, counts"
#define ROW_MERGED_HISTOGRAM "sumMap(buckets, counts).1, sumMap(buckets, counts).2"
#define ROW_COLUMNS ROW_PLACE ", position, " ROW_SUBJECT ", vcpu, " ROW_NUMBERS ", " ROW_HISTOGRAM

/* The value of `detail` after those of enum detail. */
#define DETAIL_UNIT DETAIL_COUNT

/* ROW_PLACE. `run` is 0 in a computed rollup, and not in one that was imported. */
struct place {
	int tier, detail;
	uint64_t start_ns;
	const char *host;
	uint64_t profile, group_profile;
	uint32_t generation;
	uint64_t run, sequence;
};

/* Writes ROW_COLUMNS, and returns the number of rows. A raw 'summary' row has `origin` as its code. */
size_t rows_put_summary(struct buffer *out, const struct place *place, const struct summary *summary,
			enum origin origin);
/* A lone row of kind 'summary'. */
void rows_put_head(struct buffer *out, const struct place *place, uint64_t code,
		   const struct moments *extent);

/*
 * Reads rows of a number that tells summaries apart, host, profile, run, sequence, ROW_SUBJECT, vcpu,
 * ROW_NUMBERS and perhaps ROW_HISTOGRAM; those of a summary together, and its own first.
 */
void rows_visit(struct shard *shard, struct reader rows, const struct scan *scan);
