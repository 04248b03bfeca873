/* gather.h: gets a command its summaries, from the recording that it names or else from this host. */
#pragma once

#include "agent/recording/recording.h"
#include "agent/report/session.h"
#include "common/cli/command.h"
#include "common/report/report.h"

/* What is wanted of a recording or of this host, and what came with it. */
struct gathering {
	const struct invocation *call;
	struct query query;
	unsigned events;
	bool per_vcpu;
	bool skips_classes, skips_parts; /* as in struct recording_plan */
	uint64_t quantum_ns;
	uint64_t for_ns; /* how long to measure this host; or 0 */
	struct slow_watch *slow;
	summary_visitor *visit;
	void *context;

	struct strings notes;
	const char *doubt;     /* as in struct coverage */
	bool is_worth_showing; /* even though it failed */
};

/* Refuses options that are for the other kind of source, and marks the query as that of one host. */
int gathering_prepare(struct gathering *gathering, struct error *err);
int gather(struct gathering *gathering, struct error *err);
/* The same, and then gives `report` the notes and finishes it. `visit` must feed it. */
int gather_for_report(struct gathering *gathering, struct report *report, struct error *err);
