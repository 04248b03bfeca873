/* monitor.c: keeps an engine open whenever the kvm module is there, and makes summaries of its samples. */
#include "agent/live/monitor.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "agent/core/pairer.h"
#include "agent/engines/poll_until.h"
#include "agent/engines/tracefs/instance.h"
#include "agent/labels/label_folder.h"
#include "agent/proc/host.h"
#include "agent/proc/proc_directory.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/base/times.h"
#include "common/model/subset.h"
#include "common/model/unpaired.h"

#define MODULE_POLL_NS (100 * NS_PER_MS)
/*
 * The times of a VM are lost when it ends, so /proc is read within a long summary too. In the first
 * one, which may be all that a short `report` has, that starts often and slows down.
 */
#define FIRST_READ_NS (100 * NS_PER_MS)
#define LONGEST_READ_NS (10 * NS_PER_S)

struct monitor {
	enum engine_choice choice;
	struct engine_config engine_config;
	/* A stopped engine stays until it is replaced, as the window may still need its reason names. */
	struct engine *engine;
	bool measuring;
	bool awaits_module;
	uint64_t unloaded_guest_ticks; /* host_guest_ticks() when the wait for the module began */
	struct proc_directory *directory;
	struct label_folder *labels; /* or NULL */
	struct reason_names names;
	struct window *window;
	struct slow_watch slow, *callers_slow;
	struct host_facts host;
	struct arena arena; /* of the last summary */

	uint64_t begun_ns, reached_ns, wall_offset_ns;
	uint64_t read_ns, read_gap_ns;
	uint64_t stop_ns; /* when the caller's descriptor was found readable, until that is reached; or 0 */

	uint64_t first_guest_ticks;
	struct unpaired_tally unpaired; /* of all VMs, selected or not */
	bool had_sample, saw_exits, guests_ran, blind;
};

static const char *lookup_name(const struct reason_names *names, enum event_kind event, enum isa isa,
			       uint64_t code)
{
	const struct engine *engine = CONTAINER_OF(names, struct monitor, names)->engine;

	return engine && engine->names ? engine->names->lookup(engine->names, event, isa, code) : NULL;
}

static void pass_on_slow(struct slow_watch *watch, const struct slow_exit *slow)
{
	struct monitor *monitor = CONTAINER_OF(watch, struct monitor, slow);
	struct slow_exit labelled = *slow;
	struct arena arena = { 0 };
	struct vm vm = *slow->vm;

	if (vm.pid == PID_UNSELECTED)
		return;
	if (monitor->labels)
		label_folder_label_vm(monitor->labels, &vm, &arena);
	labelled.vm = &vm;
	monitor->callers_slow->found(monitor->callers_slow, &labelled);
	arena_release(&arena);
}

/* VMs ran while no engine did. The number of events is unknown, but reports must show a loss. */
static void count_unseen_vms(struct monitor *monitor)
{
	window_count_losses(monitor->window, 1, 0);
}

/* Succeeds without an engine while the kvm module is missing. */
static int open_engine(struct monitor *monitor, struct error *err)
{
	struct engine *engine;
	int ret = choice_open_engine(&engine, monitor->choice, &monitor->engine_config, err);

	if (ret < 0)
		return ret == -EAGAIN ? 0 : ret;
	/*
	 * Look for unmeasured VMs before closing the old engine, which is slow. A VM that starts during that
	 * is measured by the new engine, and is no loss.
	 */
	if (monitor->awaits_module && (host_has_vms() || host_guest_ticks() > monitor->unloaded_guest_ticks))
		count_unseen_vms(monitor);
	monitor->awaits_module = false;
	if (monitor->engine)
		monitor->engine->ops->close(monitor->engine);
	monitor->engine = engine;
	monitor->measuring = true;
	for (size_t i = 0; i < engine->gaps.count; i++)
		log_info("on this host there are %s", engine->gaps.items[i]);
	if (monitor->engine_config.events == 1u << EVENT_WAKEUP && !engine->splits)
		return error_set(err, -EOPNOTSUPP,
				 "wake-ups need the bpf engine with its scheduler hooks; leave out --engine, "
				 "--slower-than and --no-scheduler-hooks, or see `kvmstat-agent check`");
	return 0;
}

static void await_module(struct monitor *monitor, const char *why)
{
	log_info("%s", why);
	monitor->awaits_module = true;
	monitor->unloaded_guest_ticks = host_guest_ticks();
}

static void start_clocks(struct monitor *monitor)
{
	struct vm_directory *directory = proc_directory_interface(monitor->directory);
	size_t count;

	monitor->first_guest_ticks = host_guest_ticks();
	monitor->begun_ns = monitor->reached_ns = monitor->read_ns = clock_ns(CLOCK_MONOTONIC);
	monitor->wall_offset_ns = clock_ns(CLOCK_REALTIME) - monitor->begun_ns;
	monitor->read_gap_ns = FIRST_READ_NS;
	/* The time that the engine took to start belongs to no summary. */
	proc_directory_read(monitor->directory, monitor->begun_ns);
	directory->census(directory, &count);
}

int monitor_open(struct monitor **out, const struct monitor_config *config, struct error *err)
{
	struct vm_directory *directory;
	struct monitor *monitor;
	int ret;

	monitor = xcalloc(1, sizeof(*monitor));
	host_describe(&monitor->host);
	monitor->choice = config->choice->engine;
	monitor->names.lookup = lookup_name;
	monitor->directory = proc_directory_new(&config->choice->pids);
	directory = proc_directory_interface(monitor->directory);
	monitor->engine_config =
		(struct engine_config){ config->events, config->per_vcpu, .tuning = config->choice->tuning };
	monitor->window = window_new(&(struct window_config){ config->events, config->per_vcpu, true,
							      directory, &monitor->names });
	if (config->slow) {
		monitor->callers_slow = config->slow;
		monitor->slow = *config->slow;
		monitor->slow.found = pass_on_slow;
		monitor->engine_config.slow = &monitor->slow;
	}
	instance_clear_abandoned();
	ret = host_check_clock(err);
	if (ret == 0 && config->choice->label_folder)
		ret = label_folder_new(&monitor->labels, config->choice->label_folder, err);
	if (monitor->labels)
		label_folder_await(monitor->labels);
	if (ret == 0)
		ret = open_engine(monitor, err);
	if (ret < 0) {
		monitor_close(monitor);
		return ret;
	}
	if (!monitor->measuring)
		await_module(monitor, "waiting for the kvm module");
	if (host_check_proc(err) < 0)
		log_warning("%s", err->message);
	start_clocks(monitor);
	*out = monitor;
	return 0;
}

void monitor_close(struct monitor *monitor)
{
	if (!monitor)
		return;
	if (monitor->engine)
		monitor->engine->ops->close(monitor->engine);
	label_folder_free(monitor->labels);
	window_free(monitor->window);
	proc_directory_free(monitor->directory);
	arena_release(&monitor->arena);
	free(monitor);
}

static bool is_readable_by(int fd, uint64_t until_ns)
{
	return poll_until(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, until_ns) > 0;
}

static int wait_for_module(struct monitor *monitor, uint64_t until_ns, int stop_fd, struct error *err)
{
	uint64_t now_ns;

	is_readable_by(stop_fd, MIN(until_ns, clock_ns(CLOCK_MONOTONIC) + MODULE_POLL_NS));
	now_ns = clock_ns(CLOCK_MONOTONIC);
	monitor->reached_ns = MAX(monitor->reached_ns, MIN(now_ns, until_ns));
	return host_has_kvm() ? open_engine(monitor, err) : 0;
}

static int run_engine(struct monitor *monitor, uint64_t until_ns, int stop_fd, struct error *err)
{
	struct engine *engine = monitor->engine;
	uint64_t reached_ns = 0;
	int ret = engine->ops->measure(engine, monitor->window, until_ns, stop_fd, &reached_ns, err);

	monitor->reached_ns = MAX(monitor->reached_ns, reached_ns);
	if (ret != -EAGAIN)
		return MIN(ret, 0);
	monitor->measuring = false;
	if (!host_has_kvm()) {
		await_module(monitor, "the kvm module was unloaded; waiting for it");
		return 0;
	}
	count_unseen_vms(monitor);
	log_warning("%s; starting anew", err->message);
	return 0;
}

static void read_proc(struct monitor *monitor)
{
	proc_directory_read(monitor->directory, monitor->reached_ns);
	monitor->read_ns = monitor->reached_ns;
}

static int measure_step(struct monitor *monitor, uint64_t until_ns, int stop_fd, struct error *err)
{
	uint64_t step_ns;

	if (monitor->reached_ns >= monitor->read_ns + monitor->read_gap_ns) {
		read_proc(monitor);
		monitor->read_gap_ns = MIN(monitor->read_gap_ns * 3 / 2, LONGEST_READ_NS);
	}
	step_ns = monitor->read_ns + monitor->read_gap_ns;
	/* Closing a summary reads /proc anyway, so a reading shortly before it is skipped. */
	if (step_ns + monitor->read_gap_ns / 4 >= until_ns)
		step_ns = until_ns;
	return (monitor->measuring ? run_engine : wait_for_module)(monitor, step_ns, stop_fd, err);
}

int monitor_measure(struct monitor *monitor, uint64_t until_ns, int stop_fd, struct error *err)
{
	do {
		int ret;

		/* The engine may be behind, so a stop only sets the time that it still has to reach. */
		if (!monitor->stop_ns && is_readable_by(stop_fd, 0))
			monitor->stop_ns = clock_ns(CLOCK_MONOTONIC);
		if (monitor->stop_ns)
			ret = measure_step(monitor, MIN(until_ns, monitor->stop_ns), -1, err);
		else
			ret = measure_step(monitor, until_ns, stop_fd, err);
		if (ret < 0)
			return ret;
		if (monitor->stop_ns && monitor->reached_ns >= monitor->stop_ns) {
			monitor->stop_ns = 0;
			return 1;
		}
	} while (monitor->reached_ns < until_ns);
	return 0;
}

static void drop_unselected(struct summary *summary, struct arena *arena)
{
	bool *keep = ARENA_NEW(arena, bool, summary->vm_count), keeps_all = true;

	for (size_t i = 0; i < summary->vm_count; i++) {
		keep[i] = summary->vms[i].pid != PID_UNSELECTED;
		keeps_all &= keep[i];
	}
	if (!keeps_all)
		*summary = summary_subset(summary, keep, NULL, arena);
}

static void describe_host(struct monitor *monitor, struct summary *summary)
{
	struct host_facts *host = &monitor->host;

	host_refresh(host);
	if (monitor->engine && monitor->engine->isa != ISA_NONE)
		host->isa = monitor->engine->isa;
	summary->host = text_to_utf8(&monitor->arena, host->name, strlen(host->name), sizeof(host->name));
	summary->host_group = "";
	summary->labels = host_labels(host, &monitor->arena);
	if (monitor->engine)
		labels_set(&summary->labels, "engine", monitor->engine->ops->name, &monitor->arena);
}

static bool measures_exits(const struct monitor *monitor)
{
	return monitor->engine_config.events & 1u << EVENT_VMEXIT;
}

/* A guest that had run by the end of one summary must have taken an exit by the end of the next. */
static void watch_for_blindness(struct monitor *monitor, const struct summary *summary)
{
	bool saw_exits = summary->unpaired || summary->lost_events;

	for (size_t i = 0; i < summary->reason_count; i++)
		saw_exits |= summary->reasons[i].event == EVENT_VMEXIT;
	monitor->saw_exits |= saw_exits;
	monitor->blind = monitor->guests_ran && !monitor->saw_exits;
	if (measures_exits(monitor) && !monitor->saw_exits)
		monitor->guests_ran = host_guest_ticks() > monitor->first_guest_ticks;
}

struct summary *monitor_summary(struct monitor *monitor)
{
	uint64_t length_ns = MAX(monitor->reached_ns - monitor->begun_ns, 1);
	struct summary *summary;

	arena_reset(&monitor->arena);
	read_proc(monitor);
	summary = window_close(monitor->window, monitor->begun_ns + monitor->wall_offset_ns, length_ns,
			       length_ns);
	monitor->begun_ns = monitor->reached_ns;
	monitor->read_gap_ns = LONGEST_READ_NS;
	watch_for_blindness(monitor, summary);
	unpaired_add(&monitor->unpaired, summary);
	if (!monitor->engine || !monitor->engine->splits)
		summary->events &= ~(1u << EVENT_WAKEUP);
	drop_unselected(summary, &monitor->arena);
	if (monitor->labels)
		label_folder_apply(monitor->labels, summary, monitor->reached_ns, &monitor->arena);
	describe_host(monitor, summary);
	monitor->had_sample |= summary->cell_count > 0;
	return summary;
}

uint64_t monitor_begun_ns(const struct monitor *monitor)
{
	return monitor->begun_ns;
}

uint64_t monitor_reached_ns(const struct monitor *monitor)
{
	return monitor->reached_ns;
}

bool monitor_is_blind(const struct monitor *monitor)
{
	return monitor->blind;
}

const char *monitor_why_empty(struct monitor *monitor)
{
	if (monitor->guests_ran && !monitor->saw_exits)
		return MONITOR_BLIND_TEXT;
	if (monitor->had_sample)
		return NULL;
	if (!monitor->engine)
		return "The kvm module is not loaded: run `modprobe kvm_intel` or `modprobe kvm_amd`.";
	if (unpaired_is_high(&monitor->unpaired))
		return "VMs took exits that could not be timed, and any of this kind are among those.";
	return "No VM took such an exit meanwhile. `kvmstat-agent check` lists the VMs, and tells whether "
	       "their exits are traced.";
}
