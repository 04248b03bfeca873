/*
 * histograms.c: packs each histogram as its length, and then its buckets in groups of four:
 *
 *   1 bit   the counts are residuals: their distances from the line through the two counts before them
 *   4 bits  the width of the counts; 15 says that 7 more bits give it, after the gaps
 *   1 bit   some buckets are skipped; then 3 bits give the width of the gaps (1 to 7, or 9), and the gaps
 *   then    the counts: less one, or as residuals with the sign in the lowest bit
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

/* The compiler makes vector instructions of what is done to these. */
typedef uint64_t count_lanes __attribute__((vector_size(LANES * sizeof(uint64_t))));

#define EACH_16_BITS UINT64_C(0x0001000100010001)

/* Tables spare the reader most arithmetic. This one goes by the four bits after the counts' width. */
#define GAPS(width)                                                                                    \
	{                                                                                              \
		(UINT64_C(1) << 2 * (width)) - 1, ((UINT64_C(1) << (width)) - 1) * 0x100000001, width, \
			2 * (width), (width) ? 9 : 6                                                   \
	}
static const struct gap_form {
	uint64_t two_mask, spread_mask;
	uint32_t width, two_widths;
	uint64_t header_bits;
} gap_forms[16] = { GAPS(0), GAPS(1), GAPS(0), GAPS(2), GAPS(0), GAPS(3), GAPS(0), GAPS(4),
		    GAPS(0), GAPS(5), GAPS(0), GAPS(6), GAPS(0), GAPS(7), GAPS(0), GAPS(9) };

/* This one goes by the first five bits: the choice of residuals, and the width of the counts. */
#define EACH(number)                           \
	{                                      \
		number, number, number, number \
	}
#define COUNTS(width, choice)                                                                   \
	{                                                                                       \
		{ 0, width, 2 * (width), 3 * (width) }, EACH((1 << (width)) - 1), EACH(choice), \
			EACH(~(choice))                                                         \
	}
#define BOTH(width) COUNTS(width, UINT64_C(0)), COUNTS(width, UINT64_MAX)
static const struct count_form {
	count_lanes shifts, masks, if_residuals, if_plain;
} count_forms[32] = { BOTH(0), BOTH(1), BOTH(2),  BOTH(3),  BOTH(4),  BOTH(5),	BOTH(6),  BOTH(7),
		      BOTH(8), BOTH(9), BOTH(10), BOTH(11), BOTH(12), BOTH(13), BOTH(14), BOTH(15) };

struct header {
	const struct count_form *count_form;
	const struct gap_form *gap_form;
	uint64_t gaps, width;
};

static inline struct header get_header(struct bit_reader *bits, size_t used)
{
	uint64_t word = bits_peek(bits);
	struct header header = { &count_forms[word & 31], &gap_forms[word >> 5 & 15], word >> 9,
				 word >> 1 & LONG_WIDTH };

	bits->position += header.gap_form->header_bits + used * header.gap_form->width;
	return header;
}

static inline void get_values(struct bit_reader *bits, count_lanes *values, size_t used,
			      const struct header *header)
{
	uint64_t wide[LANES] = { 0 };
	unsigned width;

	if (__builtin_expect(header->width != LONG_WIDTH, 1)) {
		*values = bits_peek(bits) >> header->count_form->shifts & header->count_form->masks;
		bits->position += used * header->width;
		return;
	}
	width = bits_get(bits, 7);
#pragma GCC unroll 4
	for (unsigned i = 0; i < used; i++)
		wide[i] = width > BITS_AT_ONCE ? bits_get_64(bits) : bits_get(bits, width);
	*values = (count_lanes){ wide[0], wide[1], wide[2], wide[3] };
}

/* Adds to each lane those before it. */
static inline void add_up_lanes(count_lanes *lanes)
{
	*lanes += (count_lanes){ 0, (*lanes)[0], 0, (*lanes)[2] };
	*lanes += (count_lanes){ (*lanes)[1], (*lanes)[1], (*lanes)[1], (*lanes)[1] } &
		  (count_lanes){ 0, 0, -1, -1 };
}

/* `counts` holds those of the group before. Residuals are second differences, so they are added up twice. */
static inline void get_counts(count_lanes *counts, const count_lanes *values, const struct count_form *form)
{
	const count_lanes last = { (*counts)[3], (*counts)[3], (*counts)[3], (*counts)[3] };
	const count_lanes slope =
		last - (count_lanes){ (*counts)[2], (*counts)[2], (*counts)[2], (*counts)[2] };
	count_lanes bends = *values >> 1 ^ -(*values & 1), line;

	add_up_lanes(&bends);
	add_up_lanes(&bends);
	line = last + (slope & (count_lanes){ 0, 0, -1, 0 }) + (slope << (count_lanes){ 0, 1, 1, 2 });
	*counts = ((line + bends) & form->if_residuals) | ((*values + 1) & form->if_plain);
}

/* Moves each gap to 16 bits of its own, where one multiplication adds them up. Returns the next bucket. */
static inline unsigned get_buckets(uint16_t *buckets, const struct header *header, unsigned next_bucket)
{
	const struct gap_form *form = header->gap_form;
	uint64_t all = (header->gaps & form->two_mask) | header->gaps >> form->two_widths << 32;

	all = (all & form->spread_mask) | (all >> form->width & form->spread_mask) << 16;
	all = (all + next_bucket + (EACH_16_BITS - 1)) * EACH_16_BITS;
#pragma GCC unroll 4
	for (unsigned i = 0; i < LANES; i++)
		buckets[i] = all >> 16 * i;
	return (all >> 48) + 1;
}

/* Fills all lanes, of which those past `used` are arbitrary. Returns the next bucket. */
static inline unsigned get_group(struct bit_reader *bits, uint16_t *buckets, count_lanes *counts,
				 unsigned used, unsigned next_bucket)
{
	const struct header header = get_header(bits, used);
	count_lanes values;

	get_values(bits, &values, used, &header);
	get_counts(counts, &values, header.count_form);
	return get_buckets(buckets, &header, next_bucket);
}

static inline void skip_group(struct bit_reader *bits, unsigned used)
{
	struct header header = get_header(bits, used);

	if (__builtin_expect(header.width == LONG_WIDTH, 0)) {
		header.width = bits_get(bits, 7);
		header.width = header.width > BITS_AT_ONCE ? 64 : header.width;
	}
	bits->position += used * header.width;
}

static inline void skip_histogram(struct bit_reader *bits, unsigned length)
{
	for (; length > LANES; length -= LANES)
		skip_group(bits, LANES);
	if (length)
		skip_group(bits, length);
}

/* Of at least one bucket. Returns false if one is out of range. */
static inline bool get_histogram(struct bit_reader *bits, uint16_t *buckets, uint64_t *counts,
				 unsigned length, unsigned next_bucket)
{
	count_lanes lanes = { 0 };

	for (; length > LANES; length -= LANES, buckets += LANES, counts += LANES) {
		next_bucket = get_group(bits, buckets, &lanes, LANES, next_bucket);
		memcpy(counts, &lanes, sizeof(lanes));
		if (next_bucket >= BUCKET_COUNT)
			return false;
	}
	get_group(bits, buckets, &lanes, length, next_bucket);
	memcpy(counts, &lanes, sizeof(lanes));
	return buckets[length - 1] < BUCKET_COUNT;
}

static inline bool is_wanted(const struct wanted *wanted, const struct cell *cell)
{
	return wanted->reasons[cell->reason] & wanted->vms[cell->vm];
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
	struct bit_reader own = bits;

	while (cell_count && !is_wanted(wanted, &cells[cell_count - 1]))
		cell_count--;
	for (struct cell *cell = cells; cell < cells + cell_count; cell++) {
		unsigned length = bits_get(&own, length_width(&cell->moments));

		if (!length || !is_wanted(wanted, cell)) {
			skip_histogram(&own, length);
			continue;
		}
		if (length > total ||
		    !get_histogram(&own, buckets, counts, length, bucket_of(cell->moments.min_ns)))
			return false;
		cell->histogram = (struct histogram){ buckets, counts, length };
		buckets += length;
		counts += length;
		total -= length;
	}
	return !bits_overran(&own);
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
