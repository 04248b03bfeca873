/* parser.h: reads the whole text of a trace, and keeps its events and what else it tells. */
#pragma once

#include "agent/recording/instances.h"
#include "agent/recording/text/excerpts.h"

enum text_tool { TEXT_BY_TRACEFS, TEXT_BY_TRACE_CMD, TEXT_BY_PERF };

/* What the text says beside its events. A line's number is that of the first such line, or 0. */
struct text_facts {
	enum text_tool tool;
	uint64_t step_ns;     /* of the coarsest timestamp */
	enum isa first_isa;   /* for TEXT_ISA_OF_OTHERS */
	uint64_t event_lines; /* with a timestamp, of any event */
	uint64_t cpu_count;   /* as trace-cmd's first line gives it */
	size_t cpus_with_events;
	bool has_loss_lines;
	bool has_exits; /* to the host or to the VMM */
	uint64_t unreadable_count, unreadable_line;
	uint64_t timeless_line; /* a KVM event with no timestamp */
	uint64_t ticks_line;	/* one with a whole number for a timestamp */
	uint64_t nameless_line; /* a timestamp with no event's name */
	uint64_t threadless_line;
	struct instance_candidate instances[TEXT_MAX_INSTANCES];
	size_t instance_count;
};

/* Also gives `rec` its formats, the names of threads and the labels of the host. */
int text_parse(struct recording *rec, struct text_excerpts *excerpts, struct text_facts *facts,
	       struct error *err);
