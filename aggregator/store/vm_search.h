/* vm_search.h: reads when each selected VM was seen on which host, for vm_history.c to put together. */
#pragma once

#include "aggregator/store/vm_history.h"

/* One VM on one host with one set of labels. */
struct history_entry {
	struct vm vm;
	const char *host, *host_group;
	uint32_t first_stay; /* of its VM, and so the same for all entries of one VM */

	/* The rest is for the search itself. */
	uint32_t stay, next; /* `next` is the following entry of that stay */
	uint32_t scan;	     /* the number of the last scan that was to read it */
	size_t last_piece;   /* the index of its latest piece, plus 1; or 0 */
	struct range bounds; /* of its pieces */
	bool is_selected;    /* it was seen on a selected host */
	bool is_only;	     /* its VM has no other entry */
};

enum piece_kind {
	PIECE_FULL,    /* the VM was there all the time */
	PIECE_GAPS,    /* it was there whenever the host measured, but the host missed some of the time */
	PIECE_PARTIAL, /* it was there for only a part of the time measured */
};

/* The time of a summary that holds an entry, or of several that follow each other. */
struct history_piece {
	struct range range;
	uint64_t present_ns;
	uint32_t entry;
	enum piece_kind kind;
};

struct vm_query {
	struct store *store;
	const struct selection *selection;
	struct selection scanned; /* the same, or one of more hosts, for the other stays of its VMs */
	struct range window;
	struct arena *arena; /* for the text of the entries */
};

/* It starts zeroed. */
struct vm_sightings {
	VECTOR(struct history_entry) entries;
	VECTOR(struct history_piece) pieces; /* in no order */
	bool is_cut_short;		     /* as in struct vm_history */
};

/* Within a read of the store. `flags` are vm_history_flags. `found` must be released after a failure too. */
int vm_search(const struct vm_query *query, unsigned flags, struct vm_sightings *found, struct error *err);
void vm_sightings_release(struct vm_sightings *found);
