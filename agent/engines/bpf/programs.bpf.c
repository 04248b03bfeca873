/*
 * programs.bpf.c: what runs at each tracepoint. Guests pay for every instruction here.
 *
 * One object serves every architecture and kernel: it names no kernel type, and the loader picks the
 * programs. Their names are what operators see in `bpftool prog`, and fit its 15 characters.
 */
#include "agent/engines/bpf/long_samples.bpf.h"
#include "agent/engines/bpf/switches.bpf.h"

/* The kernel lets only programs with a GPL-compatible licence read its memory. */
const char program_licence[] SEC("license") = "Dual MIT/GPL";

#define VMX_EXIT_IO 30
#define VMX_EXIT_MSR_READ 31
#define VMX_EXIT_MSR_READ_IMMEDIATE 84
#define VMX_EXIT_MSR_WRITE_IMMEDIATE 85
#define VMX_EXIT_APIC_WRITE 56
#define VMX_IO_IS_READ 8
#define SVM_EXIT_IO 0x7b
#define SVM_EXIT_AVIC_ACCESS 0x402
#define SVM_IO_IS_READ 1

static __always_inline int wanted(enum event_kind kind)
{
	return SETTING(events) >> kind & 1;
}

static __always_inline int count_lost(void)
{
	ATOMIC_ADD64(&control.lost, 1);
	return 0;
}

/* `vcpu` is the address of the struct kvm_vcpu, or 0 on arm64. */
static __always_inline void learn_vcpu(struct slot *slot, enum isa isa, __u64 vcpu, __u64 now_ns)
{
	__u32 id = VCPU_UNKNOWN, index = -1;

	if (vcpu && SETTING(vcpu_id_offset))
		bpf_probe_read_kernel(&id, sizeof(id), (const char *)vcpu + SETTING(vcpu_id_offset));
	if (vcpu && SETTING(vcpu_index_offset))
		bpf_probe_read_kernel(&index, sizeof(index), (const char *)vcpu + SETTING(vcpu_index_offset));
	slot->index_plus_one = index + 1;
	slot->first_exit_ns = now_ns;
	if (vcpu)
		slot->vcpu_address = vcpu;
	barrier(); /* the agent reads the index once it sees the id */
	slot->vcpu_plus_one = id + 1;
	/* On x86 the number of ISA_ARM64 is that of PVM, whose reasons have no names. */
	control.isa = vcpu && isa > ISA_SVM ? ISA_NONE : isa;
}

static __always_inline int on_exit(__u64 now_ns, enum isa isa, __u32 code, __u32 detail, __u64 vcpu)
{
	struct thread thread;

	if (UNLIKELY(!thread_find(&thread, 1)))
		return count_lost();
	struct slot *slot = thread.slot;

	if (SETTING(events) == 1u << EVENT_USERSPACE) {
		if (UNLIKELY(!slot->vcpu_plus_one))
			learn_vcpu(slot, isa, vcpu, now_ns);
		return 0;
	}
	if (SETTING(vmcb_offset))
		slot->pairing.detail = detail;
	if (LIKELY(!slot->pairing.exit_ns)) {
		pairing_exit(&slot->pairing, now_ns, code);
		return 0;
	}
	if (!slot->vcpu_plus_one)
		learn_vcpu(slot, isa, vcpu, now_ns);
	slot_forget_split(slot);
	if (pairing_exit(&slot->pairing, now_ns, code))
		slot->banks[bank_at(now_ns)].unpaired++;
	return 0;
}

/* x86 up to Linux 5.15: (reason, vcpu, isa). */
SEC("raw_tp/kvm_exit")
int kvmstat_exit3(struct bpf_raw_tracepoint_args *context)
{
	__u64 now_ns = bpf_ktime_get_ns();
	__u32 reason = context->args[0], isa = context->args[2];

	return on_exit(now_ns, isa, reason, 0, context->args[1]);
}

/* Later x86: (vcpu, isa). The reason is in the vendor's struct, which starts with the vcpu. */
SEC("raw_tp/kvm_exit")
int kvmstat_exit2(struct bpf_raw_tracepoint_args *context)
{
	__u64 now_ns = bpf_ktime_get_ns();
	__u64 vcpu = context->args[0];
	__u32 isa = context->args[1];
	struct {
		__u64 code, info;
	} exit;

	if (SETTING(vmx_reason_offset) && isa == ISA_VMX)
		return on_exit(now_ns, isa, read_kernel_word(vcpu + SETTING(vmx_reason_offset)), 0, vcpu);
	if (!SETTING(vmcb_offset) || isa != ISA_SVM)
		return count_lost();
	/* The pointer changes as a nested guest is entered and left, so it cannot be kept. */
	__u64 address = read_kernel_word(vcpu + SETTING(vmcb_offset)) + SETTING(svm_code_offset);

	if (SETTING(direct.cast_function_id))
		return on_exit(now_ns, isa, read_kernel_word(address), read_kernel_word(address + 8), vcpu);
	bpf_probe_read_kernel(&exit, sizeof(exit), (const void *)address);
	return on_exit(now_ns, isa, exit.code, exit.info, vcpu);
}

/* (exception, trap class, pc). */
SEC("raw_tp/kvm_exit")
int kvmstat_exitarm(struct bpf_raw_tracepoint_args *context)
{
	__u64 now_ns = bpf_ktime_get_ns();

	return on_exit(now_ns, ISA_ARM64, code_of_arm64_exit(context->args[0], context->args[1]), 0, 0);
}

static __always_inline void on_userspace_return(const struct thread *thread, __u64 now_ns)
{
	struct slot *slot = thread->slot;
	__u64 duration_ns;

	if (!pairing_userspace_return(&slot->pairing, now_ns, &duration_ns))
		return;
	if (UNLIKELY(slot->split.flags & SPLIT_TRIP || !is_short(duration_ns))) {
		end_long_trip(thread->number, now_ns, duration_ns);
		return;
	}
	if (SETTING(splits) && SETTING(events) != 1u << EVENT_USERSPACE)
		split_trip_end_plainly(&slot->split, duration_ns);
	if (wanted(EVENT_USERSPACE))
		count_short(thread, bank_at(now_ns), EVENT_USERSPACE, slot->pairing.userspace_code, 0,
			    duration_ns, 0);
}

static __always_inline __u64 msr_access(__u32 msr, int is_write)
{
	return ACCESS(EVENT_MSR, CODE_ACCESS(msr, is_write));
}

static __always_inline __u64 port_access(__u32 info, __u32 read_bit)
{
	return ACCESS(EVENT_IOPORT, CODE_ACCESS(info >> 16, !(info & read_bit)));
}

/* For a write that the processor has made to the virtual APIC, which fires no kvm_mmio. */
static __always_inline __u64 apic_access(__u32 info)
{
	return ACCESS(EVENT_MMIO, CODE_ACCESS(LOCAL_APIC_ADDRESS + (info & 0xff0), 1));
}

/*
 * The ACCESS of the exit that ends, or 0. Its port or MSR is still in the vCPU, which is cheaper to read than
 * another tracepoint is to run. The address of MMIO is kept nowhere, and comes from kvm_mmio.
 */
static __always_inline __u64 access_of_exit(const struct pairing *pairing, __u32 kinds,
					    struct bpf_raw_tracepoint_args *context)
{
	__u32 code = pairing->exit_code;

	if (!SETTING(rcx_offset)) {
		if (kinds & 1u << EVENT_MSR)
			return ACCESS(EVENT_MSR, pairing->access[EVENT_MSR - EVENT_IOPORT]);
		if (kinds & 1u << EVENT_IOPORT)
			return ACCESS(EVENT_IOPORT, pairing->access[0]);
	} else if (SETTING(vmx_qualification_offset)) {
		if (code - VMX_EXIT_MSR_READ < 2)
			return msr_access(read_kernel_word(context->args[0] + SETTING(rcx_offset)),
					  code - VMX_EXIT_MSR_READ);
		if (code == VMX_EXIT_IO || code == VMX_EXIT_APIC_WRITE ||
		    code - VMX_EXIT_MSR_READ_IMMEDIATE < 2) {
			__u32 info = read_kernel_word(context->args[0] + SETTING(vmx_qualification_offset));

			if (code == VMX_EXIT_APIC_WRITE)
				return apic_access(info);
			return code == VMX_EXIT_IO ? port_access(info, VMX_IO_IS_READ)
						   : msr_access(info, code == VMX_EXIT_MSR_WRITE_IMMEDIATE);
		}
	} else if (code == PAIRING_SVM_MSR_EXIT) {
		return msr_access(read_kernel_word(context->args[0] + SETTING(rcx_offset)),
				  pairing->detail & 1);
	} else if (code == SVM_EXIT_IO) {
		return port_access(pairing->detail, SVM_IO_IS_READ);
	} else if (code == SVM_EXIT_AVIC_ACCESS && !(kinds & 1u << EVENT_MMIO)) {
		return apic_access(pairing->detail);
	}
	if (LIKELY(!(kinds & 1u << EVENT_MMIO)))
		return 0;
	return ACCESS(EVENT_MMIO, parts_least(pairing->access[EVENT_MMIO - EVENT_IOPORT], ACCESS_CODE_OTHER));
}

/* For a short exit whose thread kept its CPU. `has_vmm` is a constant. */
static __always_inline void end_short_exit(const struct thread *thread, __u64 now_ns, __u64 duration_ns,
					   __u32 kinds, struct bpf_raw_tracepoint_args *context,
					   const int has_vmm)
{
	const struct pairing *pairing = &thread->slot->pairing;

	if (wanted(EVENT_VMEXIT)) {
		__u64 access = access_of_exit(pairing, kinds, context);

		if (access)
			count_short(thread, bank_at(now_ns), KIND_EXIT_BY_ACCESS, access, pairing->exit_code,
				    duration_ns, has_vmm);
		else
			count_short(thread, bank_at(now_ns), EVENT_VMEXIT, pairing->exit_code, 0, duration_ns,
				    has_vmm);
	}
	if (!SETTING(counts_accesses))
		return;
#pragma unroll
	for (enum event_kind kind = EVENT_IOPORT; kind <= EVENT_MSR; kind++)
		if (wanted(kind) && kinds & 1u << kind)
			count_short(thread, bank_at(now_ns), kind, pairing->access[kind - EVENT_IOPORT], 0,
				    duration_ns, has_vmm);
}

/* On x86 where `rcx_offset` is known: (vcpu, ...). */
SEC("raw_tp/kvm_entry")
int kvmstat_entry(struct bpf_raw_tracepoint_args *context)
{
	__u64 now_ns = bpf_ktime_get_ns(), duration_ns;
	struct thread thread;

	if (UNLIKELY(!thread_find(&thread, 0)))
		return 0;
	if (SETTING(entry_ends_userspace))
		on_userspace_return(&thread, now_ns);
	struct slot *slot = thread.slot;

	/* A branch of its own, so that the usual entry pays nothing for it. */
	if (UNLIKELY(!pairing_can_end(&slot->pairing, now_ns))) {
		/* kvm_exit is attached last, so no exit is missing before the thread's first. */
		if (pairing_entry(&slot->pairing, now_ns, &duration_ns) && slot->vcpu_plus_one &&
		    SETTING(events) != 1u << EVENT_USERSPACE)
			slot->banks[bank_at(now_ns)].unpaired++;
		if (!slot->vcpu_plus_one)
			slot->pairing.exit_ns = PAIRING_STRAY;
		slot_forget_split(slot);
		return 0;
	}
	__u32 kinds = pairing_entry(&slot->pairing, now_ns, &duration_ns), flags = slot->split.flags;

	if (LIKELY(is_short(duration_ns) && !flags)) {
		end_short_exit(&thread, now_ns, duration_ns, kinds, context, 0);
	} else if (is_short(duration_ns) && flags == SPLIT_VMM) {
		end_short_exit(&thread, now_ns, duration_ns, kinds, context, 1);
		slot->split.flags = slot->split.exit.vmm_ns = 0;
	} else {
		end_long_exit(thread.number, now_ns, duration_ns, kinds,
			      access_of_exit(&slot->pairing, kinds, context));
	}
	return 0;
}

static __always_inline int on_access(enum event_kind kind, __u64 code)
{
	struct thread thread;

	if (LIKELY(thread_find(&thread, 1)))
		pairing_access(&thread.slot->pairing, kind, code);
	return 0;
}

/* (is write, port, ...) */
SEC("raw_tp/kvm_pio")
int kvmstat_ioport(struct bpf_raw_tracepoint_args *context)
{
	return on_access(EVENT_IOPORT, CODE_ACCESS((__u32)context->args[1], (__u32)context->args[0]));
}

/* (type, length, address, ...) */
SEC("raw_tp/kvm_mmio")
int kvmstat_mmio(struct bpf_raw_tracepoint_args *context)
{
	int is_write = (__u32)context->args[0] == PAIRING_MMIO_TYPE_WRITE;

	return on_access(EVENT_MMIO, pairing_mmio_code(context->args[2], is_write));
}

/* (address): a write to a doorbell, which fires no kvm_mmio. */
SEC("raw_tp/kvm_fast_mmio")
int kvmstat_bell(struct bpf_raw_tracepoint_args *context)
{
	return on_access(EVENT_MMIO, pairing_mmio_code(context->args[0], 1));
}

/* (is write, number, ...) */
SEC("raw_tp/kvm_msr")
int kvmstat_msr(struct bpf_raw_tracepoint_args *context)
{
	return on_access(EVENT_MSR, CODE_ACCESS((__u32)context->args[1], (__u32)context->args[0]));
}

/* (reason, result) */
SEC("raw_tp/kvm_userspace_exit")
int kvmstat_user(struct bpf_raw_tracepoint_args *context)
{
	__u64 now_ns = bpf_ktime_get_ns();
	__u32 code = pairing_userspace_code(context->args[0], context->args[1]);
	struct thread thread;

	if (UNLIKELY(!thread_find(&thread, 1)))
		return count_lost();
	pairing_userspace_exit(&thread.slot->pairing, now_ns, code);
	return 0;
}

/* (is load) */
SEC("raw_tp/kvm_fpu")
int kvmstat_fpu(struct bpf_raw_tracepoint_args *context)
{
	struct thread thread;

	if (!(__u32)context->args[0])
		return 0;
	__u64 now_ns = bpf_ktime_get_ns();

	if (LIKELY(thread_find(&thread, 0)))
		on_userspace_return(&thread, now_ns);
	return 0;
}

/* Despite its name, it fires for each thread. */
SEC("raw_tp/sched_process_exit")
int kvmstat_end(struct bpf_raw_tracepoint_args *context)
{
	__u64 ids = bpf_get_current_pid_tgid();
	__u32 tid = ids;

	slot_end(tid);
	if (tid == ids >> 32 && bpf_map_lookup_elem(&vms, &tid))
		bpf_map_delete_elem(&vms, &tid);
	return 0;
}

/* (task, old id, ...): a thread that calls exec takes its leader's id, and gives up its own with no exit. */
SEC("raw_tp/sched_process_exec")
int kvmstat_exec(struct bpf_raw_tracepoint_args *context)
{
	slot_end(context->args[1]);
	return 0;
}

/* (is preemption, task that leaves, task that comes, ...). Every switch of the host pays for this. */
SEC("tp_btf/sched_switch")
int kvmstat_switch(__u64 *arguments)
{
	__u64 next = arguments[2], prev = arguments[1], now_ns = 0;
	struct cpu cpu = cpu_of_task(next);
	struct holders *holders = bpf_map_lookup_elem(&cpus, &cpu.number);
	struct thread thread;

	if (UNLIKELY(!holders))
		return 0;
	if (thread_of_task(&thread, FIELD(u32, prev, task.tid)) && split_is_wanted(&thread.slot->pairing)) {
		now_ns = bpf_ktime_get_ns();
		switch_out(thread.slot, prev, (__u8)arguments[0], cpu.number, now_ns);
	}
	if (thread_of_task(&thread, FIELD(u32, next, task.tid)) && thread.slot->split.out_ns)
		switch_in(&thread, next, &cpu, now_ns ?: bpf_ktime_get_ns());
	note_holder(holders_add(holders), next, cpu.clock_ns);
	return 0;
}

/* (task) */
SEC("tp_btf/sched_waking")
int kvmstat_waking(__u64 *arguments)
{
	__u64 task = arguments[0];
	struct thread thread;

	if (thread_of_task(&thread, FIELD(u32, task, task.tid))) {
		split_waking(&thread.slot->split, bpf_ktime_get_ns());
		quota_start_watching(thread.slot, task);
	}
	return 0;
}
