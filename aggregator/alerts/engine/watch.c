/* watch.c: runs the checks live, with their state in the store. */
#include "aggregator/alerts/engine/watch.h"

#include <stdlib.h>

#include "aggregator/alerts/engine/checks.h"
#include "aggregator/alerts/engine/rules_file.h"
#include "aggregator/alerts/engine/step_data.h"
#include "aggregator/alerts/engine/steps.h"
#include "aggregator/alerts/findings/tracker_json.h"
#include "aggregator/alerts/storage.h"
#include "aggregator/store/lease.h"
#include "common/base/log.h"

#define FINDINGS "findings/"
#define BASELINES "baselines/"
#define FRESH_STEPS 3
#define COMPLAIN_NS (10 * NS_PER_MINUTE)
/* The list of hosts is read again after this long. */
#define HOSTS_NS NS_PER_S

/* What it takes to run a check live, and outlasts the renewal of the check. */
struct duty {
	struct lease lease;
	const char *job;	  /* its name; for a stand-in, that of the check which wakes it */
	uint64_t wait_ns;	  /* for stragglers, in the next step */
	uint64_t behind_since_ns; /* when it began to catch up with history; 0 once it has */
	uint64_t pause_ns;	  /* after its last failure; 0 once it has caught up since */
	uint64_t failed_ns;
};

struct watch {
	struct store *store;
	struct rules *rules;
	struct checks checks;
	const atomic_bool *stop;
	struct duty *duties; /* one for each check */
	bool reconciled;
	uint64_t stragglers_logged_ns, skip_logged_ns;

	struct step shared; /* the parts of a step that all checks have in common */
	struct arena hosts_arena, scratch;
};

struct watch *watch_new(struct store *store, struct rules *rules, const char *holder,
			uint64_t listening_since_ns, const atomic_bool *stop)
{
	struct watch *watch = xcalloc(1, sizeof(*watch));

	*watch = (struct watch){ store, rules, checks_new(rules), stop };
	watch->shared = (struct step){ .live = true, .listening_since_ns = listening_since_ns };
	watch->duties = xcalloc(watch->checks.list.count + 1, sizeof(*watch->duties));
	for (size_t i = 0; i < watch->checks.list.count; i++) {
		const struct check *check = watch->checks.list.items[i];

		watch->duties[i] = (struct duty){ { holder }, (check->woken_by ?: check)->tracker.name };
	}
	return watch;
}

void watch_free(struct watch *watch)
{
	if (!watch)
		return;
	gauges_publish(NULL, 0);
	checks_release(&watch->checks);
	rules_free(watch->rules);
	arena_release(&watch->hosts_arena);
	arena_release(&watch->scratch);
	free(watch->duties);
	free(watch);
}

static struct record record_of(struct watch *watch, const char *prefix, const char *name, const void *data,
			       size_t size_bytes)
{
	return (struct record){ arena_printf(&watch->scratch, "%s%s", prefix, name), data, size_bytes };
}

static int retire_check(struct watch *watch, const char *name, uint64_t now_ns, struct error *err)
{
	struct record deletions[] = { record_of(watch, ALERT_STORAGE_FIRING, name, NULL, 0),
				      record_of(watch, BASELINES, name, NULL, 0),
				      record_of(watch, FINDINGS, name, NULL, 0) };
	struct alerts firing = { 0 };
	int ret = alert_storage_read(watch->store, ALERT_STORAGE_FIRING, name, &watch->scratch, &firing, err);

	for (size_t i = 0; i < firing.count && ret >= 0; i++)
		ret = alert_storage_end(watch->store, &firing.items[i], "withdrawn", now_ns, &watch->scratch,
					err);
	return ret
		       ?: store_put_records(watch->store, ALERT_STORAGE_KIND, deletions,
					    ARRAY_SIZE(deletions), err);
}

static struct check *find_check(const struct watch *watch, const char *name)
{
	for (size_t i = 0; i < watch->checks.list.count; i++)
		if (!strcmp(watch->checks.list.items[i]->tracker.name, name))
			return watch->checks.list.items[i];
	return NULL;
}

/* Ends the alerts of checks that the rules no longer have, and wakes those that have run before. */
static int reconcile(struct watch *watch, uint64_t now_ns, struct error *err)
{
	struct record *records;
	size_t count;
	int ret = store_get_records(watch->store, ALERT_STORAGE_KIND, FINDINGS, &watch->scratch, &records,
				    &count, err);

	for (size_t i = 0; ret >= 0 && i < count; i++) {
		const char *name = records[i].name + strlen(FINDINGS);
		struct check *check = find_check(watch, name);

		if (check)
			check->woken_by = NULL;
		else
			ret = retire_check(watch, name, now_ns, err);
	}
	watch->reconciled = ret >= 0;
	return ret;
}

static int load_tracker(struct watch *watch, struct tracker *tracker, struct error *err)
{
	struct alerts firing = { 0 }, ended = { 0 };
	struct record record = { 0 };
	int ret = alert_storage_read(watch->store, ALERT_STORAGE_FIRING, tracker->name, &watch->scratch,
				     &firing, err)
			  ?: alert_storage_get(watch->store, FINDINGS, tracker->name, &watch->scratch,
					       &record, err);

	if (record.data && tracker_load(tracker, record.data, &firing, err) < 0)
		log_warning("%s; starting afresh", err->message);
	if (ret >= 0 && firing.count)
		ret = alert_storage_read(watch->store, ALERT_STORAGE_OVERRULED, "", &watch->scratch, &ended,
					 err);
	for (size_t i = 0; i < ended.count; i++)
		tracker_end(tracker, ended.items[i].id, same_text(ended.items[i].outcome, "accepted"));
	return MIN(ret, 0);
}

static int save_tracker(struct watch *watch, const struct tracker *tracker, struct error *err)
{
	struct record *records = ARENA_NEW(&watch->scratch, struct record, tracker->ended.count + 2);
	char *json = tracker_save(tracker);
	size_t count = 0;
	int ret;

	for (struct alert *alert = tracker->ended.items; count < tracker->ended.count; alert++)
		records[count++] = alert_storage_record(ALERT_STORAGE_ENDED, alert->id,
							&(struct alerts){ alert, 1 }, &watch->scratch);
	records[count++] =
		alert_storage_record(ALERT_STORAGE_FIRING, tracker->name, &tracker->firing, &watch->scratch);
	records[count++] = record_of(watch, FINDINGS, tracker->name, json, strlen(json));
	ret = store_put_records(watch->store, ALERT_STORAGE_KIND, records, count, err);
	free(json);
	return ret;
}

/* They can be learned again, so a failure costs no step. */
static void save_baselines(struct watch *watch, struct check *check)
{
	struct record record = record_of(watch, BASELINES, check->tracker.name, NULL, 0);
	struct error err;
	uint8_t *data;

	check->ops->save(check, &data, &record.size_bytes);
	record.data = data;
	check->unsaved = store_put_records(watch->store, ALERT_STORAGE_KIND, &record, 1, &err) < 0;
	if (check->unsaved)
		log_warning("rule %s: cannot save its baselines: %s", check->rule->name, err.message);
	free(data);
}

/* The end of the newest step that may be judged. */
static uint64_t latest_end_ns(const struct rule *rule, uint64_t now_ns)
{
	return time_floor(now_ns - rule->delay_ns, rule->step_ns);
}

/* A step this close to the newest is fresh. An older one is only learned from, and pages nobody. */
static uint64_t fresh_ns(const struct rule *rule)
{
	return FRESH_STEPS * rule->step_ns + time_floor(STRAGGLERS_MAX_WAIT_NS, rule->step_ns);
}

/* Picks up from the stored baselines, or failing that from as much history as a baseline holds. */
static int resume(struct watch *watch, struct check *check, uint64_t now_ns, struct error *err)
{
	uint64_t step_ns = check->rule->step_ns, last_ns = latest_end_ns(check->rule, now_ns) - step_ns;
	struct record record = { 0 };
	uint64_t learned_ns;
	/* The findings come first, so that the series which they cover are not learned from history. */
	int ret = load_tracker(watch, &check->tracker, err);

	if (ret >= 0 && check->ops->load)
		ret = alert_storage_get(watch->store, BASELINES, check->tracker.name, &watch->scratch,
					&record, err);
	if (ret < 0)
		return ret;
	check->read_until_ns = last_ns - MIN(last_ns - step_ns, check->history_ns);
	check->read_until_ns =
		MIN(check->read_until_ns, time_floor(check->tracker.judged_until_ns, step_ns) ?: last_ns);
	if (!record.data)
		return 0;
	if (check->ops->load(check, record.data, record.size_bytes, &learned_ns, err) < 0)
		log_warning("rule %s: %s; learning them again", check->rule->name, err->message);
	check->read_until_ns = MAX(check->read_until_ns, time_ceil(learned_ns, step_ns));
	return 0;
}

static int read_hosts(struct watch *watch, uint64_t now_ns, struct error *err)
{
	struct step *shared = &watch->shared;
	struct host *hosts;
	int ret;

	if (now_ns - shared->now_ns < HOSTS_NS)
		return 0;
	arena_reset(&watch->hosts_arena);
	ret = store_hosts(watch->store, &watch->hosts_arena, &hosts, &shared->host_count, err);
	shared->hosts = ret < 0 ? NULL : hosts;
	/* Agents could not deliver to a store that was down either. One failure does not show that it is. */
	if (ret < 0 && !shared->now_ns)
		shared->listening_since_ns = now_ns;
	shared->now_ns = ret < 0 ? 0 : now_ns;
	return ret;
}

static int run_step(struct watch *watch, struct check *check, struct duty *duty, struct step *step,
		    bool is_fresh, struct error *err)
{
	int ret = is_fresh ? load_tracker(watch, &check->tracker, err) : 0;
	uint64_t judged_ns = check->tracker.judged_until_ns;

	/* Stored findings from the far future came from a clock that was wrong, and do not count. */
	step->only_learn = !is_fresh || (judged_ns >= step->end_ns &&
					 judged_ns <= step->now_ns + FRESH_STEPS * check->rule->step_ns);
	if (ret < 0 || (step->only_learn && !check->ops->learn)) {
		check->read_until_ns = step->end_ns;
		return ret;
	}
	if (!step->only_learn)
		stragglers_complain(check, step, &watch->stragglers_logged_ns);
	ret = step_read(watch->store, check, step, watch->stop, err);
	if (ret >= 0)
		ret = step_finish(check, step, err);
	if (ret < 0 || !is_fresh)
		return ret;
	/* The step may have taken so long that another aggregator has taken over. */
	duty->lease.next_ns = 0;
	duty->lease.is_failing &= step->only_learn;
	ret = lease_update(&duty->lease, watch->store, duty->job, check->rule->step_ns, step->now_ns, err);
	if (ret >= 0 && duty->lease.is_held && !step->only_learn)
		ret = save_tracker(watch, &check->tracker, err);
	if (ret >= 0 && duty->lease.is_held && check->unsaved)
		save_baselines(watch, check);
	return ret;
}

static uint64_t step_due_ns(const struct check *check, const struct duty *duty)
{
	return check->read_until_ns + check->rule->step_ns + check->rule->delay_ns + duty->wait_ns;
}

/* Returns whether the next step is fresh. If catching up takes too long, it skips to the newest step. */
static bool catch_up(struct watch *watch, struct check *check, struct duty *duty, uint64_t now_ns)
{
	const struct rule *rule = check->rule;
	uint64_t latest_ns = latest_end_ns(rule, now_ns);

	if (check->read_until_ns + fresh_ns(rule) < latest_ns) {
		duty->behind_since_ns = MIN(duty->behind_since_ns ?: now_ns, now_ns);
		if (now_ns - duty->behind_since_ns <= fresh_ns(rule))
			return false;
		if (log_is_due(&watch->skip_logged_ns, COMPLAIN_NS))
			log_warning("alert rule %s cannot keep up, and skips %s of data; if this lasts, "
				    "raise its step or give the store more CPU",
				    rule->name,
				    duration_exact(latest_ns - rule->step_ns - check->read_until_ns).text);
		check->read_until_ns = latest_ns - rule->step_ns;
	}
	duty->behind_since_ns = 0;
	return true;
}

static int advance(struct watch *watch, struct check *check, struct duty *duty, uint64_t now_ns,
		   struct error *err)
{
	uint64_t latest_ns = latest_end_ns(check->rule, now_ns);
	uint64_t reach_ns = check->history_ns + fresh_ns(check->rule);
	int ret = lease_update(&duty->lease, watch->store, duty->job, check->rule->step_ns, now_ns, err);
	struct step step;
	bool is_fresh;

	if (ret >= 0 && duty->lease.is_held && !check->read_until_ns)
		ret = read_hosts(watch, now_ns, err) ?: resume(watch, check, now_ns, err);
	if (ret < 0 || !duty->lease.is_held)
		return ret;
	/* The clock may have been set, either way. */
	check->read_until_ns =
		MAX(MIN(check->read_until_ns, latest_ns), latest_ns - MIN(latest_ns, reach_ns));
	if (step_due_ns(check, duty) > now_ns || (ret = read_hosts(watch, now_ns, err)) < 0)
		return ret;
	is_fresh = catch_up(watch, check, duty, now_ns);
	step = watch->shared;
	step.start_ns = check->read_until_ns;
	step.end_ns = step.start_ns + check->rule->step_ns;
	duty->wait_ns = stragglers_wait_ns(check, &step);
	if (step_due_ns(check, duty) > now_ns)
		return 0;
	duty->wait_ns = 0;
	return run_step(watch, check, duty, &step, is_fresh, err);
}

/* A check that fails, or is another's now, starts anew: nothing of a half-done step stays in it. */
static int take_turn(struct watch *watch, size_t at, uint64_t now_ns, struct error *err)
{
	struct check *check = watch->checks.list.items[at];
	struct duty *duty = &watch->duties[at];
	int ret;

	if (check_is_dormant(check) || now_ns - duty->failed_ns < duty->pause_ns)
		return 0;
	ret = advance(watch, check, duty, now_ns, err);
	if (ret < 0) {
		error_prepend(err, "rule %s: ", check->rule->name);
		duty->failed_ns = now_ns;
		duty->pause_ns = MAX(MIN(2 * duty->pause_ns, check->rule->step_ns / 2), NS_PER_S);
		duty->lease.is_failing = true;
	} else if (!duty->lease.is_held || step_due_ns(check, duty) > now_ns) {
		duty->pause_ns = duty->failed_ns = duty->lease.is_failing = 0;
	}
	if (check->read_until_ns && (ret < 0 || !duty->lease.is_held))
		checks_renew(&watch->checks, at);
	return ret;
}

static void publish_gauges(const struct watch *watch)
{
	VECTOR(struct gauge) all = { 0 };

	for (size_t i = 0; i < watch->checks.list.count; i++)
		for (size_t j = 0; j < watch->checks.list.items[i]->gauges.count; j++)
			*VECTOR_PUSH(&all) = watch->checks.list.items[i]->gauges.items[j];
	gauges_publish(all.items, all.count);
	free(all.items);
}

uint64_t watch_next_due_ns(const struct watch *watch)
{
	uint64_t next_ns = UINT64_MAX;

	for (size_t i = 0; i < watch->checks.list.count; i++) {
		const struct check *check = watch->checks.list.items[i];
		const struct duty *duty = &watch->duties[i];
		uint64_t due_ns =
			MIN(duty->lease.next_ns, duty->lease.is_held ? step_due_ns(check, duty) : UINT64_MAX);

		if (!check_is_dormant(check))
			next_ns = MIN(next_ns, MAX(due_ns, duty->failed_ns + duty->pause_ns));
	}
	return next_ns;
}

int watch_advance(struct watch *watch, uint64_t now_ns, struct error *err)
{
	bool was_due = watch_next_due_ns(watch) <= now_ns;
	int ret = watch->reconciled ? 0 : reconcile(watch, now_ns, err);

	for (size_t i = 0; i < watch->checks.list.count; i++) {
		struct error own;
		int failure = take_turn(watch, i, now_ns, &own);

		ret = failure < 0 ? error_set(err, failure, "%s", own.message) : ret;
		arena_release(&watch->scratch);
		store_release_claim(watch->store);
	}
	if (was_due)
		publish_gauges(watch);
	return ret;
}

bool watch_is_sound(const struct watch *watch)
{
	for (size_t i = 0; i < watch->checks.list.count; i++)
		if (watch->duties[i].pause_ns)
			return false;
	return true;
}
