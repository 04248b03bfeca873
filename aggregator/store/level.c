/* level.c: the names of the levels, and the labels that outlive the merging of hosts. */
#include "aggregator/store/level.h"

#include <string.h>

const char *const detail_names[DETAIL_COUNT] = { "vm", "host", "group" };
const char *const period_names[PERIOD_COUNT] = { "quantum", "minute", "hour", "day" };

static const char *const group_label_keys[] = { "cpu", "kernel" };

bool level_keeps_group_label(const char *key, size_t length)
{
	for (size_t i = 0; i < ARRAY_SIZE(group_label_keys); i++)
		if (strlen(group_label_keys[i]) == length && !memcmp(group_label_keys[i], key, length))
			return true;
	return false;
}

struct labels level_group_labels(const struct labels *labels, struct arena *arena)
{
	struct label *kept = ARENA_NEW(arena, struct label, ARRAY_SIZE(group_label_keys));
	size_t count = 0;

	for (size_t i = 0; i < labels->count; i++)
		if (level_keeps_group_label(labels->items[i].key, strlen(labels->items[i].key)))
			kept[count++] = labels->items[i];
	return (struct labels){ kept, count };
}
