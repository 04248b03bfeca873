/* encode.c: lays a summary out as the parallel arrays of proto/summary.proto. */
#include "common/wire/codec.h"

/* Gives the repeated `field` of `message` room for `count` items. */
#define MAKE_ARRAY(message, field, count, arena) \
	((message)->n_##field = (count),         \
	 (message)->field = arena_alloc(arena, (count) * sizeof(*(message)->field)))

static void encode_labels(Kvmstat__Summary *out, const struct labels *labels, struct arena *arena)
{
	MAKE_ARRAY(out, label_keys, labels->count, arena);
	MAKE_ARRAY(out, label_values, labels->count, arena);
	for (size_t i = 0; i < labels->count; i++) {
		out->label_keys[i] = wire_from_text(labels->items[i].key);
		out->label_values[i] = wire_from_text(labels->items[i].value);
	}
}

static void encode_reasons(Kvmstat__Summary *out, const struct reason *reasons, size_t count,
			   struct arena *arena)
{
	MAKE_ARRAY(out, reason_event, count, arena);
	MAKE_ARRAY(out, reason_isa, count, arena);
	MAKE_ARRAY(out, reason_code, count, arena);
	MAKE_ARRAY(out, reason_name, count, arena);
	for (size_t i = 0; i < count; i++) {
		out->reason_event[i] = reasons[i].event;
		out->reason_isa[i] = reasons[i].isa;
		out->reason_code[i] = reasons[i].code;
		out->reason_name[i] = wire_from_text(reasons[i].name);
	}
}

static void encode_vms(Kvmstat__Summary *out, const struct vm *vms, size_t count, struct arena *arena)
{
	uint64_t any_high = 0;

	MAKE_ARRAY(out, vm_name, count, arena);
	MAKE_ARRAY(out, vm_id, count, arena);
	MAKE_ARRAY(out, vm_pid, count, arena);
	MAKE_ARRAY(out, vm_times_ns, count * WIRE_VM_TIMES, arena);
	MAKE_ARRAY(out, vm_times_ns_high, count * WIRE_VM_TIMES, arena);
	for (size_t i = 0; i < count; i++) {
		const struct vm *vm = &vms[i];
		const u128 times_ns[WIRE_VM_TIMES] = { vm->present_ns, vm->vcpu_ns, vm->watched_ns,
						       vm->runq_ns, vm->host_cpu_ns };

		out->vm_name[i] = wire_from_text(vm->name);
		out->vm_id[i] = wire_from_text(vm->id);
		out->vm_pid[i] = vm->pid;
		for (size_t j = 0; j < WIRE_VM_TIMES; j++) {
			out->vm_times_ns[i * WIRE_VM_TIMES + j] = (uint64_t)times_ns[j];
			any_high |= out->vm_times_ns_high[i * WIRE_VM_TIMES + j] = times_ns[j] >> 64;
		}
	}
	if (!any_high)
		out->n_vm_times_ns_high = 0;
}

static void encode_cells(Kvmstat__Summary *out, const struct cell *cells, size_t count, struct arena *arena)
{
	uint64_t any_high = 0;
	bool any_vcpu = false;

	MAKE_ARRAY(out, cell_reason, count, arena);
	MAKE_ARRAY(out, cell_vm, count, arena);
	MAKE_ARRAY(out, cell_vcpu, count, arena);
	MAKE_ARRAY(out, cell_count, count, arena);
	MAKE_ARRAY(out, cell_total_ns, count, arena);
	MAKE_ARRAY(out, cell_total_ns_high, count, arena);
	MAKE_ARRAY(out, cell_min_ns, count, arena);
	MAKE_ARRAY(out, cell_max_ns, count, arena);
	MAKE_ARRAY(out, cell_m2, count, arena);
	for (size_t i = 0; i < count; i++) {
		const struct moments *moments = &cells[i].moments;

		out->cell_reason[i] = cells[i].reason;
		out->cell_vm[i] = cells[i].vm;
		out->cell_vcpu[i] = cells[i].vcpu;
		out->cell_count[i] = moments->count;
		out->cell_total_ns[i] = (uint64_t)moments->total_ns;
		out->cell_min_ns[i] = moments->min_ns;
		out->cell_max_ns[i] = moments->max_ns;
		out->cell_m2[i] = moments->m2;
		any_high |= out->cell_total_ns_high[i] = moments->total_ns >> 64;
		any_vcpu |= cells[i].vcpu != VCPU_NONE;
	}
	if (!any_high)
		out->n_cell_total_ns_high = 0;
	if (!any_vcpu)
		out->n_cell_vcpu = 0;
}

static void encode_histograms(Kvmstat__Summary *out, const struct cell *cells, size_t count,
			      struct arena *arena)
{
	size_t bucket_count = 0;
	uint64_t *counts;
	uint8_t *bits;

	for (size_t i = 0; i < count; i++) {
		bucket_count += cells[i].histogram.length;
		out->bucket_bits.len += wire_bucket_bytes(&cells[i].moments);
	}
	counts = MAKE_ARRAY(out, bucket_counts, bucket_count, arena);
	bits = out->bucket_bits.data = arena_zero(arena, out->bucket_bits.len);
	for (size_t i = 0; i < count; i++) {
		const struct histogram *histogram = &cells[i].histogram;
		unsigned first = bucket_of(cells[i].moments.min_ns);

		for (uint32_t j = 0; j < histogram->length; j++) {
			unsigned bit = histogram->buckets[j] - first;

			bits[bit / 8] |= 1u << bit % 8;
			*counts++ = histogram->counts[j];
		}
		bits += wire_bucket_bytes(&cells[i].moments);
	}
}

Kvmstat__Summary *summary_encode(const struct summary *summary, struct arena *arena)
{
	Kvmstat__Summary *out = arena_alloc(arena, sizeof(*out));

	kvmstat__summary__init(out);
	out->host = wire_from_text(summary->host);
	out->host_group = wire_from_text(summary->host_group);
	out->run = summary->run;
	out->sequence = summary->sequence;
	out->start_ns = summary->start_ns;
	out->length_ns = summary->length_ns;
	out->measured_ns = (uint64_t)summary->measured_ns;
	out->measured_ns_high = summary->measured_ns >> 64;
	out->lost_events = summary->lost_events;
	out->unpaired = summary->unpaired;
	out->events = summary->events;
	encode_labels(out, &summary->labels, arena);
	encode_reasons(out, summary->reasons, summary->reason_count, arena);
	encode_vms(out, summary->vms, summary->vm_count, arena);
	encode_cells(out, summary->cells, summary->cell_count, arena);
	encode_histograms(out, summary->cells, summary->cell_count, arena);
	return out;
}
