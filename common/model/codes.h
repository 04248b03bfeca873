/* codes.h: the numbers that identify what a sample measured. They are stored and sent; BPF includes this. */
#pragma once

enum event_kind {
	EVENT_VMEXIT,
	EVENT_IOPORT,
	EVENT_MMIO,
	EVENT_MSR,
	EVENT_USERSPACE,
	EVENT_WAKEUP,
	EVENT_KIND_COUNT
};

/* Every kind, as a set of bits. */
#define EVENTS_ALL ((1u << EVENT_KIND_COUNT) - 1)
/* The kinds that KVM's tracepoints give. Version 1 of every format has only these. */
#define EVENTS_OF_KVM ((1u << EVENT_WAKEUP) - 1)

static inline __attribute__((always_inline)) int event_is_access(unsigned event)
{
	return event >= EVENT_IOPORT && event <= EVENT_MSR;
}

/* Only `vmexit` reasons have an ISA. The first two are the values of kvm_exit's `isa` field. */
enum isa { ISA_NONE, ISA_VMX, ISA_SVM, ISA_ARM64, ISA_COUNT };

/* What a sample was for, in the same words on every vendor. */
enum reason_class {
	CLASS_UNSTATED,
	CLASS_IDLE,
	CLASS_IO,
	CLASS_MEMORY,
	CLASS_MSR,
	CLASS_INTERRUPT,
	CLASS_TIMER,
	CLASS_HYPERCALL,
	CLASS_INSTRUCTION,
	CLASS_OTHER,
	CLASS_IPI,
	CLASS_CLOCK,
	CLASS_NESTED,
	CLASS_COUNT
};

/*
 * svm: the exit code, as 32 bits. vmx: the exit reason, whose upper 16 bits are flags, such as that of a
 * failed entry. Its class and its place in the kernel's table of names follow from the rest.
 */
static inline unsigned long long code_without_flags(enum isa isa, unsigned long long code)
{
	return isa == ISA_VMX && !(code >> 32) ? code & 0xffff : code;
}

/* arm64: the kind of exception, and for a trap its class. */
#define CODE_ARM64_IRQ 0
#define CODE_ARM64_SERROR 1
#define CODE_ARM64_TRAP 2
#define CODE_ARM64_HYP_GONE 0xbadca11
#define CODE_ARM64(exception, trap_class) ((unsigned long long)(exception) << 8 | (trap_class))

/*
 * The exception's top bit says that an SError is pending. Unless it is a trap, the class is left over from
 * an earlier one. Pairing keeps 32 bits, which cuts HYP_GONE short.
 */
static inline __attribute__((always_inline)) unsigned code_of_arm64_exit(unsigned exception,
									 unsigned char trap_class)
{
	exception &= ~(1u << 31);
	return CODE_ARM64(exception, exception == CODE_ARM64_TRAP ? trap_class : 0);
}

/* ioport, mmio and msr: the port, address or MSR number, and the direction. */
#define CODE_ACCESS(address, is_write) ((unsigned long long)(address) << 1 | !!(is_write))
/* The accesses that found no room for a cell of their own. No address is that high. */
#define CODE_OTHER ((1ull << 62) - 1)

/* Of any kind: the VM was stopped during the sample, so its length says nothing about the host. */
#define CODE_STOPPED (CODE_OTHER - 1)

/* userspace: the KVM_EXIT_* number. */
#define CODE_USERSPACE_INTR 10
