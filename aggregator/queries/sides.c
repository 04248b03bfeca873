/*
 * sides.c: orders the values of a key from the oldest to the newest.
 *
 * A value that hosts or VMs have changed to is newer than one that they have left. Next, one that appeared
 * later is newer. What that leaves open is ordered as versions are, so 6.12 follows 6.9.
 */
#include "aggregator/queries/sides.h"

#include <stdlib.h>
#include <string.h>

#include "aggregator/store/absences.h"
#include "aggregator/store/vm_history.h"
#include "common/base/keymap.h"
#include "common/base/text.h"

/* A change that came this long before the window still tells which value is the newer. */
#define LOOKBACK_NS (30 * NS_PER_DAY)
/* Values that appear this soon after the first were there from the start. */
#define START_NS (10 * NS_PER_MINUTE)

static const struct option_def defs[] = {
	{ "compare", "KEY", option_text, 0, "host_group, host, label:KEY or vm_label:KEY" },
	{ 0 },
};
static const struct option_group sides_options = { "Sides", defs, sizeof(const char *) };

struct key_value {
	const char *text;
	uint64_t first_ns;
	long gained; /* the changes to it, less those from it */
	bool is_in_window;
};

struct value_census {
	struct range window;
	struct keymap numbers;
	VECTOR(struct key_value) values;
};

/* Notes a time for which one host or VM had a value. `last` is the number of the one that it had before. */
static void see(struct value_census *census, const char *text, struct range range, bool is_selected,
		uint32_t *last)
{
	uint32_t number = text && *text ? keymap_add_text(&census->numbers, text) : KEYMAP_NONE;
	struct key_value *value;

	if (number == KEYMAP_NONE)
		return;
	if (number == census->values.count)
		*VECTOR_PUSH(&census->values) =
			(struct key_value){ keymap_key(&census->numbers, number), range.since_ns };
	value = &census->values.items[number];
	value->first_ns = MIN(value->first_ns, range.since_ns);
	value->is_in_window |= is_selected && range.until_ns > census->window.since_ns;
	if (*last != KEYMAP_NONE && *last != number) {
		census->values.items[*last].gained--;
		value->gained++;
	}
	*last = number;
}

static const char *after_prefix(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix)) && text[strlen(prefix)] ? text + strlen(prefix) : NULL;
}

static const char *value_of_host(const char *key, const char *host, const struct profile *profile)
{
	if (after_prefix(key, "label:"))
		return labels_get(&profile->labels, after_prefix(key, "label:"));
	return strcmp(key, "host") ? profile->host_group : host;
}

static int see_hosts(struct value_census *census, struct store *store, const struct selection *selection,
		     const char *key, struct arena *arena, struct error *err)
{
	struct range reach = { census->window.since_ns - MIN(census->window.since_ns, LOOKBACK_NS),
			       census->window.until_ns };
	struct timeline *timelines;
	size_t count;
	int ret = store_timelines(store, reach, arena, &timelines, &count, err);

	for (size_t i = 0; ret >= 0 && i < count; i++) {
		const struct timeline *line = &timelines[i];
		uint32_t last = KEYMAP_NONE;

		for (const struct span *span = line->spans; span < line->spans + line->count; span++)
			if (span->since_ns < MIN(span->until_ns, reach.until_ns))
				see(census, value_of_host(key, line->host, span->profile),
				    (struct range){ span->since_ns, span->until_ns },
				    selection_has_host(selection, span->profile->host_group, line->host,
						       &span->profile->labels),
				    &last);
	}
	return ret;
}

static int see_vms(struct value_census *census, struct store *store, const struct selection *selection,
		   const char *label, struct arena *arena, struct error *err)
{
	struct vm_history history;
	int ret = store_vm_history(store, selection, census->window.since_ns, census->window.until_ns, 0,
				   arena, &history, err);

	for (size_t i = 0; ret >= 0 && i < history.count; i++) {
		const struct vm_life *life = &history.vms[i];
		uint32_t last = KEYMAP_NONE;

		for (const struct vm_period *period = life->periods;
		     period < life->periods + life->period_count; period++)
			see(census, labels_get(&period->labels, label),
			    (struct range){ period->since_ns, period->until_ns }, true, &last);
	}
	return ret;
}

static int oldest_first(const void *any_a, const void *any_b)
{
	const struct key_value *a = any_a, *b = any_b;

	return COMPARE(COMPARE(a->gained, 0), COMPARE(b->gained, 0)) ?: COMPARE(a->first_ns, b->first_ns)
		       ?: strverscmp(a->text, b->text);
}

static struct strings order_values(struct value_census *census, struct arena *arena)
{
	struct strings ordered = { 0 };
	uint64_t start_ns = UINT64_MAX;

	for (struct key_value *value = census->values.items; value < END_OF(&census->values); value++)
		start_ns = MIN(start_ns, value->first_ns);
	for (struct key_value *value = census->values.items; value < END_OF(&census->values); value++)
		value->first_ns = value->first_ns - start_ns < START_NS ? 0 : value->first_ns;
	if (census->values.count)
		qsort(census->values.items, census->values.count, sizeof(struct key_value), oldest_first);
	for (struct key_value *value = census->values.items; value < END_OF(&census->values); value++)
		if (value->is_in_window)
			strings_add(&ordered, value->text, arena);
	return ordered;
}

static void put_sides(FILE *out, const struct strings *values)
{
	fputs("{\"values\": ", out);
	text_put_json_list(out, values);
	for (size_t back = 2; back; back--) {
		fputs(back == 2 ? ", \"a\": " : ", \"b\": ", out);
		if (values->count >= back)
			text_put_json(out, values->items[values->count - back]);
		else
			fputs("null", out);
	}
	fputs("}\n", out);
}

static int answer(const struct endpoint_call *call, struct error *err)
{
	const struct selection *selection = options_values(call->options, &selection_options);
	const char *key = *(const char **)options_values(call->options, &sides_options) ?: "";
	struct value_census census = { 0 };
	struct arena arena = { 0 };
	int ret = selection_window(selection, call->now_ns, &census.window.since_ns, &census.window.until_ns,
				   err);

	if (ret < 0)
		return ret;
	if (after_prefix(key, "vm_label:"))
		ret = see_vms(&census, call->store, selection, after_prefix(key, "vm_label:"), &arena, err);
	else if (after_prefix(key, "label:") || !strcmp(key, "host") || !strcmp(key, "host_group"))
		ret = see_hosts(&census, call->store, selection, key, &arena, err);
	else
		ret = error_set(
			err, -EUSAGE,
			"'%.100s' cannot be compared; give host_group, host, label:KEY or vm_label:KEY", key);
	if (ret >= 0) {
		struct strings values = order_values(&census, &arena);

		put_sides(call->out, &values);
	}
	keymap_release(&census.numbers);
	free(census.values.items);
	arena_release(&arena);
	return MIN(ret, 0);
}

const struct api_endpoint sides_endpoint = { "sides",
					     { &selection_options, &sides_options },
					     .answer = answer };
