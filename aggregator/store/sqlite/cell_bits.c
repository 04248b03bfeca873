/* cell_bits.c: packs each cell as its keys, which mostly take one bit, and its moments. Nothing is lost. */
#include "aggregator/store/sqlite/cell_bits.h"

struct keys {
	uint32_t reason, vm;
	int32_t vcpu;
};

/* Where the keys of the next cell most likely are: the next reason, or else the next VM's first. */
static inline struct keys next_keys(struct keys last, size_t reason_count)
{
	bool wraps = last.reason + 1 == reason_count;

	return (struct keys){ wraps ? 0 : last.reason + 1, last.vm + wraps, last.vcpu };
}

static inline void put_keys(struct bit_writer *bits, const struct cell *cell, const struct keys *likely,
			    const struct summary *summary)
{
	bool as_guessed =
		cell->reason == likely->reason && cell->vm == likely->vm && cell->vcpu == likely->vcpu;

	bits_put(bits, as_guessed, 1);
	if (as_guessed)
		return;
	bits_put(bits, cell->reason, bits_width(summary->reason_count - 1));
	bits_put(bits, cell->vm, bits_width(summary->vm_count - 1));
	bits_put(bits, cell->vcpu != likely->vcpu, 1);
	if (cell->vcpu != likely->vcpu)
		bits_put_number(bits, (uint32_t)cell->vcpu + 1);
}

static inline void get_keys(struct bit_reader *bits, struct keys *keys, const struct summary *summary)
{
	if (__builtin_expect(bits_get(bits, 1), 1))
		return;
	keys->reason = bits_get(bits, bits_width(summary->reason_count - 1));
	keys->vm = bits_get(bits, bits_width(summary->vm_count - 1));
	if (bits_get(bits, 1))
		keys->vcpu = (int32_t)((uint32_t)bits_get_number(bits) - 1);
}

/* M2 is 0 or lies between 2^-63 and 2^191 in all but made-up data, so eight bits of exponent mostly do. */
#define M2_LOWEST_EXPONENT (1023 - 64)
#define M2_WHOLE 255
#define MANTISSA_BITS 52

static inline void put_m2(struct bit_writer *bits, double m2)
{
	uint64_t word, exponent;

	memcpy(&word, &m2, sizeof(word));
	exponent = (word >> MANTISSA_BITS) - M2_LOWEST_EXPONENT;
	if (!word) {
		bits_put(bits, 0, 8);
	} else if (exponent && exponent < M2_WHOLE) {
		bits_put(bits, exponent, 8);
		bits_put(bits, word & bits_mask(MANTISSA_BITS), MANTISSA_BITS);
	} else {
		bits_put(bits, M2_WHOLE, 8);
		bits_put_64(bits, word);
	}
}

static inline double get_m2(struct bit_reader *bits)
{
	uint64_t word = bits_get(bits, 8);
	double m2;

	if (word == M2_WHOLE)
		word = bits_get_64(bits);
	else if (word)
		word = (word + M2_LOWEST_EXPONENT) << MANTISSA_BITS | bits_get(bits, MANTISSA_BITS);
	memcpy(&m2, &word, sizeof(m2));
	return m2;
}

/* The least total that the count, the minimum and the maximum allow. */
static inline u128 least_total(const struct moments *moments)
{
	return (u128)(moments->count - 1) * moments->min_ns + moments->max_ns;
}

static inline void put_moments(struct bit_writer *bits, const struct moments *moments)
{
	bits_put_number(bits, moments->count);
	bits_put_number(bits, moments->min_ns);
	bits_put_number(bits, moments->max_ns - moments->min_ns);
	bits_put_number(bits, moments->total_ns - least_total(moments));
	put_m2(bits, moments->m2);
}

static inline void get_moments(struct bit_reader *bits, struct moments *moments)
{
	moments->count = bits_get_number(bits);
	moments->min_ns = bits_get_number(bits);
	moments->max_ns = moments->min_ns + (uint64_t)bits_get_number(bits);
	moments->total_ns = least_total(moments) + bits_get_number(bits);
	moments->m2 = get_m2(bits);
}

BITS_HOT uint8_t *cell_bits_put(struct bit_writer bits, const struct summary *summary)
{
	struct keys likely = { .vcpu = VCPU_NONE };

	for (const struct cell *cell = summary->cells; cell < summary->cells + summary->cell_count; cell++) {
		put_keys(&bits, cell, &likely, summary);
		put_moments(&bits, &cell->moments);
		likely =
			next_keys((struct keys){ cell->reason, cell->vm, cell->vcpu }, summary->reason_count);
	}
	return bits_finish(&bits);
}

BITS_HOT bool cell_bits_get(struct bit_reader bits, struct cell *cells, const struct summary *summary)
{
	/* These copies stay in registers, since no store to a cell can change them. */
	struct bit_reader own = bits;
	struct keys keys = { .vcpu = VCPU_NONE };

	for (struct cell *cell = cells, *end = cells + summary->cell_count; cell < end; cell++) {
		get_keys(&own, &keys, summary);
		if (keys.reason >= summary->reason_count || keys.vm >= summary->vm_count)
			return false;
		cell->reason = keys.reason;
		cell->vm = keys.vm;
		cell->vcpu = keys.vcpu;
		cell->histogram = (struct histogram){ 0 };
		cell->measures = (struct measures){ 0 };
		keys = next_keys(keys, summary->reason_count);
		get_moments(&own, &cell->moments);
		if (!cell->moments.count || cell->moments.max_ns < cell->moments.min_ns)
			return false;
	}
	return !bits_overran(&own);
}
