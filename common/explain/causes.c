/* causes.c: the causes, how each is recognised, and what an operator can do about it. */
#include "common/explain/causes.h"

#include <string.h>

#include "common/model/sleep_place.h"

#define BIT(index) (1u << (index))
#define ANY_INDEX (~0u)
#define APIC_WINDOWS_A_SECOND 500

#define BY_WAIT "--group-by wait"
#define BY_CLASS "--group-by class,ev_name --fields +parts,rate --sort time"

static double share_of_counted(const struct vm_profile *profile, enum measure id)
{
	return profile_measure(profile, id) / (profile_measure(profile, MEASURE_COUNTED_NS) ?: 1);
}

static const char *its_name(const struct vm_profile *profile, const struct time_share *share,
			    struct arena *arena)
{
	return share->name;
}

/* "ACPI PM timer (ioport 0x608:PIN)", or just the access. */
static const char *its_device(const struct vm_profile *profile, const struct time_share *share,
			      struct arena *arena)
{
	struct reason access = { 0 };
	const char *description;

	if (!share->name || !reason_parse_device(share->name, &access))
		return share->name;
	description = reason_description(&access);
	return description ? arena_printf(arena, "%s (%s)", description, share->name) : share->name;
}

/* QEMU's thread is `live_migration` up to 9.0, and `mig/src/main` and the like after it. */
static bool is_migrating(const struct vm_profile *profile, const struct time_share *share)
{
	if (share->source == SOURCE_HOLDER && share->name &&
	    (!strcmp(share->name, "live_migration") || !strncmp(share->name, "mig/", 4)))
		return true;
	return share_of_counted(profile, MEASURE_DIRTY_LOGGING_NS) >= 0.25 &&
	       (share->source != SOURCE_HOLDER || share->index == WAIT_OWN_THREADS);
}

static bool lacks_apicv(const struct vm_profile *profile, const struct time_share *share)
{
	if (measures_have(&profile->measures, MEASURE_APICV_OFF_NS))
		return share_of_counted(profile, MEASURE_APICV_OFF_NS) >= 0.5;
	return profile->apic_window_exits >= APIC_WINDOWS_A_SECOND * profile_working_ns(profile) / 1e9;
}

static const char *apicv_inhibit(const struct vm_profile *profile, const struct time_share *share,
				 struct arena *arena)
{
	static const struct {
		enum measure id;
		const char *name;
	} inhibits[] = {
		{ MEASURE_APICV_DISABLED_NS, "off on this host" },
		{ MEASURE_APICV_SEV_NS, "SEV" },
		{ MEASURE_APICV_ABSENT_NS, "an APIC outside the kernel" },
		{ MEASURE_APICV_HYPERV_NS, "Hyper-V AutoEOI" },
		{ MEASURE_APICV_PIT_NS, "PIT reinjection" },
		{ MEASURE_APICV_APIC_SETUP_NS, "the APIC's mode or ids" },
		{ MEASURE_APICV_IRQ_WINDOW_NS, "interrupts from the PIC" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(inhibits); i++)
		if (share_of_counted(profile, inhibits[i].id) >= 0.5)
			return inhibits[i].name;
	return NULL;
}

static bool has_wait(const struct vm_profile *profile, enum wait_kind kind, const char *name)
{
	for (size_t i = 0; i < profile->wait_count; i++)
		if (profile->waits[i].kind == kind && !strcmp(profile->waits[i].name, name))
			return true;
	return false;
}

/* A halt that waits for a page passes for swap, wherever the page comes from. Only a plain fault tells. */
static bool uses_userfaultfd(const struct vm_profile *profile, const struct time_share *share)
{
	return has_wait(profile, WAIT_SLEEP, sleep_place_names[PLACE_USERFAULTFD]);
}

/* KSM maps a page read-only first, so a write takes two faults to map it once. */
static const char *why_faults(const struct vm_profile *profile, const struct time_share *share,
			      struct arena *arena)
{
	double small = profile_measure(profile, MEASURE_PAGES_4K_NS),
	       fixed = profile_measure(profile, MEASURE_FAULTS_FIXED);
	double huge = 512 * (profile_measure(profile, MEASURE_PAGES_2M_NS) +
			     512 * profile_measure(profile, MEASURE_PAGES_1G_NS));
	double faults = profile->activities[ACTIVITY_FAULT].exits;

	if (share->source == SOURCE_SLEEP && share->index == PLACE_PAGE_MIGRATION)
		return "NUMA balancing or compaction";
	/* `faults_taken` counts MMIO too on AMD, so the exits of class `memory` stand in for it. */
	if (has_wait(profile, WAIT_PROCESS, "ksmd") && (!fixed || faults >= 1.5 * fixed))
		return "KSM";
	return small > 9 * huge ? "small pages" : NULL;
}

/* clang-format off */
static const struct cause causes[] = {
	{ "stopped", SOURCE_STOP, ANY_INDEX, .least_percent = 1,
	  .what = "stopped by a signal, a frozen cgroup or its VMM",
	  .remedy = "Find what paused it: `virsh domstate --reason` names an I/O error, a snapshot or a migration. "
		    "Resume it with `virsh resume`, SIGCONT, or 0 in cgroup.freeze.",
	  .more = "--group-by quantum --time-quantum 1m --fields +percent_stopped" },

#define MIGRATION .fits = is_migrating, .least_percent = 2, .what = "being migrated live, with its writes tracked", \
	  .remedy = "Let the migration converge: give it more bandwidth, or use post-copy. Huge pages are split for it, " \
		    "and may not come back on this host if it is cancelled.", .more = BY_CLASS
	{ "migration", SOURCE_ACTIVITY, BIT(ACTIVITY_FAULT), MIGRATION },
	{ "migration", SOURCE_HOLDER, BIT(WAIT_OWN_THREADS) | BIT(WAIT_PROCESS), MIGRATION },

	{ "host_process", SOURCE_HOLDER, BIT(WAIT_PROCESS), .least_percent = 2, .culprit = its_name,
	  .what = "waiting for a host CPU", .with_culprit = ", held by the host process ",
	  .remedy = "Keep that process off the vCPUs' cores (cpuset, CPUAffinity=), or lower its weight.",
	  .more = BY_WAIT },
	{ "neighbour_vm", SOURCE_HOLDER, BIT(WAIT_VM), .least_percent = 2, .culprit = its_name,
	  .what = "waiting for a host CPU", .with_culprit = ", held by the VM ",
	  .remedy = "Move one of the two to another host, pin them to different cores (`virsh vcpupin`), or give "
		    "this one more shares.",
	  .more = BY_WAIT },
	{ "own_threads", SOURCE_HOLDER, BIT(WAIT_OWN_THREADS), .least_percent = 2,
	  .what = "waiting for a host CPU, held by its own vCPUs or its VMM's other threads",
	  .remedy = "Give it a core for each vCPU, and pin its emulator and I/O threads elsewhere "
		    "(`virsh emulatorpin`, `virsh iothreadpin`).",
	  .more = BY_WAIT },
	{ "cpu_quota", SOURCE_QUOTA, ANY_INDEX, .least_percent = 1, .culprit = its_name, .has_own_culprits = true,
	  .what = "held back by a CPU quota", .with_culprit = ", that of cgroup ",
	  .remedy = "Raise or remove the quota (cpu.max, CPUQuota=, libvirt's <quota>, a pod's CPU limit), or give "
		    "the VM fewer vCPUs.",
	  .more = "--fields +parts" },

#define USERFAULTFD .least_percent = 1, .what = "waiting for pages that another process supplies through userfaultfd", \
	  .remedy = "That is a post-copy migration or a lazily loaded snapshot. Speed up the source of the pages, or " \
		    "load them before the VM runs.", .more = BY_WAIT
	{ "userfaultfd", SOURCE_SLEEP, BIT(PLACE_USERFAULTFD), USERFAULTFD },
	{ "userfaultfd", SOURCE_SLEEP, BIT(PLACE_SWAP), uses_userfaultfd, USERFAULTFD },
	{ "swap", SOURCE_SLEEP, BIT(PLACE_SWAP), .least_percent = 1,
	  .what = "waiting for its memory to be swapped in",
	  .remedy = "Free memory on the host or move VMs away. To protect this one, set memory.low or "
		    "memory.swap.max, or lock its memory.",
	  .more = BY_WAIT },
	{ "memory_limit", SOURCE_SLEEP, BIT(PLACE_MEMORY_LIMIT), .least_percent = 1, .culprit = its_name,
	  .has_own_culprits = true, .what = "held back by a memory limit", .with_culprit = ", that of cgroup ",
	  .remedy = "Raise memory.high or memory.max (MemoryHigh=, libvirt's <memtune>) above the guest's RAM plus "
		    "what its VMM needs.",
	  .more = BY_WAIT },
	{ "split_lock", SOURCE_SLEEP, BIT(PLACE_SPLIT_LOCK), .least_percent = 1,
	  .what = "made to sleep for atomic accesses that cross a cache line",
	  .remedy = "Have the guest's program mended. The host's sysctl kernel.split_lock_mitigate=0 ends the sleeps, "
		    "but lets it stall all other CPUs.",
	  .more = BY_WAIT },
	{ "split_lock", SOURCE_ACTIVITY, BIT(ACTIVITY_BUS_LOCK), .least_percent = 1,
	  .what = "in exits for locking the memory bus",
	  .remedy = "Have the guest's program mended: its atomic accesses cross a cache line, and stall all of the "
		    "host's CPUs.",
	  .more = BY_CLASS },

#define FAULTS .least_percent = 3, .culprit = why_faults, .what = "in page faults", .with_culprit = ", because of ", \
	  .remedy = "Back its memory with huge pages, allocated in advance. A VM that has just started touches its " \
		    "memory for the first time, which passes.", .more = BY_CLASS
	{ "page_faults", SOURCE_ACTIVITY, BIT(ACTIVITY_FAULT), FAULTS, .least_rate = 1000 },
	{ "page_faults", SOURCE_SLEEP, BIT(PLACE_PAGE_FAULT) | BIT(PLACE_PAGE_MIGRATION) | BIT(PLACE_RECLAIM), FAULTS },

#define SLOW_VMM .least_percent = 2, .what = "waiting for its VMM", \
	  .remedy = "The VMM blocks the vCPU, on its global lock or on a device's back end. Use virtio with I/O " \
		    "threads, and check the storage and consoles behind it.", .more = "--slower-than 1ms"
	{ "slow_vmm", SOURCE_SLEEP, BIT(PLACE_VMM_LOCK) | BIT(PLACE_VMM_IO) | BIT(PLACE_VMM), SLOW_VMM },
	{ "slow_vmm", SOURCE_ACTIVITY, BIT(ACTIVITY_SLOW_DEVICE), SLOW_VMM },

	{ "emulated_clock", SOURCE_ACTIVITY, BIT(ACTIVITY_CLOCK), .least_percent = 1, .least_rate = 500,
	  .culprit = its_device, .what = "reading an emulated clock", .with_culprit = ", the ",
	  .remedy = "Let the guest use kvm-clock or the TSC: look at its clocksource. For Windows, turn on the "
		    "Hyper-V enlightenment hv-time.",
	  .more = BY_CLASS },
	{ "emulated_device", SOURCE_ACTIVITY, BIT(ACTIVITY_DEVICE), .least_percent = 3, .least_rate = 1000,
	  .culprit = its_device, .what = "accessing an emulated device", .with_culprit = ", ",
	  .remedy = "Replace the device with a virtio one that uses ioeventfd or vhost, or stop the guest from "
		    "polling it.",
	  .more = BY_CLASS },
	{ "software_apic", SOURCE_ACTIVITY, BIT(ACTIVITY_APIC), lacks_apicv, .least_percent = 3, .least_rate = 3000,
	  .culprit = apicv_inhibit, .what = "in interrupts that are delivered without APICv or AVIC",
	  .with_culprit = ": ",
	  .remedy = "Turn on APICv (kvm_intel enable_apicv=1) or AVIC (kvm_amd avic=1), if the CPU has it.",
	  .more = BY_CLASS },
	{ "nested", SOURCE_ACTIVITY, BIT(ACTIVITY_NESTED), .least_percent = 3, .least_rate = 500,
	  .what = "running a hypervisor of its own",
	  .remedy = "If that is not wanted, as with Windows' virtualization-based security, hide vmx or svm from the "
		    "guest. For Hyper-V on Intel, turn on hv-evmcs.",
	  .more = BY_CLASS },
	{ "lock_spin", SOURCE_ACTIVITY, BIT(ACTIVITY_SPIN), .least_percent = 2, .least_rate = 500,
	  .what = "spinning on locks, as when the vCPU that holds one has no CPU",
	  .remedy = "Give it a core for each vCPU, or fewer vCPUs, and turn on paravirtual spinlocks (kvm-pv-unhalt; "
		    "for Windows, hv-spinlocks).",
	  .more = BY_CLASS },
};

const struct cause cause_unexplained = {
	"unexplained", .what = "in exits that no known cause explains", .with_culprit = ", above all ",
	.remedy = "See which reasons take the time, and compare with a good period: kvmstat-agg diff.",
	.more = BY_CLASS,
};

const struct cause cause_unknown_holder = {
	"unexplained", .what = "waiting for a host CPU or a quota; the holder is not known",
	.remedy = "Look for a CPU quota, and for other work on its cores. The agent's BPF engine names the holder.",
	.more = "--fields +parts,percent_runq",
};

/* A culprit that contains this text has a remedy of its own. */
static const struct {
	const char *cause, *culprit, *remedy;
} special_remedies[] = {
	{ "emulated_clock", "PM timer", "Linux has fallen back on acpi_pm: set its clocksource to kvm-clock or tsc. "
	  "For Windows, turn on hv-time, and run `bcdedit /deletevalue useplatformclock`." },
	{ "emulated_clock", "HPET", "Set Linux's clocksource to kvm-clock or tsc, or take the HPET away "
	  "(<timer name='hpet' present='no'/>). For Windows, also turn on hv-time." },
	{ "emulated_clock", "RTC", "Windows without enlightenments keeps time by the RTC. Turn on hv-time, hv-synic "
	  "and hv-stimer (<timer name='hypervclock' present='yes'/>)." },
	{ "emulated_clock", "0x40000020", "Windows cannot use the reference TSC page. Make sure that the host's own "
	  "clocksource is tsc; for nested Hyper-V, turn on hv-frequencies and hv-reenlightenment." },
	{ "page_faults", "KSM", "Keep its memory out of KSM (<nosharepages/>, mem-merge=off), or stop ksmd." },
	{ "page_faults", "NUMA", "Bind the VM to one NUMA node (<numatune>), or set kernel.numa_balancing=0." },
	{ "software_apic", "AutoEOI", "Turn on hv-avic, so that Windows leaves AutoEOI alone." },
	{ "software_apic", "PIT", "Set the PIT's tick policy to discard (<timer name='pit' tickpolicy='discard'/>)." },
	{ "software_apic", "outside the kernel", "Run it with the interrupt controller in the kernel: kernel-irqchip=on or split." },
	{ "software_apic", "SEV", "An SEV guest cannot use AVIC. Have it send fewer interrupts, or do without SEV." },
	{ "software_apic", "mode or ids", "Before Linux 6.0, AVIC needs the guest's x2APIC to be off. Its APIC ids must be KVM's own." },
};
/* clang-format on */

const struct cause *cause_of(const struct vm_profile *profile, const struct time_share *share)
{
	for (const struct cause *cause = causes; cause < causes + ARRAY_SIZE(causes); cause++)
		if (cause->source == share->source && cause->indexes >> share->index & 1 &&
		    (!cause->fits || cause->fits(profile, share)))
			return cause;
	return NULL;
}

const char *cause_remedy(const struct cause *cause, const char *culprit)
{
	for (size_t i = 0; culprit && i < ARRAY_SIZE(special_remedies); i++)
		if (!strcmp(special_remedies[i].cause, cause->name) &&
		    strstr(culprit, special_remedies[i].culprit))
			return special_remedies[i].remedy;
	return cause->remedy;
}
