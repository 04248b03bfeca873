/* setups.c: numbers the distinct setups of hosts, and prints their legend. */
#include "aggregator/queries/setups.h"

#include "common/base/keymap.h"
#include "common/base/text.h"

#define WIDTH 100
#define INDENT 11

static struct strings facts_of(const struct host *host, struct arena *arena)
{
	const struct label status[] = { { "version", host->status.version }, { "key", host->status.key_id } };
	struct strings facts = { 0 };

	for (const struct label *fact = status; fact < status + ARRAY_SIZE(status); fact++)
		if (fact->value && *fact->value)
			strings_add(&facts, arena_printf(arena, "%s %s", fact->key, fact->value), arena);
	for (size_t i = 0; i < host->labels.count; i++) {
		const struct label *label = &host->labels.items[i];

		strings_add(&facts, arena_printf(arena, "%s=%s", label->key, label->value), arena);
	}
	for (size_t i = 0; i < facts.count; i++)
		facts.items[i] = text_printable(arena, facts.items[i]);
	return facts;
}

/* Those of `facts` that are among `others`, or those that are not. */
static struct strings sift(const struct strings *facts, const struct strings *others, bool among,
			   struct arena *arena)
{
	struct strings kept = { 0 };

	for (size_t i = 0; i < facts->count; i++)
		if (strings_contain(others, facts->items[i]) == among)
			strings_add(&kept, facts->items[i], arena);
	return kept;
}

struct setups setups_find(const struct host *hosts, size_t count, struct arena *arena)
{
	struct strings *facts = ARENA_NEW(arena, struct strings, count);
	struct setups setups = { .own = ARENA_NEW(arena, struct strings, count),
				 .of_host = ARENA_NEW(arena, uint32_t, count) };
	struct keymap numbers = { 0 };

	for (size_t i = 0; i < count; i++) {
		facts[i] = facts_of(&hosts[i], arena);
		setups.shared = i ? sift(&setups.shared, &facts[i], true, arena) : facts[i];
	}
	for (size_t i = 0; i < count; i++) {
		struct strings own = sift(&facts[i], &setups.shared, false, arena);

		if (!own.count)
			continue;
		setups.of_host[i] = keymap_add_text(&numbers, text_join(arena, &own, "\n")) + 1;
		setups.own[setups.of_host[i] - 1] = own;
	}
	setups.count = keymap_count(&numbers);
	keymap_release(&numbers);
	return setups;
}

/* Lines break between facts, so that grep finds each. */
static void print_facts(FILE *out, const char *title, const struct strings *facts)
{
	int column = fprintf(out, "%-*s", INDENT - 1, title);

	for (size_t i = 0; i < facts->count; i++) {
		int width = text_width(facts->items[i]) + 2;

		if (i && column + width > WIDTH)
			column = fprintf(out, "\n%*s", INDENT - 1, "") - 1;
		fprintf(out, " %s%s", facts->items[i], i + 1 < facts->count ? "," : "\n");
		column += width;
	}
}

void setups_print(FILE *out, const struct setups *setups)
{
	if (setups->shared.count || setups->count)
		putc('\n', out);
	if (setups->shared.count)
		print_facts(out, "All hosts:", &setups->shared);
	for (size_t i = 0; i < setups->count; i++) {
		char title[32];

		snprintf(title, sizeof(title), "Setup %zu:", i + 1);
		print_facts(out, title, &setups->own[i]);
	}
}
