/*
 * measure_bits.c: each VM or cell has a `whole`, which its measures often add up to: the summary's measured
 * time, or the cell's total. It is packed as:
 *
 *   1 bit   its set of measures is that of the one before; else the set follows, as a number
 *   1 bit   the first is the whole, and the others are 0; else, for each, two bits of `enum form`
 *
 * So a cell whose time was all spent in the kernel takes two bits, and one with no measures takes one.
 */
#include "aggregator/store/sqlite/measure_bits.h"

#include "common/model/totals.h"

enum form {
	FORM_ZERO,
	FORM_REST,     /* the whole, less the measures before it */
	FORM_MULTIPLE, /* of the first measure; the factor follows, less one */
	FORM_NUMBER,   /* the number follows */
};

static inline void put_value(struct bit_writer *bits, u128 value, u128 rest, u128 first)
{
	if (!value || value == rest) {
		bits_put(bits, value ? FORM_REST : FORM_ZERO, 2);
	} else if (first && value >= first && !(value >> 64) && (uint64_t)value % (uint64_t)first == 0) {
		bits_put(bits, FORM_MULTIPLE, 2);
		bits_put_number(bits, (uint64_t)value / (uint64_t)first - 1);
	} else {
		bits_put(bits, FORM_NUMBER, 2);
		bits_put_number(bits, value);
	}
}

static inline u128 get_value(struct bit_reader *bits, u128 rest, u128 first)
{
	const enum form form = bits_get(bits, 2);
	u128 number;

	if (form == FORM_ZERO || form == FORM_REST)
		return form == FORM_REST ? rest : 0;
	number = bits_get_number(bits);
	return form == FORM_MULTIPLE ? (number + 1) * first : number;
}

static inline void put_measures(struct bit_writer *bits, const struct measures *measures, u128 whole,
				uint64_t *last_set)
{
	size_t count = measures_count(measures);
	const u128 *values = measures->values;
	u128 differences;

	bits_put(bits, measures->measured == *last_set, 1);
	if (measures->measured != *last_set)
		bits_put_number(bits, *last_set = measures->measured);
	if (!count)
		return;
	differences = values[0] ^ whole;
	for (size_t i = 1; i < count; i++)
		differences |= values[i];
	bits_put(bits, !differences, 1);
	for (size_t i = 0; differences && i < count; i++) {
		put_value(bits, values[i], whole, i ? values[0] : 0);
		whole -= values[i];
	}
}

/* The set of the one before, which seldom changes, and what follows from it. */
struct last_set {
	uint64_t set, known; /* the second is the set that may be kept */
	unsigned count;
	bool is_all_known;
};

/* Appends the values to `*room`, and returns their set. */
static inline uint64_t get_measures(struct bit_reader *bits, u128 whole, struct last_set *last, u128 **room)
{
	u128 *values = *room, first;
	bool is_plain;

	if (!bits_get(bits, 1)) {
		last->set = bits_get_number(bits);
		last->count = __builtin_popcountll(last->set);
		last->is_all_known = !(last->set & ~last->known);
	}
	if (!last->set)
		return 0;
	is_plain = bits_get(bits, 1);
	values[0] = first = is_plain ? whole : get_value(bits, whole, 0);
	whole -= first;
	for (unsigned i = 1; i < last->count; i++)
		whole -= values[i] = is_plain ? 0 : get_value(bits, whole, first);
	if (__builtin_expect(last->is_all_known, 1)) {
		*room += last->count;
		return last->set;
	}
	FOR_EACH_MEASURE(id, last->set) {
		**room = *values++;
		*room += last->known >> id & 1;
	}
	return last->set & last->known;
}

BITS_HOT void measure_bits_put_vms(struct bit_writer *bits, const struct summary *summary, uint64_t set)
{
	const uint64_t before = set & MEASURES_OF_TOTALS ? 0 : MEASURES_OF_TOTALS;
	struct bit_writer own = *bits;
	uint64_t last_set = 0;

	for (size_t i = 0; i < summary->vm_count; i++) {
		struct measures some = summary->vms[i].measures;

		if (some.measured & before)
			some.values += __builtin_popcountll(some.measured & before);
		some.measured &= set;
		put_measures(&own, &some, summary->measured_ns, &last_set);
	}
	*bits = own;
}

BITS_HOT void measure_bits_put_cells(struct bit_writer *bits, const struct summary *summary)
{
	struct bit_writer own = *bits;
	uint64_t set = 0;

	for (size_t i = 0; i < summary->cell_count; i++)
		put_measures(&own, &summary->cells[i].measures, summary->cells[i].moments.total_ns, &set);
	*bits = own;
}

/* The last one may have every measure of a later release, before those are left out. */
static u128 *make_room(size_t count, uint64_t set, struct arena *arena)
{
	return arena_alloc(arena, (count * __builtin_popcountll(set) + 64) * sizeof(u128));
}

BITS_HOT void measure_bits_get_vms(struct bit_reader *bits, struct bit_reader *counters, struct vm *vms,
				   const struct summary *summary, struct arena *arena)
{
	struct last_set last = { .known = MEASURES_OF_VM & MEASURES_OF_TOTALS },
			last_counters = { .known = MEASURES_OF_VM & ~MEASURES_OF_TOTALS };
	u128 *room = make_room(summary->vm_count, last.known | (counters ? last_counters.known : 0), arena);
	struct bit_reader own = *bits, own_counters = counters ? *counters : own;

	for (struct vm *vm = vms; vm < vms + summary->vm_count; vm++) {
		vm->measures.values = room;
		vm->measures.measured = get_measures(&own, summary->measured_ns, &last, &room);
		if (counters)
			vm->measures.measured |=
				get_measures(&own_counters, summary->measured_ns, &last_counters, &room);
	}
	*bits = own;
}

BITS_HOT void measure_bits_get_cells(struct bit_reader *bits, struct cell *cells, size_t count,
				     struct arena *arena)
{
	u128 *room = make_room(count, MEASURES_OF_CELL, arena);
	struct last_set last = { .known = MEASURES_OF_CELL };
	struct bit_reader own = *bits;

	for (struct cell *cell = cells; cell < cells + count; cell++) {
		cell->measures.values = room;
		cell->measures.measured = get_measures(&own, cell->moments.total_ns, &last, &room);
	}
	*bits = own;
}

void measure_bits_get_vm_times(struct bit_reader *bits, struct vm *vms, const struct summary *summary,
			       struct arena *arena)
{
	for (size_t i = 0; i < summary->vm_count; i++) {
		u128 times_ns[VM_TIME_COUNT], vcpus;

		times_ns[MEASURE_PRESENT_NS] = bits_get_likely(bits, summary->measured_ns);
		vcpus = bits_get_number(bits);
		times_ns[MEASURE_VCPU_NS] = bits_get_likely(bits, vcpus * times_ns[MEASURE_PRESENT_NS]);
		times_ns[MEASURE_WATCHED_NS] = bits_get_likely(bits, times_ns[MEASURE_VCPU_NS]);
		times_ns[MEASURE_RUNQ_NS] = bits_get_likely(bits, 0);
		times_ns[MEASURE_HOST_CPU_NS] = bits_get_likely(bits, 0);
		vms[i].measures = measures_of_vm_times(times_ns, arena);
	}
}
