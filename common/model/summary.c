/* summary.c: labels, and copies of summaries. */
#include "common/model/summary.h"

#include <string.h>

#include "common/base/text.h"

const char *const wait_kind_names[WAIT_KIND_COUNT] = { "other", "process", "vm",    "own_threads",
						       "quota", "sleep",   "device" };

const struct strings agent_label_keys = { (const char *[]){ "kernel", "cpu", "microcode", "isa", "engine" },
					  5 };

const char *labels_get(const struct labels *labels, const char *key)
{
	for (size_t i = 0; i < labels->count; i++)
		if (!strcmp(labels->items[i].key, key))
			return labels->items[i].value;
	return NULL;
}

void labels_set(struct labels *labels, const char *key, const char *value, struct arena *arena)
{
	struct label *items = ARENA_NEW(arena, struct label, labels->count + 1);
	size_t from = 0, count = 0;

	while (from < labels->count && strcmp(labels->items[from].key, key) < 0)
		items[count++] = labels->items[from++];
	items[count++] = (struct label){ key, value };
	for (; from < labels->count; from++)
		if (strcmp(labels->items[from].key, key))
			items[count++] = labels->items[from];
	*labels = (struct labels){ items, count };
}

bool labels_equal(const struct labels *a, const struct labels *b)
{
	for (size_t i = 0; i < a->count && a->count == b->count; i++)
		if (strcmp(a->items[i].key, b->items[i].key) || strcmp(a->items[i].value, b->items[i].value))
			return false;
	return a->count == b->count;
}

int labels_compare(const struct labels *a, const struct labels *b)
{
	int order = COMPARE(a->count, b->count);

	for (size_t i = 0; i < a->count && !order; i++)
		order = strcmp(a->items[i].key, b->items[i].key)
				?: strcmp(a->items[i].value, b->items[i].value);
	return order;
}

const char *labels_changes(const struct labels *old, const struct labels *now, struct arena *arena)
{
	struct strings changes = { 0 };

	for (const struct label *label = now->items; label < END_OF(now); label++)
		if (!labels_get(old, label->key) || strcmp(label->value, labels_get(old, label->key)))
			strings_add(&changes,
				    arena_printf(arena, "%s from %s to %s", label->key,
						 labels_get(old, label->key) ?: "none", label->value),
				    arena);
	for (const struct label *label = old->items; label < END_OF(old); label++)
		if (!labels_get(now, label->key))
			strings_add(&changes,
				    arena_printf(arena, "%s from %s to none", label->key, label->value),
				    arena);
	return changes.count ? text_join(arena, &changes, ", ") : NULL;
}

struct labels labels_copy(const struct labels *labels, struct arena *arena)
{
	struct label *items = labels->count ? ARENA_NEW(arena, struct label, labels->count) : NULL;

	for (size_t i = 0; i < labels->count; i++) {
		items[i].key = arena_strdup(arena, labels->items[i].key);
		items[i].value = arena_strdup(arena, labels->items[i].value);
	}
	return (struct labels){ items, labels->count };
}

static const struct wait *copy_waits(const struct summary *summary, struct arena *arena)
{
	struct wait *waits = arena_copy(arena, summary->waits, summary->wait_count * sizeof(*waits));

	for (size_t i = 0; i < summary->wait_count; i++)
		waits[i].name = arena_strdup(arena, waits[i].name);
	return waits;
}

static const struct slow_sample *copy_slow_samples(const struct summary *summary, struct arena *arena)
{
	struct slow_sample *samples =
		arena_copy(arena, summary->slow_samples, summary->slow_sample_count * sizeof(*samples));

	for (struct slow_sample *slow = samples; slow < samples + summary->slow_sample_count; slow++) {
		slow->reason.name = arena_strdup(arena, slow->reason.name);
		slow->access.name = arena_strdup(arena, slow->access.name);
		slow->measures = measures_copy(&slow->measures, arena);
		slow->holder = arena_strdup(arena, slow->holder);
		slow->stack = arena_strdup(arena, slow->stack);
	}
	return samples;
}

struct summary *summary_copy(const struct summary *summary, struct arena *arena)
{
	struct summary *copy = arena_copy(arena, summary, sizeof(*copy));
	struct reason *reasons =
		arena_copy(arena, summary->reasons, summary->reason_count * sizeof(*reasons));
	struct vm *vms = arena_copy(arena, summary->vms, summary->vm_count * sizeof(*vms));
	struct cell *cells = arena_copy(arena, summary->cells, summary->cell_count * sizeof(*cells));

	for (size_t i = 0; i < summary->reason_count; i++)
		reasons[i].name = arena_strdup(arena, reasons[i].name);
	for (size_t i = 0; i < summary->vm_count; i++) {
		vms[i].name = arena_strdup(arena, vms[i].name);
		vms[i].id = arena_strdup(arena, vms[i].id);
		vms[i].labels = labels_copy(&vms[i].labels, arena);
		vms[i].measures = measures_copy(&vms[i].measures, arena);
	}
	for (size_t i = 0; i < summary->cell_count; i++) {
		struct histogram *histogram = &cells[i].histogram;

		histogram->buckets =
			arena_copy(arena, histogram->buckets, histogram->length * sizeof(uint16_t));
		histogram->counts =
			arena_copy(arena, histogram->counts, histogram->length * sizeof(uint64_t));
		cells[i].measures = measures_copy(&cells[i].measures, arena);
	}
	copy->host = arena_strdup(arena, summary->host);
	copy->host_group = arena_strdup(arena, summary->host_group);
	copy->labels = labels_copy(&summary->labels, arena);
	copy->reasons = reasons;
	copy->vms = vms;
	copy->cells = cells;
	copy->waits = copy_waits(summary, arena);
	copy->slow_samples = copy_slow_samples(summary, arena);
	return copy;
}

size_t summary_unpacked_histogram_bytes(const struct summary *summary)
{
	size_t buckets = 0;

	for (size_t i = 0; i < summary->cell_count; i++) {
		const struct histogram *histogram = &summary->cells[i].histogram;

		if (histogram->length)
			buckets += histogram->buckets[histogram->length - 1] - histogram->buckets[0] + 1;
	}
	return buckets * sizeof(uint64_t);
}
