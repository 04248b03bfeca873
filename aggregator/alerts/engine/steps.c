/* steps.c: takes a check through one step: reads its summaries from the store, and has it judged. */
#include "aggregator/alerts/engine/steps.h"

#include <limits.h>

#include "aggregator/alerts/checks/describe.h"
#include "aggregator/alerts/engine/joiners.h"
#include "aggregator/alerts/engine/step_data.h"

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

int step_read(struct store *store, struct check *check, const struct step *step, const atomic_bool *stop,
	      struct error *err)
{
	struct step_reader reader = { check, step, stop };
	struct selection selection = rule_hosts(check->rule);
	int ret;

	if (!check->ops->add || check_is_dormant(check))
		return 0;
	check->store = store;
	ret = step_scan(store, step, &selection, &check->needs, take_summary, &reader, err);
	return ret < 0 ? ret : reader.count;
}

/* No data will come for a host that was forgotten, or has moved to another group or rule. */
static void withdraw_lost_hosts(struct check *check, const struct step *step)
{
	for (size_t i = 0; i < check->tracker.findings.count; i++) {
		struct finding *finding = &check->tracker.findings.items[i];
		const struct host *host = step_host(step, finding->scope.host);

		if (finding->state != FINDING_UNKNOWN)
			continue;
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

int step_finish(struct check *check, const struct step *step, struct error *err)
{
	int ret = 0;

	check->first_searches = check->refreshes = 0;
	check->ops->judge(check, step);
	if (step->live && !step->only_learn)
		withdraw_lost_hosts(check, step);
	if (!step->only_learn) {
		tracker_settle(&check->tracker, step->end_ns);
		ret = joiners_admit(check, step, err);
		check_describe_alerts(check);
	}
	if (check->ops->learn)
		check->ops->learn(check, step);
	check->read_until_ns = step->end_ns;
	return ret;
}
