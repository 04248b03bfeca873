/* squares.c: total^2 / count in 200-bit fixed point. */
#include "aggregator/store/clickhouse/squares.h"

#include <math.h>

#define FRACTION_BITS 40
#define LOW_INTEGER_BITS 32
#define LOW_BITS (FRACTION_BITS + LOW_INTEGER_BITS)

static u128 lowest(u128 number, int bits)
{
	return number & (((u128)1 << bits) - 1);
}

static struct squares carried(struct squares squares)
{
	return (struct squares){ squares.high + (squares.low >> LOW_BITS), lowest(squares.low, LOW_BITS) };
}

/* With total = mean * count + rest, it is mean * (total + rest) + rest^2 / count. */
struct squares squares_of(uint64_t count, u128 total_ns)
{
	uint64_t mean = total_ns / count, rest = total_ns - (u128)mean * count;
	u128 factor = total_ns + rest, square = (u128)rest * rest, whole = square / count;
	u128 fraction = ((square - whole * count) << FRACTION_BITS) / count;
	u128 small = mean * lowest(factor, LOW_INTEGER_BITS) + whole;

	return (struct squares){ mean * (factor >> LOW_INTEGER_BITS) + (small >> LOW_INTEGER_BITS),
				 lowest(small, LOW_INTEGER_BITS) << FRACTION_BITS | fraction };
}

double squares_m2_between(struct squares sum, uint64_t count, u128 total_ns)
{
	struct squares own = squares_of(count, total_ns);
	u128 high, low;

	sum = carried(sum);
	high = sum.high - own.high - (sum.low < own.low);
	low = lowest(sum.low - own.low, LOW_BITS);
	/* Where all means are equal, the fractions that were cut off leave it just below 0. */
	if (high == ~(u128)0)
		return 0;
	return ldexp((double)high, LOW_INTEGER_BITS) + ldexp((double)low, -FRACTION_BITS);
}
