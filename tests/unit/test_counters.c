/* test_counters.c: the totals behind /metrics. */
#include "tests/unit/unit.h"

#include <math.h>
#include <stdlib.h>

#include "aggregator/http/counters.h"
#include "common/base/times.h"
#include "tests/unit/every_field.h"

#define MSR_WRITE "ev_name=\"MSR_WRITE\",class=\"msr\",event=\"vmexit\",host_group=\"prod\""
#define HOST "host_group=\"prod\",host=\"hv0\""

static const struct reason msr_write = { 32, "MSR_WRITE", EVENT_VMEXIT, ISA_VMX };
static const struct reason halt = { 12, "HLT", EVENT_VMEXIT, ISA_VMX };

/* A summary of one exit. */
static void add(struct counters *counters, const char *vm, const struct reason *reason, uint64_t duration_ns,
		uint64_t now_ns)
{
	const struct cell cell = {
		.moments = { duration_ns, 1, duration_ns, duration_ns },
		.histogram = { &(uint16_t){ bucket_of(duration_ns) }, &(uint64_t){ 1 }, 1 },
	};
	const struct summary summary = {
		.host = "hv0",
		.host_group = "prod",
		.events = 1 << reason->event,
		.reasons = reason,
		.vms = &(struct vm){ vm, "",
				     .measures = { MEASURES_OF_VM_TIMES,
						   (u128[]){ 0, 0, NS_PER_S, NS_PER_MS, 0 } } },
		.cells = &cell,
		.reason_count = 1,
		.vm_count = 1,
		.cell_count = 1,
	};

	counters_add(counters, &summary, now_ns);
}

/* Good until the next call. */
static const char *scrape(struct counters *counters, uint64_t now_ns)
{
	static char *text;
	size_t size_bytes;
	FILE *out;

	free(text);
	out = open_memstream(&text, &size_bytes);
	counters_print(counters, out, now_ns);
	fclose(out);
	return text;
}

static void exits_fall_between_the_right_bounds(void **state)
{
	static const uint64_t durations_ns[] = { 1, 255, 256, 511, 512, (1 << 30) - 1, 1 << 30 };
	struct counters *counters = counters_new(false);
	const char *text;

	for (size_t i = 0; i < ARRAY_SIZE(durations_ns); i++)
		add(counters, "a", &msr_write, durations_ns[i], 0);
	text = scrape(counters, 0);
	assert_contains(text, MSR_WRITE ",le=\"2.56e-07\"} 2\n");
	assert_contains(text, MSR_WRITE ",le=\"5.12e-07\"} 4\n");
	assert_contains(text, MSR_WRITE ",le=\"0.536870912\"} 5\n");
	assert_contains(text, MSR_WRITE ",le=\"1.073741824\"} 6\n");
	assert_contains(text, MSR_WRITE ",le=\"+Inf\"} 7\n");
	assert_contains(text, "_count{" MSR_WRITE "} 7\n");
	assert_contains(text, "_sum{" MSR_WRITE "} 2.147485182\n");
	counters_free(counters);
}

static void a_host_leaves_out_idle_exits_and_vms_are_not_named_unasked(void **state)
{
	struct counters *counters = counters_new(false);
	const char *text;

	add(counters, "a", &msr_write, 1000, 0);
	add(counters, "a", &halt, NS_PER_S, 0);
	text = scrape(counters, 0);
	assert_contains(text, "kvmstat_host_exit_seconds_total{" HOST ",event=\"vmexit\"} 0.000001000\n");
	assert_contains(text, "kvmstat_host_runq_seconds_total{" HOST "} 0.002000000\n");
	assert_contains(text, "ev_name=\"HLT\",class=\"idle\"");
	assert_null(strstr(text, "vm=\""));
	counters_free(counters);
}

static void totals_pass_64_bits(void **state)
{
	struct counters *counters = counters_new(false);

	for (int i = 0; i < 4; i++)
		add(counters, "a", &msr_write, 5000000000 * NS_PER_S, 0);
	assert_contains(scrape(counters, 0),
			"kvmstat_exit_seconds_total{" MSR_WRITE "} 20000000000.000000000\n");
	counters_free(counters);
}

static void a_vm_that_returns_goes_on_from_where_it_was(void **state)
{
	struct counters *counters = counters_new(true);

	add(counters, "a\"\\\n", &msr_write, 1000, 0);
	assert_null(strstr(scrape(counters, NS_PER_DAY), "vm=\""));
	assert_contains(scrape(counters, NS_PER_DAY), "kvmstat_exits_total{" MSR_WRITE "} 1\n");
	add(counters, "a\"\\\n", &msr_write, 1000, NS_PER_DAY);
	assert_contains(scrape(counters, NS_PER_DAY),
			"kvmstat_vm_exits_total{" HOST ",vm=\"a\\\"\\\\\\n\",event=\"vmexit\"} 2\n");
	counters_free(counters);
}

static void a_guest_cannot_make_series_without_end(void **state)
{
	struct counters *counters = counters_new(false);
	struct arena arena = { 0 };

	for (uint64_t page = 0; page < 1032; page++) {
		uint64_t code = CODE_ACCESS(0x10000000 + page * 4096, true);

		add(counters, "a",
		    &(struct reason){ code, reason_plain_name(EVENT_MMIO, code, &arena), EVENT_MMIO }, 1000,
		    0);
	}
	assert_contains(scrape(counters, 0), "kvmstat_exits_total{ev_name=\"other\",class=\"io\",event="
					     "\"mmio\",host_group=\"prod\"} 1000\n");
	arena_release(&arena);
	counters_free(counters);
}

static void vms_that_are_gone_make_room_for_new_ones(void **state)
{
	struct counters *counters = counters_new(true);
	char name[16];

	for (int i = 0; i <= 200000; i++) {
		snprintf(name, sizeof(name), "%d", i);
		add(counters, name, &msr_write, 1000, 0);
	}
	add(counters, "new", &msr_write, 1000, NS_PER_DAY);
	assert_contains(scrape(counters, NS_PER_DAY), "vm=\"new\",event=\"vmexit\"} 1\n");
	assert_contains(scrape(counters, NS_PER_DAY), "kvmstat_series_refused_total 2\n");
	counters_free(counters);
}

static size_t count_of(const char *text, const char *part)
{
	size_t count = 0;

	for (; (text = strstr(text, part)); text++)
		count++;
	return count;
}

static void every_measure_is_a_counter_once_it_was_measured(void **state)
{
	struct counters *counters = counters_new(true);
	struct arena arena = { 0 };
	struct summary summary = every_field_summary(0, 1, &arena);
	u128 kernel_ns = 0;
	const char *text;

	add(counters, "a", &msr_write, 1000, 0);
	assert_null(strstr(scrape(counters, 0), "kernel"));
	counters_add(counters, &summary, 0);
	counters_add(counters, &summary, 0);
	text = scrape(counters, 0);
	FOR_EACH_MEASURE(id, MEASURES_KNOWN) {
		size_t families = measure_table[id].scope == MEASURE_OF_CELL ? 3 : 2;

		if (id == MEASURE_PRESENT_NS || id == MEASURE_VCPU_NS || id == MEASURE_TALLIED_NS)
			families = 0;
		if (id >= MEASURE_APICV_DISABLED_NS && id <= MEASURE_APICV_SEV_NS)
			families = 1;
		assert_int_equal(count_of(text, arena_printf(&arena, ", %s: ", measure_table[id].name)),
				 families);
	}
	assert_contains(text, "kvmstat_host_overhead_seconds_total{host_group=\"prod\",host=\"hv1\"}");
	assert_contains(text, "kvmstat_host_working_seconds_total{");
	assert_contains(text, "kvmstat_vm_stopped_seconds_total{");
	assert_contains(text,
			"kvmstat_host_exit_seconds_total{host_group=\"prod\",host=\"hv1\",event=\"wakeup\"}");
	for (const struct cell *cell = summary.cells; cell < summary.cells + summary.cell_count; cell++)
		if (summary.reasons[cell->reason].event == EVENT_VMEXIT &&
		    !reason_is_idle(&summary.reasons[cell->reason]))
			kernel_ns += 2 * measures_get(&cell->measures, MEASURE_KERNEL_TIME);
	text = strstr(
		text,
		"kvmstat_host_exit_kernel_seconds_total{host_group=\"prod\",host=\"hv1\",event=\"vmexit\"}");
	assert_non_null(text);
	assert_true(kernel_ns &&
		    fabs(strtod(strchr(text, ' '), NULL) * NS_PER_S / (double)kernel_ns - 1) < 1e-9);
	arena_release(&arena);
	counters_free(counters);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(exits_fall_between_the_right_bounds),
		cmocka_unit_test(a_host_leaves_out_idle_exits_and_vms_are_not_named_unasked),
		cmocka_unit_test(totals_pass_64_bits),
		cmocka_unit_test(every_measure_is_a_counter_once_it_was_measured),
		cmocka_unit_test(a_vm_that_returns_goes_on_from_where_it_was),
		cmocka_unit_test(a_guest_cannot_make_series_without_end),
		cmocka_unit_test(vms_that_are_gone_make_room_for_new_ones),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
