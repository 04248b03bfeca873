/*
 * bpf_paths: the size of the programs that make one sample of each path, and the time that they take beyond
 * reading the clock twice. They are run by system call, so this works where kvm_exit never fires.
 */
#include <bpf/btf.h>
#include <stdio.h>
#include <string.h>

#include "agent/engines/bpf/capacity.h"
#include "agent/engines/bpf/pool.h"
#include "common/base/times.h"
#include "tests/tools/bpf_rig.h"

#define ROUNDS 300
#define SAMPLES_PER_ROUND 500

struct path {
	const char *name;
	uint64_t arguments[3]; /* of `begin` */
	enum event_kind kind;
	enum hook begin, end;
	bool by_helpers; /* as where the kernel has no direct reads */

	int begin_fd, end_fd;
	struct loader *loader;
	struct pool *pool;
	uint64_t best_ns;
};

/* A task stands in for a vCPU, and its stack for the VMCB: the reads must succeed to take their real time. */
static uint64_t own_task_address(void)
{
	const struct bpf_insn code[] = {
		LOAD_FIRST_ARGUMENT(BPF_REG_6),
		CALL(get_current_task),
		{ BPF_ALU64 | BPF_RSH | BPF_X, BPF_REG_0, BPF_REG_6 },
		RETURN,
	};
	int fd = load_program(code, ARRAY_SIZE(code));

	return (uint64_t)FIRE(fd, 32) << 32 | FIRE(fd, 0);
}

static unsigned stack_offset(const struct btf *btf)
{
	const struct btf_type *task =
		btf__type_by_id(btf, btf__find_by_name_kind(btf, "task_struct", BTF_KIND_STRUCT));

	for (int i = 0; i < btf_vlen(task); i++)
		if (!strcmp(btf__name_by_offset(btf, btf_members(task)[i].name_off), "stack"))
			return btf_member_bit_offset(task, i) / 8;
	errx(1, "tasks have no stack");
}

static void load_path(struct path *path, const struct btf *btf)
{
	const struct capacity capacity = capacity_for(1, false);
	struct settings found = offsets_of_this_kernel(), settings = { .events = 1u << path->kind };
	struct error error;

	if (path->arguments[1] == ISA_VMX)
		settings.vmx_reason_offset = sizeof(uint64_t);
	else
		settings.vmcb_offset = stack_offset(btf);
	if (!path->by_helpers)
		settings.direct = found.direct;
	if (loader_new(&path->loader, &settings, &capacity, 1u << path->begin | 1u << path->end, &error) <
		    0 ||
	    pool_new(&path->pool, path->loader, &error) < 0)
		errx(1, "%s", error.message);
	path->begin_fd = loader_program_fd(path->loader, path->begin);
	path->end_fd = loader_program_fd(path->loader, path->end);
}

static void time_round(struct path *path)
{
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);

	for (int i = 0; i < SAMPLES_PER_ROUND; i++) {
		fire(path->begin_fd, path->arguments);
		FIRE(path->end_fd, 1);
	}
	uint64_t taken_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;

	if (!path->best_ns || taken_ns < path->best_ns)
		path->best_ns = taken_ns;
}

static struct bpf_prog_info info_of(int fd)
{
	struct bpf_prog_info info = { 0 };

	if (bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){ sizeof(info) }) < 0)
		err(1, "cannot ask about a BPF program");
	return info;
}

static void print_path(const struct path *path, const struct path *floor)
{
	struct bpf_prog_info begin = info_of(path->begin_fd), end = info_of(path->end_fd);

	printf("%-24s %5zu + %-5zu %6u + %-6u %9.0f ns\n", path->name,
	       begin.xlated_prog_len / sizeof(struct bpf_insn), end.xlated_prog_len / sizeof(struct bpf_insn),
	       begin.verified_insns, end.verified_insns,
	       ((double)path->best_ns - floor->best_ns) / SAMPLES_PER_ROUND);
}

int main(void)
{
	uint64_t task = own_task_address();
	struct path floor = { .begin_fd = load_clock_reader(false), .end_fd = load_clock_reader(true) };
	const enum hook given = PROGRAM_EXIT_X86_GIVEN, read = PROGRAM_EXIT_X86_READ, entry = PROGRAM_ENTRY;
	struct path paths[] = {
		{ "userspace", { 2 }, EVENT_USERSPACE, PROGRAM_USERSPACE_EXIT, PROGRAM_FPU },
		{ "vmexit, Intel", { task, ISA_VMX }, EVENT_VMEXIT, read, entry },
		{ "vmexit, AMD", { task, ISA_SVM }, EVENT_VMEXIT, read, entry },
		{ "vmexit, arm64", { CODE_ARM64_TRAP, 0x24 }, EVENT_VMEXIT, PROGRAM_EXIT_ARM64, entry },
		{ "  as on 6.1, Intel", { task, ISA_VMX }, EVENT_VMEXIT, read, entry, true },
		{ "  as on 6.1, AMD", { task, ISA_SVM }, EVENT_VMEXIT, read, entry, true },
		{ "  as on 5.10, x86", { 30, task, ISA_VMX }, EVENT_VMEXIT, given, entry, true },
	};
	struct btf *btf = btf__load_vmlinux_btf();

	if (!btf)
		err(1, "cannot read the kernel's BTF");
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		load_path(&paths[i], btf);
	btf__free(btf);
	for (int round = 0; round < ROUNDS; round++) {
		time_round(&floor);
		for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
			time_round(&paths[i]);
	}
	printf("%-24s %-13s %-15s %12s\n", "Path", "Instructions", "   Verified", "Above floor");
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		print_path(&paths[i], &floor);
		pool_free(paths[i].pool);
		loader_free(paths[i].loader);
	}
	return 0;
}
