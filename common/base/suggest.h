/* suggest.h: finds the name that a user meant. A far-fetched guess misleads, so there may be none. */
#pragma once

#include "common/base/arena.h"

/*
 * The one of `names` that is nearest to `typed`, or NULL if none is near. Near is a slip of a few keys,
 * or a part that stands for the whole ("quantum" for "time-quantum", "hv01" for "hv01.example.com", and
 * the reverse). Case, and the choice among '-', '_' and ' ', make no difference. Of equals, the first wins.
 * This is the one for names in the data: hosts, VMs, reasons, labels.
 */
const char *suggest_nearest(const char *typed, const struct strings *names);

/*
 * The same for kvmstat's own words (options, commands, columns, values), which also knows what other tools
 * call them. The result may be one of `names` with a value after it: "format json" for "json".
 */
const char *suggest_word(const char *typed, const struct strings *names);
