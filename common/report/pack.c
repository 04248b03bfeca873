/* pack.c: a finished report to and from proto/report.proto. */
#include <string.h>

#include "common/report/internal.h"
#include "proto/report.pb-c.h"

#define FORMAT 2
#define EXPOSURE_PARTS (1 + VM_TIME_COUNT)
#define WORKING_PARTS 6
#define WEIGHTED_PARTS (1 + POPULATION_COUNT)

static Kvmstat__Wide *pack_wide(u128 number, struct arena *arena)
{
	Kvmstat__Wide wide = KVMSTAT__WIDE__INIT;

	wide.low = number;
	wide.high = number >> 64;
	return arena_copy(arena, &wide, sizeof(wide));
}

static u128 unpack_wide(const Kvmstat__Wide *wide)
{
	return wide ? (u128)wide->high << 64 | wide->low : 0;
}

static Kvmstat__Wide **pack_wides(const u128 *numbers, size_t count, struct arena *arena)
{
	Kvmstat__Wide **packed = ARENA_NEW(arena, Kvmstat__Wide *, count);

	for (size_t i = 0; i < count; i++)
		packed[i] = pack_wide(numbers[i], arena);
	return packed;
}

/* Those that were not sent stay as they are. */
static void unpack_wides(u128 *numbers, size_t count, Kvmstat__Wide *const *packed, size_t packed_count)
{
	for (size_t i = 0; i < MIN(count, packed_count); i++)
		numbers[i] = unpack_wide(packed[i]);
}

static Kvmstat__ReportMeasures *pack_measures(const struct measures *measures, struct arena *arena)
{
	Kvmstat__ReportMeasures packed = KVMSTAT__REPORT_MEASURES__INIT;

	packed.measured = measures->measured;
	packed.values = pack_wides(measures->values, packed.n_values = measures_count(measures), arena);
	return arena_copy(arena, &packed, sizeof(packed));
}

/* The ids that only a later release knows are the highest, so their values come last. */
static struct measures unpack_measures(const Kvmstat__ReportMeasures *packed, struct arena *arena)
{
	u128 values[MEASURE_COUNT] = { 0 };

	if (!packed)
		return (struct measures){ 0 };
	unpack_wides(values, MEASURE_COUNT, packed->values, packed->n_values);
	return measures_copy(&(struct measures){ packed->measured & MEASURES_KNOWN, values }, arena);
}

static Kvmstat__ReportMoments *pack_moments(const struct moments *moments, struct arena *arena)
{
	Kvmstat__ReportMoments packed = KVMSTAT__REPORT_MOMENTS__INIT;

	packed.count = moments->count;
	packed.total_ns = pack_wide(moments->total_ns, arena);
	packed.min_ns = moments->min_ns;
	packed.max_ns = moments->max_ns;
	packed.m2 = moments->m2;
	return arena_copy(arena, &packed, sizeof(packed));
}

static struct moments unpack_moments(const Kvmstat__ReportMoments *packed)
{
	if (!packed)
		return (struct moments){ 0 };
	return (struct moments){ unpack_wide(packed->total_ns), packed->count, packed->min_ns, packed->max_ns,
				 packed->m2 };
}

static char **pack_label_values(const struct labels *labels, const struct strings *keys, size_t *count,
				struct arena *arena)
{
	char **values = ARENA_NEW(arena, char *, *count = keys->count);

	for (size_t i = 0; i < keys->count; i++)
		values[i] = (char *)labels_get(labels, keys->items[i]);
	return values;
}

static struct labels unpack_labels(const struct strings *keys, char *const *values, size_t count,
				   struct arena *arena)
{
	struct labels labels = { 0 };

	for (size_t i = 0; i < MIN(keys->count, count); i++)
		labels_set(&labels, keys->items[i], arena_strdup(arena, values[i]), arena);
	return labels;
}

static void pack_scope(Kvmstat__ReportRow *packed, const struct row_scope *scope,
		       const struct report_needs *needs, struct arena *arena)
{
	packed->host_group = (char *)(scope->host_group ?: "");
	packed->host = (char *)(scope->host ?: "");
	packed->vm = (char *)(scope->vm ?: "");
	packed->vm_id = (char *)(scope->vm_id ?: "");
	packed->pid = scope->pid;
	packed->vcpu = scope->vcpu;
	packed->quantum_ns = scope->quantum_ns;
	packed->label_values =
		pack_label_values(&scope->labels, &needs->label_keys, &packed->n_label_values, arena);
	packed->vm_label_values = pack_label_values(&scope->vm_labels, &needs->vm_label_keys,
						    &packed->n_vm_label_values, arena);
}

static Kvmstat__Wide **pack_working_time(const struct working_time *time, struct arena *arena)
{
	const u128 numbers[WORKING_PARTS] = { time->followed_ns, time->split_ns,    time->halted_ns,
					      time->stopped_ns,	 time->overhead_ns, time->sees_stops };

	return pack_wides(numbers, WORKING_PARTS, arena);
}

static struct working_time *unpack_working_time(const Kvmstat__ReportRow *packed, struct arena *arena)
{
	struct working_time *time = ARENA_NEW(arena, struct working_time, 1);
	u128 numbers[WORKING_PARTS] = { 0 };

	unpack_wides(numbers, WORKING_PARTS, packed->working, packed->n_working);
	/* No true sum is this large, and those of a broken answer must not overflow. */
	for (size_t i = 0; i < WORKING_PARTS; i++)
		numbers[i] = (__int128)(numbers[i] << 4) >> 4;
	*time = (struct working_time){
		numbers[0], numbers[1], numbers[2], numbers[3], numbers[4], numbers[5]
	};
	return time;
}

static void pack_sums(Kvmstat__ReportRow *packed, const struct row *row, struct arena *arena)
{
	const struct exposure *exposure = &row->scope->exposure;
	u128 times_ns[EXPOSURE_PARTS] = { exposure->host_ns }, weighted[WEIGHTED_PARTS];

	FOR_EACH_MEASURE(id, MEASURES_OF_VM_TIMES)
		times_ns[1 + id] = measures_get(&exposure->vms, id);
	packed->exposure = pack_wides(times_ns, packed->n_exposure = EXPOSURE_PARTS, arena);
	if (row->report->layout.measures & MEASURES_OF_VM)
		packed->vm_measures = pack_measures(&exposure->vms, arena);
	if (exposure->working) {
		packed->working = pack_working_time(exposure->working, arena);
		packed->n_working = WORKING_PARTS;
	}
	if (row->extras && row->extras->wait) {
		packed->wait_kind = row->extras->wait->kind;
		packed->wait = (char *)row->extras->wait->name;
	}
	if (row->extras && row->extras->cells.measured)
		packed->cell_measures = pack_measures(&row->extras->cells, arena);
	if (!row->report->layout.needs.rates)
		return;
	weighted[0] = row->extras->weighted_samples;
	memcpy(weighted + 1, exposure->weighted_ns, sizeof(exposure->weighted_ns));
	packed->weighted = pack_wides(weighted, packed->n_weighted = WEIGHTED_PARTS, arena);
	packed->span_ns = exposure->span_ns;
}

/* A server that sends no weights spreads a row over the window, or over its quantum's part of that. */
static double plain_span_ns(const struct report *report, uint64_t start_ns)
{
	const struct coverage *coverage = &report->coverage;
	uint64_t quantum_ns = report->layout.needs.quantum_ns;

	if (!quantum_ns)
		return coverage->until_ns - coverage->since_ns;
	return MIN(start_ns + quantum_ns, coverage->until_ns) - MAX(start_ns, coverage->since_ns);
}

static struct row_extras *unpack_sums(struct report *report, const Kvmstat__ReportRow *packed,
				      struct exposure *exposure)
{
	struct row_extras *extras = ARENA_NEW(&report->arena, struct row_extras, 1);
	u128 times_ns[EXPOSURE_PARTS] = { 0 }, weighted[WEIGHTED_PARTS];

	unpack_wides(times_ns, EXPOSURE_PARTS, packed->exposure, packed->n_exposure);
	exposure->host_ns = times_ns[0];
	exposure->vms = packed->vm_measures ? unpack_measures(packed->vm_measures, &report->arena)
					    : measures_of_vm_times(times_ns + 1, &report->arena);
	extras->cells = unpack_measures(packed->cell_measures, &report->arena);
	if (packed->n_working)
		exposure->working = unpack_working_time(packed, &report->arena);
	if (report->layout.by & BY_WAIT_KIND) {
		const struct wait wait = { .kind = packed->wait_kind < WAIT_KIND_COUNT ? packed->wait_kind
										       : WAIT_OTHER,
					   .name = arena_strdup(&report->arena, packed->wait) };

		extras->wait = arena_copy(&report->arena, &wait, sizeof(wait));
	}

	weighted[0] = (u128)unpack_moments(packed->moments).count * WEIGHT_ONE;
	for (int population = 0; population < POPULATION_COUNT; population++)
		weighted[1 + population] = times_ns[population] * WEIGHT_ONE;
	unpack_wides(weighted, WEIGHTED_PARTS, packed->weighted, packed->n_weighted);
	extras->weighted_samples = weighted[0];
	memcpy(exposure->weighted_ns, weighted + 1, sizeof(exposure->weighted_ns));
	exposure->span_ns = packed->n_weighted ? packed->span_ns : plain_span_ns(report, packed->quantum_ns);
	return extras;
}

static struct row_scope *unpack_scope(const Kvmstat__ReportRow *packed, const struct report_needs *needs,
				      struct arena *arena)
{
	struct row_scope scope = {
		.host_group = arena_strdup(arena, packed->host_group),
		.host = arena_strdup(arena, packed->host),
		.vm = arena_strdup(arena, packed->vm),
		.vm_id = arena_strdup(arena, packed->vm_id),
		.pid = packed->pid,
		.vcpu = packed->vcpu,
		.labels = unpack_labels(&needs->label_keys, packed->label_values, packed->n_label_values,
					arena),
		.vm_labels = unpack_labels(&needs->vm_label_keys, packed->vm_label_values,
					   packed->n_vm_label_values, arena),
		.quantum_ns = packed->quantum_ns,
	};

	return arena_copy(arena, &scope, sizeof(scope));
}

static Kvmstat__ReportRow *pack_row(const struct row *row, struct arena *arena)
{
	Kvmstat__ReportRow packed = KVMSTAT__REPORT_ROW__INIT;
	struct histogram histogram = stats_histogram(&row->stats, arena);

	pack_scope(&packed, row->scope, &row->report->layout.needs, arena);
	pack_sums(&packed, row, arena);
	if (row->reason) {
		packed.isa = row->reason->isa;
		packed.code = row->reason->code;
		packed.ev_name = (char *)row->reason->name;
	}
	packed.class_name = (char *)(row->class_name ?: "");
	packed.moments = pack_moments(&row->stats.moments, arena);
	packed.whole = pack_moments(row->whole, arena);
	packed.n_buckets = packed.n_bucket_counts = histogram.length;
	packed.bucket_counts = (uint64_t *)histogram.counts;
	packed.buckets = ARENA_NEW(arena, uint32_t, histogram.length);
	for (size_t i = 0; i < histogram.length; i++)
		packed.buckets[i] = histogram.buckets[i];
	return arena_copy(arena, &packed, sizeof(packed));
}

static bool unpack_row(struct report *report, const Kvmstat__ReportRow *packed)
{
	struct arena *arena = &report->arena;
	struct moments moments = unpack_moments(packed->moments), whole = unpack_moments(packed->whole);
	struct reason reason = { packed->code, arena_strdup(arena, packed->ev_name),
				 report->query.selection.event, packed->isa };
	struct row_scope *scope = unpack_scope(packed, &report->layout.needs, arena);
	struct row row = {
		.extras = unpack_sums(report, packed, &scope->exposure),
		.scope = scope,
		.reason = report->layout.by & BY_EV_NAME ? arena_copy(arena, &reason, sizeof(reason)) : NULL,
		.class_name = *packed->class_name ? arena_strdup(arena, packed->class_name) : NULL,
		.whole = arena_copy(arena, &whole, sizeof(whole)),
		.report = report,
	};
	uint16_t buckets[BUCKET_COUNT];

	if (packed->isa >= ISA_COUNT || packed->n_buckets != packed->n_bucket_counts ||
	    moments.min_ns > moments.max_ns)
		return false;
	for (size_t i = 0; i < packed->n_buckets; i++) {
		if (packed->buckets[i] >= BUCKET_COUNT || (i && packed->buckets[i] <= packed->buckets[i - 1]))
			return false;
		buckets[i] = packed->buckets[i];
	}
	stats_merge(&row.stats, &moments,
		    &(struct histogram){ buckets, packed->bucket_counts, packed->n_buckets }, arena);
	*VECTOR_PUSH(&report->rows) = row;
	return true;
}

void report_pack(const struct report *report, uint8_t **data, size_t *size_bytes)
{
	Kvmstat__Report packed = KVMSTAT__REPORT__INIT;
	struct arena arena = { 0 };

	packed.rows = ARENA_NEW(&arena, Kvmstat__ReportRow *, packed.n_rows = report->rows.count);
	for (size_t i = 0; i < report->rows.count; i++)
		packed.rows[i] = pack_row(&report->rows.items[i], &arena);
	packed.total = pack_moments(&report->total, &arena);
	packed.busy_total = pack_moments(&report->busy_total, &arena);
	packed.quantum_ns = report->layout.needs.quantum_ns;
	packed.hidden_rows = report->hidden_rows;
	packed.idle_samples = report->idle_samples;
	packed.notes = (char **)report->notes.items;
	packed.n_notes = report->notes.count;
	packed.since_ns = report->coverage.since_ns;
	packed.until_ns = report->coverage.until_ns;
	packed.lost_events = report->coverage.lost_events;
	packed.unpaired = report->coverage.unpaired;
	packed.hosts_known = report->coverage.hosts_known;
	packed.hosts_reporting = report->coverage.hosts_reporting;
	packed.hosts_stopped = report->coverage.hosts_stopped;
	packed.missing_quanta = report->coverage.missing_quanta;
	packed.unpaired_share = report->coverage.unpaired_share;
	packed.busy_rate = report->busy_rate;
	packed.format = FORMAT;
	*data = xcalloc(kvmstat__report__get_packed_size(&packed), 1);
	*size_bytes = kvmstat__report__pack(&packed, *data);
	arena_release(&arena);
}

static void unpack_totals(struct report *report, const Kvmstat__Report *packed)
{
	report->total = unpack_moments(packed->total);
	report->busy_total = unpack_moments(packed->busy_total);
	report_widen_quantum(report, packed->quantum_ns);
	report->hidden_rows = packed->hidden_rows;
	report->idle_samples = packed->idle_samples;
	if (!packed->format && strpbrk(selection_text(&report->query.selection, &report->arena), ",!@"))
		report_note(report,
			    "The server runs release 0.1.0, which takes a list, a ! or NAME@ID for a plain "
			    "name, so it may have selected too little; upgrade it.");
	for (size_t i = 0; i < packed->n_notes; i++)
		report_note(report, "%s", packed->notes[i]);
	report->coverage = (struct coverage){ .since_ns = packed->since_ns,
					      .until_ns = packed->until_ns,
					      .lost_events = packed->lost_events,
					      .unpaired = packed->unpaired,
					      .hosts_known = packed->hosts_known,
					      .hosts_reporting = packed->hosts_reporting,
					      .hosts_stopped = packed->hosts_stopped,
					      .missing_quanta = packed->missing_quanta,
					      .unpaired_share = packed->unpaired_share };
	report->busy_rate = packed->busy_rate;
	if (!packed->format && packed->until_ns > packed->since_ns)
		report->busy_rate =
			(double)report->busy_total.count * NS_PER_S / (packed->until_ns - packed->since_ns);
}

int report_unpack(struct report *report, const uint8_t *data, size_t size_bytes, struct error *err)
{
	Kvmstat__Report *packed = kvmstat__report__unpack(NULL, size_bytes, data);
	bool valid = packed && packed->total;

	if (valid)
		unpack_totals(report, packed);
	for (size_t i = 0; valid && i < packed->n_rows; i++)
		valid = unpack_row(report, packed->rows[i]);
	if (valid)
		report_arrange(report);
	if (packed)
		kvmstat__report__free_unpacked(packed, NULL);
	return valid ? 0 : error_set(err, -EPROTO, "the server's answer is not a report; check the address");
}
