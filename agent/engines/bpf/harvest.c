/* harvest.c: reads one thread's cells, waits, slow samples and open exit into a window. */
#include "agent/engines/bpf/harvest.h"

#include <string.h>

#include "common/base/times.h"
#include "common/model/sleep_place.h"

_Static_assert(SLOW_FROM_NS == WINDOW_SLOW_FROM_NS, "the programs keep the samples that a window calls slow");

static struct reason reason_of(const struct harvest *harvest, enum event_kind event, uint64_t code)
{
	struct reason reason = { .event = event, .code = code };

	if (code >= KEY_CODE_STOPPED) {
		reason.code = code == KEY_CODE_STOPPED ? CODE_STOPPED : CODE_OTHER;
	} else if (event == EVENT_VMEXIT) {
		reason.isa = harvest->isa;
		reason.code = (uint32_t)code;
		enum reason_class class = code >> 32 ?: class_without_mmio(reason.isa, reason.code);

		if (class != reason_class(&reason) || exit_class_needs_access(reason.isa, reason.code))
			reason.stated_class = class;
	}
	return reason;
}

static uint64_t code_of_access(uint64_t access)
{
	return ACCESS_CODE(access) == ACCESS_CODE_OTHER ? CODE_OTHER : ACCESS_CODE(access);
}

static struct reason reason_by_access(const struct harvest *harvest, uint32_t code, uint64_t access)
{
	enum reason_class class =
		class_of_access(harvest->isa, code, ACCESS_KIND(access), ACCESS_CODE(access));

	return reason_of(harvest, EVENT_VMEXIT, CODE_WITH_CLASS(code, class));
}

/* Completes and returns `parts`, or NULL if parts are not measured. A stop has its length even then. */
static const struct parts *parts_of(const struct harvest *harvest, const struct reason *reason,
				    struct parts *parts, uint64_t total_ns)
{
	if (reason->event == EVENT_USERSPACE)
		parts->vmm_ns = total_ns - parts_off_cpu_ns(parts);
	return harvest->settings->splits || reason->code == CODE_STOPPED ? parts : NULL;
}

/* Touches only the buckets that can hold anything. Returns the number of samples in them. */
static uint64_t take_buckets(struct pool_cell *cell, const struct moments *moments, uint16_t *buckets,
			     uint64_t *counts, uint32_t *length)
{
	uint64_t counted = 0;

	for (unsigned bucket = bucket_of(moments->min_ns); bucket <= bucket_of(moments->max_ns); bucket++) {
		unsigned *count = &cell->buckets[(bucket + RANGE_SHIFT) % RANGE_BUCKETS];

		if (*count) {
			buckets[*length] = bucket;
			counts[(*length)++] = *count;
			counted += *count;
			*count = 0;
		}
	}
	return counted;
}

void harvest_cell(const struct harvest *harvest, struct pool_cell *cell)
{
	bool by_access = KEY_KIND(cell->key) == KIND_EXIT_BY_ACCESS;
	uint64_t code = KEY_CODE(cell->key);
	struct reason reason = by_access ? reason_by_access(harvest, cell->exit_code, code)
					 : reason_of(harvest, KEY_KIND(cell->key), code);
	struct moments moments = tally_moments(&cell->tally);
	uint16_t buckets[RANGE_BUCKETS];
	uint64_t counts[RANGE_BUCKETS];
	struct histogram histogram = { buckets, counts, 0 };

	/* A bucket wraps after 2^32 samples, which happens only if the agent is frozen for about an hour. */
	if (take_buckets(cell, &moments, buckets, counts, &histogram.length) != moments.count) {
		window_count_losses(harvest->win, moments.count, 0);
	} else {
		window_merge(harvest->win, harvest->thread, &reason, &moments, &histogram,
			     parts_of(harvest, &reason, &cell->parts, moments.total_ns));
		if (by_access)
			window_add_access(harvest->win, harvest->thread,
					  &(struct reason){ .event = ACCESS_KIND(code),
							    .code = code_of_access(code),
							    .stated_class = reason_class(&reason) },
					  moments.total_ns - cell->parts.waiting_ns -
						  cell->parts.throttled_ns);
	}
	memset(cell, 0, offsetof(struct pool_cell, buckets));
}

struct holder_text {
	char text[HOLDER_NAME_BYTES + 1];
};

static struct holder_text text_of(const union holder_name *name)
{
	struct holder_text copy = { 0 };

	memcpy(copy.text, name->text, HOLDER_NAME_BYTES);
	return copy;
}

static const char *place_of(const char *stack, enum waited_kind kind)
{
	return sleep_place_names[sleep_place_of(stack, kind == WAITED_IN_VMM)];
}

static void harvest_waited(const struct harvest *harvest, const struct waited *waited)
{
	struct holder_text name = text_of(&waited->name);

	if (waited->kind == WAITED_PROCESS || waited->kind == WAITED_VM)
		window_add_holder(harvest->win, harvest->thread,
				  &(struct window_holder){ waited->pid, name.text }, waited->time_ns);
	else
		window_add_wait(
			harvest->win, harvest->thread, WAIT_SLEEP,
			place_of(stack_names_get(harvest->stack_names, waited->name.words[0]), waited->kind),
			waited->time_ns);
}

static void harvest_unnamed(const struct harvest *harvest, enum waited_kind kind, uint64_t time_ns)
{
	static const enum wait_kind kinds[WAITED_KIND_COUNT] = {
		[WAITED_PROCESS] = WAIT_PROCESS,
		[WAITED_VM] = WAIT_VM,
		[WAITED_OWN_THREADS] = WAIT_OWN_THREADS,
		[WAITED_IDLE_CPU] = WAIT_OTHER,
		[WAITED_QUOTA] = WAIT_QUOTA,
		[WAITED_PAGE] = WAIT_SLEEP,
		[WAITED_IN_KVM] = WAIT_SLEEP,
		[WAITED_IN_VMM] = WAIT_SLEEP,
	};
	const char *name = "";

	if (kind == WAITED_QUOTA)
		name = NULL;
	else if (kind == WAITED_PAGE)
		name = sleep_place_names[PLACE_SWAP];
	else if (kinds[kind] == WAIT_SLEEP)
		name = place_of("", kind);
	window_add_wait(harvest->win, harvest->thread, kinds[kind], name, time_ns);
}

static void harvest_slow(const struct harvest *harvest, const struct slow_record *record)
{
	const struct suspects *suspects = &record->suspects;
	struct holder_text holder = text_of(&suspects->holder.name);
	uint64_t code = KEY_CODE(record->key);
	struct parts parts = record->parts;
	struct window_slow slow = {
		.end_ns = record->end_ns,
		.duration_ns = record->duration_ns,
		/* A code that states a class has more than 32 bits. */
		.reason = record->access && !(code >> 32) ? reason_by_access(harvest, code, record->access)
							  : reason_of(harvest, KEY_KIND(record->key), code),
		.has_access = record->access != 0,
		.access_kind = ACCESS_KIND(record->access),
		.access_code = code_of_access(record->access),
		.holder = { 0, "" },
		.stack = "",
	};

	slow.parts = parts_of(harvest, &slow.reason, &parts, slow.duration_ns);
	if (parts.waiting_ns && suspects->holder.pid)
		slow.holder = (struct window_holder){ suspects->holder.pid, holder.text };
	if (parts.asleep_ns && suspects->stack)
		slow.stack = stack_names_get(harvest->stack_names, suspects->stack);
	window_add_slow(harvest->win, harvest->thread, &slow);
}

void harvest_causes(const struct harvest *harvest, const struct bank *bank)
{
	for (size_t i = 0; i < WAITED_PLACES; i++)
		if (bank->waited[i].time_ns)
			harvest_waited(harvest, &bank->waited[i]);
	for (enum waited_kind kind = 0; kind < WAITED_KIND_COUNT; kind++)
		if (bank->unnamed_ns[kind])
			harvest_unnamed(harvest, kind, bank->unnamed_ns[kind]);
	for (size_t i = 0; i < SLOW_PLACES; i++)
		if (bank->slow[i].duration_ns)
			harvest_slow(harvest, &bank->slow[i]);
}

void harvest_look_at_exit(const struct slot *slot, uint64_t bank_end_ns, struct exit_so_far *open)
{
	uint64_t exit_ns = __atomic_load_n(&slot->pairing.exit_ns, __ATOMIC_ACQUIRE);

	/* PAIRING_STRAY is later than any time. */
	if (!exit_ns || exit_ns >= bank_end_ns)
		return;
	struct pairing pairing = slot->pairing;
	struct split split = slot->split;

	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	if (__atomic_load_n(&slot->pairing.exit_ns, __ATOMIC_RELAXED) != exit_ns)
		return;
	uint64_t seen_ns = MAX(slot->ended_ns ?: clock_ns(CLOCK_MONOTONIC), bank_end_ns);
	struct split_result result = split_so_far(&split, &pairing, seen_ns);

	*open = (struct exit_so_far){
		.bank_end_ns = bank_end_ns,
		.exit_ns = exit_ns,
		.seen_ns = seen_ns,
		.wakeup_ns = result.wakeup_ns,
		.stopped_ns = result.parts.stopped_ns,
		.code = pairing.exit_code,
		.outcome = result.outcome,
	};
}

/* A wake-up and a stop are the last things in an exit, so what came after the bank's end comes off them. */
struct open_exit harvest_open_exit(const struct harvest *harvest, const struct exit_so_far *open)
{
	uint64_t after_ns = open->seen_ns - open->bank_end_ns;

	return (struct open_exit){
		.reason = reason_of(harvest, EVENT_VMEXIT,
				    code_by_outcome(harvest->isa, open->code, open->outcome)),
		.elapsed_ns = open->bank_end_ns - open->exit_ns,
		.wakeup_ns = open->wakeup_ns - MIN(open->wakeup_ns, after_ns),
		.stopped_ns = open->stopped_ns - MIN(open->stopped_ns, after_ns),
	};
}
