/* text_source.c: the events of a trace that trace-cmd, perf or the kernel has printed. */
#include <inttypes.h>
#include <stdlib.h>

#include "agent/recording/text/fields.h"
#include "agent/recording/text/parser.h"

struct text_source {
	struct source source;
	struct recording *rec;
	struct text_excerpts *excerpts;
	struct text_facts facts;
	bool has_ended;
};

static void finish_counting(struct text_source *self)
{
	const struct text_excerpts_counts *counts = text_excerpts_counts(self->excerpts);

	self->rec->events_in += counts->thread_ends - counts->repeated - counts->unwanted;
	if (counts->repeated)
		recording_note(self->rec, "The text repeats %" PRIu64 " of its events; each counts once.",
			       counts->repeated);
}

static int text_read(struct source *source, struct event *events, size_t capacity, struct error *err)
{
	struct text_source *self = CONTAINER_OF(source, struct text_source, source);
	int count = self->has_ended ? 0 : text_excerpts_read(self->excerpts, events, capacity, err);

	for (int i = 0; i < count; i++) {
		if (events[i].type == TRACE_EXIT && events[i].isa == TEXT_ISA_OF_OTHERS)
			events[i].isa = self->facts.first_isa;
	}
	if (count == 0 && !self->has_ended)
		finish_counting(self);
	self->has_ended = count == 0;
	return count;
}

static void text_free(struct source *source)
{
	struct text_source *self = CONTAINER_OF(source, struct text_source, source);

	text_excerpts_free(self->excerpts);
	free(self);
}

/* Fails if the text has no KVM event that can be read, and shows why. */
static int check_usable(const struct text_facts *facts, bool has_names, struct error *err)
{
	if (facts->unreadable_count && !facts->has_exits)
		return error_set(err, -EBADMSG,
				 "line %" PRIu64
				 ": the fields of its KVM events are missing or garbled; give whole "
				 "lines, and with `perf script -F` include `trace`",
				 facts->unreadable_line);
	if (facts->step_ns)
		return 0;
	if (facts->ticks_line)
		return error_set(err, -ENOTSUP,
				 "line %" PRIu64
				 ": its times are counts of a clock, not seconds; record with "
				 "the clock mono, and print without --raw-ts",
				 facts->ticks_line);
	if (facts->timeless_line)
		return error_set(err, -EBADMSG,
				 "line %" PRIu64 ": its KVM events have no timestamps; give whole lines, as "
				 "`trace-cmd report` or `perf script` prints them",
				 facts->timeless_line);
	if (facts->nameless_line && !has_names)
		return error_set(err, -EBADMSG,
				 "line %" PRIu64
				 ": its events have no names; print them with `perf script -F "
				 "+event`",
				 facts->nameless_line);
	if (!facts->event_lines)
		return error_set(
			err, -EBADMSG,
			"is not a recording; give a trace.dat, a perf.data, or the text of `trace-cmd "
			"report`, `perf script` or the file `trace` of tracefs");
	return 0;
}

/* A bit for each instance that is to be read. */
static uint64_t choose_instances(struct recording *rec, struct text_facts *facts)
{
	size_t count = recording_choose_instances(rec, facts->instances, facts->instance_count);
	uint64_t chosen = 0;

	for (size_t i = 0; i < count; i++)
		chosen |= UINT64_C(1) << facts->instances[i].index;
	return chosen;
}

static void add_notes(struct recording *rec, const struct text_facts *facts, uint64_t cuts)
{
	static const char *const finer[] = {
		[TEXT_BY_TRACEFS] = "A trace.dat or a perf.data has nanoseconds",
		[TEXT_BY_TRACE_CMD] = "`trace-cmd report -t` prints nanoseconds",
		[TEXT_BY_PERF] = "`perf script --ns` prints nanoseconds",
	};

	if (facts->step_ns > 1)
		recording_note(rec,
			       "The text's timestamps have a precision of %s%s, so each sample may be off by "
			       "that much. %s.",
			       duration_exact(facts->step_ns).text,
			       facts->step_ns == 1000 ? " (one microsecond)" : "", finer[facts->tool]);
	if (facts->unreadable_count)
		recording_note(rec,
			       "Events that are cut short or garbled count as lost: %" PRIu64
			       ", the first in line %" PRIu64 ".",
			       facts->unreadable_count, facts->unreadable_line);
	if (cuts > facts->unreadable_count) {
		rec->doubts.text_omissions = "The text has cuts";
		recording_note(
			rec,
			"The text is in %" PRIu64 " pieces, between which events may be missing. No "
			"sample spans two, but rates are per second of all the time from first to last.",
			cuts + 1);
	}
	if (facts->threadless_line)
		recording_note(
			rec, "Line %" PRIu64 " names no thread. All such lines are taken to be of one vCPU.",
			facts->threadless_line);
	if (facts->tool == TEXT_BY_PERF && !facts->has_loss_lines) {
		rec->doubts.text_omissions = "The text may not show losses";
		recording_note(rec, "perf script shows lost events only with --show-lost-events. If it ran "
				    "without that and warned of losses, a sample may span them.");
	}
}

int trace_text_open(struct source **out, struct recording *rec, struct error *err)
{
	static const struct source_ops ops = { text_read, text_free };
	static const char *const engines[] = {
		[TEXT_BY_TRACEFS] = "tracefs", [TEXT_BY_TRACE_CMD] = "trace-cmd", [TEXT_BY_PERF] = "perf"
	};
	struct text_source *self = xcalloc(1, sizeof(*self));
	struct text_facts *facts = &self->facts;
	int ret;

	self->source.ops = &ops;
	self->rec = rec;
	self->excerpts = text_excerpts_new();
	ret = text_parse(rec, self->excerpts, facts, err);
	if (ret == 0)
		ret = check_usable(facts, keymap_count(&rec->other_events), err);
	if (ret == 0)
		ret = text_excerpts_finish(self->excerpts, choose_instances(rec, facts), err);
	if (ret < 0) {
		text_free(&self->source);
		return ret;
	}
	recording_label(rec, "engine", engines[facts->tool], SIZE_MAX);
	if (facts->cpus_with_events < facts->cpu_count) {
		rec->doubts.silent_cpus = arena_printf(&rec->arena, "Only %zu of %" PRIu64 " CPUs had events",
						       facts->cpus_with_events, facts->cpu_count);
		doubts_update(&rec->doubts);
	}
	rec->is_in_pieces = text_excerpts_counts(self->excerpts)->cuts;
	add_notes(rec, facts, text_excerpts_counts(self->excerpts)->cuts);
	*out = &self->source;
	return 0;
}
