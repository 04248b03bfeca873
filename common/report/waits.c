/* waits.c: the rows of a report by wait, which hold what VMs waited for in the place of their exits. */
#include <string.h>

#include "common/model/summary_check.h"
#include "common/report/grouper.h"

static uint32_t find_topic(struct grouper *grouper, const struct wait *wait)
{
	const char *name = grouper->by & BY_WAIT ? wait->name : "";
	size_t length = strnlen(name, SUMMARY_MAX_TEXT_BYTES);
	struct arena *arena = &grouper->report->arena;
	char key[1 + SUMMARY_MAX_TEXT_BYTES];
	uint32_t number;

	key[0] = (char)wait->kind;
	memcpy(key + 1, name, length);
	number = keymap_add(&grouper->wait_numbers, key, 1 + length);
	if (number == grouper->topics.count) {
		const struct wait named = { .kind = wait->kind, .name = arena_strdup(arena, name) };

		*VECTOR_PUSH(&grouper->topics) =
			(struct topic){ .is_idle = true, .wait = arena_copy(arena, &named, sizeof(named)) };
	}
	return number;
}

void grouper_add_waits(struct grouper *grouper)
{
	const struct summary *summary = grouper->summary;

	for (const struct wait *wait = summary->waits; wait < summary->waits + summary->wait_count; wait++) {
		uint32_t scope = grouper->scope_of_vm.items[wait->vm];
		struct moments *moments;

		if (scope == SKIPPED || !wait->time_ns)
			continue;
		moments = &grouper_find_row(grouper, (struct row_key){ scope, find_topic(grouper, wait) })
				   ->stats.moments;
		/* Moments merge only if they have a sample. No column shows it. */
		moments->count = 1;
		moments->total_ns += wait->time_ns;
		grouper->report->has_device_waits |= wait->kind == WAIT_DEVICE;
	}
}
