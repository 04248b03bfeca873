/* damage_notes.c: words the damage that the last read of a store met. */
#include "aggregator/queries/damage_notes.h"

void damage_notes_add(struct strings *notes, const struct store *store, struct arena *arena)
{
	const char *lacking = store_damage_text(store, arena), *note;

	if (!lacking)
		return;
	note = arena_printf(arena,
			    "The store is damaged, and this leaves out %s; `kvmstat-agg verify` tells more.",
			    lacking);
	if (!strings_contain(notes, note))
		strings_add(notes, note, arena);
}
