/* doubts.c: leaves out the long samples that a recording cannot vouch for. */
#include "agent/recording/doubts.h"

#include <inttypes.h>

#include "common/base/times.h"

/* To hide an exit in a sample this short, a thread would have to change CPU twice within it. */
#define SHORT_NS NS_PER_MS
/* A vCPU that waits for a CPU, or for the next period of its CPU quota, is back well within this. */
#define PLAUSIBLE_NS (250 * NS_PER_MS)
/* The kernel hands out all other thread ids before it uses one again, which takes even a busy host longer. */
#define ID_REUSE_NS (60 * NS_PER_S)

/* The longest sample that each doubt lets pass. */
static const uint64_t limits_ns[DOUBT_COUNT] = {
	[DOUBT_CUT] = SHORT_NS,
	[DOUBT_SHORTFALL] = SHORT_NS,
	[DOUBT_MISSING_CPUS] = SHORT_NS,
	/* Most such files are whole, of a host that keeps vCPUs off some CPUs, so slow exits must stay. */
	[DOUBT_SILENT_CPUS] = PLAUSIBLE_NS,
	/* A filter on kvm_exit gives such entries too, and its samples are true. */
	[DOUBT_UNMARKED_GAP] = PLAUSIBLE_NS,
	[DOUBT_THREAD_IDS] = ID_REUSE_NS,
};

static bool touches(const struct doubts *doubts, enum doubt doubt, const struct slow_exit *sample)
{
	uint64_t end_ns = sample->start_ns + sample->duration_ns;

	switch (doubt) {
	case DOUBT_CUT:
		return end_ns >= doubts->found.cut_ns;
	case DOUBT_SHORTFALL:
		return doubts->shortfall;
	case DOUBT_MISSING_CPUS:
		return doubts->missing_cpus;
	case DOUBT_SILENT_CPUS:
		/* A long halt is the usual kind, and adds to no latency. */
		return doubts->silent_cpus && !reason_is_idle(&sample->reason);
	case DOUBT_UNMARKED_GAP:
		return sample->start_ns < doubts->gaps_until_ns && end_ns > doubts->gaps_from_ns;
	default:
		/* If ends are recorded and the id was used again, then an end came before this sample's. */
		return !sample->vm->pid && doubts->found.first_thread_end_ns > end_ns;
	}
}

static bool accepts(struct sample_judge *judge, const struct slow_exit *sample)
{
	struct doubts *doubts = CONTAINER_OF(judge, struct doubts, judge);
	struct doubts_found *found = &doubts->found;

	for (enum doubt doubt = 0; doubt < DOUBT_COUNT; doubt++) {
		if (sample->duration_ns > limits_ns[doubt] && touches(doubts, doubt, sample) &&
		    (doubt == DOUBT_CUT || !doubts->keeps_long_exits)) {
			found->left_out[doubt].count++;
			found->left_out[doubt].longest_ns =
				MAX(found->left_out[doubt].longest_ns, sample->duration_ns);
			return false;
		}
	}
	found->longest_kept_ns = MAX(found->longest_kept_ns, sample->duration_ns);
	if (sample->duration_ns > PLAUSIBLE_NS)
		found->last_long_end_ns = sample->start_ns + sample->duration_ns;
	return true;
}

static void note_missing_exit(struct sample_judge *judge, uint64_t from_ns, uint64_t until_ns)
{
	struct doubts *doubts = CONTAINER_OF(judge, struct doubts, judge);
	bool is_known = doubts->gaps_from_ns <= from_ns && until_ns <= doubts->gaps_until_ns;

	if (is_known || until_ns - from_ns <= PLAUSIBLE_NS || doubts->keeps_long_exits)
		return;
	doubts->gaps_from_ns = doubts->gaps_until_ns ? MIN(doubts->gaps_from_ns, from_ns) : from_ns;
	doubts->gaps_until_ns = MAX(doubts->gaps_until_ns, until_ns);
	doubts->found.gap_came_late |= doubts->found.last_long_end_ns > doubts->gaps_from_ns;
}

void doubts_update(struct doubts *doubts)
{
	bool may_lack_events = doubts->shortfall || doubts->missing_cpus || doubts->silent_cpus ||
			       doubts->found.cut_ns != UINT64_MAX;

	doubts->judge.threshold_ns = may_lack_events ? SHORT_NS : PLAUSIBLE_NS;
}

void doubts_start_pass(struct doubts *doubts)
{
	doubts->judge = (struct sample_judge){ .accepts = accepts, .exit_is_missing = note_missing_exit };
	doubts->found = (struct doubts_found){ .cut_ns = UINT64_MAX, .first_thread_end_ns = UINT64_MAX };
	doubts_update(doubts);
}

void doubts_see(struct doubts *doubts, const struct event *event)
{
	if (event->type == TRACE_THREAD_END)
		doubts->found.first_thread_end_ns = MIN(doubts->found.first_thread_end_ns, event->time_ns);
	if (event->type == TRACE_CUT) {
		doubts->found.cut_ns = MIN(doubts->found.cut_ns, event->time_ns);
		doubts_update(doubts);
	}
}

void doubts_forget_gaps(struct doubts *doubts)
{
	doubts->gaps_from_ns = doubts->gaps_until_ns = 0;
}

bool doubts_left_any_out(const struct doubts *doubts)
{
	for (enum doubt doubt = 0; doubt < DOUBT_COUNT; doubt++) {
		if (doubts->found.left_out[doubt].count)
			return true;
	}
	return false;
}

static bool has_unmarked_gap(const struct doubts *doubts)
{
	return doubts->judge.exits_are_missing || doubts->gaps_until_ns;
}

const char *doubts_main_cause(const struct doubts *doubts)
{
	if (doubts->missing_cpus)
		return doubts->missing_cpus;
	if (doubts->text_omissions)
		return doubts->text_omissions;
	/*
	 * If the file has fewer events than the kernel counted, that explains such entries, and they count as
	 * lost.
	 */
	if (has_unmarked_gap(doubts) && !doubts->shortfall)
		return "Some entries have no exit";
	return doubts->keeps_long_exits ? NULL : doubts->silent_cpus;
}

/* What the file lacks, and what follows from that; or NULL if the results do not depend on it. */
static const char *describe(const struct doubts *doubts, enum doubt doubt, struct arena *arena)
{
	const struct doubts_found *found = &doubts->found;
	bool left_out = found->left_out[doubt].count;

	if (doubt == DOUBT_CUT && found->cut_ns != UINT64_MAX)
		return arena_printf(
			arena,
			"Where the events of a CPU are missing, samples over %s are left out: they "
			"may hide other exits.",
			duration_exact(SHORT_NS).text);
	if (doubt == DOUBT_SHORTFALL && doubts->shortfall)
		return arena_printf(arena,
				    "The file lacks %" PRIu64
				    " of the events that the kernel counted, and does not say "
				    "where. Another reader may have taken them, such as one of trace_pipe.",
				    doubts->shortfall);
	if (doubt == DOUBT_MISSING_CPUS && doubts->missing_cpus)
		return arena_printf(
			arena,
			"%s, so exits on the others are missing, and a sample may hide a visit to "
			"them; record all CPUs.",
			doubts->missing_cpus);
	if (doubt == DOUBT_SILENT_CPUS && doubts->silent_cpus && !doubts->keeps_long_exits &&
	    (left_out || found->longest_kept_ns > SHORT_NS))
		return arena_printf(
			arena,
			"%s. If only some CPUs were recorded, as with `trace-cmd record -M`, then "
			"exits are missing, and a sample over %s may hide them.",
			doubts->silent_cpus, duration_exact(SHORT_NS).text);
	if (doubt == DOUBT_UNMARKED_GAP && has_unmarked_gap(doubts))
		return "Some entries have no exit. Unless kvm_exit was filtered, events are missing without "
		       "a mark, and a long sample may hide them.";
	if (doubt == DOUBT_THREAD_IDS && left_out)
		return "The file does not say when threads end, so a sample may join two that had the same "
		       "id; record sched:sched_process_exit too.";
	return NULL;
}

void doubts_explain(const struct doubts *doubts, struct strings *notes, struct arena *arena)
{
	for (enum doubt doubt = 0; doubt < DOUBT_COUNT; doubt++) {
		const char *note = describe(doubts, doubt, arena);
		uint64_t count = doubts->found.left_out[doubt].count;

		if (!note)
			continue;
		strings_add(notes, note, arena);
		if (!count || doubt == DOUBT_CUT)
			continue;
		note = arena_printf(
			arena, "So %" PRIu64 " %s over %s %s left out (%s%s); --keep-long-exits keeps %s.",
			count, count == 1 ? "sample" : "samples", duration_exact(limits_ns[doubt]).text,
			count == 1 ? "is" : "are", count == 1 ? "" : "up to ",
			duration_scaled((double)doubts->found.left_out[doubt].longest_ns).text,
			count == 1 ? "it" : "them");
		strings_add(notes, note, arena);
	}
}
