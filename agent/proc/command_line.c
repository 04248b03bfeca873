/* command_line.c: finds the values of options among the words of a VMM's command line. */
#include "agent/proc/command_line.h"

#include <string.h>

static const char *next_word(const char *word)
{
	return word + strlen(word) + 1;
}

/* What follows -OPTION, --OPTION or --OPTION= in `word`; or NULL. */
static const char *value_at(const struct command_line *line, const char *word, const char *option)
{
	size_t length = strlen(option);

	if (*word != '-')
		return NULL;
	word += word[1] == '-' ? 2 : 1;
	if (strncmp(word, option, length))
		return NULL;
	if (word[length] == '=')
		return word + length + 1;
	return !word[length] && next_word(word) < line->end ? next_word(word) : NULL;
}

/* A tenant may call a VM "-uuid", so the values of options that carry free text are never read as options. */
static const char *skip_option(const struct command_line *line, const char *word)
{
	static const char *const texts[] = { "name", "id", "append", "cmdline", "params" };

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		const char *value = value_at(line, word, texts[i]);

		if (value)
			return next_word(value);
	}
	return next_word(word);
}

/* Returns NULL if the list lacks the key. */
static const char *list_value(const char *list, const char *key, bool is_main, struct arena *arena)
{
	size_t key_length = strlen(key);
	char *item = arena_strdup(arena, list);
	const char *found = NULL;

	for (const char *from = list; *from;) {
		bool is_first = from == list;
		char *to = item;

		while (*from && (*from != ',' || *++from == ','))
			*to++ = *from++;
		*to = '\0';
		if (!strncmp(item, key, key_length) && item[key_length] == '=')
			found = item + key_length + 1;
		else if (is_main && is_first && !strchr(item, '='))
			found = item;
		item = to + 1;
	}
	return found;
}

static const char *find(const struct command_line *line, const char *option, const char *key, bool is_main)
{
	const char *found = "";

	for (const char *word = next_word(line->words); word < line->end; word = skip_option(line, word)) {
		const char *value = value_at(line, word, option);

		if (value && key)
			value = list_value(value, key, is_main, line->arena);
		if (value)
			found = value;
	}
	return found;
}

const char *command_line_value(const struct command_line *line, const char *option)
{
	return find(line, option, NULL, false);
}

const char *command_line_item(const struct command_line *line, const char *option, const char *key)
{
	return find(line, option, key, false);
}

const char *command_line_main_item(const struct command_line *line, const char *option, const char *key)
{
	return find(line, option, key, true);
}
