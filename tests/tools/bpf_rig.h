/* bpf_rig.h: runs the engine's programs with arguments of our choice, and builds the smallest of programs. */
#pragma once

#include <bpf/bpf.h>
#include <err.h>

#include "agent/engines/bpf/loader.h"
#include "agent/engines/bpf/offsets.h"

static inline struct settings offsets_of_this_kernel(void)
{
	struct settings settings = { 0 };
	struct kernel_types types;
	struct error ignored;

	kernel_types_load(&types, "/sys");
	offsets_find(&settings, &types, &ignored);
	kernel_types_release(&types);
	return settings;
}

/* Runs a program as the calling thread, just as its tracepoint would. Yields what the program returns. */
#define FIRE(fd, ...) fire(fd, (uint64_t[3]){ __VA_ARGS__ })

static inline uint32_t fire(int fd, const uint64_t arguments[3])
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = 3 * sizeof(uint64_t));

	if (bpf_prog_test_run_opts(fd, &run) < 0)
		err(1, "cannot run a BPF program");
	return run.retval;
}

#define LOAD_FIRST_ARGUMENT(reg) ((struct bpf_insn){ BPF_LDX | BPF_MEM | BPF_DW, reg, BPF_REG_1 })
#define CALL(helper) ((struct bpf_insn){ BPF_JMP | BPF_CALL, .imm = BPF_FUNC_##helper })
#define RETURN ((struct bpf_insn){ BPF_JMP | BPF_EXIT })

static inline int load_program(const struct bpf_insn *code, size_t count)
{
	int fd = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, "kvmstat_test", "Dual MIT/GPL", code, count,
			       NULL);

	if (fd < 0)
		err(1, "cannot load a BPF program");
	return fd;
}

/* The least that can time anything: it reads the clock, unless told to heed a first argument of 0. */
static inline int load_clock_reader(bool heed_argument)
{
	const struct bpf_insn code[] = {
		LOAD_FIRST_ARGUMENT(BPF_REG_0),
		{ BPF_JMP | BPF_JEQ | BPF_K, BPF_REG_0, .off = 1 },
		CALL(ktime_get_ns),
		RETURN,
	};

	return heed_argument ? load_program(code, 4) : load_program(code + 2, 2);
}
