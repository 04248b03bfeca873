/* test_vm_identity.c: which VMs are the same, on one host and across hosts. */
#include "common/base/times.h"
#include "common/model/vm_identity.h"
#include "tests/unit/unit.h"

#define RANDOM_UUID "0f8fad5b-d9cb-469f-a165-70867728950e"
#define UUID_OF_A_NAME "5a9fc181-957e-5c32-9e5a-2de5e9673531"
#define VM(...) (&(struct vm){ __VA_ARGS__ })

static int set_up(void **state)
{
	*state = vm_stays_new();
	return 0;
}

static int tear_down(void **state)
{
	vm_stays_free(*state);
	return 0;
}

/* The VM is on the host from one minute up to another. A host's group is its first letter. */
static uint32_t stay_on_clock(struct vm_stays *stays, const char *host, struct vm *vm, unsigned from,
			      unsigned to, unsigned clock)
{
	const char group[] = { *host, '\0' };
	uint32_t number = 0;

	vm->measures = (struct measures){ MEASURE_BIT(MEASURE_PRESENT_NS), &(u128){ NS_PER_MINUTE } };
	for (unsigned minute = from; minute < to; minute++)
		number = vm_stays_add(stays,
				      &(struct summary){ .host = host,
							 .host_group = group,
							 .start_ns = minute * NS_PER_MINUTE,
							 .length_ns = NS_PER_MINUTE },
				      vm, clock);
	return number;
}

static uint32_t stay(struct vm_stays *stays, const char *host, struct vm *vm, unsigned from, unsigned to)
{
	return stay_on_clock(stays, host, vm, from, to, 0);
}

static bool same(struct vm_stays *stays, uint32_t a, uint32_t b)
{
	return vm_stays_first(stays, a) == vm_stays_first(stays, b);
}

static void on_one_host_all_tests_of_identity_agree(void **state)
{
	char long_name[600] = { 0 };
	const struct vm *vms[] = { VM("db", "u1"),  VM("db", "u2"), VM("web", "u1"),	VM("db", "", 7),
				   VM("db", "", 8), VM("d", "bu1"), VM(long_name, "u1") };
	struct keymap map = { 0 };

	memset(long_name, 'x', sizeof(long_name) - 1);
	for (size_t i = 0; i < ARRAY_SIZE(vms); i++) {
		struct vm copy;

		assert_int_equal(vm_number(&map, vms[i]), i);
		copy = vm_of_number(&map, i);
		for (size_t j = 0; j < ARRAY_SIZE(vms); j++) {
			assert_int_equal(vm_same(&copy, vms[j]), i == j);
			assert_int_equal(vm_hash(&copy) == vm_hash(vms[j]), i == j);
		}
	}
	assert_true(vm_same(VM("db", "u1", 9), vms[0]));
	assert_int_equal(vm_number(&map, VM("db", "u1", 9)), 0);
	keymap_release(&map);
}

static void a_vm_that_migrates_stays_itself(void **state)
{
	uint32_t a1 = stay(*state, "a1", VM("web", "100"), 0, 8);
	uint32_t b1 = stay(*state, "b1", VM("web", "100"), 5, 15);
	uint32_t a2 = stay(*state, "a2", VM("web", "100"), 14, 20);

	stay(*state, "a1", VM("web", "100"), 19, 30);
	vm_stays_settle(*state);
	assert_true(same(*state, a1, b1) && same(*state, b1, a2));
	assert_int_equal(vm_stays_reach(*state, a2), VM_REACH_FLEET);
}

static void one_id_with_two_names_is_two_vms(void **state)
{
	uint32_t before = stay(*state, "a1", VM("ns1_db", RANDOM_UUID), 0, 5);
	uint32_t after = stay(*state, "a1", VM("ns2_db", RANDOM_UUID), 5, 10);

	vm_stays_settle(*state);
	assert_false(same(*state, before, after));
}

static void twins_in_two_groups_are_each_followed_within_their_group(void **state)
{
	uint32_t a1 = stay(*state, "a1", VM("ns_db", UUID_OF_A_NAME), 0, 15);
	uint32_t a2 = stay(*state, "a2", VM("ns_db", UUID_OF_A_NAME), 15, 30);
	uint32_t b1 = stay(*state, "b1", VM("ns_db", UUID_OF_A_NAME), 0, 30);

	vm_stays_settle(*state);
	assert_true(same(*state, a1, a2));
	assert_false(same(*state, a1, b1));
	assert_int_equal(vm_stays_reach(*state, a1), VM_REACH_GROUP);
}

static void twins_in_one_group_are_told_apart_by_host(void **state)
{
	uint32_t a1 = stay(*state, "a1", VM("web", "100"), 0, 2);
	uint32_t a2 = stay(*state, "a2", VM("web", "100"), 0, 2);

	vm_stays_settle(*state);
	assert_false(same(*state, a1, a2));
	assert_int_equal(vm_stays_reach(*state, a1), VM_REACH_HOST);
}

static void a_random_uuid_outlasts_any_migration(void **state)
{
	uint32_t a1 = stay(*state, "a1", VM("web", RANDOM_UUID), 0, 100);
	uint32_t b1 = stay(*state, "b1", VM("web", RANDOM_UUID), 0, 110);

	vm_stays_settle(*state);
	assert_true(same(*state, a1, b1));
}

static void a_vm_with_no_id_survives_a_restart_but_not_a_move(void **state)
{
	uint32_t first = stay(*state, "a1", VM("web", "", 7), 0, 5);
	uint32_t restarted = stay(*state, "a1", VM("web", "", 8), 5, 10);
	uint32_t elsewhere = stay(*state, "a2", VM("web", "", 8), 10, 15);

	vm_stays_settle(*state);
	assert_true(same(*state, first, restarted));
	assert_false(same(*state, first, elsewhere));
	assert_true(vm_stays_restarted(*state, first) && !vm_stays_restarted(*state, elsewhere));
	assert_int_equal(vm_stays_reach(*state, first), VM_REACH_HOST);
}

static void namesakes_with_no_id_that_run_at_once_are_two_vms(void **state)
{
	uint32_t one = stay(*state, "a1", VM("anonymous-instance", "", 7), 0, 5);
	uint32_t other = stay(*state, "a1", VM("anonymous-instance", "", 8), 0, 5);
	uint32_t later = stay_on_clock(*state, "a1", VM("anonymous-instance", "", 7), 0, 5, 1);

	vm_stays_settle(*state);
	assert_false(same(*state, one, other));
	assert_true(same(*state, one, later));
}

static void stays_on_two_clocks_never_ran_at_once(void **state)
{
	uint32_t before = stay_on_clock(*state, "a1", VM("web", "", 7), 0, 5, 0);
	uint32_t after = stay_on_clock(*state, "a1", VM("web", "", 8), 0, 5, 1);

	vm_stays_settle(*state);
	assert_true(same(*state, before, after));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(on_one_host_all_tests_of_identity_agree),
		TEST(a_vm_that_migrates_stays_itself),
		TEST(one_id_with_two_names_is_two_vms),
		TEST(twins_in_two_groups_are_each_followed_within_their_group),
		TEST(twins_in_one_group_are_told_apart_by_host),
		TEST(a_random_uuid_outlasts_any_migration),
		TEST(a_vm_with_no_id_survives_a_restart_but_not_a_move),
		TEST(namesakes_with_no_id_that_run_at_once_are_two_vms),
		TEST(stays_on_two_clocks_never_ran_at_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
