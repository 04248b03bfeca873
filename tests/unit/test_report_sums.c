/* test_report_sums.c: measures as columns, here and through --server; rates and details without a store. */
#include "tests/unit/unit.h"

#include <math.h>

#include "common/report/report.h"
#include "tests/unit/every_field.h"

static struct arena arena;
static struct error err;

static int tear_down(void **state)
{
	arena_release(&arena);
	return 0;
}

static struct report *new_report(const char *group_by, const char *field, bool local, uint64_t quantum_ns)
{
	const struct query query = { .shape = { strings_of(group_by, &arena), strings_of(group_by, &arena),
						strings_of(field, &arena), quantum_ns },
				     .local = local };
	struct report *report;

	assert_int_equal(report_new(&report, &query, &err), 0);
	return report;
}

/* Of the first column. */
static struct value value_in(const struct report *report, size_t row)
{
	const struct table *table = report_table(report);
	size_t count;
	const struct row *rows = report_rows(report, &count);

	assert_true(row < count);
	return table->columns[0]->value(&rows[row], table->columns[0]);
}

static struct value value_through_server(const struct report *report)
{
	struct report *copy;
	struct value value;
	size_t size_bytes;
	uint8_t *data;

	report_pack(report, &data, &size_bytes);
	assert_int_equal(report_new(&copy, report_query(report), &err), 0);
	assert_int_equal(report_unpack(copy, data, size_bytes, &err), 0);
	value = value_in(copy, 0);
	report_free(copy);
	free(data);
	return value;
}

static u128 sum_by_hand(const struct summary *summary, enum measure id)
{
	u128 sum = 0;

	for (size_t i = 0; i < summary->vm_count; i++)
		sum += measures_get(&summary->vms[i].measures, id);
	for (size_t i = 0; i < summary->cell_count; i++) {
		const struct reason *reason = &summary->reasons[summary->cells[i].reason];

		if (reason->event == EVENT_VMEXIT && !reason_is_idle(reason))
			sum += measures_get(&summary->cells[i].measures, id);
	}
	return sum;
}

static void every_measure_is_a_column_of_its_sum(void **state)
{
	const struct summary summaries[] = { every_field_summary(0, 1, &arena),
					     every_field_summary(10 * NS_PER_S, 2, &arena) };

	FOR_EACH_MEASURE(id, MEASURES_KNOWN) {
		struct report *report = new_report("host", measure_table[id].name, false, 0);
		u128 expected = sum_by_hand(&summaries[0], id) + sum_by_hand(&summaries[1], id);

		assert_int_equal(report_needs(report)->cell_measures,
				 measure_table[id].scope == MEASURE_OF_CELL);
		for (size_t i = 0; i < ARRAY_SIZE(summaries); i++)
			assert_int_equal(report_add(report, &summaries[i], &err), 0);
		report_finish(report);
		assert_true(expected > 0);
		assert_int_equal(value_compare(value_in(report, 0), value_integer(expected)), 0);
		assert_int_equal(value_compare(value_through_server(report), value_integer(expected)), 0);
		report_free(report);
	}
}

/* 100 exits a second, whose cell and VM both have the measure, as 0, if `measured` is set. */
static void add(struct report *report, const char *host, uint64_t start_s, uint64_t length_s,
		uint64_t measured)
{
	const u128 zero = 0;
	const struct summary summary = {
		.host = host,
		.host_group = "prod",
		.start_ns = start_s * NS_PER_S,
		.length_ns = length_s * NS_PER_S,
		.measured_ns = (u128)length_s * NS_PER_S,
		.reasons = &(struct reason){ 32, "MSR_WRITE", EVENT_VMEXIT, ISA_VMX },
		.vms = &(struct vm){ "web", "", .measures = { measured & MEASURES_OF_VM, &zero } },
		.cells = &(struct cell){ .moments = { (u128)100 * length_s, 100 * length_s, 1, 1 },
					 .measures = { measured & MEASURES_OF_CELL, &zero } },
		.reason_count = 1,
		.vm_count = 1,
		.cell_count = 1,
	};

	assert_int_equal(report_add(report, &summary, &err), 0);
}

static void what_was_not_measured_is_absent_and_a_measured_0_is_not(void **state)
{
	FOR_EACH_MEASURE(id, MEASURES_KNOWN) {
		for (int measured = 0; measured < 2; measured++) {
			struct report *report = new_report("host", measure_table[id].name, false, 0);
			struct value expected = measured ? value_integer(0) : value_absent();

			add(report, "a", 0, 10, measured ? MEASURE_BIT(id) : 0);
			add(report, "a", 10, 10, 0);
			report_finish(report);
			assert_int_equal(value_in(report, 0).type, expected.type);
			assert_int_equal(value_through_server(report).type, expected.type);
			assert_int_equal(report_notes(report)->count, measured);
			if (measured)
				assert_contains(report_notes(report)->items[0], measure_table[id].name);
			report_free(report);
		}
	}
}

static void a_summary_that_outlasts_its_row_has_its_true_rate(void **state)
{
	struct report *report = new_report("quantum", "rate", true, NS_PER_S);

	add(report, "", 0, 1, 0);
	add(report, "", 1, 5, 0);
	add(report, "", 6, 1, 0);
	report_finish(report);
	for (size_t row = 0; row < 3; row++)
		assert_true(fabs(value_in(report, row).real - 100) < 1e-6);
	report_free(report);
}

static void one_long_quantum_does_not_lower_the_rate_of_an_alerts_step(void **state)
{
	struct report *report = new_report("host_group", "rate", false, 0);

	add(report, "fast", 0, 60, 0);
	add(report, "slow", 0, 300, 0);
	report_finish(report);
	assert_true(fabs(value_in(report, 0).real - 200) < 1e-6);
	assert_true(fabs(value_through_server(report).real - 200) < 1e-6);
	report_free(report);
}

/* A thousand MSR writes of one class: all take 1us, but for one of 1ms. */
static void add_msr_writes(struct report *report, const char *host, enum reason_class class,
			   bool with_histogram)
{
	const uint16_t buckets[] = { bucket_of(NS_PER_US), bucket_of(NS_PER_MS) };
	const uint64_t counts[] = { 999, 1 };
	const struct summary summary = {
		.host = host,
		.host_group = "prod",
		.length_ns = NS_PER_S,
		.measured_ns = NS_PER_S,
		.reasons = &(struct reason){ 32, "MSR_WRITE", EVENT_VMEXIT, ISA_VMX, class },
		.vms = &(struct vm){ "web", "" },
		.cells = &(struct cell){ { 999 * NS_PER_US + NS_PER_MS, 1000, NS_PER_US, NS_PER_MS },
					 { buckets, counts, with_histogram ? 2 : 0 } },
		.reason_count = 1,
		.vm_count = 1,
		.cell_count = 1,
	};

	assert_int_equal(report_add(report, &summary, &err), 0);
}

static void a_limited_row_gets_its_histogram_though_other_hosts_class_its_reason_otherwise(void **state)
{
	struct query query = { .shape = { { (const char *[]){ "host", "ev_name" }, 2 },
					  .fields = strings_of("p50_t", &arena),
					  .limit = 1 } };
	struct report *report, *few;
	struct report_needs needs;

	assert_int_equal(report_new(&report, &query, &err), 0);
	assert_int_equal(report_new(&few, &query, &err), 0);
	assert_true(report_defer_details(report, &needs));
	add_msr_writes(report, "a", CLASS_TIMER, needs.histograms);
	add_msr_writes(report, "b", CLASS_IPI, needs.histograms);
	report_finish(report);
	add_msr_writes(few, "a", CLASS_TIMER, true);
	report_finish(few);
	report_take_details(report, few);
	assert_in_range(value_in(report, 0).integer, NS_PER_US, NS_PER_US * 107 / 100);
	report_free(few);
	report_free(report);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_measure_is_a_column_of_its_sum),
		cmocka_unit_test(what_was_not_measured_is_absent_and_a_measured_0_is_not),
		cmocka_unit_test(a_summary_that_outlasts_its_row_has_its_true_rate),
		cmocka_unit_test(one_long_quantum_does_not_lower_the_rate_of_an_alerts_step),
		cmocka_unit_test(
			a_limited_row_gets_its_histogram_though_other_hosts_class_its_reason_otherwise),
	};

	return cmocka_run_group_tests(tests, NULL, tear_down);
}
