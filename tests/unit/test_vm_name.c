/* test_vm_name.c: names and ids from the command lines of real stacks, and of hostile tenants. */
#include "agent/proc/vm_name.h"
#include "common/base/text.h"
#include "tests/unit/unit.h"

#define UUID "0b7e6c1a-52d4-4f0e-9a35-7c1d2e3f4a5b"

/* The words of `line` are separated by bars. */
static void expect(const char *line, const char *name, const char *id)
{
	struct arena arena = { 0 };
	size_t length = strlen(line) + 1;
	char *words = arena_printf(&arena, "%s|", line);
	struct vm_name found;

	for (size_t i = 0; i < length; i++)
		words[i] = words[i] == '|' ? '\0' : words[i];
	found = vm_name_parse(words, length, "", &arena);
	assert_string_equal(found.name, name);
	assert_string_equal(found.id, id);
	arena_release(&arena);
}

static void libvirt_openstack_and_kubevirt_name_the_guest(void **state)
{
	expect("/usr/bin/qemu-system-x86_64|-name|guest=web-1,debug-threads=on|-S", "web-1", "");
	expect("qemu|-name|guest=foo=1,,bar=2,debug-threads=on", "foo=1,bar=2", "");
	expect("qemu|-name|guest=instance-00000001,debug-threads=on|-uuid|" UUID "|-smbios|type=1,uuid=x",
	       "instance-00000001", UUID);
	expect("/usr/libexec/qemu-kvm|-name|guest=default_testvm,debug-threads=on", "default_testvm", "");
}

static const char *namespace_of(const char *name, const char *last_word, const char *cgroups,
				struct arena *arena)
{
	char words[256];
	int length = snprintf(words, sizeof(words), "qemu%c-name%cguest=%s%c-smbios%c%s", 0, 0, name, 0, 0,
			      last_word);
	struct vm_name found = vm_name_parse(words, length, cgroups, arena);

	return labels_get(&found.labels, "namespace") ?: "none";
}

static void only_kubevirts_names_hold_a_namespace(void **state)
{
	const char *pod = "0::/kubepods.slice/kubepods-burstable.slice/x.scope\n";
	struct arena arena = { 0 };

	assert_string_equal(namespace_of("shop-1_web", "type=1", pod, &arena), "shop-1");
	assert_string_equal(namespace_of("shop_web", "type=1,manufacturer=KubeVirt", "", &arena), "shop");
	assert_string_equal(namespace_of("shop_web", "file=/var/run/kubevirt-private/x", "", &arena), "shop");
	assert_string_equal(namespace_of("shop_web", "type=1", "0::/machine.slice/x.scope\n", &arena),
			    "none");
	assert_string_equal(namespace_of("instance-00000001", "type=1", pod, &arena), "none");
	assert_string_equal(namespace_of("a_b_c", "type=1", pod, &arena), "none");
	assert_string_equal(namespace_of("_web", "type=1", pod, &arena), "none");
	arena_release(&arena);
}

static void proxmox_has_a_number_for_an_id_unless_there_is_a_uuid(void **state)
{
	expect("/usr/bin/kvm|-id|101|-name|web,debug-threads=on", "web", "101");
	expect("/usr/bin/kvm|-id|101|-name|vm101", "vm101", "101");
	expect("/usr/bin/kvm|-id|101|-name|web|-uuid|" UUID, "web", UUID);
	expect("/usr/bin/kvm|-id|101|-name|web|-smbios|type=1,uuid=0B7E6C1A-52D4-4F0E-9A35-7C1D2E3F4A5B"
	       "|-smbios|type=0,vendor=x",
	       "web", UUID);
	expect("/usr/bin/kvm|-id|101|-name|web|-smbios|type=1,serial=a,,uuid=b", "web", "101");
}

static void qemu_by_hand_is_read_as_qemu_reads_it(void **state)
{
	expect("qemu|--name|web", "web", "");
	expect("qemu|-name|process=p,guest=web", "web", "");
	expect("qemu|-name|old|-name|new|-name|debug-threads=on", "new", "");
	expect("qemu|-name|a,,,process=b", "a,", "");
	expect("qemu|-name|debug-threads=on", "", "");
	expect("qemu|-uuid|0B7E6C1A-52D4-4F0E-9A35-7C1D2E3F4A5B", "", UUID);
	expect("qemu|-uuid|00000000-0000-0000-0000-000000000000", "", "");
	expect("qemu|-m|256|-name", "", "");
	expect("", "", "");
}

static void firecracker_and_crosvm_give_a_name_and_no_id(void **state)
{
	expect("/firecracker|--id|vm-1|--start-time-us|5", "vm-1", "");
	expect("firecracker-v1.7.0-x86_64|--id=vm-2", "vm-2", "");
	expect("crosvm|run|--name|web,a=b|vmlinux", "web,a=b", "");
	expect("lkvm|run|--name|web", "web", "");
}

static void cloud_hypervisor_is_named_after_its_socket_or_uuid(void **state)
{
	expect("cloud-hypervisor|--api-socket|/run/ch/web.sock", "web", "");
	expect("cloud-hypervisor|--api-socket|path=/run/vc/vm/4f2a/clh-api.sock", "4f2a", "");
	expect("cloud-hypervisor|--api-socket=api.socket", "", "");
	expect("cloud-hypervisor|--api-socket|fd=3|--platform|num_pci_segments=2,system_uuid=" UUID, UUID,
	       "");
	expect("cloud-hypervisor|--kernel|k", "", "");
}

static void a_vm_without_a_name_is_named_after_its_files(void **state)
{
	expect("/fc/firecracker|--api-sock|/tmp/fc-sandbox1.sock", "fc-sandbox1", "");
	expect("fc|--id|anonymous-instance|--api-sock|/srv/vms/web/firecracker.socket", "web", "");
	expect("firecracker|--api-sock|/srv/jailer/firecracker/web/root/run/firecracker.socket", "web", "");
	expect("firecracker|--no-api|--config-file|/etc/vms/web.json", "web", "");
	expect("cloud-hypervisor|--api-socket|/var/lib/vm/web/cloudhypervisor.sock", "web", "");
	expect("ch|--api-socket|/run/web.example.org//CH_API.sock", "web.example.org", "");
	expect("crosvm|run|-s|/run/crosvm/web.sock", "web", "");
}

static void a_path_that_every_vm_could_have_gives_no_name(void **state)
{
	expect("cloud-hypervisor|--api-socket|/tmp/cloud-hypervisor.sock", "", "");
	expect("cloud-hypervisor|--api-socket|/run/user/1000/ch.sock", "", "");
	expect("firecracker|--api-sock|/home/ann/fc.sock", "", "");
	expect("firecracker|--api-sock|/run/firecracker.socket|--config-file|./vm_config.json", "", "");
}

static void microvm_nix_puts_the_name_in_the_program(void **state)
{
	expect("microvm@one|--api-socket|other.sock", "one", "");
	expect("microvm@two|--config-file|two.json|--api-sock|two.sock", "two", "");
	expect("microvm@three|run|--socket|three.sock", "three", "");
}

static void a_tenant_cannot_pose_as_another_vm(void **state)
{
	expect("qemu|-name|-uuid|-m|256", "-uuid", "");
	expect("qemu|-name|guest=mine,,guest=yours", "mine,guest=yours", "");
	expect("qemu|-name|mine|-append|-name|yours", "mine", "");
	expect("qemu|-name|guest=caf\xc3\xa9\xff", "caf\xc3\xa9\\xff", "");
}

static void any_bytes_give_text_within_the_limit(void **state)
{
	static const char *const programs[] = { "qemu", "firecracker", "cloud-hypervisor", "crosvm" };
	static const char *const pieces[] = {
		"|", "|-name|", "|--api-socket|", "|-uuid|", "|--id",	    ",", ",,", "=", "guest=",
		"/", "api",	".sock",	  "\xff",    "\xe2\x82\xac"
	};
	struct arena arena = { 0 };
	uint64_t seed = 1;

	for (int round = 0; round < 5000; round++) {
		char line[4096], *end = stpcpy(line, programs[round % ARRAY_SIZE(programs)]);
		struct vm_name found;

		for (int count = random_below(&seed, 12); count--;) {
			const char *piece = pieces[random_below(&seed, ARRAY_SIZE(pieces))];

			for (int times = strlen(piece) < 4 && !random_below(&seed, 8) ? 100 : 1; times--;)
				end = stpcpy(end, piece);
		}
		for (char *at = line; at < end; at++)
			*at = *at == '|' ? '\0' : *at;
		found = vm_name_parse(line, end - line, "", &arena);
		assert_true(text_is_utf8(found.name, strlen(found.name)) &&
			    text_is_utf8(found.id, strlen(found.id)));
		assert_true(strlen(found.name) <= VM_NAME_MAX_BYTES && strlen(found.id) <= VM_NAME_MAX_BYTES);
		arena_reset(&arena);
	}
	arena_release(&arena);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(libvirt_openstack_and_kubevirt_name_the_guest),
		cmocka_unit_test(only_kubevirts_names_hold_a_namespace),
		cmocka_unit_test(proxmox_has_a_number_for_an_id_unless_there_is_a_uuid),
		cmocka_unit_test(qemu_by_hand_is_read_as_qemu_reads_it),
		cmocka_unit_test(firecracker_and_crosvm_give_a_name_and_no_id),
		cmocka_unit_test(cloud_hypervisor_is_named_after_its_socket_or_uuid),
		cmocka_unit_test(a_vm_without_a_name_is_named_after_its_files),
		cmocka_unit_test(a_path_that_every_vm_could_have_gives_no_name),
		cmocka_unit_test(microvm_nix_puts_the_name_in_the_program),
		cmocka_unit_test(a_tenant_cannot_pose_as_another_vm),
		cmocka_unit_test(any_bytes_give_text_within_the_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
