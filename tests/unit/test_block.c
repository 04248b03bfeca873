/* test_block.c: a summary comes back from its stored form bit for bit, and damage is noticed. */
#include "aggregator/store/jsonl/line.h"
#include "aggregator/store/sqlite/block.h"
#include "tests/unit/store_fixture.h"

static struct summary random_summary(uint64_t *seed, struct arena *arena)
{
	struct summary summary = { "hv1",
				   "prod",
				   .run = random_next(seed),
				   .sequence = random_sized(seed, 64),
				   .start_ns = random_sized(seed, 62),
				   .length_ns = random_sized(seed, 50) + 2 };

	random_contents(&summary, seed, 64, 49, arena);
	return summary;
}

static char *as_line(const struct summary *summary)
{
	char *line;
	size_t size_bytes;
	FILE *out = open_memstream(&line, &size_bytes);

	line_write(out, summary, &(struct provenance){ 0 });
	fclose(out);
	return line;
}

static void any_summary_comes_back_unchanged(void **state)
{
	struct arena arena = { 0 };

	for (uint64_t round = 0; round < 5000; round++, arena_reset(&arena)) {
		uint64_t seed = round;
		struct summary summary = random_summary(&seed, &arena);
		struct summary decoded = { summary.host, summary.host_group, .events = summary.events };
		struct roster roster;
		size_t size_bytes;
		const char *names = roster_encode(&summary, &size_bytes, &arena);
		char *before, *after;

		assert_true(
			roster_decode(arena_strndup(&arena, names, size_bytes), size_bytes, &roster, &arena));
		assert_true(block_decode(block_encode(&summary, &arena), &roster, NULL, &decoded, &arena));
		assert_string_equal(before = as_line(&summary), after = as_line(&decoded));
		free(before);
		free(after);
	}
	arena_release(&arena);
}

static void a_head_alone_gives_the_moments(void **state)
{
	struct arena arena = { 0 };

	for (uint64_t seed = 1, round = 0; round < 100; round++) {
		struct summary summary = random_summary(&seed, &arena), decoded;
		struct block block = block_encode(&summary, &arena);

		block.size_bytes = block.head_bytes;
		assert_true(block_decode(block, NULL, NULL, &decoded, &arena));
		assert_int_equal(decoded.cell_count, summary.cell_count);
		for (size_t i = 0; i < summary.cell_count; i++) {
			assert_memory_equal(&decoded.cells[i].moments, &summary.cells[i].moments,
					    sizeof(struct moments));
			assert_int_equal(decoded.cells[i].histogram.length, 0);
		}
	}
	arena_release(&arena);
}

static void any_flipped_bit_is_noticed(void **state)
{
	struct arena arena = { 0 };

	for (uint64_t seed = 2, round = 0; round < 10; round++) {
		struct summary summary = random_summary(&seed, &arena), decoded;
		struct block block = block_encode(&summary, &arena);
		uint8_t *data = (uint8_t *)block.data;

		for (size_t bit = 0; bit < 8 * block.size_bytes; bit++) {
			data[bit / 8] ^= 1 << bit % 8;
			assert_false(block_decode(block, NULL, NULL, &decoded, &arena));
			data[bit / 8] ^= 1 << bit % 8;
		}
	}
	arena_release(&arena);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_summary_comes_back_unchanged),
		cmocka_unit_test(a_head_alone_gives_the_moments),
		cmocka_unit_test(any_flipped_bit_is_noticed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
