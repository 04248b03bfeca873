/* fuzz_alert_state.c: any bytes as stored baselines, findings or alerts. Checks go on from what loads. */
#include <stdlib.h>

#include "aggregator/alerts/alert_json.h"
#include "aggregator/alerts/engine/checks.h"
#include "aggregator/alerts/engine/rules_file.h"
#include "aggregator/alerts/engine/steps.h"
#include "aggregator/alerts/findings/tracker_json.h"
#include "aggregator/alerts/notifiers/payload.h"
#include "aggregator/alerts/print.h"

#define NOW_NS (1767227580 * NS_PER_S)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void run_step(struct check *check, uint64_t end_ns)
{
	static const struct reason reason = { 32, "MSR_WRITE", EVENT_VMEXIT, ISA_VMX };
	static const struct vm vm = { "db", "hv0" };
	static const struct cell cell = { { 3000000000, 1000000, 3000, 3000 } };
	static const struct summary summary = { "hv0",
						"prod",
						.measured_ns = NS_PER_MINUTE,
						.reasons = &reason,
						.vms = &vm,
						.cells = &cell,
						.reason_count = 1,
						.vm_count = 1,
						.cell_count = 1 };
	struct error err;

	if (check->ops->add)
		check->ops->add(check, &summary, &err);
	step_finish(check, &(struct step){ end_ns - NS_PER_MINUTE, end_ns }, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct arena arena = { 0 };
	const char *text = arena_strndup(&arena, (const char *)data, size);
	struct alerts alerts = { 0 };
	struct checks checks;
	struct rules *rules;
	struct error err;

	alerts_decode(text, size, &arena, &alerts, &err);
	alerts_encode(&alerts, &arena);
	for (size_t i = 0; i < alerts.count; i++) {
		free(payload_alertmanager(&alerts.items[i], 0, 100, NOW_NS, "http://page/"));
		free(payload_webhook(&alerts.items[i], NULL));
	}
	if (rules_read(&rules, NULL, &err) < 0)
		abort();
	checks = checks_new(rules);
	for (size_t i = 0; i < checks.list.count; i++) {
		struct check *check = checks.list.items[i];

		if (check->ops->load)
			check->ops->load(check, data, size, &(uint64_t){ 0 }, &err);
		tracker_load(&check->tracker, text, &(struct alerts){ 0 }, &err);
		for (unsigned step = 1; step <= 4; step++)
			run_step(check, NOW_NS + step * NS_PER_MINUTE);
	}
	checks_release(&checks);
	rules_free(rules);
	arena_release(&arena);
	return 0;
}
