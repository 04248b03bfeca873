/*
 * excerpts.h: keeps the events of a text, and gives them back in order of time, with the gaps among them.
 *
 * A *cut* is a place in the text where events may have been left out; no sample spans one. An *excerpt* is
 * a stretch in which time does not go back. Excerpts may overlap, as when a reply quotes a mail, and an
 * event that several of them hold counts once.
 */
#pragma once

#include "agent/core/event.h"
#include "common/base/error.h"

#define TEXT_MAX_EXCERPTS 1024
#define TEXT_MAX_INSTANCES 64

struct text_excerpts;

struct text_excerpts *text_excerpts_new(void);
void text_excerpts_free(struct text_excerpts *excerpts);

/* `thread` numbers the threads from 0. Many events go to a temporary file. */
int text_excerpts_add(struct text_excerpts *excerpts, const struct event *event, uint32_t thread,
		      unsigned instance, struct error *err);
/* A TRACE_LOST, at any time. Returns whether it became an event of its own; very many are merged. */
bool text_excerpts_add_gap(struct text_excerpts *excerpts, struct event gap, unsigned instance);
void text_excerpts_cut(struct text_excerpts *excerpts);

struct text_excerpts_counts {
	uint64_t cuts;	      /* between two events */
	uint64_t repeated;    /* events that were left out as another excerpt has them */
	uint64_t unwanted;    /* events and gaps that were left out for their instance */
	uint64_t thread_ends; /* the TRACE_THREAD_END that were made for cuts */
};

/* The last three grow during the reading. */
const struct text_excerpts_counts *text_excerpts_counts(const struct text_excerpts *excerpts);

/* Ends the adding. Only events of `instances`, a set of bits, will be read. */
int text_excerpts_finish(struct text_excerpts *excerpts, uint64_t instances, struct error *err);
/* As source_read, with room for at least two. */
int text_excerpts_read(struct text_excerpts *excerpts, struct event *events, size_t capacity,
		       struct error *err);
