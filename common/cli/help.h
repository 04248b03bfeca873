/* help.h: what a program says about itself, all from its tables of commands and options. */
#pragma once

#include <stdio.h>

#include "common/cli/command.h"

void help_print_program(FILE *out, const struct program *program);
void help_print_command(FILE *out, const struct program *program, const struct command *command);
/* The man page, in roff. */
void help_print_manual(FILE *out, const struct program *program);
/*
 * What may stand for the last of `words`, which follow the program's name: a line for each. The line
 * FILE or DIR alone leaves it to the shell.
 */
void help_print_completions(FILE *out, const struct program *program, char **words, size_t count);

/* What --help and the man page both say. */
const char *help_usage(const struct program *program, const struct command *command, struct arena *arena);
const char *help_summary(const struct command *command, struct arena *arena);
const char *help_option_syntax(const struct option_def *def, struct arena *arena);
const char *help_option_text(const struct option_def *def, struct arena *arena);
