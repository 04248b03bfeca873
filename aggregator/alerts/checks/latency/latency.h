/*
 * latency.h: the check for rising exit latency.
 *
 * It compares like with like: the time that a scope's exits took, against what the same exits would have
 * taken at their baselines. The mix of reasons, VMs and hosts can then change without moving the ratio.
 */
#pragma once

#include "aggregator/alerts/checks/check.h"
#include "aggregator/alerts/checks/latency/baselines.h"

struct check *latency_check_new(const struct rule *rule, size_t index);
/* The baselines of a check that latency_check_new made. */
struct baselines *latency_baselines(const struct check *check);
