/* engine.c: the engine that pairs and counts exits inside the kernel. */
#include "agent/engines/engine.h"

#include <poll.h>
#include <stdlib.h>

#include "agent/engines/bpf/offsets.h"
#include "agent/engines/bpf/pool.h"
#include "agent/proc/files.h"
#include "agent/proc/host.h"
#include "agent/trace/formats.h"
#include "common/base/times.h"

#if defined(__x86_64__)
#define HOST_IS_X86 true
#define HOST_IS_ARM64 false
#elif defined(__aarch64__)
#define HOST_IS_X86 false
#define HOST_IS_ARM64 true
#else
#define HOST_IS_X86 false
#define HOST_IS_ARM64 false
#endif

#define BIT(number) (1u << (number))

struct bpf_state {
	struct engine engine;
	struct loader *loader;
	struct pool *pool;
	struct trace_formats *formats; /* or NULL */
};

/* Every attached tracepoint costs the guests, so each kind of event names just those that it needs. */
static unsigned choose_programs(const struct engine_config *config)
{
	const unsigned exit = HOST_IS_X86 ? BIT(PROGRAM_EXIT_X86_GIVEN) | BIT(PROGRAM_EXIT_X86_READ)
					  : BIT(PROGRAM_EXIT_ARM64);
	const unsigned pair = exit | BIT(PROGRAM_ENTRY);
	const unsigned needs[EVENT_KIND_COUNT] = {
		[EVENT_VMEXIT] = pair,
		[EVENT_IOPORT] = HOST_IS_X86 ? pair | BIT(PROGRAM_IOPORT) : 0,
		[EVENT_MMIO] = pair | BIT(PROGRAM_MMIO) | (HOST_IS_X86 ? BIT(PROGRAM_FAST_MMIO) : 0),
		[EVENT_MSR] = HOST_IS_X86 ? pair | BIT(PROGRAM_MSR) : 0,
		/* On x86 the FPU is loaded before any entry, and only kvm_exit tells a vCPU's number. */
		[EVENT_USERSPACE] = BIT(PROGRAM_USERSPACE_EXIT) |
				    BIT(HOST_IS_X86 ? PROGRAM_FPU : PROGRAM_ENTRY) |
				    (HOST_IS_X86 && config->per_vcpu ? exit : 0),
	};
	unsigned programs = BIT(PROGRAM_THREAD_EXIT) | BIT(PROGRAM_THREAD_EXEC);

	for (int kind = 0; kind < EVENT_KIND_COUNT; kind++)
		if (config->events & BIT(kind))
			programs |= needs[kind];
	return programs;
}

/*
 * Version numbers do not tell which form kvm_exit has, as distributions backport it. The kernel does: it
 * refuses a program that reads a third argument where there are two.
 */
static int attach_x86_exit(struct loader *loader, const struct error *no_offsets, struct error *err)
{
	int ret = loader_attach(loader, PROGRAM_EXIT_X86_GIVEN, err);

	if (ret != -EINVAL)
		return ret;
	if (no_offsets->message[0])
		return error_set(err, -EOPNOTSUPP, "%s", no_offsets->message);
	return loader_attach(loader, PROGRAM_EXIT_X86_READ, err);
}

static int start(struct bpf_state *state, const struct engine_config *config, struct error *err)
{
	struct settings settings = { .events = config->events, .entry_ends_userspace = HOST_IS_ARM64 };
	unsigned programs = choose_programs(config);
	struct error no_offsets = { 0 };

	offsets_find(&settings, "/sys", &no_offsets);
	int ret = loader_new(&state->loader, &settings, programs, err);

	if (ret == 0)
		ret = pool_new(&state->pool, state->loader, err);
	for (enum hook program = 0; ret == 0 && program < PROGRAM_COUNT; program++) {
		if (!(programs & BIT(program)) || program == PROGRAM_EXIT_X86_READ)
			continue;
		ret = program == PROGRAM_EXIT_X86_GIVEN ? attach_x86_exit(state->loader, &no_offsets, err)
							: loader_attach(state->loader, program, err);
	}
	return ret;
}

static const struct reason_names *find_names(struct bpf_state *state)
{
	struct error unreadable;

	if (trace_formats_load(&state->formats, "/sys/kernel/tracing", &unreadable) < 0)
		return NULL;
	return trace_formats_names(state->formats);
}

static void bpf_close(struct engine *engine)
{
	struct bpf_state *state = CONTAINER_OF(engine, struct bpf_state, engine);

	pool_free(state->pool);
	loader_free(state->loader);
	trace_formats_free(state->formats);
	free(state);
}

static int bpf_open(struct engine **out, const struct engine_config *config, struct error *err)
{
	if (!HOST_IS_X86 && !HOST_IS_ARM64)
		return error_set(err, -EOPNOTSUPP, "the BPF engine knows the exits of x86-64 and arm64 only");
	if (!host_has_kvm())
		return error_set(err, -EAGAIN, "the kvm module is not loaded; load kvm_intel or kvm_amd");
	struct bpf_state *state = xcalloc(1, sizeof(*state));

	state->engine = (struct engine){ .ops = &bpf_engine,
					 .names = find_names(state),
					 .isa = HOST_IS_ARM64 ? ISA_ARM64 : ISA_NONE };
	int ret = start(state, config, err);

	if (ret < 0) {
		bpf_close(&state->engine);
		return ret;
	}
	*out = &state->engine;
	return 0;
}

/*
 * Waits while the programs fill the open bank, and sets `*end_ns` to when it ended. That is early if the pool
 * is crowded or `stop_fd` is readable, and late if the agent was held up. Returns 1 if `stop_fd` is readable.
 */
static int fill_bank(struct pool *pool, struct window *win, uint64_t until_ns, int stop_fd, uint64_t *end_ns,
		     struct error *err)
{
	struct pollfd fds[] = { { pool_fd(pool), POLLIN }, { stop_fd, POLLIN } };

	*end_ns = pool_end_bank_at(pool, until_ns);
	pool_meet_threads(pool, win);
	for (uint64_t now_ns; (now_ns = clock_ns(CLOCK_MONOTONIC)) < *end_ns;) {
		if (fds[1].revents || pool_is_crowded(pool)) {
			now_ns = pool_end_bank_at(pool, now_ns);
			*end_ns = MIN(*end_ns, now_ns);
			break;
		}
		if (poll_until(fds, ARRAY_SIZE(fds), *end_ns) < 0 && errno != EINTR)
			return error_set(err, -errno, "cannot wait for the end of the quantum: %m");
		pool_meet_threads(pool, win);
	}
	return fds[1].revents != 0;
}

static int bpf_measure(struct engine *engine, struct window *win, uint64_t until_ns, int stop_fd,
		       uint64_t *reached_ns, struct error *err)
{
	struct pool *pool = CONTAINER_OF(engine, struct bpf_state, engine)->pool;
	int stop;

	do {
		stop = fill_bank(pool, win, until_ns, stop_fd, reached_ns, err);
		int ret = stop < 0 ? stop : pool_drain(pool, win, err);

		if (ret < 0)
			return ret;
	} while (!stop && *reached_ns < until_ns);
	if (engine->isa == ISA_NONE)
		engine->isa = pool_isa(pool);
	return 0;
}

const struct engine_ops bpf_engine = { "bpf", bpf_open, bpf_close, bpf_measure };
