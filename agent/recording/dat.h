/* dat.h: the layout of a trace.dat, which dat_header.c finds and dat_source.c reads the pages of. */
#pragma once

#include <zstd.h>

#include "agent/recording/dat_stats.h"
#include "agent/recording/instances.h"
#include "agent/recording/reader.h"

/* One CPU's pages, or its chunks of compressed pages. It may reach past the end of a truncated file. */
struct dat_region {
	uint64_t offset, size_bytes;
	uint32_t cpu;
};

struct dat_instance {
	const char *name, *clock;
	uint32_t page_bytes;
	bool compressed;
	VECTOR(struct dat_region) regions;
	/* dat_choose_instances sets the rest; the first two only if several instances have pages. */
	bool has_kvm_events;
	unsigned types; /* a bit for each type of event in it */
	bool is_chosen;
	uint64_t lost_without_pages; /* the events of CPUs that have no region */
};

/* It starts zeroed, but for `rec`. */
struct dat {
	struct recording *rec;
	enum { DAT_PLAIN, DAT_ZSTD, DAT_ZLIB } compression;
	ZSTD_DCtx *zstd;
	uint32_t page_bytes, cpu_count;
	const char *clock;
	bool has_clock;			      /* the file gave `clock`, that of the top instance */
	uint32_t tick_multiplier, tick_shift; /* the multiplier is 0 if the file does not say */
	uint64_t offset_ns;		      /* trace-cmd adds it to every time, modulo 2^64 */
	VECTOR(struct dat_instance) instances;
	bool has_date;
	struct dat_stats stats;
	struct arena arena;
};

int dat_read_header(struct dat *dat, struct error *err);
void dat_release(struct dat *dat);
/* Takes in an option that means the same in versions 6 and 7. `in` holds just its data. */
void dat_read_option(struct dat *dat, unsigned id, struct input *in);
/* The name in brackets in the text of trace_clock; or `otherwise`. */
const char *dat_chosen_clock(struct dat *dat, const void *text, size_t length, const char *otherwise);

/* Reads all of the instance, counts its events in `candidate`, and sets `has_kvm_events` and `types`. */
typedef void dat_event_counter(void *context, struct dat_instance *instance,
			       struct instance_candidate *candidate);
/* Marks the instances that are to be merged, and settles their clocks. */
int dat_choose_instances(struct dat *dat, dat_event_counter *count_events, void *context, struct error *err);
bool dat_clock_counts_ns(const char *clock);

/* False unless `packed` gives exactly `size_bytes`. */
bool dat_unpack(struct dat *dat, const void *packed, size_t packed_bytes, void *data, size_t size_bytes);
/* Finds the CPUs of `instance` in the pages from `offset` on, when the table that lists them was cut off. */
void dat_salvage_regions(struct dat *dat, struct dat_instance *instance, uint64_t offset,
			 uint64_t size_bytes);
