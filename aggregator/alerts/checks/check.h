/*
 * check.h: one thing that a rule watches for. It is pure: it is given the summaries of a step, and then
 * told to judge it, and so does the same live and in a backtest.
 */
#pragma once

#include "aggregator/alerts/findings/tracker.h"
#include "aggregator/serve/gauges.h"
#include "aggregator/store/store.h"

struct step {
	uint64_t start_ns, end_ns;
	bool only_learn; /* it is too old to alert on */

	/* Live only: the hosts that the store knows now, and since when they could have reported. */
	bool live;
	const struct host *hosts;
	size_t host_count;
	uint64_t now_ns, listening_since_ns;
};

struct check_ops {
	/* Optional: a check without it needs no summaries. */
	int (*add)(struct check *check, const struct summary *summary, struct error *err);
	/* Raises findings, and sets the state of those that there are. */
	void (*judge)(struct check *check, const struct step *step);
	/* Sets the figures, summary and description. The findings come with the worst first. */
	void (*describe)(struct check *check, struct alert *alert, struct finding **findings, size_t count,
			 struct arena *arena);
	/* Optional. Frees all but the check itself. */
	void (*release)(struct check *check);
	/* Optional. Ends every step, after its alerts were described. */
	void (*learn)(struct check *check, const struct step *step);
	/* Optional, as a pair: what it has learned, as bytes. The caller of `save` frees `*data`. */
	void (*save)(const struct check *check, uint8_t **data, size_t *size_bytes);
	/* Sets `*until_ns` to the end of the last step that the bytes hold, or to 0. */
	int (*load)(struct check *check, const uint8_t *data, size_t size_bytes, uint64_t *until_ns,
		    struct error *err);
};

/* The first member of each kind's own struct. */
struct check {
	const struct check_ops *ops;
	const char *detail; /* tells it from its rule's other checks of this kind, in stored names */
	const struct rules *rules;
	const struct rule *rule;
	struct tracker tracker; /* its name is the check's: "default/latency/vmexit/" */
	struct report_needs needs;
	uint64_t history_ns; /* how much of the past it learns from */
	uint64_t days_ns;    /* the same for its trends, which only a backtest takes the time to read */
	bool unsaved;	     /* it has learned something that `save` has not been asked for yet */
	VECTOR(struct gauge) gauges; /* of the last step */
	bool has_judged;	     /* anything at all, in any step */
	const char *if_unused;	     /* the warning of a backtest in which it has not; or NULL */
	uint64_t read_until_ns;	     /* the end of its last step */
	size_t index;		     /* among its rule's checks of this kind */

	struct store *store;		    /* that its last step was read from; or NULL */
	unsigned first_searches, refreshes; /* of alerts' causes, asked for in this step */

	/* A stand-in's check is dormant, and reads nothing, until this one has met a host that needs it. */
	const struct check *woken_by;
	unsigned other_events; /* a bit for each kind that was met on a host with no vmexit */
};

static inline bool check_is_dormant(const struct check *check)
{
	return check->woken_by && !(check->woken_by->other_events & 1u << check->rule->selection.event);
}

/* Whether the host is this check's to judge. */
static inline bool check_has_host(const struct check *check, const char *host_group, const char *host,
				  const struct labels *labels)
{
	return rules_give_host(check->rules, check->rule, check->tracker.kind, host_group, host, labels);
}
