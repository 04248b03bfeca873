/* replay.c: `kvmstat-agent replay` sends a recording to an aggregator, as its host would have. */
#include <inttypes.h>

#include "agent/recording/recording.h"
#include "agent/send/sender.h"
#include "common/base/log.h"
#include "common/cli/command.h"

/* Eleven days of seconds. A longer span is more likely a damaged timestamp than a recording. */
#define MAX_QUANTA 1000000

struct replay_config {
	struct instant start;
	uint64_t quantum_ns;
	bool per_vcpu;
};

static const struct option_group replay_options = {
	"What to send",
	(const struct option_def[]){
		{ "start", "TIME", option_instant, offsetof(struct replay_config, start),
		  "the wall time of the first event; without it, that of the recording's own wall clock, or "
		  "else such that it ends now" },
		{ "time-quantum", "DURATION", sender_option_quantum,
		  offsetof(struct replay_config, quantum_ns),
		  "the time that one summary covers; it must divide a minute or an hour", .preset = "1s" },
		{ "per-vcpu", NULL, option_flag, offsetof(struct replay_config, per_vcpu),
		  "keep the vCPUs of a VM apart" },
		{ 0 },
	},
	sizeof(struct replay_config),
};

struct replay {
	struct sender *sender;
	uint64_t quantum_ns, run, sequence;
};

/*
 * A recording gives a quiet stretch as one long summary. This cuts it into quanta, as a live host would send
 * it.
 */
static int send_quanta(void *context, const struct summary *summary, struct error *err)
{
	struct replay *replay = context;
	struct summary part = *summary;
	int ret = 0;

	part.run = replay->run;
	part.start_ns = time_floor(summary->start_ns, replay->quantum_ns);
	part.length_ns = replay->quantum_ns;
	part.measured_ns = MIN(summary->measured_ns, replay->quantum_ns);
	for (; ret == 0 && part.start_ns < summary->start_ns + summary->length_ns;
	     part.start_ns += part.length_ns) {
		part.sequence = ++replay->sequence;
		ret = sender_submit(replay->sender, &part, err);
	}
	return ret;
}

static uint64_t choose_start_ns(const struct replay_config *config, const struct recording_overview *overview)
{
	uint64_t now_ns = clock_ns(CLOCK_REALTIME), start_ns;

	if (config->start.kind)
		return instant_resolve(config->start, now_ns, 0);
	if (overview->has_wall_clock || !overview->last_ns)
		return overview->first_ns + overview->wall_shift_ns;
	start_ns = time_floor(now_ns - (overview->last_ns - overview->first_ns), NS_PER_MS);
	log_info("the recording has no wall clock, so it ends now; to send it again without counting twice, "
		 "add --start %s",
		 time_rfc3339(start_ns).text);
	return start_ns;
}

/* Never 0, and below 2^63 so that any store can keep it. */
static uint64_t choose_run(uint64_t fingerprint, uint64_t start_ns, uint64_t quantum_ns)
{
	const uint64_t parts[] = { fingerprint, start_ns, quantum_ns };
	uint64_t run = 0;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		run = (run ^ parts[i]) * 0x9e3779b97f4a7c15;
		run ^= run >> 32;
	}
	return run >> 1 | 1;
}

static int send_recording(struct replay *replay, struct recording *rec, const struct invocation *call,
			  struct error *err)
{
	const struct replay_config *config = options_values(call->options, &replay_options);
	const struct recording_config *known = options_values(call->options, &recording_options);
	struct recording_plan plan = { EVENTS_ALL, config->per_vcpu, config->quantum_ns, *known };
	struct recording_overview overview;
	uint64_t start_ns;
	int ret = recording_get_overview(rec, &overview, err), drained;

	if (ret < 0)
		return ret;
	if ((overview.last_ns - overview.first_ns) / config->quantum_ns >= MAX_QUANTA)
		return error_set(
			err, -E2BIG,
			"the recording spans %s, which is over %d quanta; give a longer --time-quantum",
			duration_scaled((double)(overview.last_ns - overview.first_ns)).text, MAX_QUANTA);
	start_ns = choose_start_ns(config, &overview);
	plan.shift_ns = start_ns - overview.first_ns;
	replay->quantum_ns = config->quantum_ns;
	replay->run = choose_run(overview.fingerprint, start_ns, config->quantum_ns);
	ret = recording_summarize(rec, &plan, send_quanta, replay, err);
	for (size_t i = 0; i < recording_notes(rec)->count; i++)
		log_info("%s", recording_notes(rec)->items[i]);
	if (ret < 0 && ret != -EBADMSG)
		return ret;
	/* What could be read of a damaged file is sent too. */
	drained = sender_drain(replay->sender, err);
	if (drained == 0 && replay->sequence)
		log_info("sent %" PRIu64 " summaries of %s, from %s on", replay->sequence,
			 duration_exact(config->quantum_ns).text,
			 time_local(time_floor(start_ns, config->quantum_ns)).text);
	return drained < 0 ? drained : ret;
}

static int run(const struct invocation *call, struct error *err)
{
	struct replay replay = { 0 };
	struct recording *rec = NULL;
	int ret = recording_open(&rec, call->operands.items[0], err);

	if (ret == 0)
		ret = sender_new(&replay.sender, options_values(call->options, &sender_options),
				 SENDER_REPLAY, err);
	if (ret == 0)
		ret = send_recording(&replay, rec, call, err);
	sender_free(replay.sender);
	recording_close(rec);
	return ret;
}

const struct command agent_replay_command = {
	.name = "replay",
	.operands = "FILE",
	.min_operands = 1,
	.max_operands = 1,
	.summary = "send a recording to an aggregator",
	.description = "Sends every kind of event that a trace.dat or perf.data holds, as fast as the "
		       "aggregator takes it, and ends once all is acknowledged. The same recording with the "
		       "same start and quantum counts once, however often it is sent.\n\n"
		       "  kvmstat-agent replay trace.dat --aggregator agg.example.com --key-file lab.key "
		       "--host hv07",
	.groups = { &replay_options, &recording_options, &sender_options },
	.default_config = AGENT_DEFAULT_CONFIG,
	.run = run,
};
