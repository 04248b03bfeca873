/*
 * test_bpf_switches.c: the scheduler's programs on this kernel's real tracepoints. A thread poses as a vCPU
 * by firing kvm_exit and kvm_entry by system call, and really sleeps in between.
 */
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/engines/bpf/capacity.h"
#include "common/base/times.h"
#include "tests/unit/bpf_fixture.h"

#define VMX_HLT 12
#define VMX_IO 30
#define NAP_NS (30 * NS_PER_MS)

static void identify(struct vm_directory *directory, const struct thread_id *thread, struct vm *vm,
		     int32_t *vcpu)
{
	*vm = (struct vm){ .name = "vm", .id = "", .pid = thread->pid };
}

static int load(void **state)
{
	static struct vm_directory directory = { identify };
	const struct capacity capacity = capacity_for(1, false);
	struct settings settings = offsets_of_this_kernel();
	struct error error;

	settings.events = 1u << EVENT_VMEXIT | 1u << EVENT_WAKEUP;
	settings.splits = true;
	if (loader_new(&loader, &settings, &capacity, (1u << PROGRAM_COUNT) - 1, &error) < 0 ||
	    pool_new(&pool, loader, &error) < 0 || loader_attach(loader, PROGRAM_WAKING, &error) < 0 ||
	    loader_attach(loader, PROGRAM_SWITCH, &error) < 0)
		fail_msg("%s", error.message);
	win = window_new(&(struct window_config){ .events = settings.events, .directory = &directory });
	window_set_parts(win, MEASURES_OF_PARTS, true);
	return 0;
}

static void nap(void)
{
	usleep(NAP_NS / 1000);
}

static const struct cell *cell_of(const struct summary *summary, enum event_kind kind)
{
	for (size_t i = 0; i < summary->cell_count; i++)
		if (summary->reasons[summary->cells[i].reason].event == kind)
			return &summary->cells[i];
	return NULL;
}

static uint64_t of_vm(const struct summary *summary, enum measure id)
{
	assert_int_equal(summary->vm_count, 1);
	return measures_get(&summary->vms[0].measures, id);
}

static void a_sleep_is_in_its_part_and_has_a_stack(void **state)
{
	RUN(EXIT_X86_GIVEN, VMX_IO, 0, ISA_VMX);
	nap();
	RUN(ENTRY, 0);
	const struct summary *summary = close_quantum();
	const struct cell *cell = cell_of(summary, EVENT_VMEXIT);

	assert_in_range(measures_get(&cell->measures, MEASURE_ASLEEP_TIME), NAP_NS / 2,
			cell->moments.total_ns);
	assert_null(cell_of(summary, EVENT_WAKEUP));
	assert_int_equal(summary->slow_sample_count, 1);
	assert_contains(summary->slow_samples[0].stack, "nanosleep");
}

static void a_halt_that_slept_costs_only_its_wakeup(void **state)
{
	RUN(EXIT_X86_GIVEN, VMX_HLT, 0, ISA_VMX);
	nap();
	RUN(ENTRY, 0);
	const struct summary *summary = close_quantum();
	const struct cell *halt = cell_of(summary, EVENT_VMEXIT), *wakeup = cell_of(summary, EVENT_WAKEUP);

	assert_int_equal(wakeup->moments.count, 1);
	assert_true(wakeup->moments.total_ns <= halt->moments.total_ns - NAP_NS);
	assert_int_equal(of_vm(summary, MEASURE_OVERHEAD_NS), wakeup->moments.total_ns);
}

/* The halt is over by the time that the agent looks, so only what it left behind can tell. */
static void a_halt_that_ends_just_after_its_quantum_is_no_work_in_it(void **state)
{
	RUN(EXIT_X86_GIVEN, VMX_HLT, 0, ISA_VMX);
	uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + 10 * NAP_NS;

	pool_end_bank_at(pool, end_ns);
	while (clock_ns(CLOCK_MONOTONIC) < end_ns + NAP_NS)
		usleep(11 * NAP_NS / 1000);
	RUN(ENTRY, 0);
	const struct summary *summary = drain();

	assert_int_equal(summary->cell_count, 0);
	assert_true(of_vm(summary, MEASURE_SPLIT_NS) >= 10 * NAP_NS);
	assert_true(of_vm(summary, MEASURE_WORKING_NS) < NS_PER_MS);
}

static void a_stop_shows_while_it_lasts_and_is_counted_once(void **state)
{
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC), stopped_ns = 0;
	pid_t vm = fork();
	int status;

	assert_true(vm >= 0);
	if (!vm) {
		RUN(EXIT_X86_GIVEN, VMX_IO, 0, ISA_VMX);
		raise(SIGSTOP);
		RUN(ENTRY, 0);
		RUN(THREAD_EXIT, 0);
		_exit(0);
	}
	assert_int_equal(waitpid(vm, &status, WUNTRACED), vm);
	nap();
	for (int quantum = 0; quantum < 3; quantum++) {
		nap();
		uint64_t now_stopped_ns = of_vm(close_quantum(), MEASURE_STOPPED_NS);

		assert_true(now_stopped_ns >= NAP_NS * 9 / 10);
		stopped_ns += now_stopped_ns;
	}
	kill(vm, SIGCONT);
	assert_int_equal(waitpid(vm, &status, 0), vm);
	const struct summary *summary = close_quantum();

	assert_int_equal(summary->reasons[cell_of(summary, EVENT_VMEXIT)->reason].code, CODE_STOPPED);
	assert_int_equal(summary->slow_sample_count, 0);
	assert_true(stopped_ns + of_vm(summary, MEASURE_STOPPED_NS) < clock_ns(CLOCK_MONOTONIC) - start_ns);
}

static void the_pool_grows_with_the_host_within_its_bounds(void **state)
{
	assert_int_equal(capacity_usual_vcpus(2), 512);
	assert_int_equal(capacity_usual_vcpus(128), 2048);
	assert_int_equal(capacity_usual_vcpus(1024), 8192);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_teardown(name, end_main_thread)
	const struct CMUnitTest tests[] = {
		TEST(a_sleep_is_in_its_part_and_has_a_stack),
		TEST(a_halt_that_slept_costs_only_its_wakeup),
		TEST(a_halt_that_ends_just_after_its_quantum_is_no_work_in_it),
		TEST(a_stop_shows_while_it_lasts_and_is_counted_once),
		TEST(the_pool_grows_with_the_host_within_its_bounds),
	};

	if (geteuid() != 0)
		return skipped_for_lack_of("root, to load BPF programs");
	return cmocka_run_group_tests(tests, load, unload);
}
