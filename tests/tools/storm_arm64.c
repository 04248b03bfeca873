/*
 * A tiny arm64 KVM guest that takes a known number of exits.
 *
 *   storm [-name guest=NAME] [-k mmio|hvc] [-n EXITS] [-c VCPUS] [-s SLEEP_US]
 *
 * Each vCPU takes EXITS exits of that kind, then reads an address, which ends it and is never re-entered.
 * -s makes the VMM sleep that long on each mmio exit.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <linux/kvm.h>
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#ifndef __aarch64__
int main(void)
{
	errx(2, "this guest is for arm64; tests/lab/arm64-kvm builds and runs it");
}
#else
#define MAX_VCPUS 8
#define RAM_BYTES 0x100000
#define STORE 0xb9000263 /* str w3, [x19] */
#define HVC 0xd4000002	 /* hvc #0 */
#define KVM(fd, request, arg) checked(ioctl(fd, request, arg), #request)

/* The exit; subs x20, x20, #1; b.ne start; ldr w3, [x19]. A hypercall overwrites the low registers. */
static uint32_t code[] = { STORE, 0xf1000694, 0x54ffffc1, 0xb9400263 };
static int kvm, vcpu_fds[MAX_VCPUS];
static unsigned sleep_us;

static int checked(int result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static void set_register(int fd, unsigned number, uint64_t value)
{
	uint64_t id = KVM_REG_ARM64 | KVM_REG_SIZE_U64 | KVM_REG_ARM_CORE | KVM_REG_ARM_CORE_REG(regs.regs);

	KVM(fd, KVM_SET_ONE_REG, (&(struct kvm_one_reg){ id + number * 2, (uintptr_t)&value }));
}

/* It starts at address 0, with the address just past the RAM in x19. */
static int make_vcpu(int vm, long id, uint64_t exits)
{
	int fd = KVM(vm, KVM_CREATE_VCPU, id);
	struct kvm_vcpu_init init;

	KVM(vm, KVM_ARM_PREFERRED_TARGET, &init);
	KVM(fd, KVM_ARM_VCPU_INIT, &init);
	set_register(fd, 19, RAM_BYTES);
	set_register(fd, 20, exits);
	return fd;
}

static void *run_vcpu(void *fd_pointer)
{
	int fd = *(int *)fd_pointer;
	struct kvm_run *run = mmap(0, KVM(kvm, KVM_GET_VCPU_MMAP_SIZE, 0), PROT_READ, MAP_SHARED, fd, 0);
	char name[16];

	snprintf(name, sizeof(name), "CPU %d/KVM", (char)((int *)fd_pointer - vcpu_fds));
	prctl(PR_SET_NAME, name);
	for (;;) {
		if (ioctl(fd, KVM_RUN, 0) < 0) {
			if (errno != EINTR)
				err(1, "KVM_RUN");
		} else if (run->exit_reason != KVM_EXIT_MMIO) {
			errx(1, "unexpected exit %u", run->exit_reason);
		} else if (!run->mmio.is_write) {
			return NULL;
		} else if (sleep_us) {
			usleep(sleep_us);
		}
	}
}

int main(int argc, char **argv)
{
	static const struct option options[] = { { "name", required_argument, NULL, 'N' }, { 0 } };
	pthread_t threads[MAX_VCPUS];
	long vcpus = 1, exits = 1000;

	for (int flag; (flag = getopt_long_only(argc, argv, "k:n:c:s:", options, NULL)) != -1;) {
		if (flag == 'k')
			code[0] = strcmp(optarg, "hvc") ? STORE : HVC;
		else if (flag == 'n')
			exits = atol(optarg);
		else if (flag == 'c')
			vcpus = atol(optarg);
		else if (flag == 's')
			sleep_us = atol(optarg);
		else if (flag != 'N')
			return 2;
	}
	if (exits < 1 || vcpus < 1 || vcpus > MAX_VCPUS)
		errx(2, "usage: storm [-name guest=NAME] [-k mmio|hvc] [-n EXITS] [-c VCPUS] [-s SLEEP_US]");

	kvm = checked(open("/dev/kvm", O_RDWR), "/dev/kvm");
	int vm = KVM(kvm, KVM_CREATE_VM, 0);
	void *ram = mmap(0, RAM_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct kvm_userspace_memory_region region = { .memory_size = RAM_BYTES,
						      .userspace_addr = (uintptr_t)ram };

	memcpy(ram, code, sizeof(code));
	KVM(vm, KVM_SET_USER_MEMORY_REGION, &region);
	for (long i = 0; i < vcpus; i++)
		vcpu_fds[i] = make_vcpu(vm, i, exits);
	for (long i = 0; i < vcpus; i++)
		pthread_create(&threads[i], NULL, run_vcpu, &vcpu_fds[i]);
	for (long i = 0; i < vcpus; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
#endif
