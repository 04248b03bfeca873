/*
 * counters.h: running totals of the summaries that arrive, for /metrics.
 *
 * They are kept apart from the store, whose totals go down when old data is dropped.
 */
#pragma once

#include <stdio.h>

#include "common/model/summary.h"

struct counters;

struct counters *counters_new(bool per_vm);
void counters_free(struct counters *counters);
/* Any thread may call these two. Times are of CLOCK_MONOTONIC. */
void counters_add(struct counters *counters, const struct summary *summary, uint64_t now_ns);
void counters_print(struct counters *counters, FILE *out, uint64_t now_ns);
