/*
 * A tiny x86 KVM guest on which to stage the causes of slow exits.
 *
 *   victim [-name guest=NAME] [-t MILLISECONDS] KIND
 *
 *   busy       takes exits that the kernel handles, for ever
 *   nap        halts, and is woken every 5 ms
 *   paused     is busy, but early on its VMM pauses it for 40 ms and tells kvmclock, as QEMU does
 *   touch      writes to each page of 32 MiB, again and again
 *   swapped    does so after all of them have been moved to swap
 *   userfault  does so while a thread supplies the pages, after 2 ms each
 *   async      is the same with interrupts enabled, so that KVM halts the vCPU until its page is there
 *
 * It ends after that time, by default a second, or on SIGTERM.
 * Then it prints the nanoseconds that its vCPU has waited for a CPU, as the scheduler counts them.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <linux/kvm.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define MIB (1 << 20)
#define PAGE_BYTES 4096
#define GDT 0x1000
#define IDT 0x2000
#define CLOCK 0x3000
#define CODE 0x8000
#define HANDLER 0x8100
#define HEAP (2 * MIB)
#define HEAP_BYTES (32 * MIB)
#define APIC_SPURIOUS_VECTOR 0xf0
#define APIC_ENABLED 0x100
#define VECTOR 0x30
#define FLAG_INTERRUPTS 0x200
#define MSR_KVM_SYSTEM_TIME 0x4b564d01
#define CALL(fd, request, arg)                    \
	({                                        \
		int r_ = ioctl(fd, request, arg); \
		if (r_ < 0)                       \
			err(1, #request);         \
		r_;                               \
	})

/* start: xor %eax, %eax; cpuid; jmp start */
static const uint8_t busy[] = { 0x31, 0xc0, 0x0f, 0xa2, 0xeb, 0xfa };
/* start: hlt; jmp start */
static const uint8_t nap[] = { 0xf4, 0xeb, 0xfd };
/* mov %eax, 0xfee000b0 (the end of an interrupt); iret */
static const uint8_t handler[] = { 0xa3, 0xb0, 0, 0xe0, 0xfe, 0xcf };
/* start: mov $HEAP, %edi; page: incb (%edi); add $4096, %edi; cmp $END, %edi; jb page; jmp start */
static const uint8_t touch[] = { 0xbf, 0,    0,	   0x20, 0, 0xfe, 0x07, 0x81, 0xc7, 0,	  0x10, 0,
				 0,    0x81, 0xff, 0,	 0, 0x20, 2,	0x72, 0xf0, 0xeb, 0xe9 };

static const char *kind;
static uint8_t *ram;
static int vm, vcpu;
static struct kvm_run *run;
static volatile bool is_over;

static bool is(const char *name)
{
	return !strcmp(kind, name);
}

static void leave_guest(int signal)
{
	(void)signal;
	run->immediate_exit = 1;
}

/* From CPU 0. On the vCPU's own it would displace whoever has that, and be what the vCPU waits for. */
static void *wake_guest(void *unused)
{
	cpu_set_t first = { 0 };

	CPU_SET(0, &first);
	sched_setaffinity(0, sizeof(first), &first);
	for (;;) {
		usleep(5000);
		CALL(vm, KVM_SIGNAL_MSI, (&(struct kvm_msi){ .address_lo = 0xfee00000, .data = VECTOR }));
	}
	return unused;
}

static void *supply_pages(void *descriptor)
{
	static char page[PAGE_BYTES] __attribute__((aligned(PAGE_BYTES)));
	int fd = (intptr_t)descriptor;

	for (struct uffd_msg message; read(fd, &message, sizeof(message)) > 0;) {
		usleep(2000);
		ioctl(fd, UFFDIO_COPY,
		      &(struct uffdio_copy){ .dst = message.arg.pagefault.address & -PAGE_BYTES,
					     .src = (uintptr_t)page,
					     .len = PAGE_BYTES });
	}
	return NULL;
}

static void withhold_pages(void)
{
	struct uffdio_register heap = { .range = { (uintptr_t)ram + HEAP, HEAP_BYTES },
					.mode = UFFDIO_REGISTER_MODE_MISSING };
	intptr_t fd = syscall(SYS_userfaultfd, 0);
	pthread_t thread;

	CALL(fd, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API });
	CALL(fd, UFFDIO_REGISTER, &heap);
	pthread_create(&thread, NULL, supply_pages, (void *)fd);
}

/* Before the guest runs, since the kernel's reclaim may spare pages that are in use and take the VMM's. */
static void swap_pages_out(void)
{
	memset(ram + HEAP, 1, HEAP_BYTES);
	if (madvise(ram + HEAP, HEAP_BYTES, MADV_PAGEOUT))
		err(1, "MADV_PAGEOUT");
}

static void enable_kvmclock(void)
{
	union {
		struct kvm_msrs head;
		char room[sizeof(struct kvm_msrs) + sizeof(struct kvm_msr_entry)];
	} msrs = { .head.nmsrs = 1 };

	msrs.head.entries[0] = (struct kvm_msr_entry){ .index = MSR_KVM_SYSTEM_TIME, .data = CLOCK | 1 };
	CALL(vcpu, KVM_SET_MSRS, &msrs);
}

/* Flat protected mode, in which an interrupt does nothing but end a halt. */
static void set_up_vcpu(void)
{
	struct kvm_segment flat = {
		.limit = ~0u, .selector = 8, .type = 11, .present = 1, .s = 1, .db = 1, .g = 1
	};
	struct kvm_regs regs = { .rip = CODE,
				 .rsp = CODE,
				 .rflags = 2 | (is("async") || is("nap") ? FLAG_INTERRUPTS : 0) };
	struct kvm_lapic_state apic;
	struct kvm_sregs sregs;

	((uint64_t *)(ram + GDT))[1] = 0x00cf9b000000ffff;
	((uint64_t *)(ram + IDT))[VECTOR] = 0x00008e0000080000 | HANDLER;
	memcpy(ram + HANDLER, handler, sizeof(handler));
	CALL(vcpu, KVM_GET_SREGS, &sregs);
	sregs.cr0 = 0x11;
	sregs.gdt = (struct kvm_dtable){ .base = GDT, .limit = 0xff };
	sregs.idt = (struct kvm_dtable){ .base = IDT, .limit = 0x7ff };
	sregs.cs = flat;
	flat.selector = 16, flat.type = 3;
	sregs.ds = sregs.es = sregs.ss = flat;
	CALL(vcpu, KVM_SET_SREGS, &sregs);
	CALL(vcpu, KVM_SET_REGS, &regs);
	CALL(vcpu, KVM_GET_LAPIC, &apic);
	*(uint32_t *)(apic.regs + APIC_SPURIOUS_VECTOR) |= APIC_ENABLED;
	CALL(vcpu, KVM_SET_LAPIC, &apic);
}

static unsigned long long waited_ns(void)
{
	FILE *file = fopen("/proc/thread-self/schedstat", "r");
	char line[128], *rest;

	if (!file || !fgets(line, sizeof(line), file))
		err(1, "schedstat");
	fclose(file);
	strtoull(line, &rest, 10);
	return strtoull(rest, NULL, 10);
}

static long long read_clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static long long awake_ns(void)
{
	long long waited = waited_ns();

	return waited + read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

/* A timer runs from when it is set, and the emulator can stall before the thread has left its CPU. */
static void stay_asleep(long long sleep_ns)
{
	long long awake_before_ns = awake_ns(), start_ns = read_clock_ns(CLOCK_MONOTONIC), slept_ns = 0;

	while (slept_ns < sleep_ns) {
		/* A timer for a mere remainder might expire before the thread is asleep. */
		usleep((sleep_ns - slept_ns) / 1000 + 2000);
		slept_ns = read_clock_ns(CLOCK_MONOTONIC) - start_ns;
		slept_ns -= awake_ns() - awake_before_ns;
	}
}

static void *run_vcpu(void *unused)
{
	unsigned long long before_ns = waited_ns();

	pthread_setname_np(pthread_self(), "CPU 0/KVM");
	while (!is_over) {
		if (ioctl(vcpu, KVM_RUN, 0) == 0 || errno != EINTR)
			errx(1, "unexpected exit %u", run->exit_reason);
		run->immediate_exit = 0;
		if (is("paused") && !is_over) {
			CALL(vcpu, KVM_KVMCLOCK_CTRL, 0);
			stay_asleep(40000000);
		}
	}
	printf("%llu\n", waited_ns() - before_ns);
	return unused;
}

static void make_vm(void)
{
	int kvm = open("/dev/kvm", O_RDWR);

	if (kvm < 0)
		err(1, "/dev/kvm");
	vm = CALL(kvm, KVM_CREATE_VM, 0);
	CALL(vm, KVM_CREATE_IRQCHIP, 0);
	ram = mmap(NULL, HEAP + HEAP_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	madvise(ram, HEAP + HEAP_BYTES, MADV_NOHUGEPAGE);
	struct kvm_userspace_memory_region region = { .memory_size = HEAP + HEAP_BYTES,
						      .userspace_addr = (uintptr_t)ram };

	CALL(vm, KVM_SET_USER_MEMORY_REGION, &region);
	vcpu = CALL(vm, KVM_CREATE_VCPU, 0);
	run = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, vcpu, 0);
	set_up_vcpu();
}

int main(int argc, char **argv)
{
	static const struct option options[] = { { "name", required_argument, NULL, 'N' }, { 0 } };
	long time_ms = 1000;
	sigset_t ending;
	pthread_t thread, waker;

	for (int flag; (flag = getopt_long_only(argc, argv, "t:", options, NULL)) != -1;) {
		if (flag == 't')
			time_ms = strtol(optarg, NULL, 0);
		else if (flag != 'N')
			return 2;
	}
	kind = optind < argc ? argv[optind] : "";
	sigemptyset(&ending);
	sigaddset(&ending, SIGTERM);
	sigprocmask(SIG_BLOCK, &ending, NULL);
	make_vm();
	if (is("busy") || is("paused"))
		memcpy(ram + CODE, busy, sizeof(busy));
	else if (is("nap"))
		memcpy(ram + CODE, nap, sizeof(nap));
	else if (is("touch") || is("swapped") || is("userfault") || is("async"))
		memcpy(ram + CODE, touch, sizeof(touch));
	else
		errx(2, "usage: victim [-name guest=NAME] [-t MS] "
			"busy|nap|paused|touch|swapped|userfault|async");
	if (is("swapped"))
		swap_pages_out();
	if (is("userfault") || is("async"))
		withhold_pages();
	if (is("nap"))
		pthread_create(&waker, NULL, wake_guest, NULL);
	if (is("paused"))
		enable_kvmclock();

	signal(SIGUSR1, leave_guest);
	pthread_create(&thread, NULL, run_vcpu, NULL);
	if (is("paused")) {
		usleep(500000);
		pthread_kill(thread, SIGUSR1);
	}
	/* A stop and its end interrupt this too. */
	while (sigtimedwait(&ending, NULL, &(struct timespec){ time_ms / 1000, time_ms % 1000 * 1000000 }) <
		       0 &&
	       errno == EINTR)
		;
	is_over = true;
	pthread_kill(thread, SIGUSR1);
	pthread_join(thread, NULL);
	return 0;
}
