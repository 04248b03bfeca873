/* stack_names.c: a cache from the key of a stack to the names of its functions. */
#include "agent/engines/bpf/stack_names.h"

#include <bpf/bpf.h>
#include <stdlib.h>

#include "agent/engines/bpf/layout.h"
#include "agent/engines/bpf/symbols.h"
#include "common/base/keymap.h"

struct stack_names {
	int stacks_fd;
	struct symbols *symbols; /* or NULL */
	struct keymap keys;
	VECTOR(const char *) texts;
	struct arena arena;
};

struct stack_names *stack_names_new(int stacks_fd)
{
	struct stack_names *names = xcalloc(1, sizeof(*names));
	struct error unnamed;

	names->stacks_fd = stacks_fd;
	symbols_new(&names->symbols, &unnamed);
	return names;
}

void stack_names_free(struct stack_names *names)
{
	if (!names)
		return;
	symbols_free(names->symbols);
	keymap_release(&names->keys);
	free(names->texts.items);
	arena_release(&names->arena);
	free(names);
}

bool stack_names_work(const struct stack_names *names)
{
	return names->symbols != NULL;
}

const char *stack_names_get(struct stack_names *names, uint64_t key)
{
	uint32_t index = keymap_find(&names->keys, &key, sizeof(key));
	struct stack stack;

	if (index != KEYMAP_NONE)
		return names->texts.items[index];
	if (!names->symbols || bpf_map_lookup_elem(names->stacks_fd, &key, &stack) < 0)
		return "";
	if (names->texts.count == STACK_COUNT) {
		keymap_reset(&names->keys);
		arena_reset(&names->arena);
		names->texts.count = 0;
	}
	keymap_add(&names->keys, &key, sizeof(key));
	return *VECTOR_PUSH(&names->texts) =
		       symbols_stack(names->symbols, stack.frames, STACK_FRAMES, &names->arena);
}
