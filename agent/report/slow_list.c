/* slow_list.c: feeds the table of slow exits from a recording or from this host. */
#include "agent/report/slow_list.h"

#include <stdlib.h>

#include "common/report/slow_table.h"

struct slow_list {
	struct slow_watch watch;
	struct slow_table *table;
	uint64_t to_wall_ns;
	struct coverage coverage;
};

static void found(struct slow_watch *watch, const struct slow_exit *slow)
{
	struct slow_list *list = CONTAINER_OF(watch, struct slow_list, watch);
	const struct slow_entry entry = {
		.start_ns = slow->start_ns + list->to_wall_ns,
		.duration_ns = slow->duration_ns,
		.vm = slow->vm,
		.tid = slow->tid,
		.vcpu = slow->vcpu,
		.reason = &slow->reason,
		.accesses = slow->accesses,
		.access_count = slow->access_count,
		.measures = slow->measures,
		.holder = slow->holder,
	};

	slow_table_add(list->table, &entry);
}

int slow_list_new(struct slow_list **out, const struct query *query, const struct output *output,
		  uint64_t threshold_ns, struct error *err)
{
	struct slow_list list = { { threshold_ns, found } };
	int ret = slow_table_new(&list.table, query, output, stdout, threshold_ns, err);

	if (ret < 0)
		return ret;
	if (!query->recording_clock)
		list.to_wall_ns = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_MONOTONIC);
	*out = xcalloc(1, sizeof(list));
	**out = list;
	return 0;
}

void slow_list_free(struct slow_list *list)
{
	if (!list)
		return;
	slow_table_free(list->table);
	free(list);
}

struct slow_watch *slow_list_watch(struct slow_list *list)
{
	return &list->watch;
}

int slow_list_add_summary(void *context, const struct summary *summary, struct error *err)
{
	struct slow_list *list = context;

	list->coverage.lost_events += summary->lost_events;
	list->coverage.unpaired += summary->unpaired;
	return slow_table_check(list->table, err);
}

int slow_list_add_slowest(void *context, const struct summary *summary, struct error *err)
{
	struct slow_list *list = context;

	for (size_t i = 0; i < summary->slow_sample_count; i++) {
		if (summary->slow_samples[i].duration_ns > list->watch.threshold_ns)
			slow_table_add_sample(list->table, summary, &summary->slow_samples[i]);
	}
	return slow_list_add_summary(list, summary, err);
}

bool slow_list_has_rows(const struct slow_list *list)
{
	return slow_table_has_rows(list->table);
}

void slow_list_finish(struct slow_list *list, const char *doubt, const struct strings *notes)
{
	list->coverage.doubt = doubt;
	slow_table_finish(list->table, &list->coverage, notes);
}
