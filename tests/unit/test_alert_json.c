/* test_alert_json.c: alerts as they are stored. */
#include <stdlib.h>

#include "aggregator/alerts/alert_json.h"
#include "aggregator/alerts/print.h"
#include "tests/unit/unit.h"

static struct alerts decode(const char *json, struct arena *arena)
{
	struct alerts list = { 0 };
	struct error err;

	assert_int_equal(alerts_decode(json, strlen(json), arena, &list, &err), 0);
	assert_int_equal(list.count, 1);
	return list;
}

static struct alerts store_and_read(const struct alerts *list, struct arena *arena)
{
	return decode(alerts_encode(list, arena), arena);
}

#define FILL_TEXT(member, header) alert.member = "\"\n\xc3\xa9 " #member;
#define FILL_TIME(name, member, header) alert.member = EPOCH_NS + ++count;
#define FILL_COUNT(member) alert.member = ++count;
#define FILL_REAL(name, member, header, unit) alert.member = value_real(++count + 0.25);
#define SAME_TEXT(member, header) assert_string_equal(read->member, alert.member);
#define SAME_NUMBER(name, member, ...) assert_true(read->member == alert.member);
#define SAME_REAL(name, member, ...) assert_int_equal(value_compare(read->member, alert.member), 0);
#define SAME_COUNT(member) SAME_NUMBER(, member)
#define ADD_BYTES(member, ...) listed_bytes += sizeof(alert.member);
#define ADD_NAMED_BYTES(name, member, ...) ADD_BYTES(member)

static void every_field_comes_back(void **state)
{
	size_t count = 0, listed_bytes = 0;
	struct arena arena = { 0 };
	const struct label labels[] = { { "a.b", "\"\n" }, { "rack", "r1" } };
	struct place place = { "prod", "hv1", "db", "7", NS_PER_S, NS_PER_DAY, { labels, 2 }, { labels, 1 } };
	struct alert alert = { .places = { &place, 1 } }, *read;

	ALERT_FIELDS(ADD_BYTES, ADD_NAMED_BYTES, ADD_BYTES, ADD_NAMED_BYTES)
	/* The rest is padding. */
	assert_in_range(sizeof(alert) - sizeof(alert.places) - listed_bytes, 0, sizeof(alert.ratio));
	ALERT_FIELDS(FILL_TEXT, FILL_TIME, FILL_COUNT, FILL_REAL)
	read = store_and_read(&(struct alerts){ &alert, 1 }, &arena).items;
	ALERT_FIELDS(SAME_TEXT, SAME_NUMBER, SAME_COUNT, SAME_REAL)
	assert_int_equal(read->places.count, 1);
	assert_string_equal(place_key(read->places.items, &arena), place_key(&place, &arena));
	assert_true(read->places.items->since_ns == NS_PER_S && read->places.items->until_ns == NS_PER_DAY);
	assert_true(labels_equal(&read->places.items->labels, &place.labels));
	assert_true(labels_equal(&read->places.items->vm_labels, &place.vm_labels));
	arena_release(&arena);
}

static void a_figure_of_0_is_not_absent(void **state)
{
	struct alert alert = { "id", "limit", .start_ns = NS_PER_S, .summary = "none",
			       .value = value_real(0) };
	struct arena arena = { 0 };
	struct alerts read = store_and_read(&(struct alerts){ &alert, 1 }, &arena);

	assert_contains(alerts_encode(&read, &arena), "\"value\": 0.0,");
	assert_contains(alerts_encode(&read, &arena), "\"ratio\": null,");
	arena_release(&arena);
}

static void a_severity_in_latin_1_does_not_lose_the_alert(void **state)
{
	struct alert alert = { "id", "limit", .severity = "s\xe9v\xe8re", .start_ns = NS_PER_S,
			       .summary = "slow" };
	struct arena arena = { 0 };

	assert_string_equal(store_and_read(&(struct alerts){ &alert, 1 }, &arena).items->severity,
			    "s\ufffdv\ufffdre");
	arena_release(&arena);
}

/* That format is what `alerts --format json` printed, so printing it again shows that no field is lost. */
static void an_alert_of_the_first_format_keeps_every_field(void **state)
{
	static char stored[4096], printed[4096];
	FILE *out = fmemopen(printed, sizeof(printed), "w");
	struct arena arena = { 0 };
	struct alerts list;

	read_whole_file(TEST_DATA "/formats/alerts-1/firing", stored, sizeof(stored));
	list = decode(stored, &arena);
	list = store_and_read(&list, &arena);
	alerts_print(out, &list, &(struct output){ .format = FORMAT_JSON });
	fclose(out);
	/* The fields that it lacks come last. */
	assert_memory_equal(printed, stored, strcspn(stored, "}"));
	assert_contains(printed, "\"places\": [{\"host_group\": \"prod\", \"host\": \"hv0\", \"vm\": \"db\"");
	arena_release(&arena);
}

static void an_alert_of_the_second_format_keeps_its_places(void **state)
{
	static char stored[8192];
	struct arena arena = { 0 };
	const struct alert *alert;

	read_whole_file(TEST_DATA "/formats/alerts-2/firing", stored, sizeof(stored));
	alert = decode(stored, &arena).items;
	assert_string_equal(labels_get(&alert->places.items->labels, "rack"), "r1");
	assert_string_equal(alert_vm_name(alert, "hv1", "instance-1", NULL, &arena), "web (instance-1)");
	assert_true(alert->value.real == 5000 && !alert->ratio.type && alert->last_bad_ns >= alert->start_ns);
	arena_release(&arena);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_field_comes_back),
		cmocka_unit_test(a_figure_of_0_is_not_absent),
		cmocka_unit_test(a_severity_in_latin_1_does_not_lose_the_alert),
		cmocka_unit_test(an_alert_of_the_first_format_keeps_every_field),
		cmocka_unit_test(an_alert_of_the_second_format_keeps_its_places),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
