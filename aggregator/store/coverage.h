/* coverage.h: how complete the data of a window is, from the timelines of the selected hosts. */
#pragma once

#include "aggregator/store/plan.h"

/* What the selected spans that overlap a window come to. */
struct extent {
	struct range range; /* the whole quanta that they have in it; empty if there are none */
	uint64_t shortest_quantum_ns, longest_quantum_ns;
	uint64_t longest_usual_ns; /* leaving out the long summaries of agents that were held up */
	const char *slowest_host;  /* the first that has the longest quantum */
	size_t host_count;
	bool has_start; /* some quantum starts inside the window */
};

struct extent coverage_extent(const struct fleet *fleet, struct range window);
/* Whether any host, selected or not, has a longer quantum. It is much cheaper than coverage_extent. */
bool coverage_has_quantum_over(const struct fleet *fleet, uint64_t length_ns);
/* Fills in the report's hosts and missing quanta, and notes which hosts lack what. */
void coverage_fill(struct report *report, const struct fleet *fleet, struct range window, uint64_t now_ns);
/* When the selected hosts reported, for report_set_schedule. Its memory comes from the fleet's arena. */
struct schedule coverage_schedule(const struct fleet *fleet, struct range window, uint64_t now_ns);

/* A selected host whose quanta are missing from the very start of a window. */
struct absent_host {
	const char *host;
	uint64_t last_ns; /* the start of its last quantum before that */
};

/* In the fleet's arena. */
struct absent_host *coverage_absences(const struct fleet *fleet, struct range window, uint64_t now_ns,
				      size_t *count);
