/* past.c: see past.h. */
#include "aggregator/queries/heat/past.h"

#include <math.h>
#include <stdlib.h>

#define LOOKBACK_HOURS 24
#define LOOKBACK_DAYS 7

struct past_series {
	uint64_t opening_ns; /* 0 if it has none */
	/* The last answer of past_usual. Summaries mostly come in order of time. */
	size_t known_slot;
	double known;
	/* The opening, and then the periods. */
	struct past_slot {
		float count, time_ns;
	} slots[];
};

void past_init(struct past *past, uint64_t since_ns, uint64_t until_ns, uint64_t step_ns)
{
	bool by_day = step_ns % NS_PER_DAY == 0;

	*past = (struct past){ .period_ns = by_day ? NS_PER_DAY : NS_PER_HOUR,
			       .lookback = by_day ? LOOKBACK_DAYS : LOOKBACK_HOURS };
	since_ns = time_floor(since_ns, past->period_ns);
	past->since_ns = since_ns - MIN(since_ns, past->lookback * past->period_ns);
	past->period_count = (time_ceil(until_ns, past->period_ns) - past->since_ns) / past->period_ns;
}

void past_release(struct past *past)
{
	keymap_release(&past->numbers);
	free(past->series.items);
	arena_release(&past->arena);
}

static struct past_series *enter(struct past *past, struct past_key key)
{
	uint32_t number = keymap_add(&past->numbers, &key, sizeof(key));

	if (number == past->series.count)
		*VECTOR_PUSH(&past->series) =
			arena_zero(&past->arena, sizeof(struct past_series) +
							 (past->period_count + 1) * sizeof(struct past_slot));
	return past->series.items[number];
}

static size_t slot_of(const struct past *past, uint64_t time_ns)
{
	return 1 + MIN((time_ns - MIN(time_ns, past->since_ns)) / past->period_ns, past->period_count - 1);
}

void past_add(struct past *past, struct past_key key, uint64_t start_ns, bool is_opening, double count,
	      double time_ns)
{
	struct past_series *series = enter(past, key);
	struct past_slot *slot = &series->slots[is_opening ? 0 : slot_of(past, start_ns)];

	slot->count += (float)count;
	slot->time_ns += (float)time_ns;
	if (is_opening && (!series->opening_ns || start_ns < series->opening_ns))
		series->opening_ns = MAX(start_ns, 1);
}

void past_join_stays(struct past *past, uint32_t (*first_of)(void *context, uint32_t stay), void *context)
{
	for (uint32_t i = 0, count = past->series.count; i < count; i++) {
		struct past_key key = *(const struct past_key *)keymap_key(&past->numbers, i);
		const struct past_series *from = past->series.items[i];
		struct past_series *into;

		if (key.owner & PAST_OF_HOST || first_of(context, key.owner) == key.owner)
			continue;
		key.owner = first_of(context, key.owner);
		into = enter(past, key);
		for (size_t slot = 1; slot <= past->period_count; slot++) {
			into->slots[slot].count += from->slots[slot].count;
			into->slots[slot].time_ns += from->slots[slot].time_ns;
		}
		if (from->opening_ns && (!into->opening_ns || from->opening_ns < into->opening_ns)) {
			into->opening_ns = from->opening_ns;
			into->slots[0] = from->slots[0];
		}
	}
}

struct past_series *past_find(const struct past *past, struct past_key key)
{
	uint32_t number = keymap_find(&past->numbers, &key, sizeof(key));

	return number == KEYMAP_NONE ? NULL : past->series.items[number];
}

/* The lower one of an even count. It sorts the values. */
static double median(double *values, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		double value = values[i];
		size_t at = i;

		for (; at && values[at - 1] > value; at--)
			values[at] = values[at - 1];
		values[at] = value;
	}
	return values[(count - 1) / 2];
}

/*
 * Trouble that has lasted for most of the periods would be their median. So the median of the oldest third
 * stands if it is healthier. With a `sign` of -1, high is healthy.
 */
static double usual_level(const struct past *past, const struct past_series *part,
			  const struct past_series *whole, size_t now, int sign)
{
	size_t first = now - MIN(now - 1, past->lookback), opened = slot_of(past, whole->opening_ns),
	       count = 0;
	double levels[LOOKBACK_HOURS + 1], oldest;

	for (size_t slot = whole->opening_ns && opened >= first && opened <= now ? 0 : first; slot < now;
	     slot = slot ? slot + 1 : first)
		if (whole->slots[slot].count > 0)
			levels[count++] =
				sign * (part ? part->slots[slot].time_ns : 0.0) / whole->slots[slot].count;
	if (!count)
		return NAN;
	oldest = median(levels, (count + 2) / 3);
	return sign * fmin(oldest, median(levels, count));
}

double past_usual(const struct past *past, struct past_series *series, uint64_t at_ns, bool is_load)
{
	size_t slot = slot_of(past, at_ns);

	if (!series)
		return NAN;
	if (series->known_slot != slot) {
		series->known_slot = slot;
		series->known = usual_level(past, series, series, slot, is_load ? -1 : 1);
	}
	return series->known;
}

double past_usual_share(const struct past *past, const struct past_series *part,
			const struct past_series *whole, uint64_t at_ns)
{
	return whole ? usual_level(past, part, whole, slot_of(past, at_ns), 1) : NAN;
}
