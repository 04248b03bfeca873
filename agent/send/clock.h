/*
 * clock.h: true wall time, kept as an offset from the boot clock, which nobody can step.
 *
 * The aggregator's clock is the truth.
 */
#pragma once

#include "agent/send/record.h"

#define BOOT_ID_BYTES 40

struct true_clock {
	int64_t offset_ns;
	bool learned; /* from an aggregator; until then the offset is the host's own */
	char boot_id[BOOT_ID_BYTES];
	uint64_t dated_back_to_ns; /* the start last given to a summary of an earlier boot, or 0 */
};

/* The host's wall clock less its boot clock. */
int64_t host_clock_offset_ns(void);

void true_clock_init(struct true_clock *clock);
/* How far the host's clock is ahead. */
int64_t true_clock_skew_ns(const struct true_clock *clock);
/* Until an aggregator has answered, follows the steps of the host's clock. */
void true_clock_follow_host(struct true_clock *clock, int64_t host_offset_ns);
/* The aggregator's clock read `wall_ns` at some moment between two readings of the boot clock. */
void true_clock_learn(struct true_clock *clock, uint64_t sent_ns, uint64_t wall_ns, uint64_t received_ns);

/* The wall time on the grid of `length_ns` that is nearest to a start on this boot's clock. */
uint64_t true_clock_start_ns(const struct true_clock *clock, uint64_t boot_start_ns, uint64_t length_ns);
/* The same for a record of any boot. Those of earlier boots must come newest first. */
uint64_t true_clock_date(struct true_clock *clock, const struct spool_record *record, int64_t skew_ns);
