/*
 * bpf_steps: the instructions that the programs execute, and the helpers that they call, for one sample of
 * each short path with the default settings. The kernel verifies the programs, and bpf_machine.h runs them.
 */
#include "agent/engines/bpf/capacity.h"
#include "tests/tools/bpf_machine.h"
#include "tests/tools/bpf_rig.h"

#define TID 100
#define TAKES_NS 2000
#define KVM_EXIT_IO 2

/* Stands in for the structs of both vendors. */
static struct made_up_vcpu {
	uint64_t start, rcx, vmx_reason, vmx_qualification;
	const uint64_t *vmcb;
	uint64_t svm_start, svm_code, svm_info;
} vcpu;

static const struct path {
	const char *name;
	enum isa isa;
	uint32_t code;
	uint64_t access;
	bool has_trip;
} paths[] = {
	{ "Intel, no access", ISA_VMX, 1 },
	{ "Intel, MSR", ISA_VMX, 32, ACCESS(EVENT_MSR, CODE_ACCESS(0x6e0, 1)) },
	{ "Intel, port", ISA_VMX, 30, ACCESS(EVENT_IOPORT, CODE_ACCESS(0x10, 1)) },
	{ "Intel, port and trip", ISA_VMX, 30, ACCESS(EVENT_IOPORT, CODE_ACCESS(0x10, 1)), true },
	{ "AMD, no access", ISA_SVM, 0x60 },
	{ "AMD, MSR", ISA_SVM, 0x7c, ACCESS(EVENT_MSR, CODE_ACCESS(0x6e0, 0)) },
	{ "AMD, port", ISA_SVM, 0x7b, ACCESS(EVENT_IOPORT, CODE_ACCESS(0x10, 1)) },
	{ "AMD, port and trip", ISA_SVM, 0x7b, ACCESS(EVENT_IOPORT, CODE_ACCESS(0x10, 1)), true },
};

static struct loader *load(const struct path *path, const struct direct_reads *direct)
{
	struct settings settings = { .events = 1u << EVENT_VMEXIT | 1u << EVENT_WAKEUP,
				     .splits = true,
				     .rcx_offset = offsetof(struct made_up_vcpu, rcx),
				     .direct = *direct };
	const struct capacity capacity = capacity_for(1, false);
	struct loader *loader;
	struct error error;

	if (path->isa == ISA_VMX) {
		settings.vmx_reason_offset = offsetof(struct made_up_vcpu, vmx_reason);
		settings.vmx_qualification_offset = offsetof(struct made_up_vcpu, vmx_qualification);
	} else {
		settings.vmcb_offset = offsetof(struct made_up_vcpu, vmcb);
		settings.svm_code_offset = sizeof(vcpu.svm_start);
	}
	if (loader_new(&loader, &settings, &capacity,
		       1u << PROGRAM_EXIT_X86_READ | 1u << PROGRAM_ENTRY | 1u << PROGRAM_USERSPACE_EXIT |
			       1u << PROGRAM_FPU,
		       &error) < 0)
		errx(1, "%s", error.message);
	return loader;
}

static void *values_of(struct machine *machine, const struct loader *loader, const char *name)
{
	struct bpf_map_info info = { 0 };

	bpf_obj_get_info_by_fd(loader_map_fd(loader, name), &info, &(uint32_t){ sizeof(info) });
	return machine_values(machine, info.id);
}

/* Gives the thread its slot, and the path its cell, which it returns. */
static const struct pool_cell *stock(struct machine *machine, const struct loader *loader,
				     const struct path *path)
{
	struct control *control = values_of(machine, loader, ".bss");
	struct slot *slot = (struct slot *)values_of(machine, loader, "slots") + 1;
	struct pool_cell *cell = (struct pool_cell *)values_of(machine, loader, "cells") + 1;

	control->bank_switch = BANK_SWITCH(BANK_SWITCH_NEVER, 0);
	control->shortcuts[TID] = SHORTCUT(TID, TID, 1);
	slot->vcpu_plus_one = 1;
	for (size_t i = 0; i < CHAIN_COUNT; i++)
		slot->banks[0].chains[i] = 1;
	cell->key = path->access ? KEY(KIND_EXIT_BY_ACCESS, path->access, SHORT_RANGE)
				 : KEY(EVENT_VMEXIT, path->code, SHORT_RANGE);
	cell->exit_code = path->code;
	/* The usual sample is neither the shortest nor the longest so far. */
	cell->tally.max_ns = cell->tally.inverted_min_ns = ~0ull;
	return cell;
}

static void print_steps(const struct path *path, const struct direct_reads *direct, size_t array_header_bytes)
{
	static uint32_t task[8192];
	struct machine machine = { 1, (uint64_t)TID << 32 | TID, task, array_header_bytes };
	struct loader *loader = load(path, direct);
	const struct pool_cell *cell = stock(&machine, loader, path);

#define STEP(program, ...) \
	machine_run(&machine, loader_program_fd(loader, PROGRAM_##program), (uint64_t[3]){ __VA_ARGS__ })
	task[direct->tid_offset / sizeof(*task)] = task[direct->pid_offset / sizeof(*task)] = TID;
	vcpu = (struct made_up_vcpu){ 0, 0x6e0,	     path->code, 0x10 << 16, &vcpu.svm_start,
				      0, path->code, 0x10 << 16 };
	STEP(EXIT_X86_READ, (uintptr_t)&vcpu, path->isa);
	if (path->has_trip) {
		STEP(USERSPACE_EXIT, KVM_EXIT_IO, 0);
		machine.now_ns += TAKES_NS;
		STEP(FPU, 1);
	}
	machine.now_ns += TAKES_NS;
	STEP(ENTRY, (uintptr_t)&vcpu);
	if (cell->tally.count != 1)
		errx(1, "%s: the sample was not counted", path->name);
	printf(" %14u %6u", machine.instructions, machine.calls);
	for (size_t i = 0; i < MACHINE_MAPS; i++)
		free(machine.maps[i].values);
	loader_free(loader);
}

int main(void)
{
	const struct direct_reads direct = offsets_of_this_kernel().direct;
	struct kernel_types types;

	kernel_types_load(&types, "/sys");
	int array_header_bytes = kernel_field(types.kernel, "bpf_array", "value");

	kernel_types_release(&types);
	if (array_header_bytes == FIELD_NOT_FOUND)
		errx(1, "this needs the kernel's BTF");
	printf("%-22s %14s %6s %14s %6s\n", "Executed for one exit", "Instructions", "Calls", "As on 6.1",
	       "Calls");
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		printf("%-22s", paths[i].name);
		print_steps(&paths[i], &direct, array_header_bytes);
		print_steps(&paths[i], &(struct direct_reads){ 0 }, array_header_bytes);
		putchar('\n');
	}
	return 0;
}
