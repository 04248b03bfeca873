/*
 * fleet_model.h: a made-up fleet whose cells vary as real ones do. The same host and quantum always give the
 * same summary, so that every peer in a benchmark gets the same data.
 *
 * Each VM has its own rate and typical latency for each reason, and both wander. Latencies are log-normal
 * with sampling noise, plus rare stalls of up to 40 ms.
 *
 * With `has_causes`, the same exits come as the BPF engine sends them on an OpenStack host: with wake-ups,
 * parts, working time, waits, KVM's counters and the labels of VMs. In a fifth of the cells the time is split
 * over several parts, and in the others it is all the kernel's. In either mode, one VM in 20 changes hosts
 * every six hours, and another one in 20 changes projects every ten days.
 */
#pragma once

#include <math.h>
#include <string.h>

#include "common/base/times.h"
#include "common/model/sleep_place.h"
#include "common/model/working_time.h"
#include "tests/tools/seeded_random.h"

#define MODEL_REASONS 12
#define MODEL_PROJECTS 500
#define MODEL_STAY_NS (6 * NS_PER_HOUR)
#define MODEL_OWNERSHIP_NS (10 * NS_PER_DAY)
/* The most waits that one VM has. */
#define MODEL_WAITS 6

struct model {
	unsigned hosts, vms;
	uint64_t start_ns, quantum_ns;
	bool has_causes;
};

static const struct model_reason {
	const char *name;
	unsigned code;
	double rate, typical_ns, sigma;
} model_reasons[MODEL_REASONS] = {
	{ "EXTERNAL_INTERRUPT", 1, 1000, 2400, 0.35 },
	{ "INTERRUPT_WINDOW", 7, 100, 700, 0.3 },
	{ "CPUID", 10, 5, 650, 0.25 },
	{ "HLT", 12, 2000, 90000, 0.9 },
	{ "VMCALL", 18, 50, 1500, 0.35 },
	{ "IO_INSTRUCTION", 30, 10, 12000, 0.4 },
	{ "MSR_READ", 31, 30, 800, 0.3 },
	{ "MSR_WRITE", 32, 8000, 900, 0.35 },
	{ "PAUSE_INSTRUCTION", 40, 200, 1100, 0.4 },
	{ "EPT_VIOLATION", 48, 100, 3000, 0.5 },
	{ "EPT_MISCONFIG", 49, 1000, 2100, 0.4 },
	{ "PREEMPTION_TIMER", 52, 500, 650, 0.3 },
};

static inline double model_uniform(uint64_t *seed)
{
	return (double)(random_next(seed) >> 11) * 0x1p-53;
}

/* Near enough to normal: the sum of four uniform numbers. */
static inline double model_normal(uint64_t *seed)
{
	uint64_t bits = random_next(seed);
	uint64_t sum = (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);

	return ((double)sum / 65536 - 2) * 1.732;
}

static inline uint64_t model_count(uint64_t *seed, double expected)
{
	double drawn =
		expected + (expected > 1 ? sqrt(expected) * model_normal(seed) + 0.5 : model_uniform(seed));

	return drawn > 0 ? (uint64_t)drawn : 0;
}

/* Moments that fit the histogram: each bucket's samples lie around some point inside it. */
static inline struct moments model_moments(const struct histogram *histogram, uint64_t *seed)
{
	struct moments moments = { 0 };
	double squares = 0;

	for (uint32_t i = 0; i < histogram->length; i++) {
		uint64_t low_ns = bucket_lowest_ns(histogram->buckets[i]), count = histogram->counts[i];
		uint64_t at_ns = low_ns + (random_next(seed) >> 32) *
						  (bucket_highest_ns(histogram->buckets[i]) - low_ns) /
						  UINT32_MAX;

		moments.min_ns = i ? moments.min_ns : at_ns;
		moments.max_ns = at_ns;
		moments.count += count;
		moments.total_ns += (u128)at_ns * count;
		squares += (double)at_ns * (double)at_ns * (double)count;
	}
	moments.m2 = fmax(squares - pow((double)(uint64_t)moments.total_ns, 2) / (double)moments.count, 0);
	return moments;
}

static inline struct cell model_cell(double samples, double typical_ns, double sigma, uint64_t *seed,
				     struct arena *arena)
{
	const double spread = sigma * 8 / M_LN2, centre = 8 * log2(typical_ns) - 16;
	const unsigned first = fmax(centre - 3 * spread, 16), last = centre + 4 * spread,
		       stalls = bucket_of(50000);
	uint64_t dense[BUCKET_COUNT] = { 0 };
	struct stats stats = { .counts = dense + first,
			       .first_bucket = first,
			       .bucket_count = MAX(last, bucket_of(40 * NS_PER_MS)) + 1 - first };
	/* The bell curve, by two multiplications a bucket. */
	double z = (first - centre) / spread, expected = samples / spread / 2.5066 * exp(-z * z / 2);
	double ratio = exp(-(z + 0.5 / spread) / spread), bend = exp(-1 / spread / spread);
	struct cell cell = { .vcpu = VCPU_NONE };

	for (unsigned bucket = first; bucket <= last; bucket++, expected *= ratio, ratio *= bend)
		dense[bucket] = model_count(seed, expected);
	dense[(unsigned)centre] += !dense[(unsigned)centre];
	for (uint64_t left = model_count(seed, samples * 5e-5), drawn; left; left -= drawn) {
		drawn = left / 32 + 1;
		dense[MAX(first, stalls + (unsigned)(75 * model_uniform(seed) * model_uniform(seed)))] +=
			drawn;
	}
	cell.histogram = stats_histogram(&stats, arena);
	cell.moments = model_moments(&cell.histogram, seed);
	return cell;
}

static inline struct labels model_labels(unsigned host, struct arena *arena)
{
	static const char *const cpus[] = { "Intel(R) Xeon(R) Gold 6338", "Intel(R) Xeon(R) Gold 6248R",
					    "Intel(R) Xeon(R) Platinum 8480+" };
	struct labels labels = { 0 };

	labels_set(&labels, "cpu", cpus[host % 3], arena);
	labels_set(&labels, "engine", "bpf", arena);
	labels_set(&labels, "isa", "vmx", arena);
	labels_set(&labels, "kernel", host % 5 ? "6.1.0-25-amd64" : "6.1.0-26-amd64", arena);
	labels_set(&labels, "microcode", "0xd0003e7", arena);
	labels_set(&labels, "rack", arena_printf(arena, "r%03u", host / 40), arena);
	return labels;
}

/* How many periods have begun by then. Those of each `key` begin at a time of their own. */
static inline uint64_t model_turns(uint64_t key, uint64_t period_ns, uint64_t time_ns)
{
	return (time_ns + random_next(&key) % period_ns) / period_ns;
}

/* The number of the VM in one of a host's places. Pairs of hosts trade their last VM back and forth. */
static inline unsigned model_vm_number(const struct model *model, unsigned host, unsigned place,
				       uint64_t time_ns)
{
	if (place % 20 == 19 && (host ^ 1) < model->hosts)
		host ^= model_turns(host / 2, MODEL_STAY_NS, time_ns) % 2;
	return host * model->vms + place;
}

/* `fixed` gives what stays the same for this VM, and `seed` what changes. */
static inline struct vm model_vm(unsigned number, uint64_t length_ns, uint64_t *fixed, uint64_t *seed,
				 struct arena *arena)
{
	unsigned long long high = random_next(fixed), low = random_next(fixed);
	struct vm vm = { arena_printf(arena, "instance-%08x", number),
			 arena_printf(arena, "%08llx-%04llx-4%03llx-%04llx-%012llx", high >> 32,
				      high >> 16 & 0xffff, high & 0xfff, low >> 48, low & 0xffffffffffff) };
	uint64_t vcpu_ns = length_ns << random_next(fixed) % 4;
	uint64_t runq_ns = (uint64_t)((double)vcpu_ns * 0.01 * model_uniform(seed));
	uint64_t host_cpu_ns = (uint64_t)((double)vcpu_ns * 0.05 * model_uniform(seed));

	vm.measures = measures_of_vm_times(
		(u128[VM_TIME_COUNT]){ length_ns, vcpu_ns, vcpu_ns, runq_ns, host_cpu_ns }, arena);
	return vm;
}

static inline struct labels model_vm_labels(unsigned number, unsigned vcpus, uint64_t time_ns,
					    struct arena *arena)
{
	uint64_t owner = (uint64_t)number << 32 |
			 (number % 20 == 7 ? model_turns(number, MODEL_OWNERSHIP_NS, time_ns) : 0);
	uint64_t project = random_next(&owner) % MODEL_PROJECTS, id = project;
	unsigned long long high = random_next(&id), low = random_next(&id);
	const struct label items[] = {
		{ "flavor", arena_printf(arena, "m1.c%u", vcpus) },
		{ "name", arena_printf(arena, "web-%u", number) },
		{ "project", arena_printf(arena, "project-%03u", (unsigned)project) },
		{ "project_id", arena_printf(arena, "%016llx%016llx", high, low) },
	};

	return (struct labels){ arena_copy(arena, items, sizeof(items)), ARRAY_SIZE(items) };
}

/* From half to all of a share. */
static inline uint64_t model_some(u128 whole, double share, uint64_t *seed)
{
	return (uint64_t)((double)whole * share * (1 + model_uniform(seed)) / 2);
}

/* Halts sleep and wait, port I/O goes to the VMM, and the wake-ups of three VMs in five wait. */
static inline void model_split(struct cell *cell, const struct reason *reason, uint64_t *seed,
			       struct arena *arena)
{
	u128 *parts = ARENA_NEW(arena, u128, 5), total_ns = cell->moments.total_ns;
	enum { KERNEL, VMM, WAITING, THROTTLED, ASLEEP };

	if (reason->event == EVENT_WAKEUP) {
		parts[WAITING] = cell->vm % 5 < 3 ? model_some(total_ns, 0.3, seed) : 0;
	} else if (!reason_is_work(reason)) {
		parts[WAITING] = model_some(total_ns, 0.01, seed);
		parts[ASLEEP] = model_some(total_ns, 0.9, seed);
	} else if (!strcmp(reason->name, "IO_INSTRUCTION")) {
		parts[VMM] = model_some(total_ns, 0.8, seed);
		parts[ASLEEP] = model_some(total_ns, 0.05, seed);
	}
	parts[KERNEL] = total_ns - parts[VMM] - parts[WAITING] - parts[ASLEEP];
	cell->measures = (struct measures){ MEASURES_OF_PARTS, parts };
}

static inline void model_add_counters(struct measure_sums *sums, unsigned vcpus, uint64_t *seed)
{
	const u128 length_ns = sums->values[MEASURE_PRESENT_NS];
	const uint64_t faults = model_some(length_ns, 1e-7, seed);

	for (enum measure id = MEASURE_COUNTED_NS; id < MEASURE_COUNT; id++)
		measure_sums_add(sums, id, 0);
	sums->values[MEASURE_COUNTED_NS] = length_ns;
	sums->values[MEASURE_PAGES_4K_NS] = length_ns * model_some(vcpus, 20000, seed);
	sums->values[MEASURE_PAGES_2M_NS] = length_ns * model_some(vcpus, 2000, seed);
	sums->values[MEASURE_FAULTS_TAKEN] = faults;
	sums->values[MEASURE_FAULTS_FIXED] = model_some(faults, 1, seed);
	sums->values[MEASURE_POLL_SUCCESS_NS] = model_some(length_ns, 0.01, seed);
	sums->values[MEASURE_POLL_FAIL_NS] = model_some(length_ns, 0.005, seed);
}

/* Shares out the time that the VM's cells spent off the kernel. Returns the end of its waits. */
static inline struct wait *model_add_waits(struct wait *wait, uint32_t vm, const struct measure_sums *parts,
					   const char *neighbour, uint64_t *seed)
{
	const u128 waiting_ns = parts->values[MEASURE_WAITING_TIME], vmm_ns = parts->values[MEASURE_VMM_TIME];

	*wait++ = (struct wait){ model_some(vmm_ns, 1, seed), "ioport 0xcf8:POUT", vm, WAIT_DEVICE };
	*wait++ = (struct wait){ model_some(waiting_ns, 0.3, seed), "kworker", vm, WAIT_PROCESS };
	*wait++ = (struct wait){ model_some(waiting_ns, 0.2, seed), "", vm, WAIT_OWN_THREADS };
	if (model_uniform(seed) < 0.25)
		*wait++ = (struct wait){ model_some(waiting_ns, 0.2, seed), neighbour, vm, WAIT_VM };
	if (model_uniform(seed) < 0.5)
		*wait++ = (struct wait){ model_some(vmm_ns, 0.05, seed), sleep_place_names[PLACE_VMM_LOCK],
					 vm, WAIT_SLEEP };
	*wait++ = (struct wait){ model_some(waiting_ns, 0.3, seed), "", vm, WAIT_OTHER };
	return wait;
}

/* A summary as it is being made. */
struct model_draft {
	struct summary summary;
	struct vm *vms;
	struct cell *cells;
	struct wait *waits;
	/* Causes have a seed of their own, so that the exits are the same with and without them. */
	uint64_t seed, cause_seed;
};

/* Adds to the latest VM, whose cells start at `first`, what only a current agent sends. */
static inline void model_add_causes(struct model_draft *draft, unsigned number, struct cell *first,
				    double load, struct arena *arena)
{
	struct summary *summary = &draft->summary;
	struct vm *vm = &draft->vms[first->vm];
	struct cell *wakeup = &draft->cells[summary->cell_count++];
	const u128 vcpu_ns = measures_get(&vm->measures, MEASURE_VCPU_NS);
	const unsigned vcpus = vcpu_ns / summary->length_ns;
	struct working_time time = { vcpu_ns, vcpu_ns, .sees_stops = true };
	struct measure_sums sums = { 0 }, parts = { 0 };
	uint64_t *seed = &draft->cause_seed;

	*wakeup = model_cell(500 * load, 6000, 0.4, seed, arena);
	wakeup->reason = MODEL_REASONS;
	wakeup->vm = first->vm;
	for (struct cell *cell = first; cell <= wakeup; cell++) {
		model_split(cell, &summary->reasons[cell->reason], seed, arena);
		measure_sums_merge(&parts, &cell->measures);
		working_time_add(&time, &summary->reasons[cell->reason], cell->moments.total_ns);
	}
	measure_sums_merge(&sums, &vm->measures);
	working_time_to_measures(&time, &sums);
	model_add_counters(&sums, vcpus, seed);
	vm->measures = measures_of_sums(&sums, arena);
	vm->labels = model_vm_labels(number, vcpus, summary->start_ns, arena);
	summary->wait_count = model_add_waits(draft->waits + summary->wait_count, first->vm, &parts,
					      draft->vms[first->vm / 2].name, seed) -
			      draft->waits;
}

static inline void model_add_vm(struct model_draft *draft, const struct model *model, unsigned number,
				struct arena *arena)
{
	struct summary *summary = &draft->summary;
	struct cell *first = draft->cells + summary->cell_count;
	uint64_t fixed = number * UINT64_C(0x2545f4914f6cdd1d), *seed = &draft->seed;
	double load =
		exp(model_normal(&fixed) + 0.2 * model_normal(seed)) * (double)model->quantum_ns / NS_PER_S;
	const struct vm vm = model_vm(number, model->quantum_ns, &fixed, seed, arena);
	const double vcpu_ns = (double)measures_get(&vm.measures, MEASURE_VCPU_NS);

	draft->vms[summary->vm_count] = vm;
	for (unsigned i = 0; i < MODEL_REASONS; i++) {
		const struct model_reason *reason = &model_reasons[i];
		double samples =
			reason->rate * load * exp(0.7 * model_normal(&fixed) + 0.2 * model_normal(seed));
		double typical_ns =
			reason->typical_ns * exp(0.25 * model_normal(&fixed) + 0.05 * model_normal(seed));

		/* Even the busiest guest leaves its vCPUs some time to run. */
		first[i] = model_cell(fmin(samples, vcpu_ns / 3 / typical_ns), typical_ns, reason->sigma,
				      seed, arena);
		first[i].reason = i;
		first[i].vm = summary->vm_count;
	}
	summary->vm_count++;
	summary->cell_count += MODEL_REASONS;
	if (model->has_causes)
		model_add_causes(draft, number, first, load, arena);
}

static inline struct summary model_summary(const struct model *model, unsigned host, uint64_t quantum,
					   struct arena *arena)
{
	struct reason *reasons = ARENA_NEW(arena, struct reason, MODEL_REASONS + 1);
	const uint64_t start_ns = model->start_ns + quantum * model->quantum_ns;
	struct model_draft draft = {
		.vms = ARENA_NEW(arena, struct vm, model->vms),
		.cells = ARENA_NEW(arena, struct cell, model->vms * (MODEL_REASONS + 1)),
		.waits = ARENA_NEW(arena, struct wait, model->vms * MODEL_WAITS),
		.seed = host * UINT64_C(0x2545f4914f6cdd1d) ^
			(start_ns / model->quantum_ns + 1) * UINT64_C(0xd1342543de82ef95),
	};

	for (unsigned i = 0; i < MODEL_REASONS; i++)
		reasons[i] = (struct reason){ model_reasons[i].code, model_reasons[i].name, EVENT_VMEXIT,
					      ISA_VMX };
	reasons[MODEL_REASONS] = (struct reason){ 0, WAKEUP_NAME, EVENT_WAKEUP };
	draft.cause_seed = ~draft.seed;
	draft.summary =
		(struct summary){ arena_printf(arena, "hv%05u", host),
				  "prod",
				  model_labels(host, arena),
				  .run = model->start_ns + 1,
				  .sequence = quantum + 1,
				  .start_ns = start_ns,
				  .length_ns = model->quantum_ns,
				  .measured_ns = model->quantum_ns,
				  .events = 1u << EVENT_VMEXIT | (unsigned)model->has_causes << EVENT_WAKEUP,
				  .reasons = reasons,
				  .reason_count = MODEL_REASONS + model->has_causes,
				  .vms = draft.vms,
				  .cells = draft.cells,
				  .waits = draft.waits };
	for (unsigned place = 0; place < model->vms; place++)
		model_add_vm(&draft, model, model_vm_number(model, host, place, start_ns), arena);
	return draft.summary;
}
