/* names.c: the reason names that the agent knows by itself. */
#include "agent/engines/bpf/names.h"

#include <linux/kvm.h>
#ifdef __x86_64__
#include <asm/svm.h>
#include <asm/vmx.h>
#endif

/* A table ends with an entry that has no name. */
struct named_code {
	int64_t code;
	const char *name;
};

#define TRAP(trap_class) CODE_ARM64(CODE_ARM64_TRAP, trap_class)

/* The kernel exports no table of these. The trap classes are those of the architecture's ESR_EL2.EC. */
static const struct named_code arm64_names[] = {
	{ CODE_ARM64(0, 0), "IRQ" },   { CODE_ARM64(1, 0), "SERROR" },
	{ TRAP(0x00), "UNKNOWN" },     { TRAP(0x01), "WFx" },
	{ TRAP(0x03), "CP15_32" },     { TRAP(0x04), "CP15_64" },
	{ TRAP(0x05), "CP14_MR" },     { TRAP(0x06), "CP14_LS" },
	{ TRAP(0x07), "FP_ASIMD" },    { TRAP(0x08), "CP10_ID" },
	{ TRAP(0x09), "PAC" },	       { TRAP(0x0c), "CP14_64" },
	{ TRAP(0x15), "SVC64" },       { TRAP(0x16), "HVC64" },
	{ TRAP(0x17), "SMC64" },       { TRAP(0x18), "SYS64" },
	{ TRAP(0x19), "SVE" },	       { TRAP(0x20), "IABT_LOW" },
	{ TRAP(0x24), "DABT_LOW" },    { TRAP(0x2f), "SERROR" },
	{ TRAP(0x30), "BREAKPT_LOW" }, { TRAP(0x32), "SOFTSTP_LOW" },
	{ TRAP(0x34), "WATCHPT_LOW" }, { TRAP(0x38), "BKPT32" },
	{ TRAP(0x3c), "BRK64" },       { 0 },
};

#define EXIT(name)                                 \
	{                                          \
		KVM_EXIT_##name, "KVM_EXIT_" #name \
	}

static const struct named_code userspace_names[] = {
	EXIT(UNKNOWN),
	EXIT(EXCEPTION),
	EXIT(IO),
	EXIT(HYPERCALL),
	EXIT(DEBUG),
	EXIT(HLT),
	EXIT(MMIO),
	EXIT(IRQ_WINDOW_OPEN),
	EXIT(SHUTDOWN),
	EXIT(FAIL_ENTRY),
	EXIT(INTR),
	EXIT(SET_TPR),
	EXIT(TPR_ACCESS),
	EXIT(NMI),
	EXIT(INTERNAL_ERROR),
	EXIT(SYSTEM_EVENT),
	EXIT(IOAPIC_EOI),
	EXIT(HYPERV),
	EXIT(ARM_NISV),
	EXIT(X86_RDMSR),
	EXIT(X86_WRMSR),
	{ 0 },
};

static const struct named_code *const exit_names[ISA_COUNT] = {
#ifdef __x86_64__
	/* The very tables that the kernel prints from. */
	[ISA_VMX] = (const struct named_code[]){ VMX_EXIT_REASONS, { 0 } },
	[ISA_SVM] = (const struct named_code[]){ SVM_EXIT_REASONS, { 0 } },
#endif
	[ISA_ARM64] = arm64_names,
};

static const char *lookup(const struct reason_names *names, enum event_kind event, enum isa isa,
			  uint64_t code)
{
	const struct named_code *entry = event == EVENT_USERSPACE ? userspace_names : exit_names[isa];

	for (; entry && entry->name; entry++)
		if ((uint32_t)entry->code == code)
			return entry->name;
	return NULL;
}

const struct reason_names built_in_names = { lookup };
