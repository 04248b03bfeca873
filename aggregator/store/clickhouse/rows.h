/*
 * rows.h: the columns of the table `data`, and how a summary is written as rows. row_reader.h reads them.
 *
 * A summary is one row of kind 'summary' (its "head"), and one row for each VM, cell and wait. Rows of every
 * kind merge by the same aggregates, so a rollup or a report is one GROUP BY. Some columns serve twice:
 *
 *     kind     samples    min_ns, max_ns           present_ns     code       ev_name
 *     summary  summaries  first start, last end    time measured  origin
 *     vm       summaries
 *     wait     summaries                                          wait_kind  what was waited for
 */
#pragma once

#include "aggregator/store/clickhouse/binary.h"
#include "aggregator/store/level.h"
#include "aggregator/store/timeline.h"

/* The values of `detail` after those of enum detail. It is in the index, so a report skips all these rows. */
enum {
	ROW_DETAIL_WEIGHT = DETAIL_COUNT, /* see weights.h */
	ROW_DETAIL_WAITS,		  /* plus an enum detail: the waits of the summaries of that detail */
	ROW_DETAIL_SPAN = ROW_DETAIL_WAITS + DETAIL_COUNT, /* see orphans.h */
	ROW_DETAIL_COUNT
};

enum row_kind { ROW_SUMMARY, ROW_VM, ROW_CELL, ROW_WAIT, ROW_KIND_COUNT };

extern const char *const row_detail_names[ROW_DETAIL_COUNT];
extern const char *const row_kind_names[ROW_KIND_COUNT];

/*
 * The five VM times have a column each. Every other measure is an element of `vm_measures` or
 * `cell_measures`, which have a place for each member of these sets, by ascending id, and end after the last
 * that was measured. `measured` has the bit of each one that was. ClickHouse merges all three without knowing
 * what they hold, so a new measure needs no new format, and releases that do not know it still roll it up.
 */
#define MEASURES_IN_VM_ARRAY (MEASURES_OF_VM & ~MEASURES_OF_VM_TIMES)
#define MEASURES_IN_CELL_ARRAY MEASURES_OF_CELL

/* The column `lot` holds the generation. */
#define ROW_PLACE "tier, detail, start_ns, host, profile, group_profile, lot, run, sequence"
/* What a row is about, as far as every format has it; but for its vCPU, which most reports merge. */
#define ROW_SUBJECT "kind, vm, vm_id, pid, event, isa, code, ev_name"
#define ROW_NUMBERS                                                                                     \
	"samples, min_ns, max_ns, time_ns, m2_within, squares_high, squares_low, present_ns, vcpu_ns, " \
	"watched_ns, runq_ns, host_cpu_ns, lost_events, unpaired"
#define ROW_MERGED_NUMBERS                                                                                   \
	"sum(samples), min(min_ns), max(max_ns), sum(time_ns), sum(m2_within), sum(squares_high), "          \
	"sum(squares_low), sum(present_ns), sum(vcpu_ns), sum(watched_ns), sum(runq_ns), sum(host_cpu_ns), " \
	"sum(lost_events), sum(unpaired)"

/* The other columns, which a select leaves out unless it needs them. A set of parts has a bit for each. */
enum row_part {
	ROW_PART_HISTOGRAM,
	ROW_PART_CLASS,
	ROW_PART_VM_LABELS, /* their hash in each row of a VM; the labels only in its 'vm' row */
	ROW_PART_MEASURED,
	ROW_PART_VM_MEASURES,
	ROW_PART_CELL_MEASURES,
	ROW_PART_COUNT
};

#define ROW_ALL_PARTS ((1u << ROW_PART_COUNT) - 1)
#define ROW_PARTS_OF_FORMAT_1 (1u << ROW_PART_HISTOGRAM)

/* Three lists for SQL, each of them empty or with ", " in front. */
struct row_columns {
	const char *plain;  /* the columns of the parts, in order */
	const char *merged; /* the same, as a statement with a GROUP BY selects them */
	const char *keys;   /* what that GROUP BY must list of them */
};

struct row_columns row_columns_of(unsigned parts, struct arena *arena);
/* The table and columns for an insert of the rows below. */
const char *rows_target(struct arena *arena);

/* The values of ROW_PLACE. `run` is 0 in a rollup that was computed here, and never in an imported one. */
struct row_place {
	int tier, detail;
	uint64_t start_ns;
	const char *host;
	uint64_t profile, group_profile;
	uint32_t generation;
	uint64_t run, sequence;
};

/* Returns the number of rows. */
size_t rows_put_summary(struct buffer *out, const struct row_place *place, const struct summary *summary,
			enum origin origin);

/* A row of kind 'summary' that stands alone: a weight or a span. The fields are named after its columns. */
struct lone_row {
	uint32_t position;
	uint64_t code, samples, min_ns, max_ns, lost_events;
};

void rows_put_lone(struct buffer *out, const struct row_place *place, const struct lone_row *row);
