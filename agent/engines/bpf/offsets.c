/* offsets.c: finds each field that the BPF programs read, wherever this kernel keeps it. */
#include "agent/engines/bpf/offsets.h"

#include <bpf/btf.h>

#define RCX_INDEX 1

/* 0 if it is not there. No field that is looked up this way is the first of its struct. */
static unsigned field(const struct btf *btf, const char *struct_name, const char *path)
{
	return MAX(kernel_field(btf, struct_name, path), 0);
}

static unsigned rcx_offset(const struct btf *btf)
{
	unsigned registers = field(btf, "kvm_vcpu", "arch.regs");

	return registers ? registers + RCX_INDEX * sizeof(uint64_t) : 0;
}

static bool find_vmx(struct settings *settings, const struct btf *btf)
{
	/* Kernels with TDX keep these in `vt`, which VMX and TDX vCPUs have at the same offset. */
	unsigned reason = field(btf, "vcpu_vmx", "exit_reason") ?: field(btf, "vcpu_vmx", "vt.exit_reason");
	unsigned qualification = field(btf, "vcpu_vmx", "exit_qualification")
					 ?: field(btf, "vcpu_vmx", "vt.exit_qualification");

	if (!reason || kernel_field(btf, "vcpu_vmx", "vcpu") != 0)
		return false;
	settings->vmx_reason_offset = reason;
	settings->vmx_qualification_offset = qualification;
	settings->rcx_offset = qualification ? rcx_offset(btf) : 0;
	return true;
}

static bool find_svm(struct settings *settings, const struct btf *btf)
{
	unsigned vmcb = field(btf, "vcpu_svm", "vmcb"), code = field(btf, "vmcb", "control.exit_code");

	if (!vmcb || !code || kernel_field(btf, "vcpu_svm", "vcpu") != 0)
		return false;
	settings->vmcb_offset = vmcb;
	settings->svm_code_offset = code;
	/* The processor fixes the layout of the VMCB, in which exit_info_1 follows the code. */
	settings->rcx_offset = rcx_offset(btf);
	return true;
}

static struct direct_reads find_direct_reads(const struct btf *kernel)
{
	int cast = btf__find_by_name_kind(kernel, "bpf_rdonly_cast", BTF_KIND_FUNC);
	int word = btf__find_by_name_kind(kernel, "atomic64_t", BTF_KIND_TYPEDEF);
	unsigned tid = field(kernel, "task_struct", "pid"), pid = field(kernel, "task_struct", "tgid");

	if (cast <= 0 || word <= 0 || !tid || !pid)
		return (struct direct_reads){ 0 };
	return (struct direct_reads){ cast, btf__resolve_type(kernel, word), tid, pid };
}

static struct task_offsets find_task(const struct btf *kernel)
{
	const char *task = "task_struct";
	unsigned name = field(kernel, task, "comm");

	return (struct task_offsets){
		.tid = field(kernel, task, "pid"),
		.pid = field(kernel, task, "tgid"),
		.state = field(kernel, task, "__state") ?: field(kernel, task, "state"),
		.jobctl = field(kernel, task, "jobctl"),
		.leader = field(kernel, task, "group_leader"),
		.name = name,
		.rest_of_name = name + sizeof(uint64_t),
		.notifier = field(kernel, task, "preempt_notifiers.first"),
		.queue = field(kernel, task, "se.cfs_rq"),
		.throttled = field(kernel, task, "throttled"),
	};
}

static struct queue_offsets find_queue(const struct btf *kernel)
{
	const char *group = "task_group";
	struct queue_offsets queue = {
		.cpu_queue = field(kernel, "cfs_rq", "rq"),
		.group = field(kernel, "cfs_rq", "tg"),
		/* The first, from Linux 6.6 on, does not slow down with the CPU's frequency. */
		.throttled_ns = field(kernel, "cfs_rq", "throttled_clock_self_time") ?:
				field(kernel, "cfs_rq", "throttled_clock_pelt_time") ?:
				field(kernel, "cfs_rq", "throttled_clock_task_time"),
		.cpu = field(kernel, "rq", "cpu"),
		.parent = field(kernel, group, "parent"),
		.period = field(kernel, group, "cfs_bandwidth.period"),
		.throttles = field(kernel, group, "cfs_bandwidth.nr_throttled"),
	};

	if (!field(kernel, "task_struct", "se.cfs_rq"))
		return (struct queue_offsets){ 0 };
	if (queue.cpu_queue && queue.cpu)
		queue.clock = field(kernel, "rq", "clock");
	if (queue.group && queue.parent && queue.period && queue.throttles)
		queue.period_end = field(kernel, group, "cfs_bandwidth.period_timer._softexpires");
	return queue;
}

static struct vcpu_offsets find_vcpu(const struct btf *btf)
{
	struct vcpu_offsets vcpu = {
		.notifier = field(btf, "kvm_vcpu", "preempt_notifier.link"),
		.pages_queued = field(btf, "kvm_vcpu", "async_pf.queued"),
		.paused = field(btf, "kvm_vcpu", "arch.pvclock_set_guest_stopped_request"),
	};

	if (vcpu.notifier)
		vcpu.waiter = field(btf, "kvm_vcpu", "wait.task");
	return vcpu;
}

int offsets_find(struct settings *settings, const struct kernel_types *types, struct error *err)
{
	if (types->kernel) {
		settings->direct = find_direct_reads(types->kernel);
		settings->task = find_task(types->kernel);
		settings->queue = find_queue(types->kernel);
		settings->vcpu = find_vcpu(types->kvm);
	}
	if (!types->vendor_module)
		return 0;
	if (!find_vmx(settings, types->kvm) && !find_svm(settings, types->kvm))
		return error_set(
			err, -EOPNOTSUPP,
			"cannot learn where %s keeps the exit reason from /sys/kernel/btf/%s; BPF needs "
			"a kernel built with CONFIG_DEBUG_INFO_BTF_MODULES",
			types->vendor_module, types->vendor_module);
	settings->vcpu_id_offset = field(types->kvm, "kvm_vcpu", "vcpu_id");
	settings->vcpu_index_offset = field(types->kvm, "kvm_vcpu", "vcpu_idx");
	return 0;
}

bool offsets_allow_scheduler(const struct settings *settings)
{
	const struct task_offsets *task = &settings->task;

	return task->tid && task->pid && task->state && task->jobctl && task->leader && task->name &&
	       task->notifier;
}
