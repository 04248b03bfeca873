/* rules_file.c: reads [alert NAME] sections, and gives them their defaults. */
#include "aggregator/alerts/engine/rules_file.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "aggregator/alerts/engine/kinds.h"
#include "common/base/text.h"
#include "common/cli/config.h"

#define DEFAULT_NAME "default"
#define MAX_RULES 100
#define MAX_NAME_BYTES 64
#define MAX_WINDOW_STEPS 50000

static bool is_off(const char *text)
{
	struct error ignored;
	bool on;

	return option_flag(&on, text, NULL, &ignored) == 0 && *text && !on;
}

/* Unlike an option, a rule takes no bare number at all: `for = 3` might mean three steps. */
static int option_window(void *field, const char *text, struct arena *arena, struct error *err)
{
	if (*text && !text[strspn(text, "0123456789.")])
		return error_set(err, -EUSAGE, "'%s' needs a unit, as in 500us, 30s or 5m", text);
	return option_duration(field, text, arena, err);
}

static int option_window_or_off(void *field, const char *text, struct arena *arena, struct error *err)
{
	*(uint64_t *)field = 0;
	return is_off(text) ? 0 : option_window(field, text, arena, err);
}

static int option_share_or_off(void *field, const char *text, struct arena *arena, struct error *err)
{
	*(double *)field = 0;
	return is_off(text) ? 0 : option_percent(field, text, arena, err);
}

static int option_step(void *field, const char *text, struct arena *arena, struct error *err)
{
	const uint64_t *step_ns = field;
	int ret = option_window(field, text, arena, err);

	if (ret == 0 && (*step_ns % NS_PER_S || NS_PER_HOUR % *step_ns))
		return error_set(err, -EUSAGE, "%s is not whole seconds that divide an hour, such as 10s",
				 text);
	return ret;
}

static int option_ratio(void *field, const char *text, struct arena *arena, struct error *err)
{
	if (option_number(field, text, arena, err) < 0 || *(double *)field <= 1)
		return error_set(err, -EUSAGE, "'%s' is not a number above 1, such as 1.5", text);
	return 0;
}

static int option_by(void *field, const char *text, struct arena *arena, struct error *err)
{
	static const char *const keys[] = { "host_group", "host", "vm", "ev_name" };
	struct strings *list = field;
	int ret = option_list(field, text, arena, err);

	for (size_t i = 0; ret >= 0 && i < list->count; i++)
		if ((ret = OPTION_CHOOSE("key", list->items[i], keys, err)) >= 0)
			list->items[i] = keys[ret];
	return MIN(ret, 0);
}

static int find_measure(const char *name, struct arena *arena, const struct column **out, struct error *err)
{
	struct strings names = { 0 };

	for (size_t i = 0; i < report_column_count; i++) {
		enum unit unit = report_columns[i].unit;

		if (unit == UNIT_TEXT || unit == UNIT_ID || unit == UNIT_TIME)
			continue;
		if (column_is_called(&report_columns[i], name)) {
			*out = &report_columns[i];
			return 0;
		}
		strings_add(&names, report_columns[i].name, arena);
	}
	return option_refuse("column", name, &names, NULL, err);
}

static int parse_amount(const char *text, enum unit unit, struct arena *arena, double *value,
			struct error *err)
{
	uint64_t duration_ns = 0;
	int ret;

	if (unit == UNIT_DURATION) {
		ret = option_window(&duration_ns, text, arena, err);
		*value = duration_ns;
	} else if (unit == UNIT_PERCENT) {
		ret = option_percent(value, text, arena, err);
		*value *= 100;
	} else {
		ret = option_number(value, text, arena, err);
	}
	return ret;
}

/* Removes blanks, and the no-break spaces that text copied from a web page has. */
static char *without_spaces(const char *text, struct arena *arena)
{
	char *bare = arena_zero(arena, strlen(text) + 1), *end = bare;

	for (; *text; text++)
		if (!strncmp(text, "\xc2\xa0", 2))
			text++;
		else if (!isblank((unsigned char)*text))
			*end++ = *text;
	return bare;
}

static int option_limit(void *field, const char *text, struct arena *arena, struct error *err)
{
	struct limit *limit = ARENA_NEW(arena, struct limit, 1), **last = field;
	const char *test = without_spaces(text, arena), *sign = strpbrk(test, "<>"), *amount;
	int ret;

	if (!sign || sign[1] == '=')
		return error_set(err, -EUSAGE,
				 "'%s' is not COLUMN > VALUE or COLUMN < VALUE, such as p99_t > 2ms", text);
	amount = sign + 1;
	ret = find_measure(arena_strndup(arena, test, sign - test), arena, &limit->column, err);
	if (ret == 0)
		ret = parse_amount(amount, limit->column->unit, arena, &limit->value, err);
	if (ret < 0)
		return ret;
	limit->amount = amount;
	limit->below = *sign == '<';
	limit->text = arena_printf(arena, "%s %c %s", limit->column->name, *sign, amount);
	for (; *last; last = &(*last)->next)
		if ((*last)->column == limit->column && (*last)->below == limit->below)
			return error_set(err, -EUSAGE, "the rule has %s already; start another section",
					 (*last)->text);
	*last = limit;
	return 0;
}

/* Windows with no preset follow from the step. docs/alerts.md explains the keys. */
#define FIELD(name) offsetof(struct rule, name)
static const struct option_def defs[] = {
	{ "severity", "WORD", option_text, FIELD(severity) },
	{ "overrides", NULL, option_flag, FIELD(overrides), .preset = "yes" },
	{ "step", "TIME", option_step, FIELD(step_ns), .preset = "1m" },
	{ "delay", "TIME", option_window, FIELD(delay_ns) },
	{ "for", "TIME", option_window, FIELD(for_ns) },
	{ "clear", "TIME", option_window, FIELD(clear_ns) },
	{ "latency", NULL, option_flag, FIELD(latency), .preset = "on" },
	{ "ratio", "N", option_ratio, FIELD(ratio), .preset = "1.5" },
	{ "group-ratio", "N", option_ratio, FIELD(group_ratio) },
	{ "overhead", NULL, option_flag, FIELD(overhead) },
	{ "overhead-ratio", "N", option_ratio, FIELD(overhead_ratio) },
	{ "excess", "TIME", option_window_or_off, FIELD(excess_ns), .preset = "2ms" },
	{ "baseline", "TIME", option_window, FIELD(baseline_ns) },
	{ "lag", "TIME", option_window, FIELD(lag_ns) },
	{ "warm-up", "TIME", option_window, FIELD(warm_up_ns) },
	{ "limit", "TEST", option_limit, FIELD(limits) },
	{ "by", "LIST", option_by, FIELD(by), .preset = "host" },
	{ "silent", "TIME", option_window_or_off, FIELD(silent_ns), .preset = "3m" },
	{ "grace", "TIME", option_window_or_off, FIELD(grace_ns), .preset = "30m" },
	{ "lossy", "PERCENT", option_share_or_off, FIELD(lossy), .preset = "0.1%" },
	{ 0 },
};
static const struct option_group rule_options = { "Rule", defs, sizeof(struct rule) };

static bool any_given(const struct rule *rule, const char *const *names)
{
	for (; *names; names++)
		if (options_given(rule->options, *names))
			return true;
	return false;
}
#define ANY_GIVEN(rule, ...) any_given(rule, (const char *const[]){ __VA_ARGS__, NULL })

static void choose_kinds(struct rule *rule)
{
	for (const struct alert_kind *kind = alert_kinds; kind < alert_kinds + alert_kind_count; kind++)
		if (!strcmp(rule->name, DEFAULT_NAME) || any_given(rule, kind->keys))
			rule->kinds[rule->kind_count++] = kind;
	if (!rule->kind_count)
		rule->kinds[rule->kind_count++] = &alert_kinds[0];
}

static void fill_in_defaults(struct rule *rule)
{
	uint64_t step_ns = rule->step_ns;

	rule->delay_ns = rule->delay_ns ?: MIN(step_ns + 2 * NS_PER_S, 15 * NS_PER_S);
	rule->for_ns = rule->for_ns ?: 3 * step_ns;
	rule->clear_ns = rule->clear_ns ?: 5 * step_ns;
	rule->baseline_ns = rule->baseline_ns ?: MAX(60 * step_ns, rule->warm_up_ns);
	rule->lag_ns = rule->lag_ns ?: rule->for_ns + 2 * step_ns;
	rule->warm_up_ns = rule->warm_up_ns ?: rule->baseline_ns / 4;
	rule->group_ratio = rule->group_ratio ?: (1 + rule->ratio) / 2;
	rule->overhead_ratio = rule->overhead_ratio ?: 2 * rule->ratio - 1;
	if (!options_given(rule->options, "overhead"))
		rule->overhead = rule->latency ? rule_has_whole_vms(rule)
					       : options_given(rule->options, "overhead-ratio");
	rule->selection.no_idle = !selection_names(&rule->selection, SELECT_REASONS);
}

static int finish_rule(struct rule *rule, struct error *err)
{
	struct rule *values = options_values(rule->options, &rule_options);
	uint64_t longest_ns;

	options_finish(rule->options);
	values->name = rule->name;
	values->line = rule->line;
	values->options = rule->options;
	values->selection = *(struct selection *)options_values(rule->options, &selection_options);
	*rule = *values;
	choose_kinds(rule);
	fill_in_defaults(rule);

	longest_ns = MAX(MAX(rule->for_ns, rule->clear_ns), MAX(rule->baseline_ns, rule->lag_ns));
	if (longest_ns / rule->step_ns > MAX_WINDOW_STEPS)
		return error_set(err, -EUSAGE, "a window of %s is over the limit of %d steps; raise step",
				 duration_exact(longest_ns).text, MAX_WINDOW_STEPS);
	if (rule->baseline_ns < rule->step_ns || rule->baseline_ns < rule->warm_up_ns)
		return error_set(err, -EUSAGE, "baseline (%s) must be no shorter than step (%s) and warm-up",
				 duration_exact(rule->baseline_ns).text, duration_exact(rule->step_ns).text);
	if (rule->delay_ns > NS_PER_HOUR)
		return error_set(err, -EUSAGE, "delay is over the limit of an hour");
	if (rule->overhead && !rule_has_whole_vms(rule))
		return error_set(err, -EUSAGE,
				 "overhead is of all exits of a VM; remove ev-name, class and event");
	if (!rule->limits && options_given(rule->options, "by"))
		return error_set(err, -EUSAGE,
				 "by only applies to limits; add one, as in limit = p99_t > 2ms");
	return 0;
}

static struct rule *find_rule(const struct rules *rules, const char *name)
{
	for (size_t i = 0; i < rules->list.count; i++)
		if (!strcasecmp(rules->list.items[i].name, name))
			return &rules->list.items[i];
	return NULL;
}

static void add_rule(struct rules *rules, const char *name, int line)
{
	static const struct option_group *const groups[] = { &selection_options, &rule_options, NULL };
	struct options *options = options_new(groups);

	name = strcasecmp(name, DEFAULT_NAME) ? arena_strdup(options_arena(options), name) : DEFAULT_NAME;
	*VECTOR_PUSH(&rules->list) = (struct rule){ .name = name, .line = line, .options = options };
}

static int begin_rule(struct rules *rules, const struct config_entry *entry, struct error *err)
{
	const char *name = entry->title;
	const struct rule *twin = find_rule(rules, name);

	if (!*name || strlen(name) > MAX_NAME_BYTES || strchr(name, '/') || !text_is_utf8(name, strlen(name)))
		return error_set(err, -EUSAGE,
				 "a rule needs a name of up to %d bytes with no /, as in [alert db]",
				 MAX_NAME_BYTES);
	if (twin)
		return error_set(err, -EUSAGE, "line %d has a rule named %s too; rename one", twin->line,
				 name);
	if (rules->list.count == MAX_RULES)
		return error_set(err, -EUSAGE, "over the limit of %d rules; a rule may select many groups",
				 MAX_RULES);
	add_rule(rules, name, entry->line);
	return 0;
}

static int take_entry(void *context, const struct config_entry *entry, struct error *err)
{
	struct rules *rules = context;
	struct rule *rule;
	int ret;

	if (strcmp(entry->section, "alert"))
		return 0;
	if (!entry->key)
		return begin_rule(rules, entry, err);
	rule = &rules->list.items[rules->list.count - 1];
	ret = options_set(rule->options, entry->key, entry->value, err);
	if (ret == 0 && ANY_GIVEN(rule, "since", "until", "vcpu", "no-idle"))
		return error_set(err, -EUSAGE, "a rule cannot select by %s; remove the line", entry->key);
	/* The message names the key as an option of the command line, which it is not. */
	if (ret < 0 && !strncmp(err->message, "--", 2))
		memmove(err->message, err->message + 2, strlen(err->message) - 1);
	return ret;
}

static void put_default_last(struct rules *rules)
{
	struct rule *found = find_rule(rules, DEFAULT_NAME), *last, rule;

	if (!found) {
		add_rule(rules, DEFAULT_NAME, 0);
		return;
	}
	rule = *found;
	last = &rules->list.items[rules->list.count - 1];
	memmove(found, found + 1, (last - found) * sizeof(rule));
	*last = rule;
}

static void add_stand_ins(struct rules *rules)
{
	struct rules all = { 0 };

	for (const struct rule *rule = rules->list.items; rule < END_OF(&rules->list); rule++) {
		struct rule copy = *rule;

		*VECTOR_PUSH(&all.list) = *rule;
		copy.stands_in = true;
		copy.overhead = false;
		copy.kind_count = 0;
		for (size_t i = 0; i < rule->kind_count; i++)
			if (rule->kinds[i]->by_series)
				copy.kinds[copy.kind_count++] = rule->kinds[i];
		if (!copy.kind_count || options_given(rule->options, "event"))
			continue;
		while (EVENTS_OF_KVM >> ++copy.selection.event)
			*VECTOR_PUSH(&all.list) = copy;
	}
	free(rules->list.items);
	*rules = all;
}

int rules_read(struct rules **out, const char *path, struct error *err)
{
	struct rules *rules = xcalloc(1, sizeof(*rules));
	int ret = path ? config_read(path, take_entry, rules, err) : 0;

	put_default_last(rules);
	for (size_t i = 0; ret >= 0 && i < rules->list.count; i++) {
		struct rule *rule = &rules->list.items[i];

		ret = finish_rule(rule, err);
		if (ret < 0)
			error_prepend(err, "%s:%d: [alert %s]: ", path, rule->line, rule->name);
	}
	if (ret < 0) {
		rules_free(rules);
		return ret;
	}
	add_stand_ins(rules);
	*out = rules;
	return 0;
}

void rules_free(struct rules *rules)
{
	if (!rules)
		return;
	for (size_t i = 0; i < rules->list.count; i++)
		if (!rules->list.items[i].stands_in)
			options_free(rules->list.items[i].options);
	free(rules->list.items);
	free(rules);
}
