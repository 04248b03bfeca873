/*
 * space.h: keeps the store able to shrink when its disk is full.
 *
 * To delete is to write to the log, and the log can be used again only once it is copied into the file. So
 * where room is short, the file grows before each commit, and that copy needs none. And `serve` holds a
 * reserve, a file of no content whose blocks it gives up when upkeep finds the disk full.
 */
#pragma once

#include "aggregator/store/sqlite/db.h"

uint64_t space_free_bytes(const struct db *db);
/* Just before a commit. */
void space_extend_file(struct db *db);
/* With the writers' lock, after a write has failed for want of room. */
void space_make_room(struct db *db);
/* Fails while the reserve is given up and cannot be had again: new data must not take upkeep's room. */
void space_require_reserve(struct db *db);
