/* losses.h: turns what a text says of lost events into gaps. */
#pragma once

#include "agent/recording/reader.h"
#include "agent/recording/text/excerpts.h"

/* It starts zeroed, but for `rec` and `excerpts`. */
struct text_losses {
	struct recording *rec;
	struct text_excerpts *excerpts;
	VECTOR(struct text_cpu) cpus[TEXT_MAX_INSTANCES];
	uint64_t piece;			 /* counts the cuts */
	uint64_t piece_start_ns, now_ns; /* the start is 0 until the piece has an event */
	/* The gap that a mark told of, which ends at the next event. Its count is 0 if there is none. */
	struct event open_gap;
	unsigned open_instance;
	/* The last header of a `trace` file, and the lines that followed it. */
	uint64_t in_buffer, overwritten, line_count;
	bool has_started_cpus;
};

/* An event of any system. `cpu` may be TEXT_NO_CPU. */
void text_losses_see_event(struct text_losses *losses, unsigned instance, uint32_t cpu, uint64_t time_ns);
void text_losses_cut(struct text_losses *losses);
/* Events of that CPU were lost between its last one and the next event of the text. */
void text_losses_mark(struct text_losses *losses, unsigned instance, uint32_t cpu, uint64_t count);
/* Events were lost about here, and no sample is to be dropped for it. */
void text_losses_count(struct text_losses *losses, unsigned instance, uint64_t count);
/* "# entries-in-buffer/entries-written: 100/250" */
void text_losses_header(struct text_losses *losses, uint64_t in_buffer, uint64_t written);
/* "##### CPU 2 buffer started ####" */
void text_losses_cpu_started(struct text_losses *losses, uint32_t cpu);
void text_losses_finish(struct text_losses *losses);
/* How many CPUs had events, in the instance that has the most. */
size_t text_losses_cpus_seen(const struct text_losses *losses);
void text_losses_release(struct text_losses *losses);
