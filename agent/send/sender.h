/* sender.h: gets summaries to an aggregator, whatever happens on the way. It works on its own thread. */
#pragma once

#include "common/cli/options.h"
#include "common/model/summary.h"

#define AGENT_DEFAULT_CONFIG "/etc/kvmstat/agent.conf"

/* --aggregator, --key-file, --host, --host-group, --label, --state-dir and the spool's size. */
extern const struct option_group sender_options;
struct sender_config; /* the values of sender_options */

enum sender_mode {
	/* Summaries are spooled, and the aggregator's clock decides their start. */
	SENDER_LIVE,
	/* Summaries keep their times. Nothing is dropped: sender_submit waits instead. */
	SENDER_REPLAY,
};

struct sender;

int sender_new(struct sender **out, const struct sender_config *config, enum sender_mode mode,
	       struct error *err);
/* A live sender first gives what it holds a moment to be acknowledged, and spools the rest. */
void sender_free(struct sender *sender);

/*
 * True wall time less CLOCK_BOOTTIME, as well as it is known: from the aggregator once it has answered,
 * and until then from this host's clock. A live agent lays its quanta on the grid that this gives.
 */
int64_t sender_clock_offset_ns(struct sender *sender);

/* Lets a live agent submit summaries of several quanta, which start on the grid of one. */
void sender_use_quantum(struct sender *sender, uint64_t quantum_ns);

/*
 * Adds host, group and the user's labels to a copy of `summary`, and queues that.
 *
 * Live, `start_ns` is on CLOCK_BOOTTIME and is where the quantum starts on the grid, even if only a part was
 * measured. The sender assigns run and sequence, and the call never waits for disk or network.
 *
 * For a replay, `start_ns` is wall time, the caller sets run and sequence, and a refusal fails the call.
 */
int sender_submit(struct sender *sender, const struct summary *summary, struct error *err);
/* The same for the part quantum with which a live agent ends: the host is then stopped, not silent. */
int sender_submit_last(struct sender *sender, const struct summary *summary, struct error *err);
/* For a replay: waits until all is acknowledged. Fails if it is refused, or nobody answers for long. */
int sender_drain(struct sender *sender, struct error *err);

/* Asks whether an aggregator accepts this key, host and group, and stores nothing. Sets our clock's lead. */
int sender_probe(const struct sender_config *config, int64_t *skew_ns, struct error *err);
/* Whether this user could spool under --state-dir. It makes no folder. */
int sender_probe_spool(const struct sender_config *config, struct error *err);
/* Whether `config` names an aggregator at all. */
bool sender_is_configured(const struct sender_config *config);

/* An option_parser for a quantum that can be sent: one that divides a minute or an hour. uint64_t. */
option_parser sender_option_quantum;
