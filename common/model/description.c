/* description.c: what well-known x86 ports, addresses and MSRs are. */
#include "common/model/reason.h"

struct range {
	uint64_t first, last;
	const char *description;
};

/* The first match wins, so a register stands before the range that holds it. Each list ends with { 0 }. */
static const struct range ports[] = {
	{ 0x00, 0x1f, "DMA controller 1" },
	{ 0x20, 0x21, "PIC 1" },
	{ 0x40, 0x43, "PIT timer" },
	{ 0x60, 0x60, "PS/2 data" },
	{ 0x61, 0x61, "NMI status, speaker" },
	{ 0x64, 0x64, "PS/2 command" },
	{ 0x70, 0x70, "RTC/CMOS index" },
	{ 0x71, 0x71, "RTC/CMOS data" },
	{ 0x7e, 0x7e, "QEMU vAPIC" },
	{ 0x80, 0x80, "POST code, I/O delay" },
	{ 0x81, 0x8f, "DMA page registers" },
	{ 0x92, 0x92, "A20 gate, reset" },
	{ 0xa0, 0xa1, "PIC 2" },
	{ 0xb2, 0xb3, "APM, SMI trigger" },
	{ 0xc0, 0xdf, "DMA controller 2" },
	{ 0x170, 0x177, "IDE secondary" },
	{ 0x1ce, 0x1d0, "Bochs VBE" },
	{ 0x1f0, 0x1f7, "IDE primary" },
	{ 0x2e8, 0x2ef, "serial COM4" },
	{ 0x2f8, 0x2ff, "serial COM2" },
	{ 0x376, 0x376, "IDE secondary control" },
	{ 0x378, 0x37f, "parallel port" },
	{ 0x3b0, 0x3df, "VGA" },
	{ 0x3e8, 0x3ef, "serial COM3" },
	{ 0x3f6, 0x3f6, "IDE primary control" },
	{ 0x3f0, 0x3f7, "floppy" },
	{ 0x3f8, 0x3ff, "serial COM1" },
	{ 0x402, 0x402, "firmware debug console" },
	{ 0x4d0, 0x4d1, "PIC trigger mode" },
	{ 0x505, 0x505, "pvpanic" },
	{ 0x510, 0x51b, "QEMU fw_cfg" },
	{ 0x608, 0x60b, "ACPI PM timer" },
	{ 0x600, 0x67f, "ACPI PM" },
	{ 0xcf8, 0xcf8, "PCI config address" },
	{ 0xcf9, 0xcf9, "reset control" },
	{ 0xcfc, 0xcff, "PCI config data" },
	{ 0x5658, 0x5659, "VMware backdoor" },
	{ 0xafe0, 0xafe3, "ACPI GPE" },
	{ 0xb008, 0xb00b, "ACPI PM timer" },
	{ 0 },
};

static const struct range addresses[] = {
	{ 0xa0000, 0xbffff, "VGA memory" },
	{ 0xfec00000, 0xfec00fff, "I/O APIC" },
	{ 0xfed00000, 0xfed003ff, "HPET" },
	{ 0xfed40000, 0xfed44fff, "TPM" },
	{ 0xfee000b0, 0xfee000b0, "APIC EOI" },
	{ 0xfee00300, 0xfee00310, "APIC ICR (IPI)" },
	{ 0xfee00380, 0xfee00380, "APIC timer count" },
	{ 0xfee00000, 0xfee00fff, "local APIC" },
	{ 0 },
};

static const struct range msrs[] = {
	{ 0x10, 0x10, "TSC" },
	{ 0x1b, 0x1b, "APIC base" },
	{ 0x34, 0x34, "SMI count" },
	{ 0x3a, 0x3a, "feature control" },
	{ 0x3b, 0x3b, "TSC adjust" },
	{ 0x48, 0x48, "speculation control" },
	{ 0x49, 0x49, "branch predictor barrier" },
	{ 0x8b, 0x8b, "microcode revision" },
	{ 0xc1, 0xc8, "PMU counter" },
	{ 0xe7, 0xe8, "MPERF, APERF" },
	{ 0xfe, 0xfe, "MTRR capabilities" },
	{ 0x10a, 0x10a, "arch capabilities" },
	{ 0x10b, 0x10b, "L1D flush" },
	{ 0x140, 0x140, "CPUID faulting" },
	{ 0x174, 0x176, "SYSENTER" },
	{ 0x179, 0x17b, "machine check" },
	{ 0x186, 0x18d, "PMU event select" },
	{ 0x1a0, 0x1a0, "misc enable" },
	{ 0x1d9, 0x1d9, "debug control" },
	{ 0x277, 0x277, "PAT" },
	{ 0x200, 0x26f, "MTRR" },
	{ 0x2ff, 0x2ff, "MTRR default type" },
	{ 0x309, 0x30c, "PMU fixed counter" },
	{ 0x38d, 0x390, "PMU control" },
	{ 0x400, 0x47f, "machine check bank" },
	{ 0x6e0, 0x6e0, "TSC deadline timer" },
	{ 0x802, 0x802, "x2APIC id" },
	{ 0x808, 0x808, "x2APIC task priority" },
	{ 0x80b, 0x80b, "x2APIC EOI" },
	{ 0x80f, 0x80f, "x2APIC spurious vector" },
	{ 0x830, 0x830, "x2APIC ICR (IPI)" },
	{ 0x832, 0x832, "x2APIC timer vector" },
	{ 0x838, 0x838, "x2APIC timer count" },
	{ 0x839, 0x839, "x2APIC timer, current" },
	{ 0x83e, 0x83e, "x2APIC timer divider" },
	{ 0x83f, 0x83f, "x2APIC self IPI" },
	{ 0x800, 0x8ff, "x2APIC" },
	{ 0x40000020, 0x40000021, "Hyper-V reference time" },
	{ 0x40000070, 0x40000070, "Hyper-V EOI" },
	{ 0x40000071, 0x40000071, "Hyper-V ICR (IPI)" },
	{ 0x400000b0, 0x400000b7, "Hyper-V timer" },
	{ 0x40000000, 0x400001ff, "Hyper-V" },
	{ 0x4b564d00, 0x4b564d01, "kvmclock" },
	{ 0x4b564d03, 0x4b564d03, "KVM steal time" },
	{ 0x4b564d04, 0x4b564d04, "KVM paravirtual EOI" },
	{ 0x4b564d05, 0x4b564d05, "KVM halt polling" },
	{ 0x4b564d02, 0x4b564d07, "KVM async page fault" },
	{ 0xc0000080, 0xc0000080, "EFER" },
	{ 0xc0000081, 0xc0000084, "SYSCALL" },
	{ 0xc0000100, 0xc0000102, "FS, GS base" },
	{ 0xc0000103, 0xc0000103, "TSC aux" },
	{ 0xc0010000, 0xc0010007, "AMD PMU" },
	{ 0xc0010015, 0xc0010015, "AMD hardware config" },
	{ 0xc001011f, 0xc001011f, "AMD speculation control" },
	{ 0xc0010200, 0xc001020b, "AMD PMU" },
	{ 0 },
};

const char *reason_description(const struct reason *reason)
{
	static const struct range *const lists[EVENT_KIND_COUNT] = {
		[EVENT_IOPORT] = ports, [EVENT_MMIO] = addresses, [EVENT_MSR] = msrs
	};
	uint64_t address = reason->code >> 1;

	if (reason->code == CODE_OTHER)
		return "all past the cap on keys";
	for (const struct range *range = lists[reason->event]; range && range->description; range++)
		if (address >= range->first && address <= range->last)
			return range->description;
	return NULL;
}
