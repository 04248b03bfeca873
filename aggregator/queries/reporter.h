/* reporter.h: where a command's reports come from: the store, or with --server a running aggregator. */
#pragma once

#include "aggregator/queries/remote.h"

/* One of the two is set. */
struct reporter {
	struct store *store;
	struct remote *remote;
};

/* `options` holds store_options and remote_options. */
int reporter_open(struct reporter *reporter, const struct options *options, struct error *err);
void reporter_close(struct reporter *reporter);
/* Fills and finishes a new report. */
int reporter_fill(struct reporter *reporter, struct report *report, struct error *err);
