/* test_watch.c: live alerting on a real store, with a simulated clock. */
#include <stdlib.h>

#include "aggregator/alerts/engine/rules_file.h"
#include "aggregator/alerts/engine/watch.h"
#include "aggregator/alerts/storage.h"
#include "aggregator/serve/gauges.h"
#include "aggregator/store/backend.h"
#include "aggregator/store/trusted_time.h"
#include "tests/unit/store_fixture.h"

#define AT(minute) (EPOCH_NS + (minute)*NS_PER_MINUTE)
#define HOSTS 6
#define EXITS_A_MINUTE 1000000

struct sim_host {
	char name[8];
	const char *group;
	uint64_t mean_ns, quantum_minutes;
	bool down, stopping;
	bool straggles; /* it sends half a minute after its quantum ends */
	enum event_kind event;
};

struct sim {
	struct scratch scratch;
	struct watch *watches[2];
	struct sim_host hosts[HOSTS];
	bool is_shared; /* the watches take leases */
	uint64_t minute, failures;
	struct arena arena;
};

/* The store's backend, but for one call that fails: the one that brings `countdown` to 0. */
static struct {
	struct backend backend;
	uint64_t countdown, made, scans;
} faults;

static int unless_due(int ret, struct error *why)
{
	if (!faults.countdown || --faults.countdown)
		return ret;
	faults.made++;
	return error_set(why, -EIO, "a staged fault");
}

/* It fails once it has visited everything, so a check that kept that would count it twice. */
static int faulty_scan(struct store *store, const struct scan *scan, struct error *why)
{
	faults.scans++;
	return unless_due(sqlite_backend.scan(store, scan, why), why);
}

static int faulty_get_records(struct store *store, const char *kind, const char *prefix, struct arena *arena,
			      struct record **records, size_t *count, struct error *why)
{
	return unless_due(sqlite_backend.get_records(store, kind, prefix, arena, records, count, why), why);
}

static int faulty_put_records(struct store *store, const char *kind, const struct record *records,
			      size_t count, struct error *why)
{
	return unless_due(0, why) ?: sqlite_backend.put_records(store, kind, records, count, why);
}

static void stage_faults(struct store *store)
{
	faults.countdown = faults.made = 0;
	faults.backend = sqlite_backend;
	faults.backend.scan = faulty_scan;
	faults.backend.get_records = faulty_get_records;
	faults.backend.put_records = faulty_put_records;
	store->backend = &faults.backend;
}

static void start(struct sim *sim, size_t which)
{
	struct rules *rules = NULL;

	assert_ok(rules_read(&rules, NULL, &err));
	sim->watches[which] =
		watch_new(sim->scratch.store, rules, sim->is_shared ? (which ? "second" : "first") : NULL,
			  AT(sim->minute), NULL);
}

static void stop(struct sim *sim, size_t which)
{
	watch_free(sim->watches[which]);
	sim->watches[which] = NULL;
}

static void share(struct sim *sim)
{
	stop(sim, 0);
	sim->is_shared = true;
	start(sim, 0);
	start(sim, 1);
}

static int set_up(void **state)
{
	struct sim *sim = *state = xcalloc(1, sizeof(*sim));

	sim->scratch = scratch_open();
	stage_faults(sim->scratch.store);
	for (int i = 0; i < HOSTS; i++) {
		sim->hosts[i] = (struct sim_host){ .group = "prod", .mean_ns = 1000, .quantum_minutes = 1 };
		sprintf(sim->hosts[i].name, "hv%d", i);
	}
	start(sim, 0);
	return 0;
}

static int tear_down(void **state)
{
	struct sim *sim = *state;

	stop(sim, 0);
	stop(sim, 1);
	scratch_close(&sim->scratch);
	arena_release(&sim->arena);
	free(sim);
	return 0;
}

static struct arrival arrival_of(struct sim *sim, const struct sim_host *host, uint64_t end_minute,
				 enum arrival_kind kind)
{
	const struct reason reason = host->event ? (struct reason){ 2, "KVM_EXIT_IO", host->event }
						 : (struct reason){ 32, "MSR_WRITE", EVENT_VMEXIT, ISA_VMX };
	struct arena *arena = &sim->arena;
	uint64_t length_ns = host->quantum_minutes * NS_PER_MINUTE,
		 exits = host->quantum_minutes * EXITS_A_MINUTE;
	uint16_t bucket = bucket_of(host->mean_ns);
	struct vm vm = { "db", host->name,
			 .measures = { MEASURE_BIT(MEASURE_PRESENT_NS), &(u128){ length_ns } } };
	struct cell cell = { { (u128)exits * host->mean_ns, exits, host->mean_ns, host->mean_ns },
			     { &bucket, &exits, 1 },
			     .vcpu = VCPU_NONE };
	struct summary summary = { host->name,
				   host->group,
				   .run = 1,
				   .sequence = end_minute,
				   .start_ns = AT(end_minute) - length_ns,
				   .length_ns = length_ns,
				   .measured_ns = length_ns,
				   .events = 1 << host->event,
				   .reasons = &reason,
				   .vms = &vm,
				   .cells = &cell,
				   .reason_count = 1,
				   .vm_count = 1,
				   .cell_count = 1 };
	struct agent_status status = { "test", "", .stopped = host->stopping };

	return (struct arrival){ summary_copy(&summary, arena), kind,
				 arena_copy(arena, &status, sizeof(status)) };
}

/* The hosts send, and 20 s later the aggregators look. */
static void run_half_minute(struct sim *sim, bool is_second)
{
	uint64_t sent_ns = AT(sim->minute) + is_second * NS_PER_MINUTE / 2, now_ns = sent_ns + 20 * NS_PER_S;
	struct arrival batch[HOSTS];
	size_t count = 0;

	for (struct sim_host *host = sim->hosts; host < sim->hosts + HOSTS; host++) {
		if (host->straggles != is_second)
			continue;
		if (!host->down && sim->minute % host->quantum_minutes == 0)
			batch[count++] = arrival_of(sim, host, sim->minute, ARRIVAL_LIVE);
		host->down |= host->stopping;
	}
	if (count)
		assert_ok(store_put(sim->scratch.store, batch, count, sent_ns, &err));
	/* One that shares the store has its leases to see to in between. */
	for (uint64_t at_ns = sim->is_shared ? sent_ns : now_ns; at_ns <= now_ns; at_ns += 5 * NS_PER_S)
		for (size_t i = 0; i < 2; i++)
			while (sim->watches[i] && watch_next_due_ns(sim->watches[i]) <= at_ns)
				sim->failures += watch_advance(sim->watches[i], at_ns, &err) < 0;
	if (sim->failures > faults.made)
		fail_msg("%s", err.message);
}

static void run_until(struct sim *sim, uint64_t last_minute)
{
	while (sim->minute < last_minute) {
		sim->minute++;
		run_half_minute(sim, false);
		run_half_minute(sim, true);
	}
}

/* All alerts, oldest first: "latency hv0 33-45 recovered; ". */
static const char *story(struct sim *sim)
{
	struct alerts list = { 0 };
	const char *text = "";

	assert_ok(alert_storage_all(sim->scratch.store, &sim->arena, &list, &err));
	for (const struct alert *alert = list.items; alert < list.items + list.count; alert++) {
		const char *end = alert->end_ns
					  ? arena_printf(&sim->arena, "%d %s",
							 (int)((alert->end_ns - EPOCH_NS) / NS_PER_MINUTE),
							 alert->outcome)
					  : "";

		text = arena_printf(&sim->arena, "%s %s %d-%s; %s", alert->kind, alert->host ?: alert->host_group ?: "all",
				    (int)((alert->start_ns - EPOCH_NS) / NS_PER_MINUTE), end, text);
	}
	return text;
}

static void accept_firing(struct sim *sim)
{
	struct alerts list = { 0 };

	assert_ok(alert_storage_firing(sim->scratch.store, &sim->arena, &list, &err));
	assert_int_equal(list.count, 1);
	assert_ok(alert_storage_end(sim->scratch.store, list.items, "accepted", AT(sim->minute), &sim->arena,
				    &err));
}

static void slow_first_host_at_30(struct sim *sim)
{
	run_until(sim, 30);
	sim->hosts[0].mean_ns = 3000;
	run_until(sim, 33);
	assert_string_equal(story(sim), "latency hv0 33-; ");
}

static void an_alert_and_its_baseline_outlast_restarts(void **state)
{
	struct sim *sim = *state;

	slow_first_host_at_30(sim);
	for (int minute = 47; minute < 150; minute += 47) {
		run_until(sim, minute);
		stop(sim, 0);
		start(sim, 0);
	}
	run_until(sim, 150);
	sim->hosts[0].mean_ns = 1000;
	run_until(sim, 160);
	assert_string_equal(story(sim), "latency hv0 33-155 recovered; ");
}

static void baselines_outlast_an_outage_longer_than_they_look_back(void **state)
{
	struct sim *sim = *state;

	run_until(sim, 30);
	stop(sim, 0);
	sim->minute = 300;
	start(sim, 0);
	sim->hosts[0].mean_ns = 3000;
	run_until(sim, 305);
	assert_string_equal(story(sim), "latency hv0 303-; ");
}

static void an_accepted_regression_is_the_new_normal_for_both_aggregators(void **state)
{
	struct sim *sim = *state;

	share(sim);
	slow_first_host_at_30(sim);
	accept_firing(sim);
	run_until(sim, 41);
	stop(sim, 0);
	start(sim, 0);
	run_until(sim, 50);
	sim->hosts[0].mean_ns = 6000;
	run_until(sim, 55);
	assert_string_equal(story(sim), "latency hv0 33-33 accepted; latency hv0 53-; ");
}

static void one_aggregator_ends_what_another_began(void **state)
{
	struct sim *sim = *state;

	share(sim);
	slow_first_host_at_30(sim);
	run_until(sim, 113);
	stop(sim, 0);
	run_until(sim, 120);
	sim->hosts[0].mean_ns = 1000;
	run_until(sim, 130);
	assert_string_equal(story(sim), "latency hv0 33-125 recovered; ");
}

static uint64_t scans_in_ten_minutes(struct sim *sim)
{
	run_until(sim, sim->minute + 10);
	faults.scans = 0;
	run_until(sim, sim->minute + 10);
	return faults.scans;
}

static void two_aggregators_read_no_more_than_one(void **state)
{
	struct sim *sim = *state;
	uint64_t alone = scans_in_ten_minutes(sim);

	share(sim);
	assert_true(alone >= 10);
	assert_int_equal(scans_in_ten_minutes(sim), alone);
}

static void hand_over_as_a_host_slows(struct sim *sim)
{
	share(sim);
	run_until(sim, 30);
	sim->hosts[0].mean_ns = 3000;
	run_until(sim, 31);
	stop(sim, 0);
	run_until(sim, 33);
	assert_string_equal(story(sim), "latency hv0 33-; ");
}

static void the_other_aggregator_takes_over_within_two_steps_and_skips_none(void **state)
{
	hand_over_as_a_host_slows(*state);
}

static void a_host_without_vmexit_is_taken_over_as_soon(void **state)
{
	struct sim *sim = *state;

	sim->hosts[0].event = EVENT_USERSPACE;
	hand_over_as_a_host_slows(sim);
}

static void an_aggregator_that_was_held_up_does_not_undo_the_work_of_the_other(void **state)
{
	struct sim *sim = *state;
	struct watch *held_up;

	share(sim);
	run_until(sim, 29);
	held_up = sim->watches[0];
	sim->watches[0] = NULL;
	slow_first_host_at_30(sim);
	sim->watches[0] = held_up;
	run_until(sim, 40);
	stop(sim, 1);
	sim->hosts[0].mean_ns = 1000;
	run_until(sim, 50);
	assert_string_equal(story(sim), "latency hv0 33-45 recovered; ");
}

/* Each call that the step in which an alert fires makes on the store fails once, in a run of its own. */
static void no_single_failure_of_the_store_skips_a_step(void **state)
{
	struct sim *sim;
	uint64_t which = 0;

	do {
		tear_down(state);
		set_up(state);
		sim = *state;
		run_until(sim, 30);
		sim->hosts[0].mean_ns = 3000;
		run_until(sim, 32);
		faults.countdown = ++which;
		run_until(sim, 33);
		faults.countdown = 0;
		assert_string_equal(story(sim), "latency hv0 33-; ");
		assert_true(watch_is_sound(sim->watches[0]));
	} while (faults.made);
	assert_true(which > 10);
}

static void a_backlog_pages_nobody(void **state)
{
	struct sim *sim = *state;

	run_until(sim, 30);
	sim->hosts[0].stopping = true;
	run_until(sim, 45);
	sim->hosts[0] = (struct sim_host){ "hv0", "prod", 9000, 1 };
	for (int minute = 32; minute <= 45; minute++) {
		struct arrival late = arrival_of(sim, &sim->hosts[0], minute, ARRIVAL_BACKLOG);

		assert_ok(store_put(sim->scratch.store, &late, 1, AT(45), &err));
	}
	sim->hosts[0].mean_ns = 1000;
	run_until(sim, 50);
	/* Nor does trouble that came and went while no aggregator was judging. */
	stop(sim, 0);
	sim->hosts[1].mean_ns = 9000;
	run_until(sim, 60);
	sim->hosts[1].mean_ns = 1000;
	run_until(sim, 65);
	start(sim, 0);
	run_until(sim, 70);
	assert_string_equal(story(sim), "");
}

static void a_quantum_longer_than_a_step_counts_when_it_ends(void **state)
{
	struct sim *sim = *state;

	sim->hosts[0].quantum_minutes = 5;
	run_until(sim, 30);
	sim->hosts[0].mean_ns = 3000;
	run_until(sim, 50);
	assert_string_equal(story(sim), "latency hv0 45-; ");
}

static void a_summary_that_was_held_for_half_its_quantum_is_judged(void **state)
{
	struct sim *sim = *state;

	sim->hosts[0].straggles = true;
	slow_first_host_at_30(sim);
}

static void a_dead_host_holds_up_one_step_only(void **state)
{
	struct sim *sim = *state;

	run_until(sim, 5);
	sim->hosts[0].down = true;
	sim->minute++;
	run_half_minute(sim, false);
	assert_int_equal(watch_next_due_ns(sim->watches[0]), AT(6) + 45 * NS_PER_S);
	run_half_minute(sim, true);
	sim->minute++;
	run_half_minute(sim, false);
	assert_int_equal(watch_next_due_ns(sim->watches[0]), AT(8) + 15 * NS_PER_S);
}

static void a_store_too_slow_to_catch_up_with_still_gets_judged(void **state)
{
	struct sim *sim = *state;
	struct watch *watch;

	run_until(sim, 30);
	stop(sim, 0);
	run_until(sim, 50);
	start(sim, 0);
	watch = sim->watches[0];
	sim->watches[0] = NULL;
	sim->hosts[0].mean_ns = 3000;
	/* Each step takes two minutes to read. */
	while (sim->minute < 64) {
		run_until(sim, sim->minute + 2);
		assert_ok(watch_advance(watch, AT(sim->minute) + 20 * NS_PER_S, &err));
	}
	watch_free(watch);
	assert_contains(story(sim), "latency hv0 ");
}

static void count_gauge(void *count, const struct gauge *gauge)
{
	++*(size_t *)count;
}

static void a_host_without_vmexit_is_judged_by_what_it_measures(void **state)
{
	struct sim *sim = *state;
	size_t gauges = 0;

	sim->hosts[0].event = EVENT_USERSPACE;
	slow_first_host_at_30(sim);
	gauges_visit(count_gauge, &gauges);
	assert_int_equal(gauges, HOSTS + 1);
	stop(sim, 0);
	start(sim, 0);
	run_until(sim, 40);
	sim->hosts[0].mean_ns = 1000;
	run_until(sim, 50);
	assert_string_equal(story(sim), "latency hv0 33-45 recovered; ");
}

static void silence_does_not_end_a_latency_alert(void **state)
{
	struct sim *sim = *state;

	slow_first_host_at_30(sim);
	sim->hosts[0].down = true;
	run_until(sim, 60);
	assert_string_equal(story(sim), "latency hv0 33-; silent hv0 36-; ");
}

static void hosts_that_fall_silent_together_are_one_alert(void **state)
{
	struct sim *sim = *state;

	run_until(sim, 5);
	sim->hosts[0].down = sim->hosts[1].down = true;
	run_until(sim, 6);
	sim->hosts[2].down = true;
	run_until(sim, 40);
	/* This one is another matter, and must not hide behind the first. */
	sim->hosts[3].down = true;
	run_until(sim, 45);
	sim->hosts[0].down = sim->hosts[1].down = sim->hosts[2].down = false;
	run_until(sim, 50);
	assert_string_equal(story(sim), "silent prod 8-46 recovered; silent hv3 43-; ");
}

/* The places of the one alert that fires: "hv0 8-12; hv1 8-; ". */
static const char *places_story(struct sim *sim, int grown_minute)
{
	struct alerts list = { 0 };
	const char *text = "";

	assert_ok(alert_storage_firing(sim->scratch.store, &sim->arena, &list, &err));
	assert_int_equal(list.count, 1);
	assert_int_equal(list.items->grown_ns, grown_minute ? AT(grown_minute) : 0);
	for (const struct place *place = list.items->places.items; place < END_OF(&list.items->places);
	     place++)
		text = arena_printf(&sim->arena, "%s%s %d-%.0d; ", text, place->host,
				    (int)((place->since_ns - EPOCH_NS) / NS_PER_MINUTE),
				    (int)(((place->until_ns ?: EPOCH_NS) - EPOCH_NS) / NS_PER_MINUTE));
	return text;
}

static void a_host_leaves_its_alert_when_it_recovers_and_joins_it_anew(void **state)
{
	struct sim *sim = *state;

	run_until(sim, 5);
	sim->hosts[0].down = sim->hosts[1].down = sim->hosts[2].down = true;
	run_until(sim, 10);
	sim->hosts[0].down = false;
	run_until(sim, 12);
	assert_string_equal(places_story(sim, 0), "hv0 8-11; hv1 8-; hv2 8-; ");
	sim->hosts[0].down = true;
	run_until(sim, 17);
	assert_string_equal(places_story(sim, 15), "hv0 15-; hv1 8-; hv2 8-; ");
}

static void groups_that_fall_silent_together_are_one_alert(void **state)
{
	struct sim *sim = *state;

	for (int i = 0; i < HOSTS; i++)
		sim->hosts[i].group = sim->hosts[i].name;
	run_until(sim, 5);
	for (int i = 0; i < HOSTS; i++)
		sim->hosts[i].down = true;
	run_until(sim, 10);
	assert_string_equal(story(sim), "silent all 8-; ");
}

static void a_clean_shutdown_gets_half_an_hour(void **state)
{
	struct sim *sim = *state;

	run_until(sim, 4);
	sim->hosts[0].stopping = true;
	run_until(sim, 40);
	assert_string_equal(story(sim), "silent hv0 35-; ");
	accept_firing(sim);
	run_until(sim, 60);
	assert_string_equal(story(sim), "silent hv0 35-40 accepted; ");
}

static void no_host_is_silent_for_the_time_that_the_aggregator_was_down(void **state)
{
	struct sim *sim = *state;

	run_until(sim, 5);
	stop(sim, 0);
	sim->minute = 60;
	sim->hosts[0].down = true;
	start(sim, 0);
	run_until(sim, 62);
	sim->hosts[0].down = false;
	run_until(sim, 70);
	assert_string_equal(story(sim), "");
}

/* Prunes at a time that upkeep has come to trust. */
static void prune_at(struct sim *sim, uint64_t now_ns)
{
	assert_ok(trusted_time_save(&(struct trusted_time){ now_ns }, sim->scratch.store, &err));
	assert_ok(alert_storage_prune(sim->scratch.store, now_ns, &err));
}

static void ended_alerts_are_kept_for_ninety_days(void **state)
{
	struct sim *sim = *state;

	slow_first_host_at_30(sim);
	accept_firing(sim);
	/* Its check has not run since, and still claims it. */
	prune_at(sim, AT(0) + 89 * NS_PER_DAY);
	assert_string_equal(story(sim), "latency hv0 33-33 accepted; ");
	run_until(sim, 34);
	prune_at(sim, AT(0) + 91 * NS_PER_DAY);
	assert_string_equal(story(sim), "");
}

static void damaged_state_does_not_stop_alerting(void **state)
{
	const struct record junk[] = { { "baselines/default/latency/vmexit/", "\xff\xff", 2 },
				       { "findings/default/latency/vmexit/", "{", 1 },
				       { "firing/default/latency/vmexit/", "[", 1 },
				       { "ended/0123456789ab", "[", 1 } };
	struct sim *sim = *state;

	assert_ok(store_put_records(sim->scratch.store, ALERT_STORAGE_KIND, junk, ARRAY_SIZE(junk), &err));
	slow_first_host_at_30(sim);
}

/* What this release stores must open in every later one. */
static void the_first_format_still_loads(void **state)
{
	static const char *const kinds[] = { "baselines", "findings", "firing" };
	static char data[16384];
	struct sim *sim = *state;

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		const char *path = arena_printf(&sim->arena, TEST_DATA "/formats/alerts-1/%s", kinds[i]);
		struct record record = { arena_printf(&sim->arena, "%s/default/latency/vmexit/", kinds[i]),
					 data, read_whole_file(path, data, sizeof(data)) };

		assert_ok(store_put_records(sim->scratch.store, ALERT_STORAGE_KIND, &record, 1, &err));
	}
	/* They are from slow_first_host_at_30. */
	sim->minute = 33;
	sim->hosts[1].mean_ns = 3000;
	run_until(sim, 40);
	assert_string_equal(story(sim), "latency hv0 33-38 recovered; latency hv1 36-; ");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(an_alert_and_its_baseline_outlast_restarts),
		TEST(baselines_outlast_an_outage_longer_than_they_look_back),
		TEST(an_accepted_regression_is_the_new_normal_for_both_aggregators),
		TEST(one_aggregator_ends_what_another_began),
		TEST(two_aggregators_read_no_more_than_one),
		TEST(the_other_aggregator_takes_over_within_two_steps_and_skips_none),
		TEST(a_host_without_vmexit_is_taken_over_as_soon),
		TEST(an_aggregator_that_was_held_up_does_not_undo_the_work_of_the_other),
		TEST(no_single_failure_of_the_store_skips_a_step),
		TEST(a_backlog_pages_nobody),
		TEST(a_quantum_longer_than_a_step_counts_when_it_ends),
		TEST(a_summary_that_was_held_for_half_its_quantum_is_judged),
		TEST(a_store_too_slow_to_catch_up_with_still_gets_judged),
		TEST(a_dead_host_holds_up_one_step_only),
		TEST(a_host_without_vmexit_is_judged_by_what_it_measures),
		TEST(silence_does_not_end_a_latency_alert),
		TEST(hosts_that_fall_silent_together_are_one_alert),
		TEST(a_host_leaves_its_alert_when_it_recovers_and_joins_it_anew),
		TEST(groups_that_fall_silent_together_are_one_alert),
		TEST(a_clean_shutdown_gets_half_an_hour),
		TEST(no_host_is_silent_for_the_time_that_the_aggregator_was_down),
		TEST(ended_alerts_are_kept_for_ninety_days),
		TEST(damaged_state_does_not_stop_alerting),
		TEST(the_first_format_still_loads),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
