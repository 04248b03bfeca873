/* test_traced_parts.c: parts, stops, waits, slow exits and working time, from scripted events. */
#include "tests/unit/unit.h"

#include <stdio.h>
#include <stdlib.h>

#include "agent/core/pairer.h"
#include "agent/core/slowest.h"
#include "agent/core/waits.h"
#include "common/base/text.h"
#include "common/model/summary_check.h"

#define MS NS_PER_MS
#define HLT 12
#define CPUID 10
#define IO 30
#define KVM_EXIT_IO 2
/* A thread's process is its id without the last digit. Those below 1000 are VMs. */
#define VCPU 11
#define SIBLING 12
#define NEIGHBOUR 21
#define HOG 1001

struct rig {
	struct vm_directory directory;
	struct window *win;
	struct pairer *pairer;
	struct keymap task_names;
	uint64_t now_ns, closed_ns;
	uint32_t running;
	char name[16];
};

static void identify(struct vm_directory *directory, const struct thread_id *thread, struct vm *vm,
		     int32_t *vcpu)
{
	struct rig *rig = CONTAINER_OF(directory, struct rig, directory);

	snprintf(rig->name, sizeof(rig->name), "vm%u", thread->tid / 10);
	vm->name = rig->name;
}

static void feed(struct rig *rig, uint64_t after_ns, struct event event)
{
	event.time_ns = rig->now_ns += after_ns;
	event.pid = event.type == TRACE_LOST ? 0 : event.tid / 10 * 10;
	pairer_feed(rig->pairer, rig->win, &event, 1);
}

static void happen(struct rig *rig, uint64_t after_ns, enum event_type type, uint64_t code)
{
	feed(rig, after_ns,
	     (struct event){
		     .code = code, .tid = rig->running, .vcpu = VCPU_NONE, .type = type, .isa = ISA_VMX });
}

/* The running task, which has this name and state, gives the CPU to `tid`. */
static void yield(struct rig *rig, uint64_t after_ns, const char *name, unsigned off, uint32_t tid)
{
	feed(rig, after_ns,
	     (struct event){ .other_tid = tid,
			     .task_name = keymap_add_text(&rig->task_names, name),
			     .tid = rig->running,
			     .type = TRACE_SWITCH,
			     .off = off });
	rig->running = tid;
}

static void wake(struct rig *rig, uint64_t after_ns, uint32_t tid)
{
	feed(rig, after_ns, (struct event){ .other_tid = tid, .type = TRACE_WAKING });
}

static int set_up(void **state)
{
	struct rig *rig = *state = xcalloc(1, sizeof(*rig));

	rig->directory.identify = identify;
	rig->win = window_new(&(struct window_config){ 1u << EVENT_VMEXIT | 1u << EVENT_WAKEUP, false, true,
						       &rig->directory });
	rig->pairer = pairer_new(NULL);
	pairer_set_view(rig->pairer,
			&(struct pairer_view){ true, true, true, false, true, &rig->task_names });
	rig->now_ns = rig->closed_ns = NS_PER_S;
	rig->running = VCPU;
	wake(rig, 0, HOG);
	return 0;
}

static int tear_down(void **state)
{
	struct rig *rig = *state;

	pairer_free(rig->pairer);
	window_free(rig->win);
	keymap_release(&rig->task_names);
	free(rig);
	return 0;
}

static const struct summary *close_after(struct rig *rig, uint64_t after_ns)
{
	uint64_t length_ns = (rig->now_ns += after_ns) - rig->closed_ns;
	struct summary *summary;
	struct error err;

	pairer_reach(rig->pairer, rig->win, rig->now_ns);
	summary = window_close(rig->win, rig->closed_ns, length_ns, length_ns);
	rig->closed_ns = rig->now_ns;
	summary->host = summary->host_group = "test";
	assert_ok(summary_check(summary, &err));
	return summary;
}

static const struct cell *cell_of(const struct summary *summary, enum event_kind event, uint64_t code)
{
	for (const struct cell *cell = summary->cells; cell < summary->cells + summary->cell_count; cell++)
		if (summary->reasons[cell->reason].event == event &&
		    summary->reasons[cell->reason].code == code)
			return cell;
	return NULL;
}

static void assert_parts(const struct measures *measures, uint64_t kernel_ms, uint64_t vmm_ms,
			 uint64_t waiting_ms, uint64_t asleep_ms)
{
	assert_int_equal(measures->measured, MEASURES_OF_PARTS & ~MEASURE_BIT(MEASURE_THROTTLED_TIME));
	assert_int_equal(measures_get(measures, MEASURE_KERNEL_TIME), kernel_ms * MS);
	assert_int_equal(measures_get(measures, MEASURE_VMM_TIME), vmm_ms * MS);
	assert_int_equal(measures_get(measures, MEASURE_WAITING_TIME), waiting_ms * MS);
	assert_int_equal(measures_get(measures, MEASURE_ASLEEP_TIME), asleep_ms * MS);
}

static void assert_times(const struct summary *summary, uint64_t working_ms, uint64_t overhead_ms,
			 uint64_t stopped_ms)
{
	const struct measures *measures = &summary->vms[0].measures;

	assert_true(measures_have(measures, MEASURE_STOPPED_NS));
	assert_int_equal(measures_get(measures, MEASURE_WORKING_NS), working_ms * MS);
	assert_int_equal(measures_get(measures, MEASURE_OVERHEAD_NS), overhead_ms * MS);
	assert_int_equal(measures_get(measures, MEASURE_STOPPED_NS), stopped_ms * MS);
}

/* Of the first VM. */
static uint64_t waited_ns(const struct summary *summary, enum wait_kind kind, const char *name)
{
	for (const struct wait *wait = summary->waits; wait < summary->waits + summary->wait_count; wait++)
		if (!wait->vm && wait->kind == kind && !strcmp(wait->name, name))
			return wait->time_ns;
	return 0;
}

static void an_exit_is_split_and_each_holder_gets_its_share(void **state)
{
	struct rig *rig = *state;
	const struct summary *summary;

	happen(rig, 0, TRACE_EXIT, IO);
	happen(rig, 0, TRACE_IOPORT, CODE_ACCESS(0x608, false));
	happen(rig, 1 * MS, TRACE_USERSPACE_EXIT, KVM_EXIT_IO);
	yield(rig, 2 * MS, "CPU 0/KVM", OFF_BLOCKED, HOG);
	wake(rig, 4 * MS, VCPU);
	yield(rig, 32 * MS, "backup", 0, 1011);
	yield(rig, 3 * MS, "kworker/u8:1", 0, SIBLING);
	yield(rig, 5 * MS, "worker", 0, NEIGHBOUR);
	happen(rig, 0, TRACE_EXIT, HLT);
	yield(rig, 7 * MS, "CPU 0/KVM", OFF_BLOCKED, 1021);
	yield(rig, 1 * MS, "vhost-20", 0, VCPU);
	happen(rig, 6 * MS, TRACE_FPU_LOAD, 0);
	happen(rig, 1 * MS, TRACE_ENTRY, 0);
	summary = close_after(rig, 38 * MS);

	assert_parts(&cell_of(summary, EVENT_VMEXIT, IO)->measures, 2, 8, 48, 4);
	assert_int_equal(reason_class(&summary->reasons[cell_of(summary, EVENT_VMEXIT, IO)->reason]),
			 CLASS_CLOCK);
	assert_int_equal(waited_ns(summary, WAIT_PROCESS, "backup"), 32 * MS);
	assert_int_equal(waited_ns(summary, WAIT_PROCESS, "kworker"), 3 * MS);
	assert_int_equal(waited_ns(summary, WAIT_OWN_THREADS, ""), 5 * MS);
	assert_int_equal(waited_ns(summary, WAIT_VM, "vm2"), 8 * MS);
	assert_int_equal(waited_ns(summary, WAIT_SLEEP, "vmm"), 4 * MS);
	assert_int_equal(waited_ns(summary, WAIT_DEVICE, "ioport 0x608:PIN"), 14 * MS);
	assert_times(summary, 100, 62, 0);
	assert_int_equal(summary->slow_sample_count, 1);
	assert_string_equal(summary->slow_samples->holder, "backup");
	assert_string_equal(summary->slow_samples->access.name, "0x608:PIN");
	assert_int_equal(summary->slow_samples->end_offset_ns, 62 * MS);
	assert_parts(&summary->slow_samples->measures, 2, 8, 48, 4);
}

static void a_halt_across_quanta_is_work_only_from_its_wakeup_on(void **state)
{
	struct rig *rig = *state;
	const struct summary *summary;

	happen(rig, 0, TRACE_EXIT, CPUID);
	happen(rig, 0, TRACE_ENTRY, 0);
	happen(rig, 100 * MS, TRACE_EXIT, HLT);
	yield(rig, 1 * MS, "CPU 0/KVM", OFF_BLOCKED, HOG);
	assert_times(close_after(rig, 899 * MS), 100, 0, 0);
	assert_times(close_after(rig, 1000 * MS), 0, 0, 0);
	wake(rig, 990 * MS, VCPU);
	assert_times(close_after(rig, 10 * MS), 10, 10, 0);
	yield(rig, 20 * MS, "backup", 0, VCPU);
	happen(rig, 1 * MS, TRACE_ENTRY, 0);
	summary = close_after(rig, 979 * MS);
	assert_times(summary, 1000, 21, 0);
	assert_parts(&cell_of(summary, EVENT_WAKEUP, 0)->measures, 1, 0, 30, 0);
	assert_int_equal(summary->slow_sample_count, 1);
	assert_int_equal(summary->slow_samples->reason.event, EVENT_WAKEUP);
}

static void kvm_can_say_that_a_sleep_was_a_halt(void **state)
{
	struct rig *rig = *state;
	const struct summary *summary;

	happen(rig, 0, TRACE_EXIT, CPUID);
	yield(rig, 0, "CPU 0/KVM", OFF_BLOCKED, 0);
	wake(rig, 500 * MS, VCPU);
	yield(rig, 2 * MS, "swapper/0", 0, VCPU);
	happen(rig, 0, TRACE_HALT_END, 0);
	happen(rig, 1 * MS, TRACE_ENTRY, 0);
	summary = close_after(rig, 7 * MS);
	assert_true(reason_is_idle(&summary->reasons[cell_of(summary, EVENT_VMEXIT, CPUID)->reason]));
	assert_times(summary, 10, 3, 0);
	assert_int_equal(summary->wait_count, 1);
	assert_int_equal(waited_ns(summary, WAIT_OTHER, ""), 2 * MS);
}

/* A halt, and a stop from 1.5 s to 3.25 s. */
static void check_stop(struct rig *rig, bool has_switches, unsigned off)
{
	const struct summary *summary;

	happen(rig, 0, TRACE_EXIT, HLT);
	assert_times(close_after(rig, 1000 * MS), 0, 0, 0);
	happen(rig, 500 * MS, TRACE_USERSPACE_EXIT, CODE_USERSPACE_INTR);
	if (has_switches)
		yield(rig, 0, "CPU 0/KVM", off, 0);
	assert_times(close_after(rig, 500 * MS), 0, 0, 500);
	assert_times(close_after(rig, 1000 * MS), 0, 0, 1000);
	wake(rig, 250 * MS, VCPU);
	if (has_switches)
		yield(rig, 0, "swapper/0", 0, VCPU);
	happen(rig, 0, TRACE_FPU_LOAD, 0);
	happen(rig, 0, TRACE_ENTRY, 0);
	summary = close_after(rig, 750 * MS);
	assert_times(summary, 750, 0, 250);
	assert_int_equal(summary->cell_count, 1);
	assert_int_equal(cell_of(summary, EVENT_VMEXIT, CODE_STOPPED)->moments.total_ns, 3250 * MS);
	assert_int_equal(!summary->cells->measures.measured, !has_switches);
	assert_int_equal(summary->slow_sample_count + summary->wait_count, 0);
}

static void a_stop_by_a_signal_shows_while_it_lasts(void **state)
{
	check_stop(*state, true, OFF_BLOCKED | OFF_STOPPED);
}

static void a_pause_by_the_vmm_shows_while_it_lasts(void **state)
{
	check_stop(*state, true, OFF_BLOCKED);
}

static void a_stop_shows_without_the_schedulers_events(void **state)
{
	check_stop(*state, false, 0);
}

static void neither_a_wait_nor_working_time_spans_a_gap(void **state)
{
	struct rig *rig = *state;
	const struct summary *summary;

	happen(rig, 0, TRACE_EXIT, CPUID);
	yield(rig, 0, "CPU 0/KVM", 0, HOG);
	assert_times(close_after(rig, 10 * MS), 10, 10, 0);
	feed(rig, 0, (struct event){ .type = TRACE_LOST, .lost_until_ns = rig->now_ns + 500 * MS });
	yield(rig, 600 * MS, "backup", 0, VCPU);
	happen(rig, 0, TRACE_ENTRY, 0);
	happen(rig, 50 * MS, TRACE_EXIT, CPUID);
	happen(rig, 2 * MS, TRACE_ENTRY, 0);
	summary = close_after(rig, 8 * MS);
	assert_times(summary, 10, 2, 0);
	assert_int_equal(summary->wait_count, 0);
}

static void a_thread_that_dies_is_followed_no_further(void **state)
{
	struct rig *rig = *state;

	happen(rig, 0, TRACE_EXIT, CPUID);
	happen(rig, 1 * MS, TRACE_ENTRY, 0);
	happen(rig, 9 * MS, TRACE_EXIT, IO);
	yield(rig, 30 * MS, "CPU 0/KVM", OFF_BLOCKED | EVENT_THREAD_ENDED, 0);
	assert_times(close_after(rig, 960 * MS), 10, 1, 0);
	assert_int_equal(close_after(rig, 1000 * MS)->vm_count, 0);
}

static void threads_that_come_back_unseen_leave_parts_absent(void **state)
{
	struct rig *rig = *state;
	const struct summary *summary;

	happen(rig, 0, TRACE_EXIT, HLT);
	yield(rig, 0, "CPU 0/KVM", OFF_BLOCKED, 0);
	rig->running = VCPU;
	happen(rig, 50 * MS, TRACE_ENTRY, 0);
	summary = close_after(rig, 50 * MS);
	assert_true(pairer_lacks_switches(rig->pairer));
	assert_int_equal(summary->events, 1u << EVENT_VMEXIT);
	assert_int_equal(summary->cells->measures.measured, 0);
	assert_false(measures_have(&summary->vms->measures, MEASURE_SPLIT_NS));
	assert_times(summary, 50, 0, 0);
}

static void the_largest_waits_keep_their_names_as_text_and_the_sum_is_whole(void **state)
{
	struct rig *rig = *state;
	const struct summary *summary;
	u128 sum_ns = 0;

	happen(rig, 0, TRACE_EXIT, CPUID);
	yield(rig, 0, "CPU 0/KVM", 0, HOG + 10);
	for (uint32_t i = 1; i <= 40; i++) {
		char name[16];

		snprintf(name, sizeof(name), "\xff\033[2Jhog%u", i);
		yield(rig, i * MS, name, 0, i == 40 ? VCPU : HOG + 10 * (i + 1));
	}
	happen(rig, 0, TRACE_ENTRY, 0);
	summary = close_after(rig, 0);
	assert_int_equal(summary->wait_count, WAITS_PER_VM + 1);
	assert_int_equal(waited_ns(summary, WAIT_PROCESS, "\\xff\033[2Jhog40"), 40 * MS);
	for (size_t i = 0; i < summary->wait_count; i++)
		sum_ns += summary->waits[i].time_ns;
	assert_int_equal(sum_ns, 820 * MS);
}

static void no_vm_takes_all_the_places_of_slow_exits(void **state)
{
	struct rig *rig = *state;
	const struct summary *summary;
	uint64_t sum_ns = 0;

	for (uint64_t round = 1; round <= 50; round++) {
		for (uint32_t vm = 1; vm <= 20; vm++) {
			rig->running = vm * 10 + 1;
			happen(rig, 0, TRACE_EXIT, CPUID);
			happen(rig,
			       vm == 1	    ? (1000 + round) * MS
			       : round == 7 ? vm * MS
					    : MS - 1,
			       TRACE_ENTRY, 0);
		}
	}
	summary = close_after(rig, 0);
	assert_int_equal(summary->slow_sample_count, SLOWEST_PER_HOST);
	for (size_t i = 0; i < summary->slow_sample_count; i++)
		sum_ns += summary->slow_samples[i].duration_ns;
	/* The first VM's three slowest, and the one each of VMs 12 to 20. */
	assert_int_equal(sum_ns, (1050 + 1049 + 1048 + 9 * 16) * MS);
}

/* Lets time pass, closes a quantum now and then, and adds up what those measure. */
static void pass(struct rig *rig, uint64_t *seed, uint64_t duration_ns, struct measure_sums *sums)
{
	uint64_t end_ns = rig->now_ns + duration_ns;

	while (end_ns - rig->now_ns > 1 && !random_below(seed, 3)) {
		const struct summary *summary =
			close_after(rig, 1 + random_below(seed, end_ns - rig->now_ns - 1));
		const struct measures *measures = &summary->vms->measures;

		assert_true(measures_get(measures, MEASURE_WORKING_NS) +
				    measures_get(measures, MEASURE_STOPPED_NS) <=
			    summary->length_ns);
		measure_sums_merge(sums, measures);
	}
	rig->now_ns = end_ns;
}

static void working_time_adds_up_wherever_quanta_end(void **state)
{
	struct rig *rig = *state;
	struct measure_sums sums = { 0 };
	uint64_t seed = 16, guest_ns = 0, overhead_ns = 0, stopped_ns = 0;

	for (int i = 0; i < 3000; i++) {
		enum { PREEMPTED, HALTED, STOPPED } kind = random_below(&seed, 3);
		uint64_t asleep_ns = kind == PREEMPTED ? 0 : 1 + random_below(&seed, 3 * NS_PER_S);
		uint64_t waiting_ns = kind == STOPPED ? 0 : random_below(&seed, 50 * MS);
		uint64_t running_ns = random_below(&seed, 200 * MS);

		happen(rig, 0, TRACE_EXIT, kind == HALTED ? HLT : CPUID);
		yield(rig, 0, "CPU 0/KVM",
		      kind == PREEMPTED ? 0 : OFF_BLOCKED | (kind == STOPPED ? OFF_STOPPED : 0), HOG);
		pass(rig, &seed, asleep_ns, &sums);
		wake(rig, 0, VCPU);
		pass(rig, &seed, waiting_ns, &sums);
		yield(rig, 0, "backup", 0, VCPU);
		happen(rig, 0, TRACE_ENTRY, 0);
		pass(rig, &seed, running_ns, &sums);
		guest_ns += running_ns;
		overhead_ns += waiting_ns;
		stopped_ns += kind == STOPPED ? asleep_ns : 0;
	}
	measure_sums_merge(&sums, &close_after(rig, 1)->vms->measures);
	assert_int_equal(sums.values[MEASURE_WORKING_NS], guest_ns + 1 + overhead_ns);
	assert_int_equal(sums.values[MEASURE_OVERHEAD_NS], overhead_ns);
	assert_int_equal(sums.values[MEASURE_STOPPED_NS], stopped_ns);
	assert_int_equal(sums.values[MEASURE_SPLIT_NS], rig->now_ns - NS_PER_S);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(an_exit_is_split_and_each_holder_gets_its_share),
		TEST(a_halt_across_quanta_is_work_only_from_its_wakeup_on),
		TEST(kvm_can_say_that_a_sleep_was_a_halt),
		TEST(a_stop_by_a_signal_shows_while_it_lasts),
		TEST(a_pause_by_the_vmm_shows_while_it_lasts),
		TEST(a_stop_shows_without_the_schedulers_events),
		TEST(neither_a_wait_nor_working_time_spans_a_gap),
		TEST(a_thread_that_dies_is_followed_no_further),
		TEST(threads_that_come_back_unseen_leave_parts_absent),
		TEST(the_largest_waits_keep_their_names_as_text_and_the_sum_is_whole),
		TEST(no_vm_takes_all_the_places_of_slow_exits),
		TEST(working_time_adds_up_wherever_quanta_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
