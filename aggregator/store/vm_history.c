/*
 * vm_history.c: finds the periods of VMs from the coarsest rollups, and their edges from finer ones.
 *
 * A rollup says how long a VM was there, but not when. So where a VM fills only a part of one, that host's
 * day is read again by the hour, then the hour by the minute, and then the minute by the quantum.
 */
#include "aggregator/store/vm_history.h"

#include <stdlib.h>
#include <string.h>

#include "aggregator/store/plan.h"
#include "common/model/vm_identity.h"

/* What one step to finer data may cost. */
#define MAX_SCANS 100
#define MAX_SCANNED_HOSTS 2000
/* A VM's presence and its host's measured time come from different readings of the clock. */
#define SLACK_NS (500 * NS_PER_MS)
/* Testing a host against so many names still costs far less than reading it. */
#define MAX_NARROWED_HOSTS 256
/* The same for the names of VMs, against which every VM of the fleet is tested. */
#define MAX_NARROWED_VMS 64
#define NO_ENTRY UINT32_MAX

static const uint64_t steps_ns[] = { NS_PER_DAY, NS_PER_HOUR, NS_PER_MINUTE, NS_PER_S };

/* One VM on one host with one set of labels. */
struct history_entry {
	struct vm vm;
	const char *host, *host_group;
	uint32_t stay, next; /* `next` is the following entry of that stay */
	uint32_t first_stay; /* of its VM */
	uint32_t scan;	     /* the number of the last scan that was to read it */
	size_t last_piece;   /* plus 1 */
	struct range bounds;
	bool is_selected, is_only;
};

/* The time of a summary that holds an entry, or of several that follow each other. */
struct history_piece {
	struct range range;
	uint64_t present_ns;
	uint32_t entry;
	enum {
		PIECE_FULL,
		PIECE_GAPS,
		PIECE_PARTIAL
	} kind; /* the second: the host missed some of the time */
};

struct search {
	struct store *store;
	const struct selection *selection;
	struct selection scanned;
	struct range window;
	struct arena *arena;
	struct vm_stays *stays;
	VECTOR(uint32_t) first_entries; /* by stay */
	VECTOR(struct history_entry) entries;
	VECTOR(struct history_piece) pieces;
	struct keymap names; /* of hosts and groups */
	VECTOR(const char *) kept_names;
	uint32_t scan;
};

static const char *keep_name(struct search *search, const char *name)
{
	uint32_t number = keymap_add_text(&search->names, name);

	if (number == search->kept_names.count)
		*VECTOR_PUSH(&search->kept_names) = arena_strdup(search->arena, name);
	return search->kept_names.items[number];
}

static uint32_t find_entry(const struct search *search, uint32_t stay, const struct vm *vm)
{
	uint32_t number = stay < search->first_entries.count ? search->first_entries.items[stay] : NO_ENTRY;

	while (number != NO_ENTRY && !labels_equal(&search->entries.items[number].vm.labels, &vm->labels))
		number = search->entries.items[number].next;
	return number;
}

static uint32_t add_entry(struct search *search, uint32_t stay, const struct summary *summary,
			  const struct vm *vm)
{
	if (stay == search->first_entries.count)
		*VECTOR_PUSH(&search->first_entries) = NO_ENTRY;
	*VECTOR_PUSH(&search->entries) = (struct history_entry){
		.vm = { arena_strdup(search->arena, vm->name), arena_strdup(search->arena, vm->id),
			vm_identity(vm).pid, labels_copy(&vm->labels, search->arena) },
		.host = keep_name(search, summary->host),
		.host_group = keep_name(search, summary->host_group),
		.stay = stay,
		.next = search->first_entries.items[stay],
	};
	return search->first_entries.items[stay] = search->entries.count - 1;
}

static void add_piece(struct search *search, uint32_t number, const struct summary *summary,
		      const struct vm *vm)
{
	struct history_entry *entry = &search->entries.items[number];
	struct history_piece *last = entry->last_piece ? &search->pieces.items[entry->last_piece - 1] : NULL;
	u128 present_ns = measures_get(&vm->measures, MEASURE_PRESENT_NS);
	struct history_piece piece = { { summary->start_ns, summary->start_ns + summary->length_ns },
				       MIN(present_ns, summary->length_ns),
				       number,
				       present_ns + SLACK_NS < summary->measured_ns	      ? PIECE_PARTIAL
				       : summary->measured_ns + SLACK_NS < summary->length_ns ? PIECE_GAPS
											      : PIECE_FULL };

	if (last && last->kind == PIECE_FULL && piece.kind == PIECE_FULL &&
	    last->range.until_ns == piece.range.since_ns) {
		last->range.until_ns = piece.range.until_ns;
		return;
	}
	*VECTOR_PUSH(&search->pieces) = piece;
	entry->last_piece = search->pieces.count;
}

static int take_summary(void *context, const struct summary *summary, struct error *err)
{
	struct search *search = context;
	bool is_selected =
		selection_has_host(search->selection, summary->host_group, summary->host, &summary->labels);

	if (!selection_has_host(&search->scanned, summary->host_group, summary->host, &summary->labels))
		return 0;
	for (const struct vm *vm = summary->vms; vm < summary->vms + summary->vm_count; vm++) {
		uint32_t stay, number;

		if (!selection_has_vm(search->selection, vm))
			continue;
		stay = (search->scan ? vm_stays_find : vm_stays_add)(search->stays, summary, vm, 0);
		number = find_entry(search, stay, vm);
		if (number == NO_ENTRY && !search->scan)
			number = add_entry(search, stay, summary, vm);
		if (number == NO_ENTRY || search->entries.items[number].scan != search->scan)
			continue;
		search->entries.items[number].is_selected |= is_selected;
		add_piece(search, number, summary, vm);
	}
	return 0;
}

static int scan_by(struct search *search, const struct selection *selection, uint64_t step_ns,
		   struct range range, struct error *err)
{
	const struct report_needs needs = {
		.hosts = true, .vms = true, .quantum_ns = step_ns, .only_totals = true
	};
	struct scan scan = {
		.selection = selection, .needs = &needs, .visit = take_summary, .context = search
	};

	return plan_and_scan(search->store, scan, range, err);
}

/* Tells each entry its VM, and drops the pieces of VMs that are not asked for. */
static void settle(struct search *search, bool only_changed)
{
	struct {
		uint32_t entries;
		const struct labels *labels;
		bool is_selected, has_changed;
	} *vms = xcalloc(search->first_entries.count + 1, sizeof(*vms));
	size_t kept = 0;

	vm_stays_settle(search->stays);
	for (struct history_entry *entry = search->entries.items; entry < END_OF(&search->entries); entry++) {
		entry->first_stay = vm_stays_first(search->stays, entry->stay);
		if (vm_stays_restarted(search->stays, entry->stay))
			entry->vm.pid = 0;
		if (vms[entry->first_stay].entries++)
			vms[entry->first_stay].has_changed |=
				!labels_equal(vms[entry->first_stay].labels, &entry->vm.labels);
		vms[entry->first_stay].labels = &entry->vm.labels;
		vms[entry->first_stay].is_selected |= entry->is_selected;
	}
	for (size_t i = 0; i < search->pieces.count; i++) {
		struct history_entry *entry = &search->entries.items[search->pieces.items[i].entry];

		entry->is_only = vms[entry->first_stay].entries == 1;
		if (vms[entry->first_stay].is_selected &&
		    (!only_changed || vms[entry->first_stay].has_changed))
			search->pieces.items[kept++] = search->pieces.items[i];
	}
	search->pieces.count = kept;
	free(vms);
}

/* A VM with one entry has one period, so only its first and last piece matter. The others are called full. */
static void accept_inner_pieces(struct search *search)
{
	for (struct history_entry *entry = search->entries.items; entry < END_OF(&search->entries); entry++) {
		entry->bounds = (struct range){ UINT64_MAX, 0 };
		entry->last_piece = 0;
	}
	for (const struct history_piece *piece = search->pieces.items; piece < END_OF(&search->pieces);
	     piece++) {
		struct range *bounds = &search->entries.items[piece->entry].bounds;

		*bounds = (struct range){ MIN(bounds->since_ns, piece->range.since_ns),
					  MAX(bounds->until_ns, piece->range.until_ns) };
	}
	for (struct history_piece *piece = search->pieces.items; piece < END_OF(&search->pieces); piece++) {
		const struct history_entry *entry = &search->entries.items[piece->entry];

		if (entry->is_only &&
		    (piece->kind == PIECE_GAPS || (entry->bounds.since_ns < piece->range.since_ns &&
						   piece->range.until_ns < entry->bounds.until_ns)))
			piece->kind = PIECE_FULL;
	}
}

/* An entry that has to be read again for the period that starts at `start_ns`. */
struct doubt {
	uint64_t start_ns;
	const char *host;
	uint32_t entry;
};

static int by_period_and_host(const void *left, const void *right)
{
	const struct doubt *a = left, *b = right;

	return COMPARE(a->start_ns, b->start_ns) ?: strcmp(a->host, b->host);
}

/* Takes as many doubts from `*at` on as one scan can clear, and yields their hosts. */
static struct strings next_hosts(const struct doubt *doubts, size_t count, size_t *at, struct arena *arena)
{
	struct strings hosts = { 0 };

	for (size_t first = *at; *at < count && doubts[*at].start_ns == doubts[first].start_ns; ++*at) {
		if (*at > first && doubts[*at].host == doubts[*at - 1].host)
			continue;
		if (hosts.count == MAX_LISTED_HOSTS)
			break;
		strings_add(&hosts, selection_literal(doubts[*at].host, arena), arena);
	}
	return hosts;
}

static bool is_affordable(const struct doubt *doubts, size_t count, struct arena *arena)
{
	size_t scans = 0, hosts = 0;

	for (size_t at = 0; at < count && scans <= MAX_SCANS && hosts <= MAX_SCANNED_HOSTS; scans++)
		hosts += next_hosts(doubts, count, &at, arena).count;
	return scans <= MAX_SCANS && hosts <= MAX_SCANNED_HOSTS;
}

/* Replaces the pieces that are not full by finer ones. Returns 0 if that would cost too much, and else 1. */
static int refine(struct search *search, uint64_t period_ns, uint64_t finer_ns, struct error *err)
{
	struct doubt *doubts = xcalloc(search->pieces.count + 1, sizeof(*doubts));
	struct selection selection = search->scanned;
	size_t count = 0, kept = 0;
	struct arena arena = { 0 };
	int ret;

	for (const struct history_piece *piece = search->pieces.items; piece < END_OF(&search->pieces);
	     piece++)
		if (piece->kind != PIECE_FULL)
			doubts[count++] =
				(struct doubt){ time_floor(piece->range.since_ns, period_ns),
						search->entries.items[piece->entry].host, piece->entry };
	qsort(doubts, count, sizeof(*doubts), by_period_and_host);
	ret = is_affordable(doubts, count, &arena);
	for (size_t i = 0; ret && i < search->pieces.count; i++)
		if (search->pieces.items[i].kind == PIECE_FULL)
			search->pieces.items[kept++] = search->pieces.items[i];
	search->pieces.count = ret ? kept : search->pieces.count;
	for (size_t first = 0, end = 0; first < count && ret > 0; first = end) {
		struct range period = { doubts[first].start_ns, doubts[first].start_ns + period_ns };

		selection.hosts = next_hosts(doubts, count, &end, &arena);
		search->scan++;
		for (size_t i = first; i < end; i++)
			search->entries.items[doubts[i].entry].scan = search->scan;
		ret = MIN(scan_by(search, &selection, finer_ns, range_intersect(period, search->window), err),
			  0)
			      ?: 1;
	}
	arena_release(&arena);
	free(doubts);
	return ret;
}

static int by_entry_and_time(const void *left, const void *right)
{
	const struct history_piece *a = left, *b = right;

	return COMPARE(a->entry, b->entry) ?: COMPARE(a->range.since_ns, b->range.since_ns);
}

/*
 * A VM that fills part of an hour or day, and was there just before it but not just after, most likely spent
 * the first part of it there; and the other way round. Returns the length of the longest such piece.
 */
static uint64_t estimate_edges(struct search *search)
{
	struct history_piece *pieces = search->pieces.items;
	uint64_t error_ns = 0, reach_ns = 0;

	for (size_t i = 0; i < search->pieces.count; i++) {
		struct range range = pieces[i].range;
		bool goes_on = i + 1 < search->pieces.count && pieces[i + 1].entry == pieces[i].entry;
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
static void join_pieces(struct search *search)
{
	size_t kept = 0;

	for (size_t i = 0; i < search->pieces.count; i++) {
		struct history_piece piece = search->pieces.items[i],
				     *last = &search->pieces.items[kept - !!kept];

		if (kept && last->entry == piece.entry && piece.range.since_ns <= last->range.until_ns)
			last->range.until_ns = MAX(last->range.until_ns, piece.range.until_ns);
		else
			search->pieces.items[kept++] = piece;
	}
	search->pieces.count = kept;
}

/* Stores give summaries in any order, so ties go by text. */
static int by_vm_and_time(const void *left, const void *right, void *context)
{
	const struct history_piece *a = left, *b = right;
	const struct history_entry *entries = context, *of_a = &entries[a->entry], *of_b = &entries[b->entry];

	return COMPARE(of_a->first_stay, of_b->first_stay) ?: COMPARE(a->range.since_ns, b->range.since_ns) ?: COMPARE(a->range.until_ns, b->range.until_ns) ?: strcmp(of_a->host, of_b->host) ?: labels_compare(&of_a->vm.labels, &of_b->vm.labels);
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

static struct vm_life make_life(const struct search *search, const struct history_piece *pieces, size_t count)
{
	struct vm_period *periods = ARENA_NEW(search->arena, struct vm_period, count);
	struct vm_period *stays = ARENA_NEW(search->arena, struct vm_period, count);
	struct vm_life life = { .periods = periods, .stays = stays };
	uint64_t latest_ns = 0;

	for (const struct history_piece *piece = pieces; piece < pieces + count; piece++) {
		const struct history_entry *entry = &search->entries.items[piece->entry];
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

	return strverscmp(a->vm.name, b->vm.name) ?: strcmp(a->vm.id, b->vm.id) ?: strcmp(a->stays->host, b->stays->host) ?: COMPARE(a->vm.pid, b->vm.pid);
}

static void make_lives(struct search *search, struct vm_history *history)
{
	const struct history_entry *entries = search->entries.items;
	const struct history_piece *pieces = search->pieces.items;

	qsort(search->pieces.items, search->pieces.count, sizeof(*pieces), by_entry_and_time);
	history->error_ns = estimate_edges(search);
	join_pieces(search);
	qsort_r(search->pieces.items, search->pieces.count, sizeof(*pieces), by_vm_and_time,
		search->entries.items);
	history->vms = ARENA_NEW(search->arena, struct vm_life, search->first_entries.count);
	for (size_t first = 0, end = 0; first < search->pieces.count; first = end) {
		while (end < search->pieces.count &&
		       entries[pieces[end].entry].first_stay == entries[pieces[first].entry].first_stay)
			end++;
		history->vms[history->count++] = make_life(search, pieces + first, end - first);
	}
	qsort(history->vms, history->count, sizeof(*history->vms), by_name);
}

static int find_expired(struct search *search, struct range *expired, struct error *err)
{
	struct arena arena = { 0 };
	struct fleet fleet = { .selection = search->selection, .arena = &arena };
	struct plan plan;
	int ret = plan_new(&plan, search->store, DETAIL_VMS, &fleet, search->window, err);

	if (ret >= 0)
		*expired = plan_expired(&plan, search->window);
	arena_release(&arena);
	return ret;
}

static int run_search(struct search *search, unsigned flags, struct vm_history *history, struct error *err)
{
	int ret = find_expired(search, &history->expired, err);

	if (ret >= 0)
		ret = scan_by(search, &search->scanned, steps_ns[0], search->window, err);
	if (ret < 0 || !search->pieces.count)
		return ret;
	settle(search, (flags & VM_HISTORY_EXACT_CHANGES) == VM_HISTORY_EXACT_CHANGES);
	accept_inner_pieces(search);
	for (size_t i = 1;
	     flags & VM_HISTORY_EXACT_TIMES && i < ARRAY_SIZE(steps_ns) && !history->is_cut_short; i++) {
		ret = refine(search, steps_ns[i - 1], steps_ns[i], err);
		if (ret < 0)
			return ret;
		history->is_cut_short = !ret;
		accept_inner_pieces(search);
	}
	make_lives(search, history);
	return 0;
}

static int find_history(struct search search, unsigned flags, struct vm_history *out, struct error *err)
{
	int ret;

	*out = (struct vm_history){ ARENA_NEW(search.arena, struct vm_life, 0) };
	search.stays = vm_stays_new();
	ret = run_search(&search, flags, out, err);
	vm_stays_free(search.stays);
	keymap_release(&search.names);
	free(search.kept_names.items);
	free(search.first_entries.items);
	free(search.entries.items);
	free(search.pieces.items);
	return MIN(ret, 0);
}

/* Makes the search read all hosts. The VMs of one host are looked up first, so that it can skip most others.
 */
static int widen_to_all_hosts(struct search *search, struct error *err)
{
	struct vm_history own = { 0 };
	struct strings names = { 0 };
	int ret = selection_names_one(search->selection, SELECT_HOSTS) ? find_history(*search, 0, &own, err)
								       : 0;

	search->scanned =
		selection_without(search->selection, SELECT_HOST_GROUPS | SELECT_HOSTS | SELECT_LABELS);
	for (size_t i = 0; ret >= 0 && i < MIN(own.count, MAX_NARROWED_VMS) && *own.vms[i].vm.name; i++)
		strings_add(&names, selection_literal(own.vms[i].vm.name, search->arena), search->arena);
	if (names.count && names.count == own.count)
		search->scanned.vms = names;
	return ret;
}

int store_vm_history(struct store *store, const struct selection *selection, uint64_t since_ns,
		     uint64_t until_ns, unsigned flags, struct arena *arena, struct vm_history *out,
		     struct error *err)
{
	struct search search = { store, selection, *selection, range_clamp(since_ns, until_ns), arena };
	int ret = store_begin_read(store, err);

	if (ret < 0)
		return ret;
	if (flags & VM_HISTORY_ALL_STAYS)
		ret = widen_to_all_hosts(&search, err);
	if (ret >= 0)
		ret = find_history(search, flags, out, err);
	store_end_read(store);
	return ret;
}

int store_vm_history_of_days(struct store *store, const struct selection *selection, struct range range,
			     struct arena *arena, struct vm_history *out, struct error *err)
{
	range = range_in_days(range_clamp(range.since_ns, range.until_ns));
	return store_vm_history(store, selection, range.since_ns, range.until_ns, 0, arena, out, err);
}

void narrow_to_hosts(struct selection *selection, const struct strings *hosts, struct arena *arena)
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
	narrow_to_hosts(selection, &hosts, arena);
	keymap_release(&known);
}

/* Writes the changes between two periods to `changes`, and returns how many there are. */
static size_t list_changes(const struct vm_period *before, const struct vm_period *after,
			   struct vm_change *changes)
{
	const struct label *old = before->labels.items, *new = after->labels.items;
	const struct label *old_end = END_OF(&before->labels), *new_end = END_OF(&after->labels);
	size_t count = 0;

	while (old != old_end || new != new_end) {
		int order = old == old_end ? 1 : new == new_end ? -1 : strcmp(old->key, new->key);
		struct vm_change change = { after->since_ns, after, order <= 0 ? old->key : new->key };

		change.from = order <= 0 ? old++->value : NULL;
		change.to = order >= 0 ? new ++->value : NULL;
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
