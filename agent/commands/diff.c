/* diff.c: `kvmstat-agent diff` compares two recordings. */
#include "common/diff/diff.h"
#include "agent/recording/recording.h"
#include "common/cli/command.h"

/* The shortest slice of time; the diff doubles it until 16 cover the recording. */
#define SLICE_NS (10 * NS_PER_MS)

/* Two recordings are compared as the before and after of one host, wherever they were made. */
static int add_as_one_host(void *side, const struct summary *summary, struct error *err)
{
	struct summary unnamed = *summary;

	unnamed.host = "";
	return diff_add(side, &unnamed, err);
}

static int run(const struct invocation *call, struct error *err)
{
	const struct selection *selection = options_values(call->options, &selection_options);
	const struct diff_input inputs[DIFF_SIDES] = { { selection, SLICE_NS }, { selection, SLICE_NS } };
	const struct recording_plan plan = {
		.events = 1u << selection->event,
		.per_vcpu = selection_narrows(selection, SELECT_VCPUS),
		.quantum_ns = SLICE_NS,
		.config = *(struct recording_config *)options_values(call->options, &recording_options),
		.since = selection->since,
		.until = selection->until,
	};
	struct diff *diff = NULL;
	int ret = diff_new(&diff, inputs, false, options_values(call->options, &diff_options), err);

	for (int side = 0; side < DIFF_SIDES && ret >= 0; side++) {
		bool lacks_long_samples = false;

		diff_describe(diff, side, "%s", call->operands.items[side]);
		ret = recording_read(call->operands.items[side], &plan, add_as_one_host,
				     diff_side(diff, side), &lacks_long_samples, err);
		/* Without its long samples A only seems faster, which lets no regression pass. */
		if (side == DIFF_B && lacks_long_samples)
			diff_doubt(diff,
				   "B has long samples that are left out; --keep-long-exits keeps them");
	}
	if (ret >= 0)
		ret = diff_print(stdout, diff, options_values(call->options, &output_options), err);
	diff_free(diff);
	return ret;
}

const struct command agent_diff_command = {
	.name = "diff",
	.operands = "A B",
	.min_operands = 2,
	.max_operands = 2,
	.summary = "compare two recordings, reason by reason and like for like",
	.description =
		"A and B are trace.dat or perf.data files. Idle exits are left out unless --ev-name asks for "
		"them.\n\n"
		"  kvmstat-agent diff before.dat after.dat --fail-above 20%",
	.groups = { &selection_options, &recording_options, &diff_options, &output_options },
	.run = run,
};
