/* kvm_counters.c: finds KVM's counters, and turns their readings into measures. */
#include "agent/engines/bpf/kvm_counters.h"

#include <bpf/btf.h>
#include <stdlib.h>
#include <string.h>

#include "agent/engines/bpf/callable.h"
#include "agent/engines/bpf/counters_layout.h"
#include "common/base/keymap.h"
#include "common/base/times.h"

/*
 * A VM counts as dirty-logged once more than this (1 GiB) is, or half of its memory. A display is always
 * logged, but is smaller. Half alone would not do: the memory of devices can be larger than all RAM.
 */
#define SURELY_RAM_PAGES (1u << 18)

extern const char counters_object[], counters_object_end[];

struct counter_field {
	const char *path;
	enum measure measure;
	bool is_gauge;
	const char *earlier_path; /* where Linux had it before 5.14, or NULL */
};

static const struct counter_field vcpu_fields[COUNTERS_OF_VCPU] = {
	{ "stat.pf_taken", MEASURE_FAULTS_TAKEN, false },
	{ "stat.pf_fixed", MEASURE_FAULTS_FIXED, false },
	{ "stat.generic.halt_poll_success_ns", MEASURE_POLL_SUCCESS_NS, false, "stat.halt_poll_success_ns" },
	{ "stat.generic.halt_poll_fail_ns", MEASURE_POLL_FAIL_NS, false, "stat.halt_poll_fail_ns" },
	{ "stat.nested_run", MEASURE_NESTED_ENTRIES, false },
	{ "stat.guest_mode", MEASURE_NESTED_NS, true },
};

/* The last is a set of bits. */
#define VM_FIELD_INHIBITS (COUNTERS_OF_VM - 1)
static const struct counter_field vm_fields[COUNTERS_OF_VM] = {
	{ "stat.pages_4k", MEASURE_PAGES_4K_NS, true },
	{ "stat.pages_2m", MEASURE_PAGES_2M_NS, true },
	{ "stat.pages_1g", MEASURE_PAGES_1G_NS, true },
	{ "arch.apicv_inhibit_reasons", MEASURE_APICV_OFF_NS, true },
};

/* Kernels number these differently. Any other counts only in apicv_off_ns. */
#define INHIBIT(name) "APICV_INHIBIT_REASON_" #name
static const struct {
	const char *name;
	enum measure measure;
} inhibits[] = {
	{ INHIBIT(DISABLE), MEASURE_APICV_DISABLED_NS },
	{ INHIBIT(DISABLED), MEASURE_APICV_DISABLED_NS },
	{ INHIBIT(HYPERV), MEASURE_APICV_HYPERV_NS },
	{ INHIBIT(PIT_REINJ), MEASURE_APICV_PIT_NS },
	{ INHIBIT(IRQWIN), MEASURE_APICV_IRQ_WINDOW_NS },
	{ INHIBIT(X2APIC), MEASURE_APICV_APIC_SETUP_NS },
	{ INHIBIT(APIC_ID_MODIFIED), MEASURE_APICV_APIC_SETUP_NS },
	{ INHIBIT(APIC_BASE_MODIFIED), MEASURE_APICV_APIC_SETUP_NS },
	{ INHIBIT(PHYSICAL_ID_ALIASED), MEASURE_APICV_APIC_SETUP_NS },
	{ INHIBIT(PHYSICAL_ID_TOO_BIG), MEASURE_APICV_APIC_SETUP_NS },
	{ INHIBIT(LOGICAL_ID_ALIASED), MEASURE_APICV_APIC_SETUP_NS },
	{ INHIBIT(ABSENT), MEASURE_APICV_ABSENT_NS },
	{ INHIBIT(SEV), MEASURE_APICV_SEV_NS },
};

struct vcpu_key {
	uint64_t address;
	uint32_t pid, tid;
};

/* A vCPU as it was last read. */
struct watched_vcpu {
	struct vcpu_key key;
	uint64_t kvm, read_ns;
	unsigned long long values[COUNTERS_OF_VCPU];
};

struct kvm_counters {
	struct callable program;
	struct counter_batch *batch;
	uint64_t inhibit_bits[MEASURE_COUNT]; /* the kernel's bits that each measure stands for */
	VECTOR(struct watched_vcpu) vcpus;
	struct keymap keys; /* of `vcpus` */
};

/* What one process has come to in a quantum. Nearly always that is one VM. */
struct process_sums {
	uint32_t pid;
	uint64_t counted_ns;
	struct measure_sums of_vcpus;
	u128 pages[VM_FIELD_INHIBITS];
	uint64_t inhibits, memory_pages, logged_pages;
};

/* Also clears `*all_found` if it is missing. */
static int need(const struct btf *btf, const char *struct_name, const char *path, int *all_found)
{
	int offset = kernel_field(btf, struct_name, path);

	*all_found &= offset != FIELD_NOT_FOUND;
	return offset;
}

static int find_counter(const struct btf *btf, const char *struct_name, const struct counter_field *field)
{
	int offset = kernel_field(btf, struct_name, field->path);

	if (offset == FIELD_NOT_FOUND && field->earlier_path)
		return kernel_field(btf, struct_name, field->earlier_path);
	return offset;
}

static bool find_offsets(struct counter_offsets *offsets, const struct btf *btf)
{
	int has_owner = true;

	offsets->owner = (typeof(offsets->owner)){
		.vcpu_kvm = need(btf, "kvm_vcpu", "kvm", &has_owner),
		.vcpu_pid = need(btf, "kvm_vcpu", "pid", &has_owner),
		.pid_tasks = need(btf, "pid", "tasks", &has_owner),
		.task_links = need(btf, "task_struct", "pid_links", &has_owner),
		.task_tid = need(btf, "task_struct", "pid", &has_owner),
		.task_mm = need(btf, "task_struct", "mm", &has_owner),
		.kvm_mm = need(btf, "kvm", "mm", &has_owner),
		.kvm_users = need(btf, "kvm", "users_count", &has_owner),
	};
	offsets->has_memory = true;
	offsets->memory = (typeof(offsets->memory)){
		.kvm_slots = need(btf, "kvm", "memslots", &offsets->has_memory),
		.generation = need(btf, "kvm_memslots", "generation", &offsets->has_memory),
		.root = need(btf, "kvm_memslots", "gfn_tree.rb_node", &offsets->has_memory),
		.node_index = need(btf, "kvm_memslots", "node_idx", &offsets->has_memory),
		.left = need(btf, "rb_node", "rb_left", &offsets->has_memory),
		.right = need(btf, "rb_node", "rb_right", &offsets->has_memory),
		.nodes = need(btf, "kvm_memory_slot", "gfn_node", &offsets->has_memory),
		.pages = need(btf, "kvm_memory_slot", "npages", &offsets->has_memory),
		.flags = need(btf, "kvm_memory_slot", "flags", &offsets->has_memory),
	};
	if (offsets->has_memory)
		offsets->memory.node_bytes =
			btf__resolve_size(btf, btf__find_by_name_kind(btf, "rb_node", BTF_KIND_STRUCT));
	for (int i = 0; i < COUNTERS_OF_VCPU; i++)
		offsets->of_vcpu[i] = find_counter(btf, "kvm_vcpu", &vcpu_fields[i]);
	for (int i = 0; i < COUNTERS_OF_VM; i++)
		offsets->of_vm[i] = find_counter(btf, "kvm", &vm_fields[i]);
	return has_owner;
}

static void find_inhibits(struct kvm_counters *counters, const struct btf *btf)
{
	int id = btf__find_by_name_kind(btf, "kvm_apicv_inhibit", BTF_KIND_ENUM);
	const struct btf_type *type = id > 0 ? btf__type_by_id(btf, id) : NULL;

	for (int i = 0; type && i < btf_vlen(type); i++) {
		const struct btf_enum *reason = &btf_enum(type)[i];

		for (size_t known = 0; known < ARRAY_SIZE(inhibits) && (unsigned)reason->val < 64; known++)
			if (!strcmp(btf__name_by_offset(btf, reason->name_off), inhibits[known].name))
				counters->inhibit_bits[inhibits[known].measure] |= UINT64_C(1) << reason->val;
	}
}

int kvm_counters_new(struct kvm_counters **out, const struct kernel_types *types, struct error *err)
{
	struct counter_offsets offsets;
	struct callable program;

	if (!find_offsets(&offsets, types->kvm))
		return error_set(err, -EOPNOTSUPP,
				 "cannot find KVM's counters; that needs a kernel built with "
				 "CONFIG_DEBUG_INFO_BTF_MODULES");
	int ret = callable_open(&program, "kvmstat_counters", counters_object, counters_object_end);

	if (ret < 0)
		return error_set(err, ret, "cannot load the BPF program that reads KVM's counters: %s",
				 strerror(-ret));
	struct kvm_counters *counters = xcalloc(1, sizeof(*counters));

	counters->program = program;
	counters->batch = program.globals;
	counters->batch->offsets = offsets;
	find_inhibits(counters, types->kvm);
	*out = counters;
	return 0;
}

void kvm_counters_free(struct kvm_counters *counters)
{
	if (!counters)
		return;
	callable_close(&counters->program);
	keymap_release(&counters->keys);
	free(counters->vcpus.items);
	free(counters);
}

/* Fills in the batch's readings, and returns their time. If the program cannot run, none has a `kvm`. */
static uint64_t read_batch(struct kvm_counters *counters, const struct watched_vcpu *vcpus, size_t count)
{
	for (size_t i = 0; i < count; i++)
		counters->batch->readings[i] =
			(struct counter_reading){ .vcpu = vcpus[i].key.address, .tid = vcpus[i].key.tid };
	counters->batch->count = count;
	callable_run(&counters->program);
	return clock_ns(CLOCK_MONOTONIC);
}

static void keep(struct kvm_counters *counters, struct vcpu_key key, const struct counter_reading *reading,
		 uint64_t now_ns)
{
	struct watched_vcpu *vcpu = VECTOR_PUSH(&counters->vcpus);

	*vcpu = (struct watched_vcpu){ .key = key, .kvm = reading->kvm, .read_ns = now_ns };
	memcpy(vcpu->values, reading->of_vcpu, sizeof(vcpu->values));
	keymap_add(&counters->keys, &key, sizeof(key));
}

void kvm_counters_watch(struct kvm_counters *counters, uint32_t pid, uint32_t tid, uint64_t vcpu_address)
{
	const struct watched_vcpu vcpu = { .key = { vcpu_address, pid, tid } };

	if (!counters || !vcpu_address ||
	    keymap_find(&counters->keys, &vcpu.key, sizeof(vcpu.key)) != KEYMAP_NONE)
		return;
	uint64_t now_ns = read_batch(counters, &vcpu, 1);

	if (counters->batch->readings[0].kvm)
		keep(counters, vcpu.key, &counters->batch->readings[0], now_ns);
}

/* A counter falls if root clears it in debugfs, or if the thread has a new vCPU at the old one's address. */
static bool continues(const struct watched_vcpu *vcpu, const struct counter_reading *reading)
{
	for (int i = 0; i < COUNTERS_OF_VCPU; i++)
		if (!vcpu_fields[i].is_gauge && reading->of_vcpu[i] < vcpu->values[i])
			return false;
	return reading->kvm == vcpu->kvm;
}

static void add_reading(struct process_sums *sums, const struct counter_offsets *offsets,
			const struct watched_vcpu *vcpu, const struct counter_reading *reading,
			uint64_t now_ns)
{
	uint64_t elapsed_ns = now_ns - vcpu->read_ns;

	sums->pid = vcpu->key.pid;
	if (reading->has_vm) {
		for (int i = 0; i < VM_FIELD_INHIBITS; i++)
			sums->pages[i] += MAX((int64_t)reading->of_vm[i], 0);
		sums->inhibits |= reading->of_vm[VM_FIELD_INHIBITS];
		sums->memory_pages += reading->memory_pages;
		sums->logged_pages += reading->logged_pages;
	}
	if (!continues(vcpu, reading))
		return;
	sums->counted_ns = MAX(sums->counted_ns, elapsed_ns);
	for (int i = 0; i < COUNTERS_OF_VCPU; i++)
		if (offsets->of_vcpu[i] != FIELD_NOT_FOUND)
			measure_sums_add(&sums->of_vcpus, vcpu_fields[i].measure,
					 vcpu_fields[i].is_gauge ? (u128)reading->of_vcpu[i] * elapsed_ns
								 : reading->of_vcpu[i] - vcpu->values[i]);
}

static void add_inhibits(struct measure_sums *measures, const struct kvm_counters *counters, uint64_t bits,
			 uint64_t counted_ns)
{
	uint64_t disabled = bits & counters->inhibit_bits[MEASURE_APICV_DISABLED_NS];

	measure_sums_add(measures, MEASURE_APICV_OFF_NS, bits ? counted_ns : 0);
	/* Where the host has no APICv, what else would inhibit it is no cause. */
	for (enum measure id = 0; id < MEASURE_COUNT; id++)
		if (counters->inhibit_bits[id])
			measure_sums_add(measures, id,
					 (disabled ?: bits) & counters->inhibit_bits[id] ? counted_ns : 0);
}

/* Hands the process over, if it has anything, and empties `sums`. */
static void finish_process(const struct kvm_counters *counters, struct process_sums *sums,
			   kvm_counters_visitor *visit, void *context)
{
	const int *offsets = counters->batch->offsets.of_vm;
	struct measure_sums *measures = &sums->of_vcpus;
	uint64_t counted_ns = sums->counted_ns;
	bool is_logged = sums->logged_pages > MIN(sums->memory_pages / 2, SURELY_RAM_PAGES);

	if (counted_ns) {
		measure_sums_add(measures, MEASURE_COUNTED_NS, counted_ns);
		for (int i = 0; i < VM_FIELD_INHIBITS; i++)
			if (offsets[i] != FIELD_NOT_FOUND)
				measure_sums_add(measures, vm_fields[i].measure, sums->pages[i] * counted_ns);
		if (offsets[VM_FIELD_INHIBITS] != FIELD_NOT_FOUND)
			add_inhibits(measures, counters, sums->inhibits, counted_ns);
		if (sums->memory_pages)
			measure_sums_add(measures, MEASURE_DIRTY_LOGGING_NS, is_logged ? counted_ns : 0);
		visit(context, sums->pid, measures);
	}
	*sums = (struct process_sums){ 0 };
}

static int compare_owners(const void *left, const void *right)
{
	const struct watched_vcpu *a = left, *b = right;

	return COMPARE(a->key.pid, b->key.pid) ?: COMPARE(a->kvm, b->kvm);
}

void kvm_counters_collect(struct kvm_counters *counters, kvm_counters_visitor *visit, void *context)
{
	if (!counters || !counters->vcpus.count)
		return;
	struct watched_vcpu *vcpus = counters->vcpus.items;
	size_t count = counters->vcpus.count;
	struct process_sums sums = { 0 };
	uint64_t now_ns = 0;

	qsort(vcpus, count, sizeof(*vcpus), compare_owners);
	counters->batch->last_kvm = 0;
	/* The list is rebuilt in place, from the vCPUs that still exist. */
	counters->vcpus.count = 0;
	keymap_reset(&counters->keys);
	for (size_t i = 0; i < count; i++) {
		const struct counter_reading *reading = &counters->batch->readings[i % COUNTERS_BATCH];

		if (i % COUNTERS_BATCH == 0)
			now_ns = read_batch(counters, &vcpus[i], MIN(count - i, COUNTERS_BATCH));
		if (!reading->kvm)
			continue;
		if (vcpus[i].key.pid != sums.pid)
			finish_process(counters, &sums, visit, context);
		add_reading(&sums, &counters->batch->offsets, &vcpus[i], reading, now_ns);
		keep(counters, vcpus[i].key, reading, now_ns);
	}
	finish_process(counters, &sums, visit, context);
}
