/* slow_table.h: the list that --slower-than prints in both programs: its columns, order and limits. */
#pragma once

#include "common/report/report.h"

/* Sorting holds them in memory, so without --limit it stops at this many. */
#define SLOW_TABLE_MAX_SORTED 200000

/* One sample. All that it points to is borrowed for the call, and text may be NULL. */
struct slow_entry {
	uint64_t start_ns, duration_ns;
	const struct vm *vm;
	uint32_t tid; /* or 0 */
	int32_t vcpu;
	const struct reason *reason; /* of the kind `vmexit`, `userspace` or `wakeup` */
	const struct reason *accesses;
	size_t access_count;
	struct measures measures; /* its parts */
	const char *holder, *stack;
	const char *host_group, *host;
};

struct slow_table;

extern const struct column slow_columns[];
extern const size_t slow_column_count;

/* Refuses those of report_shape_options that a list has no use for. */
int slow_table_check_options(const struct options *options, struct error *err);

/*
 * Borrows its arguments. Of the query's shape it takes --sort, --fields and --limit.
 * A local query's entries are printed as they come, unless they are to be sorted.
 */
int slow_table_new(struct slow_table **out, const struct query *query, const struct output *output,
		   FILE *file, uint64_t threshold_ns, struct error *err);
void slow_table_free(struct slow_table *table);

/* Applies the selection, except for its hosts and its window. */
void slow_table_add(struct slow_table *table, const struct slow_entry *entry);
/* The same for one of the slow samples of a summary. */
void slow_table_add_sample(struct slow_table *table, const struct summary *summary,
			   const struct slow_sample *slow);
/* Fails once the list cannot go on. */
int slow_table_check(const struct slow_table *table, struct error *err);
/* Whether any entry was selected. */
bool slow_table_has_rows(const struct slow_table *table);
/* Prints the rest. */
void slow_table_finish(struct slow_table *table, const struct coverage *coverage,
		       const struct strings *notes);
