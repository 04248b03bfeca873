/* engine.c: the engine that pairs and counts exits inside the kernel. */
#include "agent/engines/engine.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/sysinfo.h>

#include "agent/engines/bpf/capacity.h"
#include "agent/engines/bpf/kvm_counters.h"
#include "agent/engines/bpf/offsets.h"
#include "agent/engines/bpf/pool.h"
#include "agent/engines/poll_until.h"
#include "agent/proc/host.h"
#include "agent/trace/formats.h"
#include "common/base/keymap.h"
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
	struct kvm_counters *counters; /* or NULL */
	uint64_t parts;		       /* the measures among them that it has */
	bool sees_stops;
	struct arena arena;
};

/* Every attached tracepoint costs the guests, so each kind of event names just those that it needs. */
static unsigned choose_programs(const struct engine_config *config, const struct settings *settings)
{
	const unsigned exit = HOST_IS_X86 ? BIT(PROGRAM_EXIT_X86_GIVEN) | BIT(PROGRAM_EXIT_X86_READ)
					  : BIT(PROGRAM_EXIT_ARM64);
	const unsigned trip = BIT(PROGRAM_USERSPACE_EXIT) | BIT(HOST_IS_X86 ? PROGRAM_FPU : PROGRAM_ENTRY);
	const unsigned pair = exit | BIT(PROGRAM_ENTRY) | (config->tuning.no_vmm_hooks ? 0 : trip);
	const unsigned ioport = HOST_IS_X86 ? BIT(PROGRAM_IOPORT) : 0,
		       msr = HOST_IS_X86 ? BIT(PROGRAM_MSR) : 0;
	const unsigned mmio = BIT(PROGRAM_MMIO) | (HOST_IS_X86 ? BIT(PROGRAM_FAST_MMIO) : 0);
	const unsigned needs[EVENT_KIND_COUNT] = {
		/* The class of an exit follows from its access. */
		[EVENT_VMEXIT] = pair | mmio | (settings->rcx_offset ? 0 : ioport | msr),
		[EVENT_IOPORT] = ioport ? pair | ioport : 0,
		[EVENT_MMIO] = pair | mmio,
		[EVENT_MSR] = msr ? pair | msr : 0,
		/* On x86 the FPU is loaded before any entry, and only kvm_exit tells a vCPU's number. */
		[EVENT_USERSPACE] = trip | (HOST_IS_X86 && config->per_vcpu ? exit : 0),
		[EVENT_WAKEUP] = pair,
	};
	unsigned programs = BIT(PROGRAM_THREAD_EXIT) | BIT(PROGRAM_THREAD_EXEC);

	for (int kind = 0; kind < EVENT_KIND_COUNT; kind++)
		if (config->events & BIT(kind))
			programs |= needs[kind];
	return programs | (settings->splits ? BIT(PROGRAM_WAKING) | BIT(PROGRAM_SWITCH) : 0);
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

static void unload(struct bpf_state *state)
{
	pool_free(state->pool);
	loader_free(state->loader);
	state->pool = NULL;
	state->loader = NULL;
}

/* Leaves nothing loaded if it fails. */
static int load(struct bpf_state *state, const struct engine_config *config, const struct settings *settings,
		const struct error *no_offsets, struct error *err)
{
	const struct capacity capacity =
		capacity_for(config->tuning.max_vcpus ?: capacity_usual_vcpus(get_nprocs_conf()),
			     settings->counts_accesses);
	unsigned programs = choose_programs(config, settings);
	int ret = loader_new(&state->loader, settings, &capacity, programs, err);

	if (ret == 0)
		ret = pool_new(&state->pool, state->loader, err);
	for (enum hook program = 0; ret == 0 && program < PROGRAM_COUNT; program++) {
		if (!(programs & BIT(program)) || program == PROGRAM_EXIT_X86_READ)
			continue;
		ret = program == PROGRAM_EXIT_X86_GIVEN ? attach_x86_exit(state->loader, no_offsets, err)
							: loader_attach(state->loader, program, err);
	}
	if (ret < 0)
		unload(state);
	state->engine.splits = settings->splits;
	state->sees_stops = settings->splits || (HOST_IS_X86 && programs & BIT(PROGRAM_USERSPACE_EXIT));
	state->parts = settings->splits ? MEASURES_OF_PARTS : 0;
	if (!(programs & BIT(PROGRAM_USERSPACE_EXIT)))
		state->parts &= ~MEASURE_BIT(MEASURE_VMM_TIME);
	if (!settings->queue.throttled_ns)
		state->parts &= ~MEASURE_BIT(MEASURE_THROTTLED_TIME);
	return ret;
}

static void add_gap(struct bpf_state *state, const char *text)
{
	strings_add(&state->engine.gaps, text, &state->arena);
}

static void find_gaps(struct bpf_state *state, const struct settings *settings)
{
	if (!settings->vcpu.waiter)
		add_gap(state,
			"no waits for pages in halts, and no halts but by their reason: that needs the "
			"BTF of KVM (CONFIG_DEBUG_INFO_BTF_MODULES)");
	if (!pool_names_stacks(state->pool))
		add_gap(state, "no stacks, and so no places of sleep: naming addresses needs Linux 5.13");
}

static int start(struct bpf_state *state, const struct engine_config *config,
		 const struct kernel_types *types, struct error *err)
{
	struct settings settings = {
		.events = config->events,
		.counts_accesses = config->events & ACCESS_KINDS,
		.entry_ends_userspace = HOST_IS_ARM64,
	};
	struct error no_offsets = { 0 };

	offsets_find(&settings, types, &no_offsets);
	if (config->tuning.no_scheduler_hooks)
		return load(state, config, &settings, &no_offsets, err);
	if (!offsets_allow_scheduler(&settings)) {
		add_gap(state, "no parts, wake-ups or waits: the scheduler's hooks need a kernel built with "
			       "CONFIG_DEBUG_INFO_BTF");
		return load(state, config, &settings, &no_offsets, err);
	}
	settings.splits = true;
	if (load(state, config, &settings, &no_offsets, err) == 0) {
		find_gaps(state, &settings);
		return 0;
	}
	/* Whatever this kernel dislikes in the scheduler's programs, the others can do without them. */
	add_gap(state, "no parts, wake-ups or waits: the kernel refuses the scheduler's hooks; "
		       "KVMSTAT_BPF_DEBUG=1 shows why");
	settings.splits = false;
	return load(state, config, &settings, &no_offsets, err);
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

	kvm_counters_free(state->counters);
	unload(state);
	trace_formats_free(state->formats);
	arena_release(&state->arena);
	free(state);
}

static int bpf_open(struct engine **out, const struct engine_config *config, struct error *err)
{
	if (!HOST_IS_X86 && !HOST_IS_ARM64)
		return error_set(err, -EOPNOTSUPP, "the BPF engine knows the exits of x86-64 and arm64 only");
	if (!host_has_kvm())
		return error_set(err, -EAGAIN, "the kvm module is not loaded; load kvm_intel or kvm_amd");
	struct bpf_state *state = xcalloc(1, sizeof(*state));
	struct kernel_types types;
	struct error no_counters;

	state->engine = (struct engine){ .ops = &bpf_engine,
					 .names = find_names(state),
					 .isa = HOST_IS_ARM64 ? ISA_ARM64 : ISA_NONE };
	kernel_types_load(&types, "/sys");
	int ret = start(state, config, &types, err);

	if (ret == 0 && kvm_counters_new(&state->counters, &types, &no_counters) < 0)
		add_gap(state, arena_printf(&state->arena, "no counters of KVM: %s", no_counters.message));
	kernel_types_release(&types);
	if (ret < 0) {
		bpf_close(&state->engine);
		return ret;
	}
	*out = &state->engine;
	return 0;
}

static void watch_vcpu(void *counters, const struct pool_vcpu *vcpu)
{
	kvm_counters_watch(counters, vcpu->pid, vcpu->tid, vcpu->address);
}

/* A vCPU's counters count from when it is first watched, so that is done early. */
static void meet_threads(struct bpf_state *state, struct window *win)
{
	pool_meet_threads(state->pool, win);
	pool_each_vcpu(state->pool, watch_vcpu, state->counters);
}

/*
 * Waits while the programs fill the open bank, and sets `*end_ns` to when it ended. That is early if the pool
 * is crowded or `stop_fd` is readable, and late if the agent was held up. Returns 1 if `stop_fd` is readable.
 */
static int fill_bank(struct bpf_state *state, struct window *win, uint64_t until_ns, int stop_fd,
		     uint64_t *end_ns, struct error *err)
{
	struct pool *pool = state->pool;
	struct pollfd fds[] = { { pool_fd(pool), POLLIN }, { stop_fd, POLLIN } };

	*end_ns = pool_end_bank_at(pool, until_ns);
	meet_threads(state, win);
	for (uint64_t now_ns; (now_ns = clock_ns(CLOCK_MONOTONIC)) < *end_ns;) {
		if (fds[1].revents || pool_is_crowded(pool)) {
			now_ns = pool_end_bank_at(pool, now_ns);
			*end_ns = MIN(*end_ns, now_ns);
			break;
		}
		if (poll_until(fds, ARRAY_SIZE(fds), *end_ns) < 0 && errno != EINTR)
			return error_set(err, -errno, "cannot wait for the end of the quantum: %m");
		meet_threads(state, win);
	}
	return fds[1].revents != 0;
}

struct counting {
	struct window *win;
	struct keymap pids;
	VECTOR(const struct window_thread *) threads; /* one of each process */
	struct arena arena;
};

static void list_vcpu(void *context, const struct pool_vcpu *vcpu)
{
	struct counting *counting = context;

	if (keymap_add(&counting->pids, &vcpu->pid, sizeof(vcpu->pid)) == counting->threads.count)
		*VECTOR_PUSH(&counting->threads) = vcpu->thread;
}

static void count_vm(void *context, uint32_t pid, const struct measure_sums *sums)
{
	struct counting *counting = context;
	uint32_t index = keymap_find(&counting->pids, &pid, sizeof(pid));
	struct measures measures = measures_of_sums(sums, &counting->arena);

	if (index != KEYMAP_NONE)
		window_add_measures(counting->win, counting->threads.items[index], &measures);
}

static void add_counters(struct bpf_state *state, struct window *win)
{
	struct counting counting = { win };

	pool_each_vcpu(state->pool, watch_vcpu, state->counters);
	pool_each_vcpu(state->pool, list_vcpu, &counting);
	kvm_counters_collect(state->counters, count_vm, &counting);
	keymap_release(&counting.pids);
	free(counting.threads.items);
	arena_release(&counting.arena);
}

static int bpf_measure(struct engine *engine, struct window *win, uint64_t until_ns, int stop_fd,
		       uint64_t *reached_ns, struct error *err)
{
	struct bpf_state *state = CONTAINER_OF(engine, struct bpf_state, engine);
	struct pool *pool = state->pool;
	int stop;

	window_set_parts(win, state->parts, state->sees_stops);
	do {
		stop = fill_bank(state, win, until_ns, stop_fd, reached_ns, err);
		int ret = stop < 0 ? stop : pool_drain(pool, win, err);

		if (ret < 0)
			return ret;
	} while (!stop && *reached_ns < until_ns);
	add_counters(state, win);
	if (engine->isa == ISA_NONE)
		engine->isa = pool_isa(pool);
	return 0;
}

const struct engine_ops bpf_engine = { "bpf", bpf_open, bpf_close, bpf_measure };
