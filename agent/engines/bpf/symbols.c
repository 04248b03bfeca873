/* symbols.c: the names of kernel addresses, and their cache. */
#include "agent/engines/bpf/symbols.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "agent/engines/bpf/callable.h"
#include "agent/engines/bpf/symbols_layout.h"
#include "common/base/keymap.h"

/* The stacks of a host have a few hundred addresses. At this many the cache starts again. */
#define CACHED_ADDRESSES 4096

extern const char symbols_object[], symbols_object_end[];

struct symbols {
	struct callable program;
	struct keymap addresses;
	VECTOR(const char *) names;
	struct arena arena;
	VECTOR(char) stack;
};

int symbols_new(struct symbols **out, struct error *err)
{
	struct callable program;
	int ret = callable_open(&program, "kvmstat_symbols", symbols_object, symbols_object_end);

	if (ret < 0)
		return error_set(err, ret, "cannot name the functions of stacks: %s; that needs Linux 5.13",
				 strerror(-ret));
	*out = xcalloc(1, sizeof(**out));
	(*out)->program = program;
	return 0;
}

void symbols_free(struct symbols *symbols)
{
	if (!symbols)
		return;
	callable_close(&symbols->program);
	keymap_release(&symbols->addresses);
	arena_release(&symbols->arena);
	free(symbols->names.items);
	free(symbols->stack.items);
	free(symbols);
}

/* Without the module, and without what compilers append, such as ".isra.0". It is "" if there is none. */
static const char *ask_kernel(struct symbols *symbols, unsigned long long return_address)
{
	struct symbol_query *query = symbols->program.globals;

	/* A call that ends its function returns to the start of the next. */
	*query = (struct symbol_query){ .address = return_address - 1 };
	if (!callable_run(&symbols->program) || isdigit((uint8_t)*query->name))
		return "";
	return arena_strndup(&symbols->arena, query->name, strcspn(query->name, " .;"));
}

static const char *name_of(struct symbols *symbols, unsigned long long address)
{
	if (symbols->names.count == CACHED_ADDRESSES) {
		keymap_reset(&symbols->addresses);
		arena_reset(&symbols->arena);
		symbols->names.count = 0;
	}
	uint32_t number = keymap_add(&symbols->addresses, &address, sizeof(address));

	if (number == symbols->names.count)
		*VECTOR_PUSH(&symbols->names) = ask_kernel(symbols, address);
	return symbols->names.items[number];
}

const char *symbols_stack(struct symbols *symbols, const unsigned long long *frames, size_t count,
			  struct arena *arena)
{
	if (!symbols)
		return "";
	symbols->stack.count = 0;
	for (size_t i = 0; i < count && frames[i]; i++) {
		const char *name = name_of(symbols, frames[i]);

		if (*name && symbols->stack.count)
			*VECTOR_PUSH(&symbols->stack) = ';';
		while (*name)
			*VECTOR_PUSH(&symbols->stack) = *name++;
	}
	return symbols->stack.count ? arena_strndup(arena, symbols->stack.items, symbols->stack.count) : "";
}
