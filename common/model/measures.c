/* measures.c: the table of measures, and their sums. */
#include "common/model/measures.h"

#include <string.h>

#define DEFINITION(id, symbol, name, scope, unit, help) \
	[id] = { name, MEASURE_##scope, MEASURE_##unit, help },
const struct measure_def measure_table[MEASURE_COUNT] = { MEASURE_TABLE(DEFINITION) };

#define BIT_OF_ROW(id, ...) ^MEASURE_BIT(id)
_Static_assert((0 MEASURE_TABLE(BIT_OF_ROW)) == MEASURES_KNOWN, "each id from 0 to the last has one row");

void measures_merge(struct measures *into, const struct measures *from, struct arena *arena)
{
	struct measure_sums sums;

	if (!from->measured)
		return;
	if (into->measured == from->measured) {
		u128 *values = (u128 *)into->values;
		const u128 *added = from->values;

		FOR_EACH_MEASURE(id, from->measured)
			*values++ += *added++;
		return;
	}
	if (!into->measured) {
		*into = measures_copy(from, arena);
		return;
	}
	sums = (struct measure_sums){ 0 };
	measure_sums_merge(&sums, into);
	measure_sums_merge(&sums, from);
	if (sums.measured != into->measured) {
		*into = measures_of_sums(&sums, arena);
		return;
	}
	/* The set has not grown, so no memory is taken, however many are merged. */
	u128 *values = (u128 *)into->values;

	FOR_EACH_MEASURE(id, sums.measured)
		*values++ = sums.values[id];
}

struct measures measures_copy(const struct measures *measures, struct arena *arena)
{
	if (!measures->measured)
		return (struct measures){ 0 };
	return (struct measures){ measures->measured, arena_copy(arena, measures->values,
								 measures_count(measures) * sizeof(u128)) };
}

void measure_sums_merge(struct measure_sums *sums, const struct measures *from)
{
	const u128 *value = from->values;

	FOR_EACH_MEASURE(id, from->measured)
		measure_sums_add(sums, id, *value++);
}

/* `by_id` has a place for each id up to the highest in `measured`. */
static struct measures gather(uint64_t measured, const u128 *by_id, struct arena *arena)
{
	u128 *values = measured ? arena_alloc(arena, __builtin_popcountll(measured) * sizeof(*values)) : NULL;
	size_t count = 0;

	FOR_EACH_MEASURE(id, measured)
		values[count++] = by_id[id];
	return (struct measures){ measured, values };
}

struct measures measures_of_sums(const struct measure_sums *sums, struct arena *arena)
{
	return gather(sums->measured, sums->values, arena);
}

uint64_t vm_times_measured(const u128 times_ns[VM_TIME_COUNT])
{
	uint64_t measured = MEASURE_BIT(MEASURE_PRESENT_NS);

	if (times_ns[MEASURE_VCPU_NS])
		measured |= MEASURE_BIT(MEASURE_VCPU_NS);
	if (times_ns[MEASURE_WATCHED_NS] | times_ns[MEASURE_RUNQ_NS] | times_ns[MEASURE_HOST_CPU_NS])
		measured |= MEASURE_BIT(MEASURE_WATCHED_NS) | MEASURE_BIT(MEASURE_RUNQ_NS) |
			    MEASURE_BIT(MEASURE_HOST_CPU_NS);
	return measured;
}

struct measures measures_of_vm_times(const u128 times_ns[VM_TIME_COUNT], struct arena *arena)
{
	return gather(vm_times_measured(times_ns), times_ns, arena);
}
