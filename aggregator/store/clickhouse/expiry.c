/* expiry.c: reads and writes the notes on partitions that expire. */
#include "aggregator/store/clickhouse/expiry.h"

#include <inttypes.h>

#include "aggregator/store/clickhouse/tier.h"

struct expiries expiries_load(struct shard *shard, struct range range, struct arena *arena)
{
	uint64_t longest_ns = tier_partition_ns(PERIOD_DAY);
	VECTOR(struct expiry) found = { 0 };

	sql_add(shard,
		"SELECT state, level, since_ns, until_ns, lot, fresh_ns, toInt64(now() - noted) FROM expiry "
		"WHERE until_ns > %" PRIu64 " AND since_ns < %" PRIu64,
		time_floor(range.since_ns, longest_ns), time_ceil(range.until_ns, longest_ns));
	for (struct reader rows = shard_select(shard); shard_next(shard, &rows);) {
		struct expiry *expiry = VECTOR_PUSH(&found);

		expiry->state = get_u8(&rows);
		expiry->level = get_u8(&rows);
		expiry->range.since_ns = get_u64(&rows);
		expiry->range.until_ns = get_u64(&rows);
		expiry->generation = get_u32(&rows);
		expiry->fresh_ns = get_u64(&rows);
		expiry->age_s = (int64_t)get_u64(&rows);
		if (expiry->level >= (expiry->state == EXPIRY_ABSENT ? LEVEL_COUNT : TIER_COUNT)) {
			shard_damaged(shard, "a row");
			found.count--;
		}
	}
	return (struct expiries){ VECTOR_TO_ARENA(&found, arena), found.count };
}

void expiry_put(struct buffer *out, const struct expiry *expiry)
{
	put_u8(out, expiry->state);
	put_u8(out, expiry->level);
	put_u64(out, expiry->range.since_ns);
	put_u64(out, expiry->range.until_ns);
	put_u32(out, expiry->generation);
	put_u64(out, expiry->fresh_ns);
}

bool expiry_is_hole(const struct expiry *note, struct level level)
{
	return note->state != EXPIRY_SEALED &&
	       note->level == (note->state == EXPIRY_ABSENT ? level_number(level) : tier_of(level));
}

uint32_t expiries_open_generation(const struct expiries *expiries, uint64_t start_ns)
{
	uint32_t generation = 0;

	for (const struct expiry *note = expiries->items; note < expiries->items + expiries->count; note++)
		if (note->state == EXPIRY_SEALED && note->range.since_ns <= start_ns &&
		    start_ns < note->range.until_ns)
			generation = MAX(generation, note->generation + 1);
	return generation;
}

const struct expiry *expiries_find(const struct expiries *expiries, enum expiry_state state, int tier,
				   uint64_t start_ns, uint32_t generation)
{
	const struct expiry *oldest = NULL;

	for (const struct expiry *note = expiries->items; note < expiries->items + expiries->count; note++) {
		uint64_t length_ns;

		if (note->state != state || note->generation != generation ||
		    (note->level != tier && !tier_feeds(tier, note->level)))
			continue;
		length_ns = tier_partition_ns(note->level);
		if (start_ns - time_floor(note->range.since_ns, length_ns) < length_ns &&
		    (!oldest || note->age_s > oldest->age_s))
			oldest = note;
	}
	return oldest;
}
