/* measure_arrays.c: lays measures out as the message Measures of proto/summary.proto has them. */
#include "common/wire/measure_arrays.h"

#include "common/wire/codec.h"

static struct measures *item(struct measure_array array, size_t index)
{
	return (struct measures *)((const char *)array.first + index * array.stride_bytes);
}

Kvmstat__Measures *measure_array_encode(struct measure_array array, struct arena *arena)
{
	size_t value_count = 0, at = 0;
	uint64_t any_high = 0;
	Kvmstat__Measures *out;

	for (size_t i = 0; i < array.count; i++)
		value_count += item(array, i)->measured ? measures_count(item(array, i)) : 0;
	if (!value_count)
		return NULL;
	out = arena_alloc(arena, sizeof(*out));
	kvmstat__measures__init(out);
	WIRE_MAKE_ARRAY(out, measured, array.count, arena);
	WIRE_MAKE_ARRAY(out, values, value_count, arena);
	WIRE_MAKE_ARRAY(out, values_high, value_count, arena);
	for (size_t i = 0; i < array.count; i++) {
		const u128 *value = item(array, i)->values;

		out->measured[i] = item(array, i)->measured;
		FOR_EACH_MEASURE(id, out->measured[i]) {
			out->values[at] = (uint64_t)*value;
			any_high |= out->values_high[at++] = *value++ >> 64;
		}
	}
	if (!any_high)
		out->n_values_high = 0;
	return out;
}

bool measure_array_decode(const Kvmstat__Measures *in, struct measure_array array, struct arena *arena)
{
	size_t at = 0;
	u128 *values;

	if (!in)
		return true;
	if (in->n_measured != array.count || (in->n_values_high && in->n_values_high != in->n_values))
		return false;
	values = arena_alloc(arena, in->n_values * sizeof(*values));
	for (size_t i = 0; i < in->n_values; i++)
		values[i] = (in->n_values_high ? (u128)in->values_high[i] << 64 : 0) | in->values[i];
	for (size_t i = 0; i < array.count; i++) {
		/* Ids that are not known are higher than all that are, so their values come last. */
		*item(array, i) = (struct measures){ in->measured[i] & MEASURES_KNOWN, values + at };
		at += __builtin_popcountll(in->measured[i]);
		if (at > in->n_values)
			return false;
	}
	return at == in->n_values;
}
