/* diff.c: the options of a diff, its life, and the order of its steps. */
#include <stdlib.h>

#include "common/diff/internal.h"

static int option_gate(void *field, const char *text, struct arena *arena, struct error *err)
{
	struct diff_gate *gate = field;

	gate->given = true;
	return option_percent(&gate->fail_above, text, arena, err);
}

#define FIELD(name) offsetof(struct diff_settings, name)
static const struct option_def defs[] = {
	{ "fail-above", "PERCENT", option_gate, FIELD(gate),
	  "exit with 0 only if the data shows that B is no more than this much worse than A, in latency, "
	  "overhead and waiting; with 3 if it shows that B is, and otherwise with 4" },
	{ "group-by", "LIST", option_list, FIELD(group_by),
	  "a row for each of these, with the parts that grew; a label's key will do for label:KEY",
	  .choices = grouping_list_keys },
	{ "limit", "N", option_count, FIELD(limit), "show only the first N rows" },
	{ 0 },
};
const struct option_group diff_options = { "Gate and rows", defs, sizeof(struct diff_settings) };

int diff_new(struct diff **out, const struct diff_input inputs[DIFF_SIDES], bool simultaneous,
	     const struct diff_settings *settings, struct error *err)
{
	struct diff *diff = xcalloc(1, sizeof(*diff));
	int ret = grouping_choose(&diff->grouping, &settings->group_by, &diff->arena, err);

	diff->settings = *settings;
	diff->simultaneous = simultaneous;
	diff->stays = vm_stays_new();
	diff->judges_whole_vms = true;
	for (int i = 0; i < DIFF_SIDES; i++) {
		diff->sides[i] = (struct side){ .diff = diff, .input = inputs[i], .description = "" };
		diff->judges_whole_vms &= worse_judges_whole_vms(inputs[i].selection);
	}
	if (ret < 0)
		diff_free(diff);
	else
		*out = diff;
	return ret;
}

void diff_free(struct diff *diff)
{
	if (!diff)
		return;
	for (struct side *side = diff->sides; side < diff->sides + DIFF_SIDES; side++) {
		keymap_release(&side->guest_numbers);
		keymap_release(&side->series_numbers);
		keymap_release(&side->kernels);
		free(side->guests.items);
		free(side->series.items);
		free(side->series_of_exits.items);
		free(side->hosts.items);
		free(side->runs.items);
	}
	keymap_release(&diff->hosts);
	keymap_release(&diff->cpus);
	keymap_release(&diff->labels);
	keymap_release(&diff->reference_numbers);
	reason_index_release(&diff->reasons);
	vm_stays_free(diff->stays);
	for (size_t i = 0; i < diff->cohorts.count; i++)
		free(diff->cohorts.items[i].series.items);
	free(diff->cohorts.items);
	free(diff->all.series.items);
	free(diff->references.items);
	free(diff->totals.items);
	arena_release(&diff->arena);
	arena_release(&diff->scratch);
	free(diff);
}

void *diff_side(struct diff *diff, int side)
{
	return &diff->sides[side];
}

void diff_describe(struct diff *diff, int side, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	diff->sides[side].description = arena_vprintf(&diff->arena, format, arguments);
	va_end(arguments);
}

void diff_note(struct diff *diff, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	strings_add(&diff->notes, arena_vprintf(&diff->arena, format, arguments), &diff->arena);
	va_end(arguments);
}

int diff_print(FILE *out, struct diff *diff, const struct output *output, struct error *err)
{
	static const int statuses[] = { [VERDICT_PASS] = 0,
					[VERDICT_UNKNOWN] = DIFF_EXIT_TOO_LITTLE_DATA,
					[VERDICT_REGRESSION] = DIFF_EXIT_REGRESSION };
	int ret = grouping_check_labels(diff, err);
	struct table table;

	if (ret < 0)
		return ret;
	diff_settle(diff);
	diff_match(diff);
	diff_allow_for_load(diff);
	diff_find_doubts(diff);
	diff_judge(diff);
	diff_find_worst_hosts(diff);
	diff_add_caveats(diff);
	table = diff_arrange(diff, output);
	if (output->format == FORMAT_JSON) {
		diff_print_json(out, diff, &table);
	} else if (output->format == FORMAT_CSV) {
		table_print_csv(out, &table);
		diff_print_footer(output->aside ?: stderr, diff);
	} else {
		table_print_text(out, &table, output->ns);
		fputs(table.row_count ? "\n" : "", out);
		diff_print_footer(out, diff);
	}
	return diff->settings.gate.given ? statuses[diff->all.verdict] : 0;
}
