/*
 * usual.h: the check that compares with what is usual. It raises the kinds `latency` and `overhead`, so that
 * one incident is one alert whichever of them it shows in. enum trouble lists what it looks for.
 *
 * It compares like with like: the time that a scope's exits took, against what the same exits should have
 * taken at that load. The mix of reasons, VMs and hosts can then change without moving the ratio.
 */
#pragma once

#include "aggregator/alerts/checks/check.h"

struct check *usual_check_new(const struct rule *rule, size_t index);
