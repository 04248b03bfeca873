/* rollup.c: the merge of summaries, cell by cell. */
#include "common/model/rollup.h"

#include <stdlib.h>
#include <string.h>

#include "common/model/catalog.h"
#include "common/model/fold.h"
#include "common/model/wait_sums.h"

/* So many bytes of names and labels count as one entry towards the limits of rollup.h. */
#define TEXT_BYTES_OF_ENTRY 256

struct slot_key {
	uint32_t reason, vm;
	int32_t vcpu;
};

struct slot {
	struct slot_key key;
	struct stats stats;
	struct measures measures;
};

struct rollup {
	struct summary result;
	bool keep_vms;
	bool is_copy; /* `result` is the one summary that was added, which was too large to merge */
	uint64_t end_ns;
	/* Of the summaries that were added. */
	struct source_sizes {
		size_t all_entries, most_entries, most_reasons, most_waits;
	} sources;
	struct arena arena;
	struct catalog catalog;
	struct keymap slot_numbers;
	VECTOR(struct slot) slots;
	struct wait_sums waits;
	/* From the indexes of the summary that is being added to our own. */
	VECTOR(uint32_t) own_reasons, own_vms;
};

struct rollup *rollup_new(void)
{
	return xcalloc(1, sizeof(struct rollup));
}

void rollup_free(struct rollup *rollup)
{
	if (!rollup)
		return;
	arena_release(&rollup->arena);
	catalog_release(&rollup->catalog);
	keymap_release(&rollup->slot_numbers);
	free(rollup->slots.items);
	wait_sums_release(&rollup->waits);
	free(rollup->own_reasons.items);
	free(rollup->own_vms.items);
	free(rollup);
}

void rollup_start(struct rollup *rollup, const struct summary *like, bool keep_vms)
{
	rollup->result = (struct summary){ .host = like->host,
					   .host_group = like->host_group,
					   .labels = like->labels,
					   .events = like->events,
					   .start_ns = UINT64_MAX };
	rollup->keep_vms = keep_vms;
	rollup->is_copy = false;
	rollup->end_ns = 0;
	rollup->sources = (struct source_sizes){ 0 };
	arena_reset(&rollup->arena);
	catalog_reset(&rollup->catalog);
	keymap_reset(&rollup->slot_numbers);
	rollup->slots.count = 0;
	wait_sums_reset(&rollup->waits);
	if (!keep_vms)
		catalog_vm(&rollup->catalog, &(struct vm){ .name = "", .id = "" });
}

static size_t entries_of(const struct summary *summary)
{
	return summary->cell_count + summary->vm_count + summary->reason_count + summary->wait_count;
}

static size_t own_entries(const struct rollup *rollup)
{
	const struct catalog *catalog = &rollup->catalog;
	size_t text_bytes = catalog->vm_numbers.arena.allocated_bytes +
			    catalog->reason_numbers.arena.allocated_bytes +
			    rollup->waits.numbers.arena.allocated_bytes;

	return rollup->slots.count + catalog->vms.count + catalog->reasons.count + rollup->waits.list.count +
	       text_bytes / TEXT_BYTES_OF_ENTRY;
}

static bool fits(const struct rollup *rollup, const struct summary *summary)
{
	size_t room_bytes = ROLLUP_MAX_BYTES - MIN(ROLLUP_MAX_BYTES, rollup->arena.allocated_bytes);

	return own_entries(rollup) + entries_of(summary) <= ROLLUP_MAX_ENTRIES &&
	       (summary->cell_count * BUCKET_COUNT * sizeof(uint64_t) <= room_bytes ||
		summary_unpacked_histogram_bytes(summary) <= room_bytes);
}

bool rollup_has_room(const struct rollup *rollup, const struct summary *summary)
{
	size_t own = own_entries(rollup), added = entries_of(summary);
	size_t largest = MAX(rollup->sources.most_entries, added);

	if (!rollup->sources.all_entries)
		return true;
	if (rollup->keep_vms && own > MAX(ROLLUP_USUAL_ENTRIES, largest + largest / 2))
		return false;
	return !rollup->is_copy && fits(rollup, summary) &&
	       rollup->sources.all_entries + added <= ROLLUP_MAX_TAKEN_ENTRIES;
}

static void note_sizes(struct source_sizes *sources, const struct summary *summary)
{
	size_t reasons = 0;

	sources->all_entries += entries_of(summary);
	sources->most_entries = MAX(sources->most_entries, entries_of(summary));
	/* The remainders of an earlier fold are not counted, or each fold would keep more than the last. */
	for (size_t i = 0; summary->reason_count > ROLLUP_KEPT_REASONS && i < summary->reason_count; i++)
		reasons += summary->reasons[i].code != CODE_OTHER;
	sources->most_reasons = MAX(sources->most_reasons, reasons);
	sources->most_waits = MAX(sources->most_waits, summary->wait_count);
}

static void add_vms(struct rollup *rollup, const struct summary *summary)
{
	VECTOR_RESERVE(&rollup->own_vms, summary->vm_count);
	for (size_t i = 0; i < summary->vm_count; i++) {
		const struct vm *vm = &summary->vms[i];

		rollup->own_vms.items[i] = rollup->keep_vms ? catalog_merge_vm(&rollup->catalog, vm) : 0;
		if (!rollup->keep_vms)
			measures_merge(&rollup->catalog.vms.items[0].measures, &vm->measures, &rollup->arena);
	}
	for (size_t i = 0; i < summary->wait_count; i++)
		wait_sums_add(&rollup->waits, rollup->own_vms.items[summary->waits[i].vm],
			      &summary->waits[i]);
}

/* Summaries list their cells in much the same order, so `guess` mostly spares the hash. */
static uint32_t find_slot(struct rollup *rollup, struct slot_key key, uint32_t guess)
{
	uint32_t number;

	if (guess < rollup->slots.count && !memcmp(&rollup->slots.items[guess].key, &key, sizeof(key)))
		return guess;
	number = keymap_add(&rollup->slot_numbers, &key, sizeof(key));
	if (number == rollup->slots.count)
		*VECTOR_PUSH(&rollup->slots) = (struct slot){ .key = key };
	return number;
}

static void keep_copy(struct rollup *rollup, const struct summary *summary)
{
	struct summary plain = *summary;

	plain.host = rollup->result.host;
	plain.host_group = rollup->result.host_group;
	plain.labels = rollup->result.labels;
	plain.run = plain.sequence = plain.slow_sample_count = 0;
	rollup->result = *summary_copy(&plain, &rollup->arena);
	rollup->is_copy = true;
}

static uint32_t find_reason(struct rollup *rollup, const struct reason *reason, size_t guess)
{
	size_t most = ROLLUP_MAX_REASONS + (event_is_access(reason->event) ? 0 : ROLLUP_MAX_REASONS / 8);
	struct catalog *catalog = &rollup->catalog;
	struct reason other;

	if (rollup->keep_vms || catalog->reasons.count < most || catalog_has_reason(catalog, reason))
		return catalog_reason(catalog, reason, guess);
	other = fold_other_of(reason);
	return catalog_reason(catalog, &other, catalog->reasons.count - 1);
}

void rollup_add(struct rollup *rollup, const struct summary *summary)
{
	struct summary *result = &rollup->result;
	uint32_t next = 0;

	if (rollup->keep_vms && !rollup->sources.all_entries && !fits(rollup, summary))
		keep_copy(rollup, summary);
	note_sizes(&rollup->sources, summary);
	if (rollup->is_copy)
		return;
	result->start_ns = MIN(result->start_ns, summary->start_ns);
	rollup->end_ns = MAX(rollup->end_ns, summary->start_ns + summary->length_ns);
	result->measured_ns += summary->measured_ns;
	result->lost_events += summary->lost_events;
	result->unpaired += summary->unpaired;
	add_vms(rollup, summary);
	VECTOR_RESERVE(&rollup->own_reasons, summary->reason_count);
	for (size_t i = 0; i < summary->reason_count; i++)
		rollup->own_reasons.items[i] = find_reason(rollup, &summary->reasons[i], i);

	for (size_t i = 0; i < summary->cell_count; i++) {
		const struct cell *cell = &summary->cells[i];
		struct slot_key key = { rollup->own_reasons.items[cell->reason],
					rollup->own_vms.items[cell->vm],
					rollup->keep_vms ? cell->vcpu : VCPU_NONE };
		uint32_t number = find_slot(rollup, key, rollup->keep_vms ? next : key.reason);
		struct slot *slot = &rollup->slots.items[number];

		stats_merge(&slot->stats, &cell->moments, &cell->histogram, &rollup->arena);
		if (cell->measures.measured)
			measures_merge(&slot->measures, &cell->measures, &rollup->arena);
		next = number + 1;
	}
}

const struct summary *rollup_finish(struct rollup *rollup)
{
	struct summary *result = &rollup->result;
	struct cell *cells = arena_alloc(&rollup->arena, rollup->slots.count * sizeof(*cells));

	if (rollup->is_copy)
		return result;
	for (size_t i = 0; i < rollup->slots.count; i++) {
		const struct slot *slot = &rollup->slots.items[i];

		cells[i] = (struct cell){ slot->stats.moments, stats_histogram(&slot->stats, &rollup->arena),
					  slot->key.reason,    slot->key.vm,
					  slot->key.vcpu,      slot->measures };
	}
	result->length_ns = rollup->end_ns - result->start_ns;
	result->reasons = rollup->catalog.reasons.items;
	result->reason_count = rollup->catalog.reasons.count;
	result->vms = rollup->catalog.vms.items;
	result->vm_count = rollup->catalog.vms.count;
	result->cells = cells;
	result->cell_count = rollup->slots.count;
	result->waits = rollup->waits.list.items;
	result->wait_count = rollup->waits.list.count;
	if (!rollup->keep_vms) {
		fold_reasons(result, MAX(ROLLUP_KEPT_REASONS, rollup->sources.most_reasons), &rollup->arena);
		fold_waits(result, MAX(ROLLUP_KEPT_WAITS, rollup->sources.most_waits), &rollup->arena);
	}
	return result;
}
