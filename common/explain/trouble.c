/* trouble.c: finds the usual share of a VM's losses, and the run of them that is furthest above it. */
#include "common/explain/trouble.h"

#include <math.h>
#include <stdlib.h>

#include "common/base/wide.h"

#define LEAST_USUAL_LOSSES 5
/* Trouble is a loss of this many times the usual share, and this share of the working time besides. */
#define TROUBLE_FACTOR 1.5
#define TROUBLE_MARGIN 0.02
/* A quiet guest's share rises as caches cool, so the excess must also reach this share of the time. */
#define LEAST_EXCESS_OF_TIME 0.005

struct lost_time lost_time_of(const struct working_time *time, uint64_t since_ns, uint64_t length_ns)
{
	__int128 followed_ns = MAX(time->followed_ns, 0);

	return (struct lost_time){
		.minute = since_ns / NS_PER_MINUTE,
		.minutes = MAX(1, (length_ns + NS_PER_MINUTE / 2) / NS_PER_MINUTE),
		.followed_ns = (float)u128_to_double(followed_ns),
		.working_ns = (float)u128_to_double(working_time_ns(time)),
		.overhead_ns = (float)u128_to_double(working_time_overhead_ns(time)),
		.stopped_ns = (float)u128_to_double(MAX(0, MIN(time->stopped_ns, followed_ns))),
		.basis = working_time_basis(time),
		.sees_stops = time->sees_stops,
	};
}

void lost_time_merge(struct lost_time *into, const struct lost_time *from)
{
	uint32_t end = MAX(into->minute + into->minutes, from->minute + from->minutes);

	into->minute = MIN(into->minute, from->minute);
	into->minutes = end - into->minute;
	into->followed_ns += from->followed_ns;
	into->working_ns += from->working_ns;
	into->overhead_ns += from->overhead_ns;
	into->stopped_ns += from->stopped_ns;
	into->sees_stops |= from->sees_stops;
	if (from->basis != OVERHEAD_UNMEASURED && from->basis != into->basis)
		into->basis = into->basis == OVERHEAD_UNMEASURED ? from->basis : OVERHEAD_MIXED;
}

static double percent_overhead(const struct lost_time *loss)
{
	return loss->working_ns > 0 ? 100.0 * loss->overhead_ns / loss->working_ns : NAN;
}

struct weighted_percent {
	double percent;
	uint32_t minutes;
};

static int by_percent(const void *left, const void *right)
{
	const struct weighted_percent *a = left, *b = right;

	return COMPARE(a->percent, b->percent);
}

/* It is the lower quartile, which trouble does not move until it fills three quarters of the time. */
double trouble_usual_percent(const struct lost_time *losses, size_t count, enum overhead_basis basis)
{
	struct weighted_percent *list = xcalloc(count + 1, sizeof(*list)), *at = list;
	uint64_t all_minutes = 0;
	double percent = NAN;
	size_t listed = 0;

	for (const struct lost_time *loss = losses; loss < losses + count; loss++)
		if (loss->basis == basis && loss->working_ns > 0) {
			list[listed++] = (struct weighted_percent){ percent_overhead(loss), loss->minutes };
			all_minutes += loss->minutes;
		}
	if (listed >= LEAST_USUAL_LOSSES) {
		qsort(list, listed, sizeof(*list), by_percent);
		for (uint64_t minutes = at->minutes; 4 * minutes <= all_minutes; minutes += at->minutes)
			at++;
		percent = at->percent;
	}
	free(list);
	return percent;
}

/* How far a loss is beyond what would be no trouble. */
static double excess_ns(const struct lost_time *loss, double usual_percent)
{
	double allowed_ns = (TROUBLE_FACTOR * usual_percent / 100 + TROUBLE_MARGIN) * loss->working_ns;

	return (double)loss->overhead_ns + loss->stopped_ns -
	       MAX(allowed_ns, LEAST_EXCESS_OF_TIME * loss->minutes * NS_PER_MINUTE);
}

double trouble_most_excess_ns(const struct lost_time *losses, size_t count)
{
	double least_percent = 100, sum_ns = 0;

	for (const struct lost_time *loss = losses; loss < losses + count; loss++)
		if (loss->working_ns > 0)
			least_percent = MIN(least_percent, percent_overhead(loss));
	for (const struct lost_time *loss = losses; loss < losses + count; loss++)
		sum_ns += MAX(0, excess_ns(loss, least_percent));
	return sum_ns;
}

/* Only losses of one basis can be compared. Any other neither adds to trouble nor ends it. */
struct comparison {
	const struct lost_time *losses;
	size_t count;
	enum overhead_basis basis;
	double usual_percent;
};

static double excess_at(const struct comparison *comparison, size_t index)
{
	const struct lost_time *loss = &comparison->losses[index];

	return loss->basis == comparison->basis ? excess_ns(loss, comparison->usual_percent) : 0;
}

/* The run with the largest sum of excess, counting only what lies from `first` on. Returns its start. */
static size_t find_run(const struct comparison *comparison, size_t first, struct explain_story *story)
{
	const struct lost_time *losses = comparison->losses;
	size_t start = first, best_start = 0, best_end = 0;
	double sum_ns = 0, best_ns = 0;
	struct lost_time whole;

	for (size_t i = first; i < comparison->count; i++) {
		if (sum_ns <= 0) {
			start = i;
			sum_ns = 0;
		}
		sum_ns += excess_at(comparison, i);
		if (sum_ns > best_ns) {
			best_ns = sum_ns;
			best_start = start;
			best_end = i + 1;
		}
	}
	if (!best_end || best_ns < LEAST_EXCESS_OF_TIME * (double)(lost_time_until_ns(&losses[best_end - 1]) -
								   lost_time_since_ns(&losses[best_start])))
		return 0;
	while (best_start && best_start <= first && excess_at(comparison, best_start - 1) > 0 &&
	       lost_time_until_ns(&losses[best_start - 1]) >= lost_time_since_ns(&losses[best_start]))
		best_start--;
	whole = losses[best_start];
	for (size_t i = best_start + 1; i < best_end; i++)
		lost_time_merge(&whole, &losses[i]);
	story->since_ns = lost_time_since_ns(&whole);
	story->until_ns = lost_time_until_ns(&whole);
	story->percent = percent_overhead(&whole);
	story->percent_stopped = whole.sees_stops ? 100.0 * whole.stopped_ns / whole.followed_ns : NAN;
	story->excess_ns = best_ns;
	return best_start;
}

/* An agent that was upgraded has losses of two bases. The latest is told, unless only another has trouble. */
size_t trouble_find(const struct lost_time *losses, size_t count, uint64_t window_ns,
		    struct explain_story *story)
{
	unsigned tried_bases = 1u << OVERHEAD_UNMEASURED;
	size_t first = 0, onset = 0;

	while (first < count && lost_time_until_ns(&losses[first]) <= window_ns)
		first++;
	for (size_t i = count; i-- && !story->until_ns;) {
		struct comparison comparison = { losses, count, losses[i].basis };
		bool is_latest = tried_bases == 1u << OVERHEAD_UNMEASURED;

		if (tried_bases >> comparison.basis & 1)
			continue;
		tried_bases |= 1u << comparison.basis;
		comparison.usual_percent = trouble_usual_percent(losses, count, comparison.basis);
		if (isnan(comparison.usual_percent))
			continue;
		onset = find_run(&comparison, first, story);
		if (is_latest || story->until_ns) {
			story->has_usual = true;
			story->usual_percent = comparison.usual_percent;
		}
	}
	return onset;
}
