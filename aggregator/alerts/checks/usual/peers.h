/*
 * peers.h: judges a host whose VMs have no past of their own, by what like hosts take for the same reason at
 * about the same rate. Hosts are alike if they share a group and a CPU model, so a host is among its peers.
 */
#pragma once

#include "aggregator/alerts/checks/usual/sums.h"

/* Adds a slot of a series, with `x` and `y` as in struct load_trend. */
void peers_learn(struct baselines *self, const struct watched_host *host, const struct series *series,
		 float x, float y, float hours);
/* Whether most of the host's series have no past, and no finding yet. */
bool peers_apply(const struct baselines *self, const struct watched_host *host);
/* The state of the host in this step. `sums` gets the ratio of its typical series. */
enum finding_state peers_judge(struct baselines *self, const struct watched_host *host,
			       struct latency_sums *sums);
