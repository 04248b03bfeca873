/* rank.c: the ratios of a heat map's rows, which of the rows were worse, and their order. */
#include <stdlib.h>
#include <string.h>

#include "aggregator/queries/heat/map.h"
#include "common/diff/worse.h"

/* A row is worse where an alert would not clear: above this ratio and this share of time, for this long. */
#define WORSE_RATIO 1.25
#define LEAST_EXCESS 0.002
#define LASTING_NS (3 * NS_PER_MINUTE)
/* VMs differ, so those that are set against others must be worse by this much more. */
#define STRANGERS_MARGIN 0.5

const char *const heat_measure_names[HEAT_ANY + 1] = { "latency", "overhead", "waiting", "any" };

struct step_reading {
	double ratio; /* NAN if there is none */
	double excess_ns;
	/* The ratio with the least excess added to both sides, so that a few slow exits cannot rank a row. */
	double damped;
	enum heat_measure measure;
	bool is_worse;
};

static struct step_reading read_measure(const struct heat_map *map, const struct heat_step *step,
					enum heat_measure measure)
{
	static const double floors[] = { 0, WORSE_OVERHEAD_FLOOR, WORSE_WAITING_FLOOR };
	const struct heat_sums *sums = &step->of[measure];
	double actual_ns = sums->actual_ns, damping_ns = LEAST_EXCESS * map->step_ns;
	/* What load explains is neither worse nor better. */
	double expected_ns = fmax(sums->expected_ns, fmin(actual_ns, sums->allowed_ns));
	double worse_ratio = WORSE_RATIO + STRANGERS_MARGIN * sums->stranger_ns / sums->expected_ns;

	if (sums->expected_ns <= 0)
		return (struct step_reading){ NAN };
	if (actual_ns > expected_ns && actual_ns - expected_ns <= floors[measure] * sums->base_ns)
		expected_ns = actual_ns;
	return (struct step_reading){ actual_ns / expected_ns, actual_ns - expected_ns,
				      (actual_ns + damping_ns) / (expected_ns + damping_ns), measure,
				      actual_ns > worse_ratio * expected_ns &&
					      actual_ns - expected_ns > damping_ns };
}

/* Slower exits raise the overhead too, so another measure shows only if it finds far more lost time. */
static struct step_reading read_step(const struct heat_map *map, const struct heat_step *step)
{
	struct step_reading shown =
		read_measure(map, step, map->measure == HEAT_ANY ? HEAT_LATENCY : map->measure);

	for (enum heat_measure measure = HEAT_OVERHEAD; measure < HEAT_ANY && map->measure == HEAT_ANY;
	     measure++) {
		struct step_reading other = read_measure(map, step, measure);

		if (other.is_worse && (!shown.is_worse || other.excess_ns > 2 * shown.excess_ns))
			shown = other;
	}
	return shown;
}

double heat_ratio(const struct heat_map *map, const struct heat_step *step)
{
	return read_step(map, step).ratio;
}

/* The peak is the mean ratio of `length` steps in a row: of those whose lowest step is highest. */
static void find_peak(struct heat_row *row, const struct step_reading *readings, size_t count, size_t length)
{
	row->peak = NAN;
	row->score = 0;
	for (const struct step_reading *run = readings; length && run + length <= readings + count; run++) {
		double lowest = INFINITY, sum = 0;

		for (size_t i = 0; i < length && lowest >= row->score; i++) {
			lowest = fmin(lowest, run[i].damped);
			sum += run[i].ratio;
		}
		if (lowest >= row->score) {
			row->score = lowest;
			row->peak = sum / length;
			row->peak_measure = run[length / 2].measure;
		}
	}
}

/* `readings` has room for all steps. Those without data are passed over. */
static void judge_row(const struct heat_map *map, struct heat_row *row, struct step_reading *readings)
{
	size_t count = 0, length = time_ceil(LASTING_NS, map->step_ns) / map->step_ns, run = 0, run_since = 0;
	double run_ns = 0, lost_ns = 0, most_ns = 0;

	row->worse_since = row->worse_until = 0;
	length = MIN(length, map->step_count);
	for (size_t i = 0; i < map->step_count; i++) {
		struct step_reading reading = read_step(map, &row->steps[i]);

		if (isnan(reading.ratio))
			continue;
		readings[count++] = reading;
		if (!reading.is_worse) {
			run = 0;
			continue;
		}
		if (!run++) {
			run_since = i;
			run_ns = 0;
		}
		run_ns += reading.excess_ns;
		if (run >= length)
			lost_ns += run == length ? run_ns : reading.excess_ns;
		if (run >= length && run_ns > most_ns) {
			most_ns = run_ns;
			row->worse_since = run_since;
			row->worse_until = i + 1;
		}
	}
	find_peak(row, readings, count, MIN(length, count));
	/* Of two rows that were worse, the one that lost more time matters more, whatever its ratio. */
	row->score = heat_row_is_worse(row) ? lost_ns : row->score;
}

static int worst_first(const void *any_a, const void *any_b)
{
	const struct heat_row *a = *(struct heat_row *const *)any_a, *b = *(struct heat_row *const *)any_b;

	return COMPARE(heat_row_is_worse(b), heat_row_is_worse(a)) ?: COMPARE(b->score, a->score)
		       ?: strcmp(a->host ?: a->ev_name, b->host ?: b->ev_name)
		       ?: strcmp(a->vm.name ?: "", b->vm.name ?: "");
}

struct heat_row **heat_rank(struct heat_map *map)
{
	struct heat_row **order = ARENA_NEW(&map->arena, struct heat_row *, map->rows.count);
	struct step_reading *readings = ARENA_NEW(&map->arena, struct step_reading, map->step_count);

	for (size_t i = 0; i < map->rows.count; i++) {
		order[i] = map->rows.items[i];
		judge_row(map, order[i], readings);
	}
	qsort(order, map->rows.count, sizeof(*order), worst_first);
	return order;
}
