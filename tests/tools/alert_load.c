/*
 * alert_load.c: for tests/bench/alerts.
 *
 *   alert_load fill DIR HOSTS   stores one minute of a fleet, as six quanta
 *   alert_load compact DIR      rolls it up
 *   alert_load judge DIR        prints what the default rules cost on that minute, as JSON
 *   alert_load restart DIR      the same for going on from the days of history that `judge` saved
 */
#include <err.h>
#include <math.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "aggregator/alerts/checks/cause.h"
#include "aggregator/alerts/checks/usual/learning.h"
#include "aggregator/alerts/engine/checks.h"
#include "aggregator/alerts/engine/rules_file.h"
#include "aggregator/alerts/engine/steps.h"
#include "aggregator/alerts/storage.h"
#include "tests/tools/fleet_model.h"

#define START_NS (1767225600 * NS_PER_S)
#define END_NS (START_NS + NS_PER_MINUTE)
#define VMS 20
#define QUANTA 6
#define BATCH_HOSTS 200
#define SLOT_STEPS 5
#define BASELINES "baselines/bench/"
#define USAGE "usage: alert_load fill DIR HOSTS | compact DIR | judge DIR | restart DIR"

static struct error failure;

static void must(int ret)
{
	if (ret < 0)
		errx(1, "%s", failure.message);
}

static void fill(struct store *store, unsigned hosts)
{
	const struct model model = { hosts, VMS, START_NS, NS_PER_MINUTE / QUANTA, .has_causes = true };
	const struct agent_status status = { "bench", "" };
	struct arena arena = { 0 };

	for (unsigned first = 0; first < hosts; first += BATCH_HOSTS) {
		unsigned count = MIN(BATCH_HOSTS, hosts - first);
		struct summary summaries[BATCH_HOSTS];
		struct arrival batch[BATCH_HOSTS];

		for (unsigned i = 0; i < count; i++)
			summaries[i] = model_summary(&model, first + i, 0, &arena);
		/* Making cells costs more than storing them, so each host repeats its first. */
		for (unsigned quantum = 0; quantum < QUANTA; quantum++) {
			for (unsigned i = 0; i < count; i++) {
				summaries[i].start_ns = START_NS + quantum * model.quantum_ns;
				summaries[i].sequence = quantum + 1;
				batch[i] = (struct arrival){ &summaries[i], ARRIVAL_LIVE, &status };
			}
			must(store_put(store, batch, count, END_NS, &failure));
		}
		arena_reset(&arena);
	}
	arena_release(&arena);
}

struct cost {
	double reading_s, judging_s;
};

static double cpu_s(void)
{
	return (double)clock_ns(CLOCK_PROCESS_CPUTIME_ID) / NS_PER_S;
}

static long peak_bytes(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_maxrss * 1024;
}

/* Reads the stored minute, and has the checks take it for the one that ends at `end_ns`. */
static struct cost run_step(struct store *store, const struct checks *checks, uint64_t end_ns)
{
	struct step step = { START_NS, END_NS, .live = true, .now_ns = END_NS };
	struct arena arena = { 0 };
	double began_s = cpu_s(), read_s;
	struct host *hosts;

	must(store_hosts(store, &arena, &hosts, &step.host_count, &failure));
	step.hosts = hosts;
	for (size_t i = 0; i < checks->list.count; i++)
		must(step_read(store, checks->list.items[i], &step, NULL, &failure));
	read_s = cpu_s();
	step.start_ns = end_ns - NS_PER_MINUTE;
	step.end_ns = end_ns;
	for (size_t i = 0; i < checks->list.count; i++)
		must(step_finish(checks->list.items[i], &step, &failure));
	arena_release(&arena);
	return (struct cost){ read_s - began_s, cpu_s() - read_s };
}

static void age_trend(struct load_trend *trend, double slowdown)
{
	*trend = (struct load_trend){
		TREND_YOUTH_HOURS, trend->x, trend->y - log(slowdown), 0.3, -0.06, 0.02
	};
}

/* Gives everything the history that days of such minutes would, and each VM two habits. */
static size_t age(struct baselines *baselines, double slowdown)
{
	size_t count = 0;

	FOR_EACH_HOST(host, baselines) {
		FOR_EACH_VM(vm, host) {
			FOR_EACH_SERIES(series, vm) {
				series_fill(baselines, series,
					    small_from(small_value(series->slot_means[0]) / slowdown),
					    small_from(small_value(series->slot_loads[0]) / slowdown), SLOTS);
				age_trend(&series->trend, slowdown);
				count++;
			}
			for (size_t i = 0; i < COSTS; i++)
				age_trend(&vm->costs[i].trend, slowdown);
			habit_note(&vm->habits[HABIT_LATENCY], 0.1, true, START_NS);
			habit_note(&vm->habits[COST_OVERHEAD], 0.1, true, START_NS);
			vm->drift_hours = DRIFT_HOURS;
			vm->tries = 0;
		}
	}
	return count;
}

/* What one search costs for the alert's ten worst hosts. Only the one stored minute is there to be read. */
static double search_causes(struct check *check)
{
	struct alert alert = check->tracker.firing.items[0];
	struct finding *worst[10];
	double began_s = cpu_s();

	for (size_t i = 0; i < ARRAY_SIZE(worst); i++)
		worst[i] =
			&check->tracker.findings.items[i * check->tracker.findings.count / ARRAY_SIZE(worst)];
	alert.onset_ns = START_NS;
	alert.explained_ns = 0;
	check->tracker.judged_until_ns = END_NS;
	alert_find_cause(check, &alert, worst, ARRAY_SIZE(worst), &check->tracker.arena);
	if (!alert.explained_ns)
		errx(1, "no cause was searched for");
	return cpu_s() - began_s;
}

static void judge(struct store *store)
{
	struct record record = { BASELINES };
	uint64_t end_ns = START_NS + SLOT_STEPS * NS_PER_MINUTE;
	struct cost cost, closing, incident = { 0 };
	struct rules *rules = NULL;
	struct checks checks;
	struct check *latency;
	double saving_s, cause_s;
	size_t series;
	uint8_t *data;

	must(rules_read(&rules, NULL, &failure));
	checks = checks_new(rules);
	latency = checks.list.items[0];
	run_step(store, &checks, end_ns);
	series = age(usual_baselines(latency), 1);
	cost = run_step(store, &checks, end_ns += NS_PER_MINUTE);
	closing = run_step(store, &checks, end_ns += (SLOT_STEPS - 1) * NS_PER_MINUTE);

	saving_s = cpu_s();
	latency->ops->save(latency, &data, &record.size_bytes);
	record.data = data;
	must(store_put_records(store, ALERT_STORAGE_KIND, &record, 1, &failure));
	free(data);
	saving_s = cpu_s() - saving_s;

	/* The worst that can happen: every host slows at once. */
	age(usual_baselines(latency), 3);
	for (unsigned i = 0; i < latency->tracker.for_steps; i++)
		incident = run_step(store, &checks, end_ns += NS_PER_MINUTE);
	cause_s = search_causes(latency);
	printf("{\"series\": %zu, \"reading_s\": %.3f, \"judging_s\": %.3f, \"learning_s\": %.3f, "
	       "\"saved_bytes\": %zu, \"cause_s\": %.4f, "
	       "\"incident_s\": %.3f, \"alerts\": %zu, \"hosts\": %zu, \"peak_bytes\": %ld}\n",
	       series, cost.reading_s, cost.judging_s,
	       (closing.judging_s - cost.judging_s + saving_s) / SLOT_STEPS, record.size_bytes, cause_s,
	       incident.judging_s, latency->tracker.firing.count, latency->tracker.findings.count,
	       peak_bytes());
	checks_release(&checks);
	rules_free(rules);
}

static void restart(struct store *store)
{
	struct rules *rules = NULL;
	struct arena arena = { 0 };
	double loading_s = cpu_s();
	struct checks checks;
	struct check *latency;
	struct record record;
	size_t series_count = 0;
	uint64_t until_ns;

	must(rules_read(&rules, NULL, &failure));
	checks = checks_new(rules);
	latency = checks.list.items[0];
	must(alert_storage_get(store, BASELINES, "", &arena, &record, &failure));
	must(latency->ops->load(latency, record.data, record.size_bytes, &until_ns, &failure));
	loading_s = cpu_s() - loading_s;
	run_step(store, &checks, until_ns + NS_PER_MINUTE);
	FOR_EACH_HOST(host, usual_baselines(latency))
		FOR_EACH_VM(vm, host)
			FOR_EACH_SERIES(series, vm)
				series_count += series->mean_ns && series->trend.hours == TREND_YOUTH_HOURS;
	printf("{\"series\": %zu, \"loading_s\": %.3f, \"peak_bytes\": %ld}\n", series_count, loading_s,
	       peak_bytes());
	checks_release(&checks);
	rules_free(rules);
	arena_release(&arena);
}

int main(int argc, char **argv)
{
	struct store *store = NULL;
	const char *command = argc > 1 ? argv[1] : "";

	if (argc != (strcmp(command, "fill") ? 3 : 4))
		errx(2, USAGE);
	must(store_open(&store, &(struct store_config){ argv[2] }, STORE_CREATE, &failure));
	if (!strcmp(command, "fill"))
		fill(store, strtoul(argv[3], NULL, 10));
	else if (!strcmp(command, "compact"))
		must(store_compact(store, END_NS + NS_PER_MINUTE, &failure));
	else if (!strcmp(command, "restart"))
		restart(store);
	else if (!strcmp(command, "judge"))
		judge(store);
	else
		errx(2, USAGE);
	store_close(store);
	return 0;
}
