/* match.c: finds for each series of B the most similar part of A, and how much A's hosts differ. */
#include <stdlib.h>

#include "common/diff/internal.h"

#define ANY UINT32_MAX
/* A VM is not set against other hosts if they lack the reasons of more than this share of its exits. */
#define MOST_FOREIGN_SHARE (1.0 / 3)

struct match_key {
	uint32_t match, subject, place, cpu;
};

/* The first kind of match that is not used. A class matches another vendor's only in rows by class. */
static enum match match_limit(const struct diff *diff)
{
	return diff->grouping.kinds & 1u << KEY_CLASS ? NO_MATCH : SAME_CLASS;
}

static struct match_key match_key(const struct diff *diff, const struct guest *guest,
				  const struct diff_series *series, enum match match)
{
	/* A VM's past counts on any host with the same CPU. */
	struct match_key key = { match, series->subject, match == SAME_VM ? guest->vm : ANY,
				 match < SAME_REASON ? guest->key.cpu : ANY };

	if (match == SAME_HOST)
		key.place = guest->key.host;
	if (match == SAME_CLASS && series->subject >= SUBJECT_EXITS)
		key.subject = SUBJECT_EXITS + reason_class(series_reason(diff, series));
	return key;
}

static void tally_merge(struct diff_tally *into, const struct diff_tally *from, struct arena *arena)
{
	sum_add(&into->sum, from->sum);
	if (from->slices) {
		into->slices = into->slices ?: ARENA_NEW(arena, struct sum, SLICE_COUNT);
		for (size_t i = 0; i < SLICE_COUNT; i++)
			sum_add(&into->slices[i], from->slices[i]);
	}
	if (from->parts) {
		into->parts = into->parts ?: ARENA_NEW(arena, struct part_sums, 1);
		into->parts->count += from->parts->count;
		for (size_t i = 0; i < PART_COUNT; i++)
			into->parts->time_ns[i] += from->parts->time_ns[i];
	}
}

/* Where VMs come and go, most of A's are not in B, and need no references of their own. */
static void add_references(struct diff *diff, const struct guest *guest, bool is_in_b)
{
	FOR_EACH_SERIES(series, &diff->sides[DIFF_A], guest) {
		for (enum match match = is_in_b ? SAME_VM : SAME_HOST; match < match_limit(diff); match++) {
			struct match_key key = match_key(diff, guest, series, match);
			uint32_t number = keymap_add(&diff->reference_numbers, &key, sizeof(key));
			struct reference *reference;

			if (number == diff->references.count)
				*VECTOR_PUSH(&diff->references) = (struct reference){ 0 };
			reference = &diff->references.items[number];
			tally_merge(&reference->tally, &series->tally, &diff->arena);
			reference->seconds += guest->seconds;
			reference->lacks_slices |= !guest->is_sliced;
		}
	}
}

static void make_references(struct diff *diff)
{
	const struct side *a = &diff->sides[DIFF_A], *b = &diff->sides[DIFF_B];
	struct keymap vms_of_b = { 0 };

	for (const struct guest *guest = b->guests.items; guest < END_OF(&b->guests); guest++)
		keymap_add(&vms_of_b, &guest->vm, sizeof(guest->vm));
	diff->a_hosts_of_cpu = ARENA_NEW(&diff->arena, uint32_t, keymap_count(&diff->cpus));
	for (const struct guest_run *run = a->runs.items; run < END_OF(&a->runs); run++) {
		diff->a_hosts_of_cpu[run->items[0]->key.cpu]++;
		for (struct guest **guest = run->items; guest < END_OF(run); guest++)
			add_references(diff, *guest,
				       keymap_find(&vms_of_b, &(*guest)->vm, sizeof(uint32_t)) !=
					       KEYMAP_NONE);
	}
	keymap_release(&vms_of_b);
}

static const struct reference *find_reference(const struct diff *diff, const struct guest *guest,
					      const struct diff_series *series, enum match match)
{
	struct match_key key = match_key(diff, guest, series, match);
	uint32_t number = keymap_find(&diff->reference_numbers, &key, sizeof(key));
	const struct reference *reference = number == KEYMAP_NONE ? NULL : &diff->references.items[number];

	if (!reference || reference->tally.sum.count <= 0 || reference->seconds <= 0)
		return NULL;
	return series->subject < SUBJECT_EXITS || reference->tally.sum.time_ns > 0 ? reference : NULL;
}

/* The exits of a guest that have a match of this kind; with NO_MATCH, all of them. */
static double count_exits(const struct diff *diff, const struct guest *guest, enum match match)
{
	double count = 0;

	FOR_EACH_SERIES(series, &diff->sides[DIFF_B], guest)
		if (series->subject >= SUBJECT_EXITS &&
		    (match == NO_MATCH || find_reference(diff, guest, series, match)))
			count += series->tally.sum.count;
	return count;
}

/* All exits of a VM that has a past count as matched, so that a flood of a new reason cannot take it away. */
static double count_host_exits(const struct diff *diff, const struct guest_run *run, enum match match)
{
	double count = 0;

	for (size_t i = 0; i < run->count; i++) {
		double matched = count_exits(diff, run->items[i], match);

		count += match == SAME_VM && matched > 0 ? count_exits(diff, run->items[i], NO_MATCH)
							 : matched;
	}
	return count;
}

/*
 * All series of a host get the same kind of match. If a VM that has just moved in fell back to a worse one,
 * it would be compared with VMs that are unlike it, so it is left out instead.
 */
static enum match choose_match(const struct diff *diff, const struct guest_run *run)
{
	double all = count_host_exits(diff, run, match_limit(diff) - 1);

	for (enum match match = 0; match < match_limit(diff); match++)
		if (count_host_exits(diff, run, match) > WORSE_LEAST_PAIRED_SHARE * all)
			return match;
	return NO_MATCH;
}

/*
 * A foreign VM is of a kind that A's hosts do not run. Even the reasons that it shares with them cannot be
 * compared: the same one can be a doorbell in one kind of guest and an emulated device in another.
 */
static bool is_foreign(const struct diff *diff, const struct guest *guest)
{
	return count_exits(diff, guest, SAME_CPU) <
	       (1 - MOST_FOREIGN_SHARE) * count_exits(diff, guest, NO_MATCH);
}

static void match_guest(struct diff *diff, struct guest *guest, enum match match, bool with_exits)
{
	guest->match = match;
	if (match == NO_MATCH)
		return;
	FOR_EACH_SERIES(series, &diff->sides[DIFF_B], guest) {
		if (with_exits || series->subject < SUBJECT_EXITS)
			series->reference = find_reference(diff, guest, series, match);
		guest->has_match |= series->subject >= SUBJECT_EXITS && series->reference;
		guest->has_overhead |= subject_is_overhead(series->subject) && series->reference;
	}
}

/* If most of a host's VMs look foreign, it is the host that gives them new reasons, and they are compared. */
static void match_host(struct diff *diff, const struct guest_run *run, enum match match)
{
	size_t foreign = 0;
	bool omits_foreign;

	for (size_t i = 0; i < run->count && match == SAME_CPU; i++)
		foreign += is_foreign(diff, run->items[i]);
	omits_foreign = foreign && 2 * foreign <= run->count;
	for (size_t i = 0; i < run->count; i++)
		match_guest(diff, run->items[i], match, !(omits_foreign && is_foreign(diff, run->items[i])));
}

/* Returns whether any host is set against other VMs than its own. */
static bool match_hosts(struct diff *diff)
{
	const struct side *b = &diff->sides[DIFF_B];
	enum match *matches = ARENA_NEW(&diff->arena, enum match, b->runs.count), best = NO_MATCH;
	bool has_strangers = false;

	for (size_t i = 0; i < b->runs.count; i++) {
		matches[i] = choose_match(diff, &b->runs.items[i]);
		best = MIN(best, matches[i]);
	}
	for (size_t i = 0; i < b->runs.count; i++) {
		/* Other CPU models serve only if there is nothing else, as when two are compared. */
		enum match match = matches[i] >= SAME_REASON && best < SAME_REASON ? NO_MATCH : matches[i];

		match_host(diff, &b->runs.items[i], match);
		diff->paired_hosts += match <= SAME_HOST;
		diff->unpaired_hosts += match > SAME_HOST && match != NO_MATCH;
		has_strangers |= match != SAME_VM && match != NO_MATCH;
	}
	return has_strangers;
}

/* The sums from which a host_spread follows. */
struct scatter {
	double expected_ns, actual_ns; /* of the host at hand */
	double residuals, expectations, freedom, hosts;
};

static void scatter_add_series(struct scatter *scatter, const struct diff_series *series,
			       const struct reference *reference)
{
	scatter->expected_ns += series->tally.sum.count * reference_mean(reference);
	scatter->actual_ns += series->tally.sum.time_ns;
}

/* The mean of a CPU model costs its `peers` hosts one degree of freedom in all. */
static void scatter_end_host(struct scatter *scatter, double peers)
{
	if (scatter->expected_ns > 0) {
		scatter->residuals += pow(scatter->actual_ns - scatter->expected_ns, 2);
		scatter->expectations += pow(scatter->expected_ns, 2);
		scatter->freedom += 1 - 1 / peers;
		scatter->hosts++;
	}
	scatter->expected_ns = scatter->actual_ns = 0;
}

/* Hosts are taken to differ alike on every CPU model, since few fleets have enough of each. */
static void measure_spreads(struct diff *diff)
{
	const struct side *a = &diff->sides[DIFF_A];
	size_t all_exits = subject_count(diff);
	struct scatter *scatters = xcalloc(all_exits + 1, sizeof(*scatters));

	for (const struct guest_run *run = a->runs.items; run < END_OF(&a->runs); run++) {
		uint32_t peers = diff->a_hosts_of_cpu[run->items[0]->key.cpu];

		for (size_t i = 0; i < run->count && peers > 1; i++) {
			FOR_EACH_SERIES(series, a, run->items[i]) {
				const struct reference *reference =
					find_reference(diff, run->items[i], series, SAME_CPU);

				if (reference)
					scatter_add_series(&scatters[series->subject], series, reference);
				if (reference && series->subject >= SUBJECT_EXITS)
					scatter_add_series(&scatters[all_exits], series, reference);
			}
		}
		for (size_t i = 0; i < run->count; i++)
			FOR_EACH_SERIES(series, a, run->items[i])
				scatter_end_host(&scatters[series->subject], peers);
		scatter_end_host(&scatters[all_exits], peers);
	}
	for (size_t i = 0; i <= all_exits; i++) {
		const struct scatter *scatter = &scatters[i];

		if (scatter->freedom > 0.99)
			diff->spreads[i] = (struct host_spread){ scatter->residuals / scatter->expectations *
									 scatter->hosts / scatter->freedom,
								 round(scatter->freedom) };
	}
	free(scatters);
}

void diff_match(struct diff *diff)
{
	make_references(diff);
	diff->spreads = ARENA_NEW(&diff->arena, struct host_spread, subject_count(diff) + 1);
	if (match_hosts(diff))
		measure_spreads(diff);
}
