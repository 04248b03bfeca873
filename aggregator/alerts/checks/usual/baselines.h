/*
 * baselines.h: the hosts and VMs of a check: what is usual for each, and what each did in the current step.
 *
 * A series is one reason of one VM on one host. There may be millions, so steps are gathered into slots, and
 * all that is learned is learned when a slot closes. A finding covers the series that it is about: they are
 * then neither found again nor learned from.
 */
#pragma once

#include <xxhash.h>

#include "aggregator/alerts/checks/check.h"
#include "aggregator/alerts/checks/usual/trend.h"

/* By default, twelve slots of five minutes make the hour's baseline, and one more is the lag. */
#define SLOTS 13
/* The hours that `drift` is a mean of, and those of history that a series needs to be judged by it. */
#define DRIFT_HOURS 12
#define PAST_HOURS 24
/* A series with fewer exits in a slot or a step is not learned from, and has no vote among peers. */
#define LEAST_EXITS 5
/* Guests choose ports and addresses, and so could make series without end. */
#define MAX_SERIES_OF_VM 256
#define ALL_REASONS UINT16_MAX

/* A float that is not negative, to 0.2%. It sorts as an integer. */
typedef uint16_t small_float;

static inline small_float small_from(float number)
{
	uint32_t bits;

	memcpy(&bits, &number, sizeof(bits));
	return (bits + (1 << 14)) >> 15;
}

static inline float small_value(small_float small)
{
	uint32_t bits = (uint32_t)small << 15;
	float number;

	memcpy(&number, &bits, sizeof(number));
	return number;
}

struct series {
	/* This step. `long_squares` is the sum of squares of the cells that may hold a pause of the VM. */
	float exits, time_ns, long_squares;
	float expected_ns, excused_ns; /* by the hour's baseline; and beyond that, by its VM's habit */
	float past_excess_ns[2];       /* in the last step, and the one before */
	float slot_exits, slot_time_ns;
	struct load_trend trend;
	float drift; /* the mean by which its y has lately been above the trend */
	/* The hour's baseline: the mean, 0 while there is none, and the exit time in a second. */
	small_float mean_ns, load_ns;
	small_float slot_means[SLOTS], slot_loads[SLOTS]; /* the newest first */
	uint16_t reason, streak;			  /* an index into its host's; bad steps in a row */
	uint8_t slot_count : 4;
	bool was_sudden : 1;		  /* it was covered as such in the last step */
	uint8_t covered : 4, tainted : 4; /* a bit for each enum trouble: in this step, and in this slot */
};

/* The time that a whole VM loses. It is compared with its guest's own work. */
enum { COST_WAITING, COST_OVERHEAD, COSTS };
/* A VM may have a habit for each cost, and one of latency. */
enum { HABIT_LATENCY = COSTS, HABITS };

struct vm_cost {
	float time_ns, whole_ns; /* in this step; `whole_ns` is what it is a share of, or 0 if unmeasured */
	float slot_time_ns, slot_whole_ns;
	float explained_ns; /* by findings of latency or waiting */
	struct load_trend trend;
	uint16_t streak;
	bool covered, tainted, is_high, is_ripe;
};

struct watched_vm {
	uint64_t key, name_key; /* its vm_hash; and that without its pid, which a move or a restart keeps */
	char *name, *id;
	uint32_t pid;
	uint64_t seen_ns;  /* the end of the last step in which it had exits */
	uint64_t known_ns; /* `seen_ns` before it last arrived, which dates its own baselines */
	uint64_t kind; /* the key of its most frequent reason, which tells one kind of guest from another */
	uint8_t tries; /* steps left in which to look for newer baselines elsewhere */
	bool moved;    /* it was seen on another host since */
	bool has_overhead; /* it is this check's to judge */
	uint16_t streak, overhead_basis;
	float seconds, vcpu_seconds, guest_ns, slot_seconds, slot_guest_ns;
	float drift_hours; /* in the `drift` of its series; a move or new host labels reset it */
	struct vm_cost costs[COSTS];
	struct habit *habits[HABITS];
	VECTOR(struct series) series;
};

struct host_reason {
	uint64_t key;
	char *name;
	uint16_t streak;
};

/* See newcomers.h. Their y is the logarithm of a typical one's ratio to its peers, and they have no x. */
struct newcomers {
	struct load_trend trend;
	float drift, drift_hours, last; /* as a series' and its VM's; and the same for the last slot alone */
	/* The standard error of a `drift` of one hour; and what that would be if each VM were off by 1. */
	float error, unit_error;
};

struct watched_host {
	const char *name;
	uint32_t group;
	/* Numbers of sets of labels: now, before they last changed, and in the newest summary. */
	uint32_t labels, old_labels, new_labels;
	uint64_t hardware; /* equal for hosts that should be as fast as each other */
	uint64_t changed_ns, seen_ns, newest_ns;
	uint64_t idle_slots; /* that have closed since it last reported */
	double seconds;	     /* measured in this step; 0 if it has not reported */
	bool after_gap;	     /* bad steps on either side of a long gap are not in a row */
	bool is_hourly;	     /* its last step was a whole hour's rollup */
	uint16_t streak, peers_streak;
	float standing;		   /* the logarithm of how much slower than its peers it is accepted to be */
	struct load_trend waiting; /* of all its VMs, for those that have no past */
	struct newcomers newcomers;
	VECTOR(struct host_reason) reasons;
	VECTOR(struct watched_vm *) vms; /* sorted by key */
	/* Those that had exits in this step. Where VMs live for minutes, most of `vms` have left. */
	VECTOR(struct watched_vm *) running;
};

#define FOR_EACH_VM_IN(vm, list)                                                                             \
	for (struct watched_vm **vm##_at = (list)->items, *vm; vm##_at < END_OF(list) && (vm = *vm##_at, 1); \
	     vm##_at++)
#define FOR_EACH_VM(vm, host) FOR_EACH_VM_IN(vm, &(host)->vms)
#define FOR_EACH_RUNNING_VM(vm, host) FOR_EACH_VM_IN(vm, &(host)->running)
#define FOR_EACH_SERIES(item, vm) \
	for (struct series *item = (vm)->series.items; item < END_OF(&(vm)->series); item++)
#define FOR_EACH_HOST(host, self) \
	for (struct watched_host *host = (self)->hosts.items; host < END_OF(&(self)->hosts); host++)

/* The mean y of one reason, at about one rate, over all the series of like hosts. */
struct peer_level {
	double y, hours;
};

struct group_streak {
	uint64_t key, steps;
};

struct baselines {
	struct check check;
	const struct rule *rule;
	const struct step *step; /* while one is judged */
	uint64_t slot_ns, learned_until_ns;
	unsigned lag_slots, window_slots, least_slots;
	float warm_up_hours;
	bool ends_slot; /* this step ends a slot, or is the first after one whose end had no data */

	struct keymap host_numbers, group_numbers, label_numbers, peer_numbers;
	VECTOR(struct watched_host) hosts;
	VECTOR(struct labels) label_sets;
	VECTOR(struct peer_level) peers;
	VECTOR(struct group_streak) streaks; /* those that are not 0 */
	struct arena arena, scratch;
};

static inline struct baselines *usual_baselines(const struct check *check)
{
	return (struct baselines *)check;
}

static inline uint64_t text_hash(const char *text, uint64_t seed)
{
	return XXH3_64bits_withSeed(text, strlen(text), seed);
}

void baselines_init(struct baselines *self, const struct rule *rule);
void baselines_release(struct baselines *self);

/* These find or make. Making a host or a series may move its siblings. Past a limit they give NULL. */
struct watched_host *baselines_host(struct baselines *self, const char *name, const char *group,
				    const struct labels *labels, uint64_t at_ns);
struct watched_vm *host_vm(struct watched_host *host, const struct vm *vm);
struct series *vm_series(struct watched_host *host, struct watched_vm *vm, uint64_t key, const char *name,
			 size_t likely_index);
struct peer_level *baselines_peers(struct baselines *self, uint64_t key);
/* Its index, or ALL_REASONS. Without a `name`, it only finds. */
uint16_t host_reason(struct watched_host *host, uint64_t key, const char *name);
void host_forget_trends(struct watched_host *host);
void vm_free(struct watched_vm *vm);
/* Takes the labels of the newest summary as its own. */
void baselines_relabel(struct baselines *self, struct watched_host *host, uint64_t now_ns);

struct watched_host *baselines_find_host(const struct baselines *self, const char *name);
/* The host's labels that changed within `within_ns` before this step, in words; or NULL. */
const char *baselines_change(struct baselines *self, const struct watched_host *host, uint64_t within_ns);

/* Counts a step of a scope of the host, and returns whether enough in a row were bad. */
static inline bool streak_count(const struct baselines *self, const struct watched_host *host,
				uint16_t *streak, bool is_bad)
{
	*streak = is_bad ? MIN((host->after_gap ? 0 : *streak) + 1, UINT16_MAX) : 0;
	return *streak >= self->check.tracker.for_steps;
}
