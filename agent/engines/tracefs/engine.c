/*
 * engine.c: measures by reading KVM's events from the ring buffers of a tracefs instance.
 *
 * It works in rounds: note the time, then merge and pair all that is older. No margin is needed for the
 * order within a thread, since a thread has finished writing one record before it stamps the next.
 */
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/core/pairer.h"
#include "agent/core/source.h"
#include "agent/engines/engine.h"
#include "agent/engines/poll_until.h"
#include "agent/engines/tracefs/instance.h"
#include "agent/trace/merge.h"
#include "common/base/descriptors.h"
#include "common/base/times.h"

/* The time between rounds while VMs run. A new VM must live that long to be named. */
#define ROUND_NS (100 * NS_PER_MS)
/* A round reads every CPU, so a large host takes them less often. */
#define ROUND_NS_PER_CPU (2 * NS_PER_MS)
/* Rounds come at most this many times as often, although old kernels end poll() at every event. */
#define MAX_ROUND_SPEEDUP 50
#define EAGER_ROUNDS 4
#define CHECK_NS (500 * NS_PER_MS)

struct cpu {
	struct page_supply supply;
	int fd;
	bool has_buffer; /* the kernel makes one when the CPU first comes online */
	size_t page_bytes;
	void *page;
};

struct tracefs {
	struct engine engine;
	struct trace_formats *formats;
	struct instance *instance;
	struct page_merge *merge;
	struct pairer *pairer;
	struct keymap task_names;
	struct cpu *cpus;
	unsigned cpu_count;
	struct pollfd *waits; /* the caller's descriptor, and one for each CPU */
	uint64_t round_ns, checked_ns;
	uint64_t watermark_ns; /* all before it has been read */
	uint64_t busy_ns;      /* when a round last found a VM at work */
	unsigned eager_rounds;
	uint64_t overruns; /* the lost events that were counted */
	bool saw_gap;	   /* since then */
};

static int next_page(struct page_supply *supply, const void **page, struct error *err)
{
	struct cpu *cpu = CONTAINER_OF(supply, struct cpu, supply);
	ssize_t length = read(cpu->fd, cpu->page, cpu->page_bytes);

	*page = cpu->page;
	cpu->has_buffer = length >= 0 || errno != ENODEV;
	if (length >= 0)
		return length;
	if (errno == EAGAIN || errno == ENODEV)
		return 0;
	return error_set(err, -errno, "cannot read a ring buffer of tracefs: %m");
}

/* Opens every CPU that can ever come online, so that none takes an exit unseen. */
static int open_cpus(struct tracefs *self, struct error *err)
{
	unsigned limit = instance_cpu_limit();
	size_t page_bytes = trace_formats_page_bytes(self->formats);

	descriptors_raise_limit();
	self->cpus = xcalloc(limit, sizeof(*self->cpus));
	self->waits = xcalloc(limit + 1, sizeof(*self->waits));
	for (unsigned number = 0; number < limit; number++) {
		int fd = instance_open_pipe(self->instance, number, err);
		struct cpu *cpu = &self->cpus[self->cpu_count];

		if (fd == -ENOENT)
			continue;
		if (fd < 0)
			return fd;
		*cpu = (struct cpu){
			{ .next = next_page, .cpu = number }, fd, false, page_bytes, xcalloc(1, page_bytes)
		};
		page_merge_add(self->merge, &cpu->supply);
		self->cpu_count++;
	}
	self->round_ns = MAX(ROUND_NS, self->cpu_count * ROUND_NS_PER_CPU);
	return self->cpu_count ? 0 : -ENOENT;
}

static void tracefs_close(struct engine *engine)
{
	struct tracefs *self = CONTAINER_OF(engine, struct tracefs, engine);

	page_merge_free(self->merge);
	pairer_free(self->pairer);
	for (unsigned i = 0; i < self->cpu_count; i++) {
		close(self->cpus[i].fd);
		free(self->cpus[i].page);
	}
	instance_free(self->instance);
	trace_formats_free(self->formats);
	keymap_release(&self->task_names);
	free(self->cpus);
	free(self->waits);
	free(self);
}

static int start(struct tracefs *self, const struct engine_config *config, struct error *err)
{
	/* Every switch of the host is too much to trace all the time, but not for a list of single exits. */
	unsigned kinds = config->slow ? config->events : config->events & EVENTS_OF_KVM;
	unsigned traced = tracepoint_kinds_for(kinds, true) | (config->slow ? 1u << EVENT_WAKEUP : 0);
	struct pairer_view view;
	const char *dir;
	int ret = instance_find_tracefs(&dir, err);

	if (ret == 0)
		ret = trace_formats_load(&self->formats, dir, err);
	if (ret < 0)
		return ret;
	if (!kinds)
		return error_set(
			err, -ENOTSUP,
			"only the BPF engine measures wake-ups; `kvmstat-agent check` says what it needs");
	if (!(trace_formats_kinds(self->formats) & (kinds == 1u << EVENT_WAKEUP ? traced : kinds)))
		return error_set(err, -ENOTSUP,
				 "this kernel has no tracepoints for that kind of event; "
				 "`kvmstat-agent check` lists the kinds that it has");
	self->engine.names = trace_formats_names(self->formats);
	self->engine.isa = trace_formats_isa(self->formats);
	self->merge = page_merge_new(self->formats);
	trace_formats_limit(self->formats, kinds | (traced & 1u << EVENT_WAKEUP), traced, &self->task_names);
	view = trace_formats_view(self->formats);
	view.has_thread_ends = true;
	self->pairer = pairer_new(config->slow);
	pairer_set_view(self->pairer, &view);
	ret = instance_new(&self->instance, err);
	if (ret == 0)
		ret = open_cpus(self, err);
	return ret < 0 ? ret : instance_start(self->instance, self->formats, traced, err);
}

static int tracefs_open(struct engine **out, const struct engine_config *config, struct error *err)
{
	struct tracefs *self = xcalloc(1, sizeof(*self));
	int ret = start(self, config, err);

	self->engine.ops = &tracefs_engine;
	if (ret < 0) {
		tracefs_close(&self->engine);
		return ret;
	}
	*out = &self->engine;
	return 0;
}

/* Notes gaps, and whether VMs are at work. Returns whether a thread ends among the events. */
static bool inspect(struct tracefs *self, struct event *events, int count)
{
	bool has_end = false;

	for (struct event *event = events; event < events + count; event++) {
		if (event->type == TRACE_THREAD_END)
			has_end = true;
		else if (event->type < TRACE_SWITCH)
			self->busy_ns = self->watermark_ns;
		/* A full page has no room to say how many events were lost, so count_overruns counts them. */
		if (event->type == TRACE_LOST) {
			event->lost_count = 0;
			self->saw_gap = true;
		}
	}
	return has_end;
}

static void end_threads(struct window *win, const struct event *events, int count)
{
	for (const struct event *event = events; event < events + count; event++)
		if (event->type == TRACE_THREAD_END)
			window_end_thread(win, &(struct thread_id){ event->tid, event->pid }, event->time_ns);
}

static void count_overruns(struct tracefs *self, struct window *win)
{
	uint64_t overruns = instance_overruns(self->instance);

	/* This gap's events may have been counted in the last quantum. One is counted here all the same. */
	window_count_losses(win, overruns > self->overruns ? overruns - self->overruns : 1, 0);
	self->overruns = MAX(self->overruns, overruns);
	self->saw_gap = false;
}

static int read_round(struct tracefs *self, struct window *win, uint64_t watermark_ns, struct error *err)
{
	struct event events[SOURCE_BATCH];
	int count;

	self->watermark_ns = MAX(self->watermark_ns, watermark_ns);
	while ((count = page_merge_read(self->merge, self->watermark_ns, events, SOURCE_BATCH, err)) > 0) {
		bool has_end = inspect(self, events, count);

		pairer_feed(self->pairer, win, events, count);
		/* After the pairer, which introduces a short-lived thread to the directory. */
		if (has_end)
			end_threads(win, events, count);
	}
	return count;
}

/*
 * On a quiet host the next event ends the wait, so even a VM of a few milliseconds gets its name. A VM is
 * looked up at its first sample, which takes several events, so the next few rounds are eager too.
 */
static bool should_wake_at_once(struct tracefs *self)
{
	if (self->watermark_ns - self->busy_ns > self->round_ns / 2)
		self->eager_rounds = EAGER_ROUNDS;
	else if (self->eager_rounds)
		self->eager_rounds--;
	return self->eager_rounds;
}

/* Returns whether `stop_fd` is readable. */
static bool wait_for_round(struct tracefs *self, uint64_t until_ns, int stop_fd)
{
	bool at_once = should_wake_at_once(self);
	uint64_t earliest_ns = self->watermark_ns + self->round_ns / MAX_ROUND_SPEEDUP;
	uint64_t latest_ns = self->watermark_ns + (at_once ? MAX(CHECK_NS, self->round_ns) : self->round_ns);

	instance_wake_at_once(self->instance, at_once);
	self->waits[0] = (struct pollfd){ .fd = stop_fd, .events = POLLIN };
	for (unsigned i = 0; i < self->cpu_count; i++)
		self->waits[i + 1] =
			(struct pollfd){ self->cpus[i].has_buffer ? self->cpus[i].fd : -1, POLLIN };
	/* Not epoll: which of a buffer's wait queues a reader joins depends on buffer_percent at the time. */
	poll_until(self->waits, self->cpu_count + 1, MIN(until_ns, latest_ns));
	if (clock_ns(CLOCK_MONOTONIC) < earliest_ns)
		poll_until(self->waits, 1, MIN(until_ns, earliest_ns));
	return self->waits[0].revents;
}

static int tracefs_measure(struct engine *engine, struct window *win, uint64_t until_ns, int stop_fd,
			   uint64_t *reached_ns, struct error *err)
{
	struct tracefs *self = CONTAINER_OF(engine, struct tracefs, engine);
	bool stopped;
	int ret;

	do {
		uint64_t now_ns;

		stopped = wait_for_round(self, until_ns, stop_fd);
		now_ns = clock_ns(CLOCK_MONOTONIC);
		ret = read_round(self, win, MIN(now_ns, until_ns), err);
		if (ret == 0 && now_ns - self->checked_ns >= CHECK_NS) {
			self->checked_ns = now_ns;
			ret = instance_check(self->instance, err);
		}
	} while (ret == 0 && !stopped && self->watermark_ns < until_ns);
	if (self->saw_gap)
		count_overruns(self, win);
	pairer_reach(self->pairer, win, self->watermark_ns);
	*reached_ns = self->watermark_ns;
	return ret;
}

const struct engine_ops tracefs_engine = { "tracefs", tracefs_open, tracefs_close, tracefs_measure };
