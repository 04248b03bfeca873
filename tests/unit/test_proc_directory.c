/* test_proc_directory.c: the VM directory on the real /proc, with this program standing in for VMMs. */
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/proc/host.h"
#include "agent/proc/proc_directory.h"
#include "common/base/times.h"
#include "tests/unit/unit.h"

#define WORK_NS (60 * NS_PER_MS)

static const char *const thread_names[] = { "CPU 0/KVM", "CPU 7/KVM", "worker" };
#define THREAD_COUNT ARRAY_SIZE(thread_names)

struct vmm {
	uint32_t pid, tids[THREAD_COUNT];
	int answers;
};

static void answer(const char *const *name)
{
	uint32_t words[] = { name - thread_names, gettid() };

	if (write(STDOUT_FILENO, words, sizeof(words)) < 0)
		exit(1);
}

/* Answers with its id at the start, and after the WORK_NS of CPU time that each SIGUSR1 costs it. */
static void *act_as_thread(void *name)
{
	sigset_t signals;

	prctl(PR_SET_NAME, *(const char **)name);
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	for (answer(name); sigwaitinfo(&signals, NULL) > 0; answer(name))
		for (uint64_t end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + WORK_NS;
		     clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;)
			;
	return NULL;
}

static int act_as_vmm(void)
{
	sigset_t signals;
	pthread_t thread;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	for (size_t i = 0; i < THREAD_COUNT; i++)
		pthread_create(&thread, NULL, act_as_thread, (void *)&thread_names[i]);
	return pause();
}

static void await_answer(struct vmm *vmm)
{
	uint32_t words[2];

	assert_int_equal(read(vmm->answers, words, sizeof(words)), sizeof(words));
	vmm->tids[words[0]] = words[1];
}

static struct vmm vmm_start(const char *option, const char *value)
{
	struct vmm vmm = { 0 };
	int ends[2];

	assert_int_equal(pipe(ends), 0);
	vmm.pid = fork();
	if (!vmm.pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		dup2(ends[1], STDOUT_FILENO);
		_exit(execl("/proc/self/exe", "qemu", option, value, NULL));
	}
	close(ends[1]);
	vmm.answers = ends[0];
	for (size_t i = 0; i < THREAD_COUNT; i++)
		await_answer(&vmm);
	return vmm;
}

static void vmm_end(struct vmm *vmm)
{
	kill(vmm->pid, SIGKILL);
	waitpid(vmm->pid, NULL, 0);
	close(vmm->answers);
}

static struct vm identify(struct proc_directory *directory, uint32_t tid, uint32_t pid, int32_t *vcpu)
{
	struct vm_directory *interface = proc_directory_interface(directory);
	struct vm vm;

	*vcpu = VCPU_NONE;
	interface->identify(interface, &(struct thread_id){ tid, pid, VCPU_NONE }, &vm, vcpu);
	return vm;
}

/* The entry of a process, or a zeroed one. */
static struct vm census(struct proc_directory *directory, uint32_t pid, uint64_t now_ns)
{
	struct vm_directory *interface = proc_directory_interface(directory);
	const struct vm *vms;
	size_t count;

	proc_directory_read(directory, now_ns ?: clock_ns(CLOCK_MONOTONIC));
	vms = interface->census(interface, &count);
	for (size_t i = 0; i < count; i++)
		if (vms[i].pid == pid)
			return vms[i];
	return (struct vm){ 0 };
}

static uint64_t host_cpu_ns(struct vm vm)
{
	return measures_get(&vm.measures, MEASURE_HOST_CPU_NS);
}

static struct proc_directory *directory_of_all(void)
{
	static const struct strings all;

	return proc_directory_new(&all);
}

static void a_vm_without_exits_is_found_with_its_vcpus(void **state)
{
	struct vmm vmm;
	struct proc_directory *directory;
	uint64_t now_ns;
	struct vm vm;

	vmm = vmm_start("-name", "guest=quiet");
	directory = directory_of_all();
	now_ns = clock_ns(CLOCK_MONOTONIC);
	census(directory, vmm.pid, now_ns);
	vm = census(directory, vmm.pid, now_ns + NS_PER_S);
	assert_string_equal(vm.name, "quiet");
	assert_int_equal(measures_get(&vm.measures, MEASURE_PRESENT_NS), NS_PER_S);
	assert_int_equal(measures_get(&vm.measures, MEASURE_VCPU_NS), 2 * NS_PER_S);
	assert_int_equal(measures_get(&vm.measures, MEASURE_WATCHED_NS), 2 * NS_PER_S);
	proc_directory_free(directory);
	vmm_end(&vmm);
}

static void cpu_time_outside_the_guest_is_counted_once(void **state)
{
	struct vmm vmm;
	struct proc_directory *directory;

	vmm = vmm_start("-name", "busy");
	directory = directory_of_all();
	for (size_t i = 1; i < THREAD_COUNT; i++) {
		tgkill(vmm.pid, vmm.tids[i], SIGUSR1);
		await_answer(&vmm);
	}
	/* The worker is no vCPU. The kernel brings a running thread's time up to date only at a tick. */
	assert_in_range(host_cpu_ns(census(directory, vmm.pid, 0)), WORK_NS * 3 / 4, WORK_NS * 3 / 2);
	assert_in_range(host_cpu_ns(census(directory, vmm.pid, clock_ns(CLOCK_MONOTONIC) + NS_PER_S)), 0,
			WORK_NS / 2);
	proc_directory_free(directory);
	vmm_end(&vmm);
}

static void a_vcpu_has_the_number_in_its_name_or_none(void **state)
{
	struct proc_directory *directory;
	struct vmm vmm;
	struct vm vm;
	int32_t vcpu;

	directory = directory_of_all();
	vmm = vmm_start("-id", "101");
	vm = identify(directory, vmm.tids[1], 0, &vcpu);
	assert_int_equal(vcpu, 7);
	assert_string_equal(vm.id, "101");
	assert_int_equal(vm.pid, 0);
	assert_int_equal(strtoul(vm.name + strlen("pid-"), NULL, 10), vmm.pid);
	identify(directory, vmm.tids[2], vmm.pid, &vcpu);
	assert_int_equal(vcpu, VCPU_NONE);
	proc_directory_free(directory);
	vmm_end(&vmm);
}

static void an_ended_vm_keeps_its_name_for_late_samples_and_is_then_forgotten(void **state)
{
	struct proc_directory *directory;
	struct vmm vmm;
	int32_t vcpu;

	directory = directory_of_all();
	vmm = vmm_start("-name", "brief");
	identify(directory, vmm.tids[0], 0, &vcpu);
	vmm_end(&vmm);
	assert_string_equal(census(directory, vmm.pid, 0).name, "brief");
	assert_string_equal(identify(directory, vmm.tids[1], 0, &vcpu).name, "brief");
	assert_string_equal(identify(directory, vmm.tids[0], vmm.pid, &vcpu).name, "brief");
	assert_null(census(directory, vmm.pid, 0).name);
	assert_contains(identify(directory, vmm.tids[0], 0, &vcpu).name, "tid-");
	assert_contains(identify(directory, vmm.tids[0], vmm.pid, &vcpu).name, "pid-");
	proc_directory_free(directory);
}

static void only_selected_processes_are_looked_at(void **state)
{
	struct vmm wanted, other;
	struct proc_directory *directory;
	char pid[16];
	const struct strings pids = { (const char *[]){ pid }, 1 };
	int32_t vcpu;

	wanted = vmm_start("-name", "wanted");
	other = vmm_start("-name", "other");
	snprintf(pid, sizeof(pid), "%u", wanted.pid);
	directory = proc_directory_new(&pids);
	assert_string_equal(identify(directory, wanted.tids[0], 0, &vcpu).name, "wanted");
	assert_int_equal(identify(directory, other.tids[0], 0, &vcpu).pid, PID_UNSELECTED);
	assert_null(census(directory, other.pid, 0).name);
	proc_directory_free(directory);
	vmm_end(&wanted);
	vmm_end(&other);
}

static void memory_stays_level_while_vms_come_and_go(void **state)
{
	char pid[16];
	const struct strings pids = { (const char *[]){ pid }, 1 };
	struct proc_directory *directory;
	size_t early_bytes = 0;
	int32_t vcpu;
	int early_fd = 0;

	snprintf(pid, sizeof(pid), "%u", getpid());
	directory = proc_directory_new(&pids);
	for (int round = 0; round <= 100; round++) {
		struct vmm vmm = vmm_start("-name", "passing");

		snprintf(pid, sizeof(pid), "%u", vmm.pid);
		assert_string_equal(identify(directory, vmm.tids[0], 0, &vcpu).name, "passing");
		vmm_end(&vmm);
		census(directory, 0, 0);
		if (round == 20) {
			early_bytes = mallinfo2().uordblks;
			early_fd = vmm.answers;
		}
		if (round == 100) {
			assert_true(mallinfo2().uordblks <= early_bytes + 4096);
			assert_int_equal(vmm.answers, early_fd);
		}
	}
	proc_directory_free(directory);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_vm_without_exits_is_found_with_its_vcpus),
		cmocka_unit_test(cpu_time_outside_the_guest_is_counted_once),
		cmocka_unit_test(a_vcpu_has_the_number_in_its_name_or_none),
		cmocka_unit_test(an_ended_vm_keeps_its_name_for_late_samples_and_is_then_forgotten),
		cmocka_unit_test(only_selected_processes_are_looked_at),
		cmocka_unit_test(memory_stays_level_while_vms_come_and_go),
	};

	if (argc > 1)
		return act_as_vmm();
	if (host_proc_is_foreign())
		return skipped_for_lack_of("the host's pid namespace");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
