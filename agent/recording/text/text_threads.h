/* text_threads.h: the threads that have KVM events in a text. */
#pragma once

#include "agent/recording/reader.h"
#include "agent/recording/text/columns.h"

#define TEXT_MAX_THREADS (1 << 20)

/* It starts zeroed, but for `rec`. */
struct text_threads {
	struct recording *rec;
	struct keymap tids;
	VECTOR(struct text_thread) threads;
	uint32_t recent[256]; /* guesses at a thread's index, by the low bits of its id */
};

void text_threads_release(struct text_threads *threads);
/* The index of the thread, whose name it notes. Fails past TEXT_MAX_THREADS. */
int text_threads_find(struct text_threads *threads, const struct text_origin *origin, struct error *err);
/*
 * Gives `event` the ids of that thread. If `may_be_several` threads under one id, fails once their events
 * prove it. `stretch` must change wherever events may be missing.
 */
int text_threads_follow(struct text_threads *threads, int index, struct event *event, bool may_be_several,
			uint64_t stretch, struct error *err);
