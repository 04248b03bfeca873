/* recording.h: a trace.dat, a perf.data or the text of a trace, as summaries. */
#pragma once

#include "agent/core/pairer.h"
#include "common/base/times.h"
#include "common/cli/options.h"

/* What the user knows of a recording that the file does not say. */
struct recording_config {
	struct strings vm_names;
	bool keep_long_exits;
};

/* Its values are a struct recording_config. */
extern const struct option_group recording_options;

/* A recording's distinct ports, addresses and MSRs beyond this many, in one quantum, go to `other`. */
#define RECORDING_MAX_ACCESS_KEYS 32768

/* What to take from a recording. Only `events` must be set. */
struct recording_plan {
	unsigned events; /* a bit for each kind */
	bool per_vcpu;
	uint64_t quantum_ns; /* 0 for one summary of it all */
	struct recording_config config;
	/*
	 * Only samples that end in this span. "Ago" counts from the last event. A point in time is one on
	 * the recording's clock or, from the year 2001 on, on the wall clock that the file must then have.
	 */
	struct instant since, until;
	/* Added, modulo 2^64, to the times of summaries. Quanta lie on the grid of the shifted time. */
	uint64_t shift_ns;
	struct slow_watch *slow;
	bool skips_classes; /* exits need no class from their access, and VMs no waits for devices */
	bool skips_parts;   /* they may lack their time in the VMM, and VMs the places of their sleeps */
};

struct recording;

/* `path` is a file, a folder of `perf record --threads`, or "-" for standard input. */
int recording_open(struct recording **out, const char *path, struct error *err);
void recording_close(struct recording *rec);

/*
 * Gives `visit` the summaries in order of time. They have the recorded host's name (or "") and labels.
 * Each covers just the part of its quantum that was recorded, and a stretch of quanta without any event
 * may come as one long summary, which has no VMs. Call it once.
 *
 * It also fails if the file is damaged, after giving all that could be read, and if it has no samples.
 */
int recording_summarize(struct recording *rec, const struct recording_plan *plan, summary_visitor *visit,
			void *context, struct error *err);
/* Afterwards: sentences that the reader of the results should see. */
const struct strings *recording_notes(const struct recording *rec);
/* Afterwards: why the file may lack events that it does not count as lost, as a clause; or NULL. */
const char *recording_doubt(const struct recording *rec, struct arena *arena);

/* All of that in one call. Notes are logged. `*lacks_long_samples` tells whether doubts left any out. */
int recording_read(const char *path, const struct recording_plan *plan, summary_visitor *visit, void *context,
		   bool *lacks_long_samples, struct error *err);

/* What a look at the whole of a recording tells. */
struct recording_overview {
	uint64_t first_ns, last_ns; /* of its KVM events, on its own clock; 0 if there are none */
	uint64_t fingerprint;	    /* of those events */
	bool has_wall_clock;
	uint64_t wall_shift_ns; /* from its clock to wall time, modulo 2^64 */
};

/* Optional, before recording_summarize. It reads the file once more, and leaves damage for that to report. */
int recording_get_overview(struct recording *rec, struct recording_overview *overview, struct error *err);
