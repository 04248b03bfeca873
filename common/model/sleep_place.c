/* sleep_place.c: the kernel functions that mark each place. */
#include "common/model/sleep_place.h"

#include <string.h>

const char *const sleep_place_names[PLACE_COUNT] = {
	[PLACE_STOPPED] = "stopped",
	[PLACE_MEMORY_LIMIT] = "memory_limit",
	[PLACE_USERFAULTFD] = "userfaultfd",
	[PLACE_RECLAIM] = "reclaim",
	[PLACE_PAGE_MIGRATION] = "page_migration",
	[PLACE_SWAP] = "swap",
	[PLACE_SPLIT_LOCK] = "split_lock",
	[PLACE_PAGE_FAULT] = "page_fault",
	[PLACE_HALT] = "halt",
	[PLACE_VMM_LOCK] = "vmm_lock",
	[PLACE_VMM_IO] = "vmm_io",
	[PLACE_VMM] = "vmm",
	[PLACE_KERNEL] = "kernel",
};

/*
 * How names begin, without their leading underscores. Each place has several, since kernels rename and inline
 * functions, and a stack may be cut short.
 */
#define MARKERS(...) ((const char *const[]){ __VA_ARGS__, NULL })
static const char *const *const markers[PLACE_VMM] = {
	[PLACE_STOPPED] = MARKERS("do_signal_stop", "get_signal", "refrigerator"),
	[PLACE_MEMORY_LIMIT] = MARKERS("mem_cgroup_handle_over_high", "try_to_free_mem_cgroup_pages",
				       "reclaim_high", "try_charge", "mem_cgroup_oom"),
	[PLACE_USERFAULTFD] = MARKERS("handle_userfault"),
	[PLACE_RECLAIM] = MARKERS("try_to_free_pages", "try_to_compact_pages", "alloc_pages_slowpath",
				  "alloc_pages_direct_", "throttle_direct_reclaim", "node_reclaim"),
	[PLACE_PAGE_MIGRATION] =
		MARKERS("migration_entry_wait", "pmd_migration_entry_wait", "migrate_pages",
			"softleaf_entry_wait", "migrate_misplaced_", "do_numa_page", "do_huge_pmd_numa_page"),
	[PLACE_SWAP] = MARKERS("do_swap_page", "shmem_swapin", "swapin_readahead", "swap_read"),
	[PLACE_SPLIT_LOCK] = MARKERS("handle_guest_split_lock", "split_lock_warn", "handle_bus_lock"),
	[PLACE_PAGE_FAULT] =
		MARKERS("handle_mm_fault", "hugetlb_fault", "filemap_fault", "get_user_pages", "hva_to_pfn",
			"kvm_faultin_pfn", "kvm_mmu_page_fault", "kvm_tdp_page_fault",
			"kvm_handle_guest_abort", "do_user_addr_fault", "do_page_fault"),
	[PLACE_HALT] = MARKERS("kvm_vcpu_block", "kvm_vcpu_halt"),
	[PLACE_VMM_LOCK] = MARKERS("futex_", "do_futex"),
	[PLACE_VMM_IO] = MARKERS("vfs_", "ksys_read", "ksys_write", "do_iter_", "do_readv", "do_writev",
				 "do_fsync", "sock_", "sys_send", "sys_recv", "do_sys_poll", "do_select",
				 "do_epoll_", "io_cqring_wait", "io_submit_", "read_events", "submit_bio",
				 "folio_wait_", "wait_on_page_", "balance_dirty_pages", "pipe_", "tty_"),
};

static bool has_marker(const char *frame, const char *const *marker)
{
	for (; *marker; marker++)
		if (!strncmp(frame, *marker, strlen(*marker)))
			return true;
	return false;
}

enum sleep_place sleep_place_of(const char *stack, bool in_vmm)
{
	/* The places of the VMM come last. KVM uses some of their functions too. */
	const enum sleep_place end = in_vmm ? PLACE_VMM : PLACE_VMM_LOCK;
	enum sleep_place first = end;

	for (const char *frame = stack; *frame; frame += strcspn(frame, ";")) {
		frame += strspn(frame, "; _");
		for (enum sleep_place place = 0; place < first; place++)
			if (has_marker(frame, markers[place]))
				first = place;
	}
	return first < end ? first : in_vmm ? PLACE_VMM : PLACE_KERNEL;
}
