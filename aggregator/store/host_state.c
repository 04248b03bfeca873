/* host_state.c: when a host is silent, and the state that `hosts` and /metrics show for it. */
#include "aggregator/store/host_state.h"

#include "common/model/unpaired.h"
#include "common/wire/message.h"

/* Loss comes in bursts, so a host stays lossy this long after one. */
#define LOSSY_NS (5 * NS_PER_MINUTE)
/*
 * A reader of the store cannot know when the aggregator was down, so it allows this long for a restart and
 * for the agent's back-off.
 */
#define RESTART_NS (30 * NS_PER_S)

const char *const host_state_names[HOST_STATE_COUNT] = { "history", "retired", "ok",	 "stopped",
							 "skewed",  "lossy",   "cloned", "silent" };

bool host_is_silent(const struct host *host, const struct silence_limits *limits, uint64_t now_ns)
{
	uint64_t allowed_ns = MAX(limits->running_ns, SILENT_QUANTA * host->quantum_ns);

	if (host->status.stopped)
		allowed_ns = MAX(allowed_ns, limits->stopped_ns);
	allowed_ns -= MIN(limits->early_ns, allowed_ns / 3);
	return host->live && !host->retired &&
	       now_ns > MAX(host->last_seen_ns, limits->listening_since_ns) + allowed_ns;
}

enum host_state host_state(const struct host *host, uint64_t now_ns)
{
	uint64_t cloned_ns = host->status.cloned_ns;

	if (host->retired)
		return HOST_RETIRED;
	if (!host->live)
		return HOST_HISTORY;
	if (host->status.stopped)
		return HOST_STOPPED;
	if (host_is_silent(host, &(struct silence_limits){ host->last_seen_ns + RESTART_NS }, now_ns))
		return HOST_SILENT;
	if (cloned_ns && now_ns <= cloned_ns + (SILENT_QUANTA + 1) * host->quantum_ns + RESTART_NS)
		return HOST_CLONED;
	if (host->lossy_ns && now_ns <= host->lossy_ns + MAX(LOSSY_NS, SILENT_QUANTA * host->quantum_ns))
		return HOST_LOSSY;
	if (host->status.skew_ns >= (int64_t)NOTABLE_SKEW_NS ||
	    host->status.skew_ns <= -(int64_t)NOTABLE_SKEW_NS)
		return HOST_SKEWED;
	return HOST_OK;
}

bool host_shows_loss(const struct host *before, const struct summary *summary,
		     const struct agent_status *status)
{
	struct unpaired_tally exits = { 0 };

	if (before && status && status->dropped_quanta > before->status.dropped_quanta)
		return true;
	if (!summary->lost_events && !summary->unpaired)
		return false;
	unpaired_add(&exits, summary);
	return unpaired_is_high(&exits) ||
	       unpaired_lost_share(&exits, (double)summary->lost_events) > LOST_HIGH_SHARE;
}
