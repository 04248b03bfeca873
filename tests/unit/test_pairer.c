/* test_pairer.c: from scripted events to summaries, through the pairer and the window. */
#include "tests/unit/unit.h"

#include <stdio.h>
#include <stdlib.h>

#include "agent/core/pairer.h"
#include "agent/core/vcpu_name.h"
#include "common/model/summary_check.h"

#define ALL_KINDS EVENTS_OF_KVM
#define THREADS_PER_VM 4

struct rig {
	struct vm_directory directory;
	struct window *win;
	struct pairer *pairer;
	uint64_t now_ns;
	char name[16];
};

static void identify(struct vm_directory *directory, const struct thread_id *thread, struct vm *vm,
		     int32_t *vcpu)
{
	struct rig *rig = CONTAINER_OF(directory, struct rig, directory);

	snprintf(rig->name, sizeof(rig->name), "vm%u", thread->tid / THREADS_PER_VM);
	vm->name = rig->name;
}

static int set_up(void **state)
{
	struct rig *rig = *state = xcalloc(1, sizeof(*rig));

	rig->directory.identify = identify;
	rig->win = window_new(&(struct window_config){ ALL_KINDS, true, true, &rig->directory });
	rig->pairer = pairer_new(NULL);
	return 0;
}

static int tear_down(void **state)
{
	struct rig *rig = *state;

	pairer_free(rig->pairer);
	window_free(rig->win);
	free(rig);
	return 0;
}

static void happen(struct rig *rig, uint64_t after_ns, uint32_t tid, enum event_type type, uint64_t code)
{
	struct event event = { .time_ns = rig->now_ns += after_ns,
			       .code = code,
			       .tid = tid,
			       .type = type,
			       .isa = ISA_VMX,
			       .vcpu = type == TRACE_ENTRY ? (int32_t)(tid % THREADS_PER_VM) : VCPU_NONE };

	pairer_feed(rig->pairer, rig->win, &event, 1);
}

static const struct summary *close_window(struct rig *rig)
{
	struct summary *summary = window_close(rig->win, NS_PER_S, NS_PER_S, NS_PER_S);
	struct error err;

	summary->host = summary->host_group = "test";
	assert_ok(summary_check(summary, &err));
	return summary;
}

/* `vm` may be NULL, and `code` UINT64_MAX, for any. */
static struct moments sum_of(const struct summary *summary, const char *vm, enum event_kind event,
			     uint64_t code)
{
	struct moments sum = { 0 };

	for (const struct cell *cell = summary->cells; cell < summary->cells + summary->cell_count; cell++) {
		const struct reason *reason = &summary->reasons[cell->reason];

		if (reason->event == event && (code == UINT64_MAX || reason->code == code) &&
		    (!vm || !strcmp(vm, summary->vms[cell->vm].name)))
			moments_merge(&sum, &cell->moments);
	}
	return sum;
}

static void a_sample_counts_in_the_quantum_in_which_it_ends(void **state)
{
	struct rig *rig = *state;

	happen(rig, 10, 1, TRACE_EXIT, 30);
	assert_int_equal(close_window(rig)->cell_count, 0);
	happen(rig, 70, 1, TRACE_ENTRY, 0);
	assert_int_equal(sum_of(close_window(rig), "vm0", EVENT_VMEXIT, 30).total_ns, 70);
	assert_int_equal(close_window(rig)->cell_count, 0);
}

static void a_second_exit_replaces_the_first_and_its_access(void **state)
{
	struct rig *rig = *state;
	const struct summary *summary;

	happen(rig, 10, 1, TRACE_EXIT, 30);
	happen(rig, 10, 1, TRACE_MSR, CODE_ACCESS(0x830, true));
	happen(rig, 10, 1, TRACE_EXIT, 32);
	happen(rig, 10, 1, TRACE_MSR, CODE_ACCESS(0x838, true));
	happen(rig, 10, 1, TRACE_ENTRY, 0);
	summary = close_window(rig);
	assert_int_equal(summary->cell_count, 2);
	assert_int_equal(summary->unpaired, 1);
	assert_int_equal(sum_of(summary, NULL, EVENT_VMEXIT, 32).total_ns, 20);
	assert_int_equal(sum_of(summary, NULL, EVENT_MSR, CODE_ACCESS(0x838, true)).total_ns, 20);
}

static void a_vcpu_learnt_late_covers_the_earlier_samples(void **state)
{
	struct rig *rig = *state;
	const struct summary *summary;

	happen(rig, 10, 3, TRACE_USERSPACE_EXIT, 2);
	happen(rig, 10, 3, TRACE_FPU_LOAD, 0);
	happen(rig, 10, 3, TRACE_ENTRY, 0);
	summary = close_window(rig);
	assert_int_equal(summary->cell_count, 1);
	assert_int_equal(summary->cells[0].vcpu, 3);
	assert_int_equal(summary->cells[0].moments.total_ns, 10);
}

static void nothing_from_before_the_end_of_a_gap_reaches_a_sample(void **state)
{
	struct rig *rig = *state;
	const struct summary *summary;

	happen(rig, 10, 1, TRACE_EXIT, 30);
	happen(rig, 10, 1, TRACE_IOPORT, 4);
	pairer_feed(
		rig->pairer, rig->win,
		&(struct event){ .type = TRACE_LOST, .time_ns = 20, .lost_until_ns = 100, .lost_count = 9 },
		1);
	happen(rig, 10, 2, TRACE_EXIT, 30);
	happen(rig, 10, 2, TRACE_ENTRY, 0);
	happen(rig, 100, 1, TRACE_EXIT, 12);
	happen(rig, 5, 1, TRACE_ENTRY, 0);
	summary = close_window(rig);
	assert_int_equal(summary->cell_count, 1);
	assert_int_equal(sum_of(summary, NULL, EVENT_VMEXIT, 12).total_ns, 5);
	assert_int_equal(summary->lost_events, 9);
	assert_int_equal(summary->unpaired, 2);
}

static void a_pending_exit_outlasts_any_number_of_threads_that_come_and_go(void **state)
{
	struct rig *rig = *state;
	const struct summary *summary;

	happen(rig, 1, 1, TRACE_EXIT, 12);
	for (uint32_t tid = 100; tid < 20100; tid++) {
		happen(rig, 1, tid % 5000 + 2, TRACE_ENTRY, 0);
		happen(rig, 1, tid % 5000 + 2, TRACE_EXIT, 30);
		happen(rig, 1, tid % 5000 + 2, TRACE_THREAD_END, 0);
	}
	happen(rig, 1, 1, TRACE_ENTRY, 0);
	summary = close_window(rig);
	assert_int_equal(summary->cell_count, 1);
	assert_int_equal(summary->cells[0].moments.total_ns, 60001);
}

static void touch_addresses(struct rig *rig, uint32_t tid, unsigned count)
{
	for (unsigned address = 0; address < count; address++) {
		happen(rig, 1, tid, TRACE_EXIT, 49);
		happen(rig, 1, tid, TRACE_MMIO, CODE_ACCESS(address, true));
		happen(rig, 1, tid, TRACE_ENTRY, 0);
	}
}

static void guests_cannot_take_more_than_their_share_of_keys(void **state)
{
	const unsigned greedy_vms = WINDOW_KEYS_PER_HOST / WINDOW_KEYS_PER_VM,
		       wanted = WINDOW_KEYS_PER_VM + 100;
	struct rig *rig = *state;
	const struct summary *summary;

	for (unsigned vm = 0; vm < greedy_vms; vm++)
		touch_addresses(rig, vm * THREADS_PER_VM, wanted);
	touch_addresses(rig, 1, wanted);
	touch_addresses(rig, 99 * THREADS_PER_VM, 50);
	summary = close_window(rig);
	assert_int_equal(sum_of(summary, "vm0", EVENT_MMIO, CODE_OTHER).count, 200);
	assert_int_equal(sum_of(summary, "vm99", EVENT_MMIO, CODE_OTHER).count, 50 - WINDOW_KEYS_ASSURED);
	assert_int_equal(sum_of(summary, NULL, EVENT_MMIO, UINT64_MAX).total_ns,
			 sum_of(summary, NULL, EVENT_VMEXIT, 49).total_ns);
	touch_addresses(rig, 99 * THREADS_PER_VM, 50);
	assert_int_equal(sum_of(close_window(rig), NULL, EVENT_MMIO, CODE_OTHER).count, 0);
}

static void any_interleaving_matches_a_two_pass_reference(void **state)
{
	enum { THREADS = 12, REASONS = 70, MAX_SAMPLES = 2000 };
	static uint64_t samples[REASONS][MAX_SAMPLES];
	uint64_t seed = 1, since_ns[THREADS] = { 0 };
	unsigned pending[THREADS], counts[REASONS] = { 0 };
	struct rig *rig = *state;
	const struct summary *summary;

	for (int step = 0; step < 100000; step++) {
		uint32_t tid = random_below(&seed, THREADS);
		uint64_t after_ns = 1 + (random_next(&seed) >> (28 + random_below(&seed, 36)));

		if (!since_ns[tid])
			pending[tid] = random_below(&seed, REASONS);
		happen(rig, after_ns, tid, since_ns[tid] ? TRACE_ENTRY : TRACE_EXIT, pending[tid]);
		if (since_ns[tid])
			samples[pending[tid]][counts[pending[tid]]++] = rig->now_ns - since_ns[tid];
		since_ns[tid] = since_ns[tid] ? 0 : rig->now_ns;
	}
	summary = close_window(rig);
	assert_int_equal(summary->vm_count, THREADS / THREADS_PER_VM);
	assert_int_equal(measures_get(&summary->vms[0].measures, MEASURE_VCPU_NS), THREADS_PER_VM * NS_PER_S);
	for (unsigned reason = 0; reason < REASONS; reason++) {
		struct moments got = sum_of(summary, NULL, EVENT_VMEXIT, reason);
		uint64_t total_ns = 0, max_ns = 0;
		double m2 = 0;

		for (unsigned i = 0; i < counts[reason]; i++) {
			total_ns += samples[reason][i];
			max_ns = MAX(max_ns, samples[reason][i]);
		}
		for (unsigned i = 0; i < counts[reason]; i++) {
			double distance = (double)samples[reason][i] - (double)total_ns / counts[reason];

			m2 += distance * distance;
		}
		assert_int_equal(got.count, counts[reason]);
		assert_int_equal(got.total_ns, total_ns);
		assert_int_equal(got.max_ns, max_ns);
		assert_true(got.m2 > m2 * (1 - 1e-9) && got.m2 < m2 * (1 + 1e-9));
	}
}

static void only_the_names_of_vcpu_threads_give_a_number(void **state)
{
	assert_int_equal(vcpu_from_thread_name("CPU 17/KVM"), 17);
	assert_int_equal(vcpu_from_thread_name("fc_vcpu 0"), 0);
	assert_int_equal(vcpu_from_thread_name("crosvm_vcpu3"), 3);
	assert_int_equal(vcpu_from_thread_name("CPU 1/TCG"), VCPU_NONE);
	assert_int_equal(vcpu_from_thread_name("CPU 99999/KVM"), VCPU_NONE);
	assert_int_equal(vcpu_from_thread_name("vcpu"), VCPU_NONE);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_sample_counts_in_the_quantum_in_which_it_ends),
		TEST(a_second_exit_replaces_the_first_and_its_access),
		TEST(a_vcpu_learnt_late_covers_the_earlier_samples),
		TEST(nothing_from_before_the_end_of_a_gap_reaches_a_sample),
		TEST(a_pending_exit_outlasts_any_number_of_threads_that_come_and_go),
		TEST(guests_cannot_take_more_than_their_share_of_keys),
		TEST(any_interleaving_matches_a_two_pass_reference),
		TEST(only_the_names_of_vcpu_threads_give_a_number),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
