/*
 * mock_agent.c: the real sender, fed with made-up summaries, for tests of delivery that need no KVM.
 *
 * Summary N of a process has a VM called TAG-N with N samples in each cell, so that a report by VM shows
 * which arrived, and how often. Before it is submitted, "made TAG-N START_NS" goes to standard output,
 * with its start on the boot clock.
 */
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "agent/send/sender.h"
#include "common/base/daemon.h"
#include "common/base/times.h"
#include "common/cli/command.h"

#define DURATION_NS 1000

struct mock_config {
	const char *tag;
	uint64_t quantum_ns, count, cells, copies;
	bool replay, probe;
};

#define FIELD(name) offsetof(struct mock_config, name)
static const struct option_def defs[] = {
	{ "tag", "TEXT", option_text, FIELD(tag), "starts the names of the VMs", "vm" },
	{ "time-quantum", "T", sender_option_quantum, FIELD(quantum_ns), "between summaries", "100ms" },
	{ "count", "N", option_count, FIELD(count), "stop after this many, and not only at a signal" },
	{ "cells", "N", option_count, FIELD(cells), "in each summary", "1" },
	{ "copies", "N", option_count, FIELD(copies), "be this many agents, called TAG-0 and so on" },
	{ "replay", NULL, option_flag, FIELD(replay),
	  "send --count summaries at once, from ten minutes ago" },
	{ "probe", NULL, option_flag, FIELD(probe), "only print the skew" },
	{ 0 },
};
static const struct option_group mock_options = { "Mock", defs, sizeof(struct mock_config) };

static struct summary make_summary(const struct mock_config *config, uint64_t number, struct arena *arena)
{
	struct reason *reasons = ARENA_NEW(arena, struct reason, config->cells);
	struct cell *cells = ARENA_NEW(arena, struct cell, config->cells);
	struct vm vm = { .name = arena_printf(arena, "%s-%" PRIu64, config->tag, number), .id = "" };
	uint16_t bucket = bucket_of(DURATION_NS);

	for (uint32_t i = 0; i < config->cells; i++) {
		reasons[i] =
			(struct reason){ 1000 + i, arena_printf(arena, "r%u", i), EVENT_VMEXIT, ISA_VMX };
		cells[i] = (struct cell){
			{ (u128)number * DURATION_NS, number, DURATION_NS, DURATION_NS },
			{ arena_copy(arena, &bucket, sizeof(bucket)),
			  arena_copy(arena, &number, sizeof(number)), 1 },
			.reason = i,
			.vcpu = VCPU_NONE,
		};
	}
	return (struct summary){ .length_ns = config->quantum_ns,
				 .measured_ns = config->quantum_ns,
				 .events = 1 << EVENT_VMEXIT,
				 .reasons = reasons,
				 .reason_count = config->cells,
				 .vms = arena_copy(arena, &vm, sizeof(vm)),
				 .vm_count = 1,
				 .cells = cells,
				 .cell_count = config->cells };
}

static int replay(struct sender *sender, const struct mock_config *config, struct error *err)
{
	uint64_t start_ns = time_floor(clock_ns(CLOCK_REALTIME) - NS_PER_HOUR / 6, config->quantum_ns);
	struct arena arena = { 0 };
	int ret = 0;

	for (uint64_t number = 1; number <= config->count && ret >= 0; number++) {
		struct summary summary = make_summary(config, number, &arena);

		summary.run = 1;
		summary.sequence = number;
		summary.start_ns = start_ns + number * config->quantum_ns;
		ret = sender_submit(sender, &summary, err);
		arena_release(&arena);
	}
	return ret < 0 ? ret : sender_drain(sender, err);
}

/* Like the real agent, it ends each quantum on the grid that the first sender's clock gives. */
static int measure(struct sender **senders, size_t count, const struct mock_config *config, int signal_fd,
		   struct error *err)
{
	struct arena arena = { 0 };
	bool last = false;
	int ret = 0;

	for (uint64_t number = 1; !last && ret >= 0; number++) {
		uint64_t now_ns = clock_ns(CLOCK_BOOTTIME);
		uint64_t into_ns = (now_ns + sender_clock_offset_ns(senders[0])) % config->quantum_ns;
		uint64_t left_ns = config->quantum_ns - into_ns;
		struct summary summary = make_summary(config, number, &arena);

		last = poll(&(struct pollfd){ signal_fd, POLLIN }, 1, (int)(left_ns / NS_PER_MS + 1)) > 0 ||
		       number == config->count;
		summary.start_ns = now_ns - into_ns;
		printf("made %s %" PRIu64 "\n", summary.vms[0].name, summary.start_ns);
		fflush(stdout);
		for (size_t i = 0; i < count && ret >= 0; i++)
			ret = (last ? sender_submit_last : sender_submit)(senders[i], &summary, err);
		arena_release(&arena);
	}
	return ret;
}

static int start_sender(struct sender **sender, struct options *options, size_t index, struct error *err)
{
	const struct mock_config *config = options_values(options, &mock_options);
	int ret = 0;

	if (config->copies)
		ret = options_set(options, "host",
				  arena_printf(options_arena(options), "%s-%zu", config->tag, index), err);
	if (ret >= 0)
		ret = sender_new(sender, options_values(options, &sender_options),
				 config->replay ? SENDER_REPLAY : SENDER_LIVE, err);
	return ret;
}

static int probe(const struct options *options, struct error *err)
{
	int64_t skew_ns;
	int ret = sender_probe(options_values(options, &sender_options), &skew_ns, err);

	if (ret >= 0)
		printf("%" PRId64 "\n", skew_ns / (int64_t)NS_PER_S);
	return ret;
}

static int run(const struct invocation *call, struct error *err)
{
	const struct mock_config *config = options_values(call->options, &mock_options);
	size_t count = MAX(config->copies, 1);
	struct sender **senders = ARENA_NEW(options_arena(call->options), struct sender *, count);
	int signal_fd = config->replay || config->probe ? 0 : daemon_catch_signals(err), ret = signal_fd;
	struct rlimit limit;

	if (config->probe)
		return probe(call->options, err);
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
	for (size_t i = 0; i < count && ret >= 0; i++)
		ret = start_sender(&senders[i], call->options, i, err);
	if (ret >= 0)
		ret = config->replay ? replay(senders[0], config, err)
				     : measure(senders, count, config, signal_fd, err);
	for (size_t i = 0; i < count; i++)
		sender_free(senders[i]);
	return ret;
}

int main(int argc, char **argv)
{
	static const struct command command = { "run", .summary = "send made-up summaries", .description = "",
						.groups = { &mock_options, &sender_options }, .run = run };
	static const struct command *const commands[] = { &command };

	return program_run(&(struct program){ "mock_agent", "an agent without KVM", commands, 1 }, argc,
			   argv);
}
