/*
 * settings.h: what the loader writes into the BPF programs, so that the verifier removes the code that this
 * host does not need. Offsets are in bytes, and 0 where the kernel lacks the field or does not reveal it.
 */
#pragma once

/* What lets programs read kernel memory with no call, from Linux 6.2 on. Otherwise it is all 0. */
struct direct_reads {
	/* In BTF: bpf_rdonly_cast, and a struct of one 64-bit word. */
	unsigned cast_function_id, word_type_id;
	unsigned tid_offset, pid_offset; /* in struct task_struct */
};

/* In struct task_struct. */
struct task_offsets {
	unsigned tid, pid, state, jobctl, leader, name, rest_of_name;
	unsigned notifier;  /* it points into the struct kvm_vcpu while the thread is inside KVM_RUN */
	unsigned queue;	    /* its struct cfs_rq, in a kernel with group scheduling */
	unsigned throttled; /* from Linux 6.18 on, where a quota holds back tasks and not queues */
};

/* In the scheduler's own structs. */
struct queue_offsets {
	unsigned cpu_queue, group, throttled_ns;	/* in struct cfs_rq */
	unsigned cpu, clock;				/* in struct rq */
	unsigned parent, period, period_end, throttles; /* in struct task_group */
};

/* In struct kvm_vcpu. */
struct vcpu_offsets {
	unsigned notifier;
	unsigned waiter;       /* set while KVM blocks the vCPU, as for a halt */
	unsigned pages_queued; /* asynchronous page faults */
	unsigned paused;       /* set by a VMM that resumes a guest with kvmclock, until its next entry */
};

struct settings {
	unsigned events;	       /* a bit for each kind */
	unsigned counts_accesses;      /* whether any of those is a kind of access */
	unsigned splits;	       /* whether the scheduler's programs run */
	unsigned entry_ends_userspace; /* where there is no kvm_fpu to come first */
	/* From the start of struct kvm_vcpu, or of the VMCB. */
	unsigned vcpu_id_offset, vcpu_index_offset, vmx_reason_offset, vmcb_offset, svm_code_offset;
	unsigned rcx_offset, vmx_qualification_offset; /* without the first, tracepoints give all accesses */
	struct direct_reads direct;
	struct task_offsets task;
	struct queue_offsets queue;
	struct vcpu_offsets vcpu;
};

/*
 * Programs move this plus a field's offset in struct settings into a register. The loader replaces that
 * constant with the value of the field.
 */
#define SETTING_PLACEHOLDER 0x6b760000

/*
 * Programs load from this far below a pointer, and further by a field's offset in struct settings. The loader
 * replaces that distance with the value of the field.
 */
#define FIELD_PLACEHOLDER 0x7000

/*
 * Programs call the cast as a helper of this number, and the loader puts the kernel function in its place.
 * libbpf could link it, but where it is missing would look through all modules, which needs CAP_SYS_ADMIN.
 */
#define CAST_PLACEHOLDER 0x6b766d
