/* encode.c: lays a summary out as the parallel arrays of proto/summary.proto. */
#include "common/wire/codec.h"
#include "common/wire/measure_arrays.h"

static void encode_label_list(const struct labels *labels, ProtobufCBinaryData *keys,
			      ProtobufCBinaryData *values)
{
	for (size_t i = 0; i < labels->count; i++) {
		keys[i] = wire_from_text(labels->items[i].key);
		values[i] = wire_from_text(labels->items[i].value);
	}
}

static void encode_labels(Kvmstat__Summary *out, const struct labels *labels, struct arena *arena)
{
	WIRE_MAKE_ARRAY(out, label_keys, labels->count, arena);
	WIRE_MAKE_ARRAY(out, label_values, labels->count, arena);
	encode_label_list(labels, out->label_keys, out->label_values);
}

static void encode_reasons(Kvmstat__Summary *out, const struct reason *reasons, size_t count,
			   struct arena *arena)
{
	WIRE_MAKE_ARRAY(out, reason_event, count, arena);
	WIRE_MAKE_ARRAY(out, reason_isa, count, arena);
	WIRE_MAKE_ARRAY(out, reason_code, count, arena);
	WIRE_MAKE_ARRAY(out, reason_name, count, arena);
	for (size_t i = 0; i < count; i++) {
		out->reason_event[i] = reasons[i].event;
		out->reason_isa[i] = reasons[i].isa;
		out->reason_code[i] = reasons[i].code;
		out->reason_name[i] = wire_from_text(reasons[i].name);
	}
}

static void encode_vms(Kvmstat__Summary *out, const struct vm *vms, size_t count, struct arena *arena)
{
	WIRE_MAKE_ARRAY(out, vm_name, count, arena);
	WIRE_MAKE_ARRAY(out, vm_id, count, arena);
	WIRE_MAKE_ARRAY(out, vm_pid, count, arena);
	for (size_t i = 0; i < count; i++) {
		out->vm_name[i] = wire_from_text(vms[i].name);
		out->vm_id[i] = wire_from_text(vms[i].id);
		out->vm_pid[i] = vms[i].pid;
	}
}

static void encode_cells(Kvmstat__Summary *out, const struct cell *cells, size_t count, struct arena *arena)
{
	uint64_t any_high = 0;
	bool any_vcpu = false;

	WIRE_MAKE_ARRAY(out, cell_reason, count, arena);
	WIRE_MAKE_ARRAY(out, cell_vm, count, arena);
	WIRE_MAKE_ARRAY(out, cell_vcpu, count, arena);
	WIRE_MAKE_ARRAY(out, cell_count, count, arena);
	WIRE_MAKE_ARRAY(out, cell_total_ns, count, arena);
	WIRE_MAKE_ARRAY(out, cell_total_ns_high, count, arena);
	WIRE_MAKE_ARRAY(out, cell_min_ns, count, arena);
	WIRE_MAKE_ARRAY(out, cell_max_ns, count, arena);
	WIRE_MAKE_ARRAY(out, cell_m2, count, arena);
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
	counts = WIRE_MAKE_ARRAY(out, bucket_counts, bucket_count, arena);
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

Kvmstat__Summary *summary_encode_common(const struct summary *summary, struct arena *arena)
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

static void encode_classes(Kvmstat__Summary *out, const struct reason *reasons, size_t count,
			   struct arena *arena)
{
	uint32_t any = 0;

	WIRE_MAKE_ARRAY(out, reason_class, count, arena);
	for (size_t i = 0; i < count; i++)
		any |= out->reason_class[i] = reasons[i].stated_class;
	if (!any)
		out->n_reason_class = 0;
}

static void encode_vm_labels(Kvmstat__Summary *out, const struct vm *vms, size_t count, struct arena *arena)
{
	size_t label_count = 0, at = 0;

	for (size_t i = 0; i < count; i++)
		label_count += vms[i].labels.count;
	if (!label_count)
		return;
	WIRE_MAKE_ARRAY(out, vm_label_count, count, arena);
	WIRE_MAKE_ARRAY(out, vm_label_keys, label_count, arena);
	WIRE_MAKE_ARRAY(out, vm_label_values, label_count, arena);
	for (size_t i = 0; i < count; i++) {
		out->vm_label_count[i] = vms[i].labels.count;
		encode_label_list(&vms[i].labels, out->vm_label_keys + at, out->vm_label_values + at);
		at += vms[i].labels.count;
	}
}

static void encode_waits(Kvmstat__Summary *out, const struct wait *waits, size_t count, struct arena *arena)
{
	uint64_t any_high = 0;

	WIRE_MAKE_ARRAY(out, wait_vm, count, arena);
	WIRE_MAKE_ARRAY(out, wait_kind, count, arena);
	WIRE_MAKE_ARRAY(out, wait_name, count, arena);
	WIRE_MAKE_ARRAY(out, wait_time_ns, count, arena);
	WIRE_MAKE_ARRAY(out, wait_time_ns_high, count, arena);
	for (size_t i = 0; i < count; i++) {
		out->wait_vm[i] = waits[i].vm;
		out->wait_kind[i] = waits[i].kind;
		out->wait_name[i] = wire_from_text(waits[i].name);
		out->wait_time_ns[i] = (uint64_t)waits[i].time_ns;
		any_high |= out->wait_time_ns_high[i] = waits[i].time_ns >> 64;
	}
	if (!any_high)
		out->n_wait_time_ns_high = 0;
}

static Kvmstat__Reason *encode_reason(const struct reason *reason, struct arena *arena)
{
	Kvmstat__Reason *out = arena_alloc(arena, sizeof(*out));

	kvmstat__reason__init(out);
	out->event = reason->event;
	out->isa = reason->isa;
	out->code = reason->code;
	out->name = wire_from_text(reason->name);
	out->stated_class = reason->stated_class;
	return out;
}

static Kvmstat__SlowSample *encode_slow_sample(const struct slow_sample *slow, struct arena *arena)
{
	Kvmstat__SlowSample *out = arena_alloc(arena, sizeof(*out));

	kvmstat__slow_sample__init(out);
	out->end_offset_ns = slow->end_offset_ns;
	out->duration_ns = slow->duration_ns;
	out->vm = slow->vm;
	out->vcpu = slow->vcpu;
	out->reason = encode_reason(&slow->reason, arena);
	out->access = slow->access.name ? encode_reason(&slow->access, arena) : NULL;
	out->holder = wire_from_text(slow->holder);
	out->stack = wire_from_text(slow->stack);
	return out;
}

Kvmstat__Summary *summary_encode(const struct summary *summary, struct arena *arena)
{
	Kvmstat__Summary *out = summary_encode_common(summary, arena);

	out->vm_measures = measure_array_encode(MEASURE_ARRAY(summary->vms, summary->vm_count), arena);
	out->cell_measures = measure_array_encode(MEASURE_ARRAY(summary->cells, summary->cell_count), arena);
	encode_classes(out, summary->reasons, summary->reason_count, arena);
	encode_vm_labels(out, summary->vms, summary->vm_count, arena);
	encode_waits(out, summary->waits, summary->wait_count, arena);
	out->n_slow_samples = summary->slow_sample_count;
	out->slow_samples = ARENA_NEW(arena, Kvmstat__SlowSample *, out->n_slow_samples);
	for (size_t i = 0; i < summary->slow_sample_count; i++)
		out->slow_samples[i] = encode_slow_sample(&summary->slow_samples[i], arena);
	out->slow_sample_measures =
		measure_array_encode(MEASURE_ARRAY(summary->slow_samples, summary->slow_sample_count), arena);
	return out;
}
