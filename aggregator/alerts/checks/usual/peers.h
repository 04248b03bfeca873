/*
 * peers.h: judges a host whose VMs have no past of their own, by what like hosts take for the same reason of
 * the same kind of guest, at about the same rate. Hosts are alike if they share a group and a CPU model, so a
 * host is among its peers.
 */
#pragma once

#include "aggregator/alerts/checks/usual/sums.h"

/* Sets the VM's `kind`, once the step's summaries are in. */
void peers_note_kind(const struct watched_host *host, struct watched_vm *vm);
/* Adds a slot of a series, with `x` and `y` as in struct load_trend. */
void peers_learn(struct baselines *self, const struct watched_host *host, const struct watched_vm *vm,
		 const struct series *series, float x, float y, float hours);
/* The logarithm of the ratio of these exits of a series to its peers'. NAN if it has a past, or no peers. */
float peers_vote(struct baselines *self, const struct watched_host *host, const struct watched_vm *vm,
		 const struct series *series, float exits, float time_ns, float seconds);
/* Whether most of the host's series have no past, and no finding yet. */
bool peers_apply(const struct baselines *self, const struct watched_host *host);
/* The state of the host in this step. `sums` gets the ratio of its typical series. */
enum finding_state peers_judge(struct baselines *self, const struct watched_host *host,
			       struct latency_sums *sums);
