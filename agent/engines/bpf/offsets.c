/* offsets.c: reads the offsets of fields from the running kernel's BTF. */
#include "agent/engines/bpf/offsets.h"

#include <bpf/btf.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define NOT_FOUND (-1)

/* In bytes. Unnamed structs and unions are looked into, as C does; randomized layouts add such. */
static int member_offset(const struct btf *btf, int type_id, const char *name)
{
	const struct btf_type *type =
		type_id > 0 ? btf__type_by_id(btf, btf__resolve_type(btf, type_id)) : NULL;

	for (int i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
		const struct btf_member *member = &btf_members(type)[i];
		int inner = NOT_FOUND;

		if (!member->name_off)
			inner = member_offset(btf, member->type, name);
		else if (!strcmp(btf__name_by_offset(btf, member->name_off), name))
			inner = 0;
		if (inner != NOT_FOUND)
			return btf_member_bit_offset(type, i) / 8 + inner;
	}
	return NOT_FOUND;
}

static int field(const struct btf *btf, const char *struct_name, const char *name)
{
	return member_offset(btf, btf__find_by_name_kind(btf, struct_name, BTF_KIND_STRUCT), name);
}

static int sum(int outer, int inner)
{
	return outer == NOT_FOUND || inner == NOT_FOUND ? NOT_FOUND : outer + inner;
}

static bool find_vmx(struct settings *settings, const struct btf *btf)
{
	int reason = field(btf, "vcpu_vmx", "exit_reason");

	/* Kernels with TDX keep the reason in `vt`, which VMX and TDX vCPUs have at the same offset. */
	if (reason == NOT_FOUND)
		reason = sum(field(btf, "vcpu_vmx", "vt"), field(btf, "vcpu_vt", "exit_reason"));
	if (reason == NOT_FOUND || field(btf, "vcpu_vmx", "vcpu") != 0)
		return false;
	settings->vmx_reason_offset = reason;
	return true;
}

static bool find_svm(struct settings *settings, const struct btf *btf)
{
	int vmcb = field(btf, "vcpu_svm", "vmcb");
	int code = sum(field(btf, "vmcb", "control"), field(btf, "vmcb_control_area", "exit_code"));

	if (vmcb == NOT_FOUND || code == NOT_FOUND || field(btf, "vcpu_svm", "vcpu") != 0)
		return false;
	settings->vmcb_offset = vmcb;
	settings->svm_code_offset = code;
	return true;
}

static const struct vendor {
	const char *module;
	bool (*find)(struct settings *settings, const struct btf *btf);
} vendors[] = { { "kvm_intel", find_vmx }, { "kvm_amd", find_svm } };

static bool find_in_module(struct settings *settings, const struct vendor *vendor, struct btf *kernel,
			   const char *path)
{
	/* A module that is built in has no file of its own. */
	struct btf *module = btf__parse_raw_split(path, kernel);
	const struct btf *btf = module ? module : kernel;
	bool found = vendor->find(settings, btf);

	if (found) {
		settings->vcpu_id_offset = MAX(field(btf, "kvm_vcpu", "vcpu_id"), 0);
		settings->vcpu_index_offset = MAX(field(btf, "kvm_vcpu", "vcpu_idx"), 0);
	}
	btf__free(module);
	return found;
}

static struct direct_reads find_direct_reads(const struct btf *kernel)
{
	int cast = btf__find_by_name_kind(kernel, "bpf_rdonly_cast", BTF_KIND_FUNC);
	int word = btf__find_by_name_kind(kernel, "atomic64_t", BTF_KIND_TYPEDEF);
	int tid = field(kernel, "task_struct", "pid"), pid = field(kernel, "task_struct", "tgid");

	if (cast <= 0 || word <= 0 || tid <= 0 || pid <= 0)
		return (struct direct_reads){ 0 };
	return (struct direct_reads){ cast, btf__resolve_type(kernel, word), tid, pid };
}

int offsets_find(struct settings *settings, const char *sysfs_dir, struct error *err)
{
	char path[PATH_MAX];
	int ret = 0;

	snprintf(path, sizeof(path), "%s/kernel/btf/vmlinux", sysfs_dir);
	struct btf *kernel = btf__parse_raw(path);

	if (kernel)
		settings->direct = find_direct_reads(kernel);
	for (const struct vendor *vendor = vendors; vendor < vendors + ARRAY_SIZE(vendors); vendor++) {
		snprintf(path, sizeof(path), "%s/module/%s", sysfs_dir, vendor->module);
		if (access(path, F_OK) < 0)
			continue;
		snprintf(path, sizeof(path), "%s/kernel/btf/%s", sysfs_dir, vendor->module);
		if (!kernel || !find_in_module(settings, vendor, kernel, path))
			ret = error_set(
				err, -EOPNOTSUPP,
				"cannot learn where %s keeps the exit reason from %s; BPF needs a kernel "
				"built with CONFIG_DEBUG_INFO_BTF_MODULES",
				vendor->module, path);
	}
	btf__free(kernel);
	return ret;
}
