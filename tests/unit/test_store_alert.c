/* test_store_alert.c: when writes that fail only now and then raise the alert about the store. */
#include "aggregator/alerts/engine/store_alert.h"
#include "aggregator/alerts/notifiers/notifier.h"
#include "aggregator/alerts/storage.h"
#include "tests/unit/store_fixture.h"

#define AT(minute) (EPOCH_NS + (minute)*NS_PER_MINUTE)

struct rig {
	struct scratch scratch;
	struct delivery_config config; /* with no receiver */
	struct notifier *notifier;
	struct arena arena;
};

static int set_up(void **state)
{
	struct rig *rig = *state = xcalloc(1, sizeof(*rig));

	rig->scratch = scratch_open();
	assert_ok(notifier_new(&rig->notifier, &rig->config, &(struct alert_links){ 0 }, NULL, &err));
	return 0;
}

static int tear_down(void **state)
{
	struct rig *rig = *state;

	notifier_free(rig->notifier);
	scratch_close(&rig->scratch);
	arena_release(&rig->arena);
	free(rig);
	return 0;
}

/* For an hour, one write fails every `every_s` seconds; in the next, none does. Returns the alerts. */
static struct alerts fail_writes(struct rig *rig, uint64_t every_s)
{
	struct store_alert *watch = store_alert_new(rig->scratch.store, rig->notifier, "agg1");
	struct store_monitor *monitor = store_monitor_new();
	struct alerts list = { 0 };

	for (uint64_t second = 0; second < 7200; second += 2) {
		struct store_status status;

		if (second < 3600 && second % every_s == 0)
			store_monitor_note_write(monitor, &(struct error){ "the disk is full" });
		store_monitor_note_write(monitor, NULL);
		status = store_status(monitor);
		store_alert_update(watch, &status, EPOCH_NS + second * NS_PER_S);
	}
	store_monitor_free(monitor);
	store_alert_free(watch);
	assert_ok(alert_storage_all(rig->scratch.store, &rig->arena, &list, &err));
	return list;
}

static void writes_that_fail_now_and_then_raise_one_alert(void **state)
{
	struct alerts list = fail_writes(*state, 120);

	assert_int_equal(list.count, 1);
	assert_string_equal(list.items->summary,
			    "The aggregator on agg1 keeps failing to write to its store");
	assert_contains(list.items->description, "the disk is full");
	assert_true(list.items->start_ns == AT(4) && list.items->end_ns == AT(68));
}

static void writes_that_fail_every_few_seconds_raise_it_as_soon_as_if_all_did(void **state)
{
	struct alerts list = fail_writes(*state, 4);

	assert_int_equal(list.count, 1);
	assert_int_equal(list.items->start_ns, EPOCH_NS + 16 * NS_PER_S);
}

static void a_rare_failed_write_raises_none(void **state)
{
	assert_int_equal(fail_writes(*state, 900).count, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(writes_that_fail_now_and_then_raise_one_alert),
		TEST(writes_that_fail_every_few_seconds_raise_it_as_soon_as_if_all_did),
		TEST(a_rare_failed_write_raises_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
