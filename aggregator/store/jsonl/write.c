/* write.c: prints a summary as a line of JSON, with every number exact. */
#include "aggregator/store/jsonl/line.h"
#include "common/base/text.h"

static void put_digits(FILE *out, u128 number)
{
	char digits[TEXT_U128_BYTES];

	fputs_unlocked(text_from_u128(digits, number), out);
}

/* `key` comes with its quotes, its colon and whatever stands before it. */
static void put_number(FILE *out, const char *key, u128 number)
{
	fputs_unlocked(key, out);
	put_digits(out, number);
}

static void put_text(FILE *out, const char *key, const char *text)
{
	fputs_unlocked(key, out);
	text_put_json(out, text);
}

static void put_vm_keys(FILE *out, const char *key, const struct vm *vm)
{
	put_text(out, key, vm->name);
	if (*vm->id)
		put_text(out, ",\"vm_id\":", vm->id);
	if (vm->pid)
		put_number(out, ",\"pid\":", vm->pid);
}

static void put_labels(FILE *out, const struct labels *labels)
{
	fputs_unlocked(",\"labels\":{", out);
	for (size_t i = 0; i < labels->count; i++) {
		put_text(out, i ? "," : "", labels->items[i].key);
		put_text(out, ":", labels->items[i].value);
	}
	putc_unlocked('}', out);
}

static void put_measures(FILE *out, const struct measures *measures, uint64_t wanted)
{
	FOR_EACH_MEASURE(id, wanted) {
		fputs_unlocked(",\"", out);
		fputs_unlocked(measure_table[id].name, out);
		put_number(out, "\":", measures_get(measures, id));
	}
}

/* Programs count on a VM's five times, so one that was not measured is written wherever 0 says so. */
static void put_vm(FILE *out, const struct vm *vm)
{
	u128 times_ns[VM_TIME_COUNT];

	for (int id = 0; id < VM_TIME_COUNT; id++)
		times_ns[id] = measures_get(&vm->measures, id);
	put_vm_keys(out, "{\"vm\":", vm);
	if (vm->labels.count)
		put_labels(out, &vm->labels);
	put_measures(out, &vm->measures,
		     vm->measures.measured | (MEASURES_OF_VM_TIMES & ~vm_times_measured(times_ns)) |
			     MEASURE_BIT(MEASURE_PRESENT_NS));
	putc_unlocked('}', out);
}

/* Entries of "vms" can differ in nothing but their labels, so one that has any is named by its index too. */
static void put_owner(FILE *out, const struct summary *summary, uint32_t vm, int32_t vcpu)
{
	put_vm_keys(out, ",\"vm\":", &summary->vms[vm]);
	if (summary->vms[vm].labels.count)
		put_number(out, ",\"vm_index\":", vm);
	if (vcpu != VCPU_NONE)
		put_number(out, ",\"vcpu\":", vcpu);
}

/* Opens an object. */
static void put_reason(FILE *out, const struct reason *reason)
{
	put_text(out, "{\"event\":", event_names[reason->event]);
	if (reason->event == EVENT_VMEXIT)
		put_text(out, ",\"isa\":", isa_names[reason->isa]);
	put_number(out, ",\"code\":", reason->code);
	put_text(out, ",\"ev_name\":", reason->name);
	if (reason->stated_class != CLASS_UNSTATED)
		put_text(out, ",\"class\":", class_names[reason->stated_class]);
}

static void put_waits(FILE *out, const struct summary *summary)
{
	for (size_t i = 0; i < summary->wait_count; i++) {
		const struct wait *wait = &summary->waits[i];

		put_text(out, i ? ",{\"kind\":" : ",\"waits\":[{\"kind\":", wait_kind_names[wait->kind]);
		put_text(out, ",\"name\":", wait->name);
		put_owner(out, summary, wait->vm, VCPU_NONE);
		put_number(out, ",\"time\":", wait->time_ns);
		fputs_unlocked(i + 1 < summary->wait_count ? "}" : "}]", out);
	}
}

static void put_slow_samples(FILE *out, const struct summary *summary)
{
	for (size_t i = 0; i < summary->slow_sample_count; i++) {
		const struct slow_sample *slow = &summary->slow_samples[i];

		fputs_unlocked(i ? "," : ",\"slow_exits\":[", out);
		put_reason(out, &slow->reason);
		put_owner(out, summary, slow->vm, slow->vcpu);
		put_number(out, ",\"end_offset_ns\":", slow->end_offset_ns);
		put_number(out, ",\"time\":", slow->duration_ns);
		put_measures(out, &slow->measures, slow->measures.measured);
		if (slow->access.name) {
			fputs_unlocked(",\"access\":", out);
			put_reason(out, &slow->access);
			putc_unlocked('}', out);
		}
		put_text(out, ",\"holder\":", slow->holder);
		put_text(out, ",\"stack\":", slow->stack);
		fputs_unlocked(i + 1 < summary->slow_sample_count ? "}" : "}]", out);
	}
}

static void put_cell(FILE *out, const struct summary *summary, const struct cell *cell)
{
	put_reason(out, &summary->reasons[cell->reason]);
	put_owner(out, summary, cell->vm, cell->vcpu);
	put_number(out, ",\"sample\":", cell->moments.count);
	put_number(out, ",\"time\":", cell->moments.total_ns);
	put_number(out, ",\"min_t\":", cell->moments.min_ns);
	put_number(out, ",\"max_t\":", cell->moments.max_ns);
	fprintf(out, ",\"m2\":%.17g,\"histogram\":[", cell->moments.m2);
	for (uint32_t i = 0; i < cell->histogram.length; i++) {
		put_number(out, i ? ",[" : "[",
			   MAX(bucket_lowest_ns(cell->histogram.buckets[i]), cell->moments.min_ns));
		put_number(out, ",", cell->histogram.counts[i]);
		putc_unlocked(']', out);
	}
	putc_unlocked(']', out);
	put_measures(out, &cell->measures, cell->measures.measured);
	putc_unlocked('}', out);
}

static void put_provenance(FILE *out, const struct summary *summary, const struct provenance *provenance)
{
	struct level level = provenance->level;

	/* In quotes: jq and JavaScript would round a number of 64 bits, and the summary would count twice. */
	if (summary->run) {
		put_number(out, ",\"run\":\"", summary->run);
		put_number(out, "\",\"sequence\":", summary->sequence);
	}
	if (provenance->only_slow_samples) {
		put_text(out, ",\"detail\":", LINE_DETAIL_SLOW_EXITS);
		return;
	}
	if (level_is_raw(level))
		put_text(out, ",\"origin\":", origin_names[provenance->origin]);
	if (level.period != PERIOD_QUANTUM)
		put_text(out, ",\"rollup\":", period_names[level.period]);
	if (level.detail != DETAIL_VMS)
		put_text(out, ",\"detail\":", detail_names[level.detail]);
	for (size_t i = 0; i < provenance->cover_count; i++) {
		const struct span *span = &provenance->covers[i];

		put_text(out,
			 i ? ",{\"start\":" : ",\"covers\":[{\"start\":", time_rfc3339(span->since_ns).text);
		put_number(out, ",\"length_ns\":", span->until_ns - span->since_ns);
		put_number(out, ",\"quantum_ns\":", span->quantum_ns);
		put_text(out, ",\"origin\":", origin_names[span->origin]);
		fputs_unlocked(i + 1 < provenance->cover_count ? "}" : "}]", out);
	}
}

void line_write(FILE *out, const struct summary *summary, const struct provenance *provenance)
{
	put_number(out, "{\"format\":", LINE_FORMAT);
	put_text(out, ",\"host\":", summary->host);
	put_text(out, ",\"host_group\":", summary->host_group);
	put_labels(out, &summary->labels);
	put_text(out, ",\"start\":", time_rfc3339(summary->start_ns).text);
	put_number(out, ",\"length_ns\":", summary->length_ns);
	put_provenance(out, summary, provenance);
	put_number(out, ",\"measured_ns\":", summary->measured_ns);
	put_number(out, ",\"lost_events\":", summary->lost_events);
	put_number(out, ",\"unpaired\":", summary->unpaired);
	fputs_unlocked(",\"events\":[", out);
	for (int event = 0; event < EVENT_KIND_COUNT; event++)
		if (summary->events >> event & 1)
			put_text(out, summary->events & ((1u << event) - 1) ? "," : "", event_names[event]);
	fputs_unlocked("],\"vms\":[", out);
	for (size_t i = 0; i < summary->vm_count; i++) {
		fputs_unlocked(i ? "," : "", out);
		put_vm(out, &summary->vms[i]);
	}
	fputs_unlocked("],\"cells\":[", out);
	for (size_t i = 0; i < summary->cell_count; i++) {
		fputs_unlocked(i ? "," : "", out);
		put_cell(out, summary, &summary->cells[i]);
	}
	putc_unlocked(']', out);
	put_waits(out, summary);
	put_slow_samples(out, summary);
	fputs_unlocked("}\n", out);
}
