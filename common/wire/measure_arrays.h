/* measure_arrays.h: the measures of many VMs, cells or slow samples, to and from the message Measures. */
#pragma once

#include "common/model/measures.h"
#include "proto/summary.pb-c.h"

/* The measures of `count` items, which lie `stride_bytes` apart. */
struct measure_array {
	const struct measures *first;
	size_t count, stride_bytes;
};

#define MEASURE_ARRAY(items, count) \
	((struct measure_array){ (count) ? &(items)->measures : NULL, count, sizeof(*(items)) })

/* NULL if none of the items has any. */
Kvmstat__Measures *measure_array_encode(struct measure_array array, struct arena *arena);
/*
 * Sets the measures of the items, unless `message` is NULL, and leaves out those of a later release. Returns
 * false if the message does not fit the items.
 */
bool measure_array_decode(const Kvmstat__Measures *message, struct measure_array array, struct arena *arena);
