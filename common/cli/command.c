/* command.c: from argv to a command's run(), and on to the exit status. */
#include "common/cli/command.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/text.h"
#include "common/cli/help.h"
#include "common/cli/settings.h"

#define EXIT_USAGE 2

struct general {
	const char *config_path;
	bool help;
};

static const struct option_def general_defs[] = {
	{ "config", "FILE", option_text, offsetof(struct general, config_path),
	  "read options from this INI file; the command line wins" },
	{ "help", NULL, option_flag, offsetof(struct general, help), "show the command's help",
	  .letter = 'h' },
	{ 0 },
};
static const struct option_group general_options = { "General", general_defs, sizeof(struct general) };

void command_groups(const struct command *command, const struct option_group *groups[COMMAND_MAX_GROUPS + 2])
{
	for (size_t i = 0; command->groups[i]; i++)
		*groups++ = command->groups[i];
	groups[0] = &general_options;
	groups[1] = NULL;
}

struct options *command_new_options(const struct command *command)
{
	const struct option_group *groups[COMMAND_MAX_GROUPS + 2];

	command_groups(command, groups);
	return options_new(groups);
}

void command_list_options(const struct command *command, struct strings *names, struct arena *arena)
{
	struct options *options = command_new_options(command);

	options_list_names(options, names, arena);
	if (command->divider && !strings_contain(names, command->divider->name))
		strings_add(names, command->divider->name, arena);
	options_free(options);
}

struct strings program_option_takers(const struct program *program, const char *option, struct arena *arena)
{
	struct strings takers = { 0 };

	for (size_t i = 0; i < program->command_count; i++) {
		struct options *options = command_new_options(program->commands[i]);

		if (options_find(options, option))
			strings_add(&takers, program->commands[i]->name, arena);
		options_free(options);
	}
	return takers;
}

const struct command *program_find_command(const struct program *program, const char *name)
{
	for (size_t i = 0; i < program->command_count; i++)
		if (!strcasecmp(program->commands[i]->name, name))
			return program->commands[i];
	return NULL;
}

struct strings program_command_names(const struct program *program, struct arena *arena)
{
	struct strings names = { 0 };

	for (size_t i = 0; i < program->command_count; i++)
		strings_add(&names, program->commands[i]->name, arena);
	return names;
}

static int refuse_option(const struct program *program, const struct command *command, const char *name,
			 struct arena *arena, struct error *err)
{
	struct strings takers = program_option_takers(program, name, arena), names = { 0 };
	const char *remedy = arena_printf(arena, "`%s --help` lists the options", command->name);

	if (takers.count)
		remedy = arena_printf(arena, "%s does not take it, unlike %s", command->name,
				      text_join(arena, &takers, ", "));
	command_list_options(command, &names, arena);
	return option_refuse("option", name, &names, remedy, err);
}

/*
 * Takes the option at `**argv` and its argument. getopt_long would accept abbreviations, and so take
 * --host for --host-group where a command has only that.
 */
static int take_option(const struct program *program, const struct command *command,
		       const struct invocation *call, char ***argv, struct error *err)
{
	struct options *options = call->options;
	const char *word = **argv, *name, *text;
	const struct option_def *def;

	if (word[1] == '-') {
		const char *end = strchrnul(word, '=');

		name = arena_strndup(options_arena(options), word + 2, end - word - 2);
		text = *end ? end + 1 : NULL;
	} else {
		name = arena_strndup(options_arena(options), word + 1, 1);
		text = word[2] ? word + 2 : NULL;
	}
	def = options_find(options, name);
	/* Go programs take "-host", which here would be -h with the value "ost". */
	if (word[1] != '-' && text &&
	    options_find(options, arena_strndup(options_arena(options), word + 1, strcspn(word + 1, "="))) &&
	    *text != '=')
		return error_set(err, -EUSAGE, "a long option takes two dashes: -%s", word);
	if (!def)
		return refuse_option(program, command, word[1] == '-' ? name : word, options_arena(options),
				     err);
	if (def->argument && !text) {
		text = *++*argv;
		if (!text || !strncmp(text, "--", 2))
			return error_set(err, -EUSAGE, "--%s needs a value: %s", def->name, def->argument);
	}
	if (call->divided && options_find(call->divided, name))
		options = call->divided;
	return options_set(options, name, text, err);
}

static int parse_arguments(const struct program *program, const struct command *command, char **argv,
			   struct invocation *call, struct error *err)
{
	bool only_operands = false;

	for (; *argv; argv++) {
		const char *word = *argv;
		int ret = 0;

		if (only_operands || word[0] != '-' || !word[1]) {
			strings_add(&call->operands, word, options_arena(call->options));
		} else if (!strcmp(word, "--") && command->takes_command) {
			call->after_dashes = argv + 1;
			return argv[1] ? 0 : error_set(err, -EUSAGE, "give a command to run after --");
		} else if (!strcmp(word, "--")) {
			only_operands = true;
		} else if (command->divider && word[1] == '-' && !strcmp(word + 2, command->divider->name)) {
			if (call->divided)
				return error_set(err, -EUSAGE, "%s can be given only once", word);
			call->divided =
				options_new((const struct option_group *[]){ command->divided_group, NULL });
		} else {
			ret = take_option(program, command, call, &argv, err);
		}
		if (ret < 0)
			return ret;
	}
	return 0;
}

static int read_config(const struct program *program, const struct command *command, struct invocation *call,
		       struct error *err)
{
	const struct general *general = options_values(call->options, &general_options);

	options_settings(call->options, &call->typed_count);
	call->config_path = general->config_path;
	if (!call->config_path && command->default_config && access(command->default_config, F_OK) == 0)
		call->config_path = command->default_config;
	return call->config_path ? settings_read(call->config_path, program, command, call->options, err) : 0;
}

static int check_operands(const struct command *command, const struct strings *operands, struct error *err)
{
	if (operands->count < command->min_operands)
		return error_set(err, -EUSAGE, "%s needs %s; see --help", command->name, command->operands);
	if (operands->count > command->max_operands)
		return error_set(err, -EUSAGE, "%s does not expect '%s'; see --help", command->name,
				 operands->items[command->max_operands]);
	return 0;
}

static int run_command(const struct program *program, const struct command *command, char **argv,
		       struct error *err)
{
	struct invocation call = { .options = command_new_options(command) };
	int ret = parse_arguments(program, command, argv, &call, err);

	if (ret < 0)
		goto out;
	if (options_given(call.options, "help")) {
		help_print_command(stdout, program, command);
		goto out;
	}
	ret = check_operands(command, &call.operands, err);
	if (ret == 0)
		ret = read_config(program, command, &call, err);
	if (ret < 0)
		goto out;
	options_finish(call.options);
	ret = command->run(&call, err);
out:
	options_free(call.divided);
	options_free(call.options);
	return ret;
}

static int dispatch(const struct program *program, int argc, char **argv, struct error *err)
{
	bool help = !strcmp(argv[1], "help") || !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h");
	const char *name = help ? argv[2] : argv[1];
	const struct command *command = name ? program_find_command(program, name) : NULL;

	if (command && !help)
		return run_command(program, command, argv + 2, err);
	if (command) {
		help_print_command(stdout, program, command);
	} else if (!name) {
		help_print_program(stdout, program);
	} else if (!strcmp(name, "--version")) {
		printf("%s " KVMSTAT_VERSION "\n", program->name);
	} else if (help && !strcmp(name, "--man")) {
		help_print_manual(stdout, program);
	} else if (help && !strcmp(name, "--complete")) {
		help_print_completions(stdout, program, argv + 3, argc - 3);
	} else {
		struct arena arena = { 0 };
		struct strings names = program_command_names(program, &arena);
		int ret = option_choose("command", name, &names, err);

		arena_release(&arena);
		return ret;
	}
	return 0;
}

int program_run(const struct program *program, int argc, char **argv)
{
	struct error err = { "failed" };
	int ret;

	/* All our text is UTF-8; this lets ncurses and globs count characters. Numbers stay as in C. */
	setlocale(LC_CTYPE, "C.UTF-8");
	program_invocation_short_name = (char *)program->name;
	if (argc < 2) {
		help_print_program(stderr, program);
		return EXIT_USAGE;
	}
	ret = dispatch(program, argc, argv, &err);
	if ((fflush(stdout) || ferror(stdout)) && ret >= 0)
		ret = error_set(&err, -EIO, "cannot write the output: %m");
	if (ret >= 0)
		return ret;
	log_info("%s", err.message);
	return ret == -EUSAGE ? EXIT_USAGE : EXIT_FAILURE;
}
