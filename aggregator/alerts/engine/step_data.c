/* step_data.c: the summaries and hosts of one step, and those that it still waits for. */
#include "aggregator/alerts/engine/step_data.h"

#include <stdlib.h>

#include "common/base/log.h"

#define COMPLAIN_NS (10 * NS_PER_MINUTE)

int step_scan(struct store *store, const struct step *step, const struct selection *selection,
	      const struct report_needs *needs, summary_visitor *visit, void *context, struct error *err)
{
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
			ret = store_scan(store, selection, needs, since_ns, since_ns + step_ns, visit,
					 context, err);
	}
	keymap_release(&done);
	return ret < 0 ? ret
		       : store_scan(store, selection, needs, step->start_ns, step->end_ns, visit, context,
				    err);
}

static int compare_name_to_host(const void *name, const void *host)
{
	return strcmp(name, ((const struct host *)host)->name);
}

const struct host *step_host(const struct step *step, const char *name)
{
	return name && step->host_count ? bsearch(name, step->hosts, step->host_count, sizeof(*step->hosts),
						  compare_name_to_host)
					: NULL;
}

/* How much of what ends within the step the host has yet to send. */
static uint64_t owed_ns(const struct check *check, const struct step *step, const struct host *host)
{
	uint64_t due_ns = host->quantum_ns ? time_floor(step->end_ns, host->quantum_ns) : 0;

	if (!check->ops->add || !host->live || host->status.stopped ||
	    due_ns <= MAX(step->start_ns, host->data_until_ns))
		return 0;
	return check_has_host(check, host->group, host->name, &host->labels) ? due_ns - host->data_until_ns
									     : 0;
}

/* An agent of a large fleet holds a summary back for up to half its quantum. */
static uint64_t timeout_ns(const struct host *host)
{
	return MIN(host->quantum_ns / 2, STRAGGLERS_MAX_WAIT_NS);
}

uint64_t stragglers_wait_ns(const struct check *check, const struct step *step)
{
	uint64_t wait_ns = 0;

	for (size_t i = 0; i < step->host_count; i++) {
		const struct host *host = &step->hosts[i];
		uint64_t owed = owed_ns(check, step, host);

		/* One that owes more than a quantum is not waited for, so a dead host holds up one step. */
		if (owed && owed <= host->quantum_ns)
			wait_ns = MAX(wait_ns, timeout_ns(host));
	}
	return wait_ns;
}

void stragglers_complain(const struct check *check, const struct step *step, uint64_t *complained_ns)
{
	const struct host *example = NULL;
	size_t count = 0;

	for (size_t i = 0; i < step->host_count; i++) {
		const struct host *host = &step->hosts[i];

		if (host->last_seen_ns + host->quantum_ns >= step->end_ns &&
		    host->last_seen_ns > host->data_until_ns + check->rule->delay_ns + timeout_ns(host) &&
		    owed_ns(check, step, host)) {
			example = host;
			count++;
		}
	}
	if (example && log_is_due(complained_ns, COMPLAIN_NS))
		log_warning(
			"summaries of %zu host%s arrive too late for alert rule %s to judge: the last of %s "
			"took %s. If this lasts, raise the rule's delay",
			count, count == 1 ? "" : "s", check->rule->name, example->name,
			duration_scaled(example->last_seen_ns - example->data_until_ns).text);
}
