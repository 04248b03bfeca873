/* dat_stats.h: what the kernel's statistics of each CPU tell of a trace.dat: its losses, and its clock. */
#pragma once

#include "agent/trace/merge.h"
#include "common/base/keymap.h"

/* The counters of one ring buffer, from when the recording ended. */
struct ring_stats {
	uint32_t cpu;
	const char *instance;
	const char *name; /* tells it from all other rings of the file */
	uint64_t overwritten, dropped;
	uint64_t unread, read;
	uint64_t own_events; /* how many of `read` may be trace-cmd's own, from before the recording */
	bool has_counts;     /* old kernels lack `read` */
	enum { RING_CLOCK_UNKNOWN, RING_CLOCK_NS, RING_CLOCK_TICKS } clock;
};

/* It starts zeroed. */
struct dat_stats {
	struct keymap names;
	VECTOR(struct ring_stats) rings;
	const char *instance; /* the one that the next statistics are of; NULL for the top */
	struct arena arena;
};

void dat_stats_release(struct dat_stats *stats);
/* Takes the text of one option: the statistics of a CPU, or the name of the instance that the next are of. */
void dat_stats_add(struct dat_stats *stats, const char *text);
/*
 * After the last dat_stats_add, for a file of `record --date`. That has written a mark to some CPU and read
 * it back, and the kernel counts the mark as an event.
 */
void dat_stats_allow_for_date(struct dat_stats *stats);
/* NULL if the file has none for that ring. */
const struct ring_stats *dat_stats_find(struct dat_stats *stats, const char *instance, uint32_t cpu);

/* All the events of the recording that the kernel has counted in that ring, lost or not. */
uint64_t ring_stats_events(const struct ring_stats *stats);

/* Holds the pages of one ring against its statistics. It starts zeroed, but for `stats`. */
struct ring_audit {
	const struct ring_stats *stats;
	uint64_t records_before_page; /* before the latest page */
	bool read_ends_a_page;	      /* the pages up to some point hold just `stats->read` records */
};

/* Call it for each page, before that is merged. */
void ring_audit_page(struct ring_audit *audit, const struct page_counts *counts);
/* After the last page: how many events the kernel counted as delivered that the pages do not hold. */
uint64_t ring_audit_shortfall(const struct ring_audit *audit, const struct page_counts *counts);
/* After the last page: how many of the events that the kernel lost no page has told of. */
uint64_t ring_audit_untold(const struct ring_audit *audit, const struct page_counts *counts);
/* After the last page: whether events are missing at some place that no page marks. */
bool ring_audit_has_unmarked_gap(const struct ring_audit *audit, const struct page_counts *counts);
