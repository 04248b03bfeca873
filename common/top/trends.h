/* trends.h: the mean over time of some rows of a report. */
#pragma once

#include "common/base/keymap.h"
#include "common/top/top.h"

#define TREND_POINTS 12

/* NAN where the row has no samples. */
struct trend {
	double means_ns[TREND_POINTS];
};

/* A zeroed one is empty. */
struct trends {
	struct keymap numbers;
	VECTOR(struct trend) values;
};

/*
 * Replaces them with those of at least `rows`, which come from `table`, the answer to `query`. The last
 * point holds the end of its data. Trends are an ornament, so a failure only leaves them empty.
 */
void trends_fetch(struct trends *trends, struct top_source *source, struct query query, struct report *table,
		  const struct row *const *rows, size_t count);
/* NULL if it has none. */
const struct trend *trends_find(const struct trends *trends, const struct row *row);
void trends_release(struct trends *trends);
