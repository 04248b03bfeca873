/*
 * A tiny x86 KVM guest that takes a known number of exits, as fast as the host allows.
 *
 *   storm [-name guest=NAME] [-uuid ID] [-k KIND] [-n EXITS] [-c VCPUS] [-d DELAY_US] [-s SLEEP_US]
 *
 * KIND is pio, mmio, cpuid, timer, ipi, mix or compute.
 * Each vCPU takes EXITS exits of that kind, then one more (port 0xf4) that ends it and is never
 * re-entered. -d makes the VMM spend that long on each pio or mmio exit, and while it runs SIGUSR1
 * makes that five times longer, or short again: a real latency regression, and its end.
 * -s makes the VMM sleep that long on each instead, which gives vCPUs that are nearly idle.
 * `timer` is `pio` with a write to the TSC-deadline MSR before each, which Intel hosts handle on their fast
 * path. `mix` takes each exit in the list of that name below EXITS times, and needs a host that emulates
 * Hyper-V. `ipi` sends interrupts through the x2APIC. These three have one vCPU.
 * `compute` causes no exit and never ends.
 * Prints the wall time of one round trip in nanoseconds, averaged over the vCPUs.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <linux/kvm.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define MAX_VCPUS 64
#define RAM_BYTES 0x100000
#define CODE 0x8000
#define DROPPED_PAGE 0x10000
#define APIC_ON_AS_X2APIC 0xc00
#define CPUID_HYPERV_INTERFACE 0x40000001
#define MSR_TSC_DEADLINE 0x6e0
#define KVM(fd, request, arg)                     \
	({                                        \
		int r_ = ioctl(fd, request, arg); \
		if (r_ < 0)                       \
			err(1, #request);         \
		r_;                               \
	})

static const char mix[] = "\xe6\x10" /* write port 0x10, at which the VMM drops DROPPED_PAGE */
			  "\x89\x04\x25\x00\x00\x01\x00"	     /* write to that page */
			  "\x89\x07"				     /* write just past the RAM */
			  "\x66\xba\x08\x06\xed"		     /* read the PM timer */
			  "\xe6\x70"				     /* write the RTC's index */
			  "\x8b\x04\x25\xf0\x00\x30\x00"	     /* read the HPET's counter */
			  "\xb9\x20\x00\x00\x40\x0f\x32"	     /* read Hyper-V's reference time */
			  "\xb9\x1b\x00\x00\x00\x0f\x32"	     /* read the APIC's base */
			  "\x31\xc0\x31\xd2\xb5\x08\xb1\x38\x0f\x30" /* write 0 to the x2APIC's timer */
			  "\xb0\x20\xb2\x01\xb1\x30\x0f\x30" /* send an IPI to a vCPU that does not exist */
			  "\x31\xc0\x0f\xa2";		     /* cpuid */

/* To a vCPU that does not exist. */
static const char ipi[] = "\xb5\x08\xb1\x30\xb0\x20\xb2\x01\x0f\x30";

#define CODE_OF(text) text, sizeof(text) - 1
static const struct {
	const char *name, *code;
	size_t code_bytes;
	bool has_apic, has_x2apic;
} kinds[] = {
	{ "pio", CODE_OF("\xe6\x10\x90\x90"), false },	 /* out %al, $0x10 */
	{ "mmio", CODE_OF("\x89\x07\x90\x90"), false },	 /* mov %eax, (%rdi), just past the RAM */
	{ "cpuid", CODE_OF("\x31\xc0\x0f\xa2"), false }, /* xor %eax, %eax; cpuid */
	{ "timer", CODE_OF("\x0f\x30\xe6\x10"), true },	 /* wrmsr; out %al, $0x10 */
	{ "ipi", CODE_OF(ipi), true, true },
	{ "mix", CODE_OF(mix), true, true },
	{ "compute", CODE_OF("\xeb\xfe"), false }, /* jmp . */
};
#define KIND_COUNT (sizeof(kinds) / sizeof(kinds[0]))

static size_t kind;
static uint8_t *ram;
static int kvm, vm;
static uint64_t exits = 100000, delay_ns, sleep_us, elapsed_ns[MAX_VCPUS];
static _Atomic int slowed;

static void toggle_slowed(int signal)
{
	(void)signal;
	slowed = !slowed;
}

static uint64_t now_ns(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000ull + t.tv_nsec;
}

static void enter_long_mode(int fd)
{
	union {
		struct kvm_cpuid2 head;
		char room[sizeof(struct kvm_cpuid2) + 256 * sizeof(struct kvm_cpuid_entry2)];
	} cpuid = { .room = { 0 } };
	struct kvm_segment segment = {
		.limit = ~0u, .selector = 8, .type = 11, .present = 1, .s = 1, .l = 1, .g = 1
	};
	struct kvm_regs regs = {
		.rip = CODE, .rflags = 2, .rcx = MSR_TSC_DEADLINE, .rsi = exits, .rdi = RAM_BYTES
	};
	struct kvm_sregs sregs;

	cpuid.head.nent = 256;
	KVM(kvm, KVM_GET_SUPPORTED_CPUID, &cpuid);
	for (unsigned i = 0; kinds[kind].code == mix && i < cpuid.head.nent; i++)
		if (cpuid.head.entries[i].function == CPUID_HYPERV_INTERFACE)
			memcpy(&cpuid.head.entries[i].eax, "Hv#1", 4);
	KVM(fd, KVM_SET_CPUID2, &cpuid);
	KVM(fd, KVM_GET_SREGS, &sregs);
	sregs.cr0 = 0x80050033, sregs.cr3 = 0x1000, sregs.cr4 = 0x20, sregs.efer = 0x500;
	sregs.cs = segment;
	segment.selector = 16, segment.type = 3, segment.l = 0;
	sregs.ds = sregs.es = sregs.fs = sregs.gs = sregs.ss = segment;
	if (kinds[kind].has_x2apic)
		sregs.apic_base |= APIC_ON_AS_X2APIC;
	KVM(fd, KVM_SET_SREGS, &sregs);
	KVM(fd, KVM_SET_REGS, &regs);
}

static void *run_vcpu(void *arg)
{
	long id = (long)arg;
	int fd = KVM(vm, KVM_CREATE_VCPU, id);
	struct kvm_run *run =
		mmap(0, KVM(kvm, KVM_GET_VCPU_MMAP_SIZE, 0), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	char name[16];

	snprintf(name, sizeof(name), "CPU %d/KVM", (char)id);
	pthread_setname_np(pthread_self(), name);
	enter_long_mode(fd);
	for (uint64_t start_ns = now_ns();;) {
		if (ioctl(fd, KVM_RUN, 0) < 0) {
			if (errno == EINTR || errno == EAGAIN)
				continue;
			err(1, "KVM_RUN");
		}
		if (run->exit_reason == KVM_EXIT_IO && run->io.port == 0xf4) {
			elapsed_ns[id] = now_ns() - start_ns;
			return NULL;
		}
		if (run->exit_reason != KVM_EXIT_IO && run->exit_reason != KVM_EXIT_MMIO)
			errx(1, "unexpected exit %u", run->exit_reason);
		if (kinds[kind].code == mix && run->exit_reason == KVM_EXIT_IO && run->io.port == 0x10)
			madvise(ram + DROPPED_PAGE, 4096, MADV_DONTNEED);
		if (sleep_us)
			usleep(sleep_us);
		if (delay_ns)
			for (uint64_t until_ns = now_ns() + delay_ns * (slowed ? 5 : 1); now_ns() < until_ns;)
				;
	}
}

int main(int argc, char **argv)
{
	static const struct option options[] = { { "name", required_argument, NULL, 'N' },
						 { "uuid", required_argument, NULL, 'N' },
						 { 0 } };
	pthread_t threads[MAX_VCPUS];
	uint64_t total_ns = 0;
	long vcpus = 1;

	for (int flag; (flag = getopt_long_only(argc, argv, "k:n:c:d:s:", options, NULL)) != -1;) {
		if (flag == 'k')
			for (kind = 0; kind < KIND_COUNT && strcmp(optarg, kinds[kind].name);)
				kind++;
		else if (flag == 'n')
			exits = strtoull(optarg, NULL, 0);
		else if (flag == 'c')
			vcpus = strtol(optarg, NULL, 0);
		else if (flag == 'd')
			delay_ns = strtoull(optarg, NULL, 0) * 1000;
		else if (flag == 's')
			sleep_us = strtoull(optarg, NULL, 0);
		else if (flag != 'N')
			return 2;
	}
	if (kind == KIND_COUNT || !exits || vcpus < 1 || vcpus > MAX_VCPUS)
		errx(2, "usage: storm [-name guest=NAME] [-uuid ID] [-k KIND] [-n EXITS] "
			"[-c VCPUS] [-d DELAY_US] [-s SLEEP_US]");

	signal(SIGUSR1, toggle_slowed);
	if ((kvm = open("/dev/kvm", O_RDWR)) < 0)
		err(1, "/dev/kvm");
	vm = KVM(kvm, KVM_CREATE_VM, 0);
	if (kinds[kind].has_apic) {
		KVM(vm, KVM_CREATE_IRQCHIP, 0);
		vcpus = 1;
	}
	ram = mmap(0, RAM_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	/* If khugepaged took an interest, the guest would fault on its pages again. */
	madvise(ram, RAM_BYTES, MADV_NOHUGEPAGE);
	struct kvm_userspace_memory_region region = { .memory_size = RAM_BYTES,
						      .userspace_addr = (uintptr_t)ram };
	KVM(vm, KVM_SET_USER_MEMORY_REGION, &region);

	/* One 2 MiB page maps the RAM and the unbacked address after it. The next holds the HPET. */
	*(uint64_t *)(ram + 0x1000) = 0x2003;
	*(uint64_t *)(ram + 0x2000) = 0x3003;
	*(uint64_t *)(ram + 0x3000) = 0x83;
	*(uint64_t *)(ram + 0x3008) = 0xfec00083;
	/* dec %rsi; jnz start; out %al, $0xf4 */
	const uint8_t tail[] = { 0x48, 0xff, 0xce, 0x75, -(kinds[kind].code_bytes + 5), 0xe6, 0xf4 };

	memcpy(ram + CODE, kinds[kind].code, kinds[kind].code_bytes);
	memcpy(ram + CODE + kinds[kind].code_bytes, tail, sizeof(tail));

	for (long i = 0; i < vcpus; i++)
		pthread_create(&threads[i], NULL, run_vcpu, (void *)i);
	for (long i = 0; i < vcpus; i++) {
		pthread_join(threads[i], NULL);
		total_ns += elapsed_ns[i];
	}
	printf("%.0f\n", (double)total_ns / vcpus / exits);
	return 0;
}
