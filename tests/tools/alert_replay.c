/*
 * alert_replay.c: a backtest with no store, so that weeks of a scenario take a second. It prints the alerts.
 *
 *   alert_replay [RESTART_HOURS [accept|live]] < what tests/scenarios/replay.py writes
 *
 * With RESTART_HOURS, the check is saved, freed and loaded again that often. With `accept`, each alert is
 * accepted as soon as it fires. With `live`, a long quantum counts in its last step, as in `serve`.
 */
#include <err.h>
#include <jansson.h>
#include <stdlib.h>

#include "aggregator/alerts/engine/checks.h"
#include "aggregator/alerts/engine/rules_file.h"
#include "aggregator/alerts/engine/steps.h"
#include "aggregator/alerts/findings/tracker_json.h"
#include "aggregator/alerts/print.h"

#define EPOCH_NS (1767225600 * NS_PER_S)

enum { ROW_OF_HOST = -2, ROW_OF_VM = -1 };

/* Sorted by the first four. `values` are a host's seconds and kernel, a VM's times, or a cell's moments. */
struct replayed_row {
	float start_s, host, vm, reason, values[4];
};

struct replay {
	json_t *names;
	struct rules *rules;
	struct checks checks;
	struct alerts ended;
	struct arena arena, scratch;
	struct summary summary;
	VECTOR(struct reason) reasons;
	VECTOR(struct vm) vms;
	VECTOR(struct cell) cells;
};

static struct error failure;

static void must(int ret)
{
	if (ret < 0)
		errx(1, "%s", failure.message);
}

static json_t *entry(const struct replay *self, const char *list, size_t index, size_t member)
{
	return json_array_get(json_array_get(json_object_get(self->names, list), index), member);
}

static const char *name(const struct replay *self, const char *list, size_t index, size_t member)
{
	return json_string_value(entry(self, list, index, member));
}

static void add_row(struct replay *self, const struct replayed_row *row)
{
	const float *values = row->values;

	if (row->reason == ROW_OF_HOST) {
		uint64_t length_ns = (uint64_t)values[0] * NS_PER_S;

		self->summary = (struct summary){ name(self, "hosts", row->host, 0),
						  name(self, "hosts", row->host, 1),
						  .start_ns = EPOCH_NS + (uint64_t)row->start_s * NS_PER_S,
						  .length_ns = length_ns,
						  .measured_ns = length_ns,
						  .events = 1 << EVENT_VMEXIT };
		labels_set(&self->summary.labels, "cpu", name(self, "hosts", row->host, 2), &self->scratch);
		labels_set(&self->summary.labels, "kernel", name(self, "kernels", values[1], 0),
			   &self->scratch);
	} else if (row->reason == ROW_OF_VM) {
		const u128 times_ns[VM_TIME_COUNT] = { self->summary.length_ns, values[0], values[0],
						       values[1] };

		*VECTOR_PUSH(&self->vms) =
			(struct vm){ name(self, "vms", row->vm, 0), name(self, "vms", row->vm, 1),
				     .measures = measures_of_vm_times(times_ns, &self->scratch) };
	} else {
		*VECTOR_PUSH(&self->cells) = (struct cell){
			{ .count = values[0], .total_ns = values[1], .max_ns = values[2], .m2 = values[3] },
			.reason = row->reason,
			.vm = self->vms.count - 1
		};
	}
}

static void end_summary(struct replay *self)
{
	struct summary *summary = &self->summary;
	struct check *check = self->checks.list.items[0];

	summary->reasons = self->reasons.items;
	summary->reason_count = self->reasons.count;
	summary->vms = self->vms.items;
	summary->vm_count = self->vms.count;
	summary->cells = self->cells.items;
	summary->cell_count = self->cells.count;
	must(check->ops->add(check, summary, &failure));
	self->vms.count = self->cells.count = 0;
	arena_reset(&self->scratch);
}

static void keep(struct replay *self, const struct alerts *alerts)
{
	for (size_t i = 0; i < alerts->count; i++) {
		struct alert copy = alert_copy(&alerts->items[i], &self->arena);

		alerts_add(&self->ended, &copy, &self->arena);
	}
}

static void accept_all(struct replay *self, struct tracker *tracker)
{
	keep(self, &tracker->firing);
	while (tracker->firing.count)
		tracker_end(tracker, tracker->firing.items[0].id, true);
}

static void restart(struct replay *self)
{
	struct checks fresh = checks_new(self->rules);
	struct check *old = self->checks.list.items[0], *check = fresh.list.items[0];
	char *findings = tracker_save(&old->tracker);
	size_t size_bytes;
	uint8_t *data;

	old->ops->save(old, &data, &size_bytes);
	must(check->ops->load(check, data, size_bytes, &(uint64_t){ 0 }, &failure));
	must(tracker_load(&check->tracker, findings, &old->tracker.firing, &failure));
	checks_release(&self->checks);
	self->checks = fresh;
	free(findings);
	free(data);
}

int main(int argc, char **argv)
{
	uint64_t restart_ns = argc > 1 ? strtoull(argv[1], NULL, 10) * NS_PER_HOUR : 0;
	struct replay self = { json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL) };
	bool is_live = argc > 2 && !strcmp(argv[2], "live");
	struct replayed_row row;
	bool has_row = self.names && fread(&row, sizeof(row), 1, stdin);

	must(rules_read(&self.rules, NULL, &failure));
	self.checks = checks_new(self.rules);
	for (size_t i = 0; entry(&self, "reasons", i, 0); i++)
		*VECTOR_PUSH(&self.reasons) =
			(struct reason){ json_integer_value(entry(&self, "reasons", i, 1)),
					 name(&self, "reasons", i, 0), EVENT_VMEXIT, ISA_VMX };
	while (has_row) {
		uint64_t start_ns = EPOCH_NS + (uint64_t)row.start_s / 60 * NS_PER_MINUTE;
		uint64_t end_ns =
			start_ns + NS_PER_MINUTE * (is_live ? MAX((uint64_t)row.values[0] / 60, 1) : 1);

		if (restart_ns && start_ns % restart_ns == 0)
			restart(&self);
		while (has_row && EPOCH_NS + (uint64_t)row.start_s * NS_PER_S < start_ns + NS_PER_MINUTE) {
			add_row(&self, &row);
			has_row = fread(&row, sizeof(row), 1, stdin);
			if (!has_row || row.reason == ROW_OF_HOST)
				end_summary(&self);
		}
		must(step_finish(self.checks.list.items[0], &(struct step){ end_ns - NS_PER_MINUTE, end_ns },
				 &failure));
		keep(&self, &self.checks.list.items[0]->tracker.ended);
		if (argc > 2 && !is_live)
			accept_all(&self, &self.checks.list.items[0]->tracker);
	}
	keep(&self, &self.checks.list.items[0]->tracker.firing);
	puts(alerts_encode(&self.ended, &self.arena));
	checks_release(&self.checks);
	rules_free(self.rules);
	json_decref(self.names);
	arena_release(&self.arena);
	arena_release(&self.scratch);
	free(self.reasons.items);
	free(self.vms.items);
	free(self.cells.items);
	return 0;
}
