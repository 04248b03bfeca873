/* contents.c: makes VMs, cells, waits and slow samples of the tokens of a line. */
#include "aggregator/store/jsonl/contents.h"

#include <stdlib.h>
#include <string.h>

#include "common/model/summary_check.h"

/* All these objects start with the fields that name a VM, and those that have measures end with them. */
/* clang-format off */
#define MEASURE_NAME(id, symbol, name, ...) name,
#define OWNER_FIELDS "vm", "vm_id", "pid", "vm_index", "vcpu", "time"
#define REASON_FIELDS "event", "isa", "code", "ev_name", "class"
enum { VM, VM_ID, PID, VM_INDEX, VCPU, TIME, FIRST_OF_REASON };
/* From the first field of a reason: */
enum { EVENT, ISA, CODE, EV_NAME, CLASS, REASON_FIELD_COUNT };
static const char *const access_fields[] = { REASON_FIELDS, NULL };

enum { VM_LABELS = PID + 1, VM_MEASURES };
static const char *const vm_fields[] = { "vm", "vm_id", "pid", "labels", MEASURE_TABLE(MEASURE_NAME) NULL };

enum { SAMPLE = FIRST_OF_REASON + REASON_FIELD_COUNT, MIN_T, MAX_T, M2, HISTOGRAM, CELL_MEASURES };
static const char *const cell_fields[] = { OWNER_FIELDS, REASON_FIELDS, "sample", "min_t", "max_t", "m2",
	"histogram", MEASURE_TABLE(MEASURE_NAME) NULL };

enum { WAIT_KIND = TIME + 1, WAIT_NAME };
static const char *const wait_fields[] = { OWNER_FIELDS, "kind", "name", NULL };

enum { END_OFFSET_NS = FIRST_OF_REASON + REASON_FIELD_COUNT, ACCESS, HOLDER, STACK, SLOW_MEASURES };
static const char *const slow_fields[] = { OWNER_FIELDS, REASON_FIELDS, "end_offset_ns", "access", "holder",
	"stack", MEASURE_TABLE(MEASURE_NAME) NULL };
/* clang-format on */

_Static_assert(ARRAY_SIZE(cell_fields) <= MAX_FIELDS, "struct fields has room for the longest");

/* Runs its body for each object of `items`, with `fields` filled in, until a fault is met. */
#define FOR_EACH_OBJECT(fields, items)                                                                 \
	for (const struct token *item = (items).first;                                                 \
	     item < (items).end && (fields).reading->ret >= 0 && (fields_find(&(fields), item), true); \
	     item = token_next(item), (fields).index++)

static int by_key(const void *a, const void *b)
{
	return strcmp(((const struct label *)a)->key, ((const struct label *)b)->key);
}

struct labels field_labels(const struct fields *fields, int field)
{
	struct items items = field_items(fields, field, TOKEN_OBJECT);
	struct label *labels = ARENA_NEW(fields->reading->arena, struct label, items.count / 2),
		     *label = labels;

	for (const struct token *key = items.first; key < items.end; key = token_next(key + 1), label++) {
		label->key = arena_strdup(fields->reading->arena, field_text_in(fields, field, key));
		if (key[1].type != TOKEN_TEXT)
			fields_refuse(fields, field, "the value of \"%.80s\" must be text, in quotes",
				      label->key);
		label->value = arena_strdup(fields->reading->arena, field_text_in(fields, field, key + 1));
	}
	qsort(labels, items.count / 2, sizeof(*labels), by_key);
	return (struct labels){ labels, items.count / 2 };
}

static struct measures read_measures(const struct fields *fields, int first)
{
	struct measures measures = { fields->given >> first };
	u128 *values;

	if (!measures.measured)
		return measures;
	measures.values = values =
		arena_alloc(fields->reading->arena, measures_count(&measures) * sizeof(*values));
	FOR_EACH_MEASURE(id, measures.measured)
		*values++ = field_number(fields, first + (int)id, NO_LIMIT >> 32, 0);
	return measures;
}

static struct vm read_vm_keys(const struct fields *fields)
{
	fields_require(fields, BIT(VM));
	return (struct vm){ field_text(fields, VM, ""), field_text(fields, VM_ID, ""),
			    field_number(fields, PID, UINT32_MAX, 0) };
}

static void read_vm(struct contents_reader *reader, const struct fields *fields)
{
	struct measures given = read_measures(fields, VM_MEASURES);
	struct measure_sums sums = { 0 };
	struct vm vm = read_vm_keys(fields);
	uint32_t by_name = catalog_vm(&reader->by_name, &vm), number;

	measure_sums_merge(&sums, &given);
	if (!measures_have(&given, MEASURE_PRESENT_NS))
		measure_sums_add(&sums, MEASURE_PRESENT_NS, reader->summary->measured_ns);
	sums.measured &= vm_times_measured(sums.values) | ~MEASURES_OF_VM_TIMES;
	vm.labels = field_labels(fields, VM_LABELS);
	vm.measures = measures_of_sums(&sums, fields->reading->arena);
	*VECTOR_PUSH(&reader->listed) = number = catalog_merge_vm(&reader->catalog, &vm);
	/* A name alone stands for the entry that has no labels, or else for the first. */
	if (by_name == reader->named.count)
		*VECTOR_PUSH(&reader->named) = number;
	else if (!vm.labels.count)
		reader->named.items[by_name] = number;
}

static void add_presumed_time(struct contents_reader *reader, uint32_t vm, enum measure id)
{
	const struct measures time = { MEASURE_BIT(id), &reader->summary->measured_ns };

	measures_merge(&reader->catalog.vms.items[vm].measures, &time, &reader->catalog.arena);
}

/* A VM that "vms" does not list was there all the time. */
static uint32_t find_vm(struct contents_reader *reader, const struct fields *fields)
{
	struct vm vm = read_vm_keys(fields);
	uint32_t by_name = catalog_vm(&reader->by_name, &vm);
	size_t index = field_number(fields, VM_INDEX, UINT32_MAX, 0);

	if (by_name == reader->named.count) {
		*VECTOR_PUSH(&reader->named) = catalog_vm(&reader->catalog, &vm);
		add_presumed_time(reader, reader->named.items[by_name], MEASURE_PRESENT_NS);
	}
	if (!fields->values[VM_INDEX])
		return reader->named.items[by_name];
	if (index < reader->listed.count) {
		vm = reader->catalog.vms.items[reader->listed.items[index]];
		vm.labels.count = 0;
		if (catalog_vm(&reader->by_name, &vm) == by_name)
			return reader->listed.items[index];
	}
	fields_refuse(fields, VM_INDEX, "must be the place of this VM in \"vms\", counted from 0");
	return 0;
}

static int32_t read_vcpu(const struct fields *fields)
{
	return fields->values[VCPU] ? (int32_t)field_number(fields, VCPU, SUMMARY_MAX_VCPU, 0) : VCPU_NONE;
}

/* A VM that "vms" does not list has the vCPUs that its cells name. */
static void presume_vcpu(struct contents_reader *reader, const struct cell *cell)
{
	const int32_t key[] = { (int32_t)cell->vm, cell->vcpu };
	size_t known = keymap_count(&reader->vcpus);

	if (cell->vm >= reader->described_vms && cell->vcpu != VCPU_NONE &&
	    keymap_add(&reader->vcpus, key, sizeof(key)) == known)
		add_presumed_time(reader, cell->vm, MEASURE_VCPU_NS);
}

/* Its name may be borrowed from the tokens. */
static struct reason read_reason(const struct fields *fields, int first)
{
	struct reason reason = {
		.event = field_choice(fields, first + EVENT, event_names, EVENT_KIND_COUNT, EVENT_VMEXIT),
		.name = field_text(fields, first + EV_NAME, NULL),
		.stated_class = field_choice(fields, first + CLASS, class_names + 1, CLASS_COUNT - 1, -1) + 1,
	};

	if (reason.event == EVENT_VMEXIT) {
		fields_require(fields, BIT(first + ISA));
		reason.isa = field_choice(fields, first + ISA, isa_names, ISA_COUNT, ISA_NONE);
	}
	/* The name of an access says all that its code does, and no writer has to know how that is packed. */
	if (reason.name && !strcmp(reason.name, STOPPED_NAME)) {
		reason.code = CODE_STOPPED;
	} else if (!event_is_access(reason.event) || !reason.name ||
		   !reason_parse_access(reason.event, reason.name, &reason.code)) {
		fields_require(fields, BIT(first + CODE));
		reason.code = field_number(fields, first + CODE, CODE_OTHER, 0);
	}
	if (!reason.name)
		reason.name = reason_plain_name(reason.event, reason.code, fields->reading->arena);
	return reason;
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

static struct cell read_cell(struct contents_reader *reader, const struct fields *fields,
			     size_t likely_reason)
{
	struct cell cell = { .measures = read_measures(fields, CELL_MEASURES) };
	struct reason reason;

	fields_require(fields, BIT(VM) | BIT(SAMPLE) | BIT(TIME) | BIT(MIN_T) | BIT(MAX_T) | BIT(M2) |
				       BIT(HISTOGRAM));
	reason = read_reason(fields, FIRST_OF_REASON);
	cell.reason = catalog_reason(&reader->catalog, &reason, likely_reason);
	cell.vm = find_vm(reader, fields);
	cell.vcpu = read_vcpu(fields);
	cell.moments.count = field_number(fields, SAMPLE, UINT64_MAX, 0);
	cell.moments.total_ns = field_number(fields, TIME, NO_LIMIT, 0);
	cell.moments.min_ns = field_number(fields, MIN_T, UINT64_MAX, 0);
	cell.moments.max_ns = field_number(fields, MAX_T, UINT64_MAX, 0);
	cell.moments.m2 = field_real(fields, M2);
	cell.histogram = read_histogram(fields);
	presume_vcpu(reader, &cell);
	return cell;
}

static struct wait read_wait(struct contents_reader *reader, const struct fields *fields)
{
	struct wait wait;

	fields_require(fields, BIT(WAIT_KIND) | BIT(TIME));
	wait.kind = field_choice(fields, WAIT_KIND, wait_kind_names, WAIT_KIND_COUNT, WAIT_OTHER);
	wait.name = arena_strdup(fields->reading->arena, field_text(fields, WAIT_NAME, ""));
	wait.vm = find_vm(reader, fields);
	wait.time_ns = field_number(fields, TIME, NO_LIMIT, 0);
	return wait;
}

static struct slow_sample read_slow_sample(struct contents_reader *reader, const struct fields *fields)
{
	struct fields access = { fields->reading, access_fields, .array = fields->array,
				 .index = fields->index };
	struct arena *arena = fields->reading->arena;
	struct slow_sample slow = { .measures = read_measures(fields, SLOW_MEASURES) };

	fields_require(fields, BIT(END_OFFSET_NS) | BIT(TIME));
	slow.end_offset_ns = field_number(fields, END_OFFSET_NS, UINT64_MAX, 0);
	slow.duration_ns = field_number(fields, TIME, UINT64_MAX, 0);
	slow.reason = read_reason(fields, FIRST_OF_REASON);
	slow.reason.name = arena_strdup(arena, slow.reason.name);
	if (field_items(fields, ACCESS, TOKEN_OBJECT).first) {
		fields_find(&access, fields->values[ACCESS]);
		slow.access = read_reason(&access, 0);
		slow.access.name = arena_strdup(arena, slow.access.name);
	}
	slow.holder = arena_strdup(arena, field_text(fields, HOLDER, ""));
	slow.stack = arena_strdup(arena, field_text(fields, STACK, ""));
	slow.vm = find_vm(reader, fields);
	slow.vcpu = read_vcpu(fields);
	return slow;
}

void contents_read(struct contents_reader *reader, const struct contents *contents, struct summary *summary,
		   struct reading *reading)
{
	struct cell *cells = arena_alloc(reading->arena, contents->cells.count * sizeof(*cells));
	struct wait *waits = arena_alloc(reading->arena, contents->waits.count * sizeof(*waits));
	struct slow_sample *slow = arena_alloc(reading->arena, contents->slow_exits.count * sizeof(*slow));
	struct fields fields = { reading, vm_fields, .array = "vms" };

	reader->summary = summary;
	reader->listed.count = reader->named.count = 0;
	catalog_reset(&reader->catalog);
	catalog_reset(&reader->by_name);
	keymap_reset(&reader->vcpus);
	FOR_EACH_OBJECT(fields, contents->vms)
		read_vm(reader, &fields);
	reader->described_vms = reader->catalog.vms.count;

	fields = (struct fields){ reading, cell_fields, .array = "cells" };
	FOR_EACH_OBJECT(fields, contents->cells) {
		size_t at = summary->cell_count++;

		cells[at] = read_cell(reader, &fields, at ? cells[at - 1].reason + 1 : 0);
	}
	fields = (struct fields){ reading, wait_fields, .array = "waits" };
	FOR_EACH_OBJECT(fields, contents->waits)
		waits[summary->wait_count++] = read_wait(reader, &fields);
	fields = (struct fields){ reading, slow_fields, .array = "slow_exits" };
	FOR_EACH_OBJECT(fields, contents->slow_exits)
		slow[summary->slow_sample_count++] = read_slow_sample(reader, &fields);

	summary->cells = cells;
	summary->waits = waits;
	summary->slow_samples = slow;
	catalog_copy_to(&reader->catalog, summary, reading->arena);
}

void contents_reader_release(struct contents_reader *reader)
{
	catalog_release(&reader->catalog);
	catalog_release(&reader->by_name);
	keymap_release(&reader->vcpus);
	free(reader->listed.items);
	free(reader->named.items);
}
