/* reader.h: what the readers of both formats share. It outlasts a pass, for a file may be read twice. */
#pragma once

#include "agent/core/source.h"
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

struct recording {
	const char *path;      /* for messages */
	const char *file_path; /* the same, or the `data` in a folder of `perf record --threads` */
	int fd;
	struct input input;
	bool is_perf;
	unsigned kinds; /* of event: a pass skips the records that serve none of them */
	struct arena arena;
	struct progress progress;

	/* The readers fill in these. */
	struct trace_formats *formats; /* NULL until the file has given them */
	struct recorded_threads threads;
	const char *host;
	struct labels labels;
	struct recording_overview overview;
	struct keymap other_events; /* the names of those that were skipped */
	struct strings notes;
	struct error damage; /* the first place where the file is broken, if the rest could be read */
	/* Gaps of which a perf.data tells only after their time has passed. The next pass is told in time. */
	VECTOR(struct event) late_gaps;

	bool has_overview;
};

/* Each starts a pass, from the first byte. */
int trace_dat_open(struct source **out, struct recording *rec, struct error *err);
int perf_data_open(struct source **out, struct recording *rec, struct error *err);
int recording_start_pass(struct source **out, struct recording *rec, struct error *err);

void recording_note(struct recording *rec, const char *format, ...) PRINTF(2);
/* Keeps the first one, and lets the reading go on. */
void recording_damaged(struct recording *rec, const struct error *err);
/* Keeps a fact about the recorded host: a label, or its name for a NULL `key`. */
void recording_label(struct recording *rec, const char *key, const char *text, size_t max_length);
