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

/* The kinds that KVM's tracepoints give, as a set of bits. Version 1 of every format has only these. */
#define EVENTS_OF_KVM ((1u << EVENT_WAKEUP) - 1)

static inline __attribute__((always_inline)) int event_is_access(unsigned event)
{
	return event >= EVENT_IOPORT && event <= EVENT_MSR;
}

/* Only `vmexit` reasons have an ISA. The first two are the values of kvm_exit's `isa` field. */
enum isa { ISA_NONE, ISA_VMX, ISA_SVM, ISA_ARM64, ISA_COUNT };

/* vmx: the low 16 bits of the exit reason, whose upper half holds flags. svm: the exit code, as 32 bits. */
static inline __attribute__((always_inline)) unsigned code_of_x86_exit(enum isa isa, unsigned reason)
{
	return isa == ISA_VMX ? reason & 0xffff : reason;
}

/* arm64: the kind of exception, and for a trap its class. */
#define CODE_ARM64_TRAP 2
#define CODE_ARM64(exception, trap_class) ((unsigned long long)(exception) << 8 | (trap_class))

/* ioport, mmio and msr: the port, address or MSR number, and the direction. */
#define CODE_ACCESS(address, is_write) ((unsigned long long)(address) << 1 | !!(is_write))
/* The accesses that found no room for a cell of their own. No address is that high. */
#define CODE_OTHER ((1ull << 62) - 1)

/* Of any kind: the VM was stopped during the sample, so its length says nothing about the host. */
#define CODE_STOPPED (CODE_OTHER - 1)

/* userspace: the KVM_EXIT_* number. */
#define CODE_USERSPACE_INTR 10
