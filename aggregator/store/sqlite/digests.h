/*
 * digests.h: the totals of a whole fleet's minute, hour or day, merged by the owners of VMs, so that a report
 * by project over a month reads a few hundred blocks, and not a hundred thousand.
 *
 * A digest only saves time. Each of its pieces has the sum of the checksums of the parts that went into it,
 * so it is whole and up to date exactly while those sums add up to the period's tally. Where they do not, or
 * where it is damaged or lacking, a scan reads the parts, and gives the same answer.
 */
#pragma once

#include "aggregator/store/sqlite/parts.h"

/* Notes that the part's period needs a new digest. Only this handle knows, and only until it is closed. */
void digests_note_part(struct db *db, const struct part *part, const struct summary *summary);
void digests_forget_due(struct db *db);
/* A step of upkeep: makes one of those. Returns 1, or 0 if none is due. */
int digests_make_next(struct db *db, struct error *err);
/* Within a write that drops the batch, whose packs hold their bytes. */
void digests_drop(struct db *db, struct level level, const struct batch *batch);

/* Whether the scan tells apart no more than groups and owners. */
bool digests_can_answer(const struct db *db, const struct scan *scan);
/* Returns 1 once it has visited the period's digest, or 0, with nothing visited, if none can be used. */
int digests_visit(struct db *db, const struct scan *scan, uint64_t start_ns, struct error *err);
