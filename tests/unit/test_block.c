/* test_block.c: a summary comes back from its stored form bit for bit, and damage is noticed. */
#include <xxhash.h>

#include "aggregator/store/sqlite/block.h"
#include "tests/unit/every_field.h"
#include "tests/unit/store_fixture.h"

#define SEED 77

static const struct report_needs all = { .histograms = true, .cell_measures = true, .waits = true };

/* Some of the set, each of them 0, the rest of `whole`, a multiple of the one before, or anything. */
static struct measures random_measures(uint64_t *seed, uint64_t set, u128 whole, struct arena *arena)
{
	struct measure_sums sums = { 0 };
	u128 last = 0;

	FOR_EACH_MEASURE(id, random_below(seed, 3) ? set : set & random_next(seed)) {
		const u128 values[] = { 0, 0, whole, last * random_below(seed, 5),
					(u128)random_sized(seed, 64) << random_below(seed, 64) };

		whole -= last = values[random_below(seed, ARRAY_SIZE(values))];
		measure_sums_add(&sums, id, last);
	}
	return measures_of_sums(&sums, arena);
}

static struct summary random_summary(uint64_t *seed, struct arena *arena)
{
	struct summary summary = { "hv1",
				   "prod",
				   .run = random_next(seed),
				   .sequence = random_sized(seed, 64),
				   .start_ns = random_sized(seed, 62),
				   .length_ns = random_sized(seed, 50) + 2 };

	random_contents(&summary, seed, 64, 49, arena);
	for (struct cell *cell = (struct cell *)summary.cells; cell < summary.cells + summary.cell_count;
	     cell++)
		cell->measures = random_measures(seed, MEASURES_OF_CELL, cell->moments.total_ns, arena);
	for (struct vm *vm = (struct vm *)summary.vms; vm < summary.vms + summary.vm_count; vm++)
		vm->measures = random_measures(seed, MEASURES_OF_VM, summary.measured_ns, arena);
	return summary;
}

static struct summary every_field(struct arena *arena)
{
	struct summary summary = every_field_summary(EPOCH_NS, 1, arena);

	summary.slow_sample_count = 0;
	return summary;
}

struct reading {
	struct block block;
	size_t tail_bytes_read;
};

static const uint8_t *read_tail(void *context, size_t at, size_t size_bytes)
{
	struct reading *reading = context;

	reading->tail_bytes_read += size_bytes;
	return reading->block.data + reading->block.head_bytes + at;
}

/* Its text, or NULL if it is taken for damaged. `like` gives what a block does not hold. */
static const char *decode(struct reading *reading, uint64_t seed, const struct report_needs *needs,
			  const struct summary *like, struct arena *arena)
{
	struct summary summary = { like->host, like->host_group, like->labels, .events = like->events };
	struct roster roster;
	const struct block_source source = { reading->block.data,
					     reading->block.head_bytes,
					     reading->block.tail_bytes,
					     seed,
					     &roster,
					     read_tail,
					     reading };

	assert_true(roster_decode(roster_encode(like, arena), &roster, arena));
	return block_decode(&source, needs, NULL, &summary, arena) ? summary_text(&summary, arena) : NULL;
}

static void any_summary_comes_back_unchanged(void **state)
{
	struct arena arena = { 0 };

	for (uint64_t round = 0; round < 3000; round++, arena_reset(&arena)) {
		uint64_t seed = round;
		struct summary summary = round ? random_summary(&seed, &arena) : every_field(&arena);
		struct reading reading = { block_encode(&summary, SEED, &arena) };

		assert_string_equal(decode(&reading, SEED, &all, &summary, &arena),
				    summary_text(&summary, &arena));
	}
	arena_release(&arena);
}

static void a_reader_reads_only_the_sections_that_it_needs(void **state)
{
	struct arena arena = { 0 };
	const struct summary whole = every_field(&arena);
	const struct block block = block_encode(&whole, SEED, &arena);
	size_t sum_bytes = 0;

	for (int wanted = 0; wanted < 4; wanted++) {
		struct report_needs needs = { .histograms = wanted == 1,
					      .cell_measures = wanted == 2,
					      .waits = wanted == 3 };
		struct summary *part = summary_copy(&whole, &arena);
		struct reading reading = { block };

		part->wait_count *= needs.waits;
		for (struct cell *cell = (struct cell *)part->cells; cell < part->cells + part->cell_count;
		     cell++) {
			cell->histogram.length *= needs.histograms;
			cell->measures.measured *= needs.cell_measures;
		}
		assert_string_equal(decode(&reading, SEED, &needs, part, &arena), summary_text(part, &arena));
		assert_int_equal(!reading.tail_bytes_read, !wanted);
		sum_bytes += reading.tail_bytes_read;
	}
	assert_int_equal(sum_bytes, block.tail_bytes);
	arena_release(&arena);
}

static void a_cell_spent_in_the_kernel_takes_two_bits_more(void **state)
{
	struct arena arena = { 0 };
	struct summary summary = every_field(&arena);
	struct cell *cells = ARENA_NEW(&arena, struct cell, 400);
	const u128 parts[] = { summary.cells[1].moments.total_ns, 0, 0, 0, 0 };
	size_t bare_bytes;

	for (size_t i = 0; i < 400; i++)
		cells[i] = summary.cells[1];
	summary.cells = cells;
	summary.cell_count = 400;
	bare_bytes = block_encode(&summary, SEED, &arena).tail_bytes;
	for (size_t i = 0; i < 400; i++)
		cells[i].measures = (struct measures){ MEASURES_OF_PARTS, parts };
	assert_in_range(block_encode(&summary, SEED, &arena).tail_bytes - bare_bytes, 100, 103);
	arena_release(&arena);
}

/* Puts a section of an unknown id, three bytes long, before the others of the head and of the tail. */
static struct block with_unknown_sections(struct block block, struct arena *arena)
{
	static const uint8_t entries[] = { 100, 3, 0, 0, 0, 0x80 | 101, 3, 0, 0, 0, 1, 2, 3, 4 };
	size_t sections_at = 9, head_bytes = block.head_bytes + sizeof(entries) + 3;
	uint8_t *data = arena_zero(arena, head_bytes + 3 + block.tail_bytes + BITS_SLACK_BYTES), *at = data;

	for (unsigned left = block.data[8]; left; left--)
		sections_at += block.data[sections_at] & 0x80 ? 9 : 5;
	at = mempcpy(mempcpy(at, block.data, 9), entries, sizeof(entries));
	at = (uint8_t *)mempcpy(at, block.data + 9, sections_at - 9) + 3;
	at = (uint8_t *)mempcpy(at, block.data + sections_at, block.head_bytes - sections_at) + 3;
	memcpy(at, block.data + block.head_bytes, block.tail_bytes);
	data[8] += 2;
	word_put(data, XXH3_64bits_withSeed(data + 4, head_bytes - 4, SEED));
	return (struct block){ data, head_bytes, block.tail_bytes + 3 };
}

static void what_a_later_release_adds_is_skipped(void **state)
{
	struct arena arena = { 0 };
	const struct summary known = every_field(&arena);
	struct summary *later = summary_copy(&known, &arena);
	struct measures *measures[] = { (struct measures *)&later->cells[0].measures,
					(struct measures *)&later->vms[0].measures };
	struct reading reading;

	for (size_t i = 0; i < ARRAY_SIZE(measures); i++) {
		u128 *values = ARENA_NEW(&arena, u128, MEASURE_COUNT + 1);

		memcpy(values, measures[i]->values, measures_count(measures[i]) * sizeof(*values));
		values[measures_count(measures[i])] = 12345;
		*measures[i] = (struct measures){ measures[i]->measured | MEASURE_BIT(63), values };
	}
	reading = (struct reading){ with_unknown_sections(block_encode(later, SEED, &arena), &arena) };
	assert_string_equal(decode(&reading, SEED, &all, &known, &arena), summary_text(&known, &arena));
	arena_release(&arena);
}

static void any_flipped_bit_is_noticed_and_so_is_another_parts_block(void **state)
{
	struct arena arena = { 0 }, scratch = { 0 };

	for (uint64_t seed = 2, round = 0; round < 10; round++) {
		struct summary summary = round ? random_summary(&seed, &arena) : every_field(&arena);
		struct reading reading = { block_encode(&summary, SEED, &arena) };
		uint8_t *data = (uint8_t *)reading.block.data;

		assert_null(decode(&reading, SEED + 1, &all, &summary, &scratch));
		for (size_t bit = 0; bit < 8 * (reading.block.head_bytes + reading.block.tail_bytes); bit++) {
			data[bit / 8] ^= 1 << bit % 8;
			assert_null(decode(&reading, SEED, &all, &summary, &scratch));
			data[bit / 8] ^= 1 << bit % 8;
			arena_reset(&scratch);
		}
	}
	arena_release(&scratch);
	arena_release(&arena);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_summary_comes_back_unchanged),
		cmocka_unit_test(a_reader_reads_only_the_sections_that_it_needs),
		cmocka_unit_test(a_cell_spent_in_the_kernel_takes_two_bits_more),
		cmocka_unit_test(what_a_later_release_adds_is_skipped),
		cmocka_unit_test(any_flipped_bit_is_noticed_and_so_is_another_parts_block),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
