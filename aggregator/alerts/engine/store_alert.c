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
 * fires on a bout that lasts STEADY_NS, and ends after that long without a failure. It also fires on
 * MANY_BOUTS that are less than RELAPSE_NS apart, and then takes RELAPSE_NS to end.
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
	struct store_alert *self = xcalloc(1, sizeof(*self));
	struct alerts earlier = { 0 };
	struct error ignored;

	*self = (struct store_alert){ store, notifier, .is_stored = true };
	self->place.host = text_to_utf8(&self->arena, machine, strlen(machine), SIZE_MAX);
	self->check_name = arena_printf(&self->arena, "%s/%s/", ALERT_KIND_STORE, self->place.host);
	/* One that fired before a restart goes on until the store is seen to work. */
	alert_storage_read(store, ALERT_STORAGE_FIRING, self->check_name, &self->alert_arena, &earlier,
			   &ignored);
	if (earlier.count) {
		self->alert = earlier.items[0];
		self->failed_ns = clock_ns(CLOCK_REALTIME);
	}
	return self;
}

void store_alert_free(struct store_alert *self)
{
	if (!self)
		return;
	arena_release(&self->arena);
	arena_release(&self->alert_arena);
	free(self);
}

static bool is_firing(const struct store_alert *self)
{
	return self->alert.id && !self->alert.end_ns;
}

static void raise_alert(struct store_alert *self, const struct store_status *status, uint64_t now_ns)
{
	struct arena *arena = &self->alert_arena;
	const char *why = status->last_failure.message;
	bool cannot_write = status->last_failure_is_of_write;
	uint64_t start_ns = time_floor(now_ns, NS_PER_S);
	uint64_t hash = XXH3_64bits_withSeed(self->place.host, strlen(self->place.host), start_ns);

	arena_reset(arena);
	self->place.since_ns = start_ns;
	self->alert = (struct alert){
		.id = arena_printf(arena, "%012" PRIx64, hash >> 16),
		.kind = ALERT_KIND_STORE,
		.severity = "critical",
		.onset_ns = time_floor(self->bout_ns, NS_PER_S),
		.start_ns = start_ns,
		.host = self->place.host,
		.places = { &self->place, 1 },
		.summary = arena_printf(arena, "The aggregator on %s %s %s its store", self->place.host,
					now_ns - self->bout_ns < STEADY_NS ? "keeps failing to" : "cannot",
					cannot_write ? "write to" : "roll up or expire"),
		.description = arena_printf(
			arena, "%s. %s", text_to_utf8(arena, why, strlen(why), SIZE_MAX),
			cannot_write ? "Agents keep their summaries while their spools have room, and no "
				       "other alert can fire."
				     : "Reports get slower and the store grows until this is mended."),
		.command = "kvmstat-agg verify",
	};
}

static void save(struct store_alert *self)
{
	struct arena arena = { 0 };
	struct alerts one = { &self->alert, 1 }, none = { 0 };
	const struct record records[] = {
		alert_storage_record(ALERT_STORAGE_FIRING, self->check_name, is_firing(self) ? &one : &none,
				     &arena),
		alert_storage_record(ALERT_STORAGE_ENDED, self->alert.id, &one, &arena),
	};
	struct error ignored;

	self->is_stored = store_put_records(self->store, ALERT_STORAGE_KIND, records, is_firing(self) ? 1 : 2,
					    &ignored) >= 0;
	arena_release(&arena);
}

static bool was_accepted(const struct store_alert *self)
{
	struct arena arena = { 0 };
	struct error ignored;
	struct record record;

	alert_storage_get(self->store, ALERT_STORAGE_ENDED, self->alert.id, &arena, &record, &ignored);
	arena_release(&arena);
	return record.size_bytes;
}

void store_alert_update(struct store_alert *self, const struct store_status *status, uint64_t now_ns)
{
	bool is_failing = *status->write_failure.message || *status->upkeep_failure.message ||
			  status->failures != self->failures;
	bool was_firing = is_firing(self), is_calm;

	if (is_failing && now_ns - self->failed_ns >= STEADY_NS) {
		self->bouts = now_ns - self->failed_ns < RELAPSE_NS ? self->bouts + 1 : 1;
		self->bout_ns = now_ns;
	}
	self->failures = status->failures;
	self->failed_ns = is_failing ? now_ns : self->failed_ns;
	is_calm = now_ns - self->failed_ns >= (self->bouts < MANY_BOUTS ? STEADY_NS : RELAPSE_NS);
	self->is_accepted &= !is_calm;

	if (!was_firing && is_failing && !self->is_accepted &&
	    (now_ns - self->bout_ns >= STEADY_NS || self->bouts >= MANY_BOUTS))
		raise_alert(self, status, now_ns);
	else if (was_firing && is_calm)
		alert_end(&self->alert, "recovered", now_ns);
	else if (was_firing && self->is_stored && (self->is_accepted = was_accepted(self)))
		alert_end(&self->alert, "accepted", now_ns);

	if (was_firing != is_firing(self) || (was_firing && log_is_due(&self->told_ns, NOTIFIER_REMIND_NS)))
		notifier_tell(self->notifier, &self->alert, was_firing != is_firing(self));
	if (was_firing != is_firing(self) || !self->is_stored)
		save(self);
}
