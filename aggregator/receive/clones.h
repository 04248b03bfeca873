/*
 * clones.h: notices two live agents under one host name, as when a disk image was cloned.
 *
 * Two runs are clones if each measured after the other had begun. A restart never passes for that, in
 * whatever order its summaries arrive.
 */
#pragma once

#include "common/base/keymap.h"
#include "common/model/summary.h"

/* It starts zeroed. */
struct clones {
	struct keymap names;
	VECTOR(struct clone_watch) watches;
	uint64_t since_ns;
	size_t earlier_count;
};

/* Takes note of a live summary. Returns when its host was last seen to be cloned, or 0. */
uint64_t clones_note(struct clones *clones, const struct summary *summary, uint64_t now_ns);
/* About how many live hosts there are. */
size_t clones_host_count(const struct clones *clones);
void clones_release(struct clones *clones);
