/* caveats.c: the notes on what a diff has left out, or cannot tell. */
#include <string.h>

#include "common/diff/internal.h"
#include "common/model/placement.h"

static void note_kernels(struct diff *diff)
{
	const struct keymap *a = &diff->sides[DIFF_A].kernels, *b = &diff->sides[DIFF_B].kernels;
	const char *note = NULL;

	for (uint32_t i = 0; i < keymap_count(a) && !note; i++) {
		for (uint32_t j = 0; j < keymap_count(b) && !note; j++) {
			const char *in_a = keymap_key(a, i), *in_b = keymap_key(b, j);
			/* Two kernels that both sides run cannot explain a difference between the sides. */
			bool shared = keymap_find(a, in_b, strlen(in_b)) != KEYMAP_NONE &&
				      keymap_find(b, in_a, strlen(in_a)) != KEYMAP_NONE;

			if (*in_a == *in_b && !shared)
				note = placement_difference(in_a + 1, in_b + 1, *in_a, &diff->arena);
		}
	}
	if (note)
		diff_note(diff, "%s", note);
}

static bool has_subject(const struct side *side, enum subject subject)
{
	for (const struct guest *guest = side->guests.items; guest < END_OF(&side->guests); guest++)
		if (guest->figures[subject] != NO_SERIES)
			return true;
	return false;
}

static const char *who_lacks(const struct diff *diff, enum subject subject)
{
	bool in_a = has_subject(&diff->sides[DIFF_A], subject),
	     in_b = has_subject(&diff->sides[DIFF_B], subject);

	if (in_a && in_b)
		return NULL;
	return in_a ? "B did not measure it" : in_b ? "A did not measure it" : "neither side measured it";
}

static void note_what_is_left_out(struct diff *diff)
{
	const struct estimate *estimates = diff->all.estimates;
	const struct side *b = &diff->sides[DIFF_B];
	size_t guests = 0, lack_overhead = 0, lack_waiting = 0;

	if (!diff->judges_whole_vms) {
		diff_note(diff,
			  "Overhead and waiting are left out: they are of whole VMs, not of some exits.");
		return;
	}
	for (const struct guest *guest = b->guests.items; guest < END_OF(&b->guests); guest++) {
		const struct diff_series *waiting = side_series(b, guest->figures[SUBJECT_WAITING]);

		guests += guest->has_match;
		lack_overhead += guest->has_match && !guest->has_overhead;
		lack_waiting += guest->has_match && !(waiting && waiting->reference);
	}
	if (isnan(estimates[ASPECT_OVERHEAD].ratio))
		diff_note(diff, "Overhead is left out: %s.",
			  who_lacks(diff, SUBJECT_WORK)
				  ?: "one side measured it with parts, and one without");
	else if (lack_overhead)
		diff_note(diff,
			  "Overhead is left out for %zu of %zu VMs: the sides did not measure it alike.",
			  lack_overhead, guests);
	if (isnan(estimates[ASPECT_WAITING].ratio))
		diff_note(diff, "Waiting is left out: %s.",
			  who_lacks(diff, SUBJECT_WAITING) ?: "no VM has it on both sides");
	else if (lack_waiting)
		diff_note(diff, "Waiting is left out for %zu of %zu VMs: a side did not measure it.",
			  lack_waiting, guests);
}

static void note_matches(struct diff *diff)
{
	if (diff->unpaired_hosts && !diff->spreads[subject_count(diff)].freedom)
		diff_note(diff, "A has only one comparable host, so the interval cannot allow for hosts "
				"differing by nature.");
	else if (diff->unpaired_hosts)
		diff_note(diff, "Against other hosts, a host's nature can hide a change; its own past is a "
				"better A.");
	if (diff->all.matched_samples)
		note_what_is_left_out(diff);
}

void diff_add_caveats(struct diff *diff)
{
	note_kernels(diff);
	note_matches(diff);
	for (size_t i = 0; i < diff->doubts.count; i++)
		if (diff->doubts.items[i] != diff->all.why)
			diff_note(diff, "%s.", diff->doubts.items[i]);
	for (const struct cohort *cohort = diff->cohorts.items; cohort < END_OF(&diff->cohorts); cohort++)
		if (diff->cohorts.count > 1 && diff->all.matched_samples && cohort->samples &&
		    !cohort->matched_samples)
			diff_note(diff, "A has no host like those of cpu=%s, so nothing is known of them.",
				  cohort->cpu);
	for (int side = 0; side < DIFF_SIDES; side++)
		if (diff->sides[side].drops_shared && diff->sides[side].has_exits[true])
			diff_note(diff, "What both sides select counts only for %s.",
				  side == DIFF_A ? "B" : "A");
}
