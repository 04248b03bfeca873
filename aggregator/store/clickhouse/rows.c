/* rows.c: writes and reads the rows of `data`. */
#include "aggregator/store/clickhouse/rows.h"

#include <stdlib.h>

#include "aggregator/store/clickhouse/profiles.h"
#include "aggregator/store/clickhouse/squares.h"
#include "common/model/catalog.h"

enum kind { KIND_SUMMARY, KIND_VM, KIND_CELL };

/*
 * A 'summary' row counts summaries as its samples, has the first start and the last end as its min and max,
 * and the time measured as its present_ns.
 */
struct data_row {
	enum kind kind;
	struct vm vm;
	u128 times_ns[VM_TIME_COUNT];
	struct reason reason;
	int32_t vcpu;
	struct moments moments;
	struct squares squares;
	uint64_t lost_events, unpaired;
	struct histogram histogram;
};

static void put_place(struct buffer *out, const struct place *place)
{
	put_u8(out, place->tier);
	put_u8(out, place->detail);
	put_u64(out, place->start_ns);
	put_text(out, place->host);
	put_u64(out, place->profile);
	put_u64(out, place->group_profile);
	put_u32(out, place->generation);
	put_u64(out, place->run);
	put_u64(out, place->sequence);
}

static void put_histogram(struct buffer *out, const struct histogram *histogram)
{
	put_length(out, histogram->length);
	for (uint32_t i = 0; i < histogram->length; i++)
		put_number(out, histogram->buckets[i], 2);
	put_length(out, histogram->length);
	for (uint32_t i = 0; i < histogram->length; i++)
		put_u64(out, histogram->counts[i]);
}

static void put_row(struct buffer *out, const struct place *place, uint32_t position,
		    const struct data_row *row)
{
	put_place(out, place);
	put_u32(out, position);
	put_u8(out, row->kind);
	put_text(out, row->vm.name);
	put_text(out, row->vm.id);
	put_u32(out, row->vm.pid);
	put_u8(out, row->reason.event);
	put_u8(out, row->reason.isa);
	put_u64(out, row->reason.code);
	put_text(out, row->reason.name);
	put_u32(out, row->vcpu);
	put_u64(out, row->moments.count);
	put_u64(out, row->moments.min_ns);
	put_u64(out, row->moments.max_ns);
	put_u128(out, row->moments.total_ns);
	put_double(out, row->moments.m2);
	put_u128(out, row->squares.high);
	put_u128(out, row->squares.low);
	for (int id = 0; id < VM_TIME_COUNT; id++)
		put_u128(out, row->times_ns[id]);
	put_u64(out, row->lost_events);
	put_u64(out, row->unpaired);
	put_histogram(out, &row->histogram);
}

void rows_put_head(struct buffer *out, const struct place *place, uint64_t code, const struct moments *extent)
{
	put_row(out, place, 0,
		&(struct data_row){ .reason.code = code, .vcpu = VCPU_NONE, .moments = *extent });
}

size_t rows_put_summary(struct buffer *out, const struct place *place, const struct summary *summary,
			enum origin origin)
{
	struct data_row row = {
		.times_ns = { summary->measured_ns },
		.reason.code = origin,
		.vcpu = VCPU_NONE,
		.moments = { 0, 1, summary->start_ns, summary->start_ns + summary->length_ns },
		.lost_events = summary->lost_events,
		.unpaired = summary->unpaired,
	};
	uint32_t position = 0;

	put_row(out, place, position++, &row);
	row = (struct data_row){ KIND_VM, .vcpu = VCPU_NONE, .moments.count = 1 };
	for (size_t i = 0; i < summary->vm_count; i++) {
		row.vm = summary->vms[i];
		for (int id = 0; id < VM_TIME_COUNT; id++)
			row.times_ns[id] = measures_get(&row.vm.measures, id);
		put_row(out, place, position++, &row);
	}
	row = (struct data_row){ KIND_CELL };
	for (const struct cell *cell = summary->cells; cell < summary->cells + summary->cell_count; cell++) {
		if (!cell->moments.count)
			continue;
		row.vm.name = summary->vms[cell->vm].name;
		row.vm.id = summary->vms[cell->vm].id;
		row.vm.pid = summary->vms[cell->vm].pid;
		row.reason = summary->reasons[cell->reason];
		row.vcpu = cell->vcpu;
		row.moments = cell->moments;
		row.squares = squares_of(cell->moments.count, cell->moments.total_ns);
		row.histogram = cell->histogram;
		put_row(out, place, position++, &row);
	}
	return position;
}

static void get_row(struct reader *in, struct data_row *row)
{
	row->kind = get_u8(in);
	row->vm.name = get_text(in);
	row->vm.id = get_text(in);
	row->vm.pid = get_u32(in);
	row->reason.event = get_u8(in);
	row->reason.isa = get_u8(in);
	row->reason.code = get_u64(in);
	row->reason.name = get_text(in);
	row->vcpu = (int32_t)get_u32(in);
	row->moments.count = get_u64(in);
	row->moments.min_ns = get_u64(in);
	row->moments.max_ns = get_u64(in);
	row->moments.total_ns = get_u128(in);
	row->moments.m2 = get_double(in);
	row->squares.high = get_u128(in);
	row->squares.low = get_u128(in);
	for (int id = 0; id < VM_TIME_COUNT; id++)
		row->times_ns[id] = get_u128(in);
	row->lost_events = get_u64(in);
	row->unpaired = get_u64(in);
}

static struct histogram get_histogram(struct reader *in, struct arena *arena)
{
	size_t length = get_length(in);
	uint16_t *buckets = arena_alloc(arena, length * sizeof(*buckets));
	uint64_t *counts = arena_alloc(arena, length * sizeof(*counts));

	for (size_t i = 0; i < length; i++)
		buckets[i] = get_number(in, 2);
	in->cut_short |= get_length(in) != length;
	for (size_t i = 0; i < length; i++)
		counts[i] = get_u64(in);
	return (struct histogram){ buckets, counts, length };
}

/* Others can write to the table, and what follows indexes arrays by these. */
static bool is_sound(const struct data_row *row)
{
	unsigned least = bucket_of(row->moments.min_ns);

	for (uint32_t i = 0; i < row->histogram.length; i++) {
		if (row->histogram.buckets[i] < least)
			return false;
		least = row->histogram.buckets[i] + 1;
	}
	return row->moments.count && row->moments.min_ns <= row->moments.max_ns &&
	       least <= bucket_of(row->moments.max_ns) + 1 && row->reason.event < EVENT_KIND_COUNT &&
	       row->reason.isa < ISA_COUNT;
}

/* The summary that is being put together. */
struct assembly {
	struct shard *shard;
	const struct scan *scan;
	uint64_t number, profile;
	struct summary summary;
	uint64_t sequence; /* as stored: without a run it is the length */
	struct catalog catalog;
	VECTOR(struct cell) cells;
	struct arena arena;
};

static void finish(struct assembly *assembly)
{
	struct summary *summary = &assembly->summary;
	struct shard *shard = assembly->shard;
	const struct profile *profile;

	if (!summary->length_ns)
		return;
	profile = profile_find(shard, assembly->profile);
	summary->host_group = profile->host_group;
	summary->labels = profile->labels;
	summary->events = profile->events;
	summary->sequence = summary->run ? assembly->sequence : 0;
	summary->reasons = assembly->catalog.reasons.items;
	summary->reason_count = assembly->catalog.reasons.count;
	summary->vms = assembly->catalog.vms.items;
	summary->vm_count = assembly->catalog.vms.count;
	summary->cells = assembly->cells.items;
	summary->cell_count = assembly->cells.count;
	if (shard->failure || !selection_has_host(assembly->scan->selection, summary->host_group,
						  summary->host, &summary->labels))
		return;
	pthread_mutex_lock(&shard->cluster->lock);
	shard->failure = assembly->scan->visit(assembly->scan->context, summary, &shard->err);
	shard->failure = MIN(shard->failure, 0);
	pthread_mutex_unlock(&shard->cluster->lock);
}

/* Reads the columns that name the summary, and starts a new one if they have changed. */
static void get_identity(struct assembly *assembly, struct reader *in)
{
	uint64_t number = get_u64(in);
	const char *host = get_text(in);
	uint64_t profile = get_u64(in), run = get_u64(in), sequence = get_u64(in);

	if (assembly->summary.host && number == assembly->number && profile == assembly->profile &&
	    run == assembly->summary.run && sequence == assembly->sequence &&
	    !strcmp(host, assembly->summary.host))
		return;
	finish(assembly);
	assembly->number = number;
	assembly->profile = profile;
	assembly->sequence = sequence;
	assembly->summary = (struct summary){ host, .run = run };
	assembly->cells.count = 0;
	catalog_reset(&assembly->catalog);
	arena_reset(&assembly->arena);
}

/* Those of different origins are separate rows. */
static void add_head(struct summary *summary, const struct data_row *row)
{
	uint64_t end_ns = MAX(summary->start_ns + summary->length_ns, row->moments.max_ns);

	summary->start_ns =
		summary->length_ns ? MIN(summary->start_ns, row->moments.min_ns) : row->moments.min_ns;
	summary->length_ns = end_ns - summary->start_ns;
	summary->measured_ns += row->times_ns[MEASURE_PRESENT_NS];
	summary->lost_events += row->lost_events;
	summary->unpaired += row->unpaired;
}

static void add_row(struct assembly *assembly, struct data_row *row)
{
	struct catalog *catalog = &assembly->catalog;
	struct moments *moments = &row->moments;
	uint32_t vm, guess;

	if (row->kind == KIND_SUMMARY) {
		add_head(&assembly->summary, row);
		return;
	}
	vm = catalog_vm(catalog, &row->vm);
	if (row->kind == KIND_VM) {
		struct measures times = measures_of_vm_times(row->times_ns, &catalog->arena);

		measures_merge(&catalog->vms.items[vm].measures, &times, &catalog->arena);
		return;
	}
	guess = assembly->cells.count ? assembly->cells.items[assembly->cells.count - 1].reason + 1 : 0;
	moments->m2 += squares_m2_between(row->squares, moments->count, moments->total_ns);
	*VECTOR_PUSH(&assembly->cells) =
		(struct cell){ *moments, row->histogram, catalog_reason(catalog, &row->reason, guess), vm,
			       row->vcpu };
}

void rows_visit(struct shard *shard, struct reader rows, const struct scan *scan)
{
	struct assembly assembly = { shard, scan };
	struct data_row row = { 0 };

	while (shard_next(shard, &rows)) {
		get_identity(&assembly, &rows);
		get_row(&rows, &row);
		if (scan->needs->histograms)
			row.histogram = get_histogram(&rows, &assembly.arena);
		if (!rows.cut_short && is_sound(&row))
			add_row(&assembly, &row);
		else
			shard_damaged(shard, "a row");
	}
	finish(&assembly);
	catalog_release(&assembly.catalog);
	free(assembly.cells.items);
	arena_release(&assembly.arena);
}
