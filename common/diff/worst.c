/* worst.c: the hosts whose latency rose most. One of them may be too few to fail a large fleet's gate. */
#include "common/diff/internal.h"

static void rank_host(struct diff *diff, struct host_change held)
{
	for (size_t place = 0; place < diff->worst_count; place++) {
		struct host_change other = diff->worst[place];

		if (held.ratio > other.ratio) {
			diff->worst[place] = held;
			held = other;
		}
	}
	if (diff->worst_count < WORST_HOSTS)
		diff->worst[diff->worst_count++] = held;
}

void diff_find_worst_hosts(struct diff *diff)
{
	const struct side *b = &diff->sides[DIFF_B];

	if (diff->paired_hosts + diff->unpaired_hosts < 2)
		return;
	for (const struct guest_run *run = b->runs.items; run < END_OF(&b->runs); run++) {
		double actual_ns = 0, expected_ns = 0;

		for (struct guest **guest = run->items; guest < END_OF(run); guest++) {
			FOR_EACH_SERIES(series, b, *guest) {
				if (series->subject < SUBJECT_EXITS || !series->reference)
					continue;
				actual_ns += series->tally.sum.time_ns;
				expected_ns += series->tally.sum.count * reference_mean(series->reference) *
					       (*guest)->allowance.likely;
			}
		}
		if (expected_ns > 0)
			rank_host(diff,
				  (struct host_change){ keymap_key(&diff->hosts, run->items[0]->key.host),
							actual_ns / expected_ns });
	}
}
