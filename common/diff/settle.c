/* settle.c: once all is collected, decides where shared cells count, and which guests are one VM. */
#include <stdlib.h>
#include <string.h>

#include "common/diff/internal.h"

/* Stores give summaries in no order, and an interval depends a little on the order of its hosts. */
static int by_host_name(const void *any_a, const void *any_b, void *hosts)
{
	const struct guest *a = *(struct guest *const *)any_a, *b = *(struct guest *const *)any_b;

	if (a->key.host == b->key.host)
		return COMPARE(a, b);
	return strcmp(keymap_key(hosts, a->key.host), keymap_key(hosts, b->key.host));
}

static void order_guests(struct side *side)
{
	struct diff *diff = side->diff;
	struct guest **order = ARENA_NEW(&diff->arena, struct guest *, side->guests.count);
	size_t count = 0;

	for (struct guest *guest = side->guests.items; guest < END_OF(&side->guests); guest++) {
		guest->vm = vm_stays_first(diff->stays, guest->key.stay);
		if (guest->key.shared && side->drops_shared)
			continue;
		order[count++] = guest;
		FOR_EACH_SERIES(series, side, guest)
			side->samples += series->subject >= SUBJECT_EXITS ? series->tally.sum.count : 0;
	}
	qsort_r(order, count, sizeof(*order), by_host_name, &diff->hosts);
	for (size_t i = 0; i < count; i++) {
		if (!i || order[i]->key.host != order[i - 1]->key.host)
			*VECTOR_PUSH(&side->runs) = (struct guest_run){ order + i };
		END_OF(&side->runs)[-1].count++;
	}
}

static void keep_shared_totals(struct side *side)
{
	struct diff *diff = side->diff;

	side->measured_ns[false] += side->measured_ns[true];
	for (size_t i = 0; i < diff->totals.count; i++) {
		struct stats *stats = diff->totals.items[i].stats[side - diff->sides];
		struct histogram shared = stats_histogram(&stats[true], &diff->arena);

		stats_merge(&stats[false], &stats[true].moments, &shared, &diff->arena);
	}
}

void diff_settle(struct diff *diff)
{
	/* A gives up the shared cells if it has others, and else B does. */
	struct side *wider = &diff->sides[diff->sides[DIFF_A].has_exits[false] ? DIFF_A : DIFF_B];

	vm_stays_settle(diff->stays);
	wider->drops_shared = true;
	for (struct side *side = diff->sides; side < diff->sides + DIFF_SIDES; side++) {
		order_guests(side);
		if (side != wider)
			keep_shared_totals(side);
		side->seconds = (double)side->measured_ns[false] / NS_PER_S;
	}
}
