/*
 * histograms.c: packs each histogram as its length, and then its buckets in groups of four:
 *
 *   1 bit   the counts are residuals: their distances from the line through the two counts before them
 *   4 bits  the width of the counts; 15 says that 7 more bits give it, after the gaps
 *   1 bit   some buckets are skipped; then 3 bits give the width of the gaps (1 to 7, or 9), and the gaps
 *           the counts: less one, or as residuals with the sign in the lowest bit
 *
 * Neighbours have much the same size, so a shared width comes close to an adaptive code, and it leaves no
 * chain of dependent shifts from one bucket to the next.
 */
#include "aggregator/store/sqlite/histograms.h"

#define LANES 4
#define LONG_WIDTH 15

/* The two counts before, and the bucket after the last. */
struct trail {
	uint64_t last, before_last;
	unsigned next_bucket;
};

static inline uint64_t predict(const struct trail *trail)
{
	return 2 * trail->last - trail->before_last;
}

static inline void follow(struct trail *trail, uint64_t count)
{
	trail->before_last = trail->last;
	trail->last = count;
}

static inline uint64_t join(const uint64_t lanes[LANES], unsigned width)
{
	return lanes[0] | lanes[1] << width | lanes[2] << 2 * width | lanes[3] << 3 * width;
}

static inline void put_wide_counts(struct bit_writer *bits, const uint64_t values[LANES], unsigned used,
				   unsigned width)
{
	bits_put(bits, width, 7);
	for (unsigned i = 0; i < used; i++) {
		if (width > BITS_AT_ONCE)
			bits_put_64(bits, values[i]);
		else
			bits_put(bits, values[i], width);
	}
}

static inline void put_group(struct bit_writer *bits, const uint16_t *buckets, const uint64_t *counts,
			     unsigned used, struct trail *trail)
{
	uint64_t gaps[LANES] = { 0 }, plain[LANES] = { 0 }, residuals[LANES] = { 0 }, values[LANES];
	uint64_t any_gap = 0, any_plain = 0, any_residual = 0, header, choice;
	unsigned width, gap_code, gap_width;

#pragma GCC unroll 4
	for (unsigned i = 0; i < used; i++) {
		int64_t miss = (int64_t)(counts[i] - predict(trail));

		any_gap |= gaps[i] = buckets[i] - trail->next_bucket;
		any_plain |= plain[i] = counts[i] - 1;
		any_residual |= residuals[i] = (uint64_t)miss << 1 ^ (uint64_t)(miss >> 63);
		trail->next_bucket = buckets[i] + 1;
		follow(trail, counts[i]);
	}
	/* All ones or none: a branch here would be a coin toss. */
	choice = -(uint64_t)(any_residual < any_plain);
	width = bits_width(MIN(any_residual, any_plain));
#pragma GCC unroll 4
	for (unsigned i = 0; i < LANES; i++)
		values[i] = (residuals[i] & choice) | (plain[i] & ~choice);
	gap_code = MIN(bits_width(any_gap), 8);
	gap_width = gap_code + gap_code / 8;
	header = (join(gaps, gap_width) << 4 | (2 * gap_code - !!gap_code)) << 5 |
		 MIN(width, LONG_WIDTH) << 1 | (choice & 1);
	bits_put(bits, header, 6 + 3 * !!gap_code + used * gap_width);
	if (width < LONG_WIDTH)
		bits_put(bits, join(values, width), used * width);
	else
		put_wide_counts(bits, values, used, width);
}

struct header {
	uint64_t choice, gaps;
	unsigned width, gap_width;
};

static inline struct header get_header(struct bit_reader *bits, unsigned used)
{
	uint64_t word = bits_peek(bits);
	unsigned has_gaps = word >> 5 & 1, gap_code = ((word >> 6 & 7) + 1) & -has_gaps;
	struct header header = { -(word & 1), word >> 9, word >> 1 & LONG_WIDTH, gap_code + gap_code / 8 };

	bits->position += 6 + 3 * has_gaps + used * header.gap_width;
	return header;
}

static inline void get_values(struct bit_reader *bits, uint64_t values[LANES], unsigned used, unsigned width)
{
	uint64_t word;

	if (width == LONG_WIDTH) {
		width = bits_get(bits, 7);
		for (unsigned i = 0; i < LANES; i++)
			values[i] = i >= used		   ? 0
				    : width > BITS_AT_ONCE ? bits_get_64(bits)
							   : bits_get(bits, width);
		return;
	}
	word = bits_peek(bits);
	bits->position += used * width;
#pragma GCC unroll 4
	for (unsigned i = 0; i < LANES; i++)
		values[i] = word >> i * width & bits_mask(width);
}

/* Fills all lanes, of which those past `used` are arbitrary. */
static inline void get_group(struct bit_reader *bits, uint16_t *buckets, uint64_t *counts, unsigned used,
			     struct trail *trail)
{
	struct header header = get_header(bits, used);
	uint64_t values[LANES], choice = header.choice;

	get_values(bits, values, used, header.width);
#pragma GCC unroll 4
	for (unsigned i = 0; i < LANES; i++) {
		uint64_t predicted = predict(trail) + (values[i] >> 1 ^ -(values[i] & 1));

		trail->next_bucket += header.gaps >> i * header.gap_width & bits_mask(header.gap_width);
		buckets[i] = trail->next_bucket++;
		counts[i] = (predicted & choice) | ((values[i] + 1) & ~choice);
		follow(trail, counts[i]);
	}
}

static inline void skip_group(struct bit_reader *bits, unsigned used)
{
	struct header header = get_header(bits, used);

	if (header.width == LONG_WIDTH)
		header.width = bits_get(bits, 7);
	bits->position += used * (header.width > BITS_AT_ONCE ? 64 : header.width);
}

/* A histogram has no more buckets than samples, nor than lie between the least and the greatest. */
static inline unsigned length_width(const struct moments *moments)
{
	return bits_width(MIN(moments->count, bucket_of(moments->max_ns) - bucket_of(moments->min_ns) + 1));
}

BITS_HOT static uint8_t *put_all(struct bit_writer bits, const struct cell *cells, size_t cell_count)
{
	for (const struct cell *cell = cells; cell < cells + cell_count; cell++) {
		const struct histogram histogram = cell->histogram;
		struct trail trail = { .next_bucket = bucket_of(cell->moments.min_ns) };
		unsigned done = 0;

		bits_put(&bits, histogram.length, length_width(&cell->moments));
		for (; done + LANES <= histogram.length; done += LANES)
			put_group(&bits, histogram.buckets + done, histogram.counts + done, LANES, &trail);
		if (done < histogram.length)
			put_group(&bits, histogram.buckets + done, histogram.counts + done,
				  histogram.length - done, &trail);
	}
	return bits_finish(&bits);
}

BITS_HOT static bool get_all(struct bit_reader bits, struct cell *cells, size_t cell_count, uint16_t *buckets,
			     uint64_t *counts, size_t total, const struct wanted *wanted)
{
	for (struct cell *cell = cells; cell < cells + cell_count; cell++) {
		struct trail trail = { .next_bucket = bucket_of(cell->moments.min_ns) };
		unsigned length = bits_get(&bits, length_width(&cell->moments));

		if (!(wanted->reasons[cell->reason] & wanted->vms[cell->vm])) {
			for (unsigned done = 0; done < length; done += LANES)
				skip_group(&bits, MIN(length - done, LANES));
			continue;
		}
		if (length > total)
			return false;
		for (unsigned done = 0; done < length; done += LANES) {
			if (trail.next_bucket >= BUCKET_COUNT)
				return false;
			get_group(&bits, buckets + done, counts + done, MIN(length - done, LANES), &trail);
		}
		if (length && buckets[length - 1] >= BUCKET_COUNT)
			return false;
		cell->histogram = (struct histogram){ buckets, counts, length };
		buckets += length;
		counts += length;
		total -= length;
	}
	return !bits_overran(&bits);
}

uint8_t *histograms_put(uint8_t *at, const struct summary *summary)
{
	return put_all((struct bit_writer){ at }, summary->cells, summary->cell_count);
}

bool histograms_get(struct bit_reader bits, struct cell *cells, size_t cell_count, size_t total,
		    const struct wanted *wanted, struct arena *arena)
{
	return get_all(bits, cells, cell_count, arena_alloc(arena, (total + LANES) * sizeof(uint16_t)),
		       arena_alloc(arena, (total + LANES) * sizeof(uint64_t)), total, wanted);
}
