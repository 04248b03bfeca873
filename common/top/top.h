/* top.h: the live terminal view of both programs. */
#pragma once

#include "common/report/report.h"

struct top_config {
	uint64_t refresh_ns;
};

/* --refresh. Its values are a struct top_config. */
extern const struct option_group top_options;

/* An alert that fires. A name is NULL where the trouble is wider than one of its kind. */
struct top_alert {
	const char *summary;
	const char *host_group, *host, *vm, *vm_id, *ev_name;
};

struct top_alerts {
	struct top_alert *items;
	size_t count;
};

/* Where the view gets its numbers. A program embeds it in a struct of its own. */
struct top_source {
	const char *title;
	uint64_t window_ns;  /* how far it looks back at least, unless --since says */
	bool has_all_events; /* the user may switch the kind of event */

	/* Makes a finished report, as store_report does. The query's window is always given. */
	int (*report)(struct top_source *source, const struct query *query, struct report **out,
		      struct error *err);
	/* Optional. */
	int (*alerts)(struct top_source *source, struct top_alerts *alerts, struct arena *arena,
		      struct error *err);
	/* Prints what `explain` does for these hosts and VMs. The window is always given. */
	int (*explain)(struct top_source *source, const struct selection *selection, unsigned width,
		       FILE *out, struct error *err);
	/*
	 * Optional, for a source that must work in the meantime: returns at `until_ns` on CLOCK_MONOTONIC,
	 * or once `fd` is readable. While `paused`, its reports must not change.
	 */
	int (*wait)(struct top_source *source, uint64_t until_ns, int fd, bool paused, struct error *err);
};

/* Refuses what top_run would, before the caller starts anything costly. */
int top_check(const struct query *query, struct error *err);
/*
 * Runs until the user quits or `signal_fd`, from daemon_catch_signals, has a signal. With -1 for it, such a
 * signal ends the process at once, even while a report is stuck. `options` holds report_shape_options and
 * top_options.
 */
int top_run(struct top_source *source, const struct query *query, const struct options *options,
	    int signal_fd, struct error *err);
