/* coverage.h: how complete the data of a window is, from the timelines of the selected hosts. */
#pragma once

#include "aggregator/store/plan.h"

/* Of the selected spans that overlap a window. */
struct extent {
	struct range range; /* the whole quanta that they have in it; empty if there are none */
	uint64_t longest_quantum_ns;
	bool has_start; /* some quantum starts inside the window */
};

struct extent coverage_extent(const struct fleet *fleet, struct range window);
/* Fills in the report's hosts and missing quanta, and notes which hosts lack what. */
void coverage_fill(struct report *report, const struct fleet *fleet, struct range window, uint64_t now_ns);
/* Notes why the report has no rows, and where there is data. The timelines must be those of all time. */
void coverage_explain_empty(struct report *report, const struct fleet *fleet);
