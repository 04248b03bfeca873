/* read.c: makes a checked summary of a line's tokens. */
#include <stdlib.h>
#include <string.h>

#include "aggregator/store/arrival.h"
#include "aggregator/store/jsonl/contents.h"
#include "aggregator/store/jsonl/line.h"
#include "common/model/summary_check.h"

/* clang-format off */
enum { FORMAT, HOST, HOST_GROUP, LABELS, START, LENGTH_NS, RUN, SEQUENCE, ORIGIN, ROLLUP, DETAIL, COVERS,
       MEASURED_NS, LOST_EVENTS, UNPAIRED, EVENTS, VMS, CELLS, WAITS, SLOW_EXITS };
static const char *const line_fields[] = { "format", "host", "host_group", "labels", "start", "length_ns",
	"run", "sequence", "origin", "rollup", "detail", "covers", "measured_ns", "lost_events", "unpaired",
	"events", "vms", "cells", "waits", "slow_exits", NULL };

enum { COVER_START, COVER_LENGTH_NS, COVER_QUANTUM_NS, COVER_ORIGIN };
static const char *const cover_fields[] = { "start", "length_ns", "quantum_ns", "origin", NULL };
/* clang-format on */

struct line_reader {
	struct keymap unknown;
	struct contents_reader contents;
};

struct line_reader *line_reader_new(void)
{
	return xcalloc(1, sizeof(struct line_reader));
}

void line_reader_free(struct line_reader *reader)
{
	if (!reader)
		return;
	keymap_release(&reader->unknown);
	contents_reader_release(&reader->contents);
	free(reader);
}

static const char *keep(const struct fields *fields, const char *text)
{
	return arena_strdup(fields->reading->arena, text);
}

/*
 * A line that does not say counts as having measured all of KVM's events, so that a quiet quantum lowers any
 * kind's rate, and any further kind that it has a cell of.
 */
static unsigned read_events(const struct fields *line, const struct summary *summary)
{
	struct items items = field_items(line, EVENTS, TOKEN_ARRAY);
	unsigned events = line->values[EVENTS] ? 0 : EVENTS_OF_KVM;

	for (const struct token *item = items.first; item < items.end; item = token_next(item))
		events |= BIT(field_choice_in(line, EVENTS, item, event_names, EVENT_KIND_COUNT));
	for (size_t i = 0; i < summary->cell_count && line->reading->ret >= 0; i++) {
		enum event_kind event = summary->reasons[summary->cells[i].reason].event;

		if (line->values[EVENTS] && !(events & BIT(event)))
			line->reading->ret = error_set(line->reading->err, -EBADMSG,
						       "cells[%zu].event: %s is not among the line's events",
						       i, event_names[event]);
		events |= BIT(event);
	}
	return events;
}

/* The items of a list, or none if there are more than `limit`. */
static struct items read_list(const struct fields *line, int field, size_t limit)
{
	struct items items = field_items(line, field, TOKEN_ARRAY);

	if (items.count <= limit)
		return items;
	fields_refuse(line, field, "more than the limit of %zu", limit);
	return (struct items){ 0 };
}

static struct contents find_contents(const struct fields *line)
{
	size_t limit = line->values[ROLLUP] ? SIZE_MAX : SUMMARY_MAX_CELLS;

	return (struct contents){ read_list(line, VMS, SIZE_MAX), read_list(line, CELLS, limit),
				  read_list(line, WAITS, limit),
				  read_list(line, SLOW_EXITS, SUMMARY_MAX_SLOW_SAMPLES) };
}

static void read_covers(const struct fields *line, struct provenance *provenance)
{
	struct items items = field_items(line, COVERS, TOKEN_ARRAY);
	struct fields fields = { line->reading, cover_fields, .array = "covers" };
	struct span *covers = ARENA_NEW(line->reading->arena, struct span, items.count);

	for (const struct token *item = items.first; item < items.end;
	     item = token_next(item), fields.index++) {
		struct span *span = &covers[fields.index];

		fields_find(&fields, item);
		fields_require(&fields, BIT(COVER_START) | BIT(COVER_LENGTH_NS) | BIT(COVER_QUANTUM_NS));
		span->since_ns = field_time(&fields, COVER_START);
		span->until_ns = span->since_ns +
				 field_number(&fields, COVER_LENGTH_NS, INT64_MAX - span->since_ns, 0);
		span->quantum_ns = field_number(&fields, COVER_QUANTUM_NS, SUMMARY_MAX_LENGTH_NS, 0);
		span->origin = field_choice(&fields, COVER_ORIGIN, origin_names, ORIGIN_COUNT, ORIGIN_IMPORT);
		if (!span->quantum_ns)
			fields_refuse(&fields, COVER_QUANTUM_NS, "must not be 0");
		else if ((span->until_ns - span->since_ns) % span->quantum_ns)
			fields_refuse(&fields, COVER_LENGTH_NS, "must be a multiple of quantum_ns");
	}
	provenance->covers = covers;
	provenance->cover_count = items.count;
}

/* Reports find a line by its period, and count the quanta that it covers as present: the two must agree. */
static void check_covers(const struct fields *line, const struct summary *summary,
			 const struct provenance *provenance)
{
	uint64_t length_ns = period_ns(provenance->level.period);
	uint64_t since_ns = time_floor(summary->start_ns, length_ns);
	size_t held = 0;

	for (size_t i = 0; i < provenance->cover_count && line->reading->ret >= 0; i++) {
		struct span span = provenance->covers[i],
			    part = span_clip(span, since_ns, since_ns + length_ns);

		if (span.since_ns == span.until_ns)
			continue;
		held++;
		if (provenance->level.detail == DETAIL_VMS &&
		    (part.since_ns != span.since_ns || part.until_ns != span.until_ns))
			fields_refuse(line, COVERS,
				      "a quantum starts outside the %s that holds the line's start",
				      period_names[provenance->level.period]);
	}
	if (provenance->level.period != PERIOD_QUANTUM && *summary->host && !held)
		fields_refuse(line, COVERS, "a host's rollup must say which quanta it holds");
}

static const struct provenance *read_provenance(const struct fields *line, const struct summary *summary)
{
	struct provenance *provenance = ARENA_NEW(line->reading->arena, struct provenance, 1);
	struct level *level = &provenance->level;

	provenance->only_slow_samples = !strcmp(field_text(line, DETAIL, ""), LINE_DETAIL_SLOW_EXITS);
	if (provenance->only_slow_samples && (summary->cell_count || summary->wait_count))
		fields_refuse(line, DETAIL, "a line of slow exits has no cells or waits");
	if (line->values[ROLLUP] && (summary->slow_sample_count || provenance->only_slow_samples))
		fields_refuse(line, ROLLUP, "a rollup has no slow exits");
	if (provenance->only_slow_samples)
		return provenance;
	provenance->origin = field_choice(line, ORIGIN, origin_names, ORIGIN_COUNT, ORIGIN_IMPORT);
	level->period = field_choice(line, ROLLUP, period_names, PERIOD_COUNT, PERIOD_QUANTUM);
	level->detail = field_choice(line, DETAIL, detail_names, DETAIL_COUNT, DETAIL_VMS);
	read_covers(line, provenance);
	if (level->detail == DETAIL_HOSTS)
		fields_refuse(line, DETAIL, "must be \"vm\" or \"group\"");
	if (level->detail == DETAIL_GROUPS && *summary->host && summary->cell_count)
		fields_refuse(line, CELLS, "a host has none of its own where the detail is \"group\"");
	if (level->detail == DETAIL_GROUPS && level->period == PERIOD_QUANTUM)
		fields_refuse(line, ROLLUP, "must be minute, hour or day where the detail is \"group\"");
	check_covers(line, summary, provenance);
	return provenance;
}

static struct summary *read_summary(struct line_reader *reader, const struct fields *line)
{
	struct summary *summary = ARENA_NEW(line->reading->arena, struct summary, 1);
	struct contents contents;

	fields_require(line, BIT(HOST) | BIT(HOST_GROUP) | BIT(START) | BIT(LENGTH_NS) | BIT(CELLS));
	summary->host = keep(line, field_text(line, HOST, ""));
	summary->host_group = keep(line, field_text(line, HOST_GROUP, ""));
	summary->labels = field_labels(line, LABELS);
	summary->start_ns = field_time(line, START);
	if (summary->start_ns >= END_OF_TIME_NS)
		fields_refuse(line, START, "must be before %s", time_rfc3339(END_OF_TIME_NS).text);
	summary->length_ns = field_number(line, LENGTH_NS, UINT64_MAX, 0);
	summary->run = field_number(line, RUN, UINT64_MAX, 0);
	fields_require(line, summary->run ? BIT(SEQUENCE) : 0);
	summary->sequence = field_number(line, SEQUENCE, UINT64_MAX, 0);
	summary->measured_ns = field_number(line, MEASURED_NS, NO_LIMIT, summary->length_ns);
	summary->lost_events = field_number(line, LOST_EVENTS, UINT64_MAX, 0);
	summary->unpaired = field_number(line, UNPAIRED, UINT64_MAX, 0);
	contents = find_contents(line);
	contents_read(&reader->contents, &contents, summary, line->reading);
	summary->events = read_events(line, summary);
	return summary;
}

int line_read(struct line_reader *reader, const struct token *line, struct arrival *arrival,
	      struct arena *arena, struct error *err)
{
	struct reading reading = { arena, &reader->unknown, err };
	struct fields fields = { &reading, line_fields };
	struct summary *summary, checked;

	fields_find(&fields, line);
	if (field_number(&fields, FORMAT, NO_LIMIT, LINE_FORMAT) > LINE_FORMAT)
		fields_refuse(&fields, FORMAT, "a newer release wrote this file; upgrade kvmstat-agg");
	summary = read_summary(reader, &fields);
	*arrival =
		(struct arrival){ summary, ARRIVAL_HISTORY, .provenance = read_provenance(&fields, summary) };
	if (reading.ret < 0)
		return reading.ret;
	checked = *summary;
	/* Only a group's rollup is of no host. */
	if (!*checked.host && arrival->provenance->level.detail == DETAIL_GROUPS)
		checked.host = checked.host_group;
	return arrival_is_rollup(arrival) ? summary_check_rollup(&checked, err)
					  : summary_check(&checked, err);
}
