/* completion.c: after the last summary, joins the stays of each VM, and gives rows their names and totals. */
#include <stdlib.h>
#include <string.h>

#include "common/report/grouper.h"

static void merge_exposure(struct exposure *into, const struct exposure *from, struct arena *arena)
{
	into->host_ns += from->host_ns;
	measures_merge(&into->vms, &from->vms, arena);
	if (into->working && from->working)
		working_time_merge(into->working, from->working);
	for (int population = 0; population < POPULATION_COUNT; population++)
		into->weighted_ns[population] += from->weighted_ns[population];
}

static void merge_row(struct row *into, const struct row *from, struct arena *arena)
{
	struct histogram histogram = stats_histogram(&from->stats, arena);

	stats_merge(&into->stats, &from->stats.moments, &histogram, arena);
	if (!from->extras)
		return;
	if (!into->extras)
		into->extras = ARENA_NEW(arena, struct row_extras, 1);
	into->extras->weighted_samples += from->extras->weighted_samples;
	measures_merge(&into->extras->cells, &from->extras->cells, arena);
}

/* Shows as much of a stay's place as is needed to tell its VM from others. */
static void show_reach(struct grouper *grouper, struct grouped_scope *scope)
{
	enum vm_reach reach = vm_stays_reach(grouper->stays, scope->key.vm);
	struct vm vm = vm_of_scope(scope);

	if (reach == VM_REACH_GROUP)
		scope->shown.host_group = scope->host_group;
	if (reach == VM_REACH_HOST)
		scope->shown.host = scope->host;
	if (vm_stays_restarted(grouper->stays, scope->key.vm))
		scope->shown.pid = 0;
	grouper->report->has_twins |= reach != VM_REACH_FLEET && vm_can_be_followed(&vm);
}

/* Yields, for each scope, the first one of the same VM, to which it has added its exposure. */
static uint32_t *join_scopes(struct grouper *grouper)
{
	uint32_t *joined = xcalloc(grouper->scopes.count, sizeof(*joined));
	VECTOR(uint32_t) firsts = { 0 };
	struct keymap numbers = { 0 };

	for (uint32_t i = 0; i < grouper->scopes.count; i++) {
		struct grouped_scope *scope = grouper->scopes.items[i];
		const uint32_t key[] = { scope->key.place, vm_stays_first(grouper->stays, scope->key.vm),
					 scope->key.vcpu, scope->key.vm_labels };
		uint32_t number = keymap_add(&numbers, key, sizeof(key));

		if (number >= firsts.count)
			*VECTOR_PUSH(&firsts) = i;
		joined[i] = firsts.items[number];
		if (joined[i] == i)
			show_reach(grouper, scope);
		else
			merge_exposure(&grouper->scopes.items[joined[i]]->shown.exposure,
				       &scope->shown.exposure, &grouper->report->arena);
	}
	free(firsts.items);
	keymap_release(&numbers);
	return joined;
}

/* Which stays are of one VM is known only once all of them are, so up to here each had its own rows. */
static void join_stays(struct grouper *grouper)
{
	struct report *report = grouper->report;
	size_t count = report->rows.count, kept = 0;
	uint32_t *joined;

	vm_stays_settle(grouper->stays);
	joined = join_scopes(grouper);
	for (size_t i = 0; i < count; i++) {
		struct row_key key = grouper->row_keys.items[i];
		struct row row = report->rows.items[i];

		if (joined[key.scope] != key.scope)
			merge_row(grouper_find_row(grouper, (struct row_key){ joined[key.scope], key.topic }),
				  &row, &report->arena);
	}
	for (size_t i = 0; i < report->rows.count; i++) {
		struct row_key key = grouper->row_keys.items[i];

		if (joined[key.scope] == key.scope) {
			grouper->row_keys.items[kept] = key;
			report->rows.items[kept++] = report->rows.items[i];
		}
	}
	report->rows.count = grouper->row_keys.count = kept;
	free(joined);
}

static void complete_rows(struct grouper *grouper)
{
	struct report *report = grouper->report;
	VECTOR(struct moments *) wholes = { 0 };
	struct keymap quanta = { 0 };

	for (size_t i = 0; i < report->rows.count; i++) {
		struct row_key key = grouper->row_keys.items[i];
		const struct topic *topic = &grouper->topics.items[key.topic];
		struct row *row = &report->rows.items[i];
		uint32_t number;

		row->scope = &grouper->scopes.items[key.scope]->shown;
		row->reason = grouper->by & BY_EV_NAME ? &grouper->reasons.reasons.items[key.topic] : NULL;
		row->class_name = topic->class_name;
		if (topic->wait)
			row->extras->wait = topic->wait;
		number = keymap_add(&quanta, &row->scope->quantum_ns, sizeof(uint64_t));
		if (number >= wholes.count)
			*VECTOR_PUSH(&wholes) = ARENA_NEW(&report->arena, struct moments, 1);
		moments_merge(wholes.items[number], &row->stats.moments);
		row->whole = wholes.items[number];
		if (!topic->is_idle) {
			moments_merge(&report->busy_total, &row->stats.moments);
			report->busy_rate += row_rate(row);
		}
	}
	for (size_t i = 0; i < wholes.count; i++)
		moments_merge(&report->total, wholes.items[i]);
	if (grouper->by & BY_WAIT_KIND)
		report->total = (struct moments){ .total_ns = report->total.total_ns };
	free(wholes.items);
	keymap_release(&quanta);
}

/* A VM that is stopped has no samples, and one that only halts has none that count, but both have figures. */
static void add_rows_without_samples(struct grouper *grouper)
{
	const struct report *report = grouper->report;
	const struct selection *selection = &report->query.selection;
	bool of_all_exits = selection->event == EVENT_VMEXIT && !selection_names(selection, SELECT_REASONS);

	if (grouper->by & (BY_EV_NAME | BY_CLASS | BY_WAIT_KIND))
		return;
	for (uint32_t i = 0; i < grouper->scopes.count; i++) {
		const struct working_time *time = grouper->scopes.items[i]->shown.exposure.working;

		if (time && ((report->layout.shows_stops && time->stopped_ns > 0) ||
			     (of_all_exits && time->followed_ns > 0)))
			grouper_find_row(grouper, (struct row_key){ i, 0 });
	}
}

void grouper_finish(struct grouper *grouper)
{
	struct report *report = grouper->report;

	if (report->layout.needs.working_time)
		add_rows_without_samples(grouper);
	if (grouper->stays)
		join_stays(grouper);
	/* A hint that was given up on the way would be of only some of the data. */
	if (report->query.wants_hints && !report->layout.needs.working_time &&
	    !report->layout.hints_at_working_time)
		for (size_t i = 0; i < grouper->scopes.count; i++)
			grouper->scopes.items[i]->shown.exposure.working = NULL;
	for (size_t i = 0; i < grouper->scopes.count && report->layout.needs.rates; i++) {
		struct grouped_scope *scope = grouper->scopes.items[i];

		scope->shown.exposure.span_ns = places_span_ns(report->places, scope->key.place);
	}
	complete_rows(grouper);
}

struct strings grouper_hosts_of(const struct grouper *grouper, const struct keymap *vm_names,
				struct arena *arena)
{
	struct strings hosts = { 0 };
	struct keymap known = { 0 };

	for (size_t i = 0; grouper->stays && i < grouper->scopes.count; i++) {
		const struct grouped_scope *scope = grouper->scopes.items[i];

		if (keymap_find(vm_names, scope->shown.vm, strlen(scope->shown.vm)) != KEYMAP_NONE &&
		    keymap_add_text(&known, scope->host) == hosts.count)
			strings_add(&hosts, scope->host, arena);
	}
	keymap_release(&known);
	return hosts;
}
