/* store_fixture.h: stores in temporary folders, and random summaries to put into them. */
#pragma once

#include <stdlib.h>

#include "aggregator/store/backend.h"
#include "aggregator/store/jsonl/line.h"
#include "common/model/summary_check.h"
#include "tests/unit/unit.h"

static struct error err;

struct scratch {
	char folder[64];
	struct store *store;
};

static inline struct scratch scratch_open(void)
{
	struct scratch scratch = { "/tmp/kvmstat-store-XXXXXX" };

	assert_non_null(mkdtemp(scratch.folder));
	assert_ok(store_open(&scratch.store, &(struct store_config){ scratch.folder }, STORE_CREATE, &err));
	return scratch;
}

static inline void scratch_close(struct scratch *scratch)
{
	store_close(scratch->store);
	remove_tree(scratch->folder);
}

static inline int write_line(void *out, const struct summary *summary, const struct provenance *provenance,
			     struct error *why)
{
	line_write(out, summary, provenance);
	return 0;
}

/* Exports the whole store as JSON Lines, and feeds those to the tokenizer. */
static inline void export_into(struct store *store, struct json_tokenizer *tokenizer)
{
	size_t size_bytes;
	char *text;
	FILE *out = open_memstream(&text, &size_bytes);

	assert_ok(store_export(store, &(struct selection){ 0 }, 0, UINT64_MAX, write_line, out, &err));
	fclose(out);
	assert_ok(json_tokenizer_feed(tokenizer, text, size_bytes, &err));
	assert_ok(json_tokenizer_finish(tokenizer, &err));
	free(text);
}

/* A number of any size up to `max_bits`, so that every width is met. */
static inline uint64_t random_sized(uint64_t *seed, unsigned max_bits)
{
	return random_next(seed) >> (63 - random_below(seed, max_bits));
}

static inline struct cell random_cell(uint64_t *seed, unsigned value_bits, unsigned count_bits,
				      struct arena *arena)
{
	struct stats stats = { 0 };
	uint64_t value_ns = random_sized(seed, value_bits), count = random_sized(seed, count_bits) + 1;

	for (uint64_t left = random_below(seed, 14) + 1; left; left--) {
		uint16_t bucket = bucket_of(value_ns);
		struct moments equal = { (u128)value_ns * count, count, value_ns, value_ns };

		stats_merge(&stats, &equal, &(struct histogram){ &bucket, &count, 1 }, arena);
		/* Mostly the next bucket with a like count, as in real data; else anything. */
		value_ns = random_below(seed, 4) ? value_ns + value_ns / 9 : random_sized(seed, value_bits);
		count = random_below(seed, 4) ? count - count / 7 : random_sized(seed, count_bits) + 1;
	}
	return (struct cell){ stats.moments, stats_histogram(&stats, arena), .vcpu = VCPU_NONE };
}

/* Gives the summary random VMs and cells. */
static inline void random_contents(struct summary *summary, uint64_t *seed, unsigned value_bits,
				   unsigned count_bits, struct arena *arena)
{
	static const struct reason reasons[] = {
		{ 12, "HLT", EVENT_VMEXIT, ISA_VMX },
		{ 32, "MSR_WRITE", EVENT_VMEXIT, ISA_VMX },
		{ 32, "32", EVENT_VMEXIT, ISA_VMX },
		{ 123, "io", EVENT_VMEXIT, ISA_SVM },
		{ CODE_ACCESS(0xcf8, 1), "0xcf8:POUT", EVENT_IOPORT },
	};
	static const struct vm known[] = {
		{ "web", "id-1" }, { "web", "", 41 }, { "web", "", 42 }, { "d\"b", "id-2" }
	};
	size_t first = random_below(seed, 2);
	struct vm *vms = arena_copy(arena, known + first, (ARRAY_SIZE(known) - first) * sizeof(*vms));
	struct cell *cells;

	summary->events = 1u << EVENT_VMEXIT | 1u << EVENT_IOPORT;
	summary->measured_ns =
		summary->length_ns - random_below(seed, 2) * random_below(seed, summary->length_ns);
	summary->lost_events = random_below(seed, 3);
	summary->unpaired = random_below(seed, 3);
	summary->reasons = reasons;
	summary->reason_count = ARRAY_SIZE(reasons);
	summary->vms = vms;
	summary->vm_count = 1 + random_below(seed, 3);
	for (struct vm *vm = vms; vm < vms + summary->vm_count; vm++) {
		u128 present_ns = summary->measured_ns >> random_below(seed, 2);
		u128 vcpu_ns = present_ns * random_below(seed, 3) + random_below(seed, 2);
		u128 times_ns[VM_TIME_COUNT] = { present_ns, vcpu_ns, vcpu_ns >> random_below(seed, 2) };

		times_ns[MEASURE_RUNQ_NS] = random_below(seed, times_ns[MEASURE_WATCHED_NS] + 1);
		times_ns[MEASURE_HOST_CPU_NS] = random_below(seed, times_ns[MEASURE_WATCHED_NS] + 1);
		vm->measures = measures_of_vm_times(times_ns, arena);
	}
	summary->cell_count = random_below(seed, 8);
	summary->cells = cells = ARENA_NEW(arena, struct cell, summary->cell_count);
	for (struct cell *cell = cells; cell < cells + summary->cell_count; cell++) {
		*cell = random_cell(seed, value_bits, count_bits, arena);
		cell->reason = random_below(seed, summary->reason_count);
		cell->vm = random_below(seed, summary->vm_count);
		cell->vcpu = (int32_t)random_below(seed, 3) - 1;
	}
	assert_ok(summary_check(summary, &err));
}
