/* test_host.c: the text of /proc, the kernel's coarse counters, and the grid of a live agent. */
#include "agent/live/grid.h"
#include "agent/proc/host.h"
#include "agent/proc/vcpu_watch.h"
#include "tests/unit/unit.h"

static void an_x86_host_is_labelled_from_its_first_cpu(void **state)
{
	struct host_facts host = { .kernel = "6.1.0-25-amd64" };
	struct arena arena = { 0 };
	struct labels labels;

	host_parse_cpuinfo(&host, "processor\t: 0\nmodel\t\t: 85\nmodel name\t: Intel(R) Xeon(R) Gold 6130\n"
				  "microcode\t: 0x2007006\nflags\t\t: fpu svm_lock vmx\nvmx flags\t: ept\n\n"
				  "processor\t: 1\nmicrocode\t: 0x1\n");
	labels = host_labels(&host, &arena);
	assert_int_equal(labels.count, 4);
	assert_string_equal(labels_get(&labels, "cpu"), "Intel(R) Xeon(R) Gold 6130");
	assert_string_equal(labels_get(&labels, "microcode"), "0x2007006");
	assert_string_equal(labels_get(&labels, "isa"), "vmx");
	host_parse_cpuinfo(&host, "flags\t\t: fpu svm_lock\nbugs\t\t: vmx\n");
	assert_int_equal(host.isa, ISA_NONE);
	arena_release(&arena);
}

static void an_arm64_host_has_a_part_number_and_no_microcode(void **state)
{
	struct host_facts host = { 0 };
	struct arena arena = { 0 };
	struct labels labels;

	host_parse_cpuinfo(
		&host, "processor\t: 0\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd0c\n");
	labels = host_labels(&host, &arena);
	assert_string_equal(labels_get(&labels, "cpu"), "implementer 0x41 part 0xd0c");
	assert_string_equal(labels_get(&labels, "isa"), "arm64");
	assert_null(labels_get(&labels, "microcode"));
	arena_release(&arena);
}

static void a_thread_name_cannot_shift_the_fields_of_stat(void **state)
{
	assert_int_equal(proc_stat_field("7 (a) S 9 9 (b) R 1 22 333", 5), 22);
	assert_int_equal(proc_stat_field("7 (a) R 1 22", 6), 0);
	assert_int_equal(proc_stat_field("", 4), 0);
}

static void a_meter_passes_on_all_but_never_more_than_the_span(void **state)
{
	struct meter meter = { 1000 };

	assert_int_equal(meter_take(&meter, 1250, 100), 100);
	assert_int_equal(meter_take(&meter, 1250, 100), 100);
	assert_int_equal(meter_take(&meter, 1260, 100), 60);
}

static void a_meter_evens_out_ticks_but_forgives_a_long_drift(void **state)
{
	struct meter meter = { 0 };

	assert_int_equal(meter_take(&meter, -4 * (int64_t)NS_PER_MS, NS_PER_S), 0);
	assert_int_equal(meter_take(&meter, 6 * NS_PER_MS, NS_PER_S), 6 * NS_PER_MS);
	assert_int_equal(meter_take(&meter, -(int64_t)NS_PER_HOUR, NS_PER_S), 0);
	assert_in_range(meter_take(&meter, NS_PER_S - (int64_t)NS_PER_HOUR, NS_PER_S), 900 * NS_PER_MS,
			NS_PER_S);
}

static void quanta_follow_one_another_while_the_clock_jitters(void **state)
{
	uint64_t seed = 3, quantum_ns = 10 * NS_PER_S, true_ns = 1000 * quantum_ns - 1;

	for (uint64_t number = 999; number < 5000; number++) {
		uint64_t wall_ns = true_ns - (number > 999 ? random_below(&seed, 100 * NS_PER_MS) : 0);
		int64_t elapsed_ns = grid_elapsed_ns(wall_ns, quantum_ns, number == 999);

		assert_int_equal(wall_ns - elapsed_ns, number * quantum_ns);
		true_ns += quantum_ns - elapsed_ns;
	}
}

static void after_a_step_of_the_clock_a_part_quantum_leads_back_to_the_grid(void **state)
{
	assert_int_equal(grid_elapsed_ns(NS_PER_DAY - 49 * NS_PER_S, 10 * NS_PER_S, false), NS_PER_S);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_x86_host_is_labelled_from_its_first_cpu),
		cmocka_unit_test(an_arm64_host_has_a_part_number_and_no_microcode),
		cmocka_unit_test(a_thread_name_cannot_shift_the_fields_of_stat),
		cmocka_unit_test(a_meter_passes_on_all_but_never_more_than_the_span),
		cmocka_unit_test(a_meter_evens_out_ticks_but_forgives_a_long_drift),
		cmocka_unit_test(quanta_follow_one_another_while_the_clock_jitters),
		cmocka_unit_test(after_a_step_of_the_clock_a_part_quantum_leads_back_to_the_grid),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
