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

/*
 * Reads a block of any version. It leaves out the sections that are not needed, and the histograms of cells
 * that are not selected. The summary borrows from the source. Returns false if the bytes are damaged.
 */
bool block_decode(const struct block_source *source, const struct block_request *request,
		  struct summary *summary, struct arena *arena);
