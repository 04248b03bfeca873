/* snapshot.c: the holes and the stale rollups of a window, as of the start of a read. */
#include "aggregator/store/clickhouse/snapshot.h"

#include <stdlib.h>

#include "aggregator/store/clickhouse/operations.h"
#include "aggregator/store/clickhouse/profiles.h"

static void release_snapshot(struct shard *shard)
{
	struct snapshot *snapshot = shard->snapshot;

	if (!snapshot)
		return;
	arena_release(&snapshot->ahead.arena);
	free(snapshot->ahead.summaries.items);
	arena_release(&snapshot->arena);
	free(snapshot);
	shard->snapshot = NULL;
}

/* The snapshots are taken later, once the window is known. */
int clickhouse_begin_read(struct store *store, struct error *err)
{
	profiles_trim_cache(cluster_of(store));
	return 0;
}

void clickhouse_end_read(struct store *store)
{
	struct cluster *cluster = cluster_of(store);

	for (size_t i = 0; i < cluster->shard_count; i++)
		release_snapshot(&cluster->shards[i]);
}

static int by_key(const void *a, const void *b)
{
	return COMPARE(unit_key(*(const struct time_unit *)a), unit_key(*(const struct time_unit *)b));
}

static struct time_units find_stale(int tier, const struct unit_weights *behind,
				    const struct time_units *sources, struct arena *arena)
{
	struct time_unit *units = ARENA_NEW(arena, struct time_unit, behind->count + sources->count);
	size_t count = 0, kept = 0;

	for (size_t i = 0; i < behind->count; i++)
		if (behind->items[i].unit.tier == tier)
			units[count++] = behind->items[i].unit;
	for (const struct time_unit *source = sources->items; source < sources->items + sources->count;
	     source++)
		units[count++] = (struct time_unit){ time_floor(source->start_ns, tier_unit_ns(tier)),
						     source->generation, tier };
	qsort(units, count, sizeof(*units), by_key);
	for (size_t i = 0; i < count; i++)
		if (!kept || by_key(&units[kept - 1], &units[i]))
			units[kept++] = units[i];
	return (struct time_units){ units, kept };
}

struct snapshot *snapshot_of(struct shard *shard, struct range range)
{
	struct snapshot *snapshot = shard->snapshot;
	struct unit_weights behind;

	if (snapshot && snapshot->days.since_ns <= range.since_ns &&
	    range.until_ns <= snapshot->days.until_ns)
		return snapshot;
	release_snapshot(shard);
	shard->snapshot = snapshot = xcalloc(1, sizeof(*snapshot));
	snapshot->days = range_in_days(range);
	snapshot->taken_ns = clock_ns(CLOCK_MONOTONIC);
	snapshot->expiries = expiries_load(shard, snapshot->days, &snapshot->arena);
	behind = unit_weights_behind(shard, snapshot->days, &shard->arena);
	unit_weights_remove_dropped(&behind, &snapshot->expiries);
	for (int tier = TIER_RAW + 1; tier < TIER_COUNT; tier++)
		snapshot->stale[tier] =
			find_stale(tier, &behind, &snapshot->stale[tier_source(tier)], &snapshot->arena);
	return snapshot;
}

struct time_units snapshot_stale(const struct snapshot *snapshot, int tier, struct range range)
{
	struct time_units units = snapshot->stale[tier];

	for (; units.count && units.items->start_ns + tier_unit_ns(tier) <= range.since_ns; units.count--)
		units.items++;
	while (units.count && units.items[units.count - 1].start_ns >= range.until_ns)
		units.count--;
	return units;
}

/* A rollup's notes are stored before its rows, so without such a note the range has no imported rollup. */
static bool has_imported_rollups(const struct snapshot *snapshot, struct range range)
{
	for (const struct expiry *note = snapshot->expiries.items; note != END_OF(&snapshot->expiries);
	     note++)
		if (note->state == EXPIRY_ABSENT && note->range.since_ns < range.until_ns &&
		    range.since_ns < note->range.until_ns)
			return true;
	return false;
}

struct orphan_scope snapshot_orphan_scope(const struct snapshot *snapshot, struct range range)
{
	struct orphan_scope scope = { range, .tiers = 1u << (TIER_COUNT - 1) };

	for (int tier = TIER_GROUPS; tier < TIER_COUNT; tier++) {
		int source = tier_source(tier);

		scope.units[source] = snapshot_stale(snapshot, tier, range);
		scope.tiers |= (unsigned)!!scope.units[source].count << source;
	}
	if (!has_imported_rollups(snapshot, range))
		scope.tiers &= 1u << TIER_RAW;
	return scope;
}

const struct strings *snapshot_hosts(struct shard *shard)
{
	struct snapshot *snapshot = shard->snapshot;
	struct orphan_scope scope = snapshot_orphan_scope(snapshot, snapshot->days);

	if (snapshot->has_hosts)
		return &snapshot->hosts;
	snapshot->has_hosts = true;
	sql_add(shard, "SELECT DISTINCT host FROM (SELECT host FROM hosts");
	if (scope.tiers) {
		sql_add(shard, " UNION ALL SELECT host FROM data WHERE ");
		sql_orphan_candidates(shard, &scope);
	}
	sql_add(shard, ") ORDER BY host");
	for (struct reader rows = shard_select(shard); shard_next(shard, &rows);)
		strings_add(&snapshot->hosts, arena_strdup(&snapshot->arena, get_text(&rows)),
			    &snapshot->arena);
	return &snapshot->hosts;
}

/* Whether a scan of the tier over the range has read the note's partition, itself or for a stale unit. */
static bool was_read(const struct snapshot *snapshot, const struct expiry *note, int tier, struct range range)
{
	struct range common = range_intersect(note->range, range);
	struct time_units stale;

	if (common.since_ns >= common.until_ns)
		return false;
	if (!tier_feeds(note->level, tier))
		return note->level == tier;
	while (tier_source(tier) != note->level)
		tier = tier_source(tier);
	stale = snapshot_stale(snapshot, tier, common);
	for (size_t i = 0; i < stale.count; i++)
		if (stale.items[i].generation == note->generation)
			return true;
	return false;
}

void snapshot_confirm(struct shard *shard, int tier, struct range range)
{
	const struct snapshot *snapshot = shard->snapshot;
	struct expiries now;

	/* Two seconds are taken off because the server's clock has whole seconds. */
	if (clock_ns(CLOCK_MONOTONIC) - snapshot->taken_ns < (DROP_GRACE_S - 2) * NS_PER_S)
		return;
	now = expiries_load(shard, range, &shard->arena);
	for (const struct expiry *note = now.items; note < now.items + now.count; note++)
		if (note->state == EXPIRY_DROPPED && note->age_s >= DROP_GRACE_S &&
		    was_read(snapshot, note, tier, range) &&
		    !expiries_find(&snapshot->expiries, EXPIRY_DROPPED, note->level, note->range.since_ns,
				   note->generation))
			shard_fail(
				shard, -EAGAIN,
				"the detail from %s on expired while it was being read; try again, or start "
				"later than that",
				time_local(note->range.since_ns).text);
}

struct hole_search {
	enum detail detail;
	struct range range;
	VECTOR(struct hole) found;
};

static void find_holes(struct shard *shard, void *context)
{
	struct hole_search *search = context;
	const struct expiries *notes = &snapshot_of(shard, search->range)->expiries;

	pthread_mutex_lock(&shard->cluster->lock);
	for (const struct expiry *note = notes->items; note < notes->items + notes->count; note++) {
		struct level level = { search->detail, tier_period(note->level) };
		struct range common = range_intersect(note->range, search->range);

		if (expiry_is_hole(note, level) && common.since_ns < common.until_ns)
			*VECTOR_PUSH(&search->found) = (struct hole){ level, note->range.since_ns,
								      note->range.until_ns, note->fresh_ns };
	}
	pthread_mutex_unlock(&shard->cluster->lock);
}

int clickhouse_holes(struct store *store, enum detail detail, uint64_t since_ns, uint64_t until_ns,
		     struct arena *arena, struct hole **holes, size_t *count, struct error *err)
{
	struct hole_search search = { detail, { since_ns, until_ns } };
	int ret = cluster_run(cluster_of(store), find_holes, &search, LONG_TIMEOUT_NS, err);

	*holes = VECTOR_TO_ARENA(&search.found, arena);
	*count = search.found.count;
	return ret;
}
