/*
 * complete.c: shell completion. The scripts for bash and zsh hold no words of their own, and ask the program.
 */
#include <string.h>

#include "common/cli/help.h"

static void offer(FILE *out, const char *word, const char *before, const struct strings *choices)
{
	for (size_t i = 0; i < choices->count; i++)
		if (!strncmp(choices->items[i], word, strlen(word)))
			fprintf(out, "%s%s\n", before, choices->items[i]);
}

static void offer_argument(FILE *out, const struct option_def *def, const char *word, struct arena *arena)
{
	const char *item = word + strlen(word);
	struct strings choices = { 0 };

	if (!def->choices) {
		if (!strcmp(def->argument, "FILE") || !strcmp(def->argument, "DIR"))
			fprintf(out, "%s\n", def->argument);
		return;
	}
	/* In a list, only the last item is being typed. */
	while (item > word && item[-1] != ',' && item[-1] != '+')
		item--;
	def->choices(&choices, arena);
	offer(out, item, arena_strndup(arena, word, item - word), &choices);
}

static void offer_for_command(FILE *out, const struct command *command, const char *previous,
			      const char *word)
{
	struct options *options = command_new_options(command);
	struct arena *arena = options_arena(options);
	const struct option_def *def =
		*previous == '-' ? options_find(options, previous + strspn(previous, "-")) : NULL;
	struct strings names = { 0 };

	if (def && def->argument) {
		offer_argument(out, def, word, arena);
	} else if (*word != '-' && command->max_operands) {
		fputs(strstr(command->operands, "DIR") ? "DIR\n" : "FILE\n", out);
	} else {
		command_list_options(command, &names, arena);
		offer(out, word + strspn(word, "-"), "--", &names);
	}
	options_free(options);
}

void help_print_completions(FILE *out, const struct program *program, char **words, size_t count)
{
	const struct command *command = count > 1 ? program_find_command(program, words[0]) : NULL;

	if (command)
		offer_for_command(out, command, words[count - 2], words[count - 1]);
	for (size_t i = 0; count == 1 && i < program->command_count; i++)
		if (!strncmp(program->commands[i]->name, words[0], strlen(words[0])))
			fprintf(out, "%s\n", program->commands[i]->name);
}
