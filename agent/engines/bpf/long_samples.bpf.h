/*
 * long_samples.bpf.h: ends the samples that are long or during which the thread left its CPU. Next to either,
 * a few hundred instructions are nothing. These functions are not static, to be verified only once.
 */
#pragma once

#include "agent/engines/bpf/cells.bpf.h"

static __always_inline int is_measured(enum event_kind kind)
{
	return control.settings.events >> kind & 1;
}

static __always_inline int is_idle(__u32 code)
{
	return exit_is_halt(control.isa, code) || exit_is_spin(control.isa, code);
}

/* Keeps `slot->slow`, if it is among the slowest of its thread in this bank. */
__noinline int keep_slow(__u32 slot_number, __u64 bank)
{
	struct slot *slot = slot_at(slot_number);

	if (!slot)
		return 0;
	struct slow_record *places = slot->banks[bounded(bank, 2)].slow, *least = places;

#pragma unroll
	for (int i = 1; i < SLOW_PLACES; i++)
		if (places[i].duration_ns < least->duration_ns)
			least = &places[i];
	slot->slow.suspects = slot->suspects;
	if (slot->slow.duration_ns > least->duration_ns)
		*least = slot->slow;
	return 0;
}

static __always_inline void offer_slow(const struct thread *thread, __u32 bank, __u64 now_ns,
				       __u64 duration_ns, __u64 key, __u64 access, const struct parts *parts)
{
	struct slow_record *slow = &thread->slot->slow;

	if (duration_ns < SLOW_FROM_NS)
		return;
	slow->end_ns = now_ns;
	slow->duration_ns = duration_ns;
	slow->key = key;
	slow->access = access;
	slow->parts = *parts;
	keep_slow(thread->number, bank);
}

/* The agent looks at open exits a while after a bank's end. One that has ended by then leaves this behind. */
static __always_inline void note_straddler(struct slot *slot, __u64 now_ns, __u64 duration_ns,
					   const struct split_result *result)
{
	__u64 bank_end_ns = *(volatile __u64 *)&control.bank_switch;

	if (now_ns <= bank_end_ns)
		bank_end_ns = *(volatile __u64 *)&control.last_bank_switch;
	if (now_ns - duration_ns >= bank_end_ns || now_ns <= bank_end_ns)
		return;
	slot->straddler = (struct exit_so_far){
		.bank_end_ns = bank_end_ns,
		.exit_ns = now_ns - duration_ns,
		.seen_ns = now_ns,
		.wakeup_ns = result->wakeup_ns,
		.stopped_ns = result->parts.stopped_ns,
		.code = slot->pairing.exit_code,
		.outcome = result->outcome,
	};
}

/* `kinds` is from pairing_entry, and `access` is an ACCESS or 0. */
__noinline int end_long_exit(__u32 slot_number, __u64 now_ns, __u64 duration_ns, __u32 kinds, __u64 access)
{
	const struct thread thread = { slot_at(slot_number), slot_number };
	struct slot *slot = thread.slot;
	struct split_result result = { 0 };
	__u32 bank = bank_at(now_ns);

	if (!slot)
		return 0;
	split_end(&slot->split, now_ns, duration_ns, &result);
	note_straddler(slot, now_ns, duration_ns, &result);
	__u64 code = code_by_outcome(control.isa, slot->pairing.exit_code, result.outcome);

	if (is_measured(EVENT_VMEXIT))
		cell_add_parts(access && !result.outcome
				       ? count_exit_slowly(slot_number, bank, code, access, duration_ns)
				       : count_slowly(slot_number, bank, EVENT_VMEXIT, code, duration_ns),
			       &result.parts);
	kinds &= control.settings.events;
#pragma unroll
	for (enum event_kind kind = EVENT_IOPORT; kind <= EVENT_MSR; kind++)
		if (kinds & 1u << kind)
			cell_add_parts(count_slowly(slot_number, bank, kind,
						    code == KEY_CODE_STOPPED
							    ? code
							    : slot->pairing.access[kind - EVENT_IOPORT],
						    duration_ns),
				       &result.parts);
	if (result.wakeup_ns) {
		cell_add_parts(count_slowly(slot_number, bank, EVENT_WAKEUP, 0, result.wakeup_ns),
			       &result.wakeup_parts);
		offer_slow(&thread, bank, now_ns, result.wakeup_ns, KEY(EVENT_WAKEUP, 0, 0), 0,
			   &result.wakeup_parts);
	} else if (result.outcome ? result.outcome == SPLIT_PAGE_WAIT : !is_idle(code)) {
		offer_slow(&thread, bank, now_ns, duration_ns, KEY(EVENT_VMEXIT, code, 0), access,
			   &result.parts);
	}
	slot_forget_split(slot);
	return 0;
}

__noinline int end_long_trip(__u32 slot_number, __u64 now_ns, __u64 duration_ns)
{
	const struct thread thread = { slot_at(slot_number), slot_number };
	struct slot *slot = thread.slot;
	__u32 bank = bank_at(now_ns);
	struct parts parts;

	if (!slot)
		return 0;
	if (!control.settings.splits && !control.settings.entry_ends_userspace)
		split_guess_stop(&slot->split, &slot->pairing, duration_ns);
	int stopped = split_trip_end(&slot->split, duration_ns, &parts);
	__u64 code = stopped ? KEY_CODE_STOPPED : slot->pairing.userspace_code;

	if (is_measured(EVENT_USERSPACE))
		cell_add_parts(count_slowly(slot_number, bank, EVENT_USERSPACE, code, duration_ns), &parts);
	/* Within an exit, it is the exit that may be slow. */
	if (pairing_is_pending(&slot->pairing))
		return 0;
	if (is_measured(EVENT_USERSPACE) && !stopped)
		offer_slow(&thread, bank, now_ns, duration_ns, KEY(EVENT_USERSPACE, code, 0), 0, &parts);
	slot_forget_split(slot);
	return 0;
}
