/* blame.c: cuts a profile into shares, and gives each to the cause that fits it. */
#include "common/explain/blame.h"

#include <string.h>

#include "common/model/sleep_place.h"

/* A guest that hardly works has high shares of everything, so a loss must also be this share of its time. */
#define LEAST_OF_PRESENT 0.002
/*
 * Healthy guests lose some time too. A loss without a cause is told if it reaches a percentage of the working
 * time and a share of the time on the host. The limits are those for any exits, those for a VM that is known
 * to be worse than usual, and those for a wait or a sleep whose holder or place is unknown.
 */
#define ORDINARY_PERCENT 25
#define ORDINARY_OF_PRESENT 0.1
#define WORSE_PERCENT 1
#define UNKNOWN_PERCENT 5
#define UNKNOWN_OF_PRESENT 0.02

struct division {
	const struct vm_profile *profile;
	struct cause_times blames;
	double unknown_wait_ns, unknown_sleep_ns;
	struct arena *arena;
};

static bool same_culprit(const char *a, const char *b)
{
	return a && b ? !strcmp(a, b) : a == b;
}

static void add_blame(struct cause_times *blames, struct cause_time more)
{
	struct cause_time *blame = blames->items, *end = blame + blames->count;

	while (blame < end &&
	       (strcmp(blame->cause->name, more.cause->name) || !same_culprit(blame->culprit, more.culprit)))
		blame++;
	if (blame == end) {
		blames->items[blames->count++] = more;
		return;
	}
	blame->time_ns += more.time_ns;
	blame->exits += more.exits;
}

static void add_share(struct division *division, struct time_share share)
{
	const struct cause *cause = share.time_ns > 0 ? cause_of(division->profile, &share) : NULL;
	const char *culprit;

	if (!cause) {
		division->unknown_wait_ns += share.source == SOURCE_HOLDER ? share.time_ns : 0;
		division->unknown_sleep_ns += share.source == SOURCE_SLEEP ? share.time_ns : 0;
		return;
	}
	culprit = cause->culprit ? cause->culprit(division->profile, &share, division->arena) : NULL;
	add_blame(&division->blames, (struct cause_time){ cause, culprit, NULL, share.time_ns, share.exits });
}

static bool is_holder(enum wait_kind kind)
{
	return kind == WAIT_PROCESS || kind == WAIT_VM || kind == WAIT_OWN_THREADS;
}

/* Holders are known for all waiting, in halts too, but only the waiting of a guest that had work is lost. */
static void divide_waiting(struct division *division)
{
	const struct vm_profile *profile = division->profile;
	double named_ns = 0, scale;

	for (size_t i = 0; i < profile->wait_count; i++)
		named_ns += is_holder(profile->waits[i].kind) ? (double)profile->waits[i].time_ns : 0;
	scale = MIN(1, profile->waiting_ns / MAX(MAX(named_ns, profile->all_waiting_ns), 1));
	for (const struct wait *wait = profile->waits; wait < profile->waits + profile->wait_count; wait++)
		if (is_holder(wait->kind))
			add_share(division, (struct time_share){ SOURCE_HOLDER, wait->kind,
								 *wait->name ? wait->name : NULL,
								 scale * (double)wait->time_ns });
	division->unknown_wait_ns += profile->waiting_ns - scale * named_ns;
}

static void divide_throttling(struct division *division)
{
	const struct vm_profile *profile = division->profile;
	struct time_share share = { SOURCE_QUOTA, .time_ns = profile->throttled_ns };

	for (size_t i = 0; i < profile->wait_count && !share.name; i++)
		if (profile->waits[i].kind == WAIT_QUOTA && *profile->waits[i].name)
			share.name = profile->waits[i].name;
	add_share(division, share);
}

/* PLACE_COUNT unless it is a sleep of a guest that had work. A cgroup may follow the place, after a space. */
static enum sleep_place place_of(const struct wait *wait, const char **cgroup)
{
	size_t length = strcspn(wait->name, " ");

	*cgroup = wait->name[length] ? wait->name + length + 1 : NULL;
	for (enum sleep_place place = 0; wait->kind == WAIT_SLEEP && place < PLACE_COUNT; place++)
		if (!strncmp(sleep_place_names[place], wait->name, length) &&
		    !sleep_place_names[place][length])
			return place == PLACE_STOPPED || place == PLACE_HALT ? PLACE_COUNT : place;
	return PLACE_COUNT;
}

static void divide_sleep(struct division *division)
{
	const struct vm_profile *profile = division->profile;
	double named_ns = 0, scale;
	const char *cgroup;

	for (size_t i = 0; i < profile->wait_count; i++)
		named_ns += place_of(&profile->waits[i], &cgroup) < PLACE_COUNT
				    ? (double)profile->waits[i].time_ns
				    : 0;
	scale = MIN(1, profile->asleep_ns / MAX(named_ns, 1));
	for (size_t i = 0; i < profile->wait_count; i++) {
		enum sleep_place place = place_of(&profile->waits[i], &cgroup);

		if (place < PLACE_COUNT)
			add_share(division, (struct time_share){ SOURCE_SLEEP, place, cgroup,
								 scale * (double)profile->waits[i].time_ns });
	}
	division->unknown_sleep_ns += profile->asleep_ns - scale * named_ns;
}

/* The device that took most of an activity's time, if it took much of it; or NULL. */
static const char *main_device(const struct vm_profile *profile, enum activity activity)
{
	for (const struct wait *wait = profile->waits; wait < profile->waits + profile->wait_count; wait++) {
		struct reason access = { 0 };

		if (wait->kind == WAIT_DEVICE && reason_parse_device(wait->name, &access) &&
		    (reason_class(&access) == CLASS_CLOCK ? ACTIVITY_CLOCK : ACTIVITY_DEVICE) == activity)
			return 4 * (double)wait->time_ns >= profile->activities[activity].cpu_ns ? wait->name
												 : NULL;
	}
	return NULL;
}

/* Without parts, the time that /proc counts as waiting for a CPU lies somewhere in the exits. */
static void divide_activities(struct division *division)
{
	const struct vm_profile *profile = division->profile;
	double cpu_ns = 0, waiting_ns = 0;

	for (int activity = 0; activity < ACTIVITY_COUNT; activity++)
		cpu_ns += profile->activities[activity].cpu_ns;
	if (working_time_basis(&profile->time) != OVERHEAD_WITH_PARTS)
		waiting_ns = MIN(profile->unsplit_ns,
				 MAX(0, profile_measure(profile, MEASURE_RUNQ_NS) - profile->all_waiting_ns));
	division->unknown_wait_ns += waiting_ns;
	for (int activity = 0; activity < ACTIVITY_COUNT; activity++) {
		const struct activity_sums *sums = &profile->activities[activity];

		if (sums->exits)
			add_share(division,
				  (struct time_share){
					  SOURCE_ACTIVITY, activity, main_device(profile, activity),
					  sums->cpu_ns * (1 - waiting_ns / MAX(cpu_ns, 1)), sums->exits });
	}
}

double blame_whole_ns(const struct vm_profile *profile, const struct cause *cause)
{
	if (cause->source == SOURCE_STOP)
		return (double)profile->time.followed_ns;
	return profile_working_ns(profile) +
	       (cause == &cause_unknown_holder ? profile_unseen_waiting_ns(profile) : 0);
}

static bool reaches(const struct vm_profile *profile, double time_ns, double whole_ns, double percent,
		    double of_present)
{
	return time_ns > 0 && 100 * time_ns >= percent * whole_ns &&
	       time_ns >= of_present * profile_measure(profile, MEASURE_PRESENT_NS);
}

static bool has_evidence(const struct vm_profile *profile, const struct cause_time *blame)
{
	double whole_ns = blame_whole_ns(profile, blame->cause);

	return reaches(profile, blame->time_ns, whole_ns, blame->cause->least_percent, LEAST_OF_PRESENT) &&
	       (!blame->exits || blame->exits >= blame->cause->least_rate * whole_ns / 1e9);
}

/* An exit counts in the window in which it ends, so those of a short window can outlast its working time. */
static void fit_to_lost_time(struct division *division)
{
	const struct vm_profile *profile = division->profile;
	const double scale = MIN(1, profile_lost_ns(profile) / MAX(profile_exit_ns(profile), 1));

	for (size_t i = 0; i < division->blames.count; i++)
		division->blames.items[i].time_ns *= scale;
	division->unknown_wait_ns *= scale;
	division->unknown_sleep_ns *= scale;
}

/* On a crowded host no single holder may have enough, so each cause's slight ones are judged together. */
static void pool_slight_holders(struct division *division)
{
	struct cause_times all = division->blames;

	division->blames.count = 0;
	for (size_t i = 0; i < all.count; i++) {
		struct cause_time blame = all.items[i];

		if (blame.cause->source == SOURCE_HOLDER && blame.culprit &&
		    !has_evidence(division->profile, &blame)) {
			blame.detail = arena_printf(division->arena, "%s and others", blame.culprit);
			blame.culprit = NULL;
		}
		add_blame(&division->blames, blame);
	}
}

struct cause_times blames_of(const struct vm_profile *profile, bool is_worse, struct arena *arena)
{
	/* Room for a share of each wait and activity, a quota, a stop, and two that are unexplained. */
	struct cause_time *items =
		ARENA_NEW(arena, struct cause_time, profile->wait_count + ACTIVITY_COUNT + 4);
	struct division division = { profile, { items }, .arena = arena };
	double working_ns = profile_working_ns(profile), rest_ns = profile_lost_ns(profile), named_ns = 0;
	struct cause_times kept = { items };
	double waiting_ns;

	divide_waiting(&division);
	divide_throttling(&division);
	divide_sleep(&division);
	divide_activities(&division);
	fit_to_lost_time(&division);
	pool_slight_holders(&division);
	add_share(&division, (struct time_share){ SOURCE_STOP, .time_ns = (double)profile->time.stopped_ns });

	for (size_t i = 0; i < division.blames.count; i++) {
		if (!has_evidence(profile, &items[i]))
			continue;
		named_ns += items[i].cause->source == SOURCE_STOP ? 0 : items[i].time_ns;
		kept.items[kept.count++] = items[i];
	}
	rest_ns -= named_ns;
	waiting_ns = division.unknown_wait_ns + profile_unseen_waiting_ns(profile);
	if (reaches(profile, waiting_ns, blame_whole_ns(profile, &cause_unknown_holder), UNKNOWN_PERCENT,
		    UNKNOWN_OF_PRESENT)) {
		kept.items[kept.count++] =
			(struct cause_time){ &cause_unknown_holder, .time_ns = waiting_ns };
		rest_ns -= division.unknown_wait_ns;
		named_ns += division.unknown_wait_ns;
	}
	if (reaches(profile, rest_ns, working_ns, ORDINARY_PERCENT, ORDINARY_OF_PRESENT) ||
	    reaches(profile, division.unknown_sleep_ns, working_ns, UNKNOWN_PERCENT, UNKNOWN_OF_PRESENT) ||
	    (is_worse && rest_ns > named_ns &&
	     reaches(profile, rest_ns, working_ns, WORSE_PERCENT, LEAST_OF_PRESENT)))
		kept.items[kept.count++] =
			(struct cause_time){ &cause_unexplained, .time_ns = rest_ns,
					     .detail = 2 * division.unknown_sleep_ns > rest_ns
							       ? "asleep"
							       : profile->main_ordinary_reason };
	return kept;
}
