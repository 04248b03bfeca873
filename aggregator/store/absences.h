/* absences.h: when hosts reported and when they did not, for queries that judge hosts one by one. */
#pragma once

#include "aggregator/store/store.h"

/*
 * The timelines of all hosts, by name, in `arena`. Of the spans outside the window, only the nearest are sure
 * to be there.
 */
int store_timelines(struct store *store, struct range window, struct arena *arena,
		    struct timeline **timelines, size_t *count, struct error *err);

/*
 * A selected host that failed to report. A clean stop is such a failure, however long ago it was, unless it
 * retired the host.
 */
struct host_absence {
	const char *host;
	uint64_t due_ns;    /* the time in the window for which it was selected, and should have reported */
	uint64_t missed_ns; /* of that, the gaps that began in the window */
	uint64_t briefly_missed_ns; /* of those, the ones under `brief_ns` */
	uint64_t silent_since_ns;   /* if it is not back by the end of the window; else 0 */
	uint64_t silent_ns;	    /* from then to that end, or 0 if that is under SILENT_QUANTA */
};

/* The result is in `arena`. The selection's own window is not read. */
int store_absences(struct store *store, const struct selection *selection, struct range window,
		   uint64_t brief_ns, uint64_t now_ns, struct arena *arena, struct host_absence **absences,
		   size_t *count, struct error *err);
