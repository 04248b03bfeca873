/* headline.h: the words for a finished explanation as a whole. They hold tenants' text as it is. */
#pragma once

#include "common/explain/explanation.h"

/* One of several VMs that have the name which was asked for. */
struct namesake {
	const struct explained_stay *stay; /* the one in which it lost most */
	double percent_overhead;
	const char *option; /* that selects it alone */
};

/* The worst first; none unless the name has several VMs. */
const struct namesake *headline_namesakes(const struct explanation *explanation, size_t *count,
					  struct arena *arena);
/* None if there is no data. */
struct strings headline_sentences(const struct explanation *explanation, struct arena *arena);
/* The last of those, which tell the episodes. */
struct strings headline_episodes(const struct explanation *explanation, struct arena *arena);

/* "web-7 (instance-0000a3f1) of acme on hv05", without what goes without saying. */
const char *headline_vm(const struct explanation *explanation, const struct vm *vm, const char *host,
			struct arena *arena);
const char *headline_percent(double percent, struct arena *arena);
