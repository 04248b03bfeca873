/*
 * delivery.h: moves summaries from the spool over the link: which goes next, and what each reply means.
 *
 * A struct delivery owns the spool and the link. It belongs to one thread, and waits only in delivery_wait.
 */
#pragma once

#include "agent/send/link.h"

/* A summary as spool_record_pack has packed it, on its way from the measuring thread to the spool. */
struct packed_summary {
	uint8_t *data; /* from malloc */
	size_t size_bytes;
	uint64_t start_ns, quantum_ns;
	bool is_last;
};

struct delivery;

/* Borrows `settings`. */
int delivery_new(struct delivery **out, const struct send_settings *settings, enum sender_mode mode,
		 struct error *err);
void delivery_free(struct delivery *delivery);

/* Adds the summary to the spool, which takes over `summary->data`. */
void delivery_take(struct delivery *delivery, const struct packed_summary *summary);
/* Counts summaries that the caller had to drop instead of passing them to delivery_take. */
void delivery_count_dropped(struct delivery *delivery, uint64_t count);
/* Does all that is due. Only a replay fails, and then for good. */
int delivery_work(struct delivery *delivery, struct error *err);
/* Sleeps until there may be work, `wake_fd` is readable, or CLOCK_BOOTTIME reaches `until_ns`. */
void delivery_wait(struct delivery *delivery, int wake_fd, uint64_t until_ns);

/*
 * Sends no more backlog, unless the host is ephemeral, since no later run would. Returns whether anything may
 * still be acknowledged soon.
 */
bool delivery_wind_down(struct delivery *delivery);
enum last_run delivery_last_run(const struct delivery *delivery);
/* The disk or memory that unacknowledged summaries take. */
uint64_t delivery_held_bytes(const struct delivery *delivery);
const struct true_clock *delivery_clock(const struct delivery *delivery);
