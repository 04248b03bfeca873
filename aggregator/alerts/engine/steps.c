/* steps.c: takes a check through one step: reads its summaries from the store, and has it judged. */
#include "aggregator/alerts/engine/steps.h"

#include <limits.h>
#include <stdlib.h>

#include "aggregator/alerts/checks/describe.h"

struct step_reader {
	struct check *check;
	const struct step *step;
	const atomic_bool *stop;
	int count;
};

static int take_summary(void *context, const struct summary *summary, struct error *err)
{
	struct step_reader *reader = context;
	const struct step *step = reader->step;
	uint64_t end_ns = summary->start_ns + summary->length_ns;

	if (reader->stop && atomic_load(reader->stop))
		return error_set(err, -ECANCELED, "stopped");
	/* Live, a quantum that spans several steps counts in the last, since it arrives only then. */
	if (step->live && (end_ns <= step->start_ns || end_ns > step->end_ns))
		return 0;
	reader->count += reader->count < INT_MAX;
	return reader->check->ops->add(reader->check, summary, err);
}

/* Reads again the earlier steps in which quanta began that end in this one. */
static int read_long_quanta(struct store *store, struct step_reader *reader, struct error *err)
{
	const struct step *step = reader->step;
	struct selection selection = rule_hosts(reader->check->rule);
	uint64_t step_ns = step->end_ns - step->start_ns;
	struct keymap done = { 0 };
	int ret = 0;

	for (size_t i = 0; i < step->host_count && ret >= 0; i++) {
		uint64_t quantum_ns = step->hosts[i].quantum_ns ?: step_ns;
		uint64_t first_end_ns = time_floor(step->start_ns, quantum_ns) + quantum_ns;
		uint64_t since_ns = time_floor(first_end_ns - quantum_ns, step_ns);
		size_t done_count = keymap_count(&done);

		if (first_end_ns <= step->end_ns && since_ns < step->start_ns &&
		    keymap_add(&done, &since_ns, sizeof(since_ns)) == done_count)
			ret = store_scan(store, &selection, &reader->check->needs, since_ns,
					 since_ns + step_ns, take_summary, reader, err);
	}
	keymap_release(&done);
	return ret;
}

int step_read(struct store *store, struct check *check, const struct step *step, const atomic_bool *stop,
	      struct error *err)
{
	struct step_reader reader = { check, step, stop };
	struct selection selection = rule_hosts(check->rule);
	int ret;

	if (!check->ops->add || check_is_dormant(check))
		return 0;
	check->store = store;
	ret = read_long_quanta(store, &reader, err);
	if (ret >= 0)
		ret = store_scan(store, &selection, &check->needs, step->start_ns, step->end_ns, take_summary,
				 &reader, err);
	return ret < 0 ? ret : reader.count;
}

static int compare_name_to_host(const void *name, const void *host)
{
	return strcmp(name, ((const struct host *)host)->name);
}

/* No data will come for a host that was forgotten, or has moved to another group or rule. */
static void withdraw_lost_hosts(struct check *check, const struct step *step)
{
	for (size_t i = 0; i < check->tracker.findings.count; i++) {
		struct finding *finding = &check->tracker.findings.items[i];
		const struct host *host = NULL;

		if (finding->state != FINDING_UNKNOWN)
			continue;
		if (finding->scope.host && step->host_count)
			host = bsearch(finding->scope.host, step->hosts, step->host_count, sizeof(*host),
				       compare_name_to_host);
		for (size_t j = 0; !finding->scope.host && !host && j < step->host_count; j++)
			if (!strcmp(step->hosts[j].group, finding->scope.host_group) &&
			    check_has_host(check, step->hosts[j].group, step->hosts[j].name,
					   &step->hosts[j].labels))
				host = &step->hosts[j];
		if (!host || strcmp(host->group, finding->scope.host_group) ||
		    !check_has_host(check, host->group, host->name, &host->labels))
			finding->state = FINDING_WITHDRAWN;
	}
}

void step_finish(struct check *check, const struct step *step)
{
	check->first_searches = check->refreshes = 0;
	check->ops->judge(check, step);
	if (step->live && !step->only_learn)
		withdraw_lost_hosts(check, step);
	if (!step->only_learn)
		tracker_settle(&check->tracker, step->end_ns, check_describe, check);
	if (check->ops->learn)
		check->ops->learn(check, step);
	check->read_until_ns = step->end_ns;
}
