/* switches.bpf.h: reads from a task what parts.h and holders.h need to know of a context switch. */
#pragma once

#include "agent/engines/bpf/quota.bpf.h"
#include "agent/engines/bpf/waits.bpf.h"

#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED 0x4
#define TASK_TRACED 0x8
#define TASK_FROZEN 0x8000	     /* by the freezer of cgroup v1 */
#define JOBCTL_TRAP_FREEZE (1 << 23) /* by that of cgroup v2 */

/* The VMM's flag of a pause is not read for an exit that is shorter than any pause. */
#define PAUSE_FROM_NS 1000000

struct cpu {
	__u32 number;
	__u64 clock_ns; /* of the ring of holders */
};

/* The scheduler has just read its own clock, and loading that is several times cheaper than a helper. */
static __always_inline struct cpu cpu_of_task(__u64 task)
{
	if (!SETTING(queue.clock))
		return (struct cpu){ bpf_get_smp_processor_id(), bpf_ktime_get_ns() };
	__u64 queue = FIELD(u64, task, task.queue), cpu_queue = FIELD(u64, queue, queue.cpu_queue);

	return (struct cpu){ FIELD(u32, cpu_queue, queue.cpu), FIELD(u64, cpu_queue, queue.clock) };
}

static __always_inline void note_holder(struct holder *holder, __u64 task, __u64 clock_ns)
{
	__u64 leader = FIELD(u64, task, task.leader);

	holder->since_ns = clock_ns;
	holder->pid = FIELD(u32, task, task.pid);
	holder->name.words[0] = FIELD(u64, leader, task.name);
	holder->name.words[1] = FIELD(u64, leader, task.rest_of_name);
}

/* The OFF_ bits that KVM has to add for a thread that blocks inside KVM_RUN. */
static __always_inline __u32 off_bits_in_kvm(struct slot *slot, __u64 notifier, __u32 off)
{
	if (!SETTING(vcpu.waiter) || off & OFF_DEEP)
		return OFF_IN_KVM;
	/* The tracepoints of arm64 pass no vCPU. Through memory the pointer becomes a number. */
	if (UNLIKELY(!slot->vcpu_address)) {
		*(volatile __u64 *)&slot->stack.frames[0] = notifier;
		slot->vcpu_address = *(volatile __u64 *)&slot->stack.frames[0] - SETTING(vcpu.notifier);
	}
	if (!(off & OFF_HALTED) && !read_kernel_word(slot->vcpu_address + SETTING(vcpu.waiter)))
		return OFF_IN_KVM;
	if (SETTING(vcpu.pages_queued) &&
	    (__u32)read_kernel_word(slot->vcpu_address + SETTING(vcpu.pages_queued)))
		return OFF_IN_KVM | OFF_HALTED | OFF_PAGE;
	return OFF_IN_KVM | OFF_HALTED;
}

static __always_inline void switch_out(struct slot *slot, __u64 task, int preempted, __u32 cpu, __u64 now_ns)
{
	__u32 state = preempted ? 0 : FIELD(u32, task, task.state), off = 0;

	if (state) {
		__u64 notifier = FIELD(u64, task, task.notifier);

		off = OFF_BLOCKED | (state & TASK_UNINTERRUPTIBLE ? OFF_DEEP : 0);
		if (pairing_is_pending(&slot->pairing) && exit_is_halt(control.isa, slot->pairing.exit_code))
			off |= OFF_HALTED;
		if (notifier)
			off |= off_bits_in_kvm(slot, notifier, off);
		else if (state & (TASK_STOPPED | TASK_FROZEN) ||
			 FIELD(u64, task, task.jobctl) & JOBCTL_TRAP_FREEZE)
			off |= OFF_STOPPED;
		else if (state & TASK_TRACED)
			off |= OFF_TRACED;
	}
	split_switch_out(&slot->split, &slot->pairing, now_ns, off);
	slot->out_cpu = cpu;
	quota_switch_out(slot, task);
}

static __always_inline int vmm_has_paused(const struct slot *slot, __u64 task, __u64 now_ns)
{
	return SETTING(vcpu.paused) && slot->split.sleep != SLEEP_NONE && slot->vcpu_address &&
	       now_ns - slot->pairing.exit_ns >= PAUSE_FROM_NS && !FIELD(u64, task, task.notifier) &&
	       (__u8)read_kernel_word(slot->vcpu_address + SETTING(vcpu.paused));
}

/*
 * A thread that was preempted waited on that CPU, until another took it over. Where one that was woken waited
 * is unknown, but the CPU that it gets cannot have been free before.
 */
static __always_inline void book_wait(const struct thread *thread, const struct absence *absence,
				      const struct cpu *cpu, __u64 now_ns)
{
	struct slot *slot = thread->slot;
	__u64 amount_ns = amount_to_book(absence->waiting_ns, LONG_WAIT_NS, &slot->short_waits_ns);

	if (LIKELY(!amount_ns))
		return;
	__u32 number = absence->sleep == SLEEP_NONE ? slot->out_cpu : cpu->number;
	const struct holders *holders = bpf_map_lookup_elem(&cpus, &number);

	if (!holders)
		return;
	blame_begin(&slot->blame, holders, cpu->clock_ns, absence->waiting_ns, amount_ns);
	blame_all(thread->number, bank_at(now_ns), number);
}

/* The thread has not run yet, so its stack still shows where it slept. */
static __always_inline void book_place(const struct thread *thread, const struct absence *absence, __u64 task,
				       __u64 now_ns)
{
	struct slot *slot = thread->slot;
	__u64 amount_ns = amount_to_book(absence->asleep_ns, LONG_SLEEP_NS, &slot->short_sleeps_ns);

	if (!amount_ns)
		return;
	__u32 kind = absence->sleep == SLEEP_PAGE      ? WAITED_PAGE
		     : FIELD(u64, task, task.notifier) ? WAITED_IN_KVM
						       : WAITED_IN_VMM;

	bpf_get_task_stack((void *)task, &slot->stack, sizeof(slot->stack), 0);
	book_sleep(thread->number, bank_at(now_ns), kind, absence->asleep_ns, amount_ns);
}

static __always_inline void switch_in(const struct thread *thread, __u64 task, const struct cpu *cpu,
				      __u64 now_ns)
{
	struct slot *slot = thread->slot;
	struct absence absence;

	if (vmm_has_paused(slot, task, now_ns))
		split_learn_of_pause(&slot->split);
	split_switch_in(&slot->split, &slot->pairing, now_ns, quota_throttled_ns(slot, task, now_ns),
			&absence);
	if (UNLIKELY(absence.throttled_ns))
		book_unnamed(&slot->banks[bank_at(now_ns)], WAITED_QUOTA, absence.throttled_ns);
	book_wait(thread, &absence, cpu, now_ns);
	if (absence.sleep == SLEEP_PLAIN || absence.sleep == SLEEP_PAGE)
		book_place(thread, &absence, task, now_ns);
}
