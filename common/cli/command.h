/* command.h: a program made of subcommands: parses its arguments and configuration, and runs one. */
#pragma once

#include "common/cli/options.h"

#define COMMAND_MAX_GROUPS 10

struct invocation {
	struct options *options;
	struct strings operands;
	char **after_dashes;	 /* the words after `--`, ending with NULL; or NULL */
	const char *config_path; /* the file that was read, or NULL */
	/* How many of options_settings come from the command line. Those of the file follow them. */
	size_t typed_count;
	/* The second set of values, given after the command's `divider`; NULL if that was not given. */
	struct options *divided;
};

struct command {
	const char *name;
	const char *operands; /* "[FILE]" */
	unsigned min_operands, max_operands;
	const char *summary;	 /* a line for the list of commands */
	const char *description; /* paragraphs for --help and the man page; indented lines are examples */
	const struct option_group *groups[COMMAND_MAX_GROUPS + 1];
	const char *default_config; /* read if it exists and --config is not given */
	/*
	 * A flag, such as diff's --vs, after which the options of `divided_group` fill a second set of
	 * values. Other options mean the same on either side of it.
	 */
	const struct option_def *divider;
	const struct option_group *divided_group;
	bool takes_command; /* `-- COMMAND...` goes to after_dashes instead of the operands */
	/* Returns a negative errno, or the exit status. */
	int (*run)(const struct invocation *call, struct error *err);
};

struct program {
	const char *name, *summary;
	const struct command *const *commands;
	size_t command_count;
	/* A kind of section that commands read for themselves with config_read: "alert". May be NULL. */
	const char *own_section;
};

/* The whole of main(). */
int program_run(const struct program *program, int argc, char **argv);

/* For the files of this folder. */
const struct command *program_find_command(const struct program *program, const char *name);
/* Fills `groups` with those of `command` and those that every command has, and a NULL. */
void command_groups(const struct command *command, const struct option_group *groups[COMMAND_MAX_GROUPS + 2]);
struct options *command_new_options(const struct command *command);
/* Adds the long names of its options that are not in `names` yet, the divider's too. */
void command_list_options(const struct command *command, struct strings *names, struct arena *arena);
/* The names of the commands that have this option. */
struct strings program_option_takers(const struct program *program, const char *option, struct arena *arena);
struct strings program_command_names(const struct program *program, struct arena *arena);
