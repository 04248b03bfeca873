/* store_alert.c: raises and ends the alert about the store. */
#include "aggregator/alerts/engine/store_alert.h"

#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

#include "aggregator/alerts/storage.h"
#include "common/base/log.h"
#include "common/base/text.h"

/*
 * One failed commit is simply tried again. A bout is a run of failures less than STEADY_NS apart. The alert
 * takes one that lasts that long, or MANY_BOUTS that are less than RELAPSE_NS apart; and as long a calm ends
 * it.
 */
#define STEADY_NS (15 * NS_PER_S)
#define RELAPSE_NS (10 * NS_PER_MINUTE)
#define MANY_BOUTS 3

struct store_alert {
	struct store *store;
	struct notifier *notifier;
	struct place place;
	const char *check_name;
	struct arena arena, alert_arena;

	uint64_t failures, failed_ns, bout_ns, bouts, told_ns;
	struct alert alert; /* the latest; its id is NULL if there has been none */
	bool is_stored, is_accepted;
};

struct store_alert *store_alert_new(struct store *store, struct notifier *notifier, const char *machine)
{
	struct store_alert *watch = xcalloc(1, sizeof(*watch));
	struct alerts earlier = { 0 };
	struct error ignored;

	*watch = (struct store_alert){ store, notifier, .is_stored = true };
	watch->place.host = text_to_utf8(&watch->arena, machine, strlen(machine), SIZE_MAX);
	watch->check_name = arena_printf(&watch->arena, "%s/%s/", ALERT_KIND_STORE, watch->place.host);
	/* One that fired before a restart goes on until the store is seen to work. */
	alert_storage_read(store, ALERT_STORAGE_FIRING, watch->check_name, &watch->alert_arena, &earlier,
			   &ignored);
	if (earlier.count) {
		watch->alert = earlier.items[0];
		watch->failed_ns = clock_ns(CLOCK_REALTIME);
	}
	return watch;
}

void store_alert_free(struct store_alert *watch)
{
	if (!watch)
		return;
	arena_release(&watch->arena);
	arena_release(&watch->alert_arena);
	free(watch);
}

static bool is_firing(const struct store_alert *watch)
{
	return watch->alert.id && !watch->alert.end_ns;
}

static void raise_alert(struct store_alert *watch, const struct store_status *status, uint64_t now_ns)
{
	struct arena *arena = &watch->alert_arena;
	const char *why = status->last_failure.message;
	bool cannot_write = status->last_failure_is_of_write;
	uint64_t start_ns = time_floor(now_ns, NS_PER_S);
	uint64_t hash = XXH3_64bits_withSeed(watch->place.host, strlen(watch->place.host), start_ns);

	arena_reset(arena);
	watch->place.since_ns = start_ns;
	watch->alert = (struct alert){
		.id = arena_printf(arena, "%012" PRIx64, hash >> 16),
		.kind = ALERT_KIND_STORE,
		.severity = "critical",
		.onset_ns = time_floor(watch->bout_ns, NS_PER_S),
		.start_ns = start_ns,
		.host = watch->place.host,
		.places = { &watch->place, 1 },
		.summary = arena_printf(arena, "The aggregator on %s %s %s its store", watch->place.host,
					now_ns - watch->bout_ns < STEADY_NS ? "keeps failing to" : "cannot",
					cannot_write ? "write to" : "roll up or expire"),
		.description = arena_printf(
			arena, "%s. %s", text_to_utf8(arena, why, strlen(why), SIZE_MAX),
			cannot_write ? "Agents keep their summaries while their spools have room, and no "
				       "other alert can fire."
				     : "Reports get slower and the store grows until this is mended."),
		.command = "kvmstat-agg verify",
	};
}

static void save(struct store_alert *watch)
{
	struct arena arena = { 0 };
	struct alerts one = { &watch->alert, 1 }, none = { 0 };
	const struct record records[] = {
		alert_storage_record(ALERT_STORAGE_FIRING, watch->check_name, is_firing(watch) ? &one : &none,
				     &arena),
		alert_storage_record(ALERT_STORAGE_ENDED, watch->alert.id, &one, &arena),
	};
	struct error ignored;

	watch->is_stored = store_put_records(watch->store, ALERT_STORAGE_KIND, records,
					     is_firing(watch) ? 1 : 2, &ignored) >= 0;
	arena_release(&arena);
}

static bool was_accepted(const struct store_alert *watch)
{
	struct arena arena = { 0 };
	struct error ignored;
	struct record record;

	alert_storage_get(watch->store, ALERT_STORAGE_ENDED, watch->alert.id, &arena, &record, &ignored);
	arena_release(&arena);
	return record.size_bytes;
}

void store_alert_update(struct store_alert *watch, const struct store_status *status, uint64_t now_ns)
{
	bool is_failing = *status->write_failure.message || *status->upkeep_failure.message ||
			  status->failures != watch->failures;
	bool was_firing = is_firing(watch), is_calm;

	if (is_failing && now_ns - watch->failed_ns >= STEADY_NS) {
		watch->bouts = now_ns - watch->failed_ns < RELAPSE_NS ? watch->bouts + 1 : 1;
		watch->bout_ns = now_ns;
	}
	watch->failures = status->failures;
	watch->failed_ns = is_failing ? now_ns : watch->failed_ns;
	is_calm = now_ns - watch->failed_ns >= (watch->bouts < MANY_BOUTS ? STEADY_NS : RELAPSE_NS);
	watch->is_accepted &= !is_calm;

	if (!was_firing && is_failing && !watch->is_accepted &&
	    (now_ns - watch->bout_ns >= STEADY_NS || watch->bouts >= MANY_BOUTS))
		raise_alert(watch, status, now_ns);
	else if (was_firing && is_calm)
		alert_end(&watch->alert, "recovered", now_ns);
	else if (was_firing && watch->is_stored && (watch->is_accepted = was_accepted(watch)))
		alert_end(&watch->alert, "accepted", now_ns);

	if (was_firing != is_firing(watch) || (was_firing && log_is_due(&watch->told_ns, NOTIFIER_REMIND_NS)))
		notifier_tell(watch->notifier, &watch->alert, was_firing != is_firing(watch));
	if (was_firing != is_firing(watch) || !watch->is_stored)
		save(watch);
}
