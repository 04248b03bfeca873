/* lease.c: a lease as a record of the store: "TIME HOLDER". */
#include "aggregator/store/lease.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#define SETTLE_NS NS_PER_S
#define LEAST_TERM_NS (3 * NS_PER_S)

int lease_update(struct lease *lease, struct store *store, const char *job, uint64_t step_ns, uint64_t now_ns,
		 struct error *err)
{
	uint64_t term_ns = MAX(step_ns + step_ns / 2, LEAST_TERM_NS), hash, waited_ns;
	struct arena arena = { 0 };
	struct record record = { job }, *found;
	size_t count;
	bool should_write;
	int ret;

	if (!lease->holder)
		*lease = (struct lease){ .is_held = true, .next_ns = UINT64_MAX };
	if (!lease->holder || (lease->looked_ns <= now_ns && now_ns < lease->next_ns))
		return 0;
	ret = store_get_records(store, LEASE_KIND, job, &arena, &found, &count, err);
	if (ret < 0)
		goto out;
	if (count)
		record = *found;
	hash = XXH3_64bits(record.data, record.size_bytes);
	/* The clock may have been set, or the store away, so one wait counts for half a term at most. */
	waited_ns = MIN(now_ns - MIN(now_ns, lease->looked_ns), term_ns / 2);
	lease->still_ns = hash == lease->seen_hash ? lease->still_ns + waited_ns : 0;
	lease->seen_hash = hash;
	lease->looked_ns = now_ns;
	lease->is_held = record.data &&
			 !strcmp(strchr(record.data, ' ') ?: "", arena_printf(&arena, " %s", lease->holder));
	should_write = lease->is_held ? !lease->is_failing : !record.data || lease->still_ns >= term_ns;
	lease->next_ns = now_ns + (!should_write ? term_ns / 10 : lease->is_held ? term_ns / 3 : SETTLE_NS);
	if (should_write) {
		record.data = arena_printf(&arena, "%" PRIu64 " %s", now_ns, lease->holder);
		record.size_bytes = strlen(record.data);
		ret = store_put_records(store, LEASE_KIND, &record, 1, err);
	}
out:
	arena_release(&arena);
	return ret;
}
