/*
 * exposure.c: the time that rates and averages are taken over.
 *
 * A summary counts whole in the period (the window, or a row's quantum) in which it starts, so the quanta of
 * a period may add up to more or less than its length. Three steps make up for that:
 *
 * 1. The edges of a period move forward to the grid of the shortest quanta. Where all hosts share one grid,
 *    their quanta then fill the period exactly, and rollups across hosts can serve.
 * 2. A host on another grid, or one whose last quantum is still on its way, gets a weight: the time that it
 *    ran within the period, over the length of its quanta that start in it.
 * 3. An agent measures only part of its first and last quantum. The period is shortened by that share.
 *
 * Missing quanta are not made up for. They lower `rate` and `hosts` alike, and the coverage shows them.
 *
 * All this needs a schedule, which only a store has. Without one, as in the agent or in one step of an alert,
 * the period is the time for which its hosts were measured, on average.
 */
#include <stdlib.h>
#include <string.h>

#include "common/report/internal.h"

/* Weights may cost a scan of the host's own data, which is not worth it for a smaller error than this. */
#define NEGLIGIBLE_ERROR 1e-4

struct interval {
	uint64_t since_ns, until_ns;
};

/* A site is a place without its time. */
struct place_key {
	uint64_t quantum_ns, site;
};

struct place {
	struct place_key key;
	struct interval data; /* from its first start to its last end */
	u128 measured_ns;
	u128 reported_ns; /* the lengths of its quanta, by the schedule */
	/* Without a schedule: how many hosts it has, and whether some summary merged several. */
	uint32_t host_count;
	bool has_merged_hosts;
};

/* The runs of a misfit, and its weight in the period that was last asked for. */
struct weighted_host {
	size_t first, end;
	struct interval part; /* of the window; elsewhere its weight is 1 */
	uint64_t quantum_ns, weight;
};

struct places {
	const struct report *report;
	struct keymap sites, numbers;
	VECTOR(struct place) list;
	VECTOR(char) site_key;
	struct keymap host_names, hosts_of_places; /* only without a schedule */

	struct schedule schedule;
	struct interval data;		/* of the scheduled quanta that start in the window */
	const struct quantum_run *grid; /* one with the shortest of those quanta; NULL if there are none */

	/* Of the misfits. */
	VECTOR(struct misfit) misfits;
	struct keymap host_numbers;
	VECTOR(struct weighted_host) hosts;
	VECTOR(uint64_t) reach_ns; /* beside the runs: the latest end of this and the host's earlier ones */
};

struct places *places_new(const struct report *report)
{
	struct places *places = xcalloc(1, sizeof(*places));

	places->report = report;
	return places;
}

void places_free(struct places *places)
{
	if (!places)
		return;
	keymap_release(&places->sites);
	keymap_release(&places->numbers);
	keymap_release(&places->host_names);
	keymap_release(&places->hosts_of_places);
	keymap_release(&places->host_numbers);
	free(places->list.items);
	free(places->site_key.items);
	free(places->misfits.items);
	free(places->hosts.items);
	free(places->reach_ns.items);
	free(places);
}

static void add_to_site_key(struct places *places, const char *text)
{
	size_t size_bytes = strlen(text) + 1;

	VECTOR_RESERVE(&places->site_key, places->site_key.count + size_bytes);
	memcpy(places->site_key.items + places->site_key.count, text, size_bytes);
	places->site_key.count += size_bytes;
}

static uint32_t find_site(struct places *places, const char *host_group, const char *host,
			  const struct labels *labels)
{
	const struct layout *layout = &places->report->layout;

	places->site_key.count = 0;
	if (layout->by & BY_HOST_GROUP)
		add_to_site_key(places, host_group);
	if (layout->by & BY_HOST)
		add_to_site_key(places, host);
	for (size_t i = 0; i < layout->needs.label_keys.count; i++)
		add_to_site_key(places, labels_get(labels, layout->needs.label_keys.items[i]) ?: "");
	if (!places->site_key.count)
		return 0;
	return keymap_add(&places->sites, places->site_key.items, places->site_key.count);
}

/* The start of the rows' quantum that holds this time; 0 if rows are not split by time. */
static uint64_t quantum_of(const struct places *places, uint64_t time_ns)
{
	uint64_t step_ns = places->report->layout.needs.quantum_ns;

	return step_ns ? time_floor(time_ns, step_ns) : 0;
}

uint32_t places_find(struct places *places, const struct summary *summary)
{
	struct place_key key = { quantum_of(places, summary->start_ns),
				 find_site(places, summary->host_group, summary->host, &summary->labels) };
	uint32_t number = keymap_add(&places->numbers, &key, sizeof(key));

	if (number == places->list.count)
		*VECTOR_PUSH(&places->list) = (struct place){ key, .data.since_ns = UINT64_MAX };
	return number;
}

static void extend(struct interval *interval, uint64_t since_ns, uint64_t until_ns)
{
	interval->since_ns = MIN(interval->since_ns, since_ns);
	interval->until_ns = MAX(interval->until_ns, until_ns);
}

static void count_host(struct places *places, uint32_t number, const struct summary *summary)
{
	const uint32_t key[] = { number, keymap_add_text(&places->host_names, summary->host) };
	size_t known = keymap_count(&places->hosts_of_places);
	struct place *place = &places->list.items[number];

	place->host_count += keymap_add(&places->hosts_of_places, key, sizeof(key)) == known;
	place->has_merged_hosts |= !*summary->host && !places->report->query.local;
}

void places_measure(struct places *places, const struct summary *summary)
{
	uint32_t number = places_find(places, summary);
	struct place *place = &places->list.items[number];

	extend(&place->data, summary->start_ns, summary->start_ns + summary->length_ns);
	place->measured_ns += summary->measured_ns;
	if (!places->grid)
		count_host(places, number, summary);
}

static uint64_t length_ns(struct interval interval)
{
	return interval.until_ns - MIN(interval.since_ns, interval.until_ns);
}

static struct interval overlap(struct interval a, struct interval b)
{
	return (struct interval){ MAX(a.since_ns, b.since_ns), MIN(a.until_ns, b.until_ns) };
}

static uint64_t phase_ns(const struct quantum_run *run)
{
	return run->since_ns % run->quantum_ns;
}

/* The first time from `time_ns` on at which a quantum would start, if the run went on for ever. */
static uint64_t next_on_grid(const struct quantum_run *run, uint64_t time_ns)
{
	return time_ns + (phase_ns(run) + run->quantum_ns - time_ns % run->quantum_ns) % run->quantum_ns;
}

static uint64_t within_run(const struct quantum_run *run, uint64_t time_ns)
{
	return MIN(MAX(time_ns, run->since_ns), run->until_ns);
}

/* The time that those of the run's quanta cover which start in the period. */
static struct interval quanta_in(const struct quantum_run *run, struct interval period)
{
	return (struct interval){ within_run(run, next_on_grid(run, period.since_ns)),
				  within_run(run, next_on_grid(run, period.until_ns)) };
}

static struct interval running_time(const struct quantum_run *run)
{
	return (struct interval){ run->since_ns, MAX(run->until_ns, run->pending_until_ns) };
}

static struct interval window_of(const struct places *places)
{
	return (struct interval){ places->schedule.since_ns, places->schedule.until_ns };
}

/* The part of the window that belongs to the rows of this quantum. */
static struct interval period_of(const struct places *places, uint64_t quantum_ns)
{
	uint64_t step_ns = places->report->layout.needs.quantum_ns;

	return step_ns ? overlap(window_of(places), (struct interval){ quantum_ns, quantum_ns + step_ns })
		       : window_of(places);
}

/* Step 1, within the time that has data. A sliver that holds no edge of the grid stays as it is. */
static struct interval on_grid(const struct places *places, struct interval period)
{
	struct interval moved = { next_on_grid(places->grid, period.since_ns),
				  next_on_grid(places->grid, period.until_ns) };

	return overlap(length_ns(overlap(moved, places->data)) ? moved : period, places->data);
}

static void choose_grid(struct places *places)
{
	const struct schedule *schedule = &places->schedule;

	places->data = (struct interval){ UINT64_MAX, 0 };
	places->grid = NULL;
	for (const struct quantum_run *run = schedule->runs; run < schedule->runs + schedule->count; run++) {
		struct interval quanta = quanta_in(run, window_of(places));
		const struct quantum_run *grid = places->grid;

		if (!length_ns(quanta))
			continue;
		extend(&places->data, quanta.since_ns, quanta.until_ns);
		if (!grid || (COMPARE(run->quantum_ns, grid->quantum_ns)
				      ?: COMPARE(phase_ns(run), phase_ns(grid))) < 0)
			places->grid = run;
	}
}

/* Whether the edges between the rows' quanta, once moved, all fall between two of the run's quanta. */
static bool fits_rows(const struct places *places, const struct quantum_run *run)
{
	const struct quantum_run *grid = places->grid;
	uint64_t step_ns = places->report->layout.needs.quantum_ns;

	if (quantum_of(places, run->since_ns) == quantum_of(places, run->until_ns - 1))
		return true;
	if (run->quantum_ns == grid->quantum_ns && phase_ns(run) == phase_ns(grid))
		return true;
	return !phase_ns(run) && !phase_ns(grid) && step_ns % run->quantum_ns == 0 &&
	       step_ns % grid->quantum_ns == 0;
}

static uint64_t distance_ns(uint64_t a_ns, uint64_t b_ns)
{
	return MAX(a_ns, b_ns) - MIN(a_ns, b_ns);
}

/* By how much, at most, the run's quanta in a period differ from the time that its host ran in it. */
static uint64_t misfit_ns(const struct places *places, const struct quantum_run *run, struct interval whole)
{
	struct interval quanta = quanta_in(run, window_of(places));
	uint64_t at_edges_ns = distance_ns(quanta.since_ns, within_run(run, whole.since_ns)) +
			       distance_ns(quanta.until_ns, within_run(run, whole.until_ns));
	uint64_t pending_ns =
		length_ns(overlap(whole, (struct interval){ run->until_ns, run->pending_until_ns }));

	return at_edges_ns + pending_ns +
	       (length_ns(quanta) && !fits_rows(places, run) ? run->quantum_ns + places->grid->quantum_ns
							     : 0);
}

/* The rows' quanta on which the run has a bearing. Moved edges reach into it from the one before. */
static struct interval periods_around(const struct places *places, const struct quantum_run *run)
{
	uint64_t step_ns = places->report->layout.needs.quantum_ns;
	uint64_t first_ns = quantum_of(places, run->since_ns),
		 last_ns = quantum_of(places, running_time(run).until_ns - 1);

	return (struct interval){ period_of(places, first_ns - MIN(first_ns, step_ns)).since_ns,
				  period_of(places, last_ns).until_ns };
}

/* Takes the host whose runs start at `first`, if it is a misfit. Returns where the next host's start. */
static size_t judge_host(struct places *places, size_t first, struct interval whole, double negligible_ns)
{
	const struct quantum_run *runs = places->schedule.runs;
	struct weighted_host host = { .first = first, .end = first, .part = { UINT64_MAX, 0 } };
	uint64_t reach_ns = 0;

	for (; host.end < places->schedule.count && !strcmp(runs[host.end].host, runs[first].host);
	     host.end++) {
		const struct quantum_run *run = &runs[host.end];

		reach_ns = MAX(reach_ns, running_time(run).until_ns);
		*VECTOR_PUSH(&places->reach_ns) = reach_ns;
		if ((double)misfit_ns(places, run, whole) > negligible_ns) {
			struct interval part = periods_around(places, run);

			extend(&host.part, part.since_ns, part.until_ns);
		}
	}
	if (length_ns(host.part)) {
		keymap_add_text(&places->host_numbers, runs[first].host);
		*VECTOR_PUSH(&places->hosts) = host;
		*VECTOR_PUSH(&places->misfits) =
			(struct misfit){ runs[first].host, host.part.since_ns, host.part.until_ns };
	}
	return host.end;
}

static int by_start(const void *a, const void *b)
{
	return COMPARE(((const struct misfit *)a)->since_ns, ((const struct misfit *)b)->since_ns);
}

static void find_misfits(struct places *places)
{
	struct interval whole = on_grid(places, window_of(places));
	/* No period is shorter than the first or the last. */
	uint64_t first_ns = length_ns(overlap(whole, period_of(places, quantum_of(places, whole.since_ns))));
	uint64_t last_ns =
		length_ns(overlap(whole, period_of(places, quantum_of(places, whole.until_ns - 1))));

	for (size_t i = 0; i < places->schedule.count;)
		i = judge_host(places, i, whole, NEGLIGIBLE_ERROR * (double)MIN(first_ns, last_ns));
	if (places->misfits.count)
		qsort(places->misfits.items, places->misfits.count, sizeof(struct misfit), by_start);
}

void report_set_schedule(struct report *report, const struct schedule *schedule)
{
	struct places *places = report->places;

	places->schedule = *schedule;
	places->misfits.count = places->hosts.count = places->reach_ns.count = 0;
	keymap_reset(&places->host_numbers);
	choose_grid(places);
	if (places->grid)
		find_misfits(places);
}

const struct misfit *report_misfits(const struct report *report, size_t *count)
{
	*count = report->places->misfits.count;
	return report->places->misfits.items;
}

/* Step 2. */
static uint64_t weigh(const struct places *places, const struct weighted_host *host, struct interval period)
{
	struct interval moved = on_grid(places, period);
	size_t low = host->first, high = host->end;
	u128 ran_ns = 0, quanta_ns = 0;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (places->reach_ns.items[middle] <= period.since_ns)
			low = middle + 1;
		else
			high = middle;
	}
	for (size_t i = low; i < host->end; i++) {
		const struct quantum_run *run = &places->schedule.runs[i];

		if (run->since_ns >= MAX(period.until_ns, moved.until_ns))
			break;
		ran_ns += length_ns(overlap(running_time(run), moved));
		quanta_ns += length_ns(quanta_in(run, period));
	}
	if (!ran_ns || !quanta_ns)
		return WEIGHT_ONE;
	return MAX(MIN((ran_ns * WEIGHT_ONE + quanta_ns / 2) / quanta_ns, UINT64_MAX), 1);
}

uint64_t places_weight(struct places *places, const struct summary *summary)
{
	uint64_t quantum_ns;
	uint32_t number = places->hosts.count
				  ? keymap_find(&places->host_numbers, summary->host, strlen(summary->host))
				  : KEYMAP_NONE;
	struct weighted_host *host;

	if (number == KEYMAP_NONE)
		return WEIGHT_ONE;
	host = &places->hosts.items[number];
	if (summary->start_ns < host->part.since_ns || summary->start_ns >= host->part.until_ns)
		return WEIGHT_ONE;
	quantum_ns = quantum_of(places, summary->start_ns);
	if (!host->weight || host->quantum_ns != quantum_ns) {
		host->quantum_ns = quantum_ns;
		host->weight = weigh(places, host, period_of(places, quantum_ns));
	}
	return host->weight;
}

static int compare_keys(const struct place_key *a, const struct place_key *b)
{
	return COMPARE(a->site, b->site) ?: COMPARE(a->quantum_ns, b->quantum_ns);
}

static int by_key(const void *a, const void *b)
{
	return compare_keys(&(*(struct place *const *)a)->key, &(*(struct place *const *)b)->key);
}

/* The index in `order` of the first place that is not before `key`. */
static size_t first_from(struct place *const *order, size_t count, struct place_key key)
{
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (compare_keys(&order[middle]->key, &key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/*
 * Adds the run's quanta to the places in which they start. Most runs fill all but their first and last, and
 * for those `fills` only notes where the count of filling runs goes up and down.
 */
static void add_run(struct places *places, const struct quantum_run *run, struct place *const *order,
		    ptrdiff_t *fills)
{
	struct interval quanta = quanta_in(run, window_of(places));
	bool fills_middle = places->report->layout.needs.quantum_ns % run->quantum_ns == 0;
	size_t first, end;
	uint32_t site;

	if (!length_ns(quanta))
		return;
	site = find_site(places, run->host_group, run->host, run->labels);
	first = first_from(order, places->list.count,
			   (struct place_key){ quantum_of(places, quanta.since_ns), site });
	end = first_from(
		order, places->list.count,
		(struct place_key){ quantum_of(places, quanta.until_ns - run->quantum_ns) + 1, site });
	for (size_t i = first; i < end; i++) {
		order[i]->reported_ns +=
			length_ns(quanta_in(run, period_of(places, order[i]->key.quantum_ns)));
		if (fills_middle && i + 2 < end) {
			fills[i + 1]++;
			fills[end - 1]--;
			i = end - 2;
		}
	}
}

void places_finish(struct places *places)
{
	size_t count = places->list.count;
	struct place **order;
	ptrdiff_t *fills, filling = 0;

	if (!places->grid)
		return;
	order = xcalloc(count, sizeof(*order));
	fills = xcalloc(count, sizeof(*fills));
	for (size_t i = 0; i < count; i++)
		order[i] = &places->list.items[i];
	qsort(order, count, sizeof(*order), by_key);
	for (size_t i = 0; i < places->schedule.count; i++)
		add_run(places, &places->schedule.runs[i], order, fills);
	for (size_t i = 0; i < count; i++) {
		filling += fills[i];
		order[i]->reported_ns += (u128)filling * places->report->layout.needs.quantum_ns;
	}
	free(order);
	free(fills);
}

double places_span_ns(const struct places *places, uint32_t number)
{
	const struct place *place = &places->list.items[number];

	/* Step 3. */
	if (place->reported_ns && place->measured_ns)
		return (double)length_ns(on_grid(places, period_of(places, place->key.quantum_ns))) *
		       ((double)place->measured_ns / (double)place->reported_ns);
	if (place->measured_ns && place->host_count && !place->has_merged_hosts)
		return (double)place->measured_ns / place->host_count;
	return (double)length_ns(place->data);
}
