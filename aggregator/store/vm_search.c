/*
 * vm_search.c: finds VMs in the coarsest rollups, and the edges of their stays in finer ones.
 *
 * A rollup says how long a VM was there, but not when. So where a VM fills only a part of one, that host's
 * day is read again by the hour, then the hour by the minute, and then the minute by the quantum.
 */
#include "aggregator/store/vm_search.h"

#include <stdlib.h>
#include <string.h>

#include "aggregator/store/plan.h"
#include "common/model/vm_identity.h"

/* What one step to finer data may cost. */
#define MAX_SCANS 100
#define MAX_SCANNED_HOSTS 2000
#define NO_ENTRY UINT32_MAX

static const uint64_t steps_ns[] = { NS_PER_DAY, NS_PER_HOUR, NS_PER_MINUTE, NS_PER_S };

struct search {
	const struct vm_query *query;
	struct vm_sightings *found;
	struct vm_stays *stays;
	VECTOR(uint32_t) first_entries; /* by stay */
	struct keymap names;		/* of hosts and groups */
	VECTOR(const char *) kept_names;
	uint32_t scan; /* 0 during the first, which alone adds entries */
};

static const char *keep_name(struct search *search, const char *name)
{
	uint32_t number = keymap_add_text(&search->names, name);

	if (number == search->kept_names.count)
		*VECTOR_PUSH(&search->kept_names) = arena_strdup(search->query->arena, name);
	return search->kept_names.items[number];
}

static uint32_t find_entry(const struct search *search, uint32_t stay, const struct vm *vm)
{
	uint32_t number = stay < search->first_entries.count ? search->first_entries.items[stay] : NO_ENTRY;

	while (number != NO_ENTRY &&
	       !labels_equal(&search->found->entries.items[number].vm.labels, &vm->labels))
		number = search->found->entries.items[number].next;
	return number;
}

static uint32_t add_entry(struct search *search, uint32_t stay, const struct summary *summary,
			  const struct vm *vm)
{
	if (stay == search->first_entries.count)
		*VECTOR_PUSH(&search->first_entries) = NO_ENTRY;
	*VECTOR_PUSH(&search->found->entries) = (struct history_entry){
		.vm = { arena_strdup(search->query->arena, vm->name),
			arena_strdup(search->query->arena, vm->id), vm_identity(vm).pid,
			labels_copy(&vm->labels, search->query->arena) },
		.host = keep_name(search, summary->host),
		.host_group = keep_name(search, summary->host_group),
		.stay = stay,
		.next = search->first_entries.items[stay],
	};
	return search->first_entries.items[stay] = search->found->entries.count - 1;
}

static enum piece_kind kind_of(const struct summary *summary, u128 present_ns)
{
	if (present_ns + PRESENCE_SLACK_NS < summary->measured_ns)
		return PIECE_PARTIAL;
	return summary->measured_ns + PRESENCE_SLACK_NS < summary->length_ns ? PIECE_GAPS : PIECE_FULL;
}

static void add_piece(struct search *search, uint32_t number, const struct summary *summary,
		      const struct vm *vm)
{
	struct history_entry *entry = &search->found->entries.items[number];
	struct history_piece *last =
		entry->last_piece ? &search->found->pieces.items[entry->last_piece - 1] : NULL;
	u128 present_ns = measures_get(&vm->measures, MEASURE_PRESENT_NS);
	struct history_piece piece = { { summary->start_ns, summary->start_ns + summary->length_ns },
				       MIN(present_ns, summary->length_ns),
				       number,
				       kind_of(summary, present_ns) };

	if (last && last->kind == PIECE_FULL && piece.kind == PIECE_FULL &&
	    last->range.until_ns == piece.range.since_ns) {
		last->range.until_ns = piece.range.until_ns;
		return;
	}
	*VECTOR_PUSH(&search->found->pieces) = piece;
	entry->last_piece = search->found->pieces.count;
}

static int take_summary(void *context, const struct summary *summary, struct error *err)
{
	struct search *search = context;
	bool is_selected = selection_has_host(search->query->selection, summary->host_group, summary->host,
					      &summary->labels);

	if (!selection_has_host(&search->query->scanned, summary->host_group, summary->host,
				&summary->labels))
		return 0;
	for (const struct vm *vm = summary->vms; vm < summary->vms + summary->vm_count; vm++) {
		uint32_t stay, number;

		if (!selection_has_vm(search->query->selection, vm))
			continue;
		stay = (search->scan ? vm_stays_find : vm_stays_add)(search->stays, summary, vm, 0);
		number = find_entry(search, stay, vm);
		if (number == NO_ENTRY && !search->scan)
			number = add_entry(search, stay, summary, vm);
		if (number == NO_ENTRY || search->found->entries.items[number].scan != search->scan)
			continue;
		search->found->entries.items[number].is_selected |= is_selected;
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

	return plan_and_scan(search->query->store, scan, range, err);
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
	for (struct history_entry *entry = search->found->entries.items;
	     entry < END_OF(&search->found->entries); entry++) {
		entry->first_stay = vm_stays_first(search->stays, entry->stay);
		if (vm_stays_restarted(search->stays, entry->stay))
			entry->vm.pid = 0;
		if (vms[entry->first_stay].entries++)
			vms[entry->first_stay].has_changed |=
				!labels_equal(vms[entry->first_stay].labels, &entry->vm.labels);
		vms[entry->first_stay].labels = &entry->vm.labels;
		vms[entry->first_stay].is_selected |= entry->is_selected;
	}
	for (size_t i = 0; i < search->found->pieces.count; i++) {
		struct history_entry *entry =
			&search->found->entries.items[search->found->pieces.items[i].entry];

		entry->is_only = vms[entry->first_stay].entries == 1;
		if (vms[entry->first_stay].is_selected &&
		    (!only_changed || vms[entry->first_stay].has_changed))
			search->found->pieces.items[kept++] = search->found->pieces.items[i];
	}
	search->found->pieces.count = kept;
	free(vms);
}

/* A VM with one entry has one period, so only its first and last piece matter. The others are called full. */
static void accept_inner_pieces(struct vm_sightings *found)
{
	for (struct history_entry *entry = found->entries.items; entry < END_OF(&found->entries); entry++) {
		entry->bounds = RANGE_NONE;
		entry->last_piece = 0;
	}
	for (const struct history_piece *piece = found->pieces.items; piece < END_OF(&found->pieces);
	     piece++) {
		struct range *bounds = &found->entries.items[piece->entry].bounds;

		*bounds = (struct range){ MIN(bounds->since_ns, piece->range.since_ns),
					  MAX(bounds->until_ns, piece->range.until_ns) };
	}
	for (struct history_piece *piece = found->pieces.items; piece < END_OF(&found->pieces); piece++) {
		const struct history_entry *entry = &found->entries.items[piece->entry];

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
	struct doubt *doubts = xcalloc(search->found->pieces.count + 1, sizeof(*doubts));
	struct selection selection = search->query->scanned;
	size_t count = 0, kept = 0;
	struct arena arena = { 0 };
	int ret;

	for (const struct history_piece *piece = search->found->pieces.items;
	     piece < END_OF(&search->found->pieces); piece++)
		if (piece->kind != PIECE_FULL)
			doubts[count++] = (struct doubt){ time_floor(piece->range.since_ns, period_ns),
							  search->found->entries.items[piece->entry].host,
							  piece->entry };
	qsort(doubts, count, sizeof(*doubts), by_period_and_host);
	ret = is_affordable(doubts, count, &arena);
	for (size_t i = 0; ret && i < search->found->pieces.count; i++)
		if (search->found->pieces.items[i].kind == PIECE_FULL)
			search->found->pieces.items[kept++] = search->found->pieces.items[i];
	search->found->pieces.count = ret ? kept : search->found->pieces.count;
	for (size_t first = 0, end = 0; first < count && ret > 0; first = end) {
		struct range period = { doubts[first].start_ns, doubts[first].start_ns + period_ns };

		selection.hosts = next_hosts(doubts, count, &end, &arena);
		search->scan++;
		for (size_t i = first; i < end; i++)
			search->found->entries.items[doubts[i].entry].scan = search->scan;
		ret = scan_by(search, &selection, finer_ns, range_intersect(period, search->query->window),
			      err);
		ret = ret < 0 ? ret : 1;
	}
	arena_release(&arena);
	free(doubts);
	return ret;
}

static int run_search(struct search *search, unsigned flags, struct error *err)
{
	struct vm_sightings *found = search->found;
	uint64_t step_ns = steps_ns[flags & VM_HISTORY_FINEST_DATA ? ARRAY_SIZE(steps_ns) - 1 : 0];
	int ret = scan_by(search, &search->query->scanned, step_ns, search->query->window, err);

	if (ret < 0 || !found->pieces.count)
		return ret;
	settle(search, (flags & VM_HISTORY_EXACT_CHANGES) == VM_HISTORY_EXACT_CHANGES);
	accept_inner_pieces(found);
	if (!(flags & VM_HISTORY_EXACT_TIMES))
		return 0;
	for (size_t i = 1; i < ARRAY_SIZE(steps_ns) && !found->is_cut_short; i++) {
		ret = refine(search, steps_ns[i - 1], steps_ns[i], err);
		if (ret < 0)
			return ret;
		found->is_cut_short = !ret;
		accept_inner_pieces(found);
	}
	return 0;
}

int vm_search(const struct vm_query *query, unsigned flags, struct vm_sightings *found, struct error *err)
{
	struct search search = { query, found, vm_stays_new() };
	int ret = run_search(&search, flags, err);

	vm_stays_free(search.stays);
	keymap_release(&search.names);
	free(search.kept_names.items);
	free(search.first_entries.items);
	return MIN(ret, 0);
}

void vm_sightings_release(struct vm_sightings *found)
{
	free(found->entries.items);
	free(found->pieces.items);
}
