/*
 * placement.c: tells from a release number where that kernel fires kvm_exit and kvm_entry. A number is good
 * enough, as only a note depends on it. Between two known releases the place is unknown.
 */
#include "common/model/placement.h"

#include <stdio.h>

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

	if ((isa != ISA_VMX && isa != ISA_SVM) ||
	    sscanf(kernel, "%3u.%3u.%*u-%9u", &major, &minor, &build) < 2)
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

const char *placement_difference(const char *a, const char *b, enum isa isa, struct arena *arena)
{
	struct placement in_a, in_b;
	bool of_exit, certain;

	if (!find_placement(a, isa, &in_a) || !find_placement(b, isa, &in_b) ||
	    (in_a.exit == in_b.exit && in_a.entry == in_b.entry))
		return NULL;
	of_exit = in_a.exit != in_b.exit;
	certain = of_exit ? in_a.exit != UNKNOWN_PLACE && in_b.exit != UNKNOWN_PLACE
			  : in_a.entry != UNKNOWN_PLACE && in_b.entry != UNKNOWN_PLACE;
	return arena_printf(arena,
			    "Kernels %s and %s %splace the %s tracepoint differently on %s: the newer one "
			    "times more of each exit%s.",
			    a, b, certain ? "" : "may ", of_exit ? "kvm_exit" : "kvm_entry", isa_names[isa],
			    of_exit ? ", the host's interrupt handling included" : "");
}
