/* perf_cpus.c: on which CPUs a perf.data was recorded. */
#include "agent/recording/perf.h"

/* The three forms of a PERF_RECORD_CPU_MAP. */
enum { MAP_LIST, MAP_MASK, MAP_RANGE };
#define ANY_CPU UINT16_MAX

static void count_listed(struct perf *perf, struct input *body)
{
	for (unsigned count = input_u16(body); count && !body->failure; count--) {
		if (input_u16(body) == ANY_CPU)
			perf->has_thread_rings = true;
		else
			perf->mapped_cpus++;
	}
}

static void count_masked(struct perf *perf, struct input *body)
{
	size_t word_count = input_u16(body), word_bytes = input_u16(body);
	const uint8_t *mask;

	input_skip(body, word_bytes == 8 ? 4 : 0); /* padding */
	mask = input_take(body, word_count * word_bytes);
	for (size_t i = 0; mask && i < word_count * word_bytes; i++)
		perf->mapped_cpus += __builtin_popcount(mask[i]);
}

static void count_range(struct perf *perf, struct input *body)
{
	const uint8_t *any_and_padding = input_take(body, 2);
	bool is_any = any_and_padding && any_and_padding[0];
	unsigned first = input_u16(body), last = input_u16(body);

	perf->has_thread_rings = is_any && last == ANY_CPU;
	perf->mapped_cpus = last >= first && last != ANY_CPU ? last - first + 1 : 0;
}

void perf_read_cpu_map(struct perf *perf, struct input *body)
{
	unsigned form = input_u16(body);

	perf->mapped_cpus = 0;
	if (form == MAP_LIST)
		count_listed(perf, body);
	else if (form == MAP_MASK)
		count_masked(perf, body);
	else if (form == MAP_RANGE)
		count_range(perf, body);
	perf->has_thread_rings &= !perf->mapped_cpus;
}

/*
 * Returns 0 if the event follows threads to every CPU, or the file does not say. The index of ids comes
 * first: newer versions of perf open a tracking event on all CPUs even with -C, and the map has the CPUs of
 * all events.
 */
static uint32_t count_cpus(const struct perf *perf, const struct perf_attr *attr)
{
	uint32_t count = 0;

	for (size_t i = attr->first_id; i < attr->first_id + attr->id_count; i++) {
		struct perf_ring *ring = perf->ids.items[i]->ring;

		if (ring && !ring->is_of_cpu)
			return 0;
		if (ring && ring->counted_for != attr) {
			ring->counted_for = attr;
			count++;
		}
	}
	return count ?: perf->mapped_cpus;
}

void perf_check_cpus(struct perf *perf, const struct perf_attr *attr)
{
	uint32_t count = count_cpus(perf, attr);

	if (count && count < perf->online_cpus)
		recording_lacks_cpus(perf->rec,
				     arena_printf(&perf->arena, "Only %u of %u CPUs %s recorded", count,
						  perf->online_cpus, count == 1 ? "was" : "were"));
}
