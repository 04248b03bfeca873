/* test_text.c: hostile names stay text, and the keymap that holds them stays a map. */
#include "tests/unit/unit.h"

#include <stdlib.h>

#include "common/base/keymap.h"
#include "common/base/text.h"

static struct arena arena;

static const char *written(void (*put)(FILE *, const char *), const char *text)
{
	char *buffer = arena_zero(&arena, 256);
	FILE *out = fmemopen(buffer, 255, "w");

	put(out, text);
	fclose(out);
	return buffer;
}

static void a_terminal_gets_no_controls(void **state)
{
	assert_string_equal(text_printable(&arena, "w\u00e9b \u4e91"), "w\u00e9b \u4e91");
	assert_string_equal(text_printable(&arena, "\033[2J\n\x7f"), "\\x1b[2J\\x0a\\x7f");
	assert_string_equal(text_printable(&arena, "a\xe2\x80\xae\xe2\x80\xac-\xc2\x9b"),
			    "a\\u202e\\u202c-\\u009b");
	assert_string_equal(text_printable(&arena, "\xff\xc3"), "\\xff\\xc3");
}

static void json_escapes_quotes_and_all_that_is_hidden(void **state)
{
	assert_string_equal(written(text_put_json, "\"\\\n\u00e9\xff\U000e0041"),
			    "\"\\\"\\\\\\u000a\u00e9\\ufffd\\udb40\\udc41\"");
}

static void a_spreadsheet_gets_no_formula(void **state)
{
	assert_string_equal(written(text_put_csv, "web-1"), "web-1");
	assert_string_equal(written(text_put_csv, "=cmd|x"), "'=cmd|x");
	assert_string_equal(written(text_put_csv, " @SUM(1,\"2\")"), "\"' @SUM(1,\"\"2\"\")\"");
	assert_string_equal(written(text_put_csv, "a;=1"), "\"a;=1\"");
	assert_string_equal(written(text_put_csv, "\t=1"), "\\x09=1");
}

static void a_shell_gets_one_word(void **state)
{
	assert_string_equal(text_shell_word(&arena, "hv-05.prod"), "hv-05.prod");
	assert_string_equal(text_shell_word(&arena, ""), "''");
	assert_string_equal(text_shell_word(&arena, "it's $(x)"), "'it'\\''s $(x)'");
	assert_string_equal(text_shell_word(&arena, "a\033'"), "$'a\\033\\047'");
}

static void names_are_cut_between_characters(void **state)
{
	assert_string_equal(text_to_utf8(&arena, "a\u00e9\u00e9", 5, 4), "a\u00e9");
	assert_string_equal(text_to_utf8(&arena, "a\xe9\0", 3, 99), "a\\xe9\\x00");
	assert_false(text_is_utf8("\xed\xa0\x80", 3));
}

static void numbers_of_128_bits_go_both_ways(void **state)
{
	char digits[TEXT_U128_BYTES];
	u128 number;

	assert_string_equal(text_from_u128(digits, ~(u128)0), "340282366920938463463374607431768211455");
	assert_true(text_to_u128(digits, 39, &number) && number == ~(u128)0);
	assert_false(text_to_u128("340282366920938463463374607431768211456", 39, &number));
}

static void a_keymap_numbers_keys_in_order_as_it_grows(void **state)
{
	struct keymap map = { 0 };

	assert_int_equal(keymap_find(&map, "", 0), KEYMAP_NONE);
	for (int round = 0; round < 2; round++)
		for (uint32_t i = 0; i < 5000; i++)
			assert_int_equal(keymap_add_text(&map, arena_printf(&arena, "%u", i)), i);
	assert_string_equal(keymap_key(&map, 4999), "4999");
	keymap_reset(&map);
	assert_int_equal(keymap_find(&map, "7", 1), KEYMAP_NONE);
	keymap_release(&map);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_terminal_gets_no_controls),
		cmocka_unit_test(json_escapes_quotes_and_all_that_is_hidden),
		cmocka_unit_test(a_spreadsheet_gets_no_formula),
		cmocka_unit_test(a_shell_gets_one_word),
		cmocka_unit_test(names_are_cut_between_characters),
		cmocka_unit_test(numbers_of_128_bits_go_both_ways),
		cmocka_unit_test(a_keymap_numbers_keys_in_order_as_it_grows),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
