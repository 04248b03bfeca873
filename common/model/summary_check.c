/* summary_check.c: what makes a summary valid. */
#include "common/model/summary_check.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/base/text.h"

/* The largest total that is accepted. 2^32 such totals still add up within 128 bits. */
#define MAX_SUMMED_NS ((u128)1 << 96)

struct limits {
	uint64_t samples, cells, vms, length_ns;
};

static const struct limits quantum_limits = { SUMMARY_MAX_SAMPLES, SUMMARY_MAX_CELLS, SUMMARY_MAX_VMS,
					      SUMMARY_MAX_LENGTH_NS };
/* The longest quantum may start at the end of a day. */
static const struct limits rollup_limits = { ROLLUP_MAX_SAMPLES, UINT32_MAX, UINT32_MAX,
					     NS_PER_DAY + SUMMARY_MAX_LENGTH_NS };

#define invalid(err, ...) error_set(err, -EBADMSG, __VA_ARGS__)

static int check_text(const char *field, const char *text, size_t limit_bytes, struct error *err)
{
	size_t length = strnlen(text, limit_bytes + 1);

	if (length > limit_bytes)
		return invalid(err, "%s: longer than the limit of %zu bytes", field, limit_bytes);
	if (!text_is_utf8(text, length))
		return invalid(err, "%s: not UTF-8", field);
	return 0;
}

static int check_count(const char *field, uint64_t count, uint64_t limit, struct error *err)
{
	if (count > limit)
		return invalid(err, "%s: %" PRIu64 " are more than the limit of %" PRIu64, field, count,
			       limit);
	return 0;
}

int summary_check_name(const char *field, const char *name, struct error *err)
{
	if (!*name)
		return invalid(err, "%s: must not be empty", field);
	return check_text(field, name, SUMMARY_MAX_HOST_BYTES, err);
}

static int check_labels(const struct labels *labels, struct error *err)
{
	if (check_count("labels", labels->count, SUMMARY_MAX_LABELS, err) < 0)
		return -EBADMSG;
	for (size_t i = 0; i < labels->count; i++) {
		const struct label *label = &labels->items[i];

		if (!*label->key || strchr(label->key, '='))
			return invalid(err, "labels: a key must not be empty or hold \"=\"");
		if (check_text("labels: a key", label->key, SUMMARY_MAX_LABEL_KEY_BYTES, err) < 0)
			return -EBADMSG;
		if (check_text(label->key, label->value, SUMMARY_MAX_TEXT_BYTES, err) < 0)
			return error_wrap(err, -EBADMSG, "labels.");
		if (i && strcmp(label[-1].key, label->key) >= 0)
			return invalid(err, "labels.%s: repeated, or out of order", label->key);
	}
	return 0;
}

static int check_period(const struct summary *summary, const struct limits *limits, struct error *err)
{
	if (!summary->length_ns || summary->length_ns > limits->length_ns)
		return invalid(err, "length_ns: must be from 1 ns to %s",
			       duration_exact(limits->length_ns).text);
	if (summary->start_ns > INT64_MAX - summary->length_ns)
		return invalid(err, "start: must be between the years 1970 and 2262");
	if (summary->measured_ns > MAX_SUMMED_NS)
		return invalid(err, "measured_ns: more than the limit of 2^96");
	return 0;
}

static int check_reason(const struct reason *reason, struct error *err)
{
	if ((unsigned)reason->event >= EVENT_KIND_COUNT)
		return invalid(err, "event: kind %u is not known", reason->event);
	if ((unsigned)reason->isa >= ISA_COUNT)
		return invalid(err, "isa: %u is not known", reason->isa);
	if (reason->isa != ISA_NONE && reason->event != EVENT_VMEXIT)
		return invalid(err, "isa: only vmexit events have one");
	if ((unsigned)reason->stated_class >= CLASS_COUNT)
		return invalid(err, "class: %u is not known", reason->stated_class);
	if (reason->code > CODE_OTHER)
		return invalid(err, "code: must be below 2^62");
	return check_text("ev_name", reason->name, SUMMARY_MAX_TEXT_BYTES, err);
}

/* `allowed` is MEASURES_OF_VM or MEASURES_OF_CELL, and `total_ns` the time that the parts are of. */
static int check_measures(const struct measures *measures, uint64_t allowed, u128 total_ns, struct error *err)
{
	const u128 *value = measures->values;
	u128 parts_ns = 0;

	FOR_EACH_MEASURE(id, measures->measured) {
		if (!(allowed >> id & 1))
			return invalid(err, "%s: is a measure of a %s", measure_table[id].name,
				       allowed == MEASURES_OF_VM ? "cell" : "VM");
		if (*value >= MAX_SUMMED_NS)
			return invalid(err, "%s: must be below 2^96", measure_table[id].name);
		parts_ns += MEASURES_OF_PARTS >> id & 1 ? *value : 0;
		if (parts_ns > total_ns)
			return invalid(err, "%s: the parts add up to more than time", measure_table[id].name);
		value++;
	}
	return 0;
}

static int check_vm(const struct vm *vm, struct error *err)
{
	if (check_measures(&vm->measures, MEASURES_OF_VM, 0, err) < 0 || check_labels(&vm->labels, err) < 0)
		return -EBADMSG;
	if (check_text("vm", vm->name, SUMMARY_MAX_TEXT_BYTES, err) < 0)
		return -EBADMSG;
	return check_text("vm_id", vm->id, SUMMARY_MAX_TEXT_BYTES, err);
}

static int check_moments(const struct moments *moments, const struct limits *limits, struct error *err)
{
	double max_ns = (double)moments->max_ns;

	if (!moments->count || moments->count > limits->samples)
		return invalid(err, "sample: must be from 1 to 2^%d", __builtin_ctzll(limits->samples));
	if (moments->min_ns > moments->max_ns)
		return invalid(err, "min_t: %" PRIu64 " is more than max_t, %" PRIu64, moments->min_ns,
			       moments->max_ns);
	if (moments->total_ns < (u128)moments->min_ns * moments->count ||
	    moments->total_ns > (u128)moments->max_ns * moments->count)
		return invalid(err, "time: the mean, %.1f, is not between min_t and max_t",
			       (double)moments->total_ns / (double)moments->count);
	/* The upper bound is loose, to allow for other tools' rounding; it keeps every merge finite. */
	if (!isfinite(moments->m2) || moments->m2 < 0 ||
	    moments->m2 > (double)moments->count * max_ns * max_ns)
		return invalid(err, "m2: %g is not a sum of squares that such samples can have", moments->m2);
	return 0;
}

static int check_histogram(const struct histogram *histogram, const struct moments *moments,
			   struct error *err)
{
	u128 sum = 0;
	bool disordered = false, odd_count = false;
	int previous = -1;

	/* No early exit: this loop sees every bucket of the fleet. */
	for (uint32_t i = 0; i < histogram->length; i++) {
		disordered |= histogram->buckets[i] <= previous;
		odd_count |= !histogram->counts[i];
		previous = histogram->buckets[i];
		sum += histogram->counts[i];
	}
	if (disordered)
		return invalid(err, "histogram: its buckets do not ascend");
	if (odd_count || sum > UINT64_MAX)
		return invalid(err, "histogram: a count must be from 1 to sample");
	if (histogram->length && (histogram->buckets[0] < bucket_of(moments->min_ns) ||
				  previous > (int)bucket_of(moments->max_ns)))
		return invalid(err, "histogram: it has a bucket outside min_t to max_t");
	if (sum != moments->count)
		return invalid(err, "histogram: its counts add up to %" PRIu64 ", but sample is %" PRIu64,
			       (uint64_t)sum, moments->count);
	return 0;
}

static int check_place(const struct summary *summary, uint32_t vm, int32_t vcpu, struct error *err)
{
	if (vm >= summary->vm_count)
		return invalid(err, "vm: there is no VM number %u", vm);
	if (vcpu < VCPU_NONE || vcpu > SUMMARY_MAX_VCPU)
		return invalid(err, "vcpu: must be from 0 to %d", SUMMARY_MAX_VCPU);
	return 0;
}

static int check_wait(const struct summary *summary, const struct wait *wait, struct error *err)
{
	if (check_place(summary, wait->vm, VCPU_NONE, err) < 0)
		return -EBADMSG;
	if ((unsigned)wait->kind >= WAIT_KIND_COUNT)
		return invalid(err, "kind: %u is not known", wait->kind);
	if (wait->time_ns >= MAX_SUMMED_NS)
		return invalid(err, "time: must be below 2^96");
	return check_text("name", wait->name, SUMMARY_MAX_TEXT_BYTES, err);
}

static int check_slow_sample(const struct summary *summary, const struct slow_sample *slow, struct error *err)
{
	if (slow->end_offset_ns > summary->length_ns)
		return invalid(err, "end_offset_ns: must not be more than length_ns");
	if (slow->duration_ns > INT64_MAX)
		return invalid(err, "time: must be below 2^63");
	if (slow->access.name &&
	    (!event_is_access(slow->access.event) || check_reason(&slow->access, err) < 0))
		return invalid(err, "access: not a port, an address or an MSR");
	if (check_place(summary, slow->vm, slow->vcpu, err) < 0 || check_reason(&slow->reason, err) < 0 ||
	    check_measures(&slow->measures, MEASURES_OF_CELL, slow->duration_ns, err) < 0 ||
	    check_text("holder", slow->holder, SUMMARY_MAX_TEXT_BYTES, err) < 0)
		return -EBADMSG;
	return check_text("stack", slow->stack, SUMMARY_MAX_TEXT_BYTES, err);
}

static int check_cell(const struct summary *summary, const struct cell *cell, const struct limits *limits,
		      struct error *err)
{
	if (cell->reason >= summary->reason_count)
		return invalid(err, "ev_name: there is no reason number %u", cell->reason);
	if (check_place(summary, cell->vm, cell->vcpu, err) < 0 ||
	    check_moments(&cell->moments, limits, err) < 0)
		return -EBADMSG;
	if (cell->measures.measured &&
	    check_measures(&cell->measures, MEASURES_OF_CELL, cell->moments.total_ns, err) < 0)
		return -EBADMSG;
	return check_histogram(&cell->histogram, &cell->moments, err);
}

/* JSON Lines spell reasons and VMs out in their cells, so a fault in one is laid at its first cell. */
static int blame(const struct summary *summary, bool is_vm, size_t index, struct error *err)
{
	for (size_t i = 0; i < summary->cell_count; i++)
		if ((is_vm ? summary->cells[i].vm : summary->cells[i].reason) == index)
			return error_wrap(err, -EBADMSG, "cells[%zu].", i);
	return error_wrap(err, -EBADMSG, "%s[%zu].", is_vm ? "vms" : "reasons", index);
}

static int check_summary(const struct summary *summary, const struct limits *limits, struct error *err)
{
	if (summary_check_name("host", summary->host, err) < 0 ||
	    summary_check_name("host_group", summary->host_group, err) < 0 ||
	    check_labels(&summary->labels, err) < 0 || check_period(summary, limits, err) < 0 ||
	    check_count("lost_events", summary->lost_events, limits->samples, err) < 0 ||
	    check_count("unpaired", summary->unpaired, limits->samples, err) < 0 ||
	    check_count("cells", summary->cell_count, limits->cells, err) < 0 ||
	    check_count("reasons", summary->reason_count, limits->cells, err) < 0 ||
	    check_count("waits", summary->wait_count, limits->cells, err) < 0 ||
	    check_count("slow_exits", summary->slow_sample_count, SUMMARY_MAX_SLOW_SAMPLES, err) < 0 ||
	    check_count("vms", summary->vm_count, limits->vms, err) < 0)
		return -EBADMSG;
	if (summary->events >> EVENT_KIND_COUNT)
		return invalid(err, "events: holds a kind that is not known");
	for (size_t i = 0; i < summary->reason_count; i++)
		if (check_reason(&summary->reasons[i], err) < 0)
			return blame(summary, false, i, err);
	for (size_t i = 0; i < summary->vm_count; i++)
		if (check_vm(&summary->vms[i], err) < 0)
			return blame(summary, true, i, err);
	for (size_t i = 0; i < summary->cell_count; i++)
		if (check_cell(summary, &summary->cells[i], limits, err) < 0)
			return error_wrap(err, -EBADMSG, "cells[%zu].", i);
	for (size_t i = 0; i < summary->wait_count; i++)
		if (check_wait(summary, &summary->waits[i], err) < 0)
			return error_wrap(err, -EBADMSG, "waits[%zu].", i);
	for (size_t i = 0; i < summary->slow_sample_count; i++)
		if (check_slow_sample(summary, &summary->slow_samples[i], err) < 0)
			return error_wrap(err, -EBADMSG, "slow_exits[%zu].", i);
	return 0;
}

int summary_check(const struct summary *summary, struct error *err)
{
	return check_summary(summary, &quantum_limits, err);
}

int summary_check_rollup(const struct summary *summary, struct error *err)
{
	return check_summary(summary, &rollup_limits, err);
}
