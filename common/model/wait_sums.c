/* wait_sums.c: the merge of waits. */
#include "common/model/wait_sums.h"

#include <stdlib.h>
#include <string.h>

static uint32_t look_up(struct wait_sums *sums, uint32_t vm, const struct wait *wait)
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
	return number;
}

static uint32_t find(struct wait_sums *sums, uint32_t vm, const struct wait *wait)
{
	struct first_waits *first;
	uint32_t number;

	while (sums->firsts.count <= vm)
		VECTOR_PUSH(&sums->firsts)->count = 0;
	first = &sums->firsts.items[vm];
	for (unsigned i = 0; i < first->count; i++)
		if (first->kinds[i] == wait->kind &&
		    !strcmp(sums->list.items[first->numbers[i]].name, wait->name))
			return first->numbers[i];
	number = look_up(sums, vm, wait);
	if (first->count < WAIT_SUMS_KEPT_FIRST) {
		first->kinds[first->count] = wait->kind;
		first->numbers[first->count++] = number;
	}
	return number;
}

uint32_t wait_sums_add(struct wait_sums *sums, uint32_t vm, const struct wait *wait)
{
	uint32_t number = find(sums, vm, wait);

	sums->list.items[number].time_ns += wait->time_ns;
	return number;
}

void wait_sums_reset(struct wait_sums *sums)
{
	keymap_reset(&sums->numbers);
	sums->list.count = sums->firsts.count = 0;
}

void wait_sums_release(struct wait_sums *sums)
{
	keymap_release(&sums->numbers);
	free(sums->list.items);
	free(sums->firsts.items);
	free(sums->key.items);
}
