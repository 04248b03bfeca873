/* status.h: how a store is doing, for /healthz, /metrics and alerts. */
#pragma once

#include "common/base/error.h"

struct store_status {
	uint64_t used_bytes, cap_bytes; /* both 0 if the disk is not ours to watch */
	uint64_t early_drops;		/* steps that dropped data before its age, to stay under the cap */
	/* At least so many pieces are damaged, and `verify --repair` has not accepted their loss. */
	uint64_t damaged_pieces;
	/* Why the last put, and the last step of rolling up and expiry, failed; or "". */
	struct error write_failure, upkeep_failure;
	/* How many of either have failed, ever, and the last that did: a success wipes out the two above. */
	uint64_t failures;
	struct error last_failure;
	bool last_failure_is_of_write;
};

/* What the handles of one process tell each other. Any thread may use it. */
struct store_monitor;

struct store_monitor *store_monitor_new(void);
void store_monitor_free(struct store_monitor *monitor);
/* It reads no file, so it is quick and cannot fail. Sizes are those of the last step of upkeep. */
struct store_status store_status(struct store_monitor *monitor);

/* The rest is for the store and its upkeep. A `failure` of NULL says that all went well. */
void store_monitor_note_write(struct store_monitor *monitor, const struct error *failure);
void store_monitor_note_upkeep(struct store_monitor *monitor, const struct error *failure);
void store_monitor_note_size(struct store_monitor *monitor, uint64_t used_bytes, uint64_t cap_bytes);
void store_monitor_note_early_drop(struct store_monitor *monitor);
/* What the store lists as set aside; and `repairs`, which changes whenever `verify --repair` has run. */
void store_monitor_note_listed_damage(struct store_monitor *monitor, uint64_t pieces, uint64_t repairs);
/* A read has met a damaged piece; `key` tells pieces apart. */
void store_monitor_note_met_damage(struct store_monitor *monitor, uint64_t key);
/* A read has found an index damaged, which upkeep can mend. Taking the request clears it. */
void store_monitor_request_repair(struct store_monitor *monitor);
bool store_monitor_take_repair_request(struct store_monitor *monitor);
