/* map.h: a heat map as it is being made, for the files of this folder. */
#pragma once

#include "aggregator/store/absences.h"
#include "common/base/keymap.h"

enum heat_level { HEAT_OF_HOSTS, HEAT_OF_VMS, HEAT_OF_REASONS };
/* worse.h says what the three are. */
enum heat_measure { HEAT_LATENCY, HEAT_OVERHEAD, HEAT_WAITING, HEAT_ANY };

extern const char *const heat_measure_names[HEAT_ANY + 1];

/* One measure of one row in one step. */
struct heat_sums {
	float actual_ns, expected_ns;
	float allowed_ns;  /* what is expected, and what a change of load may add to it */
	float base_ns;	   /* what a share is of */
	float stranger_ns; /* of what is expected, that which follows from other VMs than these */
};

struct heat_step {
	struct heat_sums of[HEAT_ANY];
};

struct heat_row {
	const char *host_group, *host, *ev_name; /* those that its level has */
	struct vm vm;
	uint64_t last_ns; /* the start of the latest summary that named it */
	struct heat_step *steps;
	bool is_by_vm; /* its VMs were compared one by one */

	/* Set by heat_rank. */
	double peak, score;
	enum heat_measure peak_measure;
	size_t worse_since, worse_until; /* in steps; equal unless it was worse */
};

struct heat_map {
	struct store *store;
	enum heat_level level;
	enum heat_measure measure;
	uint64_t since_ns, step_ns;
	size_t step_count;
	struct timeline *timelines;
	size_t timeline_count;
	struct keymap row_numbers;
	VECTOR(struct heat_row *) rows;
	struct strings notes;
	struct arena arena;
};

/*
 * compare.c: makes the rows of the selection; those of hosts that are there already are made anew. Without
 * `by_vm` it reads each host's VMs as one, which is far cheaper, but takes another mix of VMs for a change.
 */
int heat_compare(struct heat_map *map, const struct selection *selection, bool by_vm, struct error *err);

/* rank.c: the ratio that a step shows, or NAN. */
double heat_ratio(const struct heat_map *map, const struct heat_step *step);
/* Judges the rows. Yields them in the map's arena, the worst first. */
struct heat_row **heat_rank(struct heat_map *map);

static inline bool heat_row_is_worse(const struct heat_row *row)
{
	return row->worse_until > row->worse_since;
}
