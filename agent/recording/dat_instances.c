/* dat_instances.c: chooses the instances of a trace.dat to read, and checks their clocks and their CPUs. */
#include <stdlib.h>

#include "agent/recording/dat.h"

#define KVM_TYPES ((1u << TRACE_THREAD_END) - 1)

bool dat_clock_counts_ns(const char *clock)
{
	static const char *names[] = { "local", "global", "perf", "mono", "mono_raw", "boot", "tai" };

	return strings_contain(&(struct strings){ names, ARRAY_SIZE(names) }, clock);
}

/*
 * The clock that the kernel's ring ran on. With --tsc2nsec, trace-cmd writes a multiplier and calls the clock
 * `tsc2nsec`, but switches the ring to the TSC only if -C says so too.
 */
static const char *real_clock(struct dat *dat, const struct dat_instance *instance)
{
	const struct ring_stats *stats =
		dat_stats_find(&dat->stats, instance->name, instance->regions.items[0].cpu);
	const char *named = dat->has_clock && !*instance->name ? dat->clock : NULL;
	bool counts_ns = named && dat_clock_counts_ns(named);

	if (strcmp(instance->clock, "tsc2nsec"))
		return instance->clock;
	if (stats && stats->clock != RING_CLOCK_UNKNOWN && (stats->clock == RING_CLOCK_NS) != counts_ns)
		return stats->clock == RING_CLOCK_NS ? "local" : "x86-tsc";
	return named && strcmp(named, "tsc2nsec") ? named : "x86-tsc";
}

static int check_clock(const struct dat *dat, const char *clock, const char *first_clock, struct error *err)
{
	if (!dat_clock_counts_ns(clock) && (strcmp(clock, "x86-tsc") || !dat->tick_multiplier))
		return error_set(err, -ENOTSUP,
				 "was recorded on the clock '%.32s', and does not say how to turn that into "
				 "time; record with: trace-cmd record -C mono",
				 clock);
	if (strcmp(clock, first_clock))
		return error_set(err, -ENOTSUP,
				 "has KVM events on two clocks, '%s' and '%s'; record them in one instance",
				 first_clock, clock);
	return 0;
}

/*
 * Looks at the CPUs that have statistics but no pages. The file does not keep the mask of `record -M`, so a
 * CPU that was masked cannot be told from one on which nothing happened.
 */
static void check_cpus(struct dat *dat, struct dat_instance *instance)
{
	struct recording *rec = dat->rec;
	bool *has_pages = ARENA_NEW(&dat->arena, bool, dat->stats.rings.count + 1);
	size_t all = 0, silent = 0, missing = 0;

	for (size_t i = 0; i < instance->regions.count; i++) {
		const struct ring_stats *stats =
			dat_stats_find(&dat->stats, instance->name, instance->regions.items[i].cpu);

		if (stats)
			has_pages[stats - dat->stats.rings.items] = true;
	}
	for (size_t i = 0; i < dat->stats.rings.count; i++) {
		const struct ring_stats *stats = &dat->stats.rings.items[i];
		uint64_t events = stats->unread + stats->read + stats->overwritten + stats->dropped;

		if (strcmp(stats->instance, instance->name))
			continue;
		all++;
		if (has_pages[i])
			continue;
		instance->lost_without_pages += events;
		missing += events != 0;
		silent += !events && stats->has_counts;
	}
	if (missing)
		recording_lacks_cpus(rec, arena_printf(&dat->arena,
						       "The file has the events of only %zu of %zu CPUs",
						       all - missing, all));
	if (silent) {
		rec->doubts.silent_cpus = arena_printf(&rec->arena, "%zu of %zu CPUs %s no events", silent,
						       all, silent == 1 ? "has" : "have");
		doubts_update(&rec->doubts);
	}
}

static int fullest_first(const void *a, const void *b)
{
	return COMPARE(((const struct dat_candidate *)b)->event_count,
		       ((const struct dat_candidate *)a)->event_count);
}

/*
 * Instances that hold different KVM events complete each other. Of those that hold the same, only the fullest
 * is read. One that holds none must not blind us with its losses or its clock, and is read only if it alone
 * tells when threads end, on the same clock.
 */
static int choose(struct dat *dat, const struct dat_candidate *candidates, size_t count, struct error *err)
{
	const struct dat_instance *first = candidates[0].instance;
	unsigned taken = 0;

	for (size_t i = 0; i < count; i++) {
		struct dat_instance *instance = candidates[i].instance;
		unsigned types = candidates[i].types;
		int ret;

		if (count > 1 && !(types & KVM_TYPES)) {
			instance->is_chosen =
				taken && types & ~taken && !strcmp(instance->clock, first->clock);
			taken |= instance->is_chosen ? types : 0;
			continue;
		}
		if (types & taken & KVM_TYPES) {
			recording_note(dat->rec,
				       "The instance '%s' is left out: '%s' holds KVM events of the same "
				       "kinds, and no fewer.",
				       instance->name, first->name);
			continue;
		}
		ret = check_clock(dat, instance->clock, first->clock, err);
		if (ret < 0)
			return ret;
		taken |= types;
		instance->is_chosen = true;
		/* The CPUs of a damaged file may be numbered by guess, and those that it lacks are a gap
		 * already. */
		if (!dat->rec->damage.message[0])
			check_cpus(dat, instance);
	}
	return 0;
}

int dat_choose_instances(struct dat *dat, dat_surveyor *survey, void *context, struct error *err)
{
	struct dat_candidate *candidates =
		ARENA_NEW(&dat->arena, struct dat_candidate, dat->instances.count + 1);
	size_t count = 0;

	for (size_t i = 0; i < dat->instances.count; i++) {
		struct dat_instance *instance = &dat->instances.items[i];

		if (instance->regions.count) {
			instance->clock = real_clock(dat, instance);
			candidates[count++].instance = instance;
		}
	}
	for (size_t i = 0; count > 1 && i < count; i++)
		survey(context, &candidates[i]);
	qsort(candidates, count, sizeof(*candidates), fullest_first);
	return choose(dat, candidates, count, err);
}
