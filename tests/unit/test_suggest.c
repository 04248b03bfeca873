/* test_suggest.c: a name is suggested only if it is near, or is another tool's word for ours. */
#include "common/base/suggest.h"
#include "tests/unit/unit.h"

#define LIST(array) (&(struct strings){ array, ARRAY_SIZE(array) })

static const char *options[] = { "event",	 "host-group", "host",	 "label", "vm",
				 "vcpu",	 "ev-name",    "since",	 "until", "group-by",
				 "time-quantum", "sort",       "fields", "limit", "histogram",
				 "format",	 "ns" };

static void slips_and_parts_are_near(void **state)
{
	static const char *const cases[][2] = {
		{ "hots", "host" },
		{ "hosts", "host" },
		{ "HostGroup", "host-group" },
		{ "quantum", "time-quantum" },
		{ "hist", "histogram" },
		{ "untill", "until" },
		{ "fromat", "format" },
		{ "ev_nmae", "ev-name" },
		{ "vms", "vm" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_string_equal(suggest_word(cases[i][0], LIST(options)), cases[i][1]);
}

static void the_words_of_other_tools_lead_to_ours(void **state)
{
	static const char *const cases[][2] = {
		{ "top", "limit" }, { "json", "format json" }, { "uuid", "vm" },      { "Node", "host" },
		{ "key", "sort" },  { "selector", "label" },   { "sort_by", "sort" }, { "domain", "vm" },
	};
	static const char *columns[] = { "sample", "mean_t", "ev_name" };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_string_equal(suggest_word(cases[i][0], LIST(options)), cases[i][1]);
	assert_string_equal(suggest_word("avg", LIST(columns)), "mean_t");
	assert_string_equal(suggest_word("reason", LIST(columns)), "ev_name");
	assert_null(suggest_word("json", LIST(columns)));
}

static void what_is_far_gets_no_suggestion(void **state)
{
	static const char *const far[] = {
		"", "x", "vs", "verbose", "force", "debug", "color", "all", "its"
	};
	char huge[5000] = "";

	for (size_t i = 0; i < ARRAY_SIZE(far); i++)
		assert_null(suggest_word(far[i], LIST(options)));
	memset(huge, 'a', sizeof(huge) - 1);
	assert_null(suggest_word(huge, LIST(options)));
	assert_null(suggest_nearest("a", &(struct strings){ 0 }));
}

static void names_in_the_data_have_no_synonyms(void **state)
{
	static const char *names[] = { "host", "hv01.example.com", "hv02", "web-17" };

	assert_null(suggest_nearest("node", LIST(names)));
	assert_string_equal(suggest_nearest("hv01.example", LIST(names)), "hv01.example.com");
	assert_string_equal(suggest_nearest("hv02.example.org", LIST(names)), "hv02");
	assert_string_equal(suggest_nearest("WEB17", LIST(names)), "web-17");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(slips_and_parts_are_near),
		cmocka_unit_test(the_words_of_other_tools_lead_to_ours),
		cmocka_unit_test(what_is_far_gets_no_suggestion),
		cmocka_unit_test(names_in_the_data_have_no_synonyms),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
