/* reader.h: what the readers of all formats share. It outlasts a pass, for a file may be read twice. */
#pragma once

#include "agent/core/source.h"
#include "agent/recording/doubts.h"
#include "agent/recording/input.h"
#include "agent/recording/recording.h"
#include "agent/recording/threads.h"
#include "agent/trace/formats.h"
#include "common/base/progress.h"

#define TRACING_MAGIC "\027\010\104tracing"
#define TRACING_MAGIC_BYTES 10
#define PERF_MAGIC UINT64_C(0x32454c4946524550) /* "PERFILE2", in the writer's byte order */
#define PERF_PIPE_HEADER_BYTES 16

/* Well above the CPUs of any host, or the threads that `perf record --per-thread` follows. */
#define RECORDING_MAX_RINGS 16384

enum recording_format { RECORDING_TRACE_DAT, RECORDING_PERF_DATA, RECORDING_TEXT };

struct recording {
	const char *path;      /* for messages */
	const char *file_path; /* the same, or the `data` in a folder of `perf record --threads` */
	int fd;
	struct input input;
	enum recording_format format;
	unsigned wanted_kinds; /* of event, of which samples are made */
	unsigned kinds;	       /* a pass skips the records that serve none of these */
	unsigned span_types;   /* a bit for each type of event whose first and last are the recording's */
	struct arena arena;
	struct progress progress;

	/* The readers fill in these. */
	struct trace_formats *formats; /* NULL until the file has given them */
	struct recorded_threads threads;
	struct keymap task_names; /* those in switches */
	bool is_in_pieces;	  /* a text, between whose pieces threads may have ended */
	const char *host;
	struct labels labels; /* `engine` is the tool that recorded it, and chooses the advice in errors */
	struct recording_overview overview;
	struct keymap other_events; /* the names of those that were skipped */
	struct strings notes;
	struct error damage; /* the first place where the file is broken, if the rest could be read */
	struct doubts doubts;
	/*
	 * A reader adds one for each event that it makes in this pass, marks of gaps included, before the
	 * event waits to be put in order. The pass fails unless just as many come out of the source.
	 */
	uint64_t events_in;

	/*
	 * What a reader learns only after it has given the events concerned. The next pass knows it in time.
	 */
	bool has_learnt_late;
	VECTOR(struct event) late_gaps;
	struct keymap unmarked_rings; /* of a trace.dat: the names of those that lack events without a mark */
	uint64_t disorder_ns;	      /* of a perf.data: by how much events are later than its rounds allow */

	bool has_overview;
};

/* Each starts a pass, from the first byte. */
int trace_dat_open(struct source **out, struct recording *rec, struct error *err);
int perf_data_open(struct source **out, struct recording *rec, struct error *err);
/* It gets every file that is neither of those, nor empty or packed. */
int trace_text_open(struct source **out, struct recording *rec, struct error *err);
/* Calls the right one, and checks that its source gives every event that was made. */
int recording_start_pass(struct source **out, struct recording *rec, struct error *err);

/*
 * Says that only some CPUs were recorded, before the pass gives its first event. `cause` is a clause for
 * the note, such as "Only 1 of 2 CPUs was recorded".
 */
void recording_lacks_cpus(struct recording *rec, const char *cause);
/* Keeps a TRACE_LOST that starts before events that were already given, for the next pass. */
void recording_keep_late_gap(struct recording *rec, struct event gap);

void recording_note(struct recording *rec, const char *format, ...) PRINTF(2);
/* Keeps the first one, and lets the reading go on. */
void recording_damaged(struct recording *rec, const struct error *err);
/* Keeps a fact about the recorded host: a label, or its name for a NULL `key`. */
void recording_label(struct recording *rec, const char *key, const char *text, size_t max_length);
