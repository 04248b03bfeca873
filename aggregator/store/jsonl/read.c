/* read.c: makes a checked summary of a line's tokens. */
#include <stdlib.h>
#include <string.h>

#include "aggregator/store/arrival.h"
#include "aggregator/store/jsonl/fields.h"
#include "aggregator/store/jsonl/line.h"
#include "common/model/catalog.h"
#include "common/model/summary_check.h"

#define ANY (~(u128)0)
#define BIT(field) (1u << (field))

/* clang-format off */
enum { FORMAT, HOST, HOST_GROUP, LABELS, START, LENGTH_NS, RUN, SEQUENCE, ORIGIN, ROLLUP, DETAIL, COVERS,
       MEASURED_NS, LOST_EVENTS, UNPAIRED, EVENTS, VMS, CELLS };
static const char *const line_fields[] = { "format", "host", "host_group", "labels", "start", "length_ns",
	"run", "sequence", "origin", "rollup", "detail", "covers", "measured_ns", "lost_events", "unpaired",
	"events", "vms", "cells", NULL };

/* Cells and VMs start alike. */
enum { VM, VM_ID, PID, PRESENT_NS, VCPU_NS, WATCHED_NS, RUNQ_NS, HOST_CPU_NS };
static const char *const vm_fields[] = { "vm", "vm_id", "pid", "present_ns", "vcpu_ns", "watched_ns",
	"runq_ns", "host_cpu_ns", NULL };

enum { VCPU = PID + 1, SAMPLE, TIME, MIN_T, MAX_T, M2, HISTOGRAM, EVENT, ISA, CODE, EV_NAME };
static const char *const cell_fields[] = { "vm", "vm_id", "pid", "vcpu", "sample", "time", "min_t", "max_t",
	"m2", "histogram", "event", "isa", "code", "ev_name", NULL };

enum { COVER_START, COVER_LENGTH_NS, COVER_QUANTUM_NS, COVER_ORIGIN };
static const char *const cover_fields[] = { "start", "length_ns", "quantum_ns", "origin", NULL };
/* clang-format on */

struct line_reader {
	struct keymap unknown;
	/* The rest is of one line. */
	struct reading reading;
	struct summary *summary;
	struct catalog catalog;
	struct keymap vcpus;
	size_t listed_vms; /* those that "vms" described */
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
	keymap_release(&reader->vcpus);
	catalog_release(&reader->catalog);
	free(reader);
}

static const char *keep(const struct fields *fields, const char *text)
{
	return arena_strdup(fields->reading->arena, text);
}

static int by_key(const void *a, const void *b)
{
	return strcmp(((const struct label *)a)->key, ((const struct label *)b)->key);
}

static struct labels read_labels(const struct fields *line)
{
	struct items items = field_items(line, LABELS, TOKEN_OBJECT);
	struct label *labels = ARENA_NEW(line->reading->arena, struct label, items.count / 2),
		     *label = labels;

	for (const struct token *key = items.first; key < items.end; key = token_next(key + 1), label++) {
		label->key = keep(line, field_text_in(line, LABELS, key));
		if (key[1].type != TOKEN_TEXT)
			fields_refuse(line, LABELS, "the value of \"%.80s\" must be text, in quotes",
				      label->key);
		label->value = keep(line, field_text_in(line, LABELS, key + 1));
	}
	qsort(labels, items.count / 2, sizeof(*labels), by_key);
	return (struct labels){ labels, items.count / 2 };
}

/* A line that does not say counts as having measured all, so that a quiet quantum lowers any kind's rate. */
static unsigned read_events(const struct fields *line)
{
	struct items items = field_items(line, EVENTS, TOKEN_ARRAY);
	unsigned events = line->values[EVENTS] ? 0 : BIT(EVENT_KIND_COUNT) - 1;

	for (const struct token *item = items.first; item < items.end; item = token_next(item))
		events |= BIT(field_choice_in(line, EVENTS, item, event_names, EVENT_KIND_COUNT));
	return events;
}

static uint32_t find_vm(struct line_reader *reader, const struct fields *fields)
{
	struct vm vm = { field_text(fields, VM, ""), field_text(fields, VM_ID, ""),
			 field_number(fields, PID, UINT32_MAX, 0) };

	return catalog_vm(&reader->catalog, &vm);
}

static void read_vms(struct line_reader *reader, const struct fields *line)
{
	struct items items = field_items(line, VMS, TOKEN_ARRAY);
	struct fields fields = { line->reading, vm_fields, .array = "vms" };
	const u128 limit = ANY >> 32;

	for (const struct token *item = items.first; item < items.end;
	     item = token_next(item), fields.index++) {
		struct vm *vm;
		uint32_t number;

		fields_find(&fields, item);
		fields_require(&fields, BIT(VM));
		number = find_vm(reader, &fields);
		vm = &reader->catalog.vms.items[number];
		vm->present_ns += field_number(&fields, PRESENT_NS, limit, reader->summary->measured_ns);
		vm->vcpu_ns += field_number(&fields, VCPU_NS, limit, 0);
		vm->watched_ns += field_number(&fields, WATCHED_NS, limit, 0);
		vm->runq_ns += field_number(&fields, RUNQ_NS, limit, 0);
		vm->host_cpu_ns += field_number(&fields, HOST_CPU_NS, limit, 0);
	}
	reader->listed_vms = reader->catalog.vms.count;
}

/* A VM that only cells name was there all the time, with the vCPUs that they name. */
static void presume_vm(struct line_reader *reader, const struct cell *cell)
{
	struct vm *vm = &reader->catalog.vms.items[cell->vm];
	const int32_t key[] = { (int32_t)cell->vm, cell->vcpu };
	size_t known = keymap_count(&reader->vcpus);

	vm->present_ns = reader->summary->measured_ns;
	if (cell->vcpu != VCPU_NONE && keymap_add(&reader->vcpus, key, sizeof(key)) == known)
		vm->vcpu_ns += vm->present_ns;
}

static uint32_t find_reason(struct line_reader *reader, const struct fields *cell, size_t guess)
{
	struct reason reason = { .event = field_choice(cell, EVENT, event_names, EVENT_KIND_COUNT,
						       EVENT_VMEXIT),
				 .name = field_text(cell, EV_NAME, NULL) };

	if (reason.event == EVENT_VMEXIT) {
		fields_require(cell, BIT(ISA));
		reason.isa = field_choice(cell, ISA, isa_names, ISA_COUNT, ISA_NONE);
	}
	/* The name of an access says all that its code does, and no writer has to know how that is packed. */
	if (!event_is_access(reason.event) || !reason.name ||
	    !reason_parse_access(reason.event, reason.name, &reason.code)) {
		fields_require(cell, BIT(CODE));
		reason.code = field_number(cell, CODE, CODE_OTHER, 0);
	}
	if (!reason.name)
		reason.name = reason_plain_name(reason.event, reason.code, cell->reading->arena);
	if (!(reader->summary->events & BIT(reason.event)))
		fields_refuse(cell, EVENT, "%s is not among the line's events", event_names[reason.event]);
	return catalog_reason(&reader->catalog, &reason, guess);
}

/* Pairs come in any order, and several may fall into one bucket. */
static struct histogram read_histogram(const struct fields *cell)
{
	struct items items = field_items(cell, HISTOGRAM, TOKEN_ARRAY);
	size_t room = MIN(items.count, BUCKET_COUNT);
	uint16_t *buckets = arena_alloc(cell->reading->arena, room * sizeof(*buckets));
	uint64_t *counts = arena_alloc(cell->reading->arena, room * sizeof(*counts));
	uint32_t length = 0;

	for (const struct token *pair = items.first; pair < items.end; pair += 3) {
		unsigned bucket, at = length;
		uint64_t count;

		if (pair->type != TOKEN_ARRAY || pair->size != 2) {
			fields_refuse(cell, HISTOGRAM,
				      "must be pairs of a duration and a count: [[800, 1], [900, 2]]");
			break;
		}
		bucket = bucket_of(field_number_in(cell, HISTOGRAM, pair + 1, UINT64_MAX));
		count = field_number_in(cell, HISTOGRAM, pair + 2, ROLLUP_MAX_SAMPLES);
		while (at && buckets[at - 1] > bucket)
			at--;
		if (at && buckets[at - 1] == bucket) {
			counts[at - 1] = MIN((u128)counts[at - 1] + count, UINT64_MAX);
		} else if (count) {
			for (unsigned i = length++; i > at; i--) {
				buckets[i] = buckets[i - 1];
				counts[i] = counts[i - 1];
			}
			buckets[at] = bucket;
			counts[at] = count;
		}
	}
	return (struct histogram){ buckets, counts, length };
}

static struct cell read_cell(struct line_reader *reader, const struct fields *fields, size_t likely_reason)
{
	struct cell cell = { 0 };

	fields_require(fields, BIT(VM) | BIT(SAMPLE) | BIT(TIME) | BIT(MIN_T) | BIT(MAX_T) | BIT(M2) |
				       BIT(HISTOGRAM));
	cell.reason = find_reason(reader, fields, likely_reason);
	cell.vm = find_vm(reader, fields);
	cell.vcpu =
		fields->values[VCPU] ? (int32_t)field_number(fields, VCPU, SUMMARY_MAX_VCPU, 0) : VCPU_NONE;
	cell.moments.count = field_number(fields, SAMPLE, UINT64_MAX, 0);
	cell.moments.total_ns = field_number(fields, TIME, ANY, 0);
	cell.moments.min_ns = field_number(fields, MIN_T, UINT64_MAX, 0);
	cell.moments.max_ns = field_number(fields, MAX_T, UINT64_MAX, 0);
	cell.moments.m2 = field_real(fields, M2);
	cell.histogram = read_histogram(fields);
	if (cell.vm >= reader->listed_vms)
		presume_vm(reader, &cell);
	return cell;
}

static void read_cells(struct line_reader *reader, const struct fields *line)
{
	struct items items = field_items(line, CELLS, TOKEN_ARRAY);
	struct fields fields = { line->reading, cell_fields, .array = "cells" };
	struct cell *cells;

	if (items.count > SUMMARY_MAX_CELLS && !line->values[ROLLUP]) {
		fields_refuse(line, CELLS, "more than the limit of %d", SUMMARY_MAX_CELLS);
		return;
	}
	cells = arena_alloc(line->reading->arena, items.count * sizeof(*cells));
	for (const struct token *item = items.first; item < items.end && line->reading->ret >= 0;
	     item = token_next(item), fields.index++) {
		fields_find(&fields, item);
		cells[fields.index] =
			read_cell(reader, &fields, fields.index ? cells[fields.index - 1].reason + 1 : 0);
	}
	reader->summary->cells = cells;
	reader->summary->cell_count = fields.index;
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

static void read_summary(struct line_reader *reader, const struct fields *line)
{
	struct summary *summary = reader->summary;

	fields_require(line, BIT(HOST) | BIT(HOST_GROUP) | BIT(START) | BIT(LENGTH_NS) | BIT(CELLS));
	summary->host = keep(line, field_text(line, HOST, ""));
	summary->host_group = keep(line, field_text(line, HOST_GROUP, ""));
	summary->labels = read_labels(line);
	summary->start_ns = field_time(line, START);
	if (summary->start_ns >= END_OF_TIME_NS)
		fields_refuse(line, START, "must be before %s", time_rfc3339(END_OF_TIME_NS).text);
	summary->length_ns = field_number(line, LENGTH_NS, UINT64_MAX, 0);
	summary->run = field_number(line, RUN, UINT64_MAX, 0);
	fields_require(line, summary->run ? BIT(SEQUENCE) : 0);
	summary->sequence = field_number(line, SEQUENCE, UINT64_MAX, 0);
	summary->measured_ns = field_number(line, MEASURED_NS, ANY, summary->length_ns);
	summary->lost_events = field_number(line, LOST_EVENTS, UINT64_MAX, 0);
	summary->unpaired = field_number(line, UNPAIRED, UINT64_MAX, 0);
	summary->events = read_events(line);
	read_vms(reader, line);
	read_cells(reader, line);
	catalog_copy_to(&reader->catalog, summary, line->reading->arena);
}

int line_read(struct line_reader *reader, const struct token *line, struct arrival *arrival,
	      struct arena *arena, struct error *err)
{
	struct fields fields = { &reader->reading, line_fields };
	struct summary checked;

	reader->reading = (struct reading){ arena, &reader->unknown, err };
	reader->summary = ARENA_NEW(arena, struct summary, 1);
	catalog_reset(&reader->catalog);
	keymap_reset(&reader->vcpus);
	fields_find(&fields, line);
	if (field_number(&fields, FORMAT, ANY, LINE_FORMAT) > LINE_FORMAT)
		fields_refuse(&fields, FORMAT, "a newer release wrote this file; upgrade kvmstat-agg");
	read_summary(reader, &fields);
	*arrival = (struct arrival){ reader->summary, ARRIVAL_HISTORY,
				     .provenance = read_provenance(&fields, reader->summary) };
	if (reader->reading.ret < 0)
		return reader->reading.ret;
	checked = *reader->summary;
	/* Only a group's rollup is of no host. */
	if (!*checked.host && arrival->provenance->level.detail == DETAIL_GROUPS)
		checked.host = checked.host_group;
	return arrival_is_rollup(arrival) ? summary_check_rollup(&checked, err)
					  : summary_check(&checked, err);
}
