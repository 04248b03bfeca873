/* help.h: what a program says about itself, all from its tables of commands and options. */
#pragma once

#include <stdio.h>

#include "common/cli/command.h"

void help_print_program(FILE *out, const struct program *program);
void help_print_command(FILE *out, const struct program *program, const struct command *command);
/* The man page, in roff. */
void help_print_manual(FILE *out, const struct program *program);
/*
 * Prints the completions of the last of `words` (the arguments typed so far), one a line. The single line
 * FILE or DIR tells the shell to complete a path.
 */
void help_print_completions(FILE *out, const struct program *program, char **words, size_t count);

/* The texts that --help and the man page share. */
const char *help_usage(const struct program *program, const struct command *command, struct arena *arena);
const char *help_summary(const struct command *command, struct arena *arena);
const char *help_option_syntax(const struct option_def *def, struct arena *arena);
const char *help_option_text(const struct option_def *def, struct arena *arena);
