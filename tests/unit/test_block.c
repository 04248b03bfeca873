/* test_block.c: a summary comes back from its stored form bit for bit, and damage is noticed. */
#include <xxhash.h>

#include "aggregator/store/sqlite/block.h"
#include "common/model/totals.h"
#include "common/model/vm_labels.h"
#include "tests/unit/every_field.h"
#include "tests/unit/store_fixture.h"

#define SEED 77

static const struct report_needs all = { .histograms = true, .cell_measures = true, .waits = true };
static const struct report_needs only_totals = { .histograms = true,
						 .cell_measures = true,
						 .only_totals = true };

/* Some of the set, each of them 0, the rest of `whole`, a multiple of the first, or anything. */
static struct measures random_measures(uint64_t *seed, uint64_t set, u128 whole, struct arena *arena)
{
	struct measure_sums sums = { 0 };
	u128 first = 0;

	FOR_EACH_MEASURE(id, random_below(seed, 3) ? set : set & random_next(seed)) {
		const u128 values[] = { 0, 0, whole, first * random_below(seed, 5),
					(u128)random_sized(seed, 64) << random_below(seed, 64) };
		const u128 value = values[random_below(seed, ARRAY_SIZE(values))];

		first = sums.measured ? first : value;
		whole -= value;
		measure_sums_add(&sums, id, value);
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

/* A pack in which another block comes first. */
struct reading {
	uint8_t *data;
	size_t size_bytes, bytes_read, reads;
	struct block_head head;
};

static struct reading encode(const struct summary *summary, enum block_layout layout, struct arena *arena)
{
	const struct summary first = every_field(arena);
	struct pack_bytes pack = { 0 };
	struct reading reading;
	struct bytes bytes;

	block_encode(&pack, &first, BLOCK_WITH_TOTALS, SEED + 2, arena);
	reading.head = block_encode(&pack, summary, layout, SEED, arena);
	bytes = pack_bytes_finish(&pack);
	reading = (struct reading){ arena_zero(arena, bytes.size + BITS_SLACK_BYTES), bytes.size,
				    .head = reading.head };
	memcpy(reading.data, bytes.data, bytes.size);
	pack_bytes_release(&pack);
	return reading;
}

static const uint8_t *read_pack(void *context, size_t at, size_t size_bytes)
{
	struct reading *reading = context;

	reading->bytes_read += size_bytes;
	reading->reads++;
	return at + size_bytes <= reading->size_bytes ? reading->data + at : NULL;
}

/* Its text, or NULL if it is taken for damaged. `like` gives what a block does not hold. */
static const char *decode(struct reading *reading, const struct report_needs *needs,
			  const struct summary *like, struct arena *arena)
{
	struct summary summary = { like->host, like->host_group, like->labels, .events = like->events };
	const struct block_source source = { reading->head, .read = read_pack, .context = reading };
	struct roster roster;
	struct block block;

	assert_true(roster_decode(roster_encode(like, arena), &roster, arena));
	reading->bytes_read = reading->reads = 0;
	return block_load(&block, &source, needs) &&
			       block_decode(&block, &(struct block_request){ needs, NULL, &roster }, &summary,
					    arena)
		       ? summary_text(&summary, arena)
		       : NULL;
}

static void any_summary_comes_back_unchanged(void **state)
{
	struct arena arena = { 0 };

	for (uint64_t round = 0; round < 3000; round++, arena_reset(&arena)) {
		uint64_t seed = round;
		struct summary summary = round ? random_summary(&seed, &arena) : every_field(&arena);
		struct reading reading = encode(&summary, round % BLOCK_LAYOUT_COUNT, &arena);

		assert_string_equal(decode(&reading, &all, &summary, &arena), summary_text(&summary, &arena));
	}
	arena_release(&arena);
}

/* So many copies of its VMs, cells and waits that no section is small enough to lie in the head. */
static struct summary large(struct arena *arena)
{
	enum { COPIES = 20 };
	struct summary one = every_field(arena), many = one;
	struct vm *vms = ARENA_NEW(arena, struct vm, many.vm_count *= COPIES);
	struct cell *cells = ARENA_NEW(arena, struct cell, many.cell_count *= COPIES);
	struct wait *waits = ARENA_NEW(arena, struct wait, many.wait_count *= COPIES);

	for (size_t i = 0; i < many.vm_count; i++)
		vms[i] = one.vms[i % one.vm_count];
	for (size_t i = 0; i < many.cell_count; i++) {
		cells[i] = one.cells[i % one.cell_count];
		cells[i].vm += i / one.cell_count * one.vm_count;
	}
	for (size_t i = 0; i < many.wait_count; i++) {
		waits[i] = one.waits[i % one.wait_count];
		waits[i].vm += i / one.wait_count * one.vm_count;
	}
	many.vms = vms;
	many.cells = cells;
	many.waits = waits;
	return many;
}

static void a_reader_reads_only_the_sections_that_it_needs(void **state)
{
	struct arena arena = { 0 };
	const struct summary whole = large(&arena);
	struct reading reading = encode(&whole, BLOCK_PLAIN, &arena);
	size_t least_bytes = 0, sum_bytes = 0;

	for (int wanted = 0; wanted < 4; wanted++) {
		struct report_needs needs = { .histograms = wanted == 1,
					      .cell_measures = wanted == 2,
					      .waits = wanted == 3 };
		struct summary *part = summary_copy(&whole, &arena);

		part->wait_count *= needs.waits;
		for (struct cell *cell = (struct cell *)part->cells; cell < part->cells + part->cell_count;
		     cell++) {
			cell->histogram.length *= needs.histograms;
			cell->measures.measured *= needs.cell_measures;
		}
		assert_string_equal(decode(&reading, &needs, part, &arena), summary_text(part, &arena));
		assert_true(reading.bytes_read > least_bytes);
		sum_bytes += reading.bytes_read - least_bytes;
		least_bytes = least_bytes ?: reading.bytes_read;
	}
	decode(&reading, &all, &whole, &arena);
	assert_int_equal(sum_bytes, reading.bytes_read);
	arena_release(&arena);
}

static void a_block_in_two_pieces_takes_two_reads_and_one_without_its_histograms(void **state)
{
	struct arena arena = { 0 };
	const struct summary whole = large(&arena);
	struct reading reading = encode(&whole, BLOCK_IN_TWO_PIECES, &arena);

	assert_string_equal(decode(&reading, &all, &whole, &arena), summary_text(&whole, &arena));
	assert_int_equal(reading.reads, 2);
	assert_non_null(decode(&reading, &(struct report_needs){ .cell_measures = true, .waits = true },
			       &whole, &arena));
	assert_int_equal(reading.reads, 1);
	arena_release(&arena);
}

static void a_reader_of_totals_gets_them_without_the_cells(void **state)
{
	struct arena arena = { 0 };
	const struct summary whole = large(&arena);
	struct reading reading = encode(&whole, BLOCK_WITH_TOTALS, &arena),
		       bare = encode(&whole, BLOCK_PLAIN, &arena);
	struct summary *copy = summary_copy(&whole, &arena), totals;

	for (struct vm *vm = (struct vm *)copy->vms; vm < copy->vms + copy->vm_count; vm++)
		vm->measures.measured &= MEASURES_OF_TOTALS;
	totals = summary_totals(copy, &arena);
	assert_string_equal(decode(&reading, &only_totals, &totals, &arena), summary_text(&totals, &arena));
	assert_non_null(decode(&bare, &only_totals, &totals, &arena));
	assert_true(reading.bytes_read < bare.bytes_read);
	arena_release(&arena);
}

/* When this fails, stored totals differ in meaning from new ones: raise TOTALS_RULE, then mend the sum. */
static void the_rule_of_totals_has_its_number(void **state)
{
	static const char *const keys[] = { "flavor",	  "name", "namespace", "pool", "project",
					    "project_id", "tags", "tenant",    "vmid" };
	uint64_t sum = 0;

	for (enum isa isa = 0; isa < ISA_COUNT; isa++) {
		for (uint64_t code = 0; code < 1 << 17; code++) {
			const struct reason reason = { code, "", EVENT_VMEXIT, isa };

			sum = 31 * sum + 2 * reason_is_idle(&reason) + reason_is_work(&reason);
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		sum = 31 * sum + vm_label_tells_owner(keys[i]);
	assert_int_equal(TOTALS_RULE, 1);
	assert_int_equal(sum, 0xaafb7191694ff3e5);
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
	bare_bytes = encode(&summary, BLOCK_PLAIN, &arena).size_bytes;
	for (size_t i = 0; i < 400; i++)
		cells[i].measures = (struct measures){ MEASURES_OF_PARTS, parts };
	/* The section's entry in the directory takes five bytes. */
	assert_in_range(encode(&summary, BLOCK_PLAIN, &arena).size_bytes - bare_bytes, 105, 108);
	arena_release(&arena);
}

/* Gives it a new head at the end, which starts with a section of an unknown id, and one that lies apart. */
static void add_unknown_sections(struct reading *reading, struct arena *arena)
{
	static const uint8_t entries[] = { 100, 3, 0, 0, 0, 0x80 | 101, 3, 0, 0, 0, 9, 0, 0, 0, 1, 2, 3, 4 };
	const uint8_t *old = reading->data + reading->head.at;
	size_t sections_at = 9, head_bytes = reading->head.size_bytes + sizeof(entries) + 3;
	uint8_t *data = arena_zero(arena, reading->size_bytes + head_bytes + BITS_SLACK_BYTES);
	uint8_t *head = mempcpy(data, reading->data, reading->size_bytes), *at;

	for (unsigned left = old[8]; left; left--)
		sections_at += old[sections_at] & 0x80 ? 13 : 5;
	at = mempcpy(mempcpy(head, old, 9), entries, sizeof(entries));
	at = (uint8_t *)mempcpy(at, old + 9, sections_at - 9) + 3;
	memcpy(at, old + sections_at, reading->head.size_bytes - sections_at);
	head[8] += 2;
	word_put(head, XXH3_64bits_withSeed(head + 4, head_bytes - 4, SEED));
	*reading = (struct reading){ data, reading->size_bytes + head_bytes,
				     .head = { reading->size_bytes, head_bytes, SEED } };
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
	reading = encode(later, BLOCK_PLAIN, &arena);
	add_unknown_sections(&reading, &arena);
	assert_string_equal(decode(&reading, &all, &known, &arena), summary_text(&known, &arena));
	arena_release(&arena);
}

/* Each byte of the pack is in one of its two blocks, and is read either for the cells or for the totals. */
static bool is_noticed(struct reading *reading, const struct summary *first, const struct summary *second,
		       struct arena *arena)
{
	struct reading of_first = *reading;

	of_first.head = (struct block_head){ 0, reading->head.at, SEED + 2 };
	return !decode(reading, &all, second, arena) || !decode(&of_first, &all, first, arena) ||
	       !decode(reading, &only_totals, second, arena) ||
	       !decode(&of_first, &only_totals, first, arena);
}

static void any_flipped_bit_is_noticed_and_so_is_another_parts_block(void **state)
{
	struct arena arena = { 0 }, scratch = { 0 };
	const struct summary first = every_field(&arena);

	for (uint64_t seed = 2, round = 0; round < 5; round++) {
		const struct summary summary = random_summary(&seed, &arena);
		struct reading reading = encode(&summary, BLOCK_WITH_TOTALS, &arena), other = reading;

		other.head.seed++;
		assert_null(decode(&other, &all, &summary, &scratch));
		assert_false(is_noticed(&reading, &first, &summary, &scratch));
		for (size_t bit = 0; bit < 8 * reading.size_bytes; bit += round ? 3 : 1) {
			reading.data[bit / 8] ^= 1 << bit % 8;
			assert_true(is_noticed(&reading, &first, &summary, &scratch));
			reading.data[bit / 8] ^= 1 << bit % 8;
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
		cmocka_unit_test(a_block_in_two_pieces_takes_two_reads_and_one_without_its_histograms),
		cmocka_unit_test(a_reader_of_totals_gets_them_without_the_cells),
		cmocka_unit_test(the_rule_of_totals_has_its_number),
		cmocka_unit_test(a_cell_spent_in_the_kernel_takes_two_bits_more),
		cmocka_unit_test(what_a_later_release_adds_is_skipped),
		cmocka_unit_test(any_flipped_bit_is_noticed_and_so_is_another_parts_block),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
