/* retention.c: chooses the next batch to drop. */
#include "aggregator/store/retention.h"

#include "common/base/log.h"
#include "common/table/table.h"

/* Levels that are kept equally long. */
enum tier { TIER_DETAIL, TIER_MINUTES, TIER_HOURS, TIER_GROUPS, TIER_COUNT };

static const char *const tier_options[TIER_COUNT] = { "keep-detail", "keep-minutes", "keep-hours",
						      "keep-groups" };
static const char *const tier_names[TIER_COUNT] = { "the full detail", "the minutes", "the hours",
						    "the groups' rollups" };

/*
 * What goes under the cap, in order: each tier but for its recent past, which is what people and alerts look
 * at; then that too; and the groups' rollups last, since they are small and cannot be had again.
 */
static const struct sacrifice {
	enum tier tier;
	uint64_t spared_ns;
} sacrifices[] = {
	{ TIER_DETAIL, 20 * NS_PER_MINUTE },
	{ TIER_MINUTES, 3 * NS_PER_HOUR },
	{ TIER_HOURS, 2 * NS_PER_DAY },
	{ TIER_DETAIL, 0 },
	{ TIER_MINUTES, 0 },
	{ TIER_HOURS, 0 },
	{ TIER_GROUPS, 0 },
};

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
static int find_oldest(struct store *store, enum tier tier, uint64_t before_ns, struct victim *victim,
		       struct error *err)
{
	const struct backend *backend = store->backend;

	victim->found = false;
	for (int i = 0; i < LEVEL_COUNT; i++) {
		struct victim next = { { i % DETAIL_COUNT, i / DETAIL_COUNT }, .found = true };
		int ret;

		if (tier_of(next.level) != tier)
			continue;
		ret = before_ns == UINT64_MAX
			      ? backend->oldest(store, next.level, &next.batch, err)
			      : backend->oldest_before(store, next.level, before_ns, &next.batch, err);
		if (ret < 0)
			return ret;
		if (ret && (!victim->found || next.batch.fresh_ns < victim->batch.fresh_ns))
			*victim = next;
	}
	return 0;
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

static int make_room(struct retention *retention, struct store *store, uint64_t now_ns, struct error *err)
{
	struct victim victim = { 0 };
	int ret = 0;

	for (size_t i = 0; i < ARRAY_SIZE(sacrifices) && !victim.found && !ret; i++) {
		ret = find_oldest(store, sacrifices[i].tier, now_ns - MIN(now_ns, sacrifices[i].spared_ns),
				  &victim, err);
		/* Detail that only waits to be rolled up must go before any rollup does. */
		if (!ret && !victim.found)
			ret = store->backend->compact(store, COMPACT_CLOSED, now_ns, err);
	}
	if (ret)
		return ret;
	tell_of_cap(retention, victim.found ? &victim : NULL);
	return victim.found ? drop(store, &victim, err) : 0;
}

int retention_step(struct retention *retention, struct store *store, uint64_t now_ns, struct error *err)
{
	uint64_t used_bytes = 0;
	int ret = 0;

	for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
		uint64_t age_ns = keep_ns(retention, tier);
		struct victim victim;

		ret = find_oldest(store, tier, UINT64_MAX, &victim, err);
		if (ret < 0)
			return ret;
		if (victim.found && now_ns >= age_ns && victim.batch.fresh_ns <= now_ns - age_ns)
			return drop(store, &victim, err);
	}
	if (retention->cap_bytes && store->backend->used_bytes)
		ret = store->backend->used_bytes(store, &used_bytes, err);
	/* The rest is for the log, and for what arrives before the next step. */
	if (ret >= 0 && used_bytes > retention->cap_bytes - retention->cap_bytes / 8)
		ret = make_room(retention, store, now_ns, err);
	if (!ret && store->backend->tidy)
		ret = store->backend->tidy(store, retention->cap_bytes ?: UINT64_MAX, err);
	return ret;
}
