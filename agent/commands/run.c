/* run.c: `kvmstat-agent run` measures this host and sends a summary for each quantum. */
#include <signal.h>
#include <unistd.h>

#include "agent/live/grid.h"
#include "agent/live/monitor.h"
#include "agent/send/sender.h"
#include "common/base/daemon.h"
#include "common/base/log.h"
#include "common/cli/command.h"
#include "common/report/selection.h"

struct run_config {
	unsigned events;
	bool per_vcpu;
	uint64_t quantum_ns;
};

struct agent {
	struct monitor *monitor;
	struct sender *sender;
	int signal_fd;
	bool stopping, warned_blind;
	uint64_t late_logged_ns;
};

static void list_events(struct strings *words, struct arena *arena)
{
	for (int kind = 0; kind < EVENT_KIND_COUNT; kind++)
		strings_add(words, event_names[kind], arena);
	strings_add(words, "all", arena);
}

static int parse_events(void *field, const char *text, struct arena *arena, struct error *err)
{
	struct strings words = { 0 }, names = { 0 };
	int ret = option_list(&words, text, arena, err);

	list_events(&names, arena);
	for (size_t i = 0; i < words.count && ret >= 0; i++) {
		ret = option_choose("event", words.items[i], &names, err);
		if (ret >= 0)
			*(unsigned *)field |= (size_t)ret + 1 == names.count ? EVENTS_ALL : 1u << ret;
	}
	return MIN(ret, 0);
}

static int parse_quantum(void *field, const char *text, struct arena *arena, struct error *err)
{
	int ret = option_duration(field, text, arena, err);

	if (ret >= 0 && *(uint64_t *)field < MONITOR_LEAST_QUANTUM_NS)
		return error_set(err, -EUSAGE, "%s is less than %s; write a number and a unit, as in 10s",
				 duration_exact(*(uint64_t *)field).text,
				 duration_exact(MONITOR_LEAST_QUANTUM_NS).text);
	return sender_option_quantum(field, text, arena, err);
}

static const struct option_group run_options = {
	"What to measure",
	(const struct option_def[]){
		{ "event", "LIST", parse_events, offsetof(struct run_config, events),
		  "the kinds of event to measure; each adds to the cost of an exit",
		  .preset = "vmexit,wakeup", .choices = list_events },
		{ "per-vcpu", NULL, option_flag, offsetof(struct run_config, per_vcpu),
		  "keep the vCPUs of a VM apart, which multiplies the data by their number" },
		{ "time-quantum", "DURATION", parse_quantum, offsetof(struct run_config, quantum_ns),
		  "the time that one summary covers; it must divide a minute or an hour", .preset = "10s" },
		{ 0 },
	},
	sizeof(struct run_config),
};

/* Measures until `end_ns`, or until a signal says to stop. */
static int measure_until(struct agent *agent, uint64_t end_ns, struct error *err)
{
	for (;;) {
		uint64_t step_ns = MIN(end_ns, clock_ns(CLOCK_MONOTONIC) + DAEMON_ALIVE_MS * NS_PER_MS);
		int ret = monitor_measure(agent->monitor, step_ns, agent->signal_fd, err);
		int signal = ret > 0 ? daemon_next_signal(agent->signal_fd) : 0;

		daemon_notify_alive();
		if (signal == SIGHUP)
			log_info("SIGHUP changes nothing: restart the agent to apply new settings");
		agent->stopping = signal && signal != SIGHUP;
		if (ret < 0 || agent->stopping || (ret == 0 && step_ns == end_ns))
			return MIN(ret, 0);
	}
}

/*
 * Measures the quantum that begins at `start_ns`, and sets `*length_ns` to the whole quanta that this took.
 * That is several if a BPF agent was held up, as the kernel keeps no times by which to sort its samples. The
 * agent then also finishes the quantum in which it woke, so that no sample counts outside its summary's time.
 */
static int measure_quanta(struct agent *agent, uint64_t start_ns, uint64_t quantum_ns, uint64_t *length_ns,
			  struct error *err)
{
	int ret = measure_until(agent, start_ns + quantum_ns, err);

	*length_ns = grid_covering_ns(monitor_reached_ns(agent->monitor) - start_ns, quantum_ns);
	if (*length_ns == quantum_ns || ret < 0 || agent->stopping)
		return ret;
	ret = measure_until(agent, start_ns + *length_ns, err);
	/*
	 * A starved agent may be late again. It must send at some point, so it stops here and the next
	 * summary starts late.
	 */
	if (ret == 0 && !agent->stopping)
		*length_ns = grid_passed_ns(monitor_reached_ns(agent->monitor) - start_ns, quantum_ns);
	else
		*length_ns = grid_covering_ns(monitor_reached_ns(agent->monitor) - start_ns, quantum_ns);
	return ret;
}

static int send_quantum(struct agent *agent, uint64_t quantum_ns, bool is_first, struct error *err)
{
	uint64_t begun_ns = monitor_begun_ns(agent->monitor), length_ns;
	uint64_t begun_boot_ns = begun_ns + (clock_ns(CLOCK_BOOTTIME) - clock_ns(CLOCK_MONOTONIC));
	int64_t elapsed_ns =
		grid_elapsed_ns(begun_boot_ns + sender_clock_offset_ns(agent->sender), quantum_ns, is_first);
	int measured = measure_quanta(agent, begun_ns - elapsed_ns, quantum_ns, &length_ns, err);
	/* Even after a failure: what was measured up to it is right. */
	struct summary *summary = monitor_summary(agent->monitor);
	int sent;

	summary->start_ns = begun_boot_ns - elapsed_ns;
	summary->length_ns = length_ns;
	if (length_ns > quantum_ns && log_is_due(&agent->late_logged_ns, NS_PER_MINUTE))
		log_warning("the agent was held up, so one summary covers %s; give it more CPU, or a longer "
			    "--time-quantum",
			    duration_exact(length_ns).text);
	sent = (agent->stopping ? sender_submit_last : sender_submit)(agent->sender, summary, err);
	if (monitor_is_blind(agent->monitor) && !agent->warned_blind) {
		log_warning(MONITOR_BLIND_TEXT);
		agent->warned_blind = true;
	}
	return sent < 0 ? sent : measured;
}

static int run(const struct invocation *call, struct error *err)
{
	const struct run_config *config = options_values(call->options, &run_options);
	const struct monitor_config what = { options_values(call->options, &monitor_engine_options),
					     config->events, config->per_vcpu };
	struct agent agent = { .signal_fd = daemon_catch_signals(err) };
	int ret;

	if (agent.signal_fd < 0)
		return agent.signal_fd;
	ret = sender_new(&agent.sender, options_values(call->options, &sender_options), SENDER_LIVE, err);
	if (ret < 0)
		goto out;
	sender_use_quantum(agent.sender, config->quantum_ns);
	ret = monitor_open(&agent.monitor, &what, err);
	if (ret < 0)
		goto out;
	log_info("ready");
	daemon_notify_ready();
	for (bool is_first = true; ret == 0 && !agent.stopping; is_first = false)
		ret = send_quantum(&agent, config->quantum_ns, is_first, err);
	daemon_notify_stopping();
out:
	monitor_close(agent.monitor);
	sender_free(agent.sender);
	close(agent.signal_fd);
	return ret;
}

const struct command agent_run_command = {
	.name = "run",
	.summary = "measure this host, and send a summary for each time quantum",
	.description =
		"Runs until SIGTERM or SIGINT, and then sends or spools the part of a quantum that it has. "
		"A host without exits sends its summaries too. It waits for the kvm module if that is "
		"not loaded. `kvmstat-agent check` tells whether all is in place.\n\n"
		"  kvmstat-agent run --aggregator agg.example.com --key-file prod.key",
	.groups = { &run_options, &monitor_engine_options, &sender_options },
	.default_config = AGENT_DEFAULT_CONFIG,
	.run = run,
};
