/*
 * unpaired.h: when the share of unpaired exits is high. Reports, `check` and the `lossy` alert all ask here.
 *
 * An exit is unpaired if only its kvm_exit or only its kvm_entry was seen, so it has no duration and is in no
 * row. A few are normal: each vCPU leaves one when it ends, and when measuring does.
 */
#pragma once

#include "common/model/summary.h"

#define UNPAIRED_HIGH_SHARE 0.01

/* Of one host, or of all hosts in a report. It starts zeroed. */
struct unpaired_tally {
	uint64_t paired, unpaired;
	uint64_t excess; /* the unpaired exits beyond those that are normal */
	/* Those of hosts that may be Intel's, in summaries whose lost events do not explain them. */
	uint64_t maybe_fast_path;
};

/*
 * The summary should have the cells of all its VMs and reasons. If it lacks some, or has no `vmexit` cells,
 * the share is an upper bound.
 */
void unpaired_add(struct unpaired_tally *tally, const struct summary *summary);
/* Of all exits, from 0 to 1. It is 0 while there are no more unpaired exits than is normal. */
double unpaired_share(const struct unpaired_tally *tally);
bool unpaired_is_high(const struct unpaired_tally *tally);

/* Above this share of lost events a host is lossy, unless an alert rule says otherwise. */
#define LOST_HIGH_SHARE 0.001
/* The share of all events that were lost, from 0 to 1. */
double unpaired_lost_share(const struct unpaired_tally *tally, double lost_events);

/* What a high share of unpaired exits means and what to do, in sentences for users. */
#define UNPAIRED_EFFECT "Unpaired exits are in no row, so counts are too low."
#define UNPAIRED_CAUSES                                                                                 \
	"On Intel hosts, Linux 5.10 and RHEL 8.3 trace no entry after a timer write; Linux 5.15 does. " \
	"Otherwise the events have gaps."
#define UNPAIRED_ADVICE UNPAIRED_EFFECT " " UNPAIRED_CAUSES
/* The share, its effect and its likely cause. */
const char *unpaired_text(const struct unpaired_tally *tally, struct arena *arena);
