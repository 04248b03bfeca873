/* fold.c: keeps the largest reasons and waits of a summary, and merges the rest. */
#include "common/model/fold.h"

#include <stdlib.h>
#include <string.h>

static int rank_of(const struct reason *reason)
{
	if (reason->code == CODE_OTHER)
		return 2;
	return event_is_access(reason->event) && reason->code != CODE_STOPPED;
}

static int by_worth(const void *left, const void *right, void *reasons)
{
	const struct cell *a = left, *b = right;
	const struct reason *of_a = (const struct reason *)reasons + a->reason;
	const struct reason *of_b = (const struct reason *)reasons + b->reason;

	return COMPARE(rank_of(of_a), rank_of(of_b))
		       ?: COMPARE(b->moments.count, a->moments.count) ?: COMPARE(of_a->code, of_b->code);
}

struct remainder {
	struct reason reason;
	struct stats stats;
	struct measures measures;
};

struct reason fold_other_of(const struct reason *reason)
{
	struct reason other = { CODE_OTHER, OTHER_NAME, reason->event, reason->isa };

	if (reason_class(&other) != reason_class(reason))
		other.stated_class = reason_class(reason);
	return other;
}

void fold_reasons(struct summary *summary, size_t kept_count, struct arena *arena)
{
	VECTOR(struct remainder) remainders = { 0 };
	struct reason *reasons;
	struct cell *cells;
	size_t count = 0;

	if (summary->cell_count <= kept_count)
		return;
	cells = arena_copy(arena, summary->cells, summary->cell_count * sizeof(*cells));
	reasons = ARENA_NEW(arena, struct reason, summary->cell_count);
	qsort_r(cells, summary->cell_count, sizeof(*cells), by_worth, (void *)summary->reasons);
	for (; count < kept_count && summary->reasons[cells[count].reason].code != CODE_OTHER; count++) {
		reasons[count] = summary->reasons[cells[count].reason];
		cells[count].reason = count;
	}
	for (const struct cell *cell = cells + count; cell < cells + summary->cell_count; cell++) {
		struct reason other = fold_other_of(&summary->reasons[cell->reason]);
		struct remainder *rest = remainders.items;

		while (rest != END_OF(&remainders) &&
		       (rest->reason.event != other.event || rest->reason.isa != other.isa ||
			rest->reason.stated_class != other.stated_class))
			rest++;
		if (rest == END_OF(&remainders))
			*(rest = VECTOR_PUSH(&remainders)) = (struct remainder){ other };
		stats_merge(&rest->stats, &cell->moments, &cell->histogram, arena);
		measures_merge(&rest->measures, &cell->measures, arena);
	}
	for (const struct remainder *rest = remainders.items; rest != END_OF(&remainders); rest++, count++) {
		reasons[count] = rest->reason;
		cells[count] = (struct cell){ rest->stats.moments, stats_histogram(&rest->stats, arena),
					      count, .vcpu = VCPU_NONE, .measures = rest->measures };
	}
	summary->reasons = reasons;
	summary->cells = cells;
	summary->reason_count = summary->cell_count = count;
	free(remainders.items);
}

/* The time of devices overlaps that of other kinds, so it has a remainder of its own. */
static bool is_remainder(const struct wait *wait)
{
	return wait->kind == WAIT_OTHER || (wait->kind == WAIT_DEVICE && !strcmp(wait->name, OTHER_NAME));
}

static int by_time(const void *left, const void *right)
{
	const struct wait *a = left, *b = right;

	return COMPARE(is_remainder(a), is_remainder(b))
		       ?: COMPARE(b->time_ns, a->time_ns) ?: strcmp(a->name, b->name);
}

void fold_waits(struct summary *summary, size_t kept_count, struct arena *arena)
{
	struct wait *waits,
		rest[] = { { .name = "", .kind = WAIT_OTHER }, { .name = OTHER_NAME, .kind = WAIT_DEVICE } };

	if (summary->wait_count <= kept_count)
		return;
	kept_count -= ARRAY_SIZE(rest);
	waits = arena_copy(arena, summary->waits, summary->wait_count * sizeof(*waits));
	qsort(waits, summary->wait_count, sizeof(*waits), by_time);
	for (size_t i = kept_count; i < summary->wait_count; i++)
		rest[waits[i].kind == WAIT_DEVICE].time_ns += waits[i].time_ns;
	for (size_t i = 0; i < ARRAY_SIZE(rest); i++)
		if (rest[i].time_ns)
			waits[kept_count++] = rest[i];
	summary->waits = waits;
	summary->wait_count = kept_count;
}
