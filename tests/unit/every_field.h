/*
 * every_field.h: a summary in which every field has a value of its own, and a text that shows all of them.
 *
 * Both walk the tables of measures, classes, kinds of event and kinds of wait, so a row that is added to one
 * of those is tested wherever this summary is sent.
 */
#pragma once

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/times.h"
#include "common/model/summary.h"

/* When one of these fails, a field was added: give it a value below, and show it in summary_text. */
_Static_assert(sizeof(struct summary) == 192, "a summary has a field that is not tested");
_Static_assert(sizeof(struct vm) == 56, "a VM has a field that is not tested");
_Static_assert(sizeof(struct cell) == 112, "a cell has a field that is not tested");
_Static_assert(sizeof(struct reason) == 32, "a reason has a field that is not tested");
_Static_assert(sizeof(struct wait) == 32, "a wait has a field that is not tested");
_Static_assert(sizeof(struct slow_sample) == 120, "a slow sample has a field that is not tested");

#define EVERY_FIELD_VMS 4

/* The values count up from `*next`, which is left at the highest. The set's last may be a measured 0. */
static inline struct measures distinct_measures(uint64_t set, bool last_is_zero, uint64_t *next,
						struct arena *arena)
{
	struct measure_sums sums = { 0 };

	FOR_EACH_MEASURE(id, set)
		measure_sums_add(&sums, id, last_is_zero && set >> id == 1 ? 0 : ++*next);
	return measures_of_sums(&sums, arena);
}

/* Two entries of one VM that differ only in labels, a VM that measured little, and one that has no id. */
static inline const struct vm *every_kind_of_vm(uint64_t *next, struct arena *arena)
{
	static const struct label first[] = { { "name", "wéb \"1\"" }, { "project", "alpha" } };
	static const struct label second[] = { { "project", "beta" } };
	struct vm vms[EVERY_FIELD_VMS] = {
		{ "web", "id-1", 0, { first, 2 }, distinct_measures(MEASURES_OF_VM, false, next, arena) },
		{ "web", "id-1", 0, { second, 1 }, distinct_measures(MEASURES_OF_VM, true, next, arena) },
		{ "db", "id-2",
		  .measures = distinct_measures(MEASURE_BIT(MEASURE_PRESENT_NS), false, next, arena) },
		{ "db", "", 77, .measures = distinct_measures(MEASURES_OF_VM_TIMES, false, next, arena) },
	};

	((u128 *)vms[3].measures.values)[MEASURE_VCPU_NS] += (u128)1 << 70;
	return arena_copy(arena, vms, sizeof(vms));
}

/* One reason in every class, a stop, and one of every other kind of event. */
static inline void every_kind_of_reason(struct summary *summary, struct arena *arena)
{
	struct reason *reasons = ARENA_NEW(arena, struct reason, CLASS_COUNT + EVENT_KIND_COUNT),
		      *reason = reasons;

	for (enum reason_class class = CLASS_UNSTATED; class < CLASS_COUNT; class ++)
		*reason++ = (struct reason){ 32, "MSR_WRITE", EVENT_VMEXIT, ISA_VMX, class };
	*reason++ = (struct reason){ CODE_STOPPED, STOPPED_NAME, EVENT_VMEXIT, ISA_SVM };
	for (enum event_kind event = EVENT_VMEXIT + 1; event < EVENT_KIND_COUNT; event++)
		*reason++ =
			(struct reason){ 100 + event, reason_plain_name(event, 100 + event, arena), event };
	summary->reasons = reasons;
	summary->reason_count = reason - reasons;
}

/* In turn a cell has all measures, none, all with a measured 0, and only the first. */
static inline struct cell distinct_cell(uint32_t index, uint64_t *next, struct arena *arena)
{
	const uint64_t sets[] = { MEASURES_OF_CELL, 0, MEASURES_OF_CELL,
				  MEASURES_OF_CELL & -MEASURES_OF_CELL };
	struct cell cell = { .reason = index,
			     .vm = index / 2 % EVERY_FIELD_VMS,
			     .vcpu = (int32_t)(index % 3) - 1 };
	struct stats stats = { 0 };

	for (uint64_t count = 1; count <= 3; count++) {
		uint64_t value_ns = ++*next * 100 * count;
		uint16_t bucket = bucket_of(value_ns);

		stats_merge(&stats, &(struct moments){ (u128)value_ns * count, count, value_ns, value_ns },
			    &(struct histogram){ &bucket, &count, 1 }, arena);
	}
	cell.moments = stats.moments;
	cell.histogram = stats_histogram(&stats, arena);
	cell.measures = distinct_measures(sets[index % 4], index % 4 == 2, next, arena);
	return cell;
}

static inline void every_kind_of_slow_sample(struct summary *summary, uint64_t *next, struct arena *arena)
{
	const struct slow_sample samples[] = {
		{ 5 * NS_PER_MS + summary->sequence,
		  7 * NS_PER_S,
		  { 30, "IO_INSTRUCTION", EVENT_VMEXIT, ISA_VMX, CLASS_CLOCK },
		  { CODE_ACCESS(0x608, 0), "0x608:PIN", EVENT_IOPORT },
		  distinct_measures(MEASURES_OF_CELL, true, next, arena),
		  "backup-agent",
		  "do_swap_page;handle_mm_fault",
		  1,
		  3 },
		{ 9 * NS_PER_MS,
		  2 * NS_PER_MS,
		  { 6, "KVM_EXIT_MMIO", EVENT_USERSPACE },
		  .holder = "",
		  .stack = "",
		  .vm = 3,
		  .vcpu = VCPU_NONE },
	};

	summary->slow_samples = arena_copy(arena, samples, sizeof(samples));
	summary->slow_sample_count = ARRAY_SIZE(samples);
}

/* Ten seconds of host hv1. Summaries of different `sequence` have the same keys and different values. */
static inline struct summary every_field_summary(uint64_t start_ns, uint64_t sequence, struct arena *arena)
{
	static const struct label labels[] = { { "cpu", "gen3" }, { "kernel", "6.12.9" }, { "rack", "é" } };
	struct summary summary = { "hv1",
				   "prod",
				   { labels, ARRAY_SIZE(labels) },
				   .run = UINT64_C(0xf123456789abcdef),
				   .sequence = sequence,
				   .start_ns = start_ns,
				   .length_ns = 10 * NS_PER_S,
				   .measured_ns = 9 * NS_PER_S + sequence,
				   .lost_events = 11 + sequence,
				   .unpaired = 23 + sequence,
				   .events = (1u << EVENT_KIND_COUNT) - 1,
				   .vm_count = EVERY_FIELD_VMS,
				   .wait_count = 2 * WAIT_KIND_COUNT };
	struct wait *waits = ARENA_NEW(arena, struct wait, summary.wait_count);
	uint64_t next = 1000 * (sequence + 1);
	struct cell *cells;

	summary.vms = every_kind_of_vm(&next, arena);
	every_kind_of_reason(&summary, arena);
	summary.cell_count = summary.reason_count;
	summary.cells = cells = ARENA_NEW(arena, struct cell, summary.cell_count);
	for (uint32_t i = 0; i < summary.cell_count; i++)
		cells[i] = distinct_cell(i, &next, arena);
	for (uint32_t i = 0; i < summary.wait_count; i++)
		waits[i] = (struct wait){ ((u128)(i == 1) << 66) + ++next,
					  i / 2 == WAIT_OTHER ? "" : arena_printf(arena, "thing %u", i / 4),
					  i % EVERY_FIELD_VMS, i / 2 };
	summary.waits = waits;
	every_kind_of_slow_sample(&summary, &next, arena);
	return summary;
}

static inline const char *wide_text(u128 number, struct arena *arena)
{
	char digits[TEXT_U128_BYTES];

	return arena_strdup(arena, text_from_u128(digits, number));
}

static inline const char *measures_text(const struct measures *measures, struct arena *arena)
{
	const char *text = "";

	FOR_EACH_MEASURE(id, measures->measured)
		text = arena_printf(arena, "%s %s=%s", text, measure_table[id].name,
				    wide_text(measures_get(measures, id), arena));
	return text;
}

static inline const char *label_list_text(const struct labels *labels, struct arena *arena)
{
	const char *text = "";

	for (size_t i = 0; i < labels->count; i++)
		text = arena_printf(arena, "%s %s=%s", text, labels->items[i].key, labels->items[i].value);
	return text;
}

static inline const char *vm_keys_text(const struct vm *vm, struct arena *arena)
{
	return arena_printf(arena, "[%s/%s/%u%s]", vm->name, vm->id, vm->pid,
			    label_list_text(&vm->labels, arena));
}

static inline const char *reason_keys_text(const struct reason *reason, struct arena *arena)
{
	return !reason->name ? "[]"
			     : arena_printf(arena, "[%d/%d/%" PRIu64 "/%s/%d]", reason->event, reason->isa,
					    reason->code, reason->name, reason->stated_class);
}

static inline const char *whole_cell_text(const struct summary *summary, const struct cell *cell,
					  struct arena *arena)
{
	const struct moments *moments = &cell->moments;
	const char *text = arena_printf(arena, "cell %s %s %d: %" PRIu64 " %s %" PRIu64 " %" PRIu64 " %.8g%s",
					vm_keys_text(&summary->vms[cell->vm], arena),
					reason_keys_text(&summary->reasons[cell->reason], arena), cell->vcpu,
					moments->count, wide_text(moments->total_ns, arena), moments->min_ns,
					moments->max_ns, moments->m2, measures_text(&cell->measures, arena));

	for (uint32_t i = 0; i < cell->histogram.length; i++)
		text = arena_printf(arena, "%s %u:%" PRIu64, text, cell->histogram.buckets[i],
				    cell->histogram.counts[i]);
	return text;
}

static inline int compare_lines(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Every field, in sorted lines, so that it does not depend on the order of VMs, reasons, cells or waits. */
static inline const char *summary_text(const struct summary *summary, struct arena *arena)
{
	struct strings lines = strings_of(
		arena_printf(arena,
			     "head %s %s%s: %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %s %" PRIu64
			     " %" PRIu64 " %x",
			     summary->host, summary->host_group, label_list_text(&summary->labels, arena),
			     summary->run, summary->sequence, summary->start_ns, summary->length_ns,
			     wide_text(summary->measured_ns, arena), summary->lost_events, summary->unpaired,
			     summary->events),
		arena);

	for (size_t i = 0; i < summary->vm_count; i++)
		strings_add(&lines,
			    arena_printf(arena, "vm %s:%s", vm_keys_text(&summary->vms[i], arena),
					 measures_text(&summary->vms[i].measures, arena)),
			    arena);
	for (size_t i = 0; i < summary->cell_count; i++)
		strings_add(&lines, whole_cell_text(summary, &summary->cells[i], arena), arena);
	for (size_t i = 0; i < summary->wait_count; i++) {
		const struct wait *wait = &summary->waits[i];

		strings_add(&lines,
			    arena_printf(arena, "wait %s %d %s: %s",
					 vm_keys_text(&summary->vms[wait->vm], arena), wait->kind, wait->name,
					 wide_text(wait->time_ns, arena)),
			    arena);
	}
	for (size_t i = 0; i < summary->slow_sample_count; i++) {
		const struct slow_sample *slow = &summary->slow_samples[i];

		strings_add(&lines,
			    arena_printf(arena, "slow %s %d %s %s: %" PRIu64 " %" PRIu64 "%s %s %s",
					 vm_keys_text(&summary->vms[slow->vm], arena), slow->vcpu,
					 reason_keys_text(&slow->reason, arena),
					 reason_keys_text(&slow->access, arena), slow->end_offset_ns,
					 slow->duration_ns, measures_text(&slow->measures, arena),
					 slow->holder, slow->stack),
			    arena);
	}
	qsort(lines.items, lines.count, sizeof(*lines.items), compare_lines);
	return text_join(arena, &lines, "\n");
}
