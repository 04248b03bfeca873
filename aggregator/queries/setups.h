/*
 * setups.h: the versions, keys and labels of hosts, which are too long for the rows of a table. Hosts that
 * are alike share a numbered setup, and a legend spells those out.
 */
#pragma once

#include <stdio.h>

#include "aggregator/store/store.h"

struct setups {
	struct strings shared; /* the facts that hold for every host */
	struct strings *own;   /* the further ones of setup 1, 2 and so on */
	size_t count;
	uint32_t *of_host; /* the number of each host's; 0 if it has no further fact */
};

struct setups setups_find(const struct host *hosts, size_t count, struct arena *arena);
/* After an empty line, unless there is nothing to say. */
void setups_print(FILE *out, const struct setups *setups);
