/* waits.c: names the holders of CPUs, and keeps the largest waits of each VM. */
#include "agent/core/waits.h"

#include <stdlib.h>
#include <string.h>

#include "agent/core/holders.h"
#include "common/base/text.h"

/* It has no padding, so it can be hashed, and its name always ends with a NUL. */
struct holder_key {
	uint32_t vm, pid;
	char name[HOLDER_NAME_BYTES + 4];
};

/* Kernel threads that work for one VMM, and have its pid after these words. */
static const char *const helper_prefixes[] = { "vhost-", "kvm-pit/" };

void waits_know_task(struct waits *waits, uint32_t id, uint32_t vm)
{
	uint32_t number;

	if (!id)
		return;
	number = keymap_add(&waits->tasks, &id, sizeof(id));
	if (number == waits->task_vms.count)
		*VECTOR_PUSH(&waits->task_vms) = vm;
	waits->task_vms.items[number] = vm;
}

void waits_add_holder(struct waits *waits, uint32_t vm, const struct window_holder *holder,
		      uint64_t duration_ns)
{
	struct holder_key key = { vm, holder->pid };
	uint32_t number;

	if (holder->pid)
		memcpy(key.name, holder->name, strnlen(holder->name, HOLDER_NAME_BYTES));
	number = keymap_add(&waits->holder_keys, &key, sizeof(key));
	if (number == waits->held_ns.count)
		*VECTOR_PUSH(&waits->held_ns) = 0;
	waits->held_ns.items[number] += duration_ns;
}

void waits_add(struct waits *waits, uint32_t vm, enum wait_kind kind, const char *name, uint64_t duration_ns)
{
	wait_sums_add(&waits->sums, vm, &(struct wait){ duration_ns, name, .kind = kind });
}

uint32_t waits_vm_of_holder(const struct waits *waits, const struct window_holder *holder)
{
	uint32_t number = keymap_find(&waits->tasks, &holder->pid, sizeof(holder->pid));

	for (size_t i = 0; i < ARRAY_SIZE(helper_prefixes) && number == KEYMAP_NONE; i++) {
		size_t length = strlen(helper_prefixes[i]);
		uint32_t pid;

		if (strncmp(holder->name, helper_prefixes[i], length))
			continue;
		pid = strtoul(holder->name + length, NULL, 10);
		number = keymap_find(&waits->tasks, &pid, sizeof(pid));
	}
	return number == KEYMAP_NONE ? KEYMAP_NONE : waits->task_vms.items[number];
}

/* The kernel numbers its threads by CPU, as in ksoftirqd/3 and kworker/u8:1. They count as one. */
static size_t length_without_number(const char *name)
{
	const char *slash = strchr(name, '/');

	if (slash && slash > name && strspn(slash + 1 + (slash[1] == 'u'), "0123456789") &&
	    strncmp(name, "irq/", strlen("irq/")))
		return slash - name;
	return strlen(name);
}

const char *waits_process_name(const struct window_holder *holder, struct arena *arena)
{
	return text_to_utf8(arena, holder->name, length_without_number(holder->name), WAITS_NAME_BYTES);
}

static void add_holders(struct waits *waits, const struct vm *vms)
{
	struct arena scratch = { 0 };

	for (size_t i = 0; i < waits->held_ns.count; i++) {
		const struct holder_key *key = keymap_key(&waits->holder_keys, i);
		struct window_holder holder = { key->pid, key->name };
		uint32_t owner = waits_vm_of_holder(waits, &holder);
		uint64_t held_ns = waits->held_ns.items[i];

		if (!holder.pid)
			waits_add(waits, key->vm, WAIT_OTHER, "", held_ns);
		else if (owner == key->vm)
			waits_add(waits, key->vm, WAIT_OWN_THREADS, "", held_ns);
		else if (owner != KEYMAP_NONE)
			waits_add(waits, key->vm, WAIT_VM, vms[owner].name, held_ns);
		else
			waits_add(waits, key->vm, WAIT_PROCESS, waits_process_name(&holder, &scratch),
				  held_ns);
		arena_reset(&scratch);
	}
	arena_release(&scratch);
}

static int by_vm_and_time(const void *left, const void *right)
{
	const struct wait *a = left, *b = right;
	int order = COMPARE(a->vm, b->vm) ?: COMPARE(b->time_ns, a->time_ns);

	return order ?: COMPARE(a->kind, b->kind) ?: strcmp(a->name, b->name);
}

/* Appends what is kept of one VM's waits, which come largest first. Returns the end of the list. */
static struct wait *keep_largest(const struct wait *wait, const struct wait *end, struct wait *kept,
				 struct arena *arena)
{
	struct wait rest = { .name = "", .vm = wait->vm, .kind = WAIT_OTHER };
	unsigned places = WAITS_PER_VM, device_places = WAITS_DEVICES_PER_VM;

	for (; wait < end && wait->time_ns; wait++) {
		unsigned *left = wait->kind == WAIT_DEVICE ? &device_places : &places;

		if (*left && wait->kind != WAIT_OTHER) {
			--*left;
			*kept = *wait;
			kept++->name = text_to_utf8(arena, wait->name, strlen(wait->name), WAITS_NAME_BYTES);
		} else if (wait->kind != WAIT_DEVICE) {
			rest.time_ns += wait->time_ns;
		}
	}
	if (rest.time_ns)
		*kept++ = rest;
	return kept;
}

void waits_list(struct waits *waits, struct summary *summary, struct arena *arena)
{
	size_t most = summary->vm_count * (WAITS_PER_VM + WAITS_DEVICES_PER_VM + 1), count;
	struct wait *all, *kept;

	add_holders(waits, summary->vms);
	all = waits->sums.list.items;
	count = waits->sums.list.count;
	if (!count)
		return;
	qsort(all, count, sizeof(*all), by_vm_and_time);
	summary->waits = kept = ARENA_NEW(arena, struct wait, MIN(count, most));
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && all[end].vm == all[first].vm)
			end++;
		kept = keep_largest(all + first, all + end, kept, arena);
	}
	summary->wait_count = kept - summary->waits;
}

void waits_reset(struct waits *waits)
{
	keymap_reset(&waits->tasks);
	keymap_reset(&waits->holder_keys);
	wait_sums_reset(&waits->sums);
	waits->task_vms.count = waits->held_ns.count = 0;
}

void waits_release(struct waits *waits)
{
	keymap_release(&waits->tasks);
	keymap_release(&waits->holder_keys);
	wait_sums_release(&waits->sums);
	free(waits->task_vms.items);
	free(waits->held_ns.items);
}
