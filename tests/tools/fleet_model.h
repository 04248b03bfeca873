/*
 * fleet_model.h: a made-up fleet whose cells vary as real ones do. The same host and quantum always give the
 * same summary, so that every peer in a benchmark gets the same data.
 *
 * Each VM has its own rate and typical latency for each reason, and both wander. Latencies are log-normal
 * with sampling noise, plus rare stalls of up to 40 ms.
 */
#pragma once

#include <math.h>
#include <string.h>

#include "common/base/times.h"
#include "common/model/summary.h"

#define MODEL_REASONS 12

struct model {
	unsigned hosts, vms;
	uint64_t start_ns, quantum_ns;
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

/* SplitMix64. */
static inline uint64_t model_bits(uint64_t *seed)
{
	uint64_t bits = *seed += 0x9e3779b97f4a7c15;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return bits ^ bits >> 31;
}

static inline double model_uniform(uint64_t *seed)
{
	return (double)(model_bits(seed) >> 11) * 0x1p-53;
}

/* Near enough to normal: the sum of four uniform numbers. */
static inline double model_normal(uint64_t *seed)
{
	uint64_t bits = model_bits(seed);

	return ((double)((bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48)) /
			65536 -
		2) *
	       1.732;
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
		uint64_t at_ns = low_ns + (model_bits(seed) >> 32) *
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
	for (uint64_t left = model_count(seed, samples * 5e-5); left; left--)
		dense[MAX(first, stalls + (unsigned)(75 * model_uniform(seed) * model_uniform(seed)))]++;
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

/* `fixed` gives what stays the same for this VM, and `seed` what changes. */
static inline struct vm model_vm(unsigned number, uint64_t length_ns, uint64_t *fixed, uint64_t *seed,
				 struct arena *arena)
{
	unsigned long long high = model_bits(fixed), low = model_bits(fixed);
	struct vm vm = { arena_printf(arena, "instance-%08x", number),
			 arena_printf(arena, "%08llx-%04llx-%04llx-%04llx-%012llx", high >> 32,
				      high >> 16 & 0xffff, high & 0xffff, low >> 48, low & 0xffffffffffff) };
	uint64_t vcpu_ns = length_ns << model_bits(fixed) % 4;
	uint64_t runq_ns = (uint64_t)((double)vcpu_ns * 0.01 * model_uniform(seed));
	uint64_t host_cpu_ns = (uint64_t)((double)vcpu_ns * 0.05 * model_uniform(seed));

	vm.measures = measures_of_vm_times(
		(u128[VM_TIME_COUNT]){ length_ns, vcpu_ns, vcpu_ns, runq_ns, host_cpu_ns }, arena);
	return vm;
}

static inline struct summary model_summary(const struct model *model, unsigned host, uint64_t quantum,
					   struct arena *arena)
{
	struct reason *reasons = ARENA_NEW(arena, struct reason, MODEL_REASONS);
	struct vm *vms = ARENA_NEW(arena, struct vm, model->vms);
	struct cell *cells = ARENA_NEW(arena, struct cell, model->vms * MODEL_REASONS), *cell = cells;
	uint64_t fixed = host * UINT64_C(0x2545f4914f6cdd1d),
		 seed = fixed ^
			(model->start_ns / model->quantum_ns + quantum + 1) * UINT64_C(0xd1342543de82ef95);

	for (unsigned i = 0; i < MODEL_REASONS; i++)
		reasons[i] = (struct reason){ model_reasons[i].code, model_reasons[i].name, EVENT_VMEXIT,
					      ISA_VMX };
	for (unsigned vm = 0; vm < model->vms; vm++) {
		double load = exp(model_normal(&fixed) + 0.2 * model_normal(&seed)) *
			      (double)model->quantum_ns / NS_PER_S;

		vms[vm] = model_vm(host * model->vms + vm, model->quantum_ns, &fixed, &seed, arena);
		for (unsigned i = 0; i < MODEL_REASONS; i++, cell++) {
			const struct model_reason *reason = &model_reasons[i];
			double samples = reason->rate * load *
					 exp(0.7 * model_normal(&fixed) + 0.2 * model_normal(&seed));

			*cell = model_cell(samples,
					   reason->typical_ns * exp(0.25 * model_normal(&fixed) +
								    0.05 * model_normal(&seed)),
					   reason->sigma, &seed, arena);
			cell->reason = i;
			cell->vm = vm;
		}
	}
	return (struct summary){ arena_printf(arena, "hv%05u", host),
				 "prod",
				 model_labels(host, arena),
				 .run = model->start_ns + 1,
				 .sequence = quantum + 1,
				 .start_ns = model->start_ns + quantum * model->quantum_ns,
				 .length_ns = model->quantum_ns,
				 .measured_ns = model->quantum_ns,
				 .events = 1u << EVENT_VMEXIT,
				 .reasons = reasons,
				 .vms = vms,
				 .cells = cells,
				 .reason_count = MODEL_REASONS,
				 .vm_count = model->vms,
				 .cell_count = cell - cells };
}
