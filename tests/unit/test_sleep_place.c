/* test_sleep_place.c: the word for a stack, and the names of a stack's addresses on this kernel. */
#include "tests/unit/unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/engines/bpf/symbols.h"
#include "common/model/sleep_place.h"

#define IN_KVM ";kvm_arch_vcpu_ioctl_run;kvm_vcpu_ioctl;__x64_sys_ioctl;do_syscall_64"
#define IN_FAULT                                                                                \
	";handle_mm_fault;__get_user_pages;get_user_pages_unlocked;hva_to_pfn;kvm_faultin_pfn;" \
	"kvm_tdp_page_fault;kvm_mmu_page_fault" IN_KVM

static void assert_place(const char *stack, bool in_vmm, const char *place)
{
	assert_string_equal(sleep_place_names[sleep_place_of(stack, in_vmm)], place);
}

static void a_fault_is_named_by_what_held_it_up(void **state)
{
	assert_place("handle_userfault;do_anonymous_page;__handle_mm_fault" IN_FAULT, false, "userfaultfd");
	assert_place("folio_wait_bit_common;__folio_lock_or_retry;do_swap_page" IN_FAULT, false, "swap");
	assert_place("folio_wait_bit_common;shmem_swapin_folio;shmem_fault" IN_FAULT, false, "swap");
	assert_place("migration_entry_wait_on_locked;do_swap_page" IN_FAULT, false, "page_migration");
	assert_place("reclaim_throttle;shrink_node;do_try_to_free_pages;try_to_free_pages" IN_FAULT, false,
		     "reclaim");
	assert_place("folio_wait_bit_common;filemap_fault;__do_fault" IN_FAULT, false, "page_fault");
	assert_place("gfn_to_page" IN_FAULT, false, "page_fault");
}

static void a_limit_is_the_cause_of_the_reclaim_and_swapping_under_it(void **state)
{
	assert_place("mem_cgroup_handle_over_high;xfer_to_guest_mode_handle_work" IN_KVM, false,
		     "memory_limit");
	assert_place("__mem_cgroup_handle_over_high" IN_KVM, false, "memory_limit");
	assert_place("reclaim_throttle;shrink_node;do_try_to_free_pages;try_to_free_mem_cgroup_pages;"
		     "try_charge_memcg;charge_memcg;do_swap_page" IN_FAULT,
		     false, "memory_limit");
}

static void the_vmm_has_places_of_its_own(void **state)
{
	assert_place("futex_wait_queue;__futex_wait;futex_wait;do_futex;__x64_sys_futex", true, "vmm_lock");
	assert_place("pipe_write;vfs_write;ksys_write;do_syscall_64", true, "vmm_io");
	assert_place("do_sys_poll;__x64_sys_ppoll;do_syscall_64", true, "vmm_io");
	assert_place("hrtimer_nanosleep;common_nsleep;__x64_sys_clock_nanosleep", true, "vmm");
	assert_place("do_swap_page;__handle_mm_fault;do_user_addr_fault;vfs_read", true, "swap");
	assert_place("folio_wait_bit" IN_KVM, false, "kernel");
}

static void halts_stops_and_split_locks_are_known(void **state)
{
	assert_place("kvm_vcpu_block;kvm_vcpu_halt;kvm_vcpu_wfi" IN_KVM, false, "halt");
	assert_place("do_signal_stop;get_signal;arch_do_signal_or_restart", true, "stopped");
	assert_place("msleep_interruptible;split_lock_warn;handle_guest_split_lock" IN_KVM, false,
		     "split_lock");
}

static void names_may_be_as_any_tool_prints_them(void **state)
{
	assert_place("schedule+0x5a/0xd0; do_swap_page.isra.0+0x1f [kernel.kallsyms]", false, "swap");
	assert_place("undo_swap_page;0xffffffff81000000", false, "kernel");
	assert_place("", true, "vmm");
	assert_place(";; _", false, "kernel");
}

/* Returns 0 where kallsyms hides addresses. */
static unsigned long long address_of(const char *function)
{
	FILE *file = fopen("/proc/kallsyms", "r");
	unsigned long long address = 0;
	char line[1024], ending[64];

	snprintf(ending, sizeof(ending), " T %s\n", function);
	while (file && !address && fgets(line, sizeof(line), file))
		if (strstr(line, ending))
			address = strtoull(line, NULL, 16);
	if (file)
		(void)fclose(file);
	return address;
}

static const char *lack; /* what a skipped test needs */

static void addresses_get_the_names_that_kallsyms_has(void **state)
{
	unsigned long long read = address_of("vfs_read"), fault = address_of("handle_mm_fault");
	const unsigned long long frames[] = { 0x1234, fault + 9, 0x5678, read + 9, 0, read + 9 };
	struct symbols *symbols = NULL;
	struct arena arena = { 0 };
	struct error err;

	assert_string_equal(symbols_stack(NULL, frames, ARRAY_SIZE(frames), &arena), "");
	if (geteuid() != 0 || !read) {
		lack = "root, and the addresses of /proc/kallsyms";
		skip();
	}
	assert_ok(symbols_new(&symbols, &err));
	/* The second round follows more addresses than the cache holds. */
	for (int round = 0; round < 2; round++) {
		assert_string_equal(symbols_stack(symbols, frames, ARRAY_SIZE(frames), &arena),
				    "handle_mm_fault;vfs_read");
		assert_string_equal(symbols_stack(symbols, frames, 3, &arena), "handle_mm_fault");
		for (unsigned long long nowhere = 1; nowhere < 5000; nowhere++)
			assert_string_equal(symbols_stack(symbols, &nowhere, 1, &arena), "");
	}
	symbols_free(symbols);
	arena_release(&arena);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_fault_is_named_by_what_held_it_up),
		cmocka_unit_test(a_limit_is_the_cause_of_the_reclaim_and_swapping_under_it),
		cmocka_unit_test(the_vmm_has_places_of_its_own),
		cmocka_unit_test(halts_stops_and_split_locks_are_known),
		cmocka_unit_test(names_may_be_as_any_tool_prints_them),
		cmocka_unit_test(addresses_get_the_names_that_kallsyms_has),
	};

	return cmocka_run_group_tests(tests, NULL, NULL) ?: lack ? skipped_for_lack_of(lack) : 0;
}
