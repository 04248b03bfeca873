/* decode.c: makes a summary of the parallel arrays of proto/summary.proto, trusting none of their lengths. */
#include <endian.h>
#include <string.h>

#include "common/model/summary_check.h"
#include "common/wire/codec.h"
#include "common/wire/measure_arrays.h"

/* Whether an array that may be left empty is so, or has `expected` items. */
static bool is_empty_or(size_t count, size_t expected)
{
	return !count || count == expected;
}

static bool vm_arrays_fit(const Kvmstat__Summary *in)
{
	size_t vms = in->n_vm_name, labels = 0;

	for (size_t i = 0; i < in->n_vm_label_count; i++)
		labels += in->vm_label_count[i];
	return in->n_vm_id == vms && in->n_vm_pid == vms &&
	       is_empty_or(in->n_vm_times_ns, vms * VM_TIME_COUNT) &&
	       is_empty_or(in->n_vm_times_ns_high, in->n_vm_times_ns) &&
	       is_empty_or(in->n_vm_label_count, vms) && in->n_vm_label_keys == labels &&
	       in->n_vm_label_values == labels;
}

static bool arrays_fit(const Kvmstat__Summary *in)
{
	size_t reasons = in->n_reason_code, cells = in->n_cell_count, waits = in->n_wait_vm;

	return in->n_label_values == in->n_label_keys && in->n_reason_event == reasons &&
	       in->n_reason_isa == reasons && in->n_reason_name == reasons &&
	       is_empty_or(in->n_reason_class, reasons) && vm_arrays_fit(in) && in->n_cell_reason == cells &&
	       in->n_cell_vm == cells && is_empty_or(in->n_cell_vcpu, cells) &&
	       in->n_cell_total_ns == cells && is_empty_or(in->n_cell_total_ns_high, cells) &&
	       in->n_cell_min_ns == cells && in->n_cell_max_ns == cells && in->n_cell_m2 == cells &&
	       in->n_wait_kind == waits && in->n_wait_name == waits && in->n_wait_time_ns == waits &&
	       is_empty_or(in->n_wait_time_ns_high, waits);
}

/* Item `i` of a field whose high words are in an array of their own. */
#define WIDE_ITEM(in, field, i) \
	(((in)->n_##field##_high ? (u128)(in)->field##_high[i] << 64 : 0) | (in)->field[i])

static struct labels decode_labels(const ProtobufCBinaryData *keys, const ProtobufCBinaryData *values,
				   size_t count, struct arena *arena)
{
	struct label *items = arena_alloc(arena, count * sizeof(*items));

	for (size_t i = 0; i < count; i++)
		items[i] = (struct label){ wire_to_text(keys[i], arena), wire_to_text(values[i], arena) };
	return (struct labels){ items, count };
}

static enum reason_class decode_class(uint32_t number)
{
	return number < CLASS_COUNT ? number : CLASS_UNSTATED;
}

static struct reason *decode_reasons(const Kvmstat__Summary *in, struct arena *arena)
{
	struct reason *reasons = arena_alloc(arena, in->n_reason_code * sizeof(*reasons));

	for (size_t i = 0; i < in->n_reason_code; i++)
		reasons[i] = (struct reason){ in->reason_code[i], wire_to_text(in->reason_name[i], arena),
					      in->reason_event[i], in->reason_isa[i],
					      decode_class(in->n_reason_class ? in->reason_class[i] : 0) };
	return reasons;
}

static struct measures decode_vm_times(const Kvmstat__Summary *in, size_t vm, struct arena *arena)
{
	u128 times_ns[VM_TIME_COUNT];

	for (size_t id = 0; id < VM_TIME_COUNT; id++)
		times_ns[id] = WIDE_ITEM(in, vm_times_ns, vm * VM_TIME_COUNT + id);
	return measures_of_vm_times(times_ns, arena);
}

static struct vm *decode_vms(const Kvmstat__Summary *in, struct arena *arena)
{
	struct vm *vms = arena_alloc(arena, in->n_vm_name * sizeof(*vms));
	size_t used_labels = 0;

	for (size_t i = 0; i < in->n_vm_name; i++) {
		vms[i] = (struct vm){ wire_to_text(in->vm_name[i], arena), wire_to_text(in->vm_id[i], arena),
				      in->vm_pid[i] };
		if (in->n_vm_label_keys)
			vms[i].labels = decode_labels(in->vm_label_keys + used_labels,
						      in->vm_label_values + used_labels,
						      in->vm_label_count[i], arena);
		used_labels += vms[i].labels.count;
		if (in->n_vm_times_ns)
			vms[i].measures = decode_vm_times(in, i, arena);
	}
	return vms;
}

static struct wait *decode_waits(const Kvmstat__Summary *in, struct arena *arena)
{
	struct wait *waits = arena_alloc(arena, in->n_wait_vm * sizeof(*waits));

	for (size_t i = 0; i < in->n_wait_vm; i++) {
		bool is_known = in->wait_kind[i] < WAIT_KIND_COUNT;

		waits[i] = (struct wait){ WIDE_ITEM(in, wait_time_ns, i),
					  is_known ? wire_to_text(in->wait_name[i], arena) : "",
					  in->wait_vm[i], is_known ? in->wait_kind[i] : WAIT_OTHER };
	}
	return waits;
}

static struct reason decode_reason(const Kvmstat__Reason *in, struct arena *arena)
{
	return (struct reason){ in->code, wire_to_text(in->name, arena), in->event, in->isa,
				decode_class(in->stated_class) };
}

static struct slow_sample *decode_slow_samples(const Kvmstat__Summary *in, struct arena *arena)
{
	struct slow_sample *samples = arena_alloc(arena, in->n_slow_samples * sizeof(*samples));

	for (size_t i = 0; i < in->n_slow_samples; i++) {
		const Kvmstat__SlowSample *slow = in->slow_samples[i];

		samples[i] = (struct slow_sample){
			.end_offset_ns = slow->end_offset_ns,
			.duration_ns = slow->duration_ns,
			.reason = slow->reason ? decode_reason(slow->reason, arena)
					       : (struct reason){ .name = "" },
			.access = slow->access ? decode_reason(slow->access, arena) : (struct reason){ 0 },
			.holder = wire_to_text(slow->holder, arena),
			.stack = wire_to_text(slow->stack, arena),
			.vm = slow->vm,
			.vcpu = slow->vcpu,
		};
	}
	return samples;
}

static struct cell *decode_cells(const Kvmstat__Summary *in, struct arena *arena)
{
	struct cell *cells = arena_alloc(arena, in->n_cell_count * sizeof(*cells));

	for (size_t i = 0; i < in->n_cell_count; i++) {
		cells[i].moments = (struct moments){ .total_ns = WIDE_ITEM(in, cell_total_ns, i),
						     .count = in->cell_count[i],
						     .min_ns = in->cell_min_ns[i],
						     .max_ns = in->cell_max_ns[i],
						     .m2 = in->cell_m2[i] };
		cells[i].reason = in->cell_reason[i];
		cells[i].vm = in->cell_vm[i];
		cells[i].vcpu = in->n_cell_vcpu ? in->cell_vcpu[i] : VCPU_NONE;
		cells[i].measures = (struct measures){ 0 };
	}
	return cells;
}

/* Lists the buckets whose bits are set. Eight bytes past `size_bytes` must be readable. */
static uint32_t list_buckets(const uint8_t *bits, size_t size_bytes, unsigned first, uint16_t *buckets)
{
	uint32_t count = 0;

	for (size_t at = 0; at < size_bytes; at += sizeof(uint64_t)) {
		uint64_t word;

		memcpy(&word, bits + at, sizeof(word));
		word = le64toh(word);
		if (size_bytes - at < sizeof(word))
			word &= (UINT64_C(1) << (size_bytes - at) * 8) - 1;
		for (; word; word &= word - 1)
			buckets[count++] = first + at * 8 + __builtin_ctzll(word);
	}
	return count;
}

static int decode_histograms(const Kvmstat__Summary *in, struct cell *cells, struct arena *arena,
			     struct error *err)
{
	/* Both have spare room, so that a cell can be listed before it is known to fit. */
	uint16_t *buckets = arena_alloc(arena, (in->n_bucket_counts + BUCKET_COUNT) * sizeof(*buckets));
	uint8_t *bits = arena_zero(arena, in->bucket_bits.len + sizeof(uint64_t));
	size_t used_bytes = 0, used_counts = 0;

	if (in->bucket_bits.len)
		memcpy(bits, in->bucket_bits.data, in->bucket_bits.len);
	for (size_t i = 0; i < in->n_cell_count; i++) {
		const struct moments *moments = &cells[i].moments;
		size_t size_bytes;
		uint32_t length;

		if (moments->min_ns > moments->max_ns)
			return error_set(err, -EBADMSG, "cells[%zu].min_t: more than max_t", i);
		size_bytes = wire_bucket_bytes(moments);
		if (size_bytes > in->bucket_bits.len - used_bytes)
			return error_set(err, -EBADMSG, "cells[%zu].histogram: its buckets are missing", i);
		length = list_buckets(bits + used_bytes, size_bytes, bucket_of(moments->min_ns),
				      buckets + used_counts);
		if (!length || length > in->n_bucket_counts - used_counts)
			return error_set(err, -EBADMSG, "cells[%zu].histogram: its counts are missing", i);
		cells[i].histogram =
			(struct histogram){ buckets + used_counts, in->bucket_counts + used_counts, length };
		used_bytes += size_bytes;
		used_counts += length;
	}
	if (used_bytes != in->bucket_bits.len || used_counts != in->n_bucket_counts)
		return error_set(err, -EBADMSG, "histogram: there are buckets that belong to no cell");
	return 0;
}

int summary_decode(const Kvmstat__Summary *in, struct summary *summary, struct arena *arena,
		   struct error *err)
{
	struct cell *cells;

	if (!arrays_fit(in))
		return error_set(err, -EBADMSG, "the summary's arrays differ in length");
	if (in->n_label_keys > SUMMARY_MAX_LABELS || in->n_vm_name > SUMMARY_MAX_VMS ||
	    in->n_reason_code > SUMMARY_MAX_CELLS || in->n_cell_count > SUMMARY_MAX_CELLS ||
	    in->n_wait_vm > SUMMARY_MAX_CELLS || in->n_slow_samples > SUMMARY_MAX_SLOW_SAMPLES)
		return error_set(
			err, -EBADMSG,
			"more than the limit of %d labels, %d VMs, %d cells or waits, or %d slow exits",
			SUMMARY_MAX_LABELS, SUMMARY_MAX_VMS, SUMMARY_MAX_CELLS, SUMMARY_MAX_SLOW_SAMPLES);
	cells = decode_cells(in, arena);
	*summary = (struct summary){
		.host = wire_to_text(in->host, arena),
		.host_group = wire_to_text(in->host_group, arena),
		.labels = decode_labels(in->label_keys, in->label_values, in->n_label_keys, arena),
		.run = in->run,
		.sequence = in->sequence,
		.start_ns = in->start_ns,
		.length_ns = in->length_ns,
		.measured_ns = (u128)in->measured_ns_high << 64 | in->measured_ns,
		.lost_events = in->lost_events,
		.unpaired = in->unpaired,
		.events = in->events,
		.reasons = decode_reasons(in, arena),
		.reason_count = in->n_reason_code,
		.vms = decode_vms(in, arena),
		.vm_count = in->n_vm_name,
		.cells = cells,
		.cell_count = in->n_cell_count,
		.waits = decode_waits(in, arena),
		.wait_count = in->n_wait_vm,
		.slow_samples = decode_slow_samples(in, arena),
		.slow_sample_count = in->n_slow_samples,
	};
	if (!measure_array_decode(in->vm_measures, MEASURE_ARRAY(summary->vms, summary->vm_count), arena) ||
	    !measure_array_decode(in->cell_measures, MEASURE_ARRAY(cells, summary->cell_count), arena) ||
	    !measure_array_decode(in->slow_sample_measures,
				  MEASURE_ARRAY(summary->slow_samples, summary->slow_sample_count), arena))
		return error_set(err, -EBADMSG, "measures: their arrays differ in length");
	return decode_histograms(in, cells, arena, err);
}
