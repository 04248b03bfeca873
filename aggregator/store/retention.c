/* retention.c: chooses the next batch to drop. */
#include "aggregator/store/retention.h"

#include "common/base/log.h"
#include "common/report/table.h"

/* Under the cap, a tier gives way to the next once it is down to this: the present is worth most. */
static const uint64_t last_resort_ns[] = { 20 * NS_PER_MINUTE, 3 * NS_PER_HOUR, 2 * NS_PER_DAY,
					   2 * NS_PER_DAY };

/* Levels that are kept equally long. */
enum tier { TIER_DETAIL, TIER_MINUTES, TIER_HOURS, TIER_GROUPS, TIER_COUNT };

static const char *const tier_options[TIER_COUNT] = { "keep-detail", "keep-minutes", "keep-hours",
						      "keep-groups" };
static const char *const tier_names[TIER_COUNT] = { "the full detail", "the minutes", "the hours",
						    "the groups' rollups" };

static enum tier tier_of(struct level level)
{
	if (level.period == PERIOD_QUANTUM)
		return TIER_DETAIL;
	if (level.period == PERIOD_MINUTE)
		return TIER_MINUTES;
	return level.detail == DETAIL_GROUPS ? TIER_GROUPS : TIER_HOURS;
}

static uint64_t keep_ns(const struct retention *retention, enum tier tier)
{
	const uint64_t times_ns[TIER_COUNT] = { retention->detail_ns, retention->minutes_ns,
						retention->hours_ns, retention->groups_ns };

	return times_ns[tier];
}

int retention_check(const struct retention *retention, struct error *err)
{
	for (enum tier tier = 1; tier < TIER_COUNT; tier++)
		if (keep_ns(retention, tier) < keep_ns(retention, tier - 1))
			return error_set(err, -EUSAGE,
					 "--%s (%s) must be at least --%s (%s): a rollup outlives its detail",
					 tier_options[tier], duration_exact(keep_ns(retention, tier)).text,
					 tier_options[tier - 1],
					 duration_exact(keep_ns(retention, tier - 1)).text);
	return 0;
}

struct victim {
	struct level level;
	struct batch batch;
	bool found;
};

/* Among equals the finest period and detail, so that what is left can always stand in for what is gone. */
static int find_oldest(struct store *store, enum tier tier, struct victim *victim, struct error *err)
{
	victim->found = false;
	for (enum period period = 0; period < PERIOD_COUNT; period++) {
		for (enum detail detail = 0; detail < DETAIL_COUNT; detail++) {
			struct victim next = { { detail, period }, .found = true };
			int ret = tier_of(next.level) == tier
					  ? store->backend->oldest(store, next.level, &next.batch, err)
					  : 0;

			if (ret < 0)
				return ret;
			if (ret && (!victim->found || next.batch.fresh_ns < victim->batch.fresh_ns))
				*victim = next;
		}
	}
	return 0;
}

static bool is_older(const struct victim *victim, uint64_t age_ns, uint64_t now_ns)
{
	return victim->found && now_ns >= age_ns && victim->batch.fresh_ns <= now_ns - age_ns;
}

static int drop(struct store *store, const struct victim *victim, struct error *err)
{
	int ret = store->backend->drop(store, victim->level, &victim->batch, err);

	return ret < 0 ? ret : 1;
}

static void tell_of_cap(struct retention *retention, const struct victim *victim)
{
	struct arena arena = { 0 };
	const char *cap;

	if (!log_is_due(&retention->said_ns, 10 * NS_PER_MINUTE))
		return;
	cap = value_for_people(value_integer(retention->cap_bytes), UNIT_BYTES, false, &arena);
	if (victim)
		log_warning("the store has reached its cap of %s: dropping %s early, from %s on; raise "
			    "--max-disk to keep more",
			    cap, tier_names[tier_of(victim->level)], time_local(victim->batch.since_ns).text);
	else
		log_warning("the store is over its cap of %s, with nothing left that can be dropped yet; "
			    "raise --max-disk",
			    cap);
	arena_release(&arena);
}

static int make_room(struct retention *retention, struct store *store,
		     const struct victim victims[TIER_COUNT], uint64_t now_ns, struct error *err)
{
	const struct victim *victim = NULL;
	int ret;

	for (enum tier tier = 0; tier < TIER_COUNT && !victim; tier++)
		if (is_older(&victims[tier], last_resort_ns[tier], now_ns))
			victim = &victims[tier];
	/* Detail that still waits to be rolled up should go before any rollup does. */
	if (!victim && !victims[TIER_DETAIL].found &&
	    (ret = store->backend->compact(store, COMPACT_CLOSED, now_ns, err)))
		return ret;
	for (enum tier tier = 0; tier < TIER_COUNT && !victim; tier++)
		if (victims[tier].found)
			victim = &victims[tier];
	tell_of_cap(retention, victim);
	return victim ? drop(store, victim, err) : 0;
}

int retention_step(struct retention *retention, struct store *store, uint64_t now_ns, struct error *err)
{
	struct victim victims[TIER_COUNT];
	uint64_t used_bytes = 0;
	int ret = 0;

	for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
		ret = find_oldest(store, tier, &victims[tier], err);
		if (ret < 0)
			return ret;
		if (is_older(&victims[tier], keep_ns(retention, tier), now_ns))
			return drop(store, &victims[tier], err);
	}
	if (retention->cap_bytes && store->backend->used_bytes)
		ret = store->backend->used_bytes(store, &used_bytes, err);
	/* The rest is for the log, and for what arrives before the next step. */
	if (ret >= 0 && used_bytes > retention->cap_bytes - retention->cap_bytes / 8)
		ret = make_room(retention, store, victims, now_ns, err);
	if (!ret && store->backend->tidy)
		ret = store->backend->tidy(store, retention->cap_bytes ?: UINT64_MAX, err);
	return ret;
}
