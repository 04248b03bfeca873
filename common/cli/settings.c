/* settings.c: which entries of a configuration file hold for a command, and which are mistakes. */
#include "common/cli/settings.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/cli/config.h"

struct file_setting {
	struct setting setting;
	int line;
	bool in_section;
};

struct file_settings {
	const struct program *program;
	const struct command *command;
	struct options *options;
	VECTOR(struct file_setting) found;
};

/* One file serves all commands, so a key at the top is wrong only if no command has that option. */
static int check_key(const struct file_settings *file, const struct config_entry *entry, struct error *err)
{
	struct arena *arena = options_arena(file->options);
	const char *first_word = arena_strndup(arena, entry->key, strcspn(entry->key, " \t"));
	const struct command *section = program_find_command(file->program, entry->section);
	struct strings takers = program_option_takers(file->program, first_word, arena), names = { 0 };
	bool is_one_word = !strcmp(first_word, entry->key);

	if (is_one_word && (section ? strings_contain(&takers, section->name) : takers.count))
		return 0;
	if (takers.count && !is_one_word)
		return error_set(err, -EUSAGE, "put = between '%s' and its value", first_word);
	if (takers.count)
		return error_set(err, -EUSAGE, "%s has no option '%s'; it is for %s", entry->section,
				 entry->key, text_join(arena, &takers, ", "));
	for (size_t i = 0; i < file->program->command_count; i++)
		if (!section || section == file->program->commands[i])
			command_list_options(file->program->commands[i], &names, arena);
	return option_refuse("key", entry->key, &names, "the keys are the options that --help lists", err);
}

static int check_section(const struct file_settings *file, const char *section, struct error *err)
{
	struct strings names = program_command_names(file->program, options_arena(file->options));

	if (file->program->own_section)
		strings_add(&names, file->program->own_section, options_arena(file->options));
	if (option_choose("section", section, &names, err) >= 0)
		return 0;
	return error_set(err, -EUSAGE, "%s, or put the keys above the first section", err->message);
}

static int take_entry(void *context, const struct config_entry *entry, struct error *err)
{
	struct file_settings *file = context;
	const struct option_def *def;

	if (!entry->key)
		return check_section(file, entry->section, err);
	if (file->program->own_section && !strcmp(entry->section, file->program->own_section))
		return 0;
	def = options_find(file->options, entry->key);
	if (!def || (*entry->section && strcmp(entry->section, file->command->name)))
		return check_key(file, entry, err);
	*VECTOR_PUSH(&file->found) =
		(struct file_setting){ { def, arena_strdup(options_arena(file->options), entry->value) },
				       entry->line,
				       *entry->section };
	return 0;
}

/*
 * Applies the entries of the command's section, or those at the top. An option that has a value already keeps
 * it, so those are listed first: otherwise a repeated key would stop at its first value.
 */
static int apply(const struct file_settings *file, bool in_section, const char *path, struct error *err)
{
	struct strings names = { 0 }, unset = { 0 };
	struct arena *arena = options_arena(file->options);

	options_list_names(file->options, &names, arena);
	for (size_t i = 0; i < names.count; i++)
		if (!options_given(file->options, names.items[i]))
			strings_add(&unset, names.items[i], arena);
	for (size_t i = 0; i < file->found.count; i++) {
		const struct file_setting *found = &file->found.items[i];
		int ret;

		if (found->in_section != in_section || !strings_contain(&unset, found->setting.def->name))
			continue;
		ret = options_set(file->options, found->setting.def->name, found->setting.text, err);
		if (ret < 0)
			return error_wrap(err, ret, "%s:%d: ", path, found->line);
	}
	return 0;
}

int settings_read(const char *path, const struct program *program, const struct command *command,
		  struct options *options, struct error *err)
{
	struct file_settings file = { program, command, options };
	int ret = config_read(path, take_entry, &file, err);

	if (ret == 0)
		ret = apply(&file, true, path, err);
	if (ret == 0)
		ret = apply(&file, false, path, err);
	free(file.found.items);
	return ret;
}
