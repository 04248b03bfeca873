/* vm_history.c: puts what vm_search has found together into the periods, stays and changes of each VM. */
#include "aggregator/store/vm_history.h"

#include <stdlib.h>
#include <string.h>

#include "aggregator/store/plan.h"
#include "aggregator/store/vm_search.h"

/* Testing a host against so many names still costs far less than reading it. */
#define MAX_NARROWED_HOSTS 256
/* The same for the names of VMs, against which every VM of the fleet is tested. */
#define MAX_NARROWED_VMS 64

static int by_entry_and_time(const void *left, const void *right)
{
	const struct history_piece *a = left, *b = right;

	return COMPARE(a->entry, b->entry) ?: COMPARE(a->range.since_ns, b->range.since_ns);
}

/*
 * A VM that fills part of an hour or day, and was there just before it but not just after, most likely spent
 * the first part of it there; and the other way round. Returns the length of the longest such piece.
 */
static uint64_t estimate_edges(struct vm_sightings *found)
{
	struct history_piece *pieces = found->pieces.items;
	uint64_t error_ns = 0, reach_ns = 0;

	for (size_t i = 0; i < found->pieces.count; i++) {
		struct range range = pieces[i].range;
		bool goes_on = i + 1 < found->pieces.count && pieces[i + 1].entry == pieces[i].entry;
		bool is_open_before = reach_ns && reach_ns + NS_PER_MINUTE >= range.since_ns;
		bool is_open_after =
			goes_on && pieces[i + 1].range.since_ns <= range.until_ns + NS_PER_MINUTE;

		reach_ns = goes_on ? MAX(reach_ns, range.until_ns) : 0;
		if (pieces[i].kind != PIECE_PARTIAL || range.until_ns - range.since_ns <= NS_PER_MINUTE)
			continue;
		error_ns = MAX(error_ns, range.until_ns - range.since_ns);
		if (is_open_before && !is_open_after)
			pieces[i].range.until_ns = range.since_ns + pieces[i].present_ns;
		if (is_open_after && !is_open_before)
			pieces[i].range.since_ns = range.until_ns - pieces[i].present_ns;
	}
	return error_ns;
}

/* Joins the pieces of an entry that touch, so that the overlap of a migration does not chop them up. */
static void join_pieces(struct vm_sightings *found)
{
	size_t kept = 0;

	for (size_t i = 0; i < found->pieces.count; i++) {
		struct history_piece piece = found->pieces.items[i],
				     *last = &found->pieces.items[kept - !!kept];

		if (kept && last->entry == piece.entry && piece.range.since_ns <= last->range.until_ns)
			last->range.until_ns = MAX(last->range.until_ns, piece.range.until_ns);
		else
			found->pieces.items[kept++] = piece;
	}
	found->pieces.count = kept;
}

/* Stores give summaries in any order, so ties go by text. */
static int by_vm_and_time(const void *left, const void *right, void *context)
{
	const struct history_piece *a = left, *b = right;
	const struct history_entry *entries = context, *of_a = &entries[a->entry], *of_b = &entries[b->entry];
	int order = COMPARE(of_a->first_stay, of_b->first_stay);

	order = order ?: COMPARE(a->range.since_ns, b->range.since_ns);
	order = order ?: COMPARE(a->range.until_ns, b->range.until_ns);
	return order ?: strcmp(of_a->host, of_b->host) ?: labels_compare(&of_a->vm.labels, &of_b->vm.labels);
}

/* Extends the list's last period on that host, unless the VM has been seen otherwise since that ended. */
static void add_period(struct vm_period *list, size_t *count, struct vm_period period, bool by_labels)
{
	struct vm_period *last = NULL;

	for (size_t i = *count; i && !last; i--)
		last = list[i - 1].host == period.host ? &list[i - 1] : NULL;
	if (!last || (last + 1 < list + *count && last->until_ns < period.since_ns) ||
	    (by_labels && !labels_equal(&last->labels, &period.labels))) {
		list[(*count)++] = period;
	} else if (period.until_ns >= last->until_ns) {
		period.since_ns = last->since_ns;
		*last = period;
	}
}

static struct vm_life make_life(const struct vm_sightings *found, const struct history_piece *pieces,
				size_t count, struct arena *arena)
{
	struct vm_period *periods = ARENA_NEW(arena, struct vm_period, count);
	struct vm_period *stays = ARENA_NEW(arena, struct vm_period, count);
	struct vm_life life = { .periods = periods, .stays = stays };
	uint64_t latest_ns = 0;

	for (const struct history_piece *piece = pieces; piece < pieces + count; piece++) {
		const struct history_entry *entry = &found->entries.items[piece->entry];
		const struct vm_period period = { entry->host, entry->host_group, entry->vm.labels,
						  piece->range.since_ns, piece->range.until_ns };

		add_period(periods, &life.period_count, period, true);
		add_period(stays, &life.stay_count, period, false);
		if (period.until_ns >= latest_ns) {
			latest_ns = period.until_ns;
			life.vm = entry->vm;
		}
	}
	return life;
}

static int by_name(const void *left, const void *right)
{
	const struct vm_life *a = left, *b = right;
	int order = strverscmp(a->vm.name, b->vm.name) ?: strcmp(a->vm.id, b->vm.id);

	return order ?: strcmp(a->stays->host, b->stays->host) ?: COMPARE(a->vm.pid, b->vm.pid);
}

static void make_lives(struct vm_sightings *found, struct vm_history *history, struct arena *arena)
{
	const struct history_entry *entries = found->entries.items;
	const struct history_piece *pieces = found->pieces.items;

	qsort(found->pieces.items, found->pieces.count, sizeof(*pieces), by_entry_and_time);
	history->error_ns = estimate_edges(found);
	join_pieces(found);
	qsort_r(found->pieces.items, found->pieces.count, sizeof(*pieces), by_vm_and_time,
		found->entries.items);
	history->vms = ARENA_NEW(arena, struct vm_life, found->entries.count);
	for (size_t first = 0, end = 0; first < found->pieces.count; first = end) {
		while (end < found->pieces.count &&
		       entries[pieces[end].entry].first_stay == entries[pieces[first].entry].first_stay)
			end++;
		history->vms[history->count++] = make_life(found, pieces + first, end - first, arena);
	}
	qsort(history->vms, history->count, sizeof(*history->vms), by_name);
}

static int find_expired(const struct vm_query *query, struct range *expired, struct error *err)
{
	struct arena arena = { 0 };
	struct fleet fleet = { .selection = query->selection, .arena = &arena };
	struct plan plan;
	int ret = plan_new(&plan, query->store, DETAIL_VMS, &fleet, query->window, err);

	if (ret >= 0)
		*expired = plan_expired(&plan, query->window);
	arena_release(&arena);
	return ret;
}

static int find_history(const struct vm_query *query, unsigned flags, struct vm_history *out,
			struct error *err)
{
	struct vm_sightings found = { 0 };
	int ret;

	*out = (struct vm_history){ ARENA_NEW(query->arena, struct vm_life, 0) };
	ret = find_expired(query, &out->expired, err);
	if (ret >= 0)
		ret = vm_search(query, flags, &found, err);
	if (ret >= 0 && found.pieces.count)
		make_lives(&found, out, query->arena);
	out->is_cut_short = found.is_cut_short;
	vm_sightings_release(&found);
	return ret;
}

/* Makes the query read all hosts. One host's VMs are looked up first, so that it can skip most others. */
static int widen_to_all_hosts(struct vm_query *query, struct error *err)
{
	struct vm_history own = { 0 };
	struct strings names = { 0 };
	int ret = selection_names_one(query->selection, SELECT_HOSTS) ? find_history(query, 0, &own, err) : 0;

	query->scanned =
		selection_without(query->selection, SELECT_HOST_GROUPS | SELECT_HOSTS | SELECT_LABELS);
	for (size_t i = 0; ret >= 0 && i < MIN(own.count, MAX_NARROWED_VMS) && *own.vms[i].vm.name; i++)
		strings_add(&names, selection_literal(own.vms[i].vm.name, query->arena), query->arena);
	if (names.count && names.count == own.count)
		query->scanned.vms = names;
	return ret;
}

int store_vm_history(struct store *store, const struct selection *selection, uint64_t since_ns,
		     uint64_t until_ns, unsigned flags, struct arena *arena, struct vm_history *out,
		     struct error *err)
{
	struct vm_query query = { store, selection, *selection, range_clamp(since_ns, until_ns), arena };
	int ret = store_begin_read(store, err);

	if (ret < 0)
		return ret;
	if (flags & VM_HISTORY_ALL_STAYS)
		ret = widen_to_all_hosts(&query, err);
	if (ret >= 0)
		ret = find_history(&query, flags, out, err);
	store_end_read(store);
	return ret;
}

int store_vm_history_of_days(struct store *store, const struct selection *selection, struct range range,
			     struct arena *arena, struct vm_history *out, struct error *err)
{
	range = range_in_days(range_clamp(range.since_ns, range.until_ns));
	return store_vm_history(store, selection, range.since_ns, range.until_ns, 0, arena, out, err);
}

void vm_history_narrow_to_hosts(struct selection *selection, const struct strings *hosts, struct arena *arena)
{
	if (!hosts->count || hosts->count > MAX_NARROWED_HOSTS)
		return;
	selection->hosts = (struct strings){ 0 };
	for (size_t i = 0; i < hosts->count; i++)
		strings_add(&selection->hosts, selection_literal(hosts->items[i], arena), arena);
}

void vm_history_narrow(const struct vm_history *history, struct selection *selection, struct arena *arena)
{
	struct strings hosts = { 0 };
	struct keymap known = { 0 };

	for (size_t i = 0; i < history->count; i++)
		for (size_t j = 0; j < history->vms[i].stay_count; j++)
			if (keymap_add_text(&known, history->vms[i].stays[j].host) == hosts.count)
				strings_add(&hosts, history->vms[i].stays[j].host, arena);
	vm_history_narrow_to_hosts(selection, &hosts, arena);
	keymap_release(&known);
}

/* Writes the changes between two periods to `changes`, and returns how many there are. */
static size_t list_changes(const struct vm_period *before, const struct vm_period *after,
			   struct vm_change *changes)
{
	const struct label *earlier = before->labels.items, *later = after->labels.items;
	const struct label *earlier_end = END_OF(&before->labels), *later_end = END_OF(&after->labels);
	size_t count = 0;

	while (earlier != earlier_end || later != later_end) {
		int order = earlier == earlier_end ? 1
			    : later == later_end   ? -1
						   : strcmp(earlier->key, later->key);
		struct vm_change change = { after->since_ns, after, order <= 0 ? earlier->key : later->key };

		change.from = order <= 0 ? earlier++->value : NULL;
		change.to = order >= 0 ? later++->value : NULL;
		if (order || strcmp(change.from, change.to))
			changes[count++] = change;
	}
	return count;
}

const struct vm_change *vm_life_changes(const struct vm_life *life, size_t *count, struct arena *arena)
{
	struct vm_change *changes;
	size_t most = 0;

	for (size_t i = 1; i < life->period_count; i++)
		most += life->periods[i - 1].labels.count + life->periods[i].labels.count;
	changes = ARENA_NEW(arena, struct vm_change, most);
	*count = 0;
	for (size_t i = 1; i < life->period_count; i++)
		*count += list_changes(&life->periods[i - 1], &life->periods[i], changes + *count);
	return changes;
}

struct strings vm_history_notes(const struct vm_history *history, struct arena *arena)
{
	struct strings notes = { 0 };

	if (history->error_ns)
		strings_add(&notes,
			    arena_printf(arena, "Some times are estimates, and may be off by up to %s: %s.",
					 history->error_ns > NS_PER_HOUR ? "a day" : "an hour",
					 history->is_cut_short
						 ? "select fewer VMs or a shorter window for exact ones"
						 : "no finer data is kept"),
			    arena);
	if (history->expired.until_ns)
		strings_add(&notes,
			    arena_printf(arena, "Data by VM between %s and %s has expired and is left out.",
					 time_local(history->expired.since_ns).text,
					 time_local(history->expired.until_ns).text),
			    arena);
	return notes;
}
