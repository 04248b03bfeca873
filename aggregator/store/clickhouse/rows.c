/* rows.c: encodes the rows of `data`. */
#include "aggregator/store/clickhouse/rows.h"

#include <xxhash.h>

#include "aggregator/store/clickhouse/squares.h"

const char *const row_detail_names[ROW_DETAIL_COUNT] = { "vm",	     "host",	   "group",	  "mark",
							 "vm_waits", "host_waits", "group_waits", "span" };
const char *const row_kind_names[ROW_KIND_COUNT] = { "summary", "vm", "cell", "wait" };

/* A part without `merged` tells rows apart, and so is a key. */
static const struct {
	const char *plain, *merged;
} part_columns[ROW_PART_COUNT] = {
	[ROW_PART_HISTOGRAM] = { "buckets, counts", "sumMap(buckets, counts).1, sumMap(buckets, counts).2" },
	[ROW_PART_CLASS] = { "class" },
	[ROW_PART_VM_LABELS] = { "vm_label_set, vm_labels" },
	[ROW_PART_MEASURED] = { "measured", "groupBitOr(measured)" },
	[ROW_PART_VM_MEASURES] = { "vm_measures", "sumForEach(vm_measures)" },
	[ROW_PART_CELL_MEASURES] = { "cell_measures", "sumForEach(cell_measures)" },
};

struct row_columns row_columns_of(unsigned parts, struct arena *arena)
{
	struct row_columns columns = { "", "", "" };

	for (int part = 0; part < ROW_PART_COUNT; part++) {
		const char *plain = part_columns[part].plain, *merged = part_columns[part].merged;

		if (!(parts >> part & 1))
			continue;
		columns.plain = arena_printf(arena, "%s, %s", columns.plain, plain);
		columns.merged = arena_printf(arena, "%s, %s", columns.merged, merged ?: plain);
		if (!merged)
			columns.keys = arena_printf(arena, "%s, %s", columns.keys, plain);
	}
	return columns;
}

const char *rows_target(struct arena *arena)
{
	return arena_printf(arena, "data (" ROW_PLACE ", position, " ROW_SUBJECT ", vcpu, " ROW_NUMBERS "%s)",
			    row_columns_of(ROW_ALL_PARTS, arena).plain);
}

/* One row, but for its place. */
struct outgoing_row {
	enum row_kind kind;
	uint32_t position;
	const struct vm *vm;
	uint64_t label_set;
	struct reason reason;
	int32_t vcpu;
	struct moments moments;
	struct squares squares;
	u128 times_ns[VM_TIME_COUNT];
	uint64_t lost_events, unpaired;
	struct histogram histogram;
	struct measures measures;
};

static const struct vm no_vm = { "", "" };

static void put_place(struct buffer *out, const struct row_place *place)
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
	/* A copy that no store to the buffer can change stays in registers. */
	const struct histogram own = *histogram;
	char *at;

	put_length(out, own.length);
	at = put_room(out, own.length * sizeof(uint16_t));
	for (uint32_t i = 0; i < own.length; i++)
		at = mempcpy(at, &(uint16_t){ htole16(own.buckets[i]) }, sizeof(uint16_t));
	put_length(out, own.length);
	at = put_room(out, own.length * sizeof(uint64_t));
	for (uint32_t i = 0; i < own.length; i++)
		at = mempcpy(at, &(uint64_t){ htole64(own.counts[i]) }, sizeof(uint64_t));
}

/* Each as "key=value". No key holds a "=". */
static void put_labels(struct buffer *out, const struct labels *labels)
{
	put_length(out, labels->count);
	for (size_t i = 0; i < labels->count; i++) {
		size_t key_bytes = strlen(labels->items[i].key), value_bytes = strlen(labels->items[i].value);

		put_length(out, key_bytes + 1 + value_bytes);
		put_bytes(out, labels->items[i].key, key_bytes);
		put_u8(out, '=');
		put_bytes(out, labels->items[i].value, value_bytes);
	}
}

/* It is 0 for none, which is what the rows of format 1 have. */
static uint64_t label_set_of(const struct labels *labels)
{
	uint64_t hash = 0;

	for (size_t i = 0; i < labels->count; i++) {
		hash = XXH3_64bits_withSeed(labels->items[i].key, strlen(labels->items[i].key), hash);
		hash = XXH3_64bits_withSeed(labels->items[i].value, strlen(labels->items[i].value), hash);
	}
	return hash;
}

static void put_measure_array(struct buffer *out, const struct measures *measures, uint64_t members)
{
	uint64_t measured = measures->measured & members;
	uint64_t up_to_last = measured ? members & UINT64_MAX >> __builtin_clzll(measured) : 0;

	put_length(out, measured ? __builtin_popcountll(up_to_last) : 0);
	FOR_EACH_MEASURE(id, up_to_last)
		put_u128(out, measures_get(measures, id));
}

static void put_row(struct buffer *out, const struct row_place *place, const struct outgoing_row *row)
{
	put_place(out, place);
	put_u32(out, row->position);
	put_u8(out, row->kind);
	put_text(out, row->vm->name);
	put_text(out, row->vm->id);
	put_u32(out, row->vm->pid);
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
	put_u8(out, row->reason.stated_class);
	put_u64(out, row->label_set);
	put_labels(out, row->kind == ROW_VM ? &row->vm->labels : &no_vm.labels);
	put_u64(out, row->measures.measured);
	put_measure_array(out, &row->measures, MEASURES_IN_VM_ARRAY);
	put_measure_array(out, &row->measures, MEASURES_IN_CELL_ARRAY);
}

void rows_put_lone(struct buffer *out, const struct row_place *place, const struct lone_row *row)
{
	put_row(out, place,
		&(struct outgoing_row){ ROW_SUMMARY, row->position, &no_vm, .reason.code = row->code,
					.vcpu = VCPU_NONE,
					.moments = { 0, row->samples, row->min_ns, row->max_ns },
					.lost_events = row->lost_events });
}

static void set_vm(struct outgoing_row *row, const struct vm *vm)
{
	if (row->vm != vm)
		row->label_set = label_set_of(&vm->labels);
	row->vm = vm;
}

static void put_vms(struct buffer *out, const struct row_place *place, const struct summary *summary,
		    uint32_t *position)
{
	struct outgoing_row row = { ROW_VM, .vcpu = VCPU_NONE, .moments.count = 1 };

	for (size_t i = 0; i < summary->vm_count; i++) {
		row.position = (*position)++;
		set_vm(&row, &summary->vms[i]);
		row.measures = row.vm->measures;
		for (int id = 0; id < VM_TIME_COUNT; id++)
			row.times_ns[id] = measures_get(&row.measures, id);
		put_row(out, place, &row);
	}
}

static void put_cells(struct buffer *out, const struct row_place *place, const struct summary *summary,
		      uint32_t *position)
{
	struct outgoing_row row = { ROW_CELL };

	for (size_t i = 0; i < summary->cell_count; i++) {
		const struct cell *cell = &summary->cells[i];

		if (!cell->moments.count)
			continue;
		row.position = (*position)++;
		set_vm(&row, &summary->vms[cell->vm]);
		row.reason = summary->reasons[cell->reason];
		row.vcpu = cell->vcpu;
		row.moments = cell->moments;
		row.squares = squares_of(cell->moments.count, cell->moments.total_ns);
		row.histogram = cell->histogram;
		row.measures = cell->measures;
		put_row(out, place, &row);
	}
}

static void put_waits(struct buffer *out, struct row_place place, const struct summary *summary,
		      uint32_t *position)
{
	struct outgoing_row row = { ROW_WAIT, .vcpu = VCPU_NONE, .moments.count = 1 };

	place.detail += ROW_DETAIL_WAITS;
	for (size_t i = 0; i < summary->wait_count; i++) {
		const struct wait *wait = &summary->waits[i];

		row.position = (*position)++;
		set_vm(&row, &summary->vms[wait->vm]);
		row.reason = (struct reason){ wait->kind, wait->name };
		row.moments.total_ns = wait->time_ns;
		put_row(out, &place, &row);
	}
}

size_t rows_put_summary(struct buffer *out, const struct row_place *place, const struct summary *summary,
			enum origin origin)
{
	const struct outgoing_row head = {
		.vm = &no_vm,
		.reason.code = origin,
		.vcpu = VCPU_NONE,
		.moments = { 0, 1, summary->start_ns, summary->start_ns + summary->length_ns },
		.times_ns = { summary->measured_ns },
		.lost_events = summary->lost_events,
		.unpaired = summary->unpaired,
	};
	uint32_t position = 1;

	put_row(out, place, &head);
	put_vms(out, place, summary, &position);
	put_cells(out, place, summary, &position);
	put_waits(out, *place, summary, &position);
	return position;
}
