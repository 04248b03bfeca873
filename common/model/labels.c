/* labels.c: looks up, sets, compares and copies labels. */
#include "common/model/labels.h"

#include <string.h>

#include "common/base/text.h"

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
	return !labels_compare(a, b);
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
