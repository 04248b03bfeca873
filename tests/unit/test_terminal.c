/* test_terminal.c: `top` says why it cannot take the terminal over. */
#include "tests/unit/unit.h"

#include <sys/resource.h>
#include <unistd.h>

#include "common/top/terminal.h"

static void a_lack_of_descriptors_is_an_error_with_a_cause(void **state)
{
	const int lowest_free_fd = dup(STDIN_FILENO);
	struct rlimit usual;
	struct error err = { "" };
	int ret;

	close(lowest_free_fd);
	setenv("TERM", "dumb", true);
	assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ lowest_free_fd + 1, usual.rlim_max }), 0);
	ret = terminal_open(-1, &err);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
	assert_int_equal(ret, -EMFILE);
	assert_contains(err.message, "ulimit -n");
	assert_int_equal(dup(STDIN_FILENO), lowest_free_fd);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_lack_of_descriptors_is_an_error_with_a_cause),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
