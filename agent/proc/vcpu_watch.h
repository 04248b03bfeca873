/* vcpu_watch.h: follows one vCPU thread in /proc: whether it lives, and where its time goes. */
#pragma once

#include "common/model/summary.h"

/* A counter of the kernel's, and how much of it was passed on. */
struct meter {
	int64_t booked_ns;
};

struct vcpu_watch {
	uint32_t pid, tid;
	int fd; /* its schedstat, which dies with the thread even if the id is used again; -1 after that */
	uint64_t since_ns, read_ns; /* when it was first and last read */
	uint64_t run_ns, guest_ns;
	struct meter runq, host_cpu;
};

/* A thread that is gone already gives a watch that has ended. */
void vcpu_watch_start(struct vcpu_watch *watch, uint32_t pid, uint32_t tid, uint64_t now_ns);
void vcpu_watch_end(struct vcpu_watch *watch);
bool vcpu_watch_is_alive(const struct vcpu_watch *watch);

/*
 * Adds the thread's times since the last reading to `times`, all but present_ns, and ends the watch if the
 * thread has ended. Returns the time up to which it was there.
 */
uint64_t vcpu_watch_read(struct vcpu_watch *watch, uint64_t now_ns, struct measure_sums *times);

/* What the counter, now at `total_ns`, has gained: at most `limit_ns`, with the rest kept for later. */
uint64_t meter_take(struct meter *meter, int64_t total_ns, uint64_t limit_ns);
