/* recording.c: opens a recording, tells its kind from its first bytes, and starts passes over it. */
#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/recording/other_files.h"
#include "agent/recording/reader.h"
#include "agent/recording/scratch.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/model/summary_check.h"

#define READ_BYTES (128 << 10)
#define SIGNATURE_BYTES 16
#define MAX_LABEL_BYTES 128
#define MAX_LATE_GAPS (1 << 18)

void recording_note(struct recording *rec, const char *format, ...)
{
	const char *text;
	va_list arguments;

	va_start(arguments, format);
	text = arena_vprintf(&rec->arena, format, arguments);
	text = text_to_utf8(&rec->arena, text, strlen(text), SUMMARY_MAX_TEXT_BYTES);
	va_end(arguments);
	if (!strings_contain(&rec->notes, text))
		strings_add(&rec->notes, text, &rec->arena);
}

const struct strings *recording_notes(const struct recording *rec)
{
	return &rec->notes;
}

const char *recording_doubt(const struct recording *rec, struct arena *arena)
{
	const char *cause = rec->damage.message[0] ? "The file is damaged" : doubts_main_cause(&rec->doubts);

	return cause ? arena_printf(arena, "%c%s", tolower(*cause), cause + 1) : NULL;
}

void recording_damaged(struct recording *rec, const struct error *err)
{
	if (!rec->damage.message[0])
		rec->damage = *err;
}

void recording_label(struct recording *rec, const char *key, const char *text, size_t max_length)
{
	const char *value = text_to_utf8(&rec->arena, text, strnlen(text, max_length), MAX_LABEL_BYTES);

	if (!key)
		rec->host = value;
	else if (*value)
		labels_set(&rec->labels, key, value, &rec->arena);
}

void recording_lacks_cpus(struct recording *rec, const char *cause)
{
	rec->doubts.missing_cpus = arena_strdup(&rec->arena, cause);
	doubts_update(&rec->doubts);
}

void recording_keep_late_gap(struct recording *rec, struct event gap)
{
	struct event *last;

	/*
	 * The next pass counts the lost events where the file reports them, so this copy must not count them
	 * too.
	 */
	gap.lost_count = 0;
	rec->has_learnt_late = true;
	if (rec->late_gaps.count < MAX_LATE_GAPS) {
		*VECTOR_PUSH(&rec->late_gaps) = gap;
		return;
	}
	last = &rec->late_gaps.items[MAX_LATE_GAPS - 1];
	last->time_ns = MIN(last->time_ns, gap.time_ns);
	last->lost_until_ns = MAX(last->lost_until_ns, gap.lost_until_ns);
}

/* Moves all of a pipe to a temporary file. It may have been peeked at, but nothing may have been taken. */
static int make_seekable(struct recording *rec, struct error *err)
{
	struct input *in = &rec->input;
	int fd, ret;

	if (input_can_seek(in))
		return 0;
	fd = scratch_open(err);
	ret = MIN(fd, 0);
	for (in->failure = 0; ret == 0 && input_peek(in, 1); in->at = in->end) {
		ret = scratch_write(fd, in->at, in->end - in->at, input_offset(in), err);
		progress_update(&rec->progress, in->end_offset);
	}
	if (ret == 0 && in->failure != -ENODATA)
		ret = input_explain(in, "the pipe", err);
	if (fd >= 0) {
		close(rec->fd);
		input_release(in);
		rec->fd = fd;
		*in = input_from_fd(fd, READ_BYTES);
	}
	return ret;
}

static int tell_kind(struct recording *rec, struct error *err)
{
	struct input *in = &rec->input;
	const uint8_t *start;
	bool swap;

	input_peek(in, 1);
	start = input_peek(in, SIGNATURE_BYTES);
	swap = start && load64(start, true) == PERF_MAGIC;
	if (start && load64(start, swap) == PERF_MAGIC) {
		rec->format = RECORDING_PERF_DATA;
		labels_set(&rec->labels, "engine", "perf", &rec->arena);
		return load64(start + 8, swap) == PERF_PIPE_HEADER_BYTES ? 0 : make_seekable(rec, err);
	}
	labels_set(&rec->labels, "engine", "trace-cmd", &rec->arena);
	if (start && !memcmp(start, TRACING_MAGIC, TRACING_MAGIC_BYTES)) {
		rec->format = RECORDING_TRACE_DAT;
		return make_seekable(rec, err);
	}
	rec->format = RECORDING_TEXT;
	if (in->failure == -ENODATA)
		in->failure = 0;
	return recording_refuse_other_file(rec, err);
}

static int open_input(struct recording *rec, const char *path, struct error *err)
{
	bool is_stdin = !strcmp(path, "-");
	struct stat status;
	bool is_folder = !is_stdin && stat(path, &status) == 0 && S_ISDIR(status.st_mode);

	rec->path = is_stdin ? "standard input" : arena_strdup(&rec->arena, path);
	rec->file_path = is_folder ? arena_printf(&rec->arena, "%s/data", path) : rec->path;
	rec->fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
			   : open(rec->file_path, O_RDONLY | O_CLOEXEC);
	if (rec->fd < 0 && errno == ENOENT && is_folder)
		return error_set(
			err, -EISDIR,
			"is a folder, but not one of `perf record --threads`; name a recording in it");
	if (rec->fd < 0)
		return error_set(err, -errno, "%m%s",
				 errno == EACCES ? "; recordings are often root's alone, so use sudo or chown"
						 : "");
	if (isatty(rec->fd))
		return error_set(err, -EUSAGE, "is a terminal; pipe a recording into it, or name a file");
	rec->input = input_from_fd(rec->fd, READ_BYTES);
	return 0;
}

int recording_open(struct recording **out, const char *path, struct error *err)
{
	struct recording *rec = xcalloc(1, sizeof(*rec));
	int ret = open_input(rec, path, err);

	rec->host = "";
	rec->kinds = rec->wanted_kinds = EVENTS_ALL;
	rec->span_types = (1u << TRACE_THREAD_END) - 1;
	progress_start(&rec->progress, rec->path, 0);
	if (ret == 0)
		ret = tell_kind(rec, err);
	progress_end(&rec->progress);
	if (ret < 0) {
		ret = error_wrap(err, ret, "%s: ", rec->path);
		recording_close(rec);
		return ret;
	}
	*out = rec;
	return 0;
}

void recording_close(struct recording *rec)
{
	if (!rec)
		return;
	if (rec->fd >= 0)
		close(rec->fd);
	input_release(&rec->input);
	trace_formats_free(rec->formats);
	recorded_threads_release(&rec->threads);
	keymap_release(&rec->task_names);
	keymap_release(&rec->other_events);
	keymap_release(&rec->unmarked_rings);
	arena_release(&rec->arena);
	free(rec->late_gaps.items);
	free(rec);
}

static void overview_events(struct recording *rec, const struct event *events, int count)
{
	struct recording_overview *overview = &rec->overview;

	for (const struct event *event = events; event < events + count; event++) {
		if (!(rec->span_types & 1u << event->type))
			continue;
		overview->first_ns = overview->first_ns ?: event->time_ns;
		overview->last_ns = MAX(overview->last_ns, event->time_ns);
		/* A sum, so that the order of events of the same time does not matter. */
		overview->fingerprint +=
			(uint64_t)((u128)(event->time_ns ^ (uint64_t)event->tid << 40) * 0x9e3779b97f4a7c15 >>
				   32);
	}
}

static int make_overview(struct recording *rec, struct error *err)
{
	struct event events[SOURCE_BATCH];
	struct source *source = NULL;
	int ret = make_seekable(rec, err);

	if (ret == 0)
		ret = recording_start_pass(&source, rec, err);
	if (!source)
		return ret;
	while ((ret = source_read(source, events, SOURCE_BATCH, err)) > 0)
		overview_events(rec, events, ret);
	progress_end(&rec->progress);
	source_free(source);
	return ret < 0 ? error_wrap(err, ret, "%s: ", rec->path) : 0;
}

int recording_get_overview(struct recording *rec, struct recording_overview *overview, struct error *err)
{
	int ret = rec->has_overview ? 0 : make_overview(rec, err);

	rec->has_overview = true;
	*overview = rec->overview;
	return ret;
}

int recording_read(const char *path, const struct recording_plan *plan, summary_visitor *visit, void *context,
		   bool *lacks_long_samples, struct error *err)
{
	struct recording *rec;
	int ret = recording_open(&rec, path, err);

	if (ret < 0)
		return ret;
	ret = recording_summarize(rec, plan, visit, context, err);
	*lacks_long_samples = doubts_left_any_out(&rec->doubts);
	for (size_t i = 0; i < rec->notes.count; i++)
		log_info("%s: %s", rec->path, rec->notes.items[i]);
	recording_close(rec);
	return ret;
}
