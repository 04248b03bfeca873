/*
 * put.c: hands a batch to the backend, without the imported rollups of groups that it must leave out.
 *
 * A group's rollup does not say which hosts it holds. So it is new only if the group has nothing in its
 * period, and it is known to be a copy of what is stored by its sums. host_record.h judges all the rest.
 */
#include <stdlib.h>

#include "aggregator/store/backend.h"
#include "common/base/keymap.h"

struct sums {
	u128 measured_ns, samples, total_ns, summaries;
};

/* The sums of what is stored, by the identity that a group's rollup of `period` would have. */
struct census {
	enum period period;
	struct keymap numbers;
	VECTOR(struct sums) sums;
};

static void add_sums(struct sums *sums, const struct summary *summary)
{
	sums->summaries++;
	sums->measured_ns += summary->measured_ns;
	for (size_t i = 0; i < summary->cell_count; i++) {
		sums->samples += summary->cells[i].moments.count;
		sums->total_ns += summary->cells[i].moments.total_ns;
	}
}

static bool sums_equal(const struct sums *a, const struct sums *b)
{
	return a->measured_ns == b->measured_ns && a->samples == b->samples && a->total_ns == b->total_ns;
}

static struct sums *sums_of(struct census *census, const struct summary *summary)
{
	struct identity identity = group_identity(summary, census->period);
	uint32_t number = keymap_add(&census->numbers, &identity, sizeof(identity));

	if (number == census->sums.count)
		*VECTOR_PUSH(&census->sums) = (struct sums){ 0 };
	return &census->sums.items[number];
}

static int count_stored(void *census, const struct summary *summary, struct error *err)
{
	add_sums(sums_of(census, summary), summary);
	return 0;
}

static int take_census(struct store *store, struct census *census, enum period period, uint64_t since_ns,
		       uint64_t until_ns, struct error *err)
{
	const struct scan scan = { { DETAIL_GROUPS, period }, since_ns,		until_ns,
				   &(struct selection){ 0 },  &scan_needs_all,	.whole = true,
				   .visit = count_stored,     .context = census };

	return store->backend->scan(store, &scan, err);
}

static void census_release(struct census *census)
{
	keymap_release(&census->numbers);
	free(census->sums.items);
}

/* Returns 1 if the period after `finer` holds more of the group than is left at `finer`, and else 0. */
static int has_lost_some(struct store *store, const struct summary *summary, enum period finer,
			 struct error *err)
{
	struct census left = { finer + 1 }, all = { finer + 1 };
	uint64_t length_ns = period_ns(finer + 1), since_ns = time_floor(summary->start_ns, length_ns);
	int ret = take_census(store, &left, finer, since_ns, since_ns + length_ns, err);

	if (ret >= 0)
		ret = take_census(store, &all, finer + 1, since_ns, since_ns + length_ns, err);
	if (ret >= 0)
		ret = !sums_equal(sums_of(&left, summary), sums_of(&all, summary));
	census_release(&left);
	census_release(&all);
	return ret;
}

/* Sets `is_new` and `overlaps`. Where its level has a hole, a coarser rollup may be all that is left. */
static int judge(struct store *store, struct arrival *arrival, struct census *census,
		 const struct hole *holes, size_t hole_count, struct error *err)
{
	const struct summary *summary = arrival->summary;
	struct sums offered = { 0 }, *stored = sums_of(census, summary);
	int taken = stored->summaries > 0;

	add_sums(&offered, summary);
	for (const struct hole *hole = holes; hole < holes + hole_count && !taken; hole++)
		if (hole->level.period >= census->period && hole->level.period < PERIOD_DAY &&
		    hole->since_ns <= summary->start_ns && summary->start_ns < hole->until_ns)
			taken = has_lost_some(store, summary, hole->level.period, err);
	arrival->is_new = !taken;
	arrival->overlaps = taken && !sums_equal(stored, &offered);
	if (!taken)
		*stored = offered;
	return MIN(taken, 0);
}

/* The rollups are all of one period. Those that follow each other in time share one scan. */
static int judge_all(struct store *store, struct arrival *batch, size_t count, struct error *err)
{
	struct census census = { arrival_level(batch).period };
	uint64_t length_ns = period_ns(census.period), since_ns = UINT64_MAX, until_ns = 0;
	struct keymap scanned = { 0 };
	struct arena arena = { 0 };
	struct hole *holes = NULL;
	size_t hole_count = 0;
	int ret = 0;

	for (size_t i = 0; i < count && ret >= 0;) {
		uint64_t from_ns = time_floor(batch[i].summary->start_ns, length_ns), to_ns = from_ns;

		for (; i < count; i++) {
			uint64_t start_ns = time_floor(batch[i].summary->start_ns, length_ns);

			if (keymap_find(&scanned, &start_ns, sizeof(start_ns)) != KEYMAP_NONE)
				continue;
			if (start_ns != to_ns)
				break;
			keymap_add(&scanned, &start_ns, sizeof(start_ns));
			to_ns += length_ns;
		}
		since_ns = MIN(since_ns, from_ns);
		until_ns = MAX(until_ns, to_ns);
		if (from_ns < to_ns)
			ret = take_census(store, &census, census.period, from_ns, to_ns, err);
	}
	if (ret >= 0)
		ret = store->backend->holes(store, DETAIL_GROUPS, since_ns, until_ns, &arena, &holes,
					    &hole_count, err);
	for (size_t i = 0; i < count && ret >= 0; i++)
		ret = judge(store, &batch[i], &census, holes, hole_count, err);
	census_release(&census);
	keymap_release(&scanned);
	arena_release(&arena);
	return ret;
}

static int put_groups(struct store *store, struct arrival *batch, size_t count, uint64_t now_ns,
		      struct error *err)
{
	struct arrival *fresh;
	size_t fresh_count = 0;
	int ret = store_begin_read(store, err);

	if (ret < 0)
		return ret;
	ret = judge_all(store, batch, count, err);
	store_end_read(store);
	fresh = xcalloc(count, sizeof(*fresh));
	for (size_t i = 0; i < count; i++)
		if (batch[i].is_new)
			fresh[fresh_count++] = batch[i];
	if (ret >= 0 && fresh_count)
		ret = store->backend->put(store, fresh, fresh_count, now_ns, err);
	/* The backend knows by their identity those that have expired, or that another import has put. */
	for (size_t i = 0, j = 0; i < count; i++)
		if (batch[i].is_new)
			batch[i].is_new = fresh[j++].is_new;
	free(fresh);
	return ret;
}

/* A group's rollup is judged by what is stored before it, so it goes only with others of its period. */
static bool may_share_put(const struct arrival *a, const struct arrival *b)
{
	if (*a->summary->host && *b->summary->host)
		return true;
	return !*a->summary->host && !*b->summary->host && arrival_level(a).period == arrival_level(b).period;
}

int store_put(struct store *store, struct arrival *batch, size_t count, uint64_t now_ns, struct error *err)
{
	int ret = 0;

	for (size_t first = 0, end; first < count && ret >= 0; first = end) {
		for (end = first + 1; end < count && may_share_put(&batch[first], &batch[end]);)
			end++;
		ret = *batch[first].summary->host
			      ? store->backend->put(store, batch + first, end - first, now_ns, err)
			      : put_groups(store, batch + first, end - first, now_ns, err);
		store_monitor_note_write(store->monitor, ret < 0 ? err : NULL);
	}
	return ret;
}
