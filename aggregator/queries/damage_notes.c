/* damage_notes.c: adds the store's note on damage to those of a query. */
#include "aggregator/queries/damage_notes.h"

bool damage_notes_add(struct strings *notes, const struct store *store, const struct selection *selection,
		      struct arena *arena)
{
	const char *note = store_damage_note(store, selection, arena);

	if (note && !strings_contain(notes, note))
		strings_add(notes, note, arena);
	return note;
}
