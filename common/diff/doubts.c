/* doubts.c: the hosts whose data cannot show that they are sound: dead, lossy and empty ones. */
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/diff/internal.h"

#define MOST_NAMES 5
/* A large fleet always has some hosts that stand empty. */
#define MOST_EMPTY_SHARE 0.05
/* The lossy hosts of A matter if they are B's own past, or this much of what B is set against. */
#define MOST_LOSSY_SHARE 0.1

struct host_facts {
	bool has_guests[DIFF_SIDES];
	bool had_exits;	       /* on either side */
	uint64_t last_exit_ns; /* in B, of any VM that it has had, wherever that ran by then */
};

static struct host_facts *gather_facts(struct diff *diff)
{
	struct host_facts *facts = ARENA_NEW(&diff->arena, struct host_facts, keymap_count(&diff->hosts));
	uint64_t *last_exit_of_vm_ns = xcalloc(
		diff->sides[DIFF_A].guests.count + diff->sides[DIFF_B].guests.count + 1, sizeof(uint64_t));
	const struct side *b = &diff->sides[DIFF_B];

	for (const struct guest *guest = b->guests.items; guest < END_OF(&b->guests); guest++)
		last_exit_of_vm_ns[guest->vm] = MAX(last_exit_of_vm_ns[guest->vm], guest->last_exit_ns);
	for (int i = 0; i < DIFF_SIDES; i++) {
		const struct side *side = &diff->sides[i];

		for (const struct guest_run *run = side->runs.items; run < END_OF(&side->runs); run++) {
			struct host_facts *host = &facts[run->items[0]->key.host];

			host->has_guests[i] = true;
			for (struct guest **guest = run->items; guest < END_OF(run); guest++) {
				host->had_exits |= (*guest)->last_exit_ns != 0;
				host->last_exit_ns =
					MAX(host->last_exit_ns, last_exit_of_vm_ns[(*guest)->vm]);
			}
		}
	}
	free(last_exit_of_vm_ns);
	return facts;
}

static const char *names_text(struct strings *names, struct arena *arena)
{
	struct strings first = { names->items, MIN(names->count, MOST_NAMES) };

	strings_sort(names);
	/* A recording's host has no name. */
	if (!*names->items[0])
		return "the recording";
	return arena_printf(arena, "%s%s", text_join(arena, &first, ", "),
			    names->count > first.count
				    ? arena_printf(arena, " and %zu more", names->count - first.count)
				    : "");
}

void diff_doubt(struct diff *diff, const char *clause)
{
	strings_add(&diff->doubts, arena_strdup(&diff->arena, clause), &diff->arena);
}

static void doubt(struct diff *diff, const char *what, struct strings *names)
{
	if (names->count)
		strings_add(&diff->doubts,
			    arena_printf(&diff->arena, "%s %s", what, names_text(names, &diff->arena)),
			    &diff->arena);
}

static bool loses_events(const struct side_host *host)
{
	return unpaired_lost_share(&host->exits, host->lost_events) > LOST_HIGH_SHARE;
}

/* Some kernels always leave exits unpaired. That is no doubt about B where it was so in A too. */
static bool leaves_exits_unpaired(const struct side *side)
{
	struct unpaired_tally all = { 0 };

	for (const struct side_host *host = side->hosts.items; host < END_OF(&side->hosts); host++) {
		all.paired += host->exits.paired;
		all.unpaired += host->exits.unpaired;
		all.excess += host->exits.excess;
	}
	return unpaired_is_high(&all);
}

static bool is_empty(const struct diff *diff, const struct side_host *host, const struct host_facts *facts)
{
	const struct selection *a = diff->sides[DIFF_A].input.selection,
			       *b = diff->sides[DIFF_B].input.selection;

	/* Where B is merely a later time, a host that never had a VM is a spare one, and no canary. */
	if (!facts->had_exits)
		return !selection_same_machines(a, b);
	if (!facts->last_exit_ns)
		return true;
	/* An autoscaler lets a host stand empty for a while before it retires it. */
	return host->fate != DIFF_RETIRED &&
	       diff_gap_is_long(host->until_ns - MIN(host->until_ns, facts->last_exit_ns),
				host->until_ns - host->since_ns);
}

static void doubt_b(struct diff *diff, const struct host_facts *facts)
{
	const struct side *b = &diff->sides[DIFF_B];
	bool is_of_vms = selection_narrows(b->input.selection, SELECT_VMS | SELECT_VCPUS);
	bool minds_unpaired = !leaves_exits_unpaired(&diff->sides[DIFF_A]);
	struct strings dead = { 0 }, absent = { 0 }, lossy = { 0 }, empty = { 0 };
	size_t host_count = 0;

	for (uint32_t i = 0; i < b->hosts.count; i++) {
		const struct side_host *host = &b->hosts.items[i];
		const char *name = keymap_key(&diff->hosts, i);
		bool is_in_b = facts[i].has_guests[DIFF_B] ||
			       (!is_of_vms && host->until_ns && (host->is_own || !b->drops_shared));

		host_count += is_in_b;
		if (!is_in_b && is_of_vms && (diff->simultaneous || !facts[i].has_guests[DIFF_A]))
			continue;
		if (host->fate == DIFF_DEAD || host->fate == DIFF_WAS_ABSENT)
			strings_add(host->fate == DIFF_DEAD ? &dead : &absent, name, &diff->arena);
		else if (is_in_b &&
			 (loses_events(host) || (minds_unpaired && unpaired_is_high(&host->exits))))
			strings_add(&lossy, name, &diff->arena);
		else if (is_in_b && !is_of_vms && *name && is_empty(diff, host, &facts[i]))
			strings_add(&empty, name, &diff->arena);
	}
	doubt(diff, "B has stopped hearing from", &dead);
	doubt(diff, "B lacks over a tenth of the time of", &absent);
	doubt(diff, "B has lost events of", &lossy);
	if (empty.count > MOST_EMPTY_SHARE * host_count)
		doubt(diff, "B ends with no guest running on", &empty);
	else if (empty.count)
		diff_note(diff, "B ends with no guest running on %s.", names_text(&empty, &diff->arena));
}

static void doubt_a(struct diff *diff, const struct host_facts *facts)
{
	const struct side *a = &diff->sides[DIFF_A];
	struct strings lossy = { 0 };
	bool is_past_of_b = false;

	for (uint32_t i = 0; i < a->hosts.count; i++) {
		if (facts[i].has_guests[DIFF_A] && loses_events(&a->hosts.items[i])) {
			strings_add(&lossy, keymap_key(&diff->hosts, i), &diff->arena);
			is_past_of_b |= facts[i].has_guests[DIFF_B];
		}
	}
	if (is_past_of_b || (diff->unpaired_hosts && lossy.count > MOST_LOSSY_SHARE * a->runs.count))
		doubt(diff, "A has lost events of", &lossy);
}

void diff_find_doubts(struct diff *diff)
{
	const struct host_facts *facts = gather_facts(diff);

	doubt_b(diff, facts);
	doubt_a(diff, facts);
}
