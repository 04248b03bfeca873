/* reason_names.c: the names of exit reasons, as Linux spells them. */
#include "common/model/reason_names.h"

#include <linux/kvm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* A table ends with an entry that has no name. Of several names for a code, the first is the one shown. */
struct named_code {
	uint32_t code;
	const char *name;
};

/* clang-format off */

/* These are spelled out, for the kernel's headers have them only on x86, and only up to their own age. */
static const struct named_code vmx_names[] = {
	{ 0, "EXCEPTION_NMI" }, { 1, "EXTERNAL_INTERRUPT" }, { 2, "TRIPLE_FAULT" }, { 3, "INIT_SIGNAL" },
	{ 4, "SIPI_SIGNAL" }, { 6, "OTHER_SMI" }, { 7, "INTERRUPT_WINDOW" }, { 8, "NMI_WINDOW" },
	{ 9, "TASK_SWITCH" }, { 10, "CPUID" }, { 12, "HLT" }, { 13, "INVD" }, { 14, "INVLPG" },
	{ 15, "RDPMC" }, { 16, "RDTSC" }, { 18, "VMCALL" }, { 19, "VMCLEAR" }, { 20, "VMLAUNCH" },
	{ 21, "VMPTRLD" }, { 22, "VMPTRST" }, { 23, "VMREAD" }, { 24, "VMRESUME" }, { 25, "VMWRITE" },
	{ 26, "VMOFF" }, { 27, "VMON" }, { 28, "CR_ACCESS" }, { 29, "DR_ACCESS" }, { 30, "IO_INSTRUCTION" },
	{ 31, "MSR_READ" }, { 32, "MSR_WRITE" }, { 33, "INVALID_STATE" }, { 34, "MSR_LOAD_FAIL" },
	{ 36, "MWAIT_INSTRUCTION" }, { 37, "MONITOR_TRAP_FLAG" }, { 39, "MONITOR_INSTRUCTION" },
	{ 40, "PAUSE_INSTRUCTION" }, { 41, "MCE_DURING_VMENTRY" }, { 43, "TPR_BELOW_THRESHOLD" },
	{ 44, "APIC_ACCESS" }, { 45, "EOI_INDUCED" }, { 46, "GDTR_IDTR" }, { 47, "LDTR_TR" },
	{ 48, "EPT_VIOLATION" }, { 49, "EPT_MISCONFIG" }, { 50, "INVEPT" }, { 51, "RDTSCP" },
	{ 52, "PREEMPTION_TIMER" }, { 53, "INVVPID" }, { 54, "WBINVD" }, { 55, "XSETBV" },
	{ 56, "APIC_WRITE" }, { 57, "RDRAND" }, { 58, "INVPCID" }, { 59, "VMFUNC" }, { 60, "ENCLS" },
	{ 61, "RDSEED" }, { 62, "PML_FULL" }, { 63, "XSAVES" }, { 64, "XRSTORS" }, { 67, "UMWAIT" },
	{ 68, "TPAUSE" }, { 74, "BUS_LOCK" }, { 75, "NOTIFY" }, { 76, "SEAMCALL" }, { 77, "TDCALL" },
	{ 84, "MSR_READ_IMM" }, { 85, "MSR_WRITE_IMM" }, { 7, "PENDING_INTERRUPT" }, { 0 },
};

/* Bits of the exit reason, by Intel's manual. Linux has a name only for the first. */
static const struct named_code vmx_flags[] = {
	{ 1u << 31, "FAILED_VMENTRY" }, { 1u << 29, "FROM_VMX_ROOT" }, { 1u << 28, "PENDING_MTF" },
	{ 1u << 27, "ENCLAVE_MODE" }, { 1u << 26, "BUS_LOCK_DETECTED" }, { 0 },
};

/* The second names, at the end, are those of trace-cmd's plugin. */
static const struct named_code svm_names[] = {
	{ 0x0, "read_cr0" }, { 0x2, "read_cr2" }, { 0x3, "read_cr3" }, { 0x4, "read_cr4" },
	{ 0x8, "read_cr8" }, { 0x10, "write_cr0" }, { 0x12, "write_cr2" }, { 0x13, "write_cr3" },
	{ 0x14, "write_cr4" }, { 0x18, "write_cr8" }, { 0x20, "read_dr0" }, { 0x21, "read_dr1" },
	{ 0x22, "read_dr2" }, { 0x23, "read_dr3" }, { 0x24, "read_dr4" }, { 0x25, "read_dr5" },
	{ 0x26, "read_dr6" }, { 0x27, "read_dr7" }, { 0x30, "write_dr0" }, { 0x31, "write_dr1" },
	{ 0x32, "write_dr2" }, { 0x33, "write_dr3" }, { 0x34, "write_dr4" }, { 0x35, "write_dr5" },
	{ 0x36, "write_dr6" }, { 0x37, "write_dr7" }, { 0x40, "DE excp" }, { 0x41, "DB excp" },
	{ 0x43, "BP excp" }, { 0x44, "OF excp" }, { 0x45, "BR excp" }, { 0x46, "UD excp" },
	{ 0x47, "NM excp" }, { 0x48, "DF excp" }, { 0x4a, "TS excp" }, { 0x4b, "NP excp" },
	{ 0x4c, "SS excp" }, { 0x4d, "GP excp" }, { 0x4e, "PF excp" }, { 0x50, "MF excp" },
	{ 0x51, "AC excp" }, { 0x52, "MC excp" }, { 0x53, "XF excp" }, { 0x60, "interrupt" },
	{ 0x61, "nmi" }, { 0x62, "smi" }, { 0x63, "init" }, { 0x64, "vintr" }, { 0x65, "cr0_sel_write" },
	{ 0x66, "read_idtr" }, { 0x67, "read_gdtr" }, { 0x68, "read_ldtr" }, { 0x69, "read_rt" },
	{ 0x6a, "write_idtr" }, { 0x6b, "write_gdtr" }, { 0x6c, "write_ldtr" }, { 0x6d, "write_rt" },
	{ 0x6e, "rdtsc" }, { 0x6f, "rdpmc" }, { 0x70, "pushf" }, { 0x71, "popf" }, { 0x72, "cpuid" },
	{ 0x73, "rsm" }, { 0x74, "iret" }, { 0x75, "swint" }, { 0x76, "invd" }, { 0x77, "pause" },
	{ 0x78, "hlt" }, { 0x79, "invlpg" }, { 0x7a, "invlpga" }, { 0x7b, "io" }, { 0x7c, "msr" },
	{ 0x7d, "task_switch" }, { 0x7e, "ferr_freeze" }, { 0x7f, "shutdown" }, { 0x80, "vmrun" },
	{ 0x81, "hypercall" }, { 0x82, "vmload" }, { 0x83, "vmsave" }, { 0x84, "stgi" }, { 0x85, "clgi" },
	{ 0x86, "skinit" }, { 0x87, "rdtscp" }, { 0x88, "icebp" }, { 0x89, "wbinvd" }, { 0x8a, "monitor" },
	{ 0x8b, "mwait" }, { 0x8c, "mwait_cond" }, { 0x8d, "xsetbv" }, { 0x8e, "rdpru" },
	{ 0x8f, "write_efer_trap" }, { 0x90, "write_cr0_trap" }, { 0x94, "write_cr4_trap" },
	{ 0x98, "write_cr8_trap" }, { 0xa2, "invpcid" }, { 0xa5, "buslock" }, { 0xa6, "idle-halt" },
	{ 0x400, "npf" }, { 0x401, "avic_incomplete_ipi" }, { 0x402, "avic_unaccelerated_access" },
	{ 0x403, "vmgexit" }, { 0xffffffff, "invalid_guest_state" }, { 0x60, "intr" }, { 0x66, "idtr_read" },
	{ 0x67, "gdtr_read" }, { 0x68, "ldtr_read" }, { 0x69, "tr_read" }, { 0x6a, "idtr_write" },
	{ 0x6b, "gdtr_write" }, { 0x6c, "ldtr_write" }, { 0x6d, "tr_write" }, { 0x7b, "ioio" },
	{ 0x81, "vmmcall" }, { 0xffffffff, "err" }, { 0 },
};

#define TRAP(trap_class) CODE_ARM64(CODE_ARM64_TRAP, trap_class)

/* The trap classes are those of the architecture's ESR_EL2.EC. */
static const struct named_code arm64_names[] = {
	{ CODE_ARM64(CODE_ARM64_IRQ, 0), "IRQ" }, { CODE_ARM64(CODE_ARM64_SERROR, 0), "SERROR" },
	{ (uint32_t)CODE_ARM64(CODE_ARM64_HYP_GONE, 0), "HYP_GONE" }, { TRAP(0x00), "UNKNOWN" },
	{ TRAP(0x01), "WFx" }, { TRAP(0x03), "CP15_32" }, { TRAP(0x04), "CP15_64" },
	{ TRAP(0x05), "CP14_MR" }, { TRAP(0x06), "CP14_LS" }, { TRAP(0x07), "FP_ASIMD" },
	{ TRAP(0x08), "CP10_ID" }, { TRAP(0x09), "PAC" }, { TRAP(0x0c), "CP14_64" }, { TRAP(0x15), "SVC64" },
	{ TRAP(0x16), "HVC64" }, { TRAP(0x17), "SMC64" }, { TRAP(0x18), "SYS64" }, { TRAP(0x19), "SVE" },
	{ TRAP(0x1a), "ERET" }, { TRAP(0x1f), "IMP_DEF" }, { TRAP(0x20), "IABT_LOW" },
	{ TRAP(0x22), "PC_ALIGN" }, { TRAP(0x24), "DABT_LOW" }, { TRAP(0x26), "SP_ALIGN" },
	{ TRAP(0x2f), "SERROR" }, { TRAP(0x30), "BREAKPT_LOW" }, { TRAP(0x32), "SOFTSTP_LOW" },
	{ TRAP(0x34), "WATCHPT_LOW" }, { TRAP(0x38), "BKPT32" }, { TRAP(0x3a), "VECTOR32" },
	{ TRAP(0x3c), "BRK64" }, { 0 },
};

#define EXIT(name) { KVM_EXIT_##name, "KVM_EXIT_" #name }

static const struct named_code userspace_names[] = {
	EXIT(UNKNOWN), EXIT(EXCEPTION), EXIT(IO), EXIT(HYPERCALL), EXIT(DEBUG), EXIT(HLT), EXIT(MMIO),
	EXIT(IRQ_WINDOW_OPEN), EXIT(SHUTDOWN), EXIT(FAIL_ENTRY), EXIT(INTR), EXIT(SET_TPR), EXIT(TPR_ACCESS),
	EXIT(NMI), EXIT(INTERNAL_ERROR), EXIT(SYSTEM_EVENT), EXIT(IOAPIC_EOI), EXIT(HYPERV), EXIT(ARM_NISV),
	EXIT(X86_RDMSR), EXIT(X86_WRMSR), { 0 },
};

/* clang-format on */

static const char *built_in_name(enum event_kind event, enum isa isa, uint64_t code)
{
	static const struct named_code *const exit_names[ISA_COUNT] = {
		[ISA_VMX] = vmx_names, [ISA_SVM] = svm_names, [ISA_ARM64] = arm64_names
	};
	const struct named_code *entry = event == EVENT_USERSPACE ? userspace_names : exit_names[isa];

	for (; entry && entry->name; entry++) {
		if (entry->code == code)
			return entry->name;
	}
	return NULL;
}

const char *reason_name(const struct reason *reason, const char *kernels_name, struct arena *arena)
{
	uint64_t code = code_without_flags(reason->isa, reason->code);
	uint32_t flags = reason->code ^ code;
	const char *name =
		arena_strdup(arena, kernels_name) ?: built_in_name(reason->event, reason->isa, code);

	if (!name)
		name = reason_plain_name(reason->event, code, arena);
	for (const struct named_code *flag = vmx_flags; flag->name; flag++) {
		if (flags & flag->code)
			name = arena_printf(arena, "%s %s", name, flag->name);
		flags &= ~flag->code;
	}
	return flags ? arena_printf(arena, "%s 0x%x", name, flags) : name;
}

size_t reason_basic_name_length(const struct reason *reason)
{
	bool has_flags = code_without_flags(reason->isa, reason->code) != reason->code;

	return strcspn(reason->name, has_flags ? " " : "");
}

struct reason reason_without_flags(const struct reason *reason, struct arena *arena)
{
	struct reason basic = *reason;

	basic.code = code_without_flags(reason->isa, reason->code);
	if (basic.code != reason->code)
		basic.name = arena_strndup(arena, reason->name, reason_basic_name_length(reason));
	return basic;
}

static const struct named_code *find_name(const struct named_code *entry, const char *name, size_t length,
					  int (*compare)(const char *, const char *, size_t))
{
	while (entry->name && (strlen(entry->name) != length || compare(entry->name, name, length)))
		entry++;
	return entry->name ? entry : NULL;
}

bool reason_parse_vmx_flags(const char *words, uint32_t *flags)
{
	for (*flags = 0; *words == ' ';) {
		size_t length = strcspn(++words, " ");
		const struct named_code *flag = find_name(vmx_flags, words, length, strncmp);
		char *end = NULL;

		if (flag)
			*flags |= flag->code;
		else if (!strncmp(words, "0x", 2))
			*flags |= strtoul(words, &end, 16);
		words += length;
		if (!flag && end != words)
			return false;
	}
	return !*words;
}

/* The plugin has "EXIT_NPF" for "npf", and "EXIT_EXCP_PF" for "PF excp". */
static const struct named_code *find_svm_name(const char *name)
{
	char exception[sizeof("PF excp")];

	if (strncmp(name, "EXIT_", strlen("EXIT_")))
		return find_name(svm_names, name, strlen(name), strncmp);
	name += strlen("EXIT_");
	if (strlen(name) == strlen("EXCP_PF") && !strncmp(name, "EXCP_", strlen("EXCP_"))) {
		snprintf(exception, sizeof(exception), "%.2s excp", name + strlen("EXCP_"));
		return find_name(svm_names, exception, strlen(exception), strncmp);
	}
	return find_name(svm_names, name, strlen(name), strncasecmp);
}

bool reason_parse_x86_name(const char *name, struct reason *reason)
{
	size_t length = strcspn(name, " ");
	const struct named_code *entry = find_name(vmx_names, name, length, strncmp);
	uint32_t flags;

	if (entry && reason_parse_vmx_flags(name + length, &flags))
		*reason = (struct reason){ .code = entry->code | flags, .isa = ISA_VMX };
	else if ((entry = find_svm_name(name)))
		*reason = (struct reason){ .code = entry->code, .isa = ISA_SVM };
	return entry;
}
