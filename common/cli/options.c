/* options.c: finds options by name and keeps their values. */
#include "common/cli/options.h"

#include <assert.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"

struct slot {
	const struct option_group *group;
	const struct option_def *def;
	char *values; /* of its group */
	bool given;
};

struct options {
	VECTOR(struct slot) slots;
	VECTOR(struct setting) settings;
	struct arena arena;
};

struct options *options_new(const struct option_group *const *groups)
{
	struct options *options = xcalloc(1, sizeof(*options));

	for (; *groups; groups++) {
		char *values = arena_zero(&options->arena, (*groups)->values_bytes);

		for (const struct option_def *def = (*groups)->defs; def->name; def++)
			*VECTOR_PUSH(&options->slots) = (struct slot){ *groups, def, values };
	}
	return options;
}

void options_free(struct options *options)
{
	if (!options)
		return;
	free(options->slots.items);
	free(options->settings.items);
	arena_release(&options->arena);
	free(options);
}

static bool is_spelling_of(const char *written, const char *name)
{
	if (!name)
		return false;
	for (; *name; name++, written++)
		if (*name != (*written == '_' ? '-' : tolower((uint8_t)*written)))
			return false;
	return !*written;
}

static struct slot *find_slot(const struct options *options, const char *name)
{
	for (size_t i = 0; i < options->slots.count; i++) {
		const struct option_def *def = options->slots.items[i].def;

		if (is_spelling_of(name, def->name) || is_spelling_of(name, def->alias) ||
		    (def->letter && name[0] == def->letter && !name[1]))
			return &options->slots.items[i];
	}
	return NULL;
}

const struct option_def *options_find(const struct options *options, const char *name)
{
	const struct slot *slot = find_slot(options, name);

	return slot ? slot->def : NULL;
}

void options_list_names(const struct options *options, struct strings *names, struct arena *arena)
{
	for (size_t i = 0; i < options->slots.count; i++)
		if (!strings_contain(names, options->slots.items[i].def->name))
			strings_add(names, options->slots.items[i].def->name, arena);
}

int options_set(struct options *options, const char *name, const char *text, struct error *err)
{
	struct slot *slot = find_slot(options, name);
	int ret;

	if (!slot) {
		struct strings names = { 0 };

		options_list_names(options, &names, &options->arena);
		return option_refuse("option", name, &names, NULL, err);
	}
	text = arena_strdup(&options->arena, text ? text : "");
	ret = slot->def->parse(slot->values + slot->def->offset, text, &options->arena, err);
	if (ret < 0)
		return error_wrap(err, ret, "--%s: ", slot->def->name);
	slot->given = true;
	*VECTOR_PUSH(&options->settings) = (struct setting){ slot->def, text };
	return 0;
}

void options_finish(struct options *options)
{
	for (size_t i = 0; i < options->slots.count; i++) {
		const struct slot *slot = &options->slots.items[i];
		struct error err;

		if (!slot->given && slot->def->preset &&
		    slot->def->parse(slot->values + slot->def->offset, slot->def->preset, &options->arena,
				     &err) < 0)
			assert(!"a preset does not parse");
	}
}

void *options_values(const struct options *options, const struct option_group *group)
{
	for (size_t i = 0; i < options->slots.count; i++)
		if (options->slots.items[i].group == group)
			return options->slots.items[i].values;
	abort();
}

const void *options_field(const struct options *options, const char *name)
{
	const struct slot *slot = find_slot(options, name);

	return slot->values + slot->def->offset;
}

bool options_given(const struct options *options, const char *name)
{
	const struct slot *slot = find_slot(options, name);

	return slot && slot->given;
}

int options_refuse(const struct options *options, const char *name, const char *why, struct error *err)
{
	return options_given(options, name) ? error_set(err, -EUSAGE, "--%s %s", name, why) : 0;
}

int options_refuse_any(const struct options *options, const char *const *names, const char *why,
		       struct error *err)
{
	int ret = 0;

	for (; *names && ret >= 0; names++)
		ret = options_refuse(options, *names, why, err);
	return ret;
}

const struct setting *options_settings(const struct options *options, size_t *count)
{
	*count = options->settings.count;
	return options->settings.items;
}

const char *option_for_shell(const char *name, const char *text, struct arena *arena)
{
	/* On its own, a value that starts with two dashes would be taken for the next option. */
	return arena_printf(arena, "--%s%c%s", name, strncmp(text, "--", 2) ? ' ' : '=',
			    text_shell_word(arena, text));
}

struct arena *options_arena(struct options *options)
{
	return &options->arena;
}
