/* hints.h: what the timelines can tell a user whose selection or labels match nothing. */
#pragma once

#include "aggregator/store/plan.h"

/* The keys of the labels of all hosts, selected or not. */
struct strings hints_label_keys(const struct fleet *fleet);
/* Tells the report the groups, hosts and labels that there are, for its suggestions. */
void hints_add_names(struct report *report, const struct fleet *fleet);
/* Notes why the report has no rows, and where there is data. The timelines must be those of all time. */
void hints_explain_empty(struct report *report, const struct fleet *fleet);
