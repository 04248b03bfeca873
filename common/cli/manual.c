/* manual.c: the man page. Options that several commands share are described once, after the commands. */
#include <ctype.h>
#include <string.h>

#include "common/base/text.h"
#include "common/cli/help.h"

/* Prints `markup`, then `text` escaped for roff. Words in backquotes become bold. */
static void print_roff(FILE *out, const char *markup, const char *text)
{
	static const char specials[] = "\\-'\"";
	static const char *const escapes[] = { "\\e", "\\-", "\\(aq", "\\(dq" };
	bool bold = false;

	fprintf(out, "%s\\&", markup);
	for (; *text; text++) {
		const char *special = strchr(specials, *text);

		if (*text == '`') {
			bold = !bold;
			fputs(bold ? "\\fB" : "\\fP", out);
		} else if (special) {
			fputs(escapes[special - specials], out);
		} else {
			putc(*text, out);
		}
	}
	putc('\n', out);
}

static void print_option(FILE *out, const struct option_def *def, struct arena *arena)
{
	print_roff(out, ".TP\n.B ", help_option_syntax(def, arena));
	print_roff(out, "", help_option_text(def, arena));
}

static void print_group(FILE *out, const struct option_group *group, struct arena *arena)
{
	for (const struct option_def *def = group->defs; def->name; def++)
		print_option(out, def, arena);
}

/* The names of the commands that take a group. */
static struct strings takers(const struct program *program, const struct option_group *wanted,
			     struct arena *arena)
{
	const struct option_group *groups[COMMAND_MAX_GROUPS + 2];
	struct strings names = { 0 };

	for (size_t i = 0; i < program->command_count; i++) {
		command_groups(program->commands[i], groups);
		for (const struct option_group **group = groups; *group; group++)
			if (*group == wanted)
				strings_add(&names, program->commands[i]->name, arena);
	}
	return names;
}

static void print_description(FILE *out, const char *description, struct arena *arena)
{
	char *rest = arena_strdup(arena, description);
	bool in_example = false;

	for (char *line; (line = strsep(&rest, "\n"));) {
		bool is_example = isspace((uint8_t)*line);

		if (*line)
			print_roff(out, !is_example ? ".fi\n.PP\n" : in_example ? "" : ".PP\n.nf\n", line);
		in_example = is_example;
	}
	fputs(".fi\n", out);
}

static void print_command(FILE *out, const struct program *program, const struct command *command,
			  struct arena *arena)
{
	const struct option_group *groups[COMMAND_MAX_GROUPS + 2];
	struct strings shared = { 0 };

	print_roff(out, ".SS ", help_usage(program, command, arena));
	print_roff(out, "", help_summary(command, arena));
	print_description(out, command->description, arena);
	if (command->divider)
		print_option(out, command->divider, arena);
	command_groups(command, groups);
	for (const struct option_group **group = groups; *group; group++) {
		if (takers(program, *group, arena).count > 1)
			strings_add(&shared, arena_printf(arena, "`%s`", (*group)->title), arena);
		else
			print_group(out, *group, arena);
	}
	print_roff(out, ".PP\n", arena_printf(arena, "Shared options: %s.", text_join(arena, &shared, ", ")));
	if (command->default_config)
		print_roff(out, "",
			   arena_printf(arena, "Without --config, it reads %s.", command->default_config));
}

/* Prints the shared groups that no earlier command takes, so that each appears once. */
static void print_shared_groups(FILE *out, const struct program *program, const struct command *command,
				struct arena *arena)
{
	const struct option_group *groups[COMMAND_MAX_GROUPS + 2];

	command_groups(command, groups);
	for (const struct option_group **group = groups; *group; group++) {
		struct strings names = takers(program, *group, arena);

		if (names.count < 2 || strcmp(names.items[0], command->name))
			continue;
		print_roff(out, ".SS ",
			   arena_printf(arena, "%s (%s)", (*group)->title,
					names.count == program->command_count
						? "all commands"
						: text_join(arena, &names, ", ")));
		print_group(out, *group, arena);
	}
}

void help_print_manual(FILE *out, const struct program *program)
{
	struct arena arena = { 0 };

	fprintf(out, ".TH %s 1 \"\" \"kvmstat " KVMSTAT_VERSION "\"\n.nh\n.ad l\n.SH NAME\n%s \\- %s\n",
		program->name, program->name, program->summary);
	fputs(".SH SYNOPSIS\n", out);
	for (size_t i = 0; i < program->command_count; i++)
		print_roff(out, i ? ".br\n" : "", help_usage(program, program->commands[i], &arena));
	fputs(".SH COMMANDS\n", out);
	for (size_t i = 0; i < program->command_count; i++)
		print_command(out, program, program->commands[i], &arena);
	fputs(".SH SHARED OPTIONS\n", out);
	for (size_t i = 0; i < program->command_count; i++)
		print_shared_groups(out, program, program->commands[i], &arena);
	print_roff(out, ".SH CONFIGURATION\n",
		   "A configuration file is INI, with the long options' names as keys. Keys at the top hold "
		   "for every command that has the option, and those under [COMMAND] for that one. The "
		   "command line wins over the section, and the section over the top.");
	print_roff(out, ".SH EXIT STATUS\n",
		   "0 for success, 1 for a failure, 2 for wrong usage. `diff --fail-above` adds 3 for a "
		   "regression and 4 for too little data.");
	print_roff(out, ".SH SEE ALSO\n",
		   "kvmstat-agent(1), kvmstat-agg(1), and the manual in /usr/share/doc/.");
	arena_release(&arena);
}
