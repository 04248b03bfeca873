/*
 * programs.bpf.c: what runs at each KVM tracepoint. Guests pay for every instruction here.
 *
 * One object serves every architecture and kernel: it names no kernel type, and the loader picks the
 * programs. Their names are what operators see in `bpftool prog`, and fit its 15 characters.
 */
#include "agent/engines/bpf/cells.bpf.h"

/* The kernel lets only programs with a GPL-compatible licence read its memory. */
const char program_licence[] SEC("license") = "Dual MIT/GPL";

static __always_inline int wanted(enum event_kind kind)
{
	return SETTING(events) >> kind & 1;
}

static __always_inline int count_lost(void)
{
	ATOMIC_ADD64(&control.lost, 1);
	return 0;
}

/* With the cast this is one guarded load. The helper takes longer than all the rest of a sample. */
static __always_inline __u64 read_kernel_word(__u64 address)
{
	__u64 *(*const cast)(__u64 address, __u32 type_id) = (void *)CAST_PLACEHOLDER;
	__u64 word;

	if (SETTING(direct.cast_function_id))
		return *cast(address, SETTING(direct.word_type_id));
	bpf_probe_read_kernel(&word, sizeof(word), (const void *)address);
	return word;
}

/* `vcpu` is the address of the struct kvm_vcpu, or 0 on arm64. */
static __always_inline void learn_vcpu(struct slot *slot, enum isa isa, __u64 vcpu)
{
	__u32 id = VCPU_UNKNOWN, index = -1;

	if (vcpu && SETTING(vcpu_id_offset))
		bpf_probe_read_kernel(&id, sizeof(id), (const char *)vcpu + SETTING(vcpu_id_offset));
	if (vcpu && SETTING(vcpu_index_offset))
		bpf_probe_read_kernel(&index, sizeof(index), (const char *)vcpu + SETTING(vcpu_index_offset));
	slot->index_plus_one = index + 1;
	barrier(); /* the agent reads the index once it sees the id */
	slot->vcpu_plus_one = id + 1;
	/* On x86 the number of ISA_ARM64 is that of PVM, whose reasons have no names. */
	control.isa = vcpu && isa > ISA_SVM ? ISA_NONE : isa;
}

static __always_inline int on_exit(__u64 now_ns, enum isa isa, __u32 code, __u64 vcpu)
{
	struct thread thread;

	if (UNLIKELY(!thread_find(&thread, 1)))
		return count_lost();
	if (UNLIKELY(!thread.slot->vcpu_plus_one))
		learn_vcpu(thread.slot, isa, vcpu);
	if (SETTING(events) != 1u << EVENT_USERSPACE &&
	    UNLIKELY(pairing_exit(&thread.slot->pairing, now_ns, code)))
		thread.slot->banks[bank_at(now_ns)].unpaired++;
	return 0;
}

/* x86 up to Linux 5.15: (reason, vcpu, isa). */
SEC("raw_tp/kvm_exit")
int kvmstat_exit3(struct bpf_raw_tracepoint_args *context)
{
	__u64 now_ns = bpf_ktime_get_ns();
	__u32 reason = context->args[0], isa = context->args[2];

	return on_exit(now_ns, isa, reason, context->args[1]);
}

/* Later x86: (vcpu, isa). The reason is in the vendor's struct, which starts with the vcpu. */
SEC("raw_tp/kvm_exit")
int kvmstat_exit2(struct bpf_raw_tracepoint_args *context)
{
	__u64 now_ns = bpf_ktime_get_ns();
	__u64 vcpu = context->args[0];
	__u32 isa = context->args[1], code;

	if (SETTING(vmx_reason_offset) && isa == ISA_VMX) {
		code = read_kernel_word(vcpu + SETTING(vmx_reason_offset));
	} else if (SETTING(vmcb_offset) && isa == ISA_SVM) {
		/* The pointer changes as a nested guest is entered and left, so it cannot be kept. */
		code = read_kernel_word(read_kernel_word(vcpu + SETTING(vmcb_offset)) +
					SETTING(svm_code_offset));
	} else {
		return count_lost();
	}
	return on_exit(now_ns, isa, code, vcpu);
}

/* (exception, trap class, pc). */
SEC("raw_tp/kvm_exit")
int kvmstat_exitarm(struct bpf_raw_tracepoint_args *context)
{
	__u64 now_ns = bpf_ktime_get_ns();

	return on_exit(now_ns, ISA_ARM64, code_of_arm64_exit(context->args[0], context->args[1]), 0);
}

static __always_inline void on_userspace_return(const struct thread *thread, __u64 now_ns)
{
	struct pairing *pairing = &thread->slot->pairing;
	__u64 duration_ns;

	if (pairing_userspace_return(pairing, now_ns, &duration_ns))
		count(thread, bank_at(now_ns), EVENT_USERSPACE, pairing->userspace_code, duration_ns);
}

SEC("raw_tp/kvm_entry")
int kvmstat_entry(struct bpf_raw_tracepoint_args *context)
{
	__u64 now_ns = bpf_ktime_get_ns(), duration_ns;
	struct thread thread;

	if (UNLIKELY(!thread_find(&thread, 0)))
		return 0;
	if (wanted(EVENT_USERSPACE) && SETTING(entry_ends_userspace))
		on_userspace_return(&thread, now_ns);
	struct pairing *pairing = &thread.slot->pairing;

	/* A branch of its own, so that the usual entry pays nothing for it. */
	if (UNLIKELY(!pairing_can_end(pairing, now_ns))) {
		/* kvm_exit is attached last, so no exit is missing before the thread's first. */
		if (pairing_entry(pairing, now_ns, &duration_ns) && thread.slot->vcpu_plus_one &&
		    SETTING(events) != 1u << EVENT_USERSPACE)
			thread.slot->banks[bank_at(now_ns)].unpaired++;
		return 0;
	}
	__u32 kinds = pairing_entry(pairing, now_ns, &duration_ns);
	__u32 bank = bank_at(now_ns);

	if (wanted(EVENT_VMEXIT))
		count(&thread, bank, EVENT_VMEXIT, pairing->exit_code, duration_ns);
#pragma unroll
	for (enum event_kind kind = EVENT_IOPORT; kind <= EVENT_MSR; kind++)
		if (wanted(kind) && kinds & 1u << kind)
			count(&thread, bank, kind, pairing->access[kind - EVENT_IOPORT], duration_ns);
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
	slot_end(bpf_get_current_pid_tgid());
	return 0;
}

/* (task, old id, ...): a thread that calls exec takes its leader's id, and gives up its own with no exit. */
SEC("raw_tp/sched_process_exec")
int kvmstat_exec(struct bpf_raw_tracepoint_args *context)
{
	slot_end(context->args[1]);
	return 0;
}
