/*
 * interval.h: a 95% interval for a ratio of sums, whose ends never fall when a numerator rises.
 *
 * Student's interval lacks that property: one unit that gets far worse widens it, until its lower end drops.
 * This one is Hartigan's. The ratios of the subsets of the units cut the line into stretches that are equally
 * likely to hold the true ratio, and each of them can only rise with a numerator.
 */
#pragma once

#include <stddef.h>

#define INTERVAL_BITS 8

/* It starts zeroed. */
struct interval_units {
	size_t count;
	struct interval_sum {
		double numerator, denominator;
	} by_code[1 << INTERVAL_BITS];
};

struct interval {
	double low, whole, high; /* NAN without units */
};

/* A unit whose denominator is not above 0 is left out. */
void interval_add(struct interval_units *units, double numerator, double denominator);
/* Up to five units, it runs from the least of them to the greatest. It uses `units` up. */
struct interval interval_take(struct interval_units *units);
