/* loader.c: loads and attaches the embedded BPF programs. */
#include "agent/engines/bpf/loader.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdlib.h>
#include <string.h>

#include "agent/engines/bpf/capacity.h"

#define SMALL_MAPS_MB 4

extern const char programs_object[], programs_object_end[];

static const char *const program_names[PROGRAM_COUNT] = {
	[PROGRAM_THREAD_EXIT] = "kvmstat_end",	   [PROGRAM_THREAD_EXEC] = "kvmstat_exec",
	[PROGRAM_ENTRY] = "kvmstat_entry",	   [PROGRAM_FPU] = "kvmstat_fpu",
	[PROGRAM_IOPORT] = "kvmstat_ioport",	   [PROGRAM_MMIO] = "kvmstat_mmio",
	[PROGRAM_FAST_MMIO] = "kvmstat_bell",	   [PROGRAM_MSR] = "kvmstat_msr",
	[PROGRAM_USERSPACE_EXIT] = "kvmstat_user", [PROGRAM_EXIT_X86_GIVEN] = "kvmstat_exit3",
	[PROGRAM_EXIT_X86_READ] = "kvmstat_exit2", [PROGRAM_EXIT_ARM64] = "kvmstat_exitarm",
	[PROGRAM_WAKING] = "kvmstat_waking",	   [PROGRAM_SWITCH] = "kvmstat_switch",
};

struct loader {
	struct settings settings;
	struct capacity capacity;
	struct bpf_object *object;
	struct bpf_program *programs[PROGRAM_COUNT];
	struct bpf_link *links[PROGRAM_COUNT];
};

static int explain_refusal(const struct loader *loader, int code, const char *action, struct error *err)
{
	unsigned megabytes = capacity_bytes(&loader->capacity) / 1000000 + SMALL_MAPS_MB;

	if (code == -EPERM)
		return error_set(
			err, code,
			"cannot %s the BPF programs: permission denied; run as root, or with CAP_BPF and "
			"CAP_PERFMON (before Linux 5.11, also with %u MB of lockable memory)",
			action, megabytes);
	if (code == -ENOMEM)
		return error_set(
			err, code,
			"cannot %s the BPF programs: out of memory; their maps need %u MB; lower --max-vcpus",
			action, megabytes);
	/* -EAGAIN would tell the caller to wait for the kvm module. */
	return error_set(err, code == -EAGAIN ? -EBUSY : code,
			 "cannot %s the BPF programs: %s; they need Linux 5.8 or later without "
			 "lockdown=confidentiality, and KVMSTAT_BPF_DEBUG=1 shows the kernel's reasons",
			 action, strerror(-code));
}

static int fill_placeholders(struct bpf_program *program, const struct settings *settings)
{
	size_t count = bpf_program__insn_cnt(program);
	struct bpf_insn *code = xcalloc(count, sizeof(*code));

	memcpy(code, bpf_program__insns(program), count * sizeof(*code));
	for (struct bpf_insn *at = code; at < code + count; at++) {
		uint32_t offset = (uint32_t)at->imm - SETTING_PLACEHOLDER;
		uint32_t field_offset = -at->off - FIELD_PLACEHOLDER, value;

		if (BPF_CLASS(at->code) == BPF_LDX && field_offset < sizeof(*settings)) {
			memcpy(&value, (const char *)settings + field_offset, sizeof(value));
			at->off = value;
		} else if (at->code == (BPF_ALU64 | BPF_MOV | BPF_K) && offset < sizeof(*settings)) {
			memcpy(&at->imm, (const char *)settings + offset, sizeof(at->imm));
		} else if (at->code == (BPF_JMP | BPF_CALL) && at->imm == CAST_PLACEHOLDER &&
			   settings->direct.cast_function_id) {
			at->src_reg = BPF_PSEUDO_KFUNC_CALL;
			at->imm = settings->direct.cast_function_id;
		}
	}
	int ret = bpf_program__set_insns(program, code, count);

	free(code);
	return ret;
}

static int size_maps(struct bpf_object *object, const struct capacity *capacity)
{
	const struct {
		const char *name;
		unsigned entries;
	} sizes[] = {
		{ "slots", capacity->slots },
		{ "free_slots", capacity->slots },
		{ "vms", capacity->slots },
		{ "new_slots", 16 * capacity->slots }, /* libbpf rounds it up to a power of two */
		{ "cells", capacity->cells },
		{ "free_cells", capacity->cells },
		{ "cpus", MAX(libbpf_num_possible_cpus(), 1) },
	};
	int ret = 0;

	for (size_t i = 0; i < ARRAY_SIZE(sizes) && ret == 0; i++)
		ret = bpf_map__set_max_entries(bpf_object__find_map_by_name(object, sizes[i].name),
					       sizes[i].entries);
	return ret;
}

static int load(struct loader *loader, unsigned programs)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "kvmstat");

	loader->object =
		bpf_object__open_mem(programs_object, programs_object_end - programs_object, &options);
	if (!loader->object)
		return -errno;
	for (int i = 0; i < PROGRAM_COUNT; i++) {
		loader->programs[i] = bpf_object__find_program_by_name(loader->object, program_names[i]);
		bpf_program__set_autoload(loader->programs[i], programs >> i & 1);
		int ret = fill_placeholders(loader->programs[i], &loader->settings);

		if (ret < 0)
			return ret;
	}
	return size_maps(loader->object, &loader->capacity) ?: bpf_object__load(loader->object);
}

int loader_new(struct loader **out, const struct settings *settings, const struct capacity *capacity,
	       unsigned programs, struct error *err)
{
	struct loader *loader = xcalloc(1, sizeof(*loader));

	*loader = (struct loader){ *settings, *capacity };
	if (!getenv("KVMSTAT_BPF_DEBUG"))
		libbpf_set_print(NULL);
	int ret = load(loader, programs);

	/* A kernel may have direct reads and yet refuse them, as it does without its JIT compiler. */
	if (ret < 0 && settings->direct.cast_function_id) {
		loader->settings.direct = (struct direct_reads){ 0 };
		bpf_object__close(loader->object);
		ret = load(loader, programs);
	}
	if (ret < 0) {
		ret = explain_refusal(loader, ret, "load", err);
		loader_free(loader);
		return ret;
	}
	*out = loader;
	return 0;
}

void loader_free(struct loader *loader)
{
	if (!loader)
		return;
	for (int i = PROGRAM_COUNT; i-- > 0;)
		bpf_link__destroy(loader->links[i]);
	bpf_object__close(loader->object);
	free(loader);
}

const struct settings *loader_settings(const struct loader *loader)
{
	return &loader->settings;
}

const struct capacity *loader_capacity(const struct loader *loader)
{
	return &loader->capacity;
}

int loader_attach(struct loader *loader, enum hook program, struct error *err)
{
	loader->links[program] = bpf_program__attach(loader->programs[program]);
	if (loader->links[program])
		return 0;
	if (errno == ENOENT)
		return error_set(err, -ENOENT,
				 "this kernel has no tracepoint %s; it must be built with tracing",
				 strchr(bpf_program__section_name(loader->programs[program]), '/') + 1);
	return explain_refusal(loader, -errno, "attach", err);
}

int loader_program_fd(const struct loader *loader, enum hook program)
{
	return bpf_program__fd(loader->programs[program]);
}

int loader_map_fd(const struct loader *loader, const char *name)
{
	return bpf_object__find_map_fd_by_name(loader->object, name);
}

uint64_t loader_missed_events(const struct loader *loader)
{
	uint64_t missed = 0;

	for (int i = 0; i < PROGRAM_COUNT; i++) {
		struct bpf_prog_info info = { 0 };
		uint32_t size_bytes = sizeof(info);

		if (loader->links[i] &&
		    !bpf_obj_get_info_by_fd(loader_program_fd(loader, i), &info, &size_bytes))
			missed += info.recursion_misses;
	}
	return missed;
}
