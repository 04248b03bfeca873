/* test_perf_order.c: the order of perf's rings, within memory and beyond it. */
#include "tests/unit/unit.h"

#include <stdlib.h>

#include "agent/core/source.h"
#include "agent/recording/perf_order.h"

#define RINGS 7

static void write_and_read(size_t memory_bytes)
{
	struct perf_order *order = perf_order_new(memory_bytes);
	struct order_queue queues[RINGS] = { 0 };
	uint64_t seed = memory_bytes, now_ns = 1, last_ns = 0, written = 0, read = 0;

	for (int round = 200; round >= 0; round--) {
		uint64_t limit_ns;
		struct event events[100];
		struct error err;
		int count;

		for (uint64_t left = random_below(&seed, 1u << random_below(&seed, 14)); left; left--) {
			struct order_queue *queue = &queues[random_below(&seed, 1 + round % RINGS)];

			/* Some are reserved and never committed, as for a record that gives no event. */
			*perf_order_reserve(order, queue) =
				(struct event){ .time_ns = now_ns++, .code = written };
			if (random_below(&seed, 3)) {
				perf_order_commit(queue);
				written++;
			}
		}
		limit_ns = round ? last_ns + random_below(&seed, now_ns - last_ns) : UINT64_MAX;
		while ((count = perf_order_read(order, limit_ns, events, ARRAY_SIZE(events), &err)) > 0) {
			for (int i = 0; i < count; i++)
				assert_int_equal(events[i].code, read++);
			last_ns = events[count - 1].time_ns;
			assert_true(last_ns <= limit_ns);
		}
		assert_int_equal(count, 0);
	}
	assert_int_equal(read, written);
	perf_order_free(order);
}

static void events_come_out_in_order_however_little_memory_there_is(void **state)
{
	write_and_read(ORDER_MEMORY_BYTES);
	write_and_read(64 << 10);
	write_and_read(0);
}

static int earliest_first(const void *a, const void *b)
{
	return COMPARE(((const struct event *)a)->time_ns, ((const struct event *)b)->time_ns);
}

/* Each round, some rings get a burst. Most bursts end where a block does, or next to it. */
static void compare_with_a_sort(uint64_t seed, size_t ring_count, size_t memory_bytes)
{
	struct perf_order *order = perf_order_new(memory_bytes);
	struct order_queue *queues = xcalloc(ring_count, sizeof(*queues));
	VECTOR(struct event) written = { 0 }, read = { 0 };
	uint64_t round_ns = 0;

	for (int round = 40; round >= 0; round--) {
		struct event events[SOURCE_BATCH];
		uint64_t limit_ns;
		struct error err;
		int count;

		for (size_t ring = 0; ring < ring_count; ring++) {
			size_t burst = random_below(&seed, 5) * ORDER_BLOCK_EVENTS + !random_below(&seed, 8);

			/* Times rise within a ring, and no two rings share one. */
			for (size_t i = 0; i < burst; i++) {
				struct event event = { .time_ns = round_ns + (i + 1) * ring_count + ring,
						       .tid = ring };

				*perf_order_reserve(order, &queues[ring]) = *VECTOR_PUSH(&written) = event;
				perf_order_commit(&queues[ring]);
			}
		}
		round_ns += 5 * ORDER_BLOCK_EVENTS * ring_count;
		limit_ns = round ? round_ns >> !random_below(&seed, 3) : UINT64_MAX;
		while ((count = perf_order_read(order, limit_ns, events,
						1 + random_below(&seed, SOURCE_BATCH), &err)) > 0) {
			for (int i = 0; i < count; i++)
				*VECTOR_PUSH(&read) = events[i];
		}
		assert_int_equal(count, 0);
	}
	assert_int_equal(read.count, written.count);
	qsort(written.items, written.count, sizeof(struct event), earliest_first);
	for (size_t i = 0; i < written.count; i++)
		assert_true(read.items[i].time_ns == written.items[i].time_ns &&
			    read.items[i].tid == written.items[i].tid);
	perf_order_free(order);
	free(queues);
	free(written.items);
	free(read.items);
}

static void many_rings_in_irregular_rounds_give_what_a_plain_sort_gives(void **state)
{
	for (uint64_t seed = 1; seed <= 12; seed++)
		compare_with_a_sort(seed, 1 << seed % 6, seed % 4 ? ORDER_MEMORY_BYTES : 64 << 10);
}

static void a_temporary_folder_that_is_missing_is_an_error(void **state)
{
	struct perf_order *order = perf_order_new(0);
	struct order_queue queue = { 0 };
	struct event event;
	struct error err;

	setenv("TMPDIR", "/no/such/folder", 1);
	for (int i = 0; i < 4 * ORDER_BLOCK_EVENTS; i++) {
		*perf_order_reserve(order, &queue) = (struct event){ .time_ns = i };
		perf_order_commit(&queue);
	}
	assert_int_equal(perf_order_read(order, UINT64_MAX, &event, 1, &err), -ENOENT);
	assert_contains(err.message, "set TMPDIR");
	perf_order_free(order);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(events_come_out_in_order_however_little_memory_there_is),
		cmocka_unit_test(many_rings_in_irregular_rounds_give_what_a_plain_sort_gives),
		cmocka_unit_test(a_temporary_folder_that_is_missing_is_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
