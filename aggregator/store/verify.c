/* verify.c: reads a whole store and tells what is damaged. */
#include <inttypes.h>
#include <stdlib.h>

#include "aggregator/store/plan.h"

/* Without a snapshot, levels may differ while a summary is on its way to all of them. */
#define SETTLE_NS (10 * NS_PER_MINUTE)

void verification_fault(struct verification *verification, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	text = xvasprintf(format, arguments);
	va_end(arguments);
	verification->faults++;
	verification->tell(verification->context, text);
	free(text);
}

/* What one level holds of one hour or day. */
struct level_sums {
	u128 samples, total_ns;
	uint64_t pieces;
};

static int add_sums(void *context, const struct summary *summary, struct error *err)
{
	struct level_sums *sums = context;

	sums->pieces++;
	for (size_t i = 0; i < summary->cell_count; i++) {
		sums->samples += summary->cells[i].moments.count;
		sums->total_ns += summary->cells[i].moments.total_ns;
	}
	return 0;
}

/* Returns 1 if the level has lost nothing of the range to expiry, and 0 if it has. */
static int is_whole(struct store *store, struct level level, struct range range, struct error *err)
{
	struct arena arena = { 0 };
	struct hole *holes = NULL;
	size_t count = 0;
	int ret = store->backend->holes(store, level.detail, range.since_ns, range.until_ns, &arena, &holes,
					&count, err);
	bool whole = true;

	for (size_t i = 0; i < count; i++)
		whole &= holes[i].level.period < level.period;
	arena_release(&arena);
	return ret < 0 ? ret : whole;
}

/* Every level that has the whole range must have the same sums. `period` is the range's length. */
static int compare_levels(struct store *store, struct range range, enum period period,
			  struct verification *verification, struct error *err)
{
	struct level_sums first = { 0 };
	int first_number = -1, ret = 0;

	for (int number = 0; number < LEVEL_COUNT && ret >= 0; number++) {
		struct level_sums sums = { 0 };
		const struct level level = level_of_number(number);
		const struct scan scan = { level,
					   range.since_ns,
					   range.until_ns,
					   &(struct selection){ 0 },
					   &(struct report_needs){
						   .hosts = true, .histograms = true, .all_events = true },
					   .visit = add_sums,
					   .context = &sums };

		if (level.period > period || (period == PERIOD_DAY && level.period < PERIOD_HOUR) ||
		    (ret = is_whole(store, level, range, err)) <= 0 ||
		    (ret = store->backend->scan(store, &scan, err)) < 0)
			continue;
		verification->pieces += sums.pieces;
		if (first_number < 0) {
			first = sums;
			first_number = number;
		} else if (sums.samples != first.samples || sums.total_ns != first.total_ns) {
			struct level other = level_of_number(first_number);

			verification_fault(verification,
					   "the %s from %s has %" PRIu64 " samples by %s and %s, but %" PRIu64
					   " by %s and %s",
					   period_names[period], time_local(range.since_ns).text,
					   (uint64_t)first.samples, detail_names[other.detail],
					   period_names[other.period], (uint64_t)sums.samples,
					   detail_names[level.detail], period_names[level.period]);
		}
	}
	return MIN(ret, 0);
}

static bool has_reports(const struct fleet *fleet, struct range range)
{
	for (const struct timeline *line = fleet->timelines; line < fleet->timelines + fleet->count; line++)
		for (const struct span *span = line->spans; span < line->spans + line->count; span++)
			if (span->since_ns < range.until_ns && span->until_ns > range.since_ns)
				return true;
	return false;
}

/* For a database that checks its own bytes: what is left to check is that our rollups add up. */
static int verify_levels(struct store *store, struct verification *verification, struct error *err)
{
	uint64_t settled_ns = clock_ns(CLOCK_REALTIME) - SETTLE_NS, since_ns, until_ns;
	struct arena arena = { 0 };
	struct fleet fleet = { &(struct selection){ 0 }, &arena };
	int ret = store_span(store, &since_ns, &until_ns, err);

	if (ret >= 0)
		ret = fleet_load(&fleet, store, (struct range){ since_ns, until_ns }, err);
	for (enum period period = PERIOD_HOUR; period <= PERIOD_DAY; period++) {
		struct range range = { time_floor(since_ns, period_ns(period)) };

		for (; ret >= 0 && range.since_ns < until_ns; range.since_ns = range.until_ns) {
			range.until_ns = range.since_ns + period_ns(period);
			if (range.until_ns <= settled_ns && has_reports(&fleet, range))
				ret = compare_levels(store, range, period, verification, err);
		}
	}
	arena_release(&arena);
	return ret;
}

int store_verify(struct store *store, struct verification *verification, struct error *err)
{
	struct arena arena = { 0 };
	int ret = store_begin_read(store, err);

	if (ret < 0)
		return ret;
	ret = (store->backend->verify ?: verify_levels)(store, verification, err);
	store_end_read(store);
	for (const struct damage *damage = store->damage.found.items; damage != END_OF(&store->damage.found);
	     damage++) {
		if (damage->is_accepted)
			verification->accepted++;
		else
			verification_fault(verification, "%s: %s",
					   damage->is_listed ? "set aside" : "damaged",
					   damage_text(damage, &arena));
	}
	arena_release(&arena);
	return ret;
}

static int only_for_files(struct error *err)
{
	return error_set(
		err, -EUSAGE,
		"--repair and --salvage are for a store in the data folder; from ClickHouse, save what "
		"is sound with `export`, and `import` it into a new database");
}

int store_accept_damage(struct store *store, struct error *err)
{
	return store->backend->accept_damage ? store->backend->accept_damage(store, err)
					     : only_for_files(err);
}

int store_salvage(struct store *store, const char *folder, struct error *err)
{
	return store->backend->salvage ? store->backend->salvage(store, folder, err) : only_for_files(err);
}
