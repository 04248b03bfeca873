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

static void put_vm(FILE *out, const struct vm *vm)
{
	put_vm_keys(out, "{\"vm\":", vm);
	put_number(out, ",\"present_ns\":", vm->present_ns);
	put_number(out, ",\"vcpu_ns\":", vm->vcpu_ns);
	put_number(out, ",\"watched_ns\":", vm->watched_ns);
	put_number(out, ",\"runq_ns\":", vm->runq_ns);
	put_number(out, ",\"host_cpu_ns\":", vm->host_cpu_ns);
	putc_unlocked('}', out);
}

static void put_cell(FILE *out, const struct summary *summary, const struct cell *cell)
{
	const struct reason *reason = &summary->reasons[cell->reason];

	put_text(out, "{\"event\":", event_names[reason->event]);
	if (reason->event == EVENT_VMEXIT)
		put_text(out, ",\"isa\":", isa_names[reason->isa]);
	put_number(out, ",\"code\":", reason->code);
	put_text(out, ",\"ev_name\":", reason->name);
	put_vm_keys(out, ",\"vm\":", &summary->vms[cell->vm]);
	if (cell->vcpu != VCPU_NONE)
		put_number(out, ",\"vcpu\":", cell->vcpu);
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
	fputs_unlocked("]}", out);
}

static void put_provenance(FILE *out, const struct summary *summary, const struct provenance *provenance)
{
	struct level level = provenance->level;

	/* In quotes: jq and JavaScript would round a number of 64 bits, and the summary would count twice. */
	if (summary->run) {
		put_number(out, ",\"run\":\"", summary->run);
		put_number(out, "\",\"sequence\":", summary->sequence);
	}
	if (level_number(level) == level_number(LEVEL_RAW))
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
	fputs_unlocked(",\"labels\":{", out);
	for (size_t i = 0; i < summary->labels.count; i++) {
		put_text(out, i ? "," : "", summary->labels.items[i].key);
		put_text(out, ":", summary->labels.items[i].value);
	}
	put_text(out, "},\"start\":", time_rfc3339(summary->start_ns).text);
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
	fputs_unlocked("]}\n", out);
}
