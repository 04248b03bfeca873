/* test_bpf_offsets.c: where exit reasons lie in made-up kernels, like those that the lab cannot boot. */
#include <bpf/btf.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/engines/bpf/offsets.h"
#include "tests/unit/unit.h"

#define INT 1 /* the first type of every made-up kernel */

struct member {
	const char *name;
	int type, offset_bytes;
};

#define ADD_STRUCT(btf, name, ...) add_struct(btf, name, (struct member[]){ __VA_ARGS__, { 0 } })

static char sysfs[32];
static struct btf *kernel;
static struct settings settings;
static struct error error;

static int add_struct(struct btf *btf, const char *name, const struct member *members)
{
	int id = btf__add_struct(btf, name, 8192);

	for (; members->type; members++)
		assert_int_equal(
			btf__add_field(btf, members->name, members->type, members->offset_bytes * 8, 0), 0);
	return id;
}

static void save(const struct btf *btf, const char *path)
{
	uint32_t size_bytes;
	const void *data = btf__raw_data(btf, &size_bytes);
	FILE *file = fopen(path, "w");

	assert_non_null(file);
	assert_int_equal(fwrite(data, size_bytes, 1, file), 1);
	fclose(file);
}

static int make_sysfs(void **state)
{
	strcpy(sysfs, "/tmp/kvmstat-sysfs-XXXXXX");
	settings = (struct settings){ 0 };
	kernel = btf__new_empty();
	btf__add_int(kernel, "int", 4, 0);
	ADD_STRUCT(kernel, "kvm_vcpu", { "cpu", INT, 0 }, { "vcpu_id", INT, 36 });
	return !mkdtemp(sysfs) || chdir(sysfs) || mkdir("module", 0700) || mkdir("kernel", 0700) ||
	       mkdir("kernel/btf", 0700);
}

static int remove_sysfs(void **state)
{
	btf__free(kernel);
	return remove_tree(sysfs);
}

static int find_with(const char *module_dir)
{
	struct kernel_types types;

	save(kernel, "kernel/btf/vmlinux");
	assert_int_equal(mkdir(module_dir, 0700), 0);
	kernel_types_load(&types, sysfs);
	int ret = offsets_find(&settings, &types, &error);

	kernel_types_release(&types);
	return ret;
}

static void intel_with_tdx_has_its_reason_in_a_common_part(void **state)
{
	struct btf *module = btf__new_empty_split(kernel);
	int common = ADD_STRUCT(module, "vcpu_vt", { "pi_desc", INT, 0 }, { "exit_reason", INT, 80 });

	ADD_STRUCT(module, "vcpu_vmx", { "vcpu", INT, 0 }, { "vt", common, 6000 });
	save(module, "kernel/btf/kvm_intel");
	btf__free(module);
	assert_int_equal(find_with("module/kvm_intel"), 0);
	assert_int_equal(settings.vmx_reason_offset, 6080);
	assert_int_equal(settings.vcpu_id_offset, 36);
	assert_int_equal(settings.direct.cast_function_id, 0);
}

static void a_built_in_module_may_keep_fields_in_an_unnamed_struct(void **state)
{
	int unnamed = ADD_STRUCT(kernel, NULL, { "vmcb", INT, 8 });
	int control = ADD_STRUCT(kernel, "vmcb_control_area", { "exit_code", INT, 112 });

	ADD_STRUCT(kernel, "vmcb", { "control", control, 0 });
	ADD_STRUCT(kernel, "vcpu_svm", { "vcpu", INT, 0 }, { NULL, unnamed, 5000 });
	assert_int_equal(find_with("module/kvm_amd"), 0);
	assert_int_equal(settings.vmcb_offset, 5008);
	assert_int_equal(settings.svm_code_offset, 112);
}

static void a_struct_that_does_not_start_with_the_vcpu_is_not_trusted(void **state)
{
	ADD_STRUCT(kernel, "vcpu_vmx", { "exit_reason", INT, 4 }, { "vcpu", INT, 64 });
	assert_int_equal(find_with("module/kvm_intel"), -EOPNOTSUPP);
	assert_int_equal(settings.vmx_reason_offset, 0);
}

static void a_module_without_btf_is_named_with_the_remedy(void **state)
{
	assert_int_equal(find_with("module/kvm_amd"), -EOPNOTSUPP);
	assert_contains(error.message, "kvm_amd");
	assert_contains(error.message, "CONFIG_DEBUG_INFO_BTF_MODULES");
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, make_sysfs, remove_sysfs)
	const struct CMUnitTest tests[] = {
		TEST(intel_with_tdx_has_its_reason_in_a_common_part),
		TEST(a_built_in_module_may_keep_fields_in_an_unnamed_struct),
		TEST(a_struct_that_does_not_start_with_the_vcpu_is_not_trusted),
		TEST(a_module_without_btf_is_named_with_the_remedy),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
