/* vcpu_watch.c: reads a vCPU thread's schedstat and stat, and books what they have gained. */
#include "agent/proc/vcpu_watch.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/proc/files.h"
#include "agent/proc/host.h"
#include "common/base/times.h"

#define STAT_GUEST_TIME 43
/*
 * Guest time moves in ticks, so host time can seem to go back. Later gains first make up for that, but only
 * for a step back of up to this much.
 */
#define MAX_ADVANCE_NS ((int64_t)(50 * NS_PER_MS))
#define SHORTEST_LIFE_NS (10 * NS_PER_MS)

uint64_t meter_take(struct meter *meter, int64_t total_ns, uint64_t limit_ns)
{
	int64_t due_ns = total_ns - meter->booked_ns;
	int64_t taken_ns = MIN(MAX(due_ns, 0), (int64_t)limit_ns);

	meter->booked_ns = MIN(meter->booked_ns + taken_ns, total_ns + MAX_ADVANCE_NS);
	return taken_ns;
}

static bool read_schedstat(int fd, uint64_t *run_ns, uint64_t *runq_ns)
{
	char text[80], *rest;
	ssize_t length = fd < 0 ? -1 : pread(fd, text, sizeof(text) - 1, 0);

	if (length <= 0)
		return false;
	text[length] = '\0';
	*run_ns = strtoull(text, &rest, 10);
	*runq_ns = strtoull(rest, NULL, 10);
	return true;
}

static bool read_counters(struct vcpu_watch *watch, int64_t *runq_ns, int64_t *host_cpu_ns)
{
	uint64_t run_ns, waited_ns, tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK);
	char stat[1024];

	if (!read_schedstat(watch->fd, &run_ns, &waited_ns))
		return false;
	/*
	 * `stat` costs several times as much as `schedstat`, and changes only once the thread has run a tick.
	 */
	if (run_ns - watch->run_ns >= tick_ns) {
		if (file_read(stat, sizeof(stat), "/proc/%u/task/%u/stat", watch->pid, watch->tid) <= 0)
			return false;
		watch->guest_ns = proc_stat_field(stat, STAT_GUEST_TIME) * tick_ns;
		watch->run_ns = run_ns;
	}
	*runq_ns = waited_ns;
	*host_cpu_ns = (int64_t)(watch->run_ns - watch->guest_ns);
	return true;
}

void vcpu_watch_start(struct vcpu_watch *watch, uint32_t pid, uint32_t tid, uint64_t since_ns)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%u/task/%u/schedstat", pid, tid);
	*watch = (struct vcpu_watch){
		.pid = pid,
		.tid = tid,
		.fd = open(path, O_RDONLY | O_CLOEXEC),
		.since_ns = since_ns,
		.read_ns = since_ns,
		.opened_ns = clock_ns(CLOCK_MONOTONIC),
	};
	if (!read_counters(watch, &watch->runq.booked_ns, &watch->host_cpu.booked_ns))
		vcpu_watch_close(watch);
}

void vcpu_watch_close(struct vcpu_watch *watch)
{
	if (watch->fd >= 0)
		close(watch->fd);
	watch->fd = -1;
	watch->gone_ns = watch->gone_ns ?: clock_ns(CLOCK_MONOTONIC);
}

bool vcpu_watch_is_alive(const struct vcpu_watch *watch)
{
	uint64_t run_ns, runq_ns;

	return read_schedstat(watch->fd, &run_ns, &runq_ns);
}

static uint64_t span_between(uint64_t from_ns, uint64_t until_ns)
{
	return until_ns > from_ns ? until_ns - from_ns : 0;
}

static void add_counters(struct vcpu_watch *watch, uint64_t until_ns, struct measure_sums *times)
{
	uint64_t span_ns = span_between(MAX(watch->read_ns, watch->opened_ns), until_ns), in_host_ns;
	int64_t runq_ns, host_cpu_ns;

	if (!read_counters(watch, &runq_ns, &host_cpu_ns)) {
		vcpu_watch_close(watch);
		return;
	}
	/* The kernel counts a wait only when it ends, so one reading can bring more than its span. */
	in_host_ns = meter_take(&watch->host_cpu, host_cpu_ns, span_ns);
	measure_sums_add(times, MEASURE_HOST_CPU_NS, in_host_ns);
	measure_sums_add(times, MEASURE_RUNQ_NS, meter_take(&watch->runq, runq_ns, span_ns - in_host_ns));
	measure_sums_add(times, MEASURE_WATCHED_NS, span_ns);
}

uint64_t vcpu_watch_read(struct vcpu_watch *watch, uint64_t now_ns, struct measure_sums *times)
{
	uint64_t until_ns = watch->ended_ns ? MIN(now_ns, watch->ended_ns) : now_ns;
	uint64_t span_ns = span_between(watch->read_ns, until_ns);

	add_counters(watch, until_ns, times);
	if (watch->ended_ns) {
		watch->is_over = now_ns >= watch->ended_ns;
	} else if (watch->gone_ns && (!watch->is_followed || now_ns >= watch->gone_ns)) {
		/* Nothing says when it ended: take halfway, but no longer than it was known to have lived. */
		span_ns = MIN(span_ns / 2, MAX(watch->read_ns - watch->since_ns, SHORTEST_LIFE_NS));
		watch->is_over = true;
	}
	if (watch->is_over)
		vcpu_watch_close(watch);
	measure_sums_add(times, MEASURE_VCPU_NS, span_ns);
	watch->read_ns += span_ns;
	return watch->read_ns;
}
