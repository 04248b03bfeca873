/*
 * placement.c: where x86 kernels fire kvm_exit and kvm_entry, which decides how much of an exit is timed.
 *
 * This goes by release number, as only a note depends on it. Between two known releases it is unknown.
 */
#include <stdio.h>

#include "common/diff/internal.h"

#define RELEASE(major, minor) ((major)*1000 + (minor))

enum place { OLD_PLACE, UNKNOWN_PLACE, NEW_PLACE };

struct placement {
	enum place exit, entry;
};

static enum place place_between(unsigned release, unsigned last_old, unsigned first_new)
{
	return release <= last_old ? OLD_PLACE : release >= first_new ? NEW_PLACE : UNKNOWN_PLACE;
}

static bool find_placement(const char *kernel, enum isa isa, struct placement *placement)
{
	unsigned major, minor, build = 0, release;

	if (isa == ISA_ARM64 || sscanf(kernel, "%3u.%3u.%*u-%9u", &major, &minor, &build) < 2)
		return false;
	release = RELEASE(major, minor);
	/* Red Hat's 4.18 is like 5.10 in 8.3, and like 5.15 in 8.5. */
	if (release == RELEASE(4, 18) && build >= 240)
		release = build >= 348 ? RELEASE(5, 15) : RELEASE(5, 10);
	placement->exit = isa == ISA_VMX ? place_between(release, RELEASE(5, 4), RELEASE(5, 10))
					 : place_between(release, RELEASE(6, 1), RELEASE(6, 12));
	placement->entry = place_between(release, RELEASE(5, 10), RELEASE(5, 15));
	return true;
}

static bool note_difference(struct diff *diff, const char *a, const char *b)
{
	struct placement in_a, in_b;
	bool certain;

	if (*a != *b || !find_placement(a + 1, *a, &in_a) || !find_placement(b + 1, *b, &in_b) ||
	    (in_a.exit == in_b.exit && in_a.entry == in_b.entry))
		return false;
	certain = in_a.exit != in_b.exit ? in_a.exit != UNKNOWN_PLACE && in_b.exit != UNKNOWN_PLACE
					 : in_a.entry != UNKNOWN_PLACE && in_b.entry != UNKNOWN_PLACE;
	diff_note(diff,
		  "Kernels %s and %s %splace the %s tracepoint differently on %s: the newer one times more "
		  "of each exit%s.",
		  a + 1, b + 1, certain ? "" : "may ", in_a.exit != in_b.exit ? "kvm_exit" : "kvm_entry",
		  isa_names[(int)*a],
		  in_a.exit != in_b.exit ? ", the host's interrupt handling included" : "");
	return true;
}

void diff_check_kernels(struct diff *diff)
{
	const struct keymap *a = &diff->sides[DIFF_A].kernels, *b = &diff->sides[DIFF_B].kernels;

	for (uint32_t in_b = 0; in_b < keymap_count(b); in_b++) {
		for (uint32_t in_a = 0; in_a < keymap_count(a); in_a++) {
			/* A mix of kernels that both sides share explains nothing. */
			if (keymap_find(a, keymap_key(b, in_b), keymap_key_bytes(b, in_b)) != KEYMAP_NONE &&
			    keymap_find(b, keymap_key(a, in_a), keymap_key_bytes(a, in_a)) != KEYMAP_NONE)
				continue;
			if (note_difference(diff, keymap_key(a, in_a), keymap_key(b, in_b)))
				return;
		}
	}
}
