/* past.c: keeps the periods of each series of a heat map, and finds their usual level. */
#include "aggregator/queries/heat/past.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LOOKBACK_HOURS 24
#define LOOKBACK_DAYS 7
/* Levels that differ by less are the same one, give or take its noise. */
#define SAME_LEVEL 1.25

struct past_series {
	struct past_key key;
	struct past_series *follower; /* the one that was last looked up after it */
	uint64_t opening_ns;	      /* 0 if it has none */
	/* The last answer of past_usual. Summaries mostly come in order of time. */
	size_t known_slot;
	struct past_level known;
	/* That of past_usual_share, for the same slot. */
	const struct past_series *known_whole;
	double known_share;
	/* The opening, and then the periods. */
	struct past_slot {
		float count, time_ns, present_ns;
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

static struct past_series **last_like(struct past *past, struct past_key key)
{
	return &past->last[(key.owner & PAST_OF_HOST) != 0];
}

static struct past_series *follow(struct past *past, struct past_series *series)
{
	struct past_series **last = last_like(past, series->key);

	if (*last)
		(*last)->follower = series;
	return *last = series;
}

/*
 * Each summary of a host asks for much the same series in turn, so the last one's follower is tried first.
 * Those of the host come between those of all its VMs, so each kind has an order of its own.
 */
struct past_series *past_find(struct past *past, struct past_key key)
{
	struct past_series **last = last_like(past, key), *guess = *last ? (*last)->follower : NULL;
	uint32_t number;

	if (guess && guess->key.subject == key.subject && guess->key.owner == key.owner &&
	    guess->key.cpu == key.cpu)
		return *last = guess;
	number = keymap_find(&past->numbers, &key, sizeof(key));
	return number == KEYMAP_NONE ? NULL : follow(past, past->series.items[number]);
}

static struct past_series *enter(struct past *past, struct past_key key)
{
	struct past_series *series = past_find(past, key);

	if (series)
		return series;
	series = arena_zero(&past->arena,
			    sizeof(*series) + (past->period_count + 1) * sizeof(struct past_slot));
	series->key = key;
	keymap_add(&past->numbers, &key, sizeof(key));
	*VECTOR_PUSH(&past->series) = series;
	return follow(past, series);
}

static size_t slot_of(const struct past *past, uint64_t time_ns)
{
	return 1 + MIN((time_ns - MIN(time_ns, past->since_ns)) / past->period_ns, past->period_count - 1);
}

void past_add(struct past *past, struct past_key key, uint64_t start_ns, bool is_opening,
	      struct past_sums sums)
{
	struct past_series *series = enter(past, key);
	struct past_slot *slot = &series->slots[is_opening ? 0 : slot_of(past, start_ns)];

	slot->count += (float)sums.count;
	slot->time_ns += (float)sums.time_ns;
	slot->present_ns += (float)sums.present_ns;
	if (is_opening && (!series->opening_ns || start_ns < series->opening_ns))
		series->opening_ns = MAX(start_ns, 1);
}

void past_join_stays(struct past *past, uint32_t (*first_of)(void *context, uint32_t stay), void *context)
{
	for (uint32_t i = 0, count = past->series.count; i < count; i++) {
		struct past_key key = past->series.items[i]->key;
		const struct past_series *from = past->series.items[i];
		struct past_series *into;

		if (key.owner & PAST_OF_HOST || first_of(context, key.owner) == key.owner)
			continue;
		key.owner = first_of(context, key.owner);
		into = enter(past, key);
		for (size_t slot = 1; slot <= past->period_count; slot++) {
			into->slots[slot].count += from->slots[slot].count;
			into->slots[slot].time_ns += from->slots[slot].time_ns;
			into->slots[slot].present_ns += from->slots[slot].present_ns;
		}
		if (from->opening_ns && (!into->opening_ns || from->opening_ns < into->opening_ns)) {
			into->opening_ns = from->opening_ns;
			into->slots[0] = from->slots[0];
		}
	}
}

/* As lower_median, but by insertion, since there are at most 25 values and a map takes many medians. */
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

enum level_kind { LEVEL_OF_COST, LEVEL_OF_LOAD, LEVEL_OF_RATE };

/* A high load is the healthy one, so its level is the reciprocal. Then a lower level is always healthier. */
static double level_at(const struct past_series *part, const struct past_series *whole, size_t slot,
		       enum level_kind kind)
{
	double time_ns = part->slots[slot].time_ns, count = whole->slots[slot].count;

	if (kind == LEVEL_OF_RATE)
		return count / whole->slots[slot].present_ns;
	return kind == LEVEL_OF_LOAD ? count / time_ns : time_ns / count;
}

/*
 * Trouble that has lasted for most of the periods would be their median. So the median of the oldest third
 * stands if it is clearly healthier. An opening is short and noisy, and counts only among those.
 */
static double usual_level(const struct past *past, const struct past_series *part,
			  const struct past_series *whole, size_t now, enum level_kind kind)
{
	size_t first = now - MIN(now - 1, past->lookback), opened = slot_of(past, whole->opening_ns),
	       count = 0;
	size_t openings = whole->opening_ns && opened >= first && opened <= now;
	double levels[LOOKBACK_HOURS + 1], old[LOOKBACK_HOURS + 1], oldest, all;

	if (openings)
		levels[count++] = level_at(part, whole, 0, kind);
	for (size_t slot = first; slot < now; slot++)
		if (whole->slots[slot].count > 0)
			levels[count++] = level_at(part, whole, slot, kind);
	if (!count)
		return NAN;
	memcpy(old, levels, count * sizeof(*old));
	oldest = median(old, (count + 2) / 3);
	all = count > openings ? median(levels + openings, count - openings) : oldest;
	return all > SAME_LEVEL * oldest ? oldest : all;
}

struct past_level past_usual(const struct past *past, struct past_series *series, uint64_t at_ns,
			     bool is_load)
{
	size_t slot = slot_of(past, at_ns);

	if (!series)
		return (struct past_level){ NAN, NAN };
	if (series->known_slot != slot) {
		series->known_slot = slot;
		series->known_whole = NULL;
		series->known.mean = is_load ? 1 / usual_level(past, series, series, slot, LEVEL_OF_LOAD)
					     : usual_level(past, series, series, slot, LEVEL_OF_COST);
		series->known.rate = usual_level(past, series, series, slot, LEVEL_OF_RATE);
	}
	return series->known;
}

double past_usual_share(const struct past *past, struct past_series *part, struct past_series *whole,
			uint64_t at_ns)
{
	if (isnan(past_usual(past, whole, at_ns, false).mean))
		return NAN;
	if (!part)
		return 0;
	past_usual(past, part, at_ns, false);
	if (part->known_whole != whole) {
		part->known_whole = whole;
		part->known_share = usual_level(past, part, whole, part->known_slot, LEVEL_OF_COST);
	}
	return part->known_share;
}
