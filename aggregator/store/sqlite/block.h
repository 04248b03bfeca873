/*
 * block.h: a summary as the bytes that SQLite holds, in sections that are read only on demand. The names of
 * VMs are in a roster; the host, its group, its labels and its slow samples are stored apart.
 */
#pragma once

#include "aggregator/store/sqlite/roster.h"
#include "aggregator/store/sqlite/sections.h"
#include "common/report/report.h"

/* Adds it to the pack. With `has_totals`, it also holds what totals.h makes of it, if that is smaller. */
struct block_head block_encode(struct pack_bytes *pack, const struct summary *summary, bool has_totals,
			       uint64_t seed, struct arena *arena);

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
