/* damage.h: what a read had to leave out because it is damaged. A backend notes it, and goes on. */
#pragma once

#include "aggregator/store/range.h"
#include "aggregator/store/timeline.h"
#include "common/base/keymap.h"

struct store;

struct damage {
	const char *host;	       /* "" for a group's rollup; NULL if it is not known what is lacking */
	const struct profile *profile; /* or NULL */
	uint64_t since_ns, until_ns;   /* the quanta that start in this time are lacking */
	bool is_listed;		       /* it was set aside earlier, and the store lists it */
	bool is_accepted;	       /* and `verify --repair` has run since */
};

/* The damage that one read has met. It starts zeroed. */
struct damage_list {
	VECTOR(struct damage) found; /* each once */
	size_t notes;		     /* the calls of store_note_damage */
	struct keymap keys;
	struct arena arena;
};

/* Copies what it keeps. It is forgotten when the next read begins. */
void store_note_damage(struct store *store, const struct damage *damage);
void damage_list_reset(struct damage_list *list);
void damage_list_release(struct damage_list *list);

/* Whether the damage is known to have taken some of the quanta that the host reported in the span. */
bool damage_hits(const struct damage *damage, const char *host, const struct span *span);
/* Copies of what the last read met that may have taken data of a selected host within the window. */
struct damage *damage_select(const struct store *store, const struct selection *selection,
			     struct range window, size_t *count, struct arena *arena);
/* "hv1 at 2026-01-01 00:00:00 UTC", for a message. */
const char *damage_text(const struct damage *damage, struct arena *arena);
/* The same for the first few. */
const char *damage_list_text(const struct damage *found, size_t count, struct arena *arena);
/* The note that says what a result leaves out. */
const char *damage_sentence(const struct damage *found, size_t count, struct arena *arena);
