/* host_state.c: when a host is silent, and the state that `hosts` and /metrics show for it. */
#include "aggregator/store/host_state.h"

#define SILENT_QUANTA 3
/*
 * A reader of the store cannot know when the aggregator was down, so it allows this long for a restart and
 * for the agent's back-off.
 */
#define RESTART_NS (30 * NS_PER_S)

const char *const host_state_names[HOST_STATE_COUNT] = { "ok", "cloned", "silent", "stopped", "history" };

bool host_is_silent(const struct host *host, const struct silence_limits *limits, uint64_t now_ns)
{
	uint64_t allowed_ns = MAX(limits->running_ns, SILENT_QUANTA * host->quantum_ns);

	if (host->status.stopped)
		allowed_ns = MAX(allowed_ns, limits->stopped_ns);
	allowed_ns -= MIN(limits->early_ns, allowed_ns / 3);
	return host->live && now_ns > MAX(host->last_seen_ns, limits->listening_since_ns) + allowed_ns;
}

enum host_state host_state(const struct host *host, uint64_t now_ns)
{
	uint64_t cloned_ns = host->status.cloned_ns;

	if (!host->live)
		return HOST_HISTORY;
	if (host->status.stopped)
		return HOST_STOPPED;
	if (host_is_silent(host, &(struct silence_limits){ host->last_seen_ns + RESTART_NS }, now_ns))
		return HOST_SILENT;
	if (cloned_ns && now_ns <= cloned_ns + (SILENT_QUANTA + 1) * host->quantum_ns + RESTART_NS)
		return HOST_CLONED;
	return HOST_OK;
}
