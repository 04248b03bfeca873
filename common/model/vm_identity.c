/* vm_identity.c: the identity of a VM on its host, and the rule that follows it to others. */
#include "common/model/vm_identity.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "common/base/text.h"
#include "common/base/times.h"

/* Both hosts have a VM while it migrates. */
#define LONGEST_MIGRATION_NS (10 * NS_PER_MINUTE)
/* Keys up to this size are put together on the stack. */
#define SHORT_KEY_BYTES 256

bool vm_same(const struct vm *a, const struct vm *b)
{
	return vm_identity(a).pid == vm_identity(b).pid && !strcmp(a->id, b->id) && !strcmp(a->name, b->name);
}

uint64_t vm_hash(const struct vm *vm)
{
	return XXH3_64bits_withSeed(vm->name, strlen(vm->name),
				    *vm->id ? XXH3_64bits(vm->id, strlen(vm->id)) : vm->pid);
}

/* The key is `head` and the two texts, each with its NUL. */
static uint32_t add_key(struct keymap *map, uint32_t head, const char *name, const char *tail)
{
	size_t name_bytes = strlen(name) + 1, tail_bytes = strlen(tail) + 1;
	size_t size_bytes = sizeof(head) + name_bytes + tail_bytes;
	char short_key[SHORT_KEY_BYTES];
	char *key = size_bytes <= sizeof(short_key) ? short_key : xcalloc(size_bytes, 1);
	uint32_t number;

	memcpy(mempcpy(mempcpy(key, &head, sizeof(head)), name, name_bytes), tail, tail_bytes);
	number = keymap_add(map, key, size_bytes);
	if (key != short_key)
		free(key);
	return number;
}

uint32_t vm_number(struct keymap *map, const struct vm *vm)
{
	return add_key(map, vm_identity(vm).pid, vm->name, vm->id);
}

uint32_t vm_family_number(struct keymap *map, const struct vm *vm, const char *host)
{
	bool has_id = vm_can_be_followed(vm);

	return add_key(map, has_id, vm->name, has_id ? vm->id : host);
}

struct vm vm_of_number(const struct keymap *map, uint32_t number)
{
	const uint32_t *pid = keymap_key(map, number);
	const char *name = (const char *)(pid + 1);

	return (struct vm){ .name = name, .id = name + strlen(name) + 1, .pid = *pid };
}

/* Versions 3 and 5 are hashes of a name, as KubeVirt's are. */
bool vm_id_is_unique(const char *id)
{
	return text_is_shaped_as_uuid(id, strlen(id)) && id[14] != '3' && id[14] != '5';
}

/* The members are numbers in the keymaps of struct vm_stays. */
struct stay_key {
	uint32_t vm, host, group, clock;
};

struct stay {
	struct stay_key key;
	uint32_t family; /* shared by the stays that may be of one VM */
	uint32_t first;
	enum vm_reach reach;
	bool restarted; /* kept in the first stay */
	uint64_t since_ns, until_ns;
	u128 present_ns;
};

struct vm_stays {
	struct keymap vms, places, numbers;
	VECTOR(struct stay) list;
	struct stay_key last;
	uint32_t next; /* the stay after the last that was found */
};

struct vm_stays *vm_stays_new(void)
{
	return xcalloc(1, sizeof(struct vm_stays));
}

void vm_stays_free(struct vm_stays *stays)
{
	if (!stays)
		return;
	keymap_release(&stays->vms);
	keymap_release(&stays->places);
	keymap_release(&stays->numbers);
	free(stays->list.items);
	free(stays);
}

/* The VMs of a summary come together, so `guess` mostly spares the hash. */
static uint32_t find_place(struct vm_stays *stays, const char *name, uint32_t guess)
{
	if (guess < keymap_count(&stays->places) && !strcmp(keymap_key(&stays->places, guess), name))
		return guess;
	return keymap_add_text(&stays->places, name);
}

/*
 * Whether the stay after the last one found is this one. Hosts list their VMs in much the same order each
 * time, so this mostly saves two look-ups.
 */
static bool is_next(const struct vm_stays *stays, const struct stay_key *place, const struct vm *vm)
{
	const struct stay_key *next =
		stays->next < stays->list.count ? &stays->list.items[stays->next].key : NULL;
	struct vm known;

	if (!next || next->host != place->host || next->group != place->group || next->clock != place->clock)
		return false;
	known = vm_of_number(&stays->vms, next->vm);
	return vm_same(&known, vm);
}

uint32_t vm_stays_find(struct vm_stays *stays, const struct summary *summary, const struct vm *vm,
		       unsigned clock)
{
	struct stay_key *key = &stays->last;
	uint32_t number;

	key->host = find_place(stays, summary->host, key->host);
	key->group = find_place(stays, summary->host_group, key->group);
	key->clock = clock;
	if (is_next(stays, key, vm))
		return stays->next++;
	key->vm = vm_number(&stays->vms, vm);
	number = keymap_add(&stays->numbers, key, sizeof(*key));
	stays->next = number + 1;
	if (number == stays->list.count)
		*VECTOR_PUSH(&stays->list) = (struct stay){ .key = *key, .since_ns = UINT64_MAX };
	return number;
}

uint32_t vm_stays_add(struct vm_stays *stays, const struct summary *summary, const struct vm *vm,
		      unsigned clock)
{
	uint32_t number = vm_stays_find(stays, summary, vm, clock);
	struct stay *stay = &stays->list.items[number];

	stay->since_ns = MIN(stay->since_ns, summary->start_ns);
	stay->until_ns = MAX(stay->until_ns, summary->start_ns + summary->length_ns);
	stay->present_ns += measures_get(&vm->measures, MEASURE_PRESENT_NS);
	return number;
}

/*
 * A rollup says how long a VM was there, but not when. If the times of two stays add up to more than the span
 * that holds both, they overlapped by at least the excess. That counts once it is longer than a migration, or
 * than half of the span.
 */
static bool ran_at_once(const struct stay *a, const struct stay *b)
{
	uint64_t both_ns = MAX(a->until_ns, b->until_ns) - MIN(a->since_ns, b->since_ns);

	return a->key.clock == b->key.clock && (a->key.host != b->key.host || a->key.vm != b->key.vm) &&
	       a->present_ns + b->present_ns > (u128)both_ns + MIN(both_ns / 2, LONGEST_MIGRATION_NS);
}

static bool any_ran_at_once(struct stay *const *order, size_t count)
{
	for (size_t i = 0; i < count; i++)
		for (size_t j = i + 1; j < count; j++)
			if (ran_at_once(order[i], order[j]))
				return true;
	return false;
}

static int by_family_and_group(const void *any_a, const void *any_b)
{
	const struct stay *a = *(struct stay *const *)any_a, *b = *(struct stay *const *)any_b;

	return COMPARE(a->family, b->family) ?: COMPARE(a->key.group, b->key.group);
}

static void find_families(struct vm_stays *stays)
{
	struct keymap families = { 0 };

	for (struct stay *stay = stays->list.items; stay < stays->list.items + stays->list.count; stay++) {
		struct vm vm = vm_of_number(&stays->vms, stay->key.vm);

		stay->family = vm_family_number(&families, &vm, keymap_key(&stays->places, stay->key.host));
	}
	keymap_release(&families);
}

static void set_reach(struct stay *const *order, size_t count, enum vm_reach reach)
{
	for (size_t i = 0; i < count; i++)
		order[i]->reach = reach;
}

/* Leaves VM_REACH_FLEET on a family that is one VM. */
static void split_family(const struct vm_stays *stays, struct stay *const *order, size_t count)
{
	struct vm vm = vm_of_number(&stays->vms, order[0]->key.vm);

	if (vm_id_is_unique(vm.id) || !any_ran_at_once(order, count))
		return;
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && order[end]->key.group == order[first]->key.group)
			end++;
		set_reach(order + first, end - first,
			  !vm_can_be_followed(&vm) || any_ran_at_once(order + first, end - first)
				  ? VM_REACH_HOST
				  : VM_REACH_GROUP);
	}
}

static void find_firsts(struct vm_stays *stays)
{
	VECTOR(uint32_t) firsts = { 0 };
	struct keymap numbers = { 0 };

	for (uint32_t i = 0; i < stays->list.count; i++) {
		struct stay *stay = &stays->list.items[i];
		const uint32_t keys[][3] = {
			[VM_REACH_FLEET] = { VM_REACH_FLEET, stay->family },
			[VM_REACH_GROUP] = { VM_REACH_GROUP, stay->family, stay->key.group },
			[VM_REACH_HOST] = { VM_REACH_HOST, stay->key.vm, stay->key.host },
		};
		uint32_t number = keymap_add(&numbers, keys[stay->reach], sizeof(*keys));

		if (number >= firsts.count)
			*VECTOR_PUSH(&firsts) = i;
		stay->first = firsts.items[number];
		stays->list.items[stay->first].restarted |=
			stays->list.items[stay->first].key.vm != stay->key.vm;
	}
	free(firsts.items);
	keymap_release(&numbers);
}

void vm_stays_settle(struct vm_stays *stays)
{
	size_t count = stays->list.count;
	struct stay **order = xcalloc(count, sizeof(*order));

	find_families(stays);
	for (size_t i = 0; i < count; i++)
		order[i] = &stays->list.items[i];
	qsort(order, count, sizeof(*order), by_family_and_group);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && order[end]->family == order[first]->family)
			end++;
		split_family(stays, order + first, end - first);
	}
	find_firsts(stays);
	free(order);
}

uint32_t vm_stays_first(const struct vm_stays *stays, uint32_t stay)
{
	return stays->list.items[stay].first;
}

bool vm_stays_restarted(const struct vm_stays *stays, uint32_t stay)
{
	return stays->list.items[vm_stays_first(stays, stay)].restarted;
}

enum vm_reach vm_stays_reach(const struct vm_stays *stays, uint32_t stay)
{
	struct vm vm = vm_of_number(&stays->vms, stays->list.items[stay].key.vm);

	return vm_can_be_followed(&vm) ? stays->list.items[stay].reach : VM_REACH_HOST;
}
