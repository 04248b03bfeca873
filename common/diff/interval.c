/*
 * interval.c: Hartigan's interval, from the ratios of subsets of the units.
 *
 * The theorem holds for any group of subsets, so 255 serve for any number of units. Each unit has a code, and
 * subset S holds those whose code shares an odd number of bits with S. One Walsh-Hadamard transform then
 * gives the sums of all subsets.
 */
#include "common/diff/interval.h"

#include <math.h>

#include "common/base/util.h"

#define CODE_COUNT (1u << INTERVAL_BITS)
#define TAIL_SHARE 0.025
#define LONGEST_TAIL 7

/* The first units get a bit each, so that all their subsets are used. Later ones get scattered codes. */
static unsigned code_of(size_t unit)
{
	return unit < INTERVAL_BITS ? 1u << unit : (unit - INTERVAL_BITS + 1) * 151 % (CODE_COUNT - 1) + 1;
}

void interval_add(struct interval_units *units, double numerator, double denominator)
{
	struct interval_sum *sum = &units->by_code[code_of(units->count)];

	if (!(denominator > 0))
		return;
	sum->numerator += numerator;
	sum->denominator += denominator;
	units->count++;
}

static void transform(struct interval_sum *sums, size_t count)
{
	for (size_t half = 1; half < count; half *= 2) {
		for (size_t block = 0; block < count; block += 2 * half) {
			for (struct interval_sum *a = sums + block; a < sums + block + half; a++) {
				struct interval_sum b = a[half];

				a[half] = (struct interval_sum){ a->numerator - b.numerator,
								 a->denominator - b.denominator };
				a->numerator += b.numerator;
				a->denominator += b.denominator;
			}
		}
	}
}

/* Keeps the `length` least values in ascending order. */
static void keep_least(double *least, size_t length, double value)
{
	for (size_t at = length; at && value < least[at - 1]; at--) {
		if (at < length)
			least[at] = least[at - 1];
		least[at - 1] = value;
	}
}

struct interval interval_take(struct interval_units *units)
{
	size_t count = (size_t)1 << MIN(units->count, INTERVAL_BITS);
	size_t tail = MAX(1, lround(TAIL_SHARE * count));
	struct interval_sum *sums = units->by_code;
	double lowest[LONGEST_TAIL], highest[LONGEST_TAIL], whole;

	if (!units->count)
		return (struct interval){ NAN, NAN, NAN };
	transform(sums, count);
	whole = sums->numerator / sums->denominator;
	for (size_t i = 0; i < tail; i++)
		lowest[i] = whole, highest[i] = -whole;
	for (size_t subset = 1; subset < count; subset++) {
		double denominator = sums->denominator - sums[subset].denominator;
		double ratio = (sums->numerator - sums[subset].numerator) / denominator;

		/* Of a subset that weighs less than this, only rounding is left. */
		if (denominator < 1e-12 * sums->denominator)
			continue;
		keep_least(lowest, tail, ratio);
		keep_least(highest, tail, -ratio);
	}
	return (struct interval){ lowest[tail - 1], whole, -highest[tail - 1] };
}
