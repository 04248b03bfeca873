/* contents.h: reads the lists of a line: its VMs, cells, waits and slow exits. */
#pragma once

#include "aggregator/store/jsonl/fields.h"
#include "common/model/catalog.h"

/* It starts zeroed, and serves line after line. */
struct contents_reader {
	struct summary *summary;
	struct catalog catalog;
	VECTOR(uint32_t) listed; /* the catalog's number of each entry of "vms" */
	size_t described_vms;	 /* the catalog's first so many are those of "vms" */
	struct catalog by_name;	 /* the same VMs without their labels */
	VECTOR(uint32_t) named;	 /* for each of those, the catalog's number that its name alone stands for */
	struct keymap vcpus;
};

/* The items of the line's lists. */
struct contents {
	struct items vms, cells, waits, slow_exits;
};

/* Fills in those parts of `summary`, which has the line's other fields. A fault is left in `reading`. */
void contents_read(struct contents_reader *reader, const struct contents *contents, struct summary *summary,
		   struct reading *reading);
void contents_reader_release(struct contents_reader *reader);

/* An object of texts, sorted by key. */
struct labels field_labels(const struct fields *fields, int field);
