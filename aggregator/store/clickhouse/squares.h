/*
 * squares.h: M2 in a form that ClickHouse can merge with sum() and lose nothing.
 *
 * The M2 of several cells is the sum of their own M2, plus a term for how their means differ:
 * sum(total^2 / count) - sum(total)^2 / sum(count). In floating point that difference would be all error,
 * so total^2 / count is kept in fixed point, with 40 bits of fraction, in two 128-bit columns. The low one
 * starts with 72 bits and so has room for 2^55 additions; the high one may wrap. M2 is right up to 2^160.
 */
#pragma once

#include "common/model/stats.h"

struct squares {
	u128 high, low;
};

struct squares squares_of(uint64_t count, u128 total_ns);
/* What to add to the sum of the cells' own M2, given the sums of their squares, counts and totals. */
double squares_m2_between(struct squares sum, uint64_t count, u128 total_ns);
