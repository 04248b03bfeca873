/*
 * damage_notes.h: tells what a query had to leave out because the store is damaged.
 *
 * A report does that by itself, but only for the level that it read. A scan by VM reads other pieces than the
 * report that surveyed its hosts.
 */
#pragma once

#include "aggregator/store/store.h"

/* After a scan: adds a sentence on the damage that it met, unless it met none or `notes` has it. */
void damage_notes_add(struct strings *notes, const struct store *store, struct arena *arena);
