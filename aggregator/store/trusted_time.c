/* trusted_time.c: weighs the wall clock against an estimate, and keeps that estimate in the store. */
#include "aggregator/store/trusted_time.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define RECORD_KIND "upkeep"
#define RECORD_NAME "time"

/* Leaves `*last_ns` at 0 if the store is empty. */
static int find_last_arrival(struct store *store, uint64_t *last_ns, struct arena *arena, struct error *err)
{
	struct host *hosts;
	uint64_t since_ns;
	size_t count;
	int ret = store_hosts(store, arena, &hosts, &count, err);

	if (ret < 0)
		return ret;
	for (size_t i = 0; i < count; i++)
		*last_ns = MAX(*last_ns, hosts[i].last_seen_ns);
	return count ? 0 : store_span(store, &since_ns, last_ns, err);
}

int trusted_time_load(struct trusted_time *time, struct store *store, struct clock_reading now,
		      struct error *err)
{
	struct arena arena = { 0 };
	struct record *records;
	size_t count;
	int ret = store_get_records(store, RECORD_KIND, RECORD_NAME, &arena, &records, &count, err);

	*time = (struct trusted_time){ .last = now };
	if (ret >= 0 &&
	    (!count || sscanf(records->data, "%" SCNu64 " %" SCNu64 " %" SCNd64, &time->estimate_ns,
			      &time->doubted_ns, &time->least_offset_ns) != 3)) {
		*time = (struct trusted_time){ .last = now };
		ret = find_last_arrival(store, &time->estimate_ns, &arena, err);
	}
	time->estimate_ns = time->estimate_ns ?: now.wall_ns;
	trusted_time_advance(time, now);
	arena_release(&arena);
	return MIN(ret, 0);
}

int trusted_time_save(const struct trusted_time *time, struct store *store, struct error *err)
{
	char text[80];

	snprintf(text, sizeof(text), "%" PRIu64 " %" PRIu64 " %" PRId64, time->estimate_ns, time->doubted_ns,
		 time->least_offset_ns);
	return store_put_records(store, RECORD_KIND, &(struct record){ RECORD_NAME, text, strlen(text) }, 1,
				 err);
}

uint64_t trusted_time_doubt_left_ns(const struct trusted_time *time)
{
	uint64_t needed_ns = MIN((uint64_t)llabs(time->least_offset_ns), TRUSTED_LONGEST_DOUBT_NS);

	return needed_ns - MIN(needed_ns, time->doubted_ns);
}

void trusted_time_advance(struct trusted_time *time, struct clock_reading now)
{
	uint64_t elapsed_ns = now.monotonic_ns - time->last.monotonic_ns;
	int64_t offset_ns;

	time->last = now;
	time->estimate_ns += elapsed_ns;
	time->doubted_ns += elapsed_ns;
	offset_ns = (int64_t)(now.wall_ns - time->estimate_ns);
	if (llabs(offset_ns) <= (int64_t)TRUSTED_STEP_NS) {
		*time = (struct trusted_time){ now.wall_ns, .last = now };
		return;
	}
	if (!time->least_offset_ns || (offset_ns < 0) != (time->least_offset_ns < 0)) {
		time->least_offset_ns = offset_ns;
		time->doubted_ns = 0;
	}
	/* Only what has held throughout is believed. Any more than that starts a doubt of its own. */
	if (llabs(offset_ns) < llabs(time->least_offset_ns))
		time->least_offset_ns = offset_ns;
	if (!trusted_time_doubt_left_ns(time)) {
		*time = (struct trusted_time){ time->estimate_ns + time->least_offset_ns, .last = now };
		trusted_time_advance(time, now);
	}
}

int trusted_time_put(struct trusted_time *time, struct store *store, struct arrival *batch, size_t count,
		     struct clock_reading now, struct error *err)
{
	trusted_time_advance(time, now);
	for (size_t i = 0; i < count; i++)
		batch[i].latest_now_ns = trusted_time_latest_ns(time);
	return store_put(store, batch, count, now.wall_ns, err);
}

int trusted_time_read(struct store *store, uint64_t wall_ns, uint64_t *earliest_ns, struct error *err)
{
	struct trusted_time time;
	int ret = trusted_time_load(&time, store, (struct clock_reading){ wall_ns }, err);

	*earliest_ns = trusted_time_earliest_ns(&time);
	return ret;
}
