/* rollup.h: merges summaries into one, across time, and across VMs where that is asked for. */
#pragma once

#include "common/model/summary.h"

struct rollup;

struct rollup *rollup_new(void);
void rollup_free(struct rollup *rollup);
/* Empties it. The result will have the host, group, labels and events of `like`, which it borrows. */
void rollup_start(struct rollup *rollup, const struct summary *like, bool keep_vms);
/* Copies what it keeps. */
void rollup_add(struct rollup *rollup, const struct summary *summary);
/* Of at least one summary. Valid until the next rollup_start. */
const struct summary *rollup_finish(struct rollup *rollup);
