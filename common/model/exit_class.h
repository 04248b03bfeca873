/*
 * exit_class.h: the rules of classes that a source needs while it measures. BPF includes this, so that the
 * kernel, tracefs and a recording give the same answer. reason.c has the class of a reason alone.
 *
 * A `code` is that of a `vmexit`, with its flags. An `access` is a CODE_ACCESS.
 */
#pragma once

#include "common/model/codes.h"

#define CLASS_INLINE static inline __attribute__((always_inline))

#define LOCAL_APIC_ADDRESS 0xfee00000
#define HPET_ADDRESS 0xfed00000
#define MSR_X2APIC 0x800

/* Whether the guest has nothing to do. arm64 has one reason for WFI and WFE, and nearly all are WFI. */
CLASS_INLINE int exit_is_halt(enum isa isa, unsigned code)
{
	if (isa == ISA_VMX) /* HLT, MWAIT, MONITOR */
		return (code &= 0xffff) == 12 || code == 36 || code == 39;
	if (isa == ISA_SVM) /* hlt, monitor and two kinds of mwait, idle-halt */
		return code == 0x78 || (code >= 0x8a && code <= 0x8c) || code == 0xa6;
	return isa == ISA_ARM64 && code == CODE_ARM64(CODE_ARM64_TRAP, 0x01);
}

/* Whether the guest has work, but spins on a lock. */
CLASS_INLINE int exit_is_spin(enum isa isa, unsigned code)
{
	if (isa == ISA_VMX) /* PAUSE, UMWAIT, TPAUSE */
		return (code &= 0xffff) == 40 || code == 67 || code == 68;
	return isa == ISA_SVM && code == 0x77;
}

/* Whether exits of this reason fall into several classes, by their port, address or MSR. */
CLASS_INLINE int exit_class_needs_access(enum isa isa, unsigned code)
{
	if (isa == ISA_VMX) /* I/O, MSRs, the APIC's page, EPT */
		return ((code &= 0xffff) >= 30 && code <= 32) || code == 84 || code == 85 || code == 44 ||
		       code == 56 || code == 48 || code == 49;
	if (isa == ISA_SVM) /* io, msr, npf, AVIC's unaccelerated access */
		return code == 0x7b || code == 0x7c || code == 0x400 || code == 0x402;
	return isa == ISA_ARM64 && code == CODE_ARM64(CODE_ARM64_TRAP, 0x24); /* a data abort */
}

/* A register of the local APIC has one number, be it reached by address or as an MSR. */
CLASS_INLINE enum reason_class apic_register_class(unsigned number)
{
	if (number == 0x30 || number == 0x31 || number == 0x3f) /* the command's two halves, self IPI */
		return CLASS_IPI;
	if (number == 0x32 || number == 0x38 || number == 0x39 || number == 0x3e)
		return CLASS_TIMER;
	return CLASS_INTERRUPT;
}

CLASS_INLINE enum reason_class port_class(unsigned long long port)
{
	/* The RTC, and the PM timer where SeaBIOS and OVMF put it. To read the RTC takes a write first. */
	if (port >> 1 == 0x70 >> 1 || port >> 2 == 0x608 >> 2 || port >> 2 == 0xb008 >> 2)
		return CLASS_CLOCK;
	return port >> 2 == 0x40 >> 2 ? CLASS_TIMER : CLASS_IO; /* the PIT */
}

CLASS_INLINE enum reason_class address_class(unsigned long long address, int is_write)
{
	if (address - LOCAL_APIC_ADDRESS < 0x1000)
		return apic_register_class((address & 0xfff) >> 4);
	if (address - HPET_ADDRESS < 0x400)
		return is_write ? CLASS_TIMER : CLASS_CLOCK;
	return CLASS_IO;
}

CLASS_INLINE enum reason_class msr_class(unsigned long long msr)
{
	if (msr - MSR_X2APIC < 0x100)
		return apic_register_class(msr - MSR_X2APIC);
	if (msr == 0x6e0 || msr - 0x400000b0 < 8) /* the TSC deadline, Hyper-V's timers */
		return CLASS_TIMER;
	if (msr == 0x40000020) /* Hyper-V's reference time */
		return CLASS_CLOCK;
	if (msr - 0x40000070 < 3) /* Hyper-V's short cuts to the APIC: EOI, ICR, task priority */
		return msr == 0x40000071 ? CLASS_IPI : CLASS_INTERRUPT;
	return CLASS_MSR;
}

/* The class of an `ioport`, `mmio` or `msr` sample. The devices are those of x86. */
CLASS_INLINE enum reason_class access_class(enum event_kind kind, unsigned long long access)
{
	if (kind == EVENT_MSR)
		return msr_class(access >> 1);
	return kind == EVENT_MMIO ? address_class(access >> 1, access & 1) : port_class(access >> 1);
}

/* The class to state for an exit in which the guest made this access. */
CLASS_INLINE enum reason_class class_of_access(enum isa isa, unsigned code, enum event_kind kind,
					       unsigned long long access)
{
	if (exit_is_halt(isa, code))
		return CLASS_IDLE;
	return isa == ISA_ARM64 ? CLASS_IO : access_class(kind, access);
}

/*
 * The class to state for an exit without an access, if the source sees all MMIO: a fault that is no MMIO is
 * one of memory. For other reasons it is CLASS_UNSTATED.
 */
CLASS_INLINE enum reason_class class_without_mmio(enum isa isa, unsigned code)
{
	if (isa == ISA_VMX && (code & 0xffff) == 44) /* KVM takes an EOI from the APIC's page untraced */
		return CLASS_INTERRUPT;
	if ((isa == ISA_VMX && (code & 0xffff) == 48) || (isa == ISA_SVM && code == 0x400) ||
	    (isa == ISA_ARM64 && code == CODE_ARM64(CODE_ARM64_TRAP, 0x24)))
		return CLASS_MEMORY;
	return CLASS_UNSTATED;
}
