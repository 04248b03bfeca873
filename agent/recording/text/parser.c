/*
 * parser.c: reads the whole text of a trace, and keeps its events and what else it tells.
 *
 * An event starts at a timestamp, and is *pending* until a line comes that cannot be the rest of it.
 */
#include "agent/recording/text/parser.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/recording/text/event_names.h"
#include "agent/recording/text/fields.h"
#include "agent/recording/text/headers.h"
#include "agent/recording/text/lines.h"
#include "agent/recording/text/losses.h"
#include "agent/recording/text/prose.h"
#include "agent/recording/text/scan.h"
#include "agent/recording/text/sched_fields.h"
#include "agent/recording/text/text_threads.h"

#define MAX_INSTANCE_NAME_BYTES 255
#define CPU_AS_THREAD (1u << 31)
#define PROGRESS_LINES 65536

struct pending_event {
	bool exists, has_call_chain;
	uint64_t line, time_ns, step_ns;
	struct text_origin origin;
	unsigned instance;
	size_t length;
	char leading[16];		/* the end of the origin's text, which must outlast its line */
	char text[TEXT_LINE_BYTES + 1]; /* what follows the timestamp */
};

struct parser {
	struct recording *rec;
	struct text_excerpts *excerpts;
	struct text_facts *facts;
	struct text_lines lines;
	struct text_reasons reasons;
	struct text_event_names names;
	struct text_losses losses;
	struct text_threads threads;
	struct pending_event pending;
	unsigned events_in_a_row; /* with no empty line between them */
	int marked_instance;	  /* that of a mark of loss on the last line, or -1 */
	bool was_threadless;
	enum isa last_isa;
	uint64_t stretch; /* changes at each cut and each loss */
	struct keymap instances;
};

static void cut(struct parser *parser)
{
	text_excerpts_cut(parser->excerpts);
	text_losses_cut(&parser->losses);
	parser->events_in_a_row = 0;
	parser->stretch++;
}

static void mark_loss(struct parser *parser, unsigned instance, uint32_t cpu, uint64_t count)
{
	text_losses_mark(&parser->losses, instance, cpu, count);
	parser->facts->has_loss_lines = true;
	parser->stretch++;
}

static void count_unreadable(struct parser *parser, unsigned instance, uint64_t line)
{
	parser->facts->unreadable_count++;
	parser->facts->unreadable_line = parser->facts->unreadable_line ?: line;
	text_losses_count(&parser->losses, instance, 1);
	cut(parser);
}

static int keep_event(struct parser *parser, struct event *event, struct error *err)
{
	const struct pending_event *pending = &parser->pending;
	const struct text_origin *origin = &pending->origin;
	struct text_facts *facts = parser->facts;
	int thread = text_threads_find(&parser->threads, origin, err), ret = thread;

	/* A line that lacks its thread may be of any of those that are named. */
	if (parser->was_threadless != !origin->tid)
		cut(parser);
	parser->was_threadless = !origin->tid;
	if (!origin->tid)
		facts->threadless_line = facts->threadless_line ?: pending->line;
	if (event->type == TRACE_EXIT && event->isa == TEXT_ISA_OF_OTHERS) {
		event->isa = parser->last_isa ?: TEXT_ISA_OF_OTHERS;
	} else if (event->type == TRACE_EXIT && event->isa && event->isa != parser->last_isa) {
		parser->last_isa = event->isa;
		facts->first_isa = facts->first_isa ?: event->isa;
		if (event->isa == ISA_ARM64)
			trace_formats_add_printed(parser->rec->formats, RECORD_EXIT_ARM64);
	}
	facts->has_exits |= event->type == TRACE_EXIT || event->type == TRACE_USERSPACE_EXIT;
	instance_candidate_count(&facts->instances[pending->instance], event);
	if (event->type < TRACE_THREAD_END)
		facts->step_ns = MAX(facts->step_ns, pending->step_ns);
	/* To pairing, a time of 0 means none. */
	event->time_ns = MAX(pending->time_ns, 1);
	if (ret >= 0)
		ret = text_threads_follow(&parser->threads, thread, event, origin->may_be_pid || !origin->tid,
					  parser->stretch, err);
	parser->rec->events_in++;
	return ret < 0 ? ret : text_excerpts_add(parser->excerpts, event, thread, pending->instance, err);
}

/* These may be of any task, even an idle CPU's, so each CPU stands for a thread of its own. */
static int keep_sched_event(struct parser *parser, struct event *event, struct error *err)
{
	const struct pending_event *pending = &parser->pending;
	const struct text_origin *origin = &pending->origin;
	struct text_origin of_cpu = { .tid = CPU_AS_THREAD | origin->cpu, .leading = { "" } };
	int thread = text_threads_find(&parser->threads, &of_cpu, err);

	if (event->type != TRACE_SWITCH)
		event->tid = origin->tid;
	event->pid = origin->tid == event->tid ? origin->pid : 0;
	event->cpu = origin->cpu == TEXT_NO_CPU ? EVENT_NO_CPU : origin->cpu;
	event->time_ns = MAX(pending->time_ns, 1);
	parser->rec->events_in++;
	return thread < 0 ? thread
			  : text_excerpts_add(parser->excerpts, event, thread, pending->instance, err);
}

static void append(struct pending_event *pending, const char *text, size_t length)
{
	if (pending->length && pending->length < TEXT_LINE_BYTES)
		pending->text[pending->length++] = ' ';
	length = MIN(length, TEXT_LINE_BYTES - pending->length);
	memcpy(pending->text + pending->length, text, length);
	pending->length += length;
	pending->text[pending->length] = '\0';
}

/* perf's own records, which it prints on request. */
static enum record_type read_perf_record(struct parser *parser, const char *at)
{
	uint64_t count;

	parser->facts->tool = TEXT_BY_PERF;
	if (scan_text(&at, "LOST lost") && scan_number(&at, 10, &count))
		mark_loss(parser, parser->pending.instance, parser->pending.origin.cpu, count);
	return scan_text(&at, "EXIT(") ? RECORD_PROCESS_EXIT : RECORD_UNKNOWN;
}

/* Returns 1, and does nothing, if more of the event must follow and `is_last_try` is not set. */
static int read_pending(struct parser *parser, bool is_last_try, struct error *err)
{
	struct pending_event *pending = &parser->pending;
	const char *fields = pending->text;
	struct text_span name = text_read_event_name(&fields);
	const char *record = name.at;
	enum record_type type = RECORD_UNKNOWN;
	enum decoded decoded = DECODED_NOTHING;
	struct event event = { 0 };
	int ret = 0;

	if (name.at[name.length] == ':')
		ret = text_event_names_find(&parser->names, name, &type, err);
	else if (scan_text(&record, "PERF_RECORD_"))
		type = read_perf_record(parser, record);
	else if (!name.length || !strncmp(name.at, "kvm_", MIN(name.length, 4)))
		decoded = DECODED_DAMAGE;
	if (name.at[name.length] != ':' && record == name.at)
		parser->facts->nameless_line = parser->facts->nameless_line ?: pending->line;
	if (record_is_of_switches(type))
		decoded = text_read_sched_fields(&parser->rec->task_names, type, fields, &event);
	else if (type)
		decoded = text_read_fields(&parser->reasons, type, fields, &event);
	if (decoded == DECODED_DAMAGE && !is_last_try)
		return 1;
	pending->exists = false;
	parser->facts->event_lines++;
	/* Only trace-cmd lines up the fields. */
	if (type && !parser->facts->tool && fields[0] == ' ' && fields[1] == ' ')
		parser->facts->tool = TEXT_BY_TRACE_CMD;
	text_losses_see_event(&parser->losses, pending->instance, pending->origin.cpu, pending->time_ns);
	/* A garbled switch hides no exit. The pairer notices if many are missing. */
	if (record_is_of_switches(type))
		return decoded == DECODED_EVENT ? keep_sched_event(parser, &event, err) : 0;
	if (decoded == DECODED_DAMAGE)
		count_unreadable(parser, pending->instance, pending->line);
	if (decoded == DECODED_FOREIGN)
		ret = trace_formats_refuse_exit(err);
	/*
	 * All lines without a thread id count as one thread. An exit of a process among them need not be its
	 * end.
	 */
	if (decoded == DECODED_EVENT && (type != RECORD_PROCESS_EXIT || pending->origin.tid))
		ret = keep_event(parser, &event, err);
	return ret < 0 ? error_wrap(err, ret, "line %" PRIu64 ": ", pending->line) : 0;
}

static int end_pending(struct parser *parser, struct error *err)
{
	return parser->pending.exists ? read_pending(parser, true, err) : 0;
}

static int find_instance(struct parser *parser, struct text_span name, struct error *err)
{
	struct text_facts *facts = parser->facts;
	uint32_t index;

	if (!name.length)
		return 0;
	index = keymap_add(&parser->instances, name.at, MIN(name.length, MAX_INSTANCE_NAME_BYTES)) + 1;
	if (index == TEXT_MAX_INSTANCES)
		return error_set(err, -EFBIG,
				 "line %" PRIu64 ": more than %d different words stand in front of events, "
				 "where trace-cmd names an instance; remove them",
				 parser->lines.number, TEXT_MAX_INSTANCES - 1);
	if (index == facts->instance_count)
		facts->instances[facts->instance_count++] = (struct instance_candidate){
			arena_strdup(&parser->rec->arena, keymap_key(&parser->instances, index - 1)), index
		};
	return (int)index;
}

/*
 * The columns in front of the timestamp, which a mailer may have left on the line before. Returns what
 * is in front of the thread's id, if that is on this line.
 */
static struct text_span read_origin(struct parser *parser, const char *start, const char *end)
{
	struct pending_event *pending = &parser->pending;
	struct text_origin origin = text_read_origin(start, end);
	struct text_span leading = origin.leading;
	char joined[2 * TEXT_LINE_BYTES + 2];
	size_t kept;

	if (!origin.tid) {
		const char *rest = MIN(scan_quotes(start), end);
		int length = snprintf(joined, sizeof(joined), "%s %.*s", parser->lines.previous,
				      (int)(end - rest), rest);
		struct text_origin whole = text_read_origin(joined, joined + length);

		if (whole.tid && whole.cpu != TEXT_NO_CPU) {
			origin = whole;
			leading.length = 0;
		}
	}
	kept = MIN(origin.leading.length, sizeof(pending->leading));
	if (kept == sizeof(pending->leading)) /* the usual case, in which the copy is two instructions */
		memcpy(pending->leading, origin.leading.at + origin.leading.length - kept,
		       sizeof(pending->leading));
	else
		memcpy(pending->leading, origin.leading.at, kept);
	pending->origin = origin;
	pending->origin.leading = (struct text_span){ pending->leading, kept };
	return leading;
}

/* kvm_pio ends with "(...)" for a string instruction, and that may be wrapped to the next line. */
static bool starts_with_cut(const struct parser *parser, const char *line)
{
	return text_starts_with_cut(line) &&
	       !(scan_text(&line, "(...)") && strstr(parser->pending.text, "pio_") &&
		 !strstr(parser->pending.text, "(...)") && !strstr(parser->pending.text, "count 1 "));
}

/* `start` to the timestamp is the origin, and may begin with the rest of the last event. */
static int start_event(struct parser *parser, const char *start, const struct text_stamp *stamp,
		       const char *end, bool starts_line, struct error *err)
{
	struct pending_event *pending = &parser->pending;
	const char *first = MIN(scan_quotes(start), stamp->start);
	int ret = pending->exists ? read_pending(parser, false, err) : 0;
	struct text_span leading;

	if (ret == 1) {
		/* Without a name of its own, it would take the next thread's for one. */
		if (*scan_spaces(pending->text) || memmem(first, stamp->start - first, ": ", 2))
			append(pending, first, stamp->start - first);
		ret = end_pending(parser, err);
	}
	if (ret < 0)
		return ret;
	leading = read_origin(parser, start, stamp->start);
	if (starts_line && leading.at + leading.length > first && starts_with_cut(parser, first))
		cut(parser);
	if (starts_line)
		ret = find_instance(parser, text_read_instance(leading), err);
	/* trace-cmd names the instance in front of a mark of loss, and not again in front of its event. */
	pending->instance = ret > 0 ? ret : MAX(parser->marked_instance, 0);
	parser->marked_instance = -1;
	pending->exists = true;
	pending->has_call_chain = false;
	pending->line = parser->lines.number;
	pending->time_ns = stamp->time_ns;
	pending->step_ns = stamp->step_ns;
	pending->length = 0;
	append(pending, stamp->end, end - stamp->end);
	parser->events_in_a_row++;
	return MIN(ret, 0);
}

/* A line has several events if its paragraph was filled. */
static int read_event_line(struct parser *parser, const char *line, struct text_stamp stamp,
			   struct error *err)
{
	for (const char *start = line;;) {
		struct text_stamp next;
		bool has_next = text_find_stamp(stamp.end, &next);
		int ret = start_event(parser, start, &stamp, has_next ? next.start : strchr(stamp.end, '\0'),
				      start == line, err);

		if (ret < 0 || !has_next)
			return ret;
		start = stamp.end;
		stamp = next;
	}
}

/* Notes a line that names a KVM event and has no timestamp that can be read. Returns whether this is one. */
static bool note_timeless(struct parser *parser, const char *line)
{
	const char *name = strstr(line, "kvm_exit: ") ?: strstr(line, "kvm_entry: ");
	const char *before = name;
	uint64_t *first;

	if (!name)
		return false;
	while (before > line && strchr(" :kvm", before[-1]))
		before--;
	first = before > line && scan_is_digit(before[-1]) && *before == ':' ? &parser->facts->ticks_line
									     : &parser->facts->timeless_line;
	*first = *first ?: parser->lines.number;
	return true;
}

static bool is_rest_of_pending(struct parser *parser, const char *line)
{
	struct pending_event *pending = &parser->pending;
	const char *fields = pending->text, *end = strchr(line, '\0');
	struct text_span name = text_read_event_name(&fields);
	struct text_origin origin;

	if (!pending->exists || starts_with_cut(parser, line) || *line == '#')
		return false;
	if (pending->has_call_chain)
		return text_starts_call_chain(line) ||
		       strspn(line, "0123456789abcdef") == strcspn(line, " ") ||
		       text_continues_event(line, false);
	if (name.length && text_starts_call_chain(line))
		return pending->has_call_chain = true;
	if (name.length && note_timeless(parser, line))
		return false;
	origin = text_read_origin(line, end);
	if (name.length && !(origin.tid && origin.cpu != TEXT_NO_CPU) &&
	    !text_continues_event(line, text_is_paired_event(name)))
		return false;
	append(pending, line, end - line);
	return true;
}

static int read_other_line(struct parser *parser, const char *whole_line, struct error *err)
{
	const char *line = scan_quotes(whole_line), *mark = strstr(line, "CPU:"), *at = line;
	bool had_call_chain = parser->pending.exists && parser->pending.has_call_chain;
	uint64_t cpu, count;
	bool is_mark = text_read_loss_mark(mark, &cpu, &count);
	int ret;

	if (*line && !is_mark && is_rest_of_pending(parser, line))
		return 0;
	/* Empty lines are no cut where every line is followed by one, nor after a call chain. */
	if (!*line && (parser->events_in_a_row < 2 || had_call_chain)) {
		parser->events_in_a_row = 0;
		return 0;
	}
	ret = end_pending(parser, err);
	if (ret < 0)
		return ret;
	if (is_mark) {
		ret = find_instance(parser, text_read_instance((struct text_span){ line, mark - line }), err);
		parser->marked_instance = ret;
		if (ret >= 0)
			mark_loss(parser, ret, MIN(cpu, TEXT_NO_CPU), count);
	} else if (scan_text(&at, "##### CPU") && scan_number(&at, 10, &cpu) &&
		   scan_text(&at, "buffer started")) {
		text_losses_cpu_started(&parser->losses, MIN(cpu, TEXT_NO_CPU));
		parser->stretch++;
	} else {
		cut(parser);
		note_timeless(parser, line);
		text_read_header(&parser->losses, line);
		if (scan_text(&line, "cpus=") && scan_number(&line, 10, &parser->facts->cpu_count))
			parser->facts->tool = TEXT_BY_TRACE_CMD;
	}
	return MIN(ret, 0);
}

static int read_lines(struct parser *parser, struct error *err)
{
	struct input *in = parser->lines.in;
	int ret = 0;

	for (const char *line; ret == 0 && (line = text_lines_next(&parser->lines));) {
		struct text_stamp stamp;

		ret = text_find_stamp(line, &stamp) ? read_event_line(parser, line, stamp, err)
						    : read_other_line(parser, line, err);
		if (parser->lines.number % PROGRESS_LINES == 0)
			progress_update(&parser->rec->progress, input_offset(in));
	}
	if (ret == 0 && in->failure != -ENODATA)
		return input_explain(in, "the text", err);
	return ret < 0 ? ret : end_pending(parser, err);
}

int text_parse(struct recording *rec, struct text_excerpts *excerpts, struct text_facts *facts,
	       struct error *err)
{
	struct parser *parser = xcalloc(1, sizeof(*parser));
	int ret;

	trace_formats_free(rec->formats);
	rec->formats = trace_formats_new(HOST_IS_BIG_ENDIAN);
	trace_formats_limit(rec->formats, rec->wanted_kinds, rec->kinds, &rec->task_names);
	*facts = (struct text_facts){ .instances = { { "" } }, .instance_count = 1 };
	parser->rec = parser->names.rec = parser->losses.rec = parser->threads.rec = rec;
	parser->excerpts = parser->losses.excerpts = excerpts;
	parser->facts = facts;
	parser->lines.in = &rec->input;
	parser->reasons.formats = rec->formats;
	parser->marked_instance = -1;
	input_peek(&rec->input, 1);
	ret = text_looks_binary(&rec->input) ? 0 : read_lines(parser, err);
	text_losses_finish(&parser->losses);
	facts->cpus_with_events = text_losses_cpus_seen(&parser->losses);
	text_losses_release(&parser->losses);
	text_reasons_release(&parser->reasons);
	text_threads_release(&parser->threads);
	keymap_release(&parser->instances);
	facts->tool = parser->names.have_systems ? TEXT_BY_PERF : facts->tool;
	text_event_names_release(&parser->names);
	free(parser);
	return ret;
}
