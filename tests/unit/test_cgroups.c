/* test_cgroups.c: which cgroup is named for a CPU quota or a memory limit. */
#include "tests/unit/unit.h"

#include <stdio.h>
#include <stdlib.h>

#include "agent/proc/cgroups.h"

static int set_up(void **state)
{
	*state = mkdtemp(xasprintf("%s/cgroups.XXXXXX", getenv("TMPDIR") ?: "/tmp"));
	return !*state;
}

static int tear_down(void **state)
{
	int status = remove_tree(*state);

	free(*state);
	return status;
}

static void put(const char *root, const char *folder, const char *file, const char *text)
{
	char *command = xasprintf("cd '%s' && mkdir -p %s && printf %%s '%s' > %s/%s", root, folder, text,
				  folder, file);

	assert_int_equal(system(command), 0);
	free(command);
}

/* The agent is in a container, three levels below the root. */
static void assert_found(const char *root, const char *memberships, enum cgroup_limit limit,
			 const char *wanted)
{
	char *found = cgroups_find_limit(root, memberships, "0::/../../..\n", limit);

	assert_string_equal(found, wanted);
	free(found);
}

static void the_quota_is_that_of_the_cgroup_that_was_throttled_longest(void **state)
{
	const char *root = *state, *vcpu = "0::/machine/web/vcpu0\n";

	put(root, "machine/web/vcpu0", "cpu.max", "max 100000\n");
	assert_found(root, vcpu, LIMIT_OF_CPU, "");
	put(root, "machine/web", "cpu.max", "50000 100000\n");
	put(root, "machine/web", "cpu.stat", "usage_usec 900\nthrottled_usec 5\n");
	assert_found(root, vcpu, LIMIT_OF_CPU, "/machine/web");
	put(root, "machine", "cpu.max", "800000 100000\n");
	put(root, "machine", "cpu.stat", "usage_usec 1\nthrottled_usec 700\n");
	assert_found(root, vcpu, LIMIT_OF_CPU, "/machine");
	assert_found(root, vcpu, LIMIT_OF_MEMORY, "");
}

static void the_memory_limit_is_that_of_the_fullest_cgroup(void **state)
{
	const char *root = *state;

	put(root, "a", "memory.max", "1000\n");
	put(root, "a", "memory.current", "600\n");
	put(root, "a/b", "memory.max", "max\n");
	put(root, "a/b", "memory.high", "500\n");
	put(root, "a/b", "memory.current", "499\n");
	assert_found(root, "0::/a/b/c\n", LIMIT_OF_MEMORY, "/a/b");
}

static void a_controller_of_version_1_goes_before_version_2(void **state)
{
	const char *root = *state,
		   *memberships = "9:cpuset:/x\n4:cpu,cpuacct:/qemu/101\n3:memory:/m\n0::/other\n";

	put(root, "other", "cpu.max", "1 2\n");
	put(root, "cpu/qemu", "cpu.cfs_quota_us", "-1\n");
	put(root, "cpu/qemu/101", "cpu.cfs_quota_us", "20000\n");
	put(root, "memory/m", "memory.limit_in_bytes", "9223372036854771712\n");
	assert_found(root, memberships, LIMIT_OF_CPU, "/qemu/101");
	assert_found(root, memberships, LIMIT_OF_MEMORY, "");
	assert_found(root, "", LIMIT_OF_CPU, "");
	assert_found(root, "garbled\n:\n0::/\n", LIMIT_OF_CPU, "");
}

static void a_container_finds_the_names_that_its_paths_leave_out(void **state)
{
	const char *root = *state;

	put(root, "pods/burstable/vm", "cpu.max", "1 2\n");
	put(root, "pods/burstable/vm/compute", "cpu.max", "max 2\n");
	put(root, "pods/db", "cpu.max", "1 2\n");
	put(root, "db", "cpu.max", "1 2\n");
	assert_found(root, "0::/../vm/compute\n", LIMIT_OF_CPU, "/pods/burstable/vm");
	assert_found(root, "0::/../../db\n", LIMIT_OF_CPU, "/pods/db");
	assert_found(root, "0::/../../../db\n", LIMIT_OF_CPU, "/db");
	assert_found(root, "0::/../../..\n", LIMIT_OF_CPU, "");
	put(root, "others/db", "cpu.max", "1 2\n");
	assert_found(root, "0::/../../db\n", LIMIT_OF_CPU, "");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(the_quota_is_that_of_the_cgroup_that_was_throttled_longest),
		TEST(the_memory_limit_is_that_of_the_fullest_cgroup),
		TEST(a_controller_of_version_1_goes_before_version_2),
		TEST(a_container_finds_the_names_that_its_paths_leave_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
