/* reason.c: the names and classes of reasons. */
#include "common/model/reason.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/model/exit_class.h"

const char *const event_names[EVENT_KIND_COUNT] = {
	"vmexit", "ioport", "mmio", "msr", "userspace", "wakeup"
};
const char *const isa_names[ISA_COUNT] = { "", "vmx", "svm", "arm64" };
const char *const class_names[CLASS_COUNT] = { "",	    "idle",  "io",	  "memory",	 "msr",
					       "interrupt", "timer", "hypercall", "instruction", "other",
					       "ipi",	    "clock", "nested" };

/* The numbers are the architectures' own, and so the same under every kernel. */
static enum reason_class vmx_class(uint64_t code)
{
	switch (code) {
	case 30: /* port I/O */
	case 49: /* EPT misconfiguration, which is how KVM traps MMIO */
		return CLASS_IO;
	case 14: /* INVLPG */
	case 48: /* EPT violation */
	case 58: /* INVPCID */
	case 62: /* page modification log full */
		return CLASS_MEMORY;
	case 31 ... 32:
	case 78 ... 79: /* RDMSRLIST, WRMSRLIST */
	case 84 ... 85: /* with an immediate operand */
		return CLASS_MSR;
	case 0 ... 1:	/* exception or NMI, external interrupt */
	case 3 ... 8:	/* INIT, SIPI, SMIs, interrupt and NMI windows */
	case 43 ... 45: /* TPR threshold, APIC access, EOI */
	case 56:	/* APIC write */
		return CLASS_INTERRUPT;
	case 52: /* preemption timer */
		return CLASS_TIMER;
	case 18:	/* VMCALL */
	case 76 ... 77: /* SEAMCALL, TDCALL */
		return CLASS_HYPERCALL;
	case 19 ... 27: /* VMCLEAR to VMXON */
	case 50:	/* INVEPT */
	case 53:	/* INVVPID */
	case 59:	/* VMFUNC */
		return CLASS_NESTED;
	case 10 ... 11: /* CPUID, GETSEC */
	case 13:	/* INVD */
	case 15 ... 17: /* RDPMC, RDTSC, RSM */
	case 28 ... 29: /* control and debug registers */
	case 46 ... 47: /* descriptor tables */
	case 51:	/* RDTSCP */
	case 54 ... 55: /* WBINVD, XSETBV */
	case 57:	/* RDRAND */
	case 60 ... 61: /* ENCLS, RDSEED */
	case 63 ... 64: /* XSAVES, XRSTORS */
		return CLASS_INSTRUCTION;
	default:
		return CLASS_OTHER;
	}
}

static enum reason_class svm_class(uint64_t code)
{
	switch (code) {
	case 0x7b:
		return CLASS_IO;
	case 0x4e:	    /* page fault */
	case 0x79:	    /* invlpg */
	case 0xa0 ... 0xa2: /* invlpgb, invpcid */
	case 0x400:	    /* nested page fault, which includes MMIO */
		return CLASS_MEMORY;
	case 0x7c:
		return CLASS_MSR;
	case 0x40 ... 0x4d: /* exceptions */
	case 0x4f ... 0x64: /* more of them; interrupt, nmi, smi, init, vintr */
	case 0x402:	    /* an access to the APIC that AVIC does not handle */
		return CLASS_INTERRUPT;
	case 0x401: /* an IPI that AVIC could not deliver */
		return CLASS_IPI;
	case 0x7a:	    /* invlpga */
	case 0x80:	    /* vmrun */
	case 0x82 ... 0x85: /* vmload, vmsave, stgi, clgi */
		return CLASS_NESTED;
	case 0x81:  /* vmmcall */
	case 0x403: /* vmgexit */
		return CLASS_HYPERCALL;
	case 0x00 ... 0x3f: /* control and debug registers */
	case 0x65 ... 0x76: /* descriptor tables, rdtsc, cpuid, iret... */
	case 0x86 ... 0x89: /* skinit, rdtscp, icebp, wbinvd */
	case 0x8d ... 0x9f: /* xsetbv, rdpru, write traps */
		return CLASS_INSTRUCTION;
	default:
		return CLASS_OTHER;
	}
}

static enum reason_class arm64_class(uint64_t code)
{
	if (code >> 8 != CODE_ARM64_TRAP)
		return code >> 8 == 0 ? CLASS_INTERRUPT : CLASS_OTHER;
	switch (code & 0xff) {
	case 0x1a: /* ERET */
		return CLASS_NESTED;
	case 0x20: /* instruction abort */
	case 0x24: /* data abort, which includes MMIO */
		return CLASS_MEMORY;
	case 0x03 ... 0x05: /* coprocessor registers */
	case 0x0c:
	case 0x18: /* system registers */
		return CLASS_MSR;
	case 0x12 ... 0x13: /* HVC, SMC */
	case 0x16 ... 0x17:
		return CLASS_HYPERCALL;
	case 0x07: /* floating point */
	case 0x09: /* pointer authentication */
	case 0x19: /* SVE */
	case 0x1d: /* SME */
		return CLASS_INSTRUCTION;
	default:
		return CLASS_OTHER;
	}
}

static enum reason_class userspace_class(uint64_t code)
{
	switch (code) {
	case 5:	 /* KVM_EXIT_HLT */
	case 32: /* AP_RESET_HOLD */
		return CLASS_IDLE;
	case 2: /* IO */
	case 6: /* MMIO */
		return CLASS_IO;
	case 31: /* DIRTY_RING_FULL */
	case 39: /* MEMORY_FAULT */
		return CLASS_MEMORY;
	case 29 ... 30: /* X86_RDMSR, X86_WRMSR */
		return CLASS_MSR;
	case 7:		/* IRQ_WINDOW_OPEN */
	case 10 ... 12: /* INTR, SET_TPR, TPR_ACCESS */
	case 16:	/* NMI */
	case 26:	/* IOAPIC_EOI */
		return CLASS_INTERRUPT;
	case 3:	 /* HYPERCALL */
	case 27: /* HYPERV */
	case 34: /* XEN */
		return CLASS_HYPERCALL;
	default:
		return CLASS_OTHER;
	}
}

/* Applies a test of exit_class.h. Those take 32 bits, and an import may hold any code. */
static bool is_exit(const struct reason *reason, int (*test)(enum isa, unsigned))
{
	return reason->event == EVENT_VMEXIT && reason->code <= UINT32_MAX && test(reason->isa, reason->code);
}

enum reason_class reason_class(const struct reason *reason)
{
	if (reason->stated_class != CLASS_UNSTATED)
		return reason->stated_class;
	if (reason->code == CODE_STOPPED)
		return CLASS_IDLE;
	if (event_is_access(reason->event))
		return access_class(reason->event, reason->code);
	if (reason->event == EVENT_USERSPACE)
		return userspace_class(reason->code);
	if (is_exit(reason, exit_is_halt) || is_exit(reason, exit_is_spin))
		return CLASS_IDLE;
	if (reason->isa == ISA_VMX)
		return vmx_class(code_without_flags(ISA_VMX, reason->code));
	if (reason->isa == ISA_SVM)
		return svm_class(reason->code);
	return reason->isa == ISA_ARM64 ? arm64_class(reason->code) : CLASS_OTHER;
}

bool reason_class_is_fallback(const struct reason *reason)
{
	return reason->stated_class == CLASS_UNSTATED && is_exit(reason, exit_class_needs_access);
}

bool reason_is_idle(const struct reason *reason)
{
	return reason_class(reason) == CLASS_IDLE;
}

bool reason_is_work(const struct reason *reason)
{
	return !reason_is_idle(reason) || is_exit(reason, exit_is_spin);
}

static const char *direction_name(enum event_kind event, bool is_write)
{
	if (event == EVENT_IOPORT)
		return is_write ? "POUT" : "PIN";
	return is_write ? "W" : "R";
}

const char *reason_plain_name(enum event_kind event, uint64_t code, struct arena *arena)
{
	if (code == CODE_OTHER)
		return OTHER_NAME;
	if (code == CODE_STOPPED)
		return STOPPED_NAME;
	if (event == EVENT_WAKEUP && !code)
		return WAKEUP_NAME;
	if (!event_is_access(event))
		return arena_printf(arena, "%" PRIu64, code);
	return arena_printf(arena, "0x%" PRIx64 ":%s", code >> 1, direction_name(event, code & 1));
}

bool reason_parse_access(enum event_kind event, const char *name, uint64_t *code)
{
	uint64_t address;
	char *rest;

	if (!strcmp(name, OTHER_NAME)) {
		*code = CODE_OTHER;
		return true;
	}
	address = strtoull(name, &rest, 16);
	if (!isdigit((uint8_t)*name) || *rest != ':' || address >= CODE_OTHER >> 1)
		return false;
	for (int is_write = 0; is_write < 2; is_write++) {
		if (!strcmp(rest + 1, direction_name(event, is_write))) {
			*code = CODE_ACCESS(address, is_write);
			return true;
		}
	}
	return false;
}

const char *reason_device_name(enum event_kind event, uint64_t code, struct arena *arena)
{
	return arena_printf(arena, "%s %s", event_names[event], reason_plain_name(event, code, arena));
}

bool reason_parse_device(const char *name, struct reason *access)
{
	for (enum event_kind event = EVENT_IOPORT; event_is_access(event); event++) {
		size_t length = strlen(event_names[event]);

		if (strncmp(name, event_names[event], length) != 0 || name[length] != ' ')
			continue;
		*access = (struct reason){ .name = name + length + 1, .event = event };
		return reason_parse_access(event, access->name, &access->code);
	}
	return false;
}

const char *reason_better_name(const char *a, const char *b)
{
	bool a_is_word = *a && !isdigit((uint8_t)*a), b_is_word = *b && !isdigit((uint8_t)*b);

	if (a_is_word != b_is_word)
		return a_is_word ? a : b;
	return strcmp(a, b) <= 0 ? a : b;
}
