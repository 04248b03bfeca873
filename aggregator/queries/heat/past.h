/*
 * past.h: what was usual before a time, for each series of a heat map.
 *
 * It depends only on that time and on the periods before it, never on the window that is shown. So zooming
 * into an incident does not make it look usual.
 */
#pragma once

#include "common/base/keymap.h"
#include "common/base/times.h"

/* The owner is a VM's stay, or a host with PAST_OF_HOST. */
struct past_key {
	uint32_t owner, cpu, subject;
};

#define PAST_OF_HOST (1u << 31)

struct past_series;

struct past {
	uint64_t since_ns, period_ns;
	size_t period_count, lookback; /* the latter in periods */
	struct keymap numbers;
	VECTOR(struct past_series *) series;
	struct past_series *last[2]; /* that were looked up: of a VM, and of a host */
	struct arena arena;
};

/* Serves the times between the two. Periods are hours, or days if the steps are. */
void past_init(struct past *past, uint64_t since_ns, uint64_t until_ns, uint64_t step_ns);
void past_release(struct past *past);

/* The count and time of some exits or of a figure, and how long their VM was on the host. */
struct past_sums {
	double count, time_ns, present_ns;
};

/* An opening, the first minutes of a host, is a period of its own, so that a young host has a past too. */
void past_add(struct past *past, struct past_key key, uint64_t start_ns, bool is_opening,
	      struct past_sums sums);
/* Merges the series of each VM's stays into those of its first one. */
void past_join_stays(struct past *past, uint32_t (*first_of)(void *context, uint32_t stay), void *context);

/* NULL if it has none. */
struct past_series *past_find(struct past *past, struct past_key key);
/* Both are NAN if there is no past. */
struct past_level {
	double mean; /* time over count */
	double rate; /* count over the VM's time */
};

/* `is_load` says that a high mean is the healthy one. */
struct past_level past_usual(const struct past *past, struct past_series *series, uint64_t at_ns,
			     bool is_load);
/* The usual time of `part`, which may be NULL, over the count of `whole`. */
double past_usual_share(const struct past *past, struct past_series *part, struct past_series *whole,
			uint64_t at_ns);
