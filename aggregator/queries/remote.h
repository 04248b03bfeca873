/* remote.h: `--server URL`: asks a running aggregator over HTTP instead of opening its store. */
#pragma once

#include "aggregator/store/store.h"

/* --server, --token-file and --server-ca. A command that takes them takes store_options too. */
extern const struct option_group remote_options;

/* A connection, which is kept between requests. It belongs to one thread. */
struct remote;

/* Sets `*out` to NULL if --server was not given. Borrows `options`. */
int remote_open(struct remote **out, const struct options *options, struct error *err);
void remote_close(struct remote *remote);
/* For what only works on the store itself: -EUSAGE, naming `what` ("--forget"), if --server was given. */
int remote_refuse(const struct options *options, const char *what, struct error *err);

/* What store_fill_report does on the server. */
int remote_fill_report(struct remote *remote, struct report *report, struct error *err);

/* Prints the answer to "alerts?format=json", say. Returns the exit status that the command would have. */
int remote_get(struct remote *remote, const char *request, FILE *out, struct error *err);
/* `request` with one more parameter, in `arena`. */
const char *remote_with(const char *request, const char *name, const char *value, struct arena *arena);
/* The same for --since and --until. "14:05" is in the zone of this machine, so it is sent as UTC. */
const char *remote_with_window(const char *request, struct instant since, struct instant until,
			       struct arena *arena);
