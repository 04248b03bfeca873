/* test_decimals.c: numbers come out exactly as printf has them. */
#include <math.h>
#include <stdio.h>

#include "common/base/decimals.h"
#include "tests/unit/unit.h"

static void check(double number)
{
	for (unsigned decimals = 0; decimals <= DECIMALS_MAX; decimals++) {
		char ours[DECIMALS_BYTES], theirs[DECIMALS_BYTES];

		assert_int_equal(decimals_print(ours, sizeof(ours), number, decimals, "ms"),
				 snprintf(theirs, sizeof(theirs), "%.*fms", (int)decimals, number));
		assert_string_equal(ours, theirs);
	}
}

static void any_number_is_rounded_as_printf_does(void **state)
{
	const double odd[] = { 0,    -0.0,	     0.5,   1.5,      2.5, 0.125, 1.005, 9.995,
			       -1.2, 999999999999.9, 1e300, INFINITY, NAN };
	uint64_t seed = 1;

	for (size_t i = 0; i < ARRAY_SIZE(odd); i++)
		check(odd[i]);
	for (int i = 0; i < 30000; i++) {
		double near_tie = (double)(random_next(&seed) >> random_below(&seed, 64)) / 10000;

		check(near_tie);
		check(nextafter(near_tie, 0));
		check(nextafter(near_tie, INFINITY));
	}
}

static void a_short_buffer_cuts_the_text(void **state)
{
	char text[5];

	assert_int_equal(decimals_print(text, sizeof(text), 123.456, 2, "%"), 7);
	assert_string_equal(text, "123.");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_number_is_rounded_as_printf_does),
		cmocka_unit_test(a_short_buffer_cuts_the_text),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
