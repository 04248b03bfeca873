/*
 * bpf_machine.h: runs a loaded BPF program in user space, as the verifier left it, to count the instructions
 * on one path. Its array maps are private zeroed copies. It knows only what the short paths use.
 */
#pragma once

#include <bpf/bpf.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/util.h"

#define MACHINE_MAPS 16
/* In `off`: the verifier's own instruction, with which it finds the current task. */
#define MOVE_PER_CPU (-1)

struct machine {
	uint64_t now_ns, pid_tgid;
	const void *task;
	size_t array_header_bytes; /* from the start of an array map to its first value */
	struct machine_map {
		struct bpf_map_info info;
		char *values;
	} maps[MACHINE_MAPS];
	unsigned instructions, calls; /* so far */
};

static inline char *machine_values(struct machine *machine, uint32_t map_id)
{
	struct machine_map *map = machine->maps;

	while (map->values && map->info.id != map_id)
		map++;
	if (!map->values) {
		if (bpf_obj_get_info_by_fd(bpf_map_get_fd_by_id(map_id), &map->info,
					   &(uint32_t){ sizeof(map->info) }) < 0)
			err(1, "cannot ask about a BPF map");
		map->values = xcalloc(map->info.max_entries, map->info.value_size);
	}
	return map->values;
}

static inline uint64_t kernel_symbol(const char *name)
{
	FILE *file = fopen("/proc/kallsyms", "r");
	uint64_t address = 0;
	char line[512], *rest;

	while (file && !address && fgets(line, sizeof(line), file)) {
		uint64_t value = strtoull(line, &rest, 16);

		rest[strcspn(rest, "\t\n")] = '\0';
		address = strcmp(rest + 3, name) ? 0 : value;
	}
	if (!address)
		errx(1, "/proc/kallsyms does not tell where %s is", name);
	fclose(file);
	return address;
}

static inline void machine_call(struct machine *machine, const struct bpf_insn *at, uint64_t *r)
{
	enum { BASE, CLOCK, IDS, TASK, READ };
	static const char *const names[] = { "__bpf_call_base", "bpf_ktime_get_ns",
					     "bpf_get_current_pid_tgid", "bpf_get_current_task_btf",
					     "bpf_probe_read_kernel" };
	static uint64_t addresses[ARRAY_SIZE(names)];

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		addresses[i] = addresses[i] ?: kernel_symbol(names[i]);
	uint64_t target = addresses[BASE] + at->imm;

	machine->calls += target != addresses[TASK]; /* which the JIT compiler turns into a load */
	if (target == addresses[CLOCK])
		r[0] = machine->now_ns;
	else if (target == addresses[IDS])
		r[0] = machine->pid_tgid;
	else if (target == addresses[TASK])
		r[0] = (uintptr_t)machine->task;
	else if (target == addresses[READ] && !at->src_reg)
		r[0] = !memcpy((void *)r[1], (const void *)r[3], (uint32_t)r[2]);
	else
		errx(1, "the program has left its short path");
}

static inline uint64_t machine_compute(const struct bpf_insn *at, uint64_t a, uint64_t b)
{
	bool is_wide = BPF_CLASS(at->code) == BPF_ALU64;

	if (BPF_OP(at->code) == BPF_DIV || BPF_OP(at->code) == BPF_MOD || BPF_OP(at->code) == BPF_END)
		errx(1, "the machine cannot divide or swap bytes");
	if (!is_wide)
		a = (uint32_t)a, b = (uint32_t)b;
	unsigned shift = b & (is_wide ? 63 : 31);
	const uint64_t results[16] = {
		[BPF_ADD >> 4] = a + b,	     [BPF_SUB >> 4] = a - b,
		[BPF_MUL >> 4] = a * b,	     [BPF_OR >> 4] = a | b,
		[BPF_AND >> 4] = a & b,	     [BPF_LSH >> 4] = a << shift,
		[BPF_RSH >> 4] = a >> shift, [BPF_XOR >> 4] = a ^ b,
		[BPF_MOV >> 4] = b,	     [BPF_ARSH >> 4] = (is_wide ? (int64_t)a : (int32_t)a) >> shift,
		[BPF_NEG >> 4] = -a,
	};

	return is_wide ? results[at->code >> 4] : (uint32_t)results[at->code >> 4];
}

static inline bool machine_jumps(const struct bpf_insn *at, uint64_t a, uint64_t b)
{
	int64_t x = a, y = b;

	if (BPF_CLASS(at->code) == BPF_JMP32)
		x = (int32_t)a, y = (int32_t)b, a = (uint32_t)a, b = (uint32_t)b;
	const bool results[16] = {
		[BPF_JA >> 4] = true,	 [BPF_JEQ >> 4] = a == b,  [BPF_JNE >> 4] = a != b,
		[BPF_JGT >> 4] = a > b,	 [BPF_JGE >> 4] = a >= b,  [BPF_JLT >> 4] = (a < b),
		[BPF_JLE >> 4] = a <= b, [BPF_JSGT >> 4] = x > y,  [BPF_JSGE >> 4] = x >= y,
		[BPF_JSLT >> 4] = x < y, [BPF_JSLE >> 4] = x <= y, [BPF_JSET >> 4] = a & b,
	};

	return results[at->code >> 4];
}

static inline uint64_t machine_constant(struct machine *machine, const struct bpf_insn *at)
{
	if (at->src_reg == BPF_PSEUDO_MAP_FD)
		return (uintptr_t)machine_values(machine, at->imm) - machine->array_header_bytes;
	if (at->src_reg == BPF_PSEUDO_MAP_VALUE)
		return (uintptr_t)machine_values(machine, at->imm) + at[1].imm;
	return (uint64_t)(uint32_t)at[1].imm << 32 | (uint32_t)at->imm;
}

static inline void machine_run(struct machine *machine, int program_fd, const uint64_t *arguments)
{
	static const size_t widths[] = {
		[BPF_W >> 3] = 4, [BPF_H >> 3] = 2, [BPF_B >> 3] = 1, [BPF_DW >> 3] = 8
	};
	static struct bpf_insn code[16384];
	struct bpf_prog_info info = { .xlated_prog_len = sizeof(code), .xlated_prog_insns = (uintptr_t)code };
	uint64_t stack[64],
		r[16] = { [1] = (uintptr_t)arguments, [10] = (uintptr_t)(stack + ARRAY_SIZE(stack)) };

	if (bpf_obj_get_info_by_fd(program_fd, &info, &(uint32_t){ sizeof(info) }) < 0 ||
	    !info.xlated_prog_insns)
		err(1, "cannot read a BPF program");
	for (const struct bpf_insn *at = code; machine->instructions++, at->code != (BPF_JMP | BPF_EXIT);
	     at++) {
		uint64_t *to = &r[at->dst_reg], from = r[at->src_reg], constant = at->imm;
		uint64_t operand = BPF_SRC(at->code) == BPF_X ? from : constant;
		size_t width = widths[BPF_SIZE(at->code) >> 3];
		unsigned class = BPF_CLASS(at->code);

		if (class == BPF_LD) {
			*to = machine_constant(machine, at++);
		} else if (class == BPF_LDX) {
			*to = 0;
			memcpy(to, (const char *)from + at->off, width);
		} else if (class == BPF_ST || class == BPF_STX) {
			memcpy((char *)*to + at->off, class == BPF_ST ? &constant : &from, width);
		} else if (class == BPF_ALU || class == BPF_ALU64) {
			*to = at->off == MOVE_PER_CPU ? (uintptr_t)&machine->task
						      : machine_compute(at, *to, operand);
		} else if (at->code == (BPF_JMP | BPF_CALL)) {
			machine_call(machine, at, r);
		} else if (machine_jumps(at, *to, operand)) {
			at += at->off;
		}
	}
}
