/*
 * usual.h: the check that compares with what is usual. It raises the kinds `latency` and `overhead`, so that
 * one incident is one alert whichever of them it shows in. enum trouble lists what it looks for.
 *
 * It compares like with like: the time that a scope's exits took, against what the same exits should have
 * taken at that load. The mix of reasons, VMs and hosts can then change without moving the ratio.
 *
 * Its parts, in the order in which a step goes through them:
 *
 *	baselines	the hosts, VMs and series, to which usual.c adds the step's summaries
 *	moved_vms	gives a VM that has arrived the past that it had elsewhere
 *	sums		what a series should have taken, by its own past; without one, peers and newcomers
 *	overhead	what a whole VM should have lost
 *	review		gives the findings that there are their states, and covers their series
 *	search		raises findings in what is not covered
 *	text		words the alerts
 *	learning	adds the step to the past, in the trends and habits of trend.h; checkpoint stores that
 */
#pragma once

#include "aggregator/alerts/checks/check.h"

struct check *usual_check_new(const struct rule *rule, size_t index);
