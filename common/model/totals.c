/* totals.c: merges the cells of each VM whose reasons count alike. */
#include "common/model/totals.h"

#include "common/model/working_time.h"

/* A kind is an event and three flags. The exits that count towards latency are kind 0. */
enum { IS_IDLE = 1, IS_NO_WORK = 2, IS_STOP = 4, KINDS_OF_EVENT = 8 };
#define KIND_COUNT (EVENT_KIND_COUNT * KINDS_OF_EVENT)
#define LEFT_OUT UINT8_MAX

_Static_assert(EVENT_VMEXIT == 0 && KIND_COUNT <= LEFT_OUT, "a kind fits a byte");

struct total {
	struct stats stats;
	struct measures measures;
};

/* Each VM has a total for each kind that the summary has. */
struct columns {
	uint8_t *of_reason;
	unsigned count;
	struct {
		uint32_t reason;
		unsigned kind;
	} items[KIND_COUNT];
};

static unsigned kind_of(const struct reason *reason, bool is_stated)
{
	unsigned kind = reason->event * KINDS_OF_EVENT;

	if (reason->event == EVENT_VMEXIT && reason_is_idle(reason))
		kind |= IS_IDLE | (is_stated || reason_is_work(reason) ? 0 : IS_NO_WORK);
	return kind | (!is_stated && reason->code == CODE_STOPPED ? IS_STOP : 0);
}

/* A bit for each kind of event. Unpaired exits are a share of the kind with the most samples. */
static unsigned kept_events(const struct summary *summary, bool is_stated)
{
	unsigned events = 1u << EVENT_VMEXIT | (is_stated ? 0 : 1u << EVENT_WAKEUP);
	u128 samples[EVENT_KIND_COUNT] = { 0 };

	for (size_t i = 0; i < summary->cell_count; i++)
		samples[summary->reasons[summary->cells[i].reason].event] += summary->cells[i].moments.count;
	for (unsigned event = 0; event < EVENT_KIND_COUNT; event++)
		events |= (unsigned)(samples[event] > samples[EVENT_VMEXIT]) << event;
	return events;
}

static void find_columns(struct columns *columns, const struct summary *summary, bool is_stated)
{
	const unsigned events = kept_events(summary, is_stated);

	for (uint32_t i = 0; i < summary->reason_count; i++) {
		unsigned kind = kind_of(&summary->reasons[i], is_stated), column = 0;

		columns->of_reason[i] = LEFT_OUT;
		if (!(events >> summary->reasons[i].event & 1))
			continue;
		while (column < columns->count && columns->items[column].kind != kind)
			column++;
		if (column == columns->count) {
			columns->items[column].reason = i;
			columns->items[columns->count++].kind = kind;
		}
		columns->of_reason[i] = column;
	}
}

struct summary summary_totals(const struct summary *summary, struct arena *arena)
{
	const bool is_stated = working_times_are_stated(summary);
	struct columns columns = { arena_alloc(arena, summary->reason_count) };
	struct summary result = *summary;
	struct total *totals;
	struct cell *cells;

	find_columns(&columns, summary, is_stated);
	totals = ARENA_NEW(arena, struct total, summary->vm_count * columns.count);
	for (size_t i = 0; i < summary->cell_count; i++) {
		const struct cell *cell = &summary->cells[i];
		unsigned column = columns.of_reason[cell->reason];
		struct total *total;
		bool is_busy;

		if (column == LEFT_OUT)
			continue;
		total = &totals[cell->vm * columns.count + column];
		is_busy = !(columns.items[column].kind & ~IS_STOP);
		stats_merge(&total->stats, &cell->moments, is_busy ? &cell->histogram : NULL, arena);
		if (is_busy || !is_stated)
			measures_merge(&total->measures, &cell->measures, arena);
	}
	result.cells = cells = arena_alloc(arena, summary->cell_count * sizeof(*cells));
	result.cell_count = result.wait_count = result.slow_sample_count = 0;
	for (size_t i = 0; i < summary->vm_count * columns.count; i++)
		if (totals[i].stats.moments.count)
			cells[result.cell_count++] = (struct cell){ totals[i].stats.moments,
								    stats_histogram(&totals[i].stats, arena),
								    columns.items[i % columns.count].reason,
								    i / columns.count,
								    VCPU_NONE,
								    totals[i].measures };
	return result;
}
