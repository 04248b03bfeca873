/* help.c: --help. */
#include "common/cli/help.h"

#include <ctype.h>
#include <string.h>

#include "common/base/text.h"

#define WIDTH 80
#define HELP_COLUMN 28

const char *help_option_syntax(const struct option_def *def, struct arena *arena)
{
	return arena_printf(arena, "%s--%s%s%s%s%s",
			    def->letter ? arena_printf(arena, "-%c, ", def->letter) : "", def->name,
			    def->alias ? ", --" : "", def->alias ? def->alias : "", def->argument ? " " : "",
			    def->argument ? def->argument : "");
}

const char *help_option_text(const struct option_def *def, struct arena *arena)
{
	const char *help = def->help;
	struct strings words = { 0 };

	if (def->choices)
		def->choices(&words, arena);
	/* List the choices, unless the help text has them already. */
	if (words.count && !(strstr(help, words.items[0]) && strstr(help, words.items[words.count - 1])))
		help = arena_printf(arena, "%s: %s", help, text_join(arena, &words, ", "));
	return def->preset ? arena_printf(arena, "%s (default: %s)", help, def->preset) : help;
}

const char *help_usage(const struct program *program, const struct command *command, struct arena *arena)
{
	const char *usage = arena_printf(arena, "%s %s [OPTIONS]", program->name, command->name);

	if (command->operands)
		usage = arena_printf(arena, "%s %s", usage, command->operands);
	if (command->divider)
		usage = arena_printf(arena, "%s --%s %s", usage, command->divider->name,
				     command->divider->argument);
	return usage;
}

const char *help_summary(const struct command *command, struct arena *arena)
{
	return arena_printf(arena, "%c%s.", toupper(*command->summary), command->summary + 1);
}

/* Wraps at WIDTH, and indents each further line. The caller has indented the first. */
static void print_wrapped(FILE *out, const char *text, int indent)
{
	for (int column = indent; *text; text += strspn(text, " ")) {
		int length = strcspn(text, " ");

		if (column > indent && column + 1 + length > WIDTH)
			column = fprintf(out, "\n%*s", indent, "") - 1;
		column += fprintf(out, "%s%.*s", column > indent ? " " : "", length, text);
		text += length;
	}
	putc('\n', out);
}

static void print_description(FILE *out, const char *description, struct arena *arena)
{
	char *rest = arena_strdup(arena, description);

	for (char *line; (line = strsep(&rest, "\n"));) {
		if (isspace((uint8_t)*line))
			fprintf(out, "%s\n", line);
		else if (*line || rest)
			print_wrapped(out, line, 0);
	}
}

void help_print_program(FILE *out, const struct program *program)
{
	fprintf(out, "%s: %s\n\nUsage: %s COMMAND [OPTIONS]\n\n", program->name, program->summary,
		program->name);
	for (size_t i = 0; i < program->command_count; i++)
		print_wrapped(out, program->commands[i]->summary,
			      fprintf(out, "  %-8s ", program->commands[i]->name));
	fprintf(out, "\n`%s COMMAND --help` describes one; --version prints the version.\n", program->name);
}

static void print_option(FILE *out, const struct option_def *def, struct arena *arena)
{
	int column = fprintf(out, "  %s", help_option_syntax(def, arena));

	if (column + 2 > HELP_COLUMN)
		column = fprintf(out, "\n") - 1;
	fprintf(out, "%*s", HELP_COLUMN - column, "");
	print_wrapped(out, help_option_text(def, arena), HELP_COLUMN);
}

void help_print_command(FILE *out, const struct program *program, const struct command *command)
{
	const struct option_group *groups[COMMAND_MAX_GROUPS + 2];
	struct arena arena = { 0 };

	fprintf(out, "Usage: %s\n\n", help_usage(program, command, &arena));
	print_wrapped(out, help_summary(command, &arena), 0);
	if (command->description) {
		putc('\n', out);
		print_description(out, command->description, &arena);
	}
	command_groups(command, groups);
	for (const struct option_group **group = groups; *group; group++) {
		fprintf(out, "\n%s:\n", (*group)->title);
		for (const struct option_def *def = (*group)->defs; def->name; def++)
			print_option(out, def, &arena);
		if (*group == command->divided_group)
			print_option(out, command->divider, &arena);
	}
	arena_release(&arena);
}
