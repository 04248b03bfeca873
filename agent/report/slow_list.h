/* slow_list.h: lists single slow exits: as they come or, if they are to be sorted, at the end. */
#pragma once

#include "agent/core/pairer.h"
#include "common/report/report.h"

/* Sorting holds them in memory, so without --limit it stops at this many. */
#define SLOW_LIST_MAX_SORTED 200000

struct slow_list;

/*
 * Borrows its arguments. Of the query's shape it takes --sort, --fields and --limit, and refuses the rest.
 * Unless the query is on a recording's clock, exits come with times of CLOCK_MONOTONIC.
 */
int slow_list_new(struct slow_list **out, const struct query *query, const struct output *output,
		  uint64_t threshold_ns, struct error *err);
void slow_list_free(struct slow_list *list);

struct slow_watch *slow_list_watch(struct slow_list *list);
/* A summary_visitor that counts the losses. It fails once the list cannot go on. */
int slow_list_add_summary(void *list, const struct summary *summary, struct error *err);
/* Whether any exit was selected. */
bool slow_list_has_rows(const struct slow_list *list);
/* Prints the rest. */
void slow_list_finish(struct slow_list *list, const struct strings *notes);
