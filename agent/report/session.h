/* session.h: measures this host once: for a time, until Ctrl-C, or while a command runs. */
#pragma once

#include "agent/live/monitor.h"
#include "common/base/times.h"

struct session_plan {
	struct monitor_config what;
	uint64_t duration_ns; /* or 0 */
	uint64_t quantum_ns;  /* 0 for one summary of it all */
	char **command;	      /* or NULL */
};

/* What the caller should say after the results. Each is empty if there is nothing to say. */
struct session_outcome {
	struct error why_empty, command_failure;
};

int session_run(const struct session_plan *plan, summary_visitor *visit, void *context,
		struct session_outcome *outcome, struct error *err);
