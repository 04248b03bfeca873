/* slow_exits.h: `report --slower-than` on a store. */
#pragma once

#include "aggregator/queries/endpoint.h"

/* --slower-than. Its values are a uint64_t of nanoseconds, which is 0 if it was not given. */
extern const struct option_group slow_exits_options;

/* Prints the list. The call's options hold those of a report too. */
int slow_exits_answer(const struct endpoint_call *call, uint64_t threshold_ns, struct error *err);
