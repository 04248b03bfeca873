/*
 * kernel_types.h: where the running kernel keeps the fields of its structs, read from its BTF files.
 *
 * CO-RE would do the same, but libbpf needs CAP_SYS_ADMIN to apply it to the types of a module, and an object
 * that uses it does not load at all on a kernel without BTF.
 */
#pragma once

#include "common/base/util.h"

#define FIELD_NOT_FOUND (-1)

struct btf;

/* It takes several megabytes, so keep it only while programs are loaded. */
struct kernel_types {
	struct btf *kernel; /* NULL without BTF */
	struct btf *kvm;    /* with the types of `vendor_module` too, if its BTF is there; else `kernel` */
	const char *vendor_module; /* "kvm_intel" or "kvm_amd" if that is loaded or built in; else NULL */
};

/* What cannot be read is left NULL. */
void kernel_types_load(struct kernel_types *types, const char *sysfs_dir);
void kernel_types_release(struct kernel_types *types);

/*
 * The offset in bytes of a field such as "stat.generic.blocking", or FIELD_NOT_FOUND, as it also is if `btf`
 * is NULL. Unnamed structs and unions are looked into, as C does.
 */
int kernel_field(const struct btf *btf, const char *struct_name, const char *path);
