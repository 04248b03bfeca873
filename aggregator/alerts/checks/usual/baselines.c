/* baselines.c: keeps the hosts, VMs and series of a check. */
#include "aggregator/alerts/checks/usual/baselines.h"

#include <math.h>
#include <stdlib.h>

#define MAX_VMS_OF_HOST 8192

void baselines_init(struct baselines *self, const struct rule *rule)
{
	double slot_ns = time_ceil((rule->baseline_ns + rule->lag_ns) / SLOTS, rule->step_ns);

	self->rule = rule;
	self->slot_ns = slot_ns;
	self->lag_slots = MIN(ceil(rule->lag_ns / slot_ns), SLOTS - 1);
	self->window_slots = MIN(ceil(rule->baseline_ns / slot_ns), SLOTS - self->lag_slots);
	self->least_slots = MIN(ceil(rule->warm_up_ns / slot_ns), self->window_slots);
	/* Half a slot less, since the time that a VM was measured for is never quite whole slots. */
	self->warm_up_hours =
		MIN((self->lag_slots + self->least_slots - 0.5) * slot_ns / NS_PER_HOUR, PAST_HOURS);
}

void vm_free(struct watched_vm *vm)
{
	for (size_t i = 0; i < HABITS; i++)
		free(vm->habits[i]);
	free(vm->name);
	free(vm->id);
	free(vm->series.items);
	free(vm);
}

void baselines_release(struct baselines *self)
{
	FOR_EACH_HOST(host, self) {
		FOR_EACH_VM(vm, host)
			vm_free(vm);
		for (size_t i = 0; i < host->reasons.count; i++)
			free(host->reasons.items[i].name);
		free(host->vms.items);
		free(host->running.items);
		free(host->reasons.items);
	}
	keymap_release(&self->host_numbers);
	keymap_release(&self->group_numbers);
	keymap_release(&self->label_numbers);
	keymap_release(&self->peer_numbers);
	free(self->hosts.items);
	free(self->label_sets.items);
	free(self->peers.items);
	free(self->streaks.items);
	arena_release(&self->arena);
	arena_release(&self->scratch);
}

static uint32_t number_labels(struct baselines *self, const struct labels *labels)
{
	uint64_t hash = 0;
	uint32_t number;

	for (const struct label *label = labels->items; label < END_OF(labels); label++)
		hash = text_hash(label->value, text_hash(label->key, hash));
	number = keymap_add(&self->label_numbers, &hash, sizeof(hash));
	if (number == self->label_sets.count)
		*VECTOR_PUSH(&self->label_sets) = labels_copy(labels, &self->arena);
	return number;
}

struct watched_host *baselines_host(struct baselines *self, const char *name, const char *group,
				    const struct labels *labels, uint64_t at_ns)
{
	uint32_t number = keymap_add_text(&self->host_numbers, name), set = number_labels(self, labels);
	struct watched_host *host;

	if (number == self->hosts.count)
		*VECTOR_PUSH(&self->hosts) = (struct watched_host){ keymap_key(&self->host_numbers, number),
								    .labels = set, .old_labels = set };
	host = &self->hosts.items[number];
	if (at_ns >= host->newest_ns) {
		host->newest_ns = at_ns;
		host->new_labels = set;
		host->group = keymap_add_text(&self->group_numbers, group);
	}
	return host;
}

void host_forget_trends(struct watched_host *host)
{
	FOR_EACH_VM(vm, host) {
		vm->costs[COST_WAITING].trend = vm->costs[COST_OVERHEAD].trend = (struct load_trend){ 0 };
		FOR_EACH_SERIES(series, vm)
			series->trend.hours = series->drift = 0;
	}
	host->waiting.hours = host->standing = 0;
	host->newcomers = (struct newcomers){ 0 };
}

void baselines_relabel(struct baselines *self, struct watched_host *host, uint64_t now_ns)
{
	const char *old_cpu = labels_get(&self->label_sets.items[host->labels], "cpu");
	const char *cpu = labels_get(&self->label_sets.items[host->new_labels], "cpu");
	/* A new CPU model means that another machine has taken the host's name. */
	bool is_replaced = old_cpu && cpu && strcmp(old_cpu, cpu);

	host->hardware = text_hash(cpu ?: host->name, !cpu);
	if (host->new_labels == host->labels)
		return;
	if (is_replaced)
		host_forget_trends(host);
	FOR_EACH_VM(vm, host) {
		vm->drift_hours = 0;
		if (is_replaced)
			vm->seen_ns = vm->series.count = 0;
	}
	host->newcomers.drift_hours = 0;
	host->old_labels = host->labels;
	host->labels = host->new_labels;
	host->changed_ns = now_ns;
}

const char *baselines_change(struct baselines *self, const struct watched_host *host, uint64_t within_ns)
{
	const struct labels *sets = self->label_sets.items;

	if (host->changed_ns + within_ns < self->step->end_ns)
		return NULL;
	return labels_changes(&sets[host->old_labels], &sets[host->labels], &self->scratch);
}

struct watched_host *baselines_find_host(const struct baselines *self, const char *name)
{
	uint32_t number = keymap_find(&self->host_numbers, name, strlen(name));

	return number == KEYMAP_NONE ? NULL : &self->hosts.items[number];
}

struct watched_vm *host_vm(struct watched_host *host, const struct vm *vm)
{
	uint64_t key = vm_hash(vm);
	size_t low = 0, high = host->vms.count;
	struct watched_vm *added;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (host->vms.items[middle]->key == key)
			return host->vms.items[middle];
		if (host->vms.items[middle]->key < key)
			low = middle + 1;
		else
			high = middle;
	}
	if (host->vms.count == MAX_VMS_OF_HOST)
		return NULL;
	added = xcalloc(1, sizeof(*added));
	*added = (struct watched_vm){ key, vm_hash(&(struct vm){ vm->name, vm->id }), xstrdup(vm->name),
				      xstrdup(vm->id), vm->pid };
	VECTOR_RESERVE(&host->vms, host->vms.count + 1);
	memmove(host->vms.items + low + 1, host->vms.items + low, (host->vms.count++ - low) * sizeof(added));
	return host->vms.items[low] = added;
}

uint16_t host_reason(struct watched_host *host, uint64_t key, const char *name)
{
	for (size_t i = 0; i < host->reasons.count; i++)
		if (host->reasons.items[i].key == key)
			return i;
	if (!name || host->reasons.count == ALL_REASONS)
		return ALL_REASONS;
	*VECTOR_PUSH(&host->reasons) = (struct host_reason){ key, xstrdup(name) };
	return host->reasons.count - 1;
}

struct series *vm_series(struct watched_host *host, struct watched_vm *vm, uint64_t key, const char *name,
			 size_t likely_index)
{
	struct series *items = vm->series.items;
	size_t count = vm->series.count;
	uint16_t reason;

	if (likely_index < count && host->reasons.items[items[likely_index].reason].key == key)
		return &items[likely_index];
	for (size_t i = 0; i < count; i++)
		if (host->reasons.items[items[i].reason].key == key)
			return &items[i];
	if (count == MAX_SERIES_OF_VM || (reason = host_reason(host, key, name)) == ALL_REASONS)
		return NULL;
	/* With millions of series, room that doubles would waste a third of all memory. */
	if (count == vm->series.capacity)
		vm->series.items =
			xreallocarray(items, vm->series.capacity += 1 + count / 16, sizeof(*items));
	vm->series.items[vm->series.count++] = (struct series){ .reason = reason };
	return &vm->series.items[count];
}

struct peer_level *baselines_peers(struct baselines *self, uint64_t key)
{
	uint32_t number = keymap_add(&self->peer_numbers, &key, sizeof(key));

	if (number == self->peers.count)
		*VECTOR_PUSH(&self->peers) = (struct peer_level){ 0 };
	return &self->peers.items[number];
}
