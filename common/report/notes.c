/* notes.c: the sentences under a report, which say what its rows lack and how to read them. */
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/report/internal.h"

void report_note(struct report *report, const char *format, ...)
{
	va_list arguments;
	const char *note;

	va_start(arguments, format);
	note = arena_vprintf(&report->arena, format, arguments);
	va_end(arguments);
	if (!strings_contain(&report->notes, note))
		strings_add(&report->notes, note, &report->arena);
}

/* The kernel decides most of it, and rollups across hosts keep kernels apart. */
void notes_count_unpaired(struct report *report, const struct summary *summary)
{
	struct unpaired_places *places = &report->unpaired;
	const char *name =
		report->layout.needs.hosts ? summary->host : labels_get(&summary->labels, "kernel") ?: "";
	uint32_t number = keymap_add_text(&places->names, name);

	if (number == places->tallies.count)
		*VECTOR_PUSH(&places->tallies) = (struct unpaired_tally){ 0 };
	unpaired_add(&places->tallies.items[number], summary);
}

void notes_release(struct report *report)
{
	keymap_release(&report->unpaired.names);
	free(report->unpaired.tallies.items);
}

static void note_unpaired(struct report *report)
{
	const struct unpaired_places *places = &report->unpaired;
	const struct unpaired_tally *worst = NULL;
	const char *where = NULL, *text;
	size_t count = 0;

	for (uint32_t i = 0; i < places->tallies.count; i++) {
		const struct unpaired_tally *tally = &places->tallies.items[i];
		const char *name = keymap_key(&places->names, i);

		if (!unpaired_is_high(tally))
			continue;
		count++;
		if (!worst ||
		    (COMPARE(unpaired_share(tally), unpaired_share(worst)) ?: strcmp(where, name)) > 0) {
			worst = tally;
			where = name;
		}
	}
	if (!worst)
		return;
	report->coverage.unpaired_share = unpaired_share(worst);
	text = unpaired_text(worst, &report->arena);
	if (report->query.local || !*where)
		report_note(report, "%s", text);
	else
		report_note(report, "%s %s%s: %s", report->layout.needs.hosts ? "Host" : "Kernel", where,
			    count > 1 ? arena_printf(&report->arena, " and %zu more", count - 1) : "", text);
}

static void note_partial_measures(struct report *report)
{
	struct strings names = { 0 };

	FOR_EACH_MEASURE(id, report->measures_found & report->measures_lacked)
		strings_add(&names, measure_table[id].name, &report->arena);
	if (names.count)
		report_note(report, "Only some of the data has %s; the sums are of that part.",
			    text_join(&report->arena, &names, ", "));
}

static void note_shares(struct report *report)
{
	if (!report->layout.shows_shares || !report->total.total_ns)
		return;
	if (!report->split_ns)
		report_note(report,
			    "Parts were not measured: that takes the bpf engine of a current agent, or a "
			    "recording with scheduler events.");
	else if (report->split_ns < report->total.total_ns)
		report_note(report,
			    "Parts were measured for only %.3g%% of this time; the shares are of that part.",
			    MIN(99.9, 100 * (double)report->split_ns / (double)report->total.total_ns));
	if (report->parts_lacked & MEASURE_BIT(MEASURE_VMM_TIME))
		report_note(report, "Where time in the VMM was not measured, it counts as the kernel's.");
	if (report->parts_lacked & MEASURE_BIT(MEASURE_THROTTLED_TIME))
		report_note(report, "Where throttled time was not measured, it counts as waiting.");
}

static void note_working_time(struct report *report)
{
	const struct layout *layout = &report->layout;
	enum overhead_basis basis = working_time_basis(&report->working);

	if (report->has_stops && !layout->shows_stops && !report->query.tells_stops)
		report_note(report,
			    "Some VMs were stopped for a time; --group-by vm --fields +percent_stopped "
			    "shows which.");
	if (!layout->needs.working_time || !report->rows.count)
		return;
	if (layout->by & BY_VCPU)
		report_note(report, "Working time, overhead and stops are known for VMs, not for each vCPU.");
	else if (report->lacks_working_time)
		report_note(report, "The working time of %s is unknown: it takes vmexit samples and vcpu_ns.",
			    basis == OVERHEAD_UNMEASURED ? "these VMs" : "some VMs");
	if (basis == OVERHEAD_MIXED)
		report_note(report,
			    "Only some of the data has parts. Without them, overhead leaves out the delay of "
			    "wake-ups and stops may go unseen, so do not compare the two; percent_split "
			    "tells them apart.");
}

static void note_vague_cells(struct report *report)
{
	if (report->has_fallback_classes)
		report_note(report,
			    "Some exits came without their port, address or MSR, so their class follows "
			    "from the reason alone: timers and IPIs count as msr, clocks as io, and on AMD "
			    "and arm64 MMIO as memory.");
	if (report->has_folded_accesses)
		report_note(report,
			    "Some accesses were counted as other, so a port or address may have more samples "
			    "than are shown%s.",
			    report->layout.needs.vms || report->query.local
				    ? ""
				    : "; --group-by vm reads finer data");
}

static void note_waits(struct report *report)
{
	if (report->has_device_waits)
		report_note(report,
			    "The time on a device includes any sleep meanwhile, which has a row too.");
	if (!report->rows.count && report->coverage.until_ns)
		report_note(report,
			    "Waits are measured only with parts: by the bpf engine of a current agent, or "
			    "in a recording with scheduler events.");
}

/* Only where the reader's clock shows it: a day that starts at 01:00, or an hour at half past. */
static void note_utc_quanta(struct report *report)
{
	uint64_t quantum_ns = report->layout.needs.quantum_ns, last_ns = UINT64_MAX;

	if (quantum_ns < NS_PER_HOUR || report->query.recording_clock)
		return;
	for (size_t i = 0; i < report->rows.count; i++) {
		uint64_t start_ns = report->rows.items[i].scope->quantum_ns;

		if (start_ns != last_ns && labs(time_utc_offset_s(start_ns)) * NS_PER_S % quantum_ns) {
			report_note(report, "Quanta of %s follow UTC, not local time: one starts at %s.",
				    duration_exact(quantum_ns).text, time_local(start_ns).text);
			return;
		}
		last_ns = start_ns;
	}
}

static void put_first(struct report *report, const char *note)
{
	struct strings others = report->notes;

	report->notes = (struct strings){ 0 };
	strings_add(&report->notes, note, &report->arena);
	for (size_t i = 0; i < others.count; i++)
		strings_add(&report->notes, others.items[i], &report->arena);
}

void notes_finish(struct report *report)
{
	const char *event = event_names[report->query.selection.event];
	const char *why_empty = report->rows.count ? NULL : empty_reason(report);

	if (report->layout.by & BY_WAIT_KIND)
		note_waits(report);
	if (report->unmeasured && !report->query.local)
		report_note(report, "Some hosts did not measure %s events; their agents need --event %s.",
			    event, event);
	if (report->vcpu_unknown && report->query.local)
		report_note(report, "The vCPU of some exits is unknown.");
	else if (report->vcpu_unknown)
		report_note(report, "Some hosts do not tell vCPUs apart; their agents need --per-vcpu.");
	if (!report->rows.count && !report->notes.count && !report->idle_samples && report->coverage.until_ns)
		report_note(report,
			    "There is data for this time, but no %s sample in it matches the selection.",
			    event);
	if (report->has_twins)
		report_note(report,
			    "Some VMs had the same name and id on two hosts at once, so they are kept "
			    "apart by their group or host.");
	if (report->rows.count && report->lists_names)
		note_unmatched_in_lists(report);
	if (report->rows.count)
		note_unmet_vm_labels(report);
	note_unpaired(report);
	note_partial_measures(report);
	note_shares(report);
	note_working_time(report);
	note_vague_cells(report);
	note_utc_quanta(report);
	if (why_empty)
		put_first(report, why_empty);
}
