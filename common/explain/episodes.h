/*
 * episodes.h: follows each of many VMs through time. A bad quarter of an hour vanishes in the sums of a day,
 * and nobody must be told that all was well.
 *
 * explanation_follow, explanation_add for each summary of the window, however coarse, and episodes_settle.
 * After that episodes_add takes the time before the window, and what episodes_to_reread asks for. Then
 * episodes_finish.
 */
#pragma once

#include "common/explain/explain.h"

/* The explanation owns them. */
struct episodes *explanation_follow(struct explanation *explanation, uint64_t since_ns, uint64_t until_ns);
/* Returns the hosts that had the VMs. */
struct strings episodes_settle(struct episodes *episodes);
/* A summary_visitor. It ignores a VM on a host where the explanation has not met it. */
int episodes_add(void *episodes, const struct summary *summary, struct error *err);

/* A part of the window that is to be read again, in shorter slices. */
struct reread {
	uint64_t since_ns, until_ns;
	const char *host; /* NULL for all */
};

/*
 * Chooses the days or hours (`period_ns`) of hosts that are worth reading by `step_ns`, and forgets what it
 * had of them. They are all of them if that is affordable, and else those in which a VM lost most beyond its
 * usual.
 */
const struct reread *episodes_to_reread(struct episodes *episodes, uint64_t period_ns, uint64_t step_ns,
					size_t *count);
/* Before each of those scans, since a store may give more than it was asked for. NULL expects all hosts. */
void episodes_expect(struct episodes *episodes, const char *host);

/* Each VM's worst stretch, if it lost enough then; the worst first. They last as long as the explanation. */
struct episode *episodes_finish(struct episodes *episodes, size_t *count);
/* The longest slice of the window that is left, within which trouble may hide. */
uint64_t episodes_longest_slice_ns(const struct episodes *episodes);
