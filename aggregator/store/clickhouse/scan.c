/* scan.c: cuts a long scan into windows that a shard can hold, and joins the short ones of an export. */
#include "aggregator/store/clickhouse/operations.h"
#include "aggregator/store/clickhouse/select.h"
#include "aggregator/store/clickhouse/snapshot.h"

/* The most rows that an export reads ahead. */
#define AHEAD_WEIGHT 400000

/*
 * If the scan may touch more than PARTITIONS_AT_ONCE of some tier, the length of the shortest such; else 0.
 */
static uint64_t crowded_partition_ns(const struct snapshot *snapshot, int tier, struct range window)
{
	uint64_t length_ns = 0;

	for (;; tier = tier_source(tier)) {
		struct time_units stale = snapshot_stale(snapshot, tier, window);

		if (tier_period(tier) <= PERIOD_MINUTE &&
		    window.until_ns - window.since_ns > PARTITIONS_AT_ONCE * tier_partition_ns(tier))
			length_ns = tier_partition_ns(tier);
		if (!stale.count)
			return length_ns;
		window = (struct range){ stale.items->start_ns,
					 stale.items[stale.count - 1].start_ns + tier_unit_ns(tier) };
	}
}

/* Scans the window in pieces, each of which has data in at most PARTITIONS_AT_ONCE of those partitions. */
static void scan_shard(struct shard *shard, void *context)
{
	struct scan piece = *(const struct scan *)context;
	struct range window = { piece.since_ns, piece.until_ns };
	struct snapshot *snapshot = snapshot_of(shard, window);
	uint64_t step_ns = crowded_partition_ns(snapshot, tier_of(piece.level), window);
	struct unit_weights steps = { 0 };

	if (step_ns)
		steps = unit_weights_by_step(shard, tier_of(piece.level), window, step_ns, &snapshot->arena);
	for (size_t i = PARTITIONS_AT_ONCE; piece.since_ns < window.until_ns; i += PARTITIONS_AT_ONCE) {
		piece.until_ns = i < steps.count ? time_ceil(steps.items[i].unit.start_ns,
							     period_ns(piece.level.period))
						 : window.until_ns;
		if (piece.since_ns < piece.until_ns)
			select_summaries(shard, &piece);
		piece.since_ns = piece.until_ns;
	}
}

static int keep_copy(void *context, const struct summary *summary, struct error *err)
{
	struct read_ahead *ahead = context;

	*VECTOR_PUSH(&ahead->summaries) = summary_copy(summary, &ahead->arena);
	return 0;
}

/* The time up to which AHEAD_WEIGHT rows reach. It is `since_ns` if the first step alone has more. */
static uint64_t read_ahead_until_ns(struct unit_weights *steps, uint64_t since_ns, uint64_t step_ns,
				    uint64_t end_ns)
{
	uint64_t weight = 0;

	for (; steps->count && steps->items->unit.start_ns + step_ns <= since_ns; steps->count--)
		steps->items++;
	for (size_t i = 0; i < steps->count; i++) {
		weight += steps->items[i].weight;
		if (weight > AHEAD_WEIGHT)
			return MAX(since_ns, steps->items[i].unit.start_ns);
	}
	return end_ns;
}

static void read_ahead(struct shard *shard, const struct scan *scan)
{
	struct snapshot *snapshot = shard->snapshot;
	struct read_ahead *ahead = &snapshot->ahead;
	uint64_t step_ns = period_ns(MAX(scan->level.period, PERIOD_MINUTE));
	struct scan further = *scan;

	if (!ahead->steps.items || level_number(ahead->level) != level_number(scan->level) ||
	    scan->since_ns < ahead->range.since_ns)
		ahead->steps = unit_weights_by_step(shard, tier_of(scan->level), snapshot->days, step_ns,
						    &snapshot->arena);
	ahead->level = scan->level;
	ahead->summaries.count = 0;
	arena_reset(&ahead->arena);
	further.until_ns =
		read_ahead_until_ns(&ahead->steps, scan->since_ns, step_ns, snapshot->days.until_ns);
	further.visit = keep_copy;
	further.context = ahead;
	ahead->range = (struct range){ further.since_ns, further.until_ns };
	scan_shard(shard, &further);
}

static bool has_ahead(const struct read_ahead *ahead, const struct scan *scan)
{
	return level_number(ahead->level) == level_number(scan->level) &&
	       ahead->range.since_ns <= scan->since_ns && scan->until_ns <= ahead->range.until_ns;
}

/*
 * An export asks for one period at a time. A statement for each would cost more than its rows, so it reads
 * ahead.
 */
static void export_shard(struct shard *shard, void *context)
{
	const struct scan *scan = context;
	const struct read_ahead *ahead =
		&snapshot_of(shard, (struct range){ scan->since_ns, scan->until_ns })->ahead;

	if (!has_ahead(ahead, scan))
		read_ahead(shard, scan);
	if (!has_ahead(ahead, scan)) {
		scan_shard(shard, context);
		return;
	}
	for (size_t i = 0; i < ahead->summaries.count && shard->failure >= 0; i++) {
		const struct summary *summary = ahead->summaries.items[i];

		if (scan->since_ns <= summary->start_ns && summary->start_ns < scan->until_ns)
			shard->failure = scan->visit(scan->context, summary, &shard->err);
	}
	shard->failure = MIN(shard->failure, 0);
}

int clickhouse_scan(struct store *store, const struct scan *scan, struct error *err)
{
	struct cluster *cluster = cluster_of(store);
	int ret = store_check_deadline(store, err);

	if (!scan->whole)
		return ret ?: cluster_run(cluster, scan_shard, (void *)scan, LONG_TIMEOUT_NS, err);
	/* The shards take turns, so that the summaries of one host come together. */
	for (size_t i = 0; i < cluster->shard_count && !ret; i++)
		ret = shard_run(&cluster->shards[i], export_shard, (void *)scan, LONG_TIMEOUT_NS, err);
	return ret;
}
