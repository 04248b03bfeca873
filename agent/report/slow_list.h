/* slow_list.h: feeds the table of slow exits from a recording or from this host. */
#pragma once

#include "agent/core/pairer.h"
#include "common/report/report.h"

struct slow_list;

/*
 * Borrows its arguments, and prints on standard output; see slow_table_new.
 * Unless the query is on a recording's clock, exits come with times of CLOCK_MONOTONIC.
 */
int slow_list_new(struct slow_list **out, const struct query *query, const struct output *output,
		  uint64_t threshold_ns, struct error *err);
void slow_list_free(struct slow_list *list);

struct slow_watch *slow_list_watch(struct slow_list *list);
/* A summary_visitor that counts the losses. It fails once the list cannot go on. */
int slow_list_add_summary(void *list, const struct summary *summary, struct error *err);
/* In place of the watch and of that visitor: lists the few slowest exits that each summary has. */
int slow_list_add_slowest(void *list, const struct summary *summary, struct error *err);
/* Whether any exit was selected. */
bool slow_list_has_rows(const struct slow_list *list);
/* Prints the rest. `doubt` is as in struct coverage. */
void slow_list_finish(struct slow_list *list, const char *doubt, const struct strings *notes);
