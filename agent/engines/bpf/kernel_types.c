/* kernel_types.c: loads the BTF of the kernel and of KVM's modules, and finds fields in it. */
#include "agent/engines/bpf/kernel_types.h"

#include <bpf/btf.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int member_offset(const struct btf *btf, int type_id, const char *path)
{
	const struct btf_type *type =
		type_id > 0 ? btf__type_by_id(btf, btf__resolve_type(btf, type_id)) : NULL;
	size_t length = strcspn(path, ".");

	for (int i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
		const struct btf_member *member = &btf_members(type)[i];
		const char *name = btf__name_by_offset(btf, member->name_off);
		int inner = FIELD_NOT_FOUND;

		if (!member->name_off)
			inner = member_offset(btf, member->type, path);
		else if (!strncmp(name, path, length) && !name[length])
			inner = path[length] ? member_offset(btf, member->type, path + length + 1) : 0;
		if (inner != FIELD_NOT_FOUND)
			return btf_member_bit_offset(type, i) / 8 + inner;
	}
	return FIELD_NOT_FOUND;
}

int kernel_field(const struct btf *btf, const char *struct_name, const char *path)
{
	if (!btf)
		return FIELD_NOT_FOUND;
	return member_offset(btf, btf__find_by_name_kind(btf, struct_name, BTF_KIND_STRUCT), path);
}

void kernel_types_load(struct kernel_types *types, const char *sysfs_dir)
{
	static const char *const vendor_modules[] = { "kvm_intel", "kvm_amd" };
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/kernel/btf/vmlinux", sysfs_dir);
	*types = (struct kernel_types){ .kernel = btf__parse_raw(path) };
	types->kvm = types->kernel;
	for (size_t i = 0; i < ARRAY_SIZE(vendor_modules) && types->kvm == types->kernel; i++) {
		snprintf(path, sizeof(path), "%s/module/%s", sysfs_dir, vendor_modules[i]);
		if (access(path, F_OK) < 0)
			continue;
		types->vendor_module = vendor_modules[i];
		/* A module that is built in has no file of its own. */
		snprintf(path, sizeof(path), "%s/kernel/btf/%s", sysfs_dir, vendor_modules[i]);
		if (types->kernel)
			types->kvm = btf__parse_raw_split(path, types->kernel) ?: types->kernel;
	}
}

void kernel_types_release(struct kernel_types *types)
{
	if (types->kvm != types->kernel)
		btf__free(types->kvm);
	btf__free(types->kernel);
	*types = (struct kernel_types){ 0 };
}
