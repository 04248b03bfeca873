/*
 * damage_notes.h: tells what a query had to leave out because the store is damaged.
 *
 * A report does that by itself, but only for the level that it read. A scan by VM reads other pieces than the
 * report that surveyed its hosts.
 */
#pragma once

#include "aggregator/store/store.h"

/* Whether the last scan may have left out data of the selected hosts. If so, `notes` then tells of it once.
 */
bool damage_notes_add(struct strings *notes, const struct store *store, const struct selection *selection,
		      struct arena *arena);
