/* rollup.h: merges summaries into one, across time, and across VMs where that is asked for. */
#pragma once

#include "common/model/summary.h"

/*
 * A rollup across VMs keeps this many reasons and waits, or as many as one of its summaries had if that is
 * more. fold.h says what becomes of the rest.
 */
#define ROLLUP_KEPT_REASONS 4096
#define ROLLUP_KEPT_WAITS 1024
/*
 * The reasons that a rollup across VMs holds while it is being made. Past this many, a new access counts as
 * "other". Other reasons may use an eighth more before they do.
 */
#define ROLLUP_MAX_REASONS 32768
/* An entry is a cell, a VM, a reason or a wait. See rollup_has_room. */
#define ROLLUP_USUAL_ENTRIES 16384
#define ROLLUP_MAX_ENTRIES 262144
#define ROLLUP_MAX_TAKEN_ENTRIES 1048576
#define ROLLUP_MAX_BYTES ((size_t)128 << 20) /* of histograms */

struct rollup;

struct rollup *rollup_new(void);
void rollup_free(struct rollup *rollup);
/* Empties it. The result will have the host, group, labels and events of `like`, which it borrows. */
void rollup_start(struct rollup *rollup, const struct summary *like, bool keep_vms);
/*
 * Whether the summary should go into this rollup, and not start another of the same period. Where VMs come
 * and go, merging saves nothing, and a day of them fits no memory. So a rollup by VM is full once it has
 * passed ROLLUP_USUAL_ENTRIES and outgrown its largest summary by half. None grows past ROLLUP_MAX_ENTRIES
 * or ROLLUP_MAX_BYTES, and none takes in more than ROLLUP_MAX_TAKEN_ENTRIES, which bounds its time.
 *
 * An empty one takes anything. If that alone is past a limit, it is kept as it is, and nothing may follow it.
 */
bool rollup_has_room(const struct rollup *rollup, const struct summary *summary);
/* Copies what it keeps. */
void rollup_add(struct rollup *rollup, const struct summary *summary);
/* Of at least one summary. Valid until the next rollup_start. */
const struct summary *rollup_finish(struct rollup *rollup);
