/*
 * wait_bits.c: most VMs of a host wait for the same few things, so each kind and name is stored once:
 *
 *   the number of those subjects, and of the waits
 *   for each subject, its kind
 *   for each wait: 1 bit, set if its VM is that of the one before, or else the VM; its subject; its time
 *   from the next byte on, for each subject, its name with a NUL
 */
#include "aggregator/store/sqlite/wait_bits.h"

#include "common/model/wait_sums.h"

#define WAIT_KIND_BITS 5

_Static_assert(WAIT_KIND_COUNT <= 1 << WAIT_KIND_BITS, "a block has room for every kind");

size_t wait_bits_room(const struct summary *summary)
{
	size_t room_bytes = 2 * (summary->wait_count + 1) * (NUMBER_MAX_BYTES + 1);

	for (size_t i = 0; i < summary->wait_count; i++)
		room_bytes += strlen(summary->waits[i].name) + 1;
	return room_bytes;
}

uint8_t *wait_bits_put(uint8_t *at, const struct summary *summary, struct arena *arena)
{
	uint32_t *numbers = arena_alloc(arena, summary->wait_count * sizeof(*numbers)), last_vm = 0;
	struct wait_sums subjects = { 0 };
	struct bit_writer bits = { at };

	for (size_t i = 0; i < summary->wait_count; i++)
		numbers[i] = wait_sums_add(&subjects, 0, &summary->waits[i]);
	bits_put_number(&bits, subjects.list.count);
	bits_put_number(&bits, summary->wait_count);
	for (size_t i = 0; i < subjects.list.count; i++)
		bits_put(&bits, subjects.list.items[i].kind, WAIT_KIND_BITS);
	for (size_t i = 0; i < summary->wait_count; i++) {
		const struct wait *wait = &summary->waits[i];

		bits_put(&bits, wait->vm == last_vm, 1);
		if (wait->vm != last_vm)
			bits_put(&bits, last_vm = wait->vm, bits_width(summary->vm_count - 1));
		bits_put(&bits, numbers[i], bits_width(subjects.list.count - 1));
		bits_put_number(&bits, wait->time_ns);
	}
	at = bits_finish(&bits);
	for (size_t i = 0; i < subjects.list.count; i++)
		at = (uint8_t *)stpcpy((char *)at, subjects.list.items[i].name) + 1;
	wait_sums_release(&subjects);
	return at;
}

BITS_HOT bool wait_bits_get(struct bit_reader bits, struct summary *summary, struct arena *arena)
{
	const u128 subject_count = bits_get_number(&bits), count = bits_get_number(&bits);
	const uint8_t *names, *end = bits.data + bits.size_bits / 8;
	struct wait *subjects, *waits;
	uint32_t *numbers, vm = 0;

	if (MAX(subject_count, count) > bits.size_bits)
		return false;
	subjects = arena_alloc(arena, subject_count * sizeof(*subjects));
	waits = arena_alloc(arena, count * sizeof(*waits));
	numbers = arena_alloc(arena, count * sizeof(*numbers));
	for (size_t i = 0; i < subject_count; i++)
		subjects[i].kind = bits_get(&bits, WAIT_KIND_BITS);
	for (size_t i = 0; i < count; i++) {
		if (!bits_get(&bits, 1))
			vm = bits_get(&bits, bits_width((uint32_t)summary->vm_count - 1));
		numbers[i] = bits_get(&bits, bits_width((uint32_t)subject_count - 1));
		waits[i].vm = vm;
		waits[i].time_ns = bits_get_number(&bits);
		if (vm >= summary->vm_count || numbers[i] >= subject_count)
			return false;
	}
	names = bits.data + (MIN(bits.position, bits.size_bits) + 7) / 8;
	for (struct wait *subject = subjects; subject < subjects + subject_count; subject++) {
		if (!(subject->name = bytes_take_text(&names, end)))
			return false;
		if (subject->kind >= WAIT_KIND_COUNT)
			*subject = (struct wait){ .name = "", .kind = WAIT_OTHER };
	}
	for (size_t i = 0; i < count; i++) {
		waits[i].name = subjects[numbers[i]].name;
		waits[i].kind = subjects[numbers[i]].kind;
	}
	summary->waits = waits;
	summary->wait_count = count;
	return true;
}
