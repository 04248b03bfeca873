/* status.c: a store_status behind a lock. */
#include "aggregator/store/status.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "common/base/keymap.h"

#define MAX_MET_PIECES 10000

struct store_monitor {
	pthread_mutex_t lock;
	struct store_status status;
	struct keymap met; /* the damaged pieces that reads have met since the last repair */
	uint64_t repairs;
	atomic_bool wants_repair;
};

#define LOCKED(monitor, statement)                      \
	do {                                            \
		pthread_mutex_lock(&(monitor)->lock);   \
		statement;                              \
		pthread_mutex_unlock(&(monitor)->lock); \
	} while (0)

struct store_monitor *store_monitor_new(void)
{
	struct store_monitor *monitor = xcalloc(1, sizeof(*monitor));

	pthread_mutex_init(&monitor->lock, NULL);
	return monitor;
}

void store_monitor_free(struct store_monitor *monitor)
{
	if (!monitor)
		return;
	keymap_release(&monitor->met);
	free(monitor);
}

struct store_status store_status(struct store_monitor *monitor)
{
	struct store_status status;

	pthread_mutex_lock(&monitor->lock);
	status = monitor->status;
	/* A piece that was met may since have been listed, so the two are not added. */
	status.damaged_pieces = MAX(status.damaged_pieces, keymap_count(&monitor->met));
	pthread_mutex_unlock(&monitor->lock);
	return status;
}

static void set_failure(struct store_status *status, struct error *kept, const struct error *failure)
{
	*kept->message = '\0';
	if (!failure)
		return;
	status->failures++;
	status->last_failure = *kept = *failure;
	status->last_failure_is_of_write = kept == &status->write_failure;
}

void store_monitor_note_write(struct store_monitor *monitor, const struct error *failure)
{
	LOCKED(monitor, set_failure(&monitor->status, &monitor->status.write_failure, failure));
}

void store_monitor_note_upkeep(struct store_monitor *monitor, const struct error *failure)
{
	LOCKED(monitor, set_failure(&monitor->status, &monitor->status.upkeep_failure, failure));
}

void store_monitor_note_size(struct store_monitor *monitor, uint64_t used_bytes, uint64_t cap_bytes)
{
	LOCKED(monitor, (monitor->status.used_bytes = used_bytes, monitor->status.cap_bytes = cap_bytes));
}

void store_monitor_note_early_drop(struct store_monitor *monitor)
{
	LOCKED(monitor, monitor->status.early_drops++);
}

void store_monitor_note_listed_damage(struct store_monitor *monitor, uint64_t pieces, uint64_t repairs)
{
	pthread_mutex_lock(&monitor->lock);
	monitor->status.damaged_pieces = pieces;
	if (repairs != monitor->repairs)
		keymap_reset(&monitor->met);
	monitor->repairs = repairs;
	pthread_mutex_unlock(&monitor->lock);
}

void store_monitor_note_met_damage(struct store_monitor *monitor, uint64_t key)
{
	pthread_mutex_lock(&monitor->lock);
	if (keymap_count(&monitor->met) < MAX_MET_PIECES)
		keymap_add(&monitor->met, &key, sizeof(key));
	pthread_mutex_unlock(&monitor->lock);
}

void store_monitor_request_repair(struct store_monitor *monitor)
{
	monitor->wants_repair = true;
}

bool store_monitor_take_repair_request(struct store_monitor *monitor)
{
	return atomic_exchange(&monitor->wants_repair, false);
}
