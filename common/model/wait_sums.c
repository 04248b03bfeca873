/* wait_sums.c: the merge of waits. */
#include "common/model/wait_sums.h"

#include <stdlib.h>
#include <string.h>

uint32_t wait_sums_add(struct wait_sums *sums, uint32_t vm, const struct wait *wait)
{
	const uint32_t head[] = { vm, wait->kind };
	size_t name_bytes = strlen(wait->name);
	uint32_t number;

	VECTOR_RESERVE(&sums->key, sizeof(head) + name_bytes);
	memcpy(mempcpy(sums->key.items, head, sizeof(head)), wait->name, name_bytes);
	number = keymap_add(&sums->numbers, sums->key.items, sizeof(head) + name_bytes);
	if (number == sums->list.count) {
		const char *name = (const char *)keymap_key(&sums->numbers, number) + sizeof(head);

		*VECTOR_PUSH(&sums->list) = (struct wait){ .name = name, .vm = vm, .kind = wait->kind };
	}
	sums->list.items[number].time_ns += wait->time_ns;
	return number;
}

void wait_sums_reset(struct wait_sums *sums)
{
	keymap_reset(&sums->numbers);
	sums->list.count = 0;
}

void wait_sums_release(struct wait_sums *sums)
{
	keymap_release(&sums->numbers);
	free(sums->list.items);
	free(sums->key.items);
}
