/*
 * courier.h: moves summaries from the spool over the link: which goes next, and what each reply means.
 *
 * It belongs to one thread, and waits only in courier_wait.
 */
#pragma once

#include "agent/send/link.h"

/* A record from spool_record_pack on its way to the courier. */
struct parcel {
	uint8_t *data; /* from malloc */
	size_t size_bytes;
	uint64_t start_ns, length_ns;
	bool is_last;
};

struct courier;

/* Borrows `settings`. */
int courier_new(struct courier **out, const struct send_settings *settings, enum sender_mode mode,
		struct error *err);
void courier_free(struct courier *courier);

/* Takes over the parcel's data. */
void courier_take(struct courier *courier, const struct parcel *parcel);
/* Counts summaries that were given up before they reached the courier. */
void courier_count_dropped(struct courier *courier, uint64_t count);
/* Does all that is due. Only a replay fails, and then for good. */
int courier_work(struct courier *courier, struct error *err);
/* Sleeps until there may be work, `wake_fd` is readable, or CLOCK_BOOTTIME reaches `until_ns`. */
void courier_wait(struct courier *courier, int wake_fd, uint64_t until_ns);

/* Sends no more backlog. Returns whether anything may still be acknowledged soon. */
bool courier_wind_down(struct courier *courier);
enum last_run courier_last_run(const struct courier *courier);
/* The disk or memory that unacknowledged summaries take. */
uint64_t courier_held_bytes(const struct courier *courier);
const struct true_clock *courier_clock(const struct courier *courier);
