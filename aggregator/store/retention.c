/* retention.c: chooses the next batch to drop. */
#include "aggregator/store/retention.h"

#include <inttypes.h>
#include <stdlib.h>

#include "aggregator/store/backend.h"
#include "aggregator/store/lapse.h"
#include "common/base/log.h"
#include "common/table/table.h"

#define LAPSE_INTERVAL_NS NS_PER_HOUR

static const char *const tier_options[KEEP_TIER_COUNT] = { "keep-detail", "keep-minutes", "keep-hours",
							   "keep-groups" };
static const char *const tier_names[KEEP_TIER_COUNT] = { "the full detail", "the minutes", "the hours",
							 "the groups' rollups" };

/*
 * What goes under the cap, in order: each tier but for its recent past, which is what people and alerts look
 * at; then that too; and the groups' rollups last, since they are small and cannot be had again.
 */
static const struct sacrifice {
	enum retention_tier tier;
	uint64_t spared_ns;
} sacrifices[] = {
	{ KEEP_DETAIL, 20 * NS_PER_MINUTE },
	{ KEEP_MINUTES, 3 * NS_PER_HOUR },
	{ KEEP_HOURS, 2 * NS_PER_DAY },
	{ KEEP_DETAIL, 0 },
	{ KEEP_MINUTES, 0 },
	{ KEEP_HOURS, 0 },
	{ KEEP_GROUPS, 0 },
};

static enum retention_tier tier_of(struct level level)
{
	if (level.period == PERIOD_QUANTUM)
		return KEEP_DETAIL;
	if (level.period == PERIOD_MINUTE)
		return KEEP_MINUTES;
	return level.detail == DETAIL_GROUPS ? KEEP_GROUPS : KEEP_HOURS;
}

static uint64_t keep_ns(const struct retention *retention, enum retention_tier tier)
{
	const uint64_t times_ns[KEEP_TIER_COUNT] = { retention->detail_ns, retention->minutes_ns,
						     retention->hours_ns, retention->groups_ns };

	return times_ns[tier];
}

int retention_check(const struct retention *retention, struct error *err)
{
	for (enum retention_tier tier = 1; tier < KEEP_TIER_COUNT; tier++)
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
static int find_oldest(struct store *store, enum retention_tier tier, uint64_t before_ns,
		       struct victim *victim, struct error *err)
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

static int drop(struct retention *retention, struct store *store, const struct victim *victim,
		struct error *err)
{
	int ret = store->backend->drop(store, victim->level, &victim->batch, err);

	if (victim->level.period >= PERIOD_HOUR)
		retention->lapse_due_ns = 0;
	return ret < 0 ? ret : 1;
}

static int drop_slow(struct retention *retention, struct store *store, uint64_t age_ns, uint64_t now_ns,
		     struct error *err)
{
	int ret = now_ns >= age_ns ? store->backend->drop_slow(store, now_ns - age_ns, err) : 0;

	if (ret > 0 && log_is_due(&retention->slow_told_ns, NS_PER_HOUR))
		log_info("dropping the slow exits that are older than %s", duration_exact(age_ns).text);
	return ret;
}

static void tell_of_cap(struct retention *retention, const struct victim *victim)
{
	struct arena arena = { 0 };
	const char *cap;

	if (!log_is_due(&retention->cap_told_ns, 10 * NS_PER_MINUTE))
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
		/* Slow samples go just before the hours do. */
		if (sacrifices[i].tier == KEEP_HOURS)
			ret = drop_slow(retention, store, sacrifices[i].spared_ns, now_ns, err);
		if (!ret)
			ret = find_oldest(store, sacrifices[i].tier,
					  now_ns - MIN(now_ns, sacrifices[i].spared_ns), &victim, err);
		/* Detail that only waits to be rolled up must go before any rollup does. */
		if (!ret && !victim.found)
			ret = store->backend->compact(store, COMPACT_CLOSED, now_ns, err);
		/* On a full disk there may be no room for that until something else has gone. */
		ret = ret == -ENOSPC ? 0 : ret;
	}
	if (ret)
		return ret;
	if (victim.found)
		store_monitor_note_early_drop(store->monitor);
	tell_of_cap(retention, victim.found ? &victim : NULL);
	return victim.found ? drop(retention, store, &victim, err) : 0;
}

static void tell_of_expiry(struct retention *retention, enum retention_tier tier)
{
	struct dropped *dropped = &retention->dropped[tier];

	if (!dropped->untold.until_ns)
		return;
	log_info("dropping %s from %s until %s, past --%s %s", tier_names[tier],
		 time_local(dropped->untold.since_ns).text, time_local(dropped->untold.until_ns).text,
		 tier_options[tier], duration_exact(keep_ns(retention, tier)).text);
	*dropped = (struct dropped){ .was_told = true };
}

void retention_finish(struct retention *retention)
{
	for (enum retention_tier tier = 0; tier < KEEP_TIER_COUNT; tier++)
		tell_of_expiry(retention, tier);
}

static int expire_tier(struct retention *retention, struct store *store, enum retention_tier tier,
		       uint64_t now_ns, struct error *err)
{
	struct range *untold = &retention->dropped[tier].untold;
	uint64_t age_ns = keep_ns(retention, tier);
	struct victim victim;
	int ret = find_oldest(store, tier, UINT64_MAX, &victim, err);

	if (ret < 0)
		return ret;
	if (!victim.found || now_ns < age_ns || victim.batch.fresh_ns > now_ns - age_ns) {
		if (untold->until_ns - untold->since_ns >= NS_PER_HOUR)
			tell_of_expiry(retention, tier);
		return 0;
	}
	untold->since_ns = MIN(untold->until_ns ? untold->since_ns : UINT64_MAX, victim.batch.since_ns);
	untold->until_ns = MAX(untold->until_ns, victim.batch.until_ns);
	if (!retention->dropped[tier].was_told)
		tell_of_expiry(retention, tier);
	return drop(retention, store, &victim, err);
}

static int free_lapsed(struct retention *retention, struct store *store, const struct trusted_time *time,
		       struct error *err)
{
	uint64_t now_ns = trusted_time_earliest_ns(time);
	struct lapse lapse = { { now_ns - MIN(now_ns, retention->groups_ns),
				 trusted_time_latest_ns(time) + NS_PER_DAY } };
	int ret;

	if (!store->backend->forget || time->last.monotonic_ns < retention->lapse_due_ns)
		return 0;
	ret = store->backend->forget(store, &lapse, err);
	if (ret <= 0)
		retention->lapse_due_ns = time->last.monotonic_ns + LAPSE_INTERVAL_NS;
	if (ret >= 0 && (lapse.host_count || lapse.span_count || lapse.profile_count))
		log_info("forgot %" PRIu64 " hosts, %" PRIu64 " stretches of coverage and %" PRIu64
			 " sets of labels of which no data is left",
			 lapse.host_count, lapse.span_count, lapse.profile_count);
	free(lapse.kept.items);
	return ret;
}

int retention_step(struct retention *retention, struct store *store, const struct trusted_time *time,
		   struct error *err)
{
	const struct backend *backend = store->backend;
	uint64_t now_ns = trusted_time_earliest_ns(time), used_bytes = 0;
	int ret = 0;

	for (enum retention_tier tier = 0; tier < KEEP_TIER_COUNT && !ret; tier++)
		ret = expire_tier(retention, store, tier, now_ns, err);
	if (!ret)
		ret = drop_slow(retention, store, MIN(retention->slow_ns ?: UINT64_MAX, retention->hours_ns),
				now_ns, err);
	if (!ret && retention->cap_bytes && backend->used_bytes)
		ret = backend->used_bytes(store, &used_bytes, err);
	/*
	 * The rest of the cap is for the log, and for what arrives before the next step. The clock does not
	 * decide how much goes here, and the later time leaves nothing out of reach.
	 */
	if (!ret && used_bytes > retention->cap_bytes - retention->cap_bytes / 8)
		ret = make_room(retention, store, trusted_time_latest_ns(time), err);
	if (!ret)
		ret = free_lapsed(retention, store, time, err);
	if (!ret && backend->tidy)
		ret = backend->tidy(store, retention->cap_bytes ?: UINT64_MAX, err);
	return ret;
}
