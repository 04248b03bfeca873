/* dat_instances.c: chooses the instances of a trace.dat to read, and checks their clocks and their CPUs. */
#include "agent/recording/dat.h"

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
		uint64_t events = ring_stats_events(stats);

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

/* Lists the instances that have pages and returns their number. If several do, it counts their events. */
static size_t list_candidates(struct dat *dat, struct instance_candidate *candidates,
			      dat_event_counter *count_events, void *context)
{
	size_t count = 0;

	for (size_t i = 0; i < dat->instances.count; i++) {
		struct dat_instance *instance = &dat->instances.items[i];

		if (instance->regions.count) {
			instance->clock = real_clock(dat, instance);
			candidates[count++] = (struct instance_candidate){ instance->name, i };
		}
	}
	for (size_t i = 0; count > 1 && i < count; i++)
		count_events(context, &dat->instances.items[candidates[i].index], &candidates[i]);
	return count;
}

/* An instance without KVM events is read too, if it alone has events of this type, and on the same clock. */
static void choose_for_type(struct dat *dat, enum event_type type, const char *clock)
{
	struct dat_instance *found = NULL;

	for (size_t i = 0; i < dat->instances.count; i++) {
		struct dat_instance *instance = &dat->instances.items[i];

		if (!(instance->types & 1u << type))
			continue;
		if (instance->is_chosen)
			return;
		if (!instance->has_kvm_events && !strcmp(instance->clock, clock))
			found = instance;
	}
	if (found)
		found->is_chosen = true;
}

int dat_choose_instances(struct dat *dat, dat_event_counter *count_events, void *context, struct error *err)
{
	struct instance_candidate *candidates =
		ARENA_NEW(&dat->arena, struct instance_candidate, dat->instances.count + 1);
	const char *first_clock = NULL;
	size_t count;

	if (dat->has_date)
		dat_stats_allow_for_date(&dat->stats);
	count = recording_choose_instances(dat->rec, candidates,
					   list_candidates(dat, candidates, count_events, context));
	for (size_t i = 0; i < count; i++) {
		struct dat_instance *instance = &dat->instances.items[candidates[i].index];
		int ret;

		first_clock = first_clock ?: instance->clock;
		ret = check_clock(dat, instance->clock, first_clock, err);
		if (ret < 0)
			return ret;
		instance->is_chosen = true;
		/* In a damaged file, the numbers of CPUs may be guesses, and missing CPUs are gaps already.
		 */
		if (!dat->rec->damage.message[0])
			check_cpus(dat, instance);
	}
	if (first_clock) {
		choose_for_type(dat, TRACE_SWITCH, first_clock);
		choose_for_type(dat, TRACE_THREAD_END, first_clock);
	}
	return 0;
}
