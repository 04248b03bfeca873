/*
 * doubts.h: leaves out the long samples that a recording cannot vouch for.
 *
 * A gap whose place is known is a TRACE_LOST, and no sample spans it. A doubt is the knowledge that events
 * may be missing at some place that is not known. A vCPU leaves a CPU only between an exit and an entry, so
 * whatever it did unseen looks just like one long exit, and only its length gives it away.
 */
#pragma once

#include "agent/core/pairer.h"

enum doubt {
	DOUBT_CUT,	    /* a damaged file lacks the later events of some CPU */
	DOUBT_SHORTFALL,    /* the file has fewer events than the kernel handed out */
	DOUBT_MISSING_CPUS, /* the file says that some CPUs were not recorded */
	DOUBT_SILENT_CPUS,  /* some CPUs have no events, and may not have been recorded */
	DOUBT_UNMARKED_GAP, /* a thread has two entries, far apart, with no exit between them */
	DOUBT_THREAD_IDS,   /* the file does not say when a thread ends and its id is free again */
	DOUBT_COUNT
};

/* It starts zeroed, and outlasts a pass. */
struct doubts {
	struct sample_judge judge; /* for the pairer */
	bool keeps_long_exits;	   /* the user vouches for them */
	/* Each is a clause for a note, such as "Only 1 of 2 CPUs was recorded"; or NULL. */
	const char *missing_cpus, *silent_cpus;
	const char *text_omissions;	      /* likewise: why a text does not show all that was traced */
	uint64_t shortfall;		      /* in events */
	uint64_t gaps_from_ns, gaps_until_ns; /* all unmarked gaps lie within this span */

	/* What the present pass has found. */
	struct doubts_found {
		uint64_t cut_ns, first_thread_end_ns;
		uint64_t longest_kept_ns, last_long_end_ns;
		bool gap_came_late; /* a long sample that was kept may span an unmarked gap */
		struct {
			uint64_t count, longest_ns;
		} left_out[DOUBT_COUNT];
	} found;
};

void doubts_start_pass(struct doubts *doubts);
/* Takes a TRACE_THREAD_END, TRACE_LOST or TRACE_CUT, before the pairer does. */
void doubts_see(struct doubts *doubts, const struct event *event);
/* Takes in a change of `missing_cpus` or `silent_cpus` within a pass. */
void doubts_update(struct doubts *doubts);
/* For a pass that will find marks where the last one found none. */
void doubts_forget_gaps(struct doubts *doubts);

/* Whether the last pass left any sample out. */
bool doubts_left_any_out(const struct doubts *doubts);
/* A clause on the weightiest sign that events are missing and not counted as lost; or NULL. */
const char *doubts_main_cause(const struct doubts *doubts);
/* Adds a sentence or two for each doubt that the reader of the results should know of. */
void doubts_explain(const struct doubts *doubts, struct strings *notes, struct arena *arena);
