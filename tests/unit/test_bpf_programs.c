/*
 * test_bpf_programs.c: the real BPF programs in the real kernel, fired by system call instead of by KVM. That
 * reaches what no guest here can: other kernels' arguments, thousands of threads, and a full pool.
 */
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/engines/bpf/capacity.h"
#include "agent/engines/bpf/mapped_array.h"
#include "common/base/times.h"
#include "tests/unit/bpf_fixture.h"

#define ALL_KINDS EVENTS_OF_KVM
#define ANY UINT64_MAX
#define VCPUS 1024
#define VMX_IO 30

static struct capacity capacity;
static unsigned introductions;
static const char *vm_name = "vm";

static void identify(struct vm_directory *directory, const struct thread_id *thread, struct vm *vm,
		     int32_t *vcpu)
{
	*vm = (struct vm){ .name = vm_name, .id = "", .pid = thread->pid };
	introductions++;
}

static int load(void **state)
{
	static struct vm_directory directory = { identify };
	struct settings settings = { .events = ALL_KINDS,
				     .counts_accesses = true,
				     .entry_ends_userspace = true };
	const unsigned programs = (1u << PROGRAM_COUNT) - 1 - (1u << PROGRAM_WAKING | 1u << PROGRAM_SWITCH);
	struct error error;

	settings.direct = offsets_of_this_kernel().direct;
	capacity = capacity_for(VCPUS, true);
	if (loader_new(&loader, &settings, &capacity, programs, &error) < 0 ||
	    pool_new(&pool, loader, &error) < 0)
		fail_msg("%s", error.message);
	win = window_new(&(struct window_config){ .events = ALL_KINDS, .directory = &directory });
	return 0;
}

/* Also checks that every cell is whole: a torn one has buckets that disagree with its sums. */
static uint64_t samples(const struct summary *summary, enum event_kind kind, uint64_t code, uint64_t pid)
{
	uint64_t count = 0;

	for (const struct cell *cell = summary->cells; cell < summary->cells + summary->cell_count; cell++) {
		const struct reason *reason = &summary->reasons[cell->reason];
		uint64_t counted = 0, least_ns = 0, most_ns = 0;

		for (uint32_t i = 0; i < cell->histogram.length; i++) {
			counted += cell->histogram.counts[i];
			least_ns += cell->histogram.counts[i] * bucket_lowest_ns(cell->histogram.buckets[i]);
			most_ns += cell->histogram.counts[i] * bucket_highest_ns(cell->histogram.buckets[i]);
		}
		assert_int_equal(counted, cell->moments.count);
		assert_in_range(cell->moments.total_ns, least_ns, most_ns);
		if (reason->event == kind && (code == ANY || reason->code == code) &&
		    (pid == ANY || summary->vms[cell->vm].pid == pid))
			count += cell->moments.count;
	}
	return count;
}

static struct control *open_control(struct mapped_array *view)
{
	assert_int_equal(mapped_array_open(view, loader_map_fd(loader, ".bss"), sizeof(struct control), 1),
			 0);
	return mapped_array_at(view, 0);
}

static void take_exit(uint32_t reason, enum isa isa)
{
	RUN(EXIT_X86_GIVEN, reason, 0, isa);
	RUN(ENTRY, 0);
}

static void write_addresses(unsigned count)
{
	for (uint64_t address = 0; address < count; address++) {
		RUN(EXIT_X86_GIVEN, VMX_IO, 0, ISA_VMX);
		RUN(MMIO, PAIRING_MMIO_TYPE_WRITE, 4, address * 4);
		RUN(ENTRY, 0);
	}
}

static void take_distinct_exits(unsigned count)
{
	for (unsigned reason = 0; reason < count; reason++)
		take_exit(reason, ISA_SVM);
}

struct job {
	void (*work)(unsigned count);
	unsigned count;
};

static void *run_job(void *context)
{
	const struct job *job = context;

	job->work(job->count);
	RUN(THREAD_EXIT, 0);
	return NULL;
}

/* A process whose vCPU threads do the same work, one after the other. */
static pid_t start_vm(unsigned threads, void (*work)(unsigned count), unsigned count)
{
	pid_t pid = fork();
	pthread_t thread;

	assert_true(pid >= 0);
	if (pid)
		return pid;
	while (threads--)
		if (pthread_create(&thread, NULL, run_job, &(struct job){ work, count }) ||
		    pthread_join(thread, NULL))
			_exit(1);
	_exit(0);
}

static bool has_ended(pid_t pid, int options)
{
	int status = 0;
	bool ended = waitpid(pid, &status, options) == pid;

	assert_int_equal(status, 0);
	return ended;
}

static pid_t run_vm(unsigned threads, void (*work)(unsigned count), unsigned count)
{
	pid_t pid = start_vm(threads, work, count);

	assert_true(has_ended(pid, 0));
	return pid;
}

static void an_intel_reason_keeps_its_flags(void **state)
{
	take_exit(1u << 31 | 33, ISA_VMX);
	const struct summary *summary = close_quantum();

	assert_int_equal(samples(summary, EVENT_VMEXIT, 1u << 31 | 33, getpid()), 1);
	assert_int_equal(summary->reasons[0].isa, ISA_VMX);
}

static void an_amd_reason_keeps_all_its_bits(void **state)
{
	take_exit(0x400, ISA_SVM);
	take_exit(0, ISA_SVM);
	take_exit(-1, ISA_SVM);
	const struct summary *summary = close_quantum();

	assert_int_equal(samples(summary, EVENT_VMEXIT, 0x400, ANY), 1);
	assert_int_equal(samples(summary, EVENT_VMEXIT, 0, ANY), 1);
	assert_int_equal(samples(summary, EVENT_VMEXIT, UINT32_MAX, ANY), 1);
	assert_int_equal(summary->reasons[0].isa, ISA_SVM);
}

static void an_arm64_exit_has_a_class_only_if_it_is_a_trap(void **state)
{
	RUN(EXIT_ARM64, 1u << 31 | CODE_ARM64_TRAP, 0x24);
	RUN(USERSPACE_EXIT, 6, 0);
	RUN(ENTRY, 0);
	RUN(EXIT_ARM64, 0, 0x24);
	RUN(ENTRY, 0);
	const struct summary *summary = close_quantum();

	assert_int_equal(samples(summary, EVENT_VMEXIT, CODE_ARM64(CODE_ARM64_TRAP, 0x24), ANY), 1);
	assert_int_equal(samples(summary, EVENT_VMEXIT, CODE_ARM64(0, 0), ANY), 1);
	assert_int_equal(samples(summary, EVENT_USERSPACE, 6, ANY), 1);
}

static void an_exit_whose_reason_cannot_be_read_is_lost(void **state)
{
	RUN(EXIT_X86_READ, 0, ISA_VMX);
	RUN(ENTRY, 0);
	const struct summary *summary = close_quantum();

	assert_int_equal(summary->cell_count, 0);
	assert_int_equal(summary->lost_events, 1);
}

static void the_first_access_of_each_kind_names_an_exit(void **state)
{
	RUN(EXIT_X86_GIVEN, VMX_IO, 0, ISA_VMX);
	RUN(MSR, 1, 0x830);
	RUN(MSR, 0, 0x10);
	RUN(IOPORT, 0, 0xcfc);
	RUN(FAST_MMIO, 0xfe003000);
	RUN(MMIO, 1, 4, 0xfec00000);
	RUN(ENTRY, 0);
	RUN(EXIT_X86_GIVEN, VMX_IO, 0, ISA_VMX);
	RUN(MMIO, 0, 4, UINT64_MAX - 7);
	RUN(ENTRY, 0);
	const struct summary *summary = close_quantum();

	assert_int_equal(summary->cell_count, 6); /* the two exits differ in class */
	assert_int_equal(samples(summary, EVENT_VMEXIT, VMX_IO, ANY), 2);
	assert_int_equal(samples(summary, EVENT_MSR, CODE_ACCESS(0x830, true), ANY), 1);
	assert_int_equal(samples(summary, EVENT_IOPORT, CODE_ACCESS(0xcfc, false), ANY), 1);
	assert_int_equal(samples(summary, EVENT_MMIO, CODE_ACCESS(0xfe003000, true), ANY), 1);
	assert_int_equal(samples(summary, EVENT_MMIO, CODE_OTHER, ANY), 1);
}

static void an_exit_or_entry_alone_is_unpaired_and_passes_no_access_on(void **state)
{
	RUN(EXIT_X86_GIVEN, 32, 0, ISA_VMX);
	RUN(MSR, 1, 0x6e0);
	take_exit(VMX_IO, ISA_VMX);
	RUN(MSR, 1, 0x830);
	take_exit(PAIRING_SVM_MSR_EXIT, ISA_SVM);
	RUN(ENTRY, 0);
	const struct summary *summary = close_quantum();

	assert_int_equal(samples(summary, EVENT_VMEXIT, ANY, ANY), 2);
	assert_int_equal(samples(summary, EVENT_MSR, ANY, ANY), 1);
	assert_int_equal(samples(summary, EVENT_MSR, CODE_ACCESS(0x830, true), ANY), 1);
	assert_int_equal(summary->unpaired, 2);
}

static void a_trip_to_the_vmm_ends_at_the_first_load_of_the_fpu(void **state)
{
	RUN(USERSPACE_EXIT, 2, (uint32_t)-EINTR);
	RUN(FPU, 0);
	assert_int_equal(close_quantum()->cell_count, 0);
	RUN(FPU, 1);
	RUN(FPU, 1);
	RUN(ENTRY, 0);
	assert_int_equal(samples(close_quantum(), EVENT_USERSPACE, CODE_USERSPACE_INTR, ANY), 1);
}

static void a_reused_thread_id_inherits_nothing(void **state)
{
	for (int by_exec = 0; by_exec < 2; by_exec++) {
		RUN(EXIT_X86_GIVEN, 1, 0, ISA_VMX);
		RUN(EXIT_X86_GIVEN, VMX_IO, 0, ISA_VMX);
		RUN(IOPORT, 1, 0x10);
		RUN(USERSPACE_EXIT, 2, 0);
		by_exec ? RUN(THREAD_EXEC, 0, gettid()) : RUN(THREAD_EXIT, 0);
		RUN(ENTRY, 0);
		take_exit(10, ISA_VMX);
		const struct summary *summary = close_quantum();

		assert_int_equal(summary->cell_count, 1);
		assert_int_equal(samples(summary, EVENT_VMEXIT, 10, ANY), 1);
		assert_int_equal(summary->unpaired, 2);
	}
}

static void short_and_long_samples_of_one_reason_are_merged(void **state)
{
	take_exit(12, ISA_VMX);
	RUN(EXIT_X86_GIVEN, 12, 0, ISA_VMX);
	usleep(5000);
	RUN(ENTRY, 0);
	const struct summary *summary = close_quantum();
	const struct moments *moments = &summary->cells[0].moments;
	double spread_ns = moments->max_ns - moments->min_ns;

	assert_int_equal(samples(summary, EVENT_VMEXIT, 12, ANY), 2);
	assert_true(moments->max_ns >= 5 * NS_PER_MS);
	assert_int_equal(moments->total_ns, moments->min_ns + moments->max_ns);
	assert_near(moments->m2 / (spread_ns * spread_ns), 0.5, 1e-6);
}

static void the_table_has_the_bucket_of_every_short_duration(void **state)
{
	struct mapped_array view;
	const struct control *control = open_control(&view);

	for (uint64_t ns = SHORT_FROM_NS; ns < SHORT_STEPS * SHORT_STEP_NS; ns++)
		assert_int_equal(SHORT_RANGE * RANGE_BUCKETS + control->short_buckets[ns / SHORT_STEP_NS],
				 bucket_of(ns) + RANGE_SHIFT);
	mapped_array_close(&view);
}

static void a_thread_leaves_the_shortcut_of_another_alone(void **state)
{
	struct mapped_array view;
	unsigned long long *shortcut = &open_control(&view)->shortcuts[gettid() % SHORTCUT_COUNT];
	const uint64_t others = SHORTCUT(getpid(), gettid() + SHORTCUT_COUNT, capacity.slots - 1);

	*shortcut = others;
	take_exit(VMX_IO, ISA_VMX);
	take_exit(VMX_IO, ISA_VMX);
	RUN(THREAD_EXIT, 0);
	assert_int_equal(*shortcut, others);
	*shortcut = 0;
	take_exit(VMX_IO, ISA_VMX);
	assert_int_not_equal(*shortcut, 0);
	RUN(THREAD_EXIT, 0);
	assert_int_equal(*shortcut, 0);
	assert_int_equal(samples(close_quantum(), EVENT_VMEXIT, VMX_IO, getpid()), 3);
	mapped_array_close(&view);
}

static void a_quantum_ends_on_time_however_late_the_agent_is(void **state)
{
	take_exit(1, ISA_VMX);
	RUN(EXIT_X86_GIVEN, 2, 0, ISA_VMX);
	pool_end_bank_at(pool, clock_ns(CLOCK_MONOTONIC) + NS_PER_MS);
	usleep(2000);
	RUN(ENTRY, 0);
	RUN(THREAD_EXIT, 0);
	const struct summary *summary = drain();

	assert_int_equal(samples(summary, EVENT_VMEXIT, ANY, ANY), 1);
	assert_int_equal(samples(summary, EVENT_VMEXIT, 1, ANY), 1);
	assert_int_equal(samples(close_quantum(), EVENT_VMEXIT, 2, ANY), 1);
}

static void a_thread_is_introduced_before_its_first_sample(void **state)
{
	introductions = 0;
	RUN(EXIT_X86_GIVEN, 1, 0, ISA_VMX);
	pool_meet_threads(pool, win);
	assert_int_equal(introductions, 1);
}

static void two_vms_with_one_process_id_keep_their_own_samples(void **state)
{
	take_exit(1, ISA_VMX);
	close_quantum();
	pool_meet_threads(pool, win);
	take_exit(1, ISA_VMX);
	RUN(THREAD_EXIT, 0);
	vm_name = "successor";
	take_exit(2, ISA_VMX);
	const struct summary *summary = close_quantum();

	vm_name = "vm";
	assert_int_equal(summary->cell_count, 2);
	for (const struct cell *cell = summary->cells; cell < summary->cells + 2; cell++)
		assert_string_equal(summary->vms[cell->vm].name,
				    summary->reasons[cell->reason].code == 1 ? "vm" : "successor");
}

static void repeat_few_exits(unsigned count)
{
	while (count--)
		take_exit(count % 4, ISA_VMX);
}

static void no_sample_is_lost_or_torn_at_a_switch(void **state)
{
	pid_t vms[] = { start_vm(20, repeat_few_exits, 10000), start_vm(20, repeat_few_exits, 10000) };
	uint64_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(vms); i++) {
		for (bool ended = false; !ended;) {
			ended = has_ended(vms[i], WNOHANG);
			const struct summary *summary = close_quantum();

			count += samples(summary, EVENT_VMEXIT, ANY, ANY);
			assert_int_equal(summary->lost_events + summary->unpaired, 0);
		}
	}
	assert_int_equal(count, 2 * 20 * 10000);
}

static void a_greedy_vm_leaves_addresses_for_others(void **state)
{
	pid_t greedy = run_vm(2, write_addresses, 10000), booting = run_vm(1, write_addresses, 1000);
	const struct summary *summary = close_quantum();

	assert_int_equal(samples(summary, EVENT_MMIO, ANY, greedy), 20000);
	assert_in_range(samples(summary, EVENT_MMIO, CODE_OTHER, greedy), 15500, 16500);
	assert_int_equal(samples(summary, EVENT_MMIO, ANY, booting), 1000);
	assert_int_equal(samples(summary, EVENT_MMIO, CODE_OTHER, booting), 0);
	assert_int_equal(summary->lost_events, 0);
}

static void greedy_vms_together_cannot_crowd_out_a_modest_one(void **state)
{
	for (int i = 0; i < 16; i++) {
		run_vm(1, write_addresses, 4000);
		run_vm(3, take_distinct_exits, 1500);
	}
	pid_t reasons = run_vm(900, take_distinct_exits, 12), addresses = run_vm(1, write_addresses, 4);
	const struct summary *summary = close_quantum();

	assert_int_equal(samples(summary, EVENT_VMEXIT, ANY, reasons), 900 * 12);
	assert_int_equal(samples(summary, EVENT_MMIO, CODE_OTHER, addresses), 0);
	assert_int_equal(samples(summary, EVENT_MMIO, ANY, ANY), 16 * 4000 + 4);
	assert_true(summary->lost_events > 0);
	assert_int_equal(samples(summary, EVENT_VMEXIT, ANY, ANY) + summary->lost_events,
			 16 * (4000 + 3 * 1500) + 900 * 12 + 4);
}

/* Each quantum takes a third of the pool, so cells that were not handed back would soon be missed. */
static void a_full_host_fits_quantum_after_quantum(void **state)
{
	for (int quantum = 0; quantum < 5; quantum++) {
		for (int i = 0; i < 32; i++)
			run_vm(32, take_distinct_exits, 19);
		const struct summary *summary = close_quantum();

		assert_int_equal(summary->lost_events, 0);
		assert_int_equal(samples(summary, EVENT_VMEXIT, ANY, ANY), 1024 * 19);
	}
}

static void threads_past_the_last_slot_are_lost_until_slots_are_freed(void **state)
{
	for (int quantum = 0; quantum < 2; quantum++) {
		run_vm(capacity.slots + 99, take_distinct_exits, 1);
		const struct summary *summary = close_quantum();

		assert_int_equal(samples(summary, EVENT_VMEXIT, ANY, ANY), capacity.slots - 1);
		assert_int_equal(summary->lost_events, 100);
	}
}

int main(void)
{
#define TEST(name) cmocka_unit_test_teardown(name, end_main_thread)
	const struct CMUnitTest tests[] = {
		TEST(an_intel_reason_keeps_its_flags),
		TEST(an_amd_reason_keeps_all_its_bits),
		TEST(an_arm64_exit_has_a_class_only_if_it_is_a_trap),
		TEST(an_exit_whose_reason_cannot_be_read_is_lost),
		TEST(the_first_access_of_each_kind_names_an_exit),
		TEST(an_exit_or_entry_alone_is_unpaired_and_passes_no_access_on),
		TEST(a_trip_to_the_vmm_ends_at_the_first_load_of_the_fpu),
		TEST(a_reused_thread_id_inherits_nothing),
		TEST(short_and_long_samples_of_one_reason_are_merged),
		TEST(the_table_has_the_bucket_of_every_short_duration),
		TEST(a_thread_leaves_the_shortcut_of_another_alone),
		TEST(a_quantum_ends_on_time_however_late_the_agent_is),
		TEST(a_thread_is_introduced_before_its_first_sample),
		TEST(two_vms_with_one_process_id_keep_their_own_samples),
		TEST(no_sample_is_lost_or_torn_at_a_switch),
		TEST(a_greedy_vm_leaves_addresses_for_others),
		TEST(greedy_vms_together_cannot_crowd_out_a_modest_one),
		TEST(a_full_host_fits_quantum_after_quantum),
		TEST(threads_past_the_last_slot_are_lost_until_slots_are_freed),
	};

	if (geteuid() != 0)
		return skipped_for_lack_of("root, to load BPF programs");
	return cmocka_run_group_tests(tests, load, unload);
}
