/* reason_index.c: a number and a name for each distinct reason. */
#include "common/model/reason_index.h"

#include <stdlib.h>

uint32_t reason_index_add(struct reason_index *index, const struct reason *reason, unsigned variant)
{
	const uint64_t key[] = { reason_key(reason), variant };
	uint32_t number = keymap_add(&index->numbers, key, sizeof(key));
	bool is_new = number == index->reasons.count;
	struct reason *known;

	if (is_new)
		*VECTOR_PUSH(&index->reasons) = *reason;
	known = &index->reasons.items[number];
	if (is_new || reason_better_name(known->name, reason->name) != known->name)
		known->name = arena_strdup(&index->arena, reason->name);
	return number;
}

void reason_index_release(struct reason_index *index)
{
	free(index->reasons.items);
	keymap_release(&index->numbers);
	arena_release(&index->arena);
}
