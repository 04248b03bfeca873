/* test_kvm_counters.c: KVM's counters of real VMs, above all as those are destroyed. No guest ever runs. */
#include "tests/unit/unit.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/engines/bpf/kvm_counters.h"
#include "common/base/times.h"

#define MAX_VMS 40
#define MIB (1ull << 20)

static struct kernel_types types;
static struct kvm_counters *counters;
static int kvm_fd, address_map;

/* Indexed by the number that a test gives for the VM's process id. */
static struct measure_sums seen[MAX_VMS];
static unsigned visits;

struct vcpu {
	int fd;
	uint32_t tid;
	uint64_t address;
};

#define INSTRUCTION(...) ((struct bpf_insn){ __VA_ARGS__ })
#define CALL(helper) INSTRUCTION(BPF_JMP | BPF_CALL, .imm = BPF_FUNC_##helper)
#define SET(to, value) INSTRUCTION(BPF_ALU64 | BPF_MOV | BPF_K, to, .imm = (value))
#define SUM(to, from, offset)                               \
	INSTRUCTION(BPF_ALU64 | BPF_MOV | BPF_X, to, from), \
		INSTRUCTION(BPF_ALU64 | BPF_ADD | BPF_K, to, .imm = (offset))

/* Attaches a program that notes, under its id, the preemption notifier of each thread that enters KVM_RUN. */
static bool spy_on_addresses(void)
{
	address_map =
		bpf_map_create(BPF_MAP_TYPE_LRU_HASH, NULL, sizeof(uint32_t), sizeof(uint64_t), 4096, NULL);
	const struct bpf_insn code[] = {
		CALL(get_current_pid_tgid),
		{ BPF_STX | BPF_MEM | BPF_W, BPF_REG_10, BPF_REG_0, -16, 0 },
		CALL(get_current_task),
		SUM(BPF_REG_3, BPF_REG_0, kernel_field(types.kvm, "task_struct", "preempt_notifiers")),
		SUM(BPF_REG_1, BPF_REG_10, -8),
		SET(BPF_REG_2, 8),
		CALL(probe_read_kernel),
		{ BPF_LD | BPF_IMM | BPF_DW, BPF_REG_1, BPF_PSEUDO_MAP_FD, 0, address_map },
		{ 0 },
		SUM(BPF_REG_2, BPF_REG_10, -16),
		SUM(BPF_REG_3, BPF_REG_10, -8),
		SET(BPF_REG_4, BPF_ANY),
		CALL(map_update_elem),
		SET(BPF_REG_0, 0),
		{ BPF_JMP | BPF_EXIT, .imm = 0 },
	};
	int program = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, "GPL", code, ARRAY_SIZE(code), NULL);

	return bpf_raw_tracepoint_open("kvm_fpu", program) >= 0;
}

/* KVM_RUN returns at once, but has made the vCPU that of the calling thread. */
static void *run_once(void *argument)
{
	struct vcpu *vcpu = argument;
	struct kvm_run *run = mmap(NULL, sizeof(*run), PROT_READ | PROT_WRITE, MAP_SHARED, vcpu->fd, 0);

	run->immediate_exit = 1;
	ioctl(vcpu->fd, KVM_RUN, 0);
	munmap(run, sizeof(*run));
	vcpu->tid = gettid();
	if (!bpf_map_lookup_elem(address_map, &vcpu->tid, &vcpu->address))
		vcpu->address -= kernel_field(types.kvm, "kvm_vcpu", "preempt_notifier");
	return NULL;
}

static struct vcpu new_vcpu(int vm_fd, int id)
{
	struct vcpu vcpu = { .fd = ioctl(vm_fd, KVM_CREATE_VCPU, id) };

	assert_true(vcpu.fd >= 0);
	run_once(&vcpu);
	assert_true(vcpu.address);
	return vcpu;
}

/* Closing the vCPU destroys the VM. */
static struct vcpu new_vm(void)
{
	int vm_fd = ioctl(kvm_fd, KVM_CREATE_VM, 0);
	struct vcpu vcpu = new_vcpu(vm_fd, 0);

	close(vm_fd);
	return vcpu;
}

static void watch(uint32_t pid, const struct vcpu *vcpu)
{
	kvm_counters_watch(counters, pid, vcpu->tid, vcpu->address);
}

static void note(void *context, uint32_t pid, const struct measure_sums *measures)
{
	assert_false(seen[pid].measured);
	seen[pid] = *measures;
	visits++;
}

static unsigned collect(void)
{
	memset(seen, 0, sizeof(seen));
	visits = 0;
	kvm_counters_collect(counters, note, NULL);
	return visits;
}

static int start(void **state)
{
	struct error err;

	assert_ok(kvm_counters_new(&counters, &types, &err));
	return 0;
}

static int stop(void **state)
{
	kvm_counters_free(counters);
	return 0;
}

static void each_quantum_covers_the_time_since_the_last(void **state)
{
	uint64_t before_ns = clock_ns(CLOCK_MONOTONIC), sum_ns = 0;
	struct vcpu vcpu = new_vm();

	watch(1, &vcpu);
	for (int quantum = 0; quantum < 3; quantum++) {
		usleep(5000);
		watch(1, &vcpu);
		assert_int_equal(collect(), 1);
		assert_true(seen[1].values[MEASURE_COUNTED_NS] >= 5000000);
		assert_true(seen[1].measured & MEASURE_BIT(MEASURE_FAULTS_TAKEN));
		assert_true(seen[1].values[MEASURE_FAULTS_TAKEN] == 0);
		sum_ns += seen[1].values[MEASURE_COUNTED_NS];
	}
	assert_true(sum_ns <= clock_ns(CLOCK_MONOTONIC) - before_ns);
	close(vcpu.fd);
}

static void every_vm_is_visited_once_however_its_vcpus_come(void **state)
{
	struct vcpu vcpus[3][MAX_VMS];
	int vm_fds[MAX_VMS];

	for (int vm = 0; vm < MAX_VMS; vm++)
		vm_fds[vm] = ioctl(kvm_fd, KVM_CREATE_VM, 0);
	for (int id = 0; id < 3; id++) {
		for (int vm = 1; vm < MAX_VMS; vm++) {
			vcpus[id][vm] = new_vcpu(vm_fds[vm], id);
			watch(vm, &vcpus[id][vm]);
		}
	}
	assert_int_equal(collect(), MAX_VMS - 1);
	for (int vm = 0; vm < MAX_VMS; vm++) {
		/* With no APIC in the kernel there is no APICv, on any host. */
		assert_true(seen[vm].values[MEASURE_APICV_OFF_NS] == seen[vm].values[MEASURE_COUNTED_NS]);
		assert_true(seen[vm].values[MEASURE_APICV_ABSENT_NS] +
				    seen[vm].values[MEASURE_APICV_DISABLED_NS] ==
			    seen[vm].values[MEASURE_COUNTED_NS]);
		close(vm_fds[vm]);
		for (int id = 0; vm && id < 3; id++)
			close(vcpus[id][vm].fd);
	}
	assert_int_equal(collect(), 0);
}

static void set_memory(int vm_fd, unsigned slot, uint64_t size_bytes, bool is_logged)
{
	const struct kvm_userspace_memory_region region = {
		.slot = slot,
		.flags = is_logged ? KVM_MEM_LOG_DIRTY_PAGES : 0,
		.guest_phys_addr = (slot + 1ull) << 32,
		.memory_size = size_bytes,
		.userspace_addr = (slot + 1ull) << 32, /* which is never touched */
	};

	assert_int_equal(ioctl(vm_fd, KVM_SET_USER_MEMORY_REGION, &region), 0);
}

static void logging_counts_for_ram_and_not_for_a_display(void **state)
{
	int vm_fd = ioctl(kvm_fd, KVM_CREATE_VM, 0);
	struct vcpu vcpu = new_vcpu(vm_fd, 0);

	for (unsigned slot = 0; slot < 8; slot++)
		set_memory(vm_fd, slot, MIB, false);
	set_memory(vm_fd, 8, 16 * MIB, true);
	watch(1, &vcpu);
	/* Each change makes KVM use its other tree of slots. */
	for (int change = 0; change < 5; change++) {
		bool is_logged = change % 2;

		set_memory(vm_fd, 9, 64 * MIB, is_logged);
		if (change == 2)
			set_memory(vm_fd, 10, MIB, false);
		assert_int_equal(collect(), 1);
		assert_true(seen[1].measured & MEASURE_BIT(MEASURE_DIRTY_LOGGING_NS));
		assert_true(seen[1].values[MEASURE_DIRTY_LOGGING_NS] ==
			    (is_logged ? seen[1].values[MEASURE_COUNTED_NS] : 0));
	}
	close(vm_fd);
	close(vcpu.fd);
}

/* Its thread lives on, so nothing tells the agent. */
static void a_destroyed_vm_gives_nothing(void **state)
{
	for (int round = 0; round < 5; round++) {
		struct vcpu vcpu = new_vm();

		watch(1, &vcpu);
		assert_int_equal(collect(), 1);
		close(vcpu.fd);
		assert_int_equal(collect(), 0);
		watch(1, &vcpu);
		assert_int_equal(collect(), 0);
	}
}

static void a_vcpu_that_another_thread_has_taken_is_forgotten(void **state)
{
	struct vcpu vcpu = new_vm();
	pthread_t thread;

	watch(1, &vcpu);
	pthread_create(&thread, NULL, run_once, &vcpu);
	pthread_join(thread, NULL);
	assert_int_equal(collect(), 0);
	close(vcpu.fd);
}

static void an_address_that_is_no_vcpu_gives_nothing(void **state)
{
	struct vcpu vcpu = new_vm();

	for (uint64_t offset = 8; offset < 8192; offset += 8) {
		kvm_counters_watch(counters, 1, vcpu.tid, vcpu.address + offset);
		kvm_counters_watch(counters, 1, vcpu.tid, offset);
	}
	assert_int_equal(collect(), 0);
	close(vcpu.fd);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)
	const struct CMUnitTest tests[] = {
		TEST(each_quantum_covers_the_time_since_the_last),
		TEST(every_vm_is_visited_once_however_its_vcpus_come),
		TEST(logging_counts_for_ram_and_not_for_a_display),
		TEST(a_destroyed_vm_gives_nothing),
		TEST(a_vcpu_that_another_thread_has_taken_is_forgotten),
		TEST(an_address_that_is_no_vcpu_gives_nothing),
	};
	int ret;

	kernel_types_load(&types, "/sys");
	kvm_fd = open("/dev/kvm", O_RDWR);
	if (kvm_fd < 0 || kernel_field(types.kvm, "kvm_memslots", "gfn_tree") < 0 || !spy_on_addresses())
		ret = skipped_for_lack_of("root, and KVM with BTF on x86 from Linux 5.17 on");
	else
		ret = cmocka_run_group_tests(tests, NULL, NULL);
	kernel_types_release(&types);
	return ret;
}
