/* upkeep.c: one step of each job of a running store, under a clock that may be wrong. */
#include "aggregator/store/upkeep.h"

#include "aggregator/store/backend.h"
#include "common/base/log.h"

/* Well within TRUSTED_STEP_NS, so that the clock is believed at once after a restart. */
#define SAVE_INTERVAL_NS NS_PER_MINUTE
#define WARNING_INTERVAL_NS NS_PER_HOUR

int upkeep_choose_cap(const struct store *store, uint64_t *cap_bytes, struct error *err)
{
	if (*cap_bytes && !store->backend->used_bytes)
		return error_set(err, -EUSAGE,
				 "--max-disk is for a store in the data folder; here, shorten --keep-detail");
	*cap_bytes = *cap_bytes ?: store->default_cap_bytes;
	return 0;
}

void upkeep_init(struct upkeep *upkeep, struct store *store, const struct retention *retention,
		 struct clock_reading now)
{
	struct error err;

	*upkeep = (struct upkeep){ store, *retention };
	/* After a failure, each step tries again and says why. */
	upkeep->has_time = trusted_time_load(&upkeep->time, store, now, &err) >= 0;
}

static void warn_of_clock(struct upkeep *upkeep)
{
	const struct trusted_time *time = &upkeep->time;
	uint64_t left_ns = trusted_time_doubt_left_ns(time);

	if (!left_ns && upkeep->warning_due_ns) {
		log_info("expiry goes by the clock again");
		upkeep->warning_due_ns = 0;
	}
	if (!left_ns || time->last.monotonic_ns < upkeep->warning_due_ns)
		return;
	upkeep->warning_due_ns = time->last.monotonic_ns + WARNING_INTERVAL_NS;
	log_warning(
		"the clock says %s, but by this store's running time it is %s. Expiry goes by the earlier "
		"one for another %s; if the clock is wrong, set it before then",
		time_local(time_floor(time->last.wall_ns, NS_PER_S)).text,
		time_local(time_floor(time->estimate_ns, NS_PER_S)).text,
		duration_exact(time_ceil(left_ns, NS_PER_MINUTE)).text);
}

static int keep_time(struct upkeep *upkeep, struct clock_reading now, struct error *err)
{
	if (!upkeep->has_time) {
		int ret = trusted_time_load(&upkeep->time, upkeep->store, now, err);

		if (ret < 0)
			return ret;
		upkeep->has_time = true;
	}
	trusted_time_advance(&upkeep->time, now);
	warn_of_clock(upkeep);
	if (now.monotonic_ns < upkeep->save_due_ns)
		return 0;
	upkeep->save_due_ns = now.monotonic_ns + SAVE_INTERVAL_NS;
	return trusted_time_save(&upkeep->time, upkeep->store, err);
}

int upkeep_step(struct upkeep *upkeep, struct clock_reading now, bool *more, struct error *err)
{
	struct store *store = upkeep->store;
	int timed = keep_time(upkeep, now, err), dropped = 0;
	int compacted = store->backend->compact(store, COMPACT_SETTLED, now.wall_ns, err), ret;
	struct error ignored;
	uint64_t used_bytes;

	if (compacted > 0)
		store_yield();
	if (upkeep->has_time)
		dropped = retention_step(&upkeep->retention, store, &upkeep->time, err);
	*more = compacted > 0 || dropped > 0;
	ret = MIN(MIN(timed, compacted), MIN(dropped, 0));
	store_monitor_note_upkeep(store->monitor, ret < 0 ? err : NULL);
	if (store->backend->used_bytes && store->backend->used_bytes(store, &used_bytes, &ignored) >= 0)
		store_monitor_note_size(store->monitor, used_bytes, upkeep->retention.cap_bytes);
	return ret;
}

void upkeep_finish(struct upkeep *upkeep)
{
	retention_finish(&upkeep->retention);
}
