/* merge.h: the ring-buffer pages of many CPUs as one stream of events in time order, live or from a file. */
#pragma once

#include "agent/trace/formats.h"

/* What the merge has found in one CPU's pages. */
struct page_counts {
	uint64_t records; /* of any event, in the pages that it is done with */
	uint64_t missed;  /* the sum of its TRACE_LOST */
	bool has_mark_without_count;
};

/* One CPU's pages, oldest first. */
struct page_supply {
	/*
	 * Returns the size of the next page and points `*page` at it, 0 if there is none now, or a negative
	 * errno. The page must stay in place until the next call on this supply. A file must not fail for
	 * ever.
	 */
	int (*next)(struct page_supply *supply, const void **page, struct error *err);
	/* Optional: turns the clock's ticks into nanoseconds. */
	uint64_t (*to_ns)(struct page_supply *supply, uint64_t ticks);
	/* Optional: is told the id of each record that is foreign or not wanted. */
	void (*skipped)(struct page_supply *supply, unsigned id);
	/*
	 * Events of this CPU are missing, and no page marks where: the kernel dropped them, as it does with
	 * `overwrite` off, or another reader took them. Either happens only between two pages, so there is
	 * taken to be a gap before and after every page.
	 */
	bool unmarked_losses;
	uint32_t cpu;
	struct page_counts counts; /* the merge keeps them */
};

struct page_merge;

/* Borrows `formats`, which must have a page header. */
struct page_merge *page_merge_new(const struct trace_formats *formats);
void page_merge_free(struct page_merge *merge);
/* Borrows `supply` for the life of the merge. A CPU may be added between any two reads. */
void page_merge_add(struct page_merge *merge, struct page_supply *supply);
/* How many events it has made from pages so far, marks of gaps included. Some may still wait in it. */
uint64_t page_merge_events_in(const struct page_merge *merge);

/*
 * Stores the next events that are older than `watermark_ns`, and returns their number: 0 once there
 * are no more. A page that the kernel marked gives TRACE_LOST, with a count of 1 if it had no room for the
 * true one. A failure costs no event of another CPU, and reading may go on: what it hid becomes a gap.
 *
 * A supply that had no page is asked again only under a new watermark. So a live reader takes the time, and
 * reads with that watermark until it gets 0. That ends under any load, and what is newer stays in the kernel
 * but for one page a CPU. Files pass UINT64_MAX.
 */
int page_merge_read(struct page_merge *merge, uint64_t watermark_ns, struct event *events, size_t capacity,
		    struct error *err);
