/* retention.h: how long each level is kept, and what goes first when the disk cap is reached. */
#pragma once

#include "aggregator/store/backend.h"

struct retention {
	uint64_t detail_ns, minutes_ns, hours_ns, groups_ns;
	uint64_t cap_bytes; /* 0 for none */
	/* When the log last told of the cap. */
	uint64_t said_ns;
};

/* Fails with -EUSAGE if a level would go before a finer one. */
int retention_check(const struct retention *retention, struct error *err);
/* One short step of dropping what is too old or too much. Returns 1 if it did anything, and else 0. */
int retention_step(struct retention *retention, struct store *store, uint64_t now_ns, struct error *err);
