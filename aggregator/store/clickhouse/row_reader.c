/* row_reader.c: decodes and checks the rows of `data`, and gathers them into summaries. */
#include "aggregator/store/clickhouse/row_reader.h"

#include <stdlib.h>

#include "aggregator/store/clickhouse/profiles.h"
#include "aggregator/store/clickhouse/rows.h"
#include "aggregator/store/clickhouse/squares.h"
#include "aggregator/store/damage.h"
#include "common/model/catalog.h"

/* A piece ends at the next VM once it has this many rows, and within a VM once it has twice as many. */
#define PIECE_ROWS 16384

/* What the parts that were not selected would have set stays zeroed. */
struct incoming_row {
	enum row_kind kind;
	struct vm vm;
	uint64_t label_set;
	struct reason reason;
	int32_t vcpu;
	struct moments moments;
	struct squares squares;
	uint64_t lost_events, unpaired;
	struct histogram histogram;
	struct measure_sums measures;
};

/* The summary that is being put together. */
struct assembly {
	struct shard *shard;
	const struct scan *scan;
	unsigned parts;
	bool is_merged;
	uint64_t readable; /* the measures whose values are among the columns */
	struct incoming_row row;

	uint64_t number, profile;
	uint64_t sequence; /* as stored: without a run it is the length */
	struct summary summary;
	VECTOR(char) host;
	bool is_damaged;

	/* The label sets seen so far, by their hash. */
	struct keymap label_set_numbers;
	VECTOR(struct labels) label_sets;
	struct arena label_arena;

	/* The piece. */
	size_t row_count;
	enum row_kind last_kind;
	struct catalog catalog;
	VECTOR(struct cell) cells;
	VECTOR(struct wait) waits;
	struct arena arena;
};

static bool has_part(const struct assembly *assembly, enum row_part part)
{
	return assembly->parts >> part & 1;
}

/* With arrays of different lengths it yields one bucket that no duration has, so that the row is unsound. */
static struct histogram get_histogram(struct reader *in, struct arena *arena)
{
	static const uint16_t impossible = UINT16_MAX;
	size_t length = get_length(in), count_length;
	uint16_t *buckets = arena_alloc(arena, length * sizeof(*buckets));
	uint64_t *counts;

	for (size_t i = 0; i < length; i++)
		buckets[i] = get_number(in, 2);
	count_length = get_length(in);
	counts = arena_alloc(arena, count_length * sizeof(*counts));
	for (size_t i = 0; i < count_length; i++)
		counts[i] = get_u64(in);
	if (count_length != length)
		return (struct histogram){ &impossible, counts, 1 };
	return (struct histogram){ buckets, counts, length };
}

struct labels row_reader_get_labels(struct reader *in, struct arena *arena)
{
	size_t count = get_length(in);
	struct label *labels = count ? ARENA_NEW(arena, struct label, count) : NULL;

	for (size_t i = 0; i < count; i++) {
		const char *pair = get_text(in);
		char *equals = strchr(pair, '=');

		labels[i] = (struct label){ pair, equals ? equals + 1 : "" };
		if (equals)
			*equals = '\0';
	}
	return (struct labels){ labels, count };
}

/* Elements past the last member are measures of a later release. */
static void get_measure_array(struct reader *in, uint64_t members, struct measure_sums *sums)
{
	size_t left = get_length(in);

	FOR_EACH_MEASURE(id, members) {
		sums->values[id] = left ? get_u128(in) : 0;
		left -= !!left;
	}
	for (; left; left--)
		get_u128(in);
}

static void get_parts(struct assembly *assembly, struct reader *in, struct incoming_row *row)
{
	if (has_part(assembly, ROW_PART_HISTOGRAM))
		row->histogram = get_histogram(in, &assembly->arena);
	if (has_part(assembly, ROW_PART_CLASS))
		row->reason.stated_class = get_u8(in);
	if (has_part(assembly, ROW_PART_VM_LABELS)) {
		row->label_set = get_u64(in);
		row->vm.labels = row_reader_get_labels(in, &assembly->arena);
	}
	row->measures.measured = has_part(assembly, ROW_PART_MEASURED) ? get_u64(in) & assembly->readable : 0;
	if (has_part(assembly, ROW_PART_VM_MEASURES))
		get_measure_array(in, MEASURES_IN_VM_ARRAY, &row->measures);
	if (has_part(assembly, ROW_PART_CELL_MEASURES))
		get_measure_array(in, MEASURES_IN_CELL_ARRAY, &row->measures);
}

/* Reads the columns after `kind`. */
static void get_row(struct assembly *assembly, struct reader *in, struct incoming_row *row)
{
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
		row->measures.values[id] = get_u128(in);
	row->lost_events = get_u64(in);
	row->unpaired = get_u64(in);
	get_parts(assembly, in, row);
}

/* Other programs can write to the table, and reports use these numbers as indexes and divisors. */
static bool is_sound(const struct incoming_row *row)
{
	unsigned least = bucket_of(row->moments.min_ns);

	for (uint32_t i = 0; i < row->histogram.length; i++) {
		if (row->histogram.buckets[i] < least)
			return false;
		least = row->histogram.buckets[i] + 1;
	}
	return row->kind < ROW_KIND_COUNT && row->moments.count &&
	       row->moments.min_ns <= row->moments.max_ns && least <= bucket_of(row->moments.max_ns) + 1 &&
	       row->reason.event < EVENT_KIND_COUNT && row->reason.isa < ISA_COUNT &&
	       row->reason.stated_class < CLASS_COUNT &&
	       (row->kind != ROW_WAIT || row->reason.code < WAIT_KIND_COUNT);
}

void row_reader_note_damage(struct shard *shard, const char *host, struct range range)
{
	pthread_mutex_lock(&shard->cluster->lock);
	store_note_damage(&shard->cluster->store,
			  &(struct damage){ host, NULL, range.since_ns, range.until_ns });
	pthread_mutex_unlock(&shard->cluster->lock);
}

static void note_damage(struct assembly *assembly)
{
	const struct summary *summary = &assembly->summary;
	const struct scan *scan = assembly->scan;
	struct range range = { scan->since_ns, scan->until_ns };

	if (summary->length_ns)
		range = (struct range){ summary->start_ns, summary->start_ns + summary->length_ns };
	row_reader_note_damage(assembly->shard, summary->host, range);
}

static void visit_piece(struct assembly *assembly)
{
	struct summary *summary = &assembly->summary;
	struct shard *shard = assembly->shard;
	const struct profile *profile = summary->length_ns ? profile_find(shard, assembly->profile) : NULL;

	if (!summary->host || shard->failure)
		return;
	if (assembly->is_damaged || !profile)
		note_damage(assembly);
	/* A raw summary keeps its identity in an export, so a part of it would pass for the whole. */
	if (!profile || (assembly->is_damaged && !assembly->is_merged))
		return;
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
	summary->waits = assembly->waits.items;
	summary->wait_count = assembly->waits.count;
	if (!selection_has_host(assembly->scan->selection, summary->host_group, summary->host,
				&summary->labels))
		return;
	pthread_mutex_lock(&shard->cluster->lock);
	shard->failure = assembly->scan->visit(assembly->scan->context, summary, &shard->err);
	shard->failure = MIN(shard->failure, 0);
	pthread_mutex_unlock(&shard->cluster->lock);
}

static void forget_label_sets(struct assembly *assembly)
{
	assembly->label_sets.count = 0;
	keymap_reset(&assembly->label_set_numbers);
	arena_reset(&assembly->label_arena);
}

static void finish_piece(struct assembly *assembly)
{
	visit_piece(assembly);
	assembly->summary.measured_ns = assembly->summary.lost_events = assembly->summary.unpaired = 0;
	assembly->cells.count = assembly->waits.count = assembly->row_count = 0;
	assembly->is_damaged = false;
	catalog_reset(&assembly->catalog);
	arena_reset(&assembly->arena);
}

/* Called before a row of that kind is added. */
static void cut_if_large(struct assembly *assembly, enum row_kind kind)
{
	bool is_next_vm = kind == ROW_VM && assembly->last_kind != ROW_VM;

	assembly->last_kind = kind;
	if (!assembly->is_merged || assembly->row_count++ < (is_next_vm ? PIECE_ROWS : 2 * PIECE_ROWS))
		return;
	finish_piece(assembly);
	if (is_next_vm)
		forget_label_sets(assembly);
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
	finish_piece(assembly);
	forget_label_sets(assembly);
	assembly->number = number;
	assembly->profile = profile;
	assembly->sequence = sequence;
	host = memcpy(VECTOR_RESERVE(&assembly->host, strlen(host) + 1), host, strlen(host) + 1);
	assembly->summary = (struct summary){ host, .run = run };
}

/* A merged summary has one head for each origin that it holds. */
static void add_head(struct summary *summary, const struct incoming_row *row)
{
	uint64_t end_ns = MAX(summary->start_ns + summary->length_ns, row->moments.max_ns);

	summary->start_ns =
		summary->length_ns ? MIN(summary->start_ns, row->moments.min_ns) : row->moments.min_ns;
	summary->length_ns = end_ns - summary->start_ns;
	summary->measured_ns += row->measures.values[MEASURE_PRESENT_NS];
	summary->lost_events += row->lost_events;
	summary->unpaired += row->unpaired;
}

/* The index of the row's VM. A 'vm' row brings the labels, and later rows find them by their hash. */
static uint32_t find_vm(struct assembly *assembly, const struct incoming_row *row)
{
	struct vm vm = row->vm;

	if (row->label_set) {
		uint32_t number =
			keymap_add(&assembly->label_set_numbers, &row->label_set, sizeof(row->label_set));

		if (number == assembly->label_sets.count)
			*VECTOR_PUSH(&assembly->label_sets) = labels_copy(&vm.labels, &assembly->label_arena);
		vm.labels = assembly->label_sets.items[number];
	}
	return catalog_vm(&assembly->catalog, &vm);
}

/* Rows of format 1 have no bits in `measured`. A time that has a value but no bit shows that some are in. */
static void add_vm(struct assembly *assembly, struct incoming_row *row)
{
	struct measure_sums *sums = &row->measures;
	uint32_t vm = find_vm(assembly, row);
	struct measures measures;

	FOR_EACH_MEASURE(id, MEASURES_OF_VM_TIMES & ~sums->measured)
		if (sums->values[id])
			sums->measured |= vm_times_measured(sums->values);
	sums->measured &= MEASURES_OF_VM;
	measures = measures_of_sums(sums, &assembly->arena);
	measures_merge(&assembly->catalog.vms.items[vm].measures, &measures, &assembly->catalog.arena);
}

static void add_cell(struct assembly *assembly, struct incoming_row *row)
{
	size_t count = assembly->cells.count, guess = count ? assembly->cells.items[count - 1].reason + 1 : 0;
	struct cell *cell = VECTOR_PUSH(&assembly->cells);

	*cell = (struct cell){ row->moments, row->histogram,
			       catalog_reason(&assembly->catalog, &row->reason, guess),
			       find_vm(assembly, row), row->vcpu };
	cell->moments.m2 += squares_m2_between(row->squares, row->moments.count, row->moments.total_ns);
	row->measures.measured &= MEASURES_OF_CELL;
	if (row->measures.measured)
		cell->measures = measures_of_sums(&row->measures, &assembly->arena);
}

static void add_row(struct assembly *assembly, struct incoming_row *row)
{
	if (row->kind == ROW_SUMMARY)
		add_head(&assembly->summary, row);
	else if (row->kind == ROW_VM)
		add_vm(assembly, row);
	else if (row->kind == ROW_CELL)
		add_cell(assembly, row);
	else
		*VECTOR_PUSH(&assembly->waits) =
			(struct wait){ row->moments.total_ns,
				       arena_strdup(&assembly->arena, row->reason.name),
				       find_vm(assembly, row), row->reason.code };
}

static void read_row(void *context, struct reader *in)
{
	struct assembly *assembly = context;
	struct incoming_row *row = &assembly->row;

	get_identity(assembly, in);
	row->kind = get_u8(in);
	cut_if_large(assembly, row->kind);
	get_row(assembly, in, row);
	if (!in->cut_short && is_sound(row))
		add_row(assembly, row);
	else
		assembly->is_damaged = true;
}

void row_reader_visit(struct shard *shard, unsigned parts, bool is_merged, const struct scan *scan)
{
	struct assembly assembly = { shard, scan, parts, is_merged, MEASURES_OF_VM_TIMES };

	if (has_part(&assembly, ROW_PART_VM_MEASURES))
		assembly.readable |= MEASURES_IN_VM_ARRAY;
	if (has_part(&assembly, ROW_PART_CELL_MEASURES))
		assembly.readable |= MEASURES_IN_CELL_ARRAY;
	shard_select_each(shard, read_row, &assembly);
	visit_piece(&assembly);
	arena_release(&assembly.label_arena);
	free(assembly.host.items);
	catalog_release(&assembly.catalog);
	keymap_release(&assembly.label_set_numbers);
	free(assembly.label_sets.items);
	free(assembly.cells.items);
	free(assembly.waits.items);
	arena_release(&assembly.arena);
}
