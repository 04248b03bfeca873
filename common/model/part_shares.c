/* part_shares.c: the shares of the five parts of some exits' time. */
#include "common/model/part_shares.h"

#include <math.h>

const char *part_name(enum measure part)
{
	static const char *const names[PART_COUNT] = { "kernel", "vmm", "waiting", "throttled", "asleep" };

	return names[part - MEASURE_KERNEL_TIME];
}

double part_percent(const struct measures *measures, enum measure part)
{
	u128 split_ns = measures_total(measures, MEASURES_OF_PARTS);

	if (!split_ns || !measures_have(measures, part))
		return NAN;
	return 100 * (double)measures_get(measures, part) / (double)split_ns;
}

const char *part_largest(const struct measures *measures)
{
	const char *name = NULL;
	u128 most_ns = 0;

	FOR_EACH_MEASURE(id, MEASURES_OF_PARTS) {
		if (measures_get(measures, id) > most_ns) {
			most_ns = measures_get(measures, id);
			name = part_name(id);
		}
	}
	return name;
}
