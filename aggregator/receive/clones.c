/* clones.c: notices two live agents under one host name. */
#include "aggregator/receive/clones.h"

#include <stdlib.h>

#include "common/base/times.h"

/* Hosts come and go, and a peer may invent names: past either of these, the watch starts afresh. */
#define MAX_HOSTS 200000
#define MAX_AGE_NS NS_PER_DAY
/* The run that is followed gives way to another after this many of its quanta without a summary. */
#define QUIET_QUANTA 4

struct clone_watch {
	uint64_t run, first_end_ns, last_end_ns, length_ns;
	/* The end of a summary that another run measured after this one began; or 0. */
	uint64_t rival_end_ns;
	uint64_t cloned_ns;
};

static struct clone_watch *find_watch(struct clones *clones, const char *host, uint64_t now_ns)
{
	uint32_t number;

	if (clones->watches.count >= MAX_HOSTS || now_ns - clones->since_ns > MAX_AGE_NS) {
		clones->earlier_count = clones->watches.count;
		clones->watches.count = 0;
		clones->since_ns = now_ns;
		keymap_reset(&clones->names);
	}
	number = keymap_add_text(&clones->names, host);
	if (number == clones->watches.count)
		*VECTOR_PUSH(&clones->watches) = (struct clone_watch){ 0 };
	return &clones->watches.items[number];
}

uint64_t clones_note(struct clones *clones, const struct summary *summary, uint64_t now_ns)
{
	struct clone_watch *watch = find_watch(clones, summary->host, now_ns);
	uint64_t start_ns = summary->start_ns, end_ns = start_ns + summary->length_ns;

	/* The comparisons are strict, since rounding to the grid may move a start by half a quantum. */
	if (watch->length_ns && summary->run == watch->run) {
		watch->last_end_ns = MAX(watch->last_end_ns, end_ns);
		if (watch->rival_end_ns && start_ns > watch->rival_end_ns) {
			watch->cloned_ns = now_ns;
			watch->rival_end_ns = 0;
		}
	} else if (!watch->length_ns || start_ns > watch->last_end_ns + QUIET_QUANTA * watch->length_ns) {
		*watch = (struct clone_watch){ summary->run, end_ns, end_ns, summary->length_ns,
					       .cloned_ns = watch->cloned_ns };
	} else if (!watch->rival_end_ns && start_ns > watch->first_end_ns) {
		watch->rival_end_ns = end_ns;
	}
	return watch->cloned_ns;
}

size_t clones_host_count(const struct clones *clones)
{
	return MAX(clones->watches.count, clones->earlier_count);
}

void clones_release(struct clones *clones)
{
	keymap_release(&clones->names);
	free(clones->watches.items);
}
