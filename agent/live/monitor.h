/* monitor.h: measures this host, a summary at a time. `run`, `report` and `top` all sit on it. */
#pragma once

#include "agent/core/window.h"
#include "agent/live/choice.h"
#include "common/base/times.h"

/* Shorter quanta would mostly measure the closing of quanta, and flood a store. */
#define MONITOR_LEAST_QUANTUM_NS (10 * NS_PER_MS)

struct monitor_config {
	const struct monitor_choice *choice;
	unsigned events; /* a bit for each kind to measure */
	bool per_vcpu;
	/* Optional: hears of single slow samples, which takes the tracefs engine. */
	struct slow_watch *slow;
};

struct monitor;

/*
 * Starts measuring: every sample from here on is in some summary, so start a command after it. Logs which
 * engine it took, and why. It succeeds without the kvm module, and measures whenever that is loaded.
 */
int monitor_open(struct monitor **out, const struct monitor_config *config, struct error *err);
void monitor_close(struct monitor *monitor);

#define MONITOR_FOREVER UINT64_MAX

/*
 * Measures until `until_ns` on CLOCK_MONOTONIC, or until `stop_fd` is readable (-1 for none; an epoll
 * descriptor serves for several). Returns 1 once it has all that ended before the descriptor was readable,
 * and 0 if `until_ns` comes first. Samples pile up over calls until monitor_summary takes them, and none
 * is missed while the caller briefly does something else.
 */
int monitor_measure(struct monitor *monitor, uint64_t until_ns, int stop_fd, struct error *err);

/*
 * All that was measured since the last call, with VMs that came and went meanwhile. It has this machine's
 * name and labels, starts on the wall clock where the one before ended, and lasts until the next call.
 */
struct summary *monitor_summary(struct monitor *monitor);

/* Where the next summary starts, on CLOCK_MONOTONIC. */
uint64_t monitor_begun_ns(const struct monitor *monitor);
/* How far it has measured. A BPF agent that was held up is past the time that was asked for. */
uint64_t monitor_reached_ns(const struct monitor *monitor);

/* Why there is no sample so far, and what to do about it, in a sentence; NULL if there was one. */
const char *monitor_why_empty(struct monitor *monitor);

/* Whether guests have run for a while and kvm_exit never fired. */
bool monitor_is_blind(const struct monitor *monitor);
#define MONITOR_BLIND_TEXT                                                                      \
	"VMs run, but kvm_exit never fires: like PVM, this KVM back end does not trace exits. " \
	"--event userspace still measures their time in the VMM."
