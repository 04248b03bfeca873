/* store_alert.c: raises and ends the alert about the store. */
#include "aggregator/alerts/engine/store_alert.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "aggregator/alerts/storage.h"
#include "common/base/text.h"

/* The trouble must last this long, and be gone as long: one failed commit is simply tried again. */
#define STEADY_NS (15 * NS_PER_S)

struct store_alert {
	struct store *store;
	struct notifier *notifier;
	const char *machine, *check_name;
	struct arena arena, alert_arena;

	bool is_failing, is_accepted;
	uint64_t changed_ns; /* when `is_failing` last changed, on CLOCK_MONOTONIC */
	struct alert alert;  /* the latest; its id is NULL if there has been none */
	bool is_stored;
};

struct store_alert *store_alert_new(struct store *store, struct notifier *notifier)
{
	struct store_alert *watch = xcalloc(1, sizeof(*watch));
	char name[HOST_NAME_MAX + 1] = "";
	struct alerts earlier = { 0 };
	struct error ignored;

	gethostname(name, sizeof(name) - 1);
	*watch = (struct store_alert){ store, notifier, .changed_ns = clock_ns(CLOCK_MONOTONIC),
				       .is_stored = true };
	watch->machine = text_to_utf8(&watch->arena, name, strlen(name), SIZE_MAX);
	watch->check_name = arena_printf(&watch->arena, "%s/%s/", ALERT_KIND_STORE, watch->machine);
	/* One that fired before a restart goes on until the store is seen to work. */
	if (alert_storage_of_check(store, watch->check_name, &watch->alert_arena, &earlier, &ignored) >= 0 &&
	    earlier.count)
		watch->alert = earlier.items[0];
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

static void raise_alert(struct store_alert *watch, bool cannot_write, const char *why, uint64_t now_ns)
{
	struct arena *arena = &watch->alert_arena;
	uint64_t start_ns = time_floor(now_ns, NS_PER_S);
	uint64_t hash = XXH3_64bits_withSeed(watch->machine, strlen(watch->machine), start_ns);

	arena_reset(arena);
	watch->alert = (struct alert){
		.id = arena_printf(arena, "%012" PRIx64, hash >> 16),
		.kind = ALERT_KIND_STORE,
		.severity = "critical",
		.onset_ns = start_ns - STEADY_NS,
		.start_ns = start_ns,
		.host = watch->machine,
		.summary = arena_printf(arena, "The aggregator on %s cannot %s its store", watch->machine,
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
	int found =
		alert_storage_ended(watch->store, watch->alert.id, &arena, &(struct alerts){ 0 }, &ignored);

	arena_release(&arena);
	return found > 0;
}

void store_alert_update(struct store_alert *watch, const char *write_failure, const char *upkeep_failure,
			uint64_t now_ns)
{
	bool is_failing = *write_failure || *upkeep_failure, was_firing = is_firing(watch), is_steady;

	if (is_failing != watch->is_failing)
		watch->changed_ns = clock_ns(CLOCK_MONOTONIC);
	watch->is_failing = is_failing;
	is_steady = clock_ns(CLOCK_MONOTONIC) - watch->changed_ns >= STEADY_NS;
	watch->is_accepted &= is_failing || !is_steady;

	if (!was_firing && is_failing && is_steady && !watch->is_accepted)
		raise_alert(watch, *write_failure, *write_failure ? write_failure : upkeep_failure, now_ns);
	else if (was_firing && !is_failing && is_steady)
		alert_end(&watch->alert, "recovered", now_ns);
	else if (was_firing && watch->is_stored && (watch->is_accepted = was_accepted(watch)))
		alert_end(&watch->alert, "accepted", now_ns);

	if (was_firing || is_firing(watch))
		notifier_tell(watch->notifier, &watch->alert, was_firing != is_firing(watch));
	if (was_firing != is_firing(watch) || !watch->is_stored)
		save(watch);
}
