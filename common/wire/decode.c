/* decode.c: makes a summary of the parallel arrays of proto/summary.proto, trusting none of their lengths. */
#include <endian.h>
#include <string.h>

#include "common/model/summary_check.h"
#include "common/wire/codec.h"

static bool arrays_fit(const Kvmstat__Summary *in)
{
	size_t reasons = in->n_reason_code, vms = in->n_vm_name, cells = in->n_cell_count;

	return in->n_label_values == in->n_label_keys && in->n_reason_event == reasons &&
	       in->n_reason_isa == reasons && in->n_reason_name == reasons && in->n_vm_id == vms &&
	       in->n_vm_pid == vms && in->n_vm_times_ns == vms * WIRE_VM_TIMES &&
	       (!in->n_vm_times_ns_high || in->n_vm_times_ns_high == in->n_vm_times_ns) &&
	       in->n_cell_reason == cells && in->n_cell_vm == cells &&
	       (!in->n_cell_vcpu || in->n_cell_vcpu == cells) && in->n_cell_total_ns == cells &&
	       (!in->n_cell_total_ns_high || in->n_cell_total_ns_high == cells) &&
	       in->n_cell_min_ns == cells && in->n_cell_max_ns == cells && in->n_cell_m2 == cells;
}

static struct labels decode_labels(const Kvmstat__Summary *in, struct arena *arena)
{
	struct label *items = arena_alloc(arena, in->n_label_keys * sizeof(*items));

	for (size_t i = 0; i < in->n_label_keys; i++)
		items[i] = (struct label){ wire_to_text(in->label_keys[i], arena),
					   wire_to_text(in->label_values[i], arena) };
	return (struct labels){ items, in->n_label_keys };
}

static struct reason *decode_reasons(const Kvmstat__Summary *in, struct arena *arena)
{
	struct reason *reasons = arena_alloc(arena, in->n_reason_code * sizeof(*reasons));

	for (size_t i = 0; i < in->n_reason_code; i++)
		reasons[i] = (struct reason){ .code = in->reason_code[i],
					      .name = wire_to_text(in->reason_name[i], arena),
					      .event = in->reason_event[i],
					      .isa = in->reason_isa[i] };
	return reasons;
}

static u128 vm_time_ns(const Kvmstat__Summary *in, size_t vm, size_t which)
{
	size_t i = vm * WIRE_VM_TIMES + which;

	return in->vm_times_ns[i] | (in->n_vm_times_ns_high ? (u128)in->vm_times_ns_high[i] << 64 : 0);
}

static struct vm *decode_vms(const Kvmstat__Summary *in, struct arena *arena)
{
	struct vm *vms = arena_alloc(arena, in->n_vm_name * sizeof(*vms));

	for (size_t i = 0; i < in->n_vm_name; i++)
		vms[i] = (struct vm){ .name = wire_to_text(in->vm_name[i], arena),
				      .id = wire_to_text(in->vm_id[i], arena),
				      .pid = in->vm_pid[i],
				      .present_ns = vm_time_ns(in, i, 0),
				      .vcpu_ns = vm_time_ns(in, i, 1),
				      .watched_ns = vm_time_ns(in, i, 2),
				      .runq_ns = vm_time_ns(in, i, 3),
				      .host_cpu_ns = vm_time_ns(in, i, 4) };
	return vms;
}

static struct cell *decode_cells(const Kvmstat__Summary *in, struct arena *arena)
{
	struct cell *cells = arena_alloc(arena, in->n_cell_count * sizeof(*cells));

	for (size_t i = 0; i < in->n_cell_count; i++) {
		u128 high = in->n_cell_total_ns_high ? in->cell_total_ns_high[i] : 0;

		cells[i].moments = (struct moments){ .total_ns = high << 64 | in->cell_total_ns[i],
						     .count = in->cell_count[i],
						     .min_ns = in->cell_min_ns[i],
						     .max_ns = in->cell_max_ns[i],
						     .m2 = in->cell_m2[i] };
		cells[i].reason = in->cell_reason[i];
		cells[i].vm = in->cell_vm[i];
		cells[i].vcpu = in->n_cell_vcpu ? in->cell_vcpu[i] : VCPU_NONE;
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
	    in->n_reason_code > SUMMARY_MAX_CELLS || in->n_cell_count > SUMMARY_MAX_CELLS)
		return error_set(err, -EBADMSG, "more than the limit of %d labels, %d VMs or %d cells",
				 SUMMARY_MAX_LABELS, SUMMARY_MAX_VMS, SUMMARY_MAX_CELLS);
	cells = decode_cells(in, arena);
	*summary = (struct summary){
		.host = wire_to_text(in->host, arena),
		.host_group = wire_to_text(in->host_group, arena),
		.labels = decode_labels(in, arena),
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
	};
	return decode_histograms(in, cells, arena, err);
}
