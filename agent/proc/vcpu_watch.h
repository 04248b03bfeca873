/* vcpu_watch.h: follows one vCPU thread in /proc: whether it lives, and where its time goes. */
#pragma once

#include "common/model/summary.h"

/* How much of one of the kernel's counters has been added to summaries. */
struct meter {
	int64_t booked_ns;
};

struct vcpu_watch {
	uint32_t pid, tid;
	int fd; /* its schedstat, which dies with the thread even if the id is used again; -1 after that */
	uint64_t since_ns, read_ns; /* its time has been counted between these */
	uint64_t opened_ns;	    /* the counters in /proc tell nothing about the time before this */
	uint64_t gone_ns;	    /* when it was found to have left /proc, or 0 */
	/* An engine has seen the thread, and so will set `ended_ns` once it has measured up to its end. */
	bool is_followed;
	uint64_t ended_ns;
	bool is_over; /* it has ended, and all its time is counted */
	uint64_t run_ns, guest_ns;
	struct meter runq, host_cpu;
};

/* The thread's time counts from `since_ns`, which may be in the past. The thread may be gone already. */
void vcpu_watch_start(struct vcpu_watch *watch, uint32_t pid, uint32_t tid, uint64_t since_ns);
void vcpu_watch_close(struct vcpu_watch *watch);
bool vcpu_watch_is_alive(const struct vcpu_watch *watch);

/*
 * Adds the thread's times since the last reading to `times`, all but present_ns. `now_ns` is as far as the
 * engine has measured, which may be long ago. Returns the time up to which the thread was there.
 */
uint64_t vcpu_watch_read(struct vcpu_watch *watch, uint64_t now_ns, struct measure_sums *times);

/* What the counter, now at `total_ns`, has gained: at most `limit_ns`, with the rest kept for later. */
uint64_t meter_take(struct meter *meter, int64_t total_ns, uint64_t limit_ns);
