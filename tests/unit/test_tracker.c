/* test_tracker.c: what must hold of alerts whatever a check finds. */
#include <stdlib.h>

#include "aggregator/alerts/engine/kinds.h"
#include "aggregator/alerts/findings/settle.h"
#include "aggregator/alerts/findings/tracker_json.h"
#include "tests/unit/unit.h"

#define PLACES 24

static struct scope random_scope(uint64_t *seed)
{
	static const char *const hosts[] = { "a1", "a2", "a3", "a4", "b1", "b2", "c1" };
	static const char *const groups[] = { "a", "b", "c" };
	static const char *const vms[] = { NULL, "db", "web" };
	static const char *const reasons[] = { NULL, "CPUID", "MSR_WRITE" };
	const char *host = hosts[random_below(seed, ARRAY_SIZE(hosts))];

	return (struct scope){ groups[*host - 'a'], host, vms[random_below(seed, 3)], NULL,
			       reasons[random_below(seed, 3)] };
}

static void give_state(struct tracker *tracker, const struct scope *scope, enum finding_state state,
		       uint64_t now_ns)
{
	struct finding *finding =
		state == FINDING_BAD ? tracker_raise(tracker, scope, now_ns) : tracker_find(tracker, scope);

	if (!finding)
		return;
	finding->state = state;
	finding->change = scope->host[1] == '1' ? "kernel from 1 to 2" : NULL;
}

static void restart(struct tracker *tracker)
{
	struct alerts firing = tracker->firing;
	char *json = tracker_save(tracker);
	struct error err;

	assert_int_equal(tracker_load(tracker, json, &firing, &err), 0);
	free(json);
}

static void check_alerts(const struct tracker *tracker)
{
	const struct alert *alerts = tracker->firing.items;
	bool has_finding[PLACES] = { 0 };

	assert_true(tracker->firing.count <= PLACES);
	for (size_t i = 0; i < tracker->findings.count; i++) {
		const struct finding *finding = &tracker->findings.items[i];

		assert_int_equal(finding->alert != NO_ALERT, finding->fired_ns && !finding->accepted);
		if (finding->alert == NO_ALERT)
			continue;
		has_finding[finding->alert] = true;
		assert_true(!alerts[finding->alert].host ||
			    same_text(alerts[finding->alert].host, finding->scope.host));
		assert_true(!alerts[finding->alert].vm ||
			    same_text(alerts[finding->alert].vm, finding->scope.vm));
	}
	for (size_t i = 0; i < tracker->firing.count; i++) {
		assert_true(has_finding[i] && !alerts[i].end_ns);
		for (size_t j = 0; j < i; j++)
			assert_false(same_text(alerts[i].host_group, alerts[j].host_group) &&
				     same_text(alerts[i].host, alerts[j].host) &&
				     same_text(alerts[i].vm, alerts[j].vm) &&
				     same_text(alerts[i].ev_name, alerts[j].ev_name));
	}
	/* None is born only to be widened in the same step. */
	for (size_t i = 0; i < tracker->ended.count; i++)
		assert_true(tracker->ended.items[i].end_ns > tracker->ended.items[i].start_ns);
}

/* The second tracker is saved and loaded at each step, and must do just as the first. */
static size_t run_story(uint64_t seed)
{
	struct rule rule = { "test", .step_ns = NS_PER_MINUTE };
	struct tracker model = { &rule,	 &alert_kinds[seed % alert_kind_count],
				 "test", 2,
				 3,	 10 * NS_PER_MINUTE };
	struct tracker trackers[2] = { model, model };
	enum finding_state found[PLACES] = { 0 };
	struct scope scopes[PLACES];
	size_t ended = 0;

	for (size_t i = 0; i < PLACES; i++)
		scopes[i] = random_scope(&seed);
	for (uint64_t now_ns = NS_PER_MINUTE; now_ns < 2 * NS_PER_HOUR; now_ns += NS_PER_MINUTE) {
		bool accepting = random_below(&seed, 20) == 0;
		char *states[2];

		for (size_t i = 0; i < PLACES; i++)
			if (random_below(&seed, 6) == 0)
				found[i] = random_below(&seed, FINDING_WITHDRAWN + 1);
		for (size_t which = 0; which < 2; which++) {
			struct tracker *tracker = &trackers[which];

			if (accepting && tracker->firing.count)
				tracker_end(tracker, tracker->firing.items[0].id, true);
			for (size_t i = 0; i < PLACES; i++)
				give_state(tracker, &scopes[i], found[i], now_ns);
			tracker_settle(tracker, now_ns);
			check_alerts(tracker);
			states[which] = tracker_save(tracker);
		}
		assert_string_equal(states[0], states[1]);
		ended += trackers[0].ended.count;
		restart(&trackers[1]);
		free(states[0]);
		free(states[1]);
	}
	tracker_release(&trackers[0]);
	tracker_release(&trackers[1]);
	return ended;
}

static void each_finding_that_fires_has_one_alert_and_no_two_alerts_have_one_scope(void **state)
{
	size_t ended = 0;

	for (uint64_t seed = 0; seed < 24; seed++)
		ended += run_story(seed);
	assert_true(ended > 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_finding_that_fires_has_one_alert_and_no_two_alerts_have_one_scope),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
