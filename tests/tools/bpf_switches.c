/*
 * bpf_switches CPU: the CPU time of a context switch with one wake-up, between two threads that pass a byte
 * back and forth on that CPU. Each line of input names a setting, and gets one figure in nanoseconds:
 *
 *   bare    with no program of ours, for measuring the baseline or another tool
 *   floor   with programs that do nothing, on the same two tracepoints
 *   others  with the scheduler's programs attached
 *   vcpus   the same, while both threads pose as vCPUs in the middle of an exit
 */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/engines/bpf/capacity.h"
#include "agent/engines/bpf/pool.h"
#include "common/base/times.h"
#include "tests/tools/bpf_rig.h"

#define BURSTS 25
#define TRIPS_PER_BURST 200
#define VMX_IO 30

enum errand { ERRAND_NONE, ERRAND_EXIT };

static struct loader *loader;
static int there[2], back[2], empty_program_fd;

static void run_errand(char errand)
{
	if (errand == ERRAND_EXIT)
		FIRE(loader_program_fd(loader, PROGRAM_EXIT_X86_GIVEN), VMX_IO, 0, ISA_VMX);
}

static void *echo(void *unused)
{
	for (char errand; read(there[0], &errand, 1) == 1 && (run_errand(errand), true);)
		if (write(back[1], &errand, 1) != 1)
			break;
	err(1, "cannot pass the byte");
}

/* Both threads run the errand. */
static void trip(char errand)
{
	if (write(there[1], &errand, 1) != 1 || read(back[0], &errand, 1) != 1)
		err(1, "cannot pass the byte");
	run_errand(errand);
}

static int compare(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* The lower quartile of many bursts, which other work on the machine disturbs least. */
static double switch_ns(void)
{
	uint64_t bursts_ns[BURSTS];

	for (int burst = 0; burst < BURSTS; burst++) {
		uint64_t start_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);

		for (int i = 0; i < TRIPS_PER_BURST; i++)
			trip(ERRAND_NONE);
		bursts_ns[burst] = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns;
	}
	qsort(bursts_ns, BURSTS, sizeof(*bursts_ns), compare);
	uint64_t quartile_ns = bursts_ns[BURSTS / 4];

	return quartile_ns / (2.0 * TRIPS_PER_BURST);
}

static int attach(const char *tracepoint, int program_fd)
{
	int link = bpf_raw_tracepoint_open(tracepoint, program_fd);

	if (link < 0)
		err(1, "cannot attach to the scheduler");
	return link;
}

static double hooked_switch_ns(const char *setting)
{
	bool is_floor = !strcmp(setting, "floor\n");
	int waking = is_floor ? attach("sched_waking", empty_program_fd)
			      : attach(NULL, loader_program_fd(loader, PROGRAM_WAKING));
	int switching = is_floor ? attach("sched_switch", empty_program_fd)
				 : attach(NULL, loader_program_fd(loader, PROGRAM_SWITCH));

	trip(strcmp(setting, "vcpus\n") ? ERRAND_NONE : ERRAND_EXIT);
	double time_ns = switch_ns();

	close(switching);
	close(waking);
	return time_ns;
}

/* With fresh threads, as one that has been a vCPU stays one. */
static void *measure(void *setting)
{
	pthread_t other;

	if (pthread_create(&other, NULL, echo, NULL))
		errx(1, "cannot start a thread");
	switch_ns();
	printf("%.1f\n", strcmp(setting, "bare\n") ? hooked_switch_ns(setting) : switch_ns());
	fflush(stdout);
	pthread_cancel(other);
	pthread_join(other, NULL);
	return NULL;
}

int main(int argc, char **argv)
{
	struct settings settings = offsets_of_this_kernel();
	const struct capacity capacity = capacity_for(CAPACITY_LEAST_VCPUS, false);
	cpu_set_t one = { 0 };
	struct error error;
	struct pool *pool;
	pthread_t thread;

	if (argc != 2)
		errx(2, "usage: bpf_switches CPU");
	settings.events = 1u << EVENT_VMEXIT | 1u << EVENT_WAKEUP;
	settings.splits = true;
	if (loader_new(&loader, &settings, &capacity, (1u << PROGRAM_COUNT) - 1, &error) < 0 ||
	    pool_new(&pool, loader, &error) < 0 || loader_attach(loader, PROGRAM_THREAD_EXIT, &error) < 0)
		errx(1, "%s", error.message);
	empty_program_fd = load_program((struct bpf_insn[]){ { BPF_ALU64 | BPF_MOV | BPF_K }, RETURN }, 2);
	CPU_SET(strtoul(argv[1], NULL, 10), &one);
	if (sched_setaffinity(0, sizeof(one), &one) < 0 || pipe(there) < 0 || pipe(back) < 0)
		err(1, "cannot set up");
	for (char line[16]; fgets(line, sizeof(line), stdin);)
		if (pthread_create(&thread, NULL, measure, line) || pthread_join(thread, NULL))
			errx(1, "cannot start a thread");
	pool_free(pool);
	loader_free(loader);
	return 0;
}
