/* settings.c: which entries of a configuration file hold for a command, and which are mistakes. */
#include "common/cli/settings.h"

#include <stdlib.h>
#include <string.h>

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

/* One file serves all commands, so a key is wrong only if none of those that it is meant for has it. */
static int check_key(const struct file_settings *file, const struct config_entry *entry, struct error *err)
{
	struct arena *arena = options_arena(file->options);
	struct strings names = { 0 };
	bool known = false;

	for (size_t i = 0; i < file->program->command_count && !known; i++) {
		const struct command *command = file->program->commands[i];
		struct options *options;

		if (*entry->section && strcmp(entry->section, command->name))
			continue;
		options = command_new_options(command);
		known = options_find(options, entry->key);
		options_list_names(options, &names, arena);
		options_free(options);
	}
	return known ? 0 : option_unknown("key", entry->key, &names, err);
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

/* Sets, from the section or from the top, the options that had no value before. */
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
