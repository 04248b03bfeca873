/* help.c: --help and the man page. */
#include "common/cli/help.h"

#include <ctype.h>
#include <string.h>

#include "common/base/text.h"

#define WIDTH 80
#define HELP_COLUMN 28

static const char *option_syntax(const struct option_def *def, struct arena *arena)
{
	return arena_printf(arena, "%s--%s%s%s%s%s",
			    def->letter ? arena_printf(arena, "-%c, ", def->letter) : "", def->name,
			    def->alias ? ", --" : "", def->alias ? def->alias : "", def->argument ? " " : "",
			    def->argument ? def->argument : "");
}

static const char *option_help(const struct option_def *def, struct arena *arena)
{
	const char *help = def->help;
	struct strings words = { 0 };

	if (def->choices)
		def->choices(&words, arena);
	/* Unless the text names them itself. */
	if (words.count && !(strstr(help, words.items[0]) && strstr(help, words.items[words.count - 1])))
		help = arena_printf(arena, "%s: %s", help, text_join(arena, &words, ", "));
	return def->preset ? arena_printf(arena, "%s (default: %s)", help, def->preset) : help;
}

static const char *usage(const struct program *program, const struct command *command, struct arena *arena)
{
	return arena_printf(arena, "%s %s [OPTIONS]%s%s", program->name, command->name,
			    command->operands ? " " : "", command->operands ? command->operands : "");
}

/* The cursor is at column `indent` already. */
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

void help_print_command(FILE *out, const struct program *program, const struct command *command)
{
	const struct option_group *groups[COMMAND_MAX_GROUPS + 2];
	struct arena arena = { 0 };

	fprintf(out, "Usage: %s\n\n", usage(program, command, &arena));
	print_wrapped(out, arena_printf(&arena, "%c%s.", toupper(*command->summary), command->summary + 1),
		      0);
	if (command->description) {
		putc('\n', out);
		print_description(out, command->description, &arena);
	}
	command_groups(command, groups);
	for (const struct option_group **group = groups; *group; group++) {
		fprintf(out, "\n%s:\n", (*group)->title);
		for (const struct option_def *def = (*group)->defs; def->name; def++) {
			int column = fprintf(out, "  %s", option_syntax(def, &arena));

			if (column + 2 > HELP_COLUMN)
				column = fprintf(out, "\n") - 1;
			fprintf(out, "%*s", HELP_COLUMN - column, "");
			print_wrapped(out, option_help(def, &arena), HELP_COLUMN);
		}
	}
	arena_release(&arena);
}

/* A line of text after `markup`, with nothing in it that roff would act on. */
static void print_roff(FILE *out, const char *markup, const char *text)
{
	fprintf(out, "%s\\&", markup);
	for (; *text; text++) {
		const char *special = strchr("\\-'`\"", *text);

		if (special)
			fputs(*text == '\\'  ? "\\e"
			      : *text == '-' ? "\\-"
			      : *text == '"' ? "\\(dq"
					     : "\\(aq",
			      out);
		else
			putc(*text, out);
	}
	putc('\n', out);
}

static void print_roff_command(FILE *out, const struct program *program, const struct command *command,
			       struct arena *arena)
{
	const struct option_group *groups[COMMAND_MAX_GROUPS + 2];
	char *rest = arena_strdup(arena, command->description);

	print_roff(out, ".SS ", usage(program, command, arena));
	print_roff(out, "", arena_printf(arena, "%c%s.", toupper(*command->summary), command->summary + 1));
	for (char *line; (line = strsep(&rest, "\n"));)
		if (*line)
			print_roff(out, isspace((uint8_t)*line) ? ".IP\n" : ".PP\n",
				   line + strspn(line, " \t"));
	command_groups(command, groups);
	for (const struct option_group **group = groups; *group; group++) {
		for (const struct option_def *def = (*group)->defs; def->name; def++) {
			print_roff(out, ".TP\n.B ", option_syntax(def, arena));
			print_roff(out, "", option_help(def, arena));
		}
	}
	if (command->default_config)
		print_roff(out, ".PP\n",
			   arena_printf(arena, "Without --config, it reads %s.", command->default_config));
}

void help_print_manual(FILE *out, const struct program *program)
{
	struct arena arena = { 0 };

	fprintf(out, ".TH %s 1 \"\" \"kvmstat " KVMSTAT_VERSION "\"\n.nh\n.ad l\n.SH NAME\n%s \\- %s\n",
		program->name, program->name, program->summary);
	fprintf(out, ".SH SYNOPSIS\n.B %s\n.I COMMAND\n.RI [ OPTIONS ]\n.SH COMMANDS\n", program->name);
	for (size_t i = 0; i < program->command_count; i++)
		print_roff_command(out, program, program->commands[i], &arena);
	print_roff(out, ".SH CONFIGURATION\n",
		   "A configuration file is INI, with the long options' names as keys; the command line "
		   "wins. Keys at "
		   "the top hold for every command that has the option, and those under [COMMAND] for that "
		   "one.");
	print_roff(out, ".SH EXIT STATUS\n",
		   "0 for success, 1 for a failure, 2 for wrong usage. diff --fail-above adds 3 for a "
		   "regression and 4 "
		   "for too little data.");
	print_roff(out, ".SH SEE ALSO\n",
		   "kvmstat-agent(1), kvmstat-agg(1), and the manual in /usr/share/doc/.");
	arena_release(&arena);
}
