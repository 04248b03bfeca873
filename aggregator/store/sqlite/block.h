/*
 * block.h: a summary as the bytes that SQLite holds, in sections that are read only on demand. The names of
 * VMs are in a roster; the host, its group, its labels and its slow samples are stored apart.
 */
#pragma once

#include "aggregator/store/sqlite/roster.h"
#include "aggregator/store/sqlite/sections.h"
#include "common/report/report.h"

/* A reader need not know the layout. */
enum block_layout {
	BLOCK_PLAIN,
	BLOCK_WITH_TOTALS,   /* it also holds what totals.h makes of the summary, if that is smaller */
	BLOCK_IN_TWO_PIECES, /* only its histograms lie apart, so that reading all of it takes few pages */
	BLOCK_LAYOUT_COUNT
};

/* Adds it to the pack. */
struct block_head block_encode(struct pack_bytes *pack, const struct summary *summary,
			       enum block_layout layout, uint64_t seed, struct arena *arena);

struct block_request {
	const struct report_needs *needs;
	const struct selection *selection; /* or NULL */
	const struct roster *roster;	   /* if NULL, the VMs have no names */
};

/* The bytes of a block that a reader needs. They are borrowed from the source. */
struct block {
	struct directory directory;
	enum section_id cells; /* SECTION_CELLS, or SECTION_TOTALS */
};

/* Both take a block of any version, and return false if its bytes are damaged. */
bool block_load(struct block *block, const struct block_source *source, const struct report_needs *needs);
/*
 * The needs are those that it was loaded for. It leaves out the histograms of cells that are not selected.
 * The summary borrows from the block's bytes.
 */
bool block_decode(const struct block *block, const struct block_request *request, struct summary *summary,
		  struct arena *arena);
