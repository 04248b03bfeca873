/* baselines.c: keeps the hosts, VMs and series, and learns what is usual for each. */
#include "aggregator/alerts/checks/latency/baselines.h"

#include <math.h>
#include <stdlib.h>

/* Guests choose ports and addresses, and so could make series without end. */
#define MAX_SERIES_OF_VM 256
#define MAX_VMS_OF_HOST 8192
#define MAX_REASONS (UINT16_MAX - 1)
#define LEAST_SLOT_EXITS 5
#define ARRIVAL_TRIES 5
/* A host that is out for repair comes back to its baselines. */
#define KEEP_HOST_NS (7 * NS_PER_DAY)
/* Of a host's VMs that have no baseline yet and missed the last step, so many are kept in case they return.
 */
#define MAX_ABSENT_NEWCOMERS 64

struct baselines *baselines_new(const struct rule *rule)
{
	struct baselines *baselines = xcalloc(1, sizeof(*baselines));
	double slot_ns = time_ceil((rule->baseline_ns + rule->lag_ns) / SLOTS, rule->step_ns);

	baselines->rule = rule;
	baselines->slot_ns = slot_ns;
	baselines->lag_slots = MIN(ceil(rule->lag_ns / slot_ns), SLOTS - 1);
	baselines->window_slots = MIN(ceil(rule->baseline_ns / slot_ns), SLOTS - baselines->lag_slots);
	baselines->least_slots = MIN(ceil(rule->warm_up_ns / slot_ns), baselines->window_slots);
	return baselines;
}

static void release_vm(struct watched_vm *vm)
{
	free(vm->name);
	free(vm->id);
	free(vm->series.items);
}

static void forget_vms(struct watched_host *host)
{
	for (size_t i = 0; i < host->vms.count; i++)
		release_vm(&host->vms.items[i]);
	free(host->vms.items);
	memset(&host->vms, 0, sizeof(host->vms));
}

void baselines_free(struct baselines *baselines)
{
	if (!baselines)
		return;
	for (size_t i = 0; i < baselines->hosts.count; i++) {
		forget_vms(&baselines->hosts.items[i]);
		free(baselines->hosts.items[i].streaks.items);
	}
	keymap_release(&baselines->host_numbers);
	keymap_release(&baselines->group_numbers);
	keymap_release(&baselines->reason_numbers);
	keymap_release(&baselines->label_numbers);
	free(baselines->hosts.items);
	free(baselines->reason_names.items);
	free(baselines->label_sets.items);
	free(baselines->scratch.items);
	arena_release(&baselines->arena);
	free(baselines);
}

static uint32_t number_labels(struct baselines *baselines, const struct labels *labels)
{
	size_t size_bytes = 0;
	uint32_t number;
	char *end;

	for (size_t i = 0; i < labels->count; i++)
		size_bytes += strlen(labels->items[i].key) + strlen(labels->items[i].value) + 2;
	end = VECTOR_RESERVE(&baselines->scratch, size_bytes);
	for (size_t i = 0; i < labels->count; i++)
		end = stpcpy(stpcpy(end, labels->items[i].key) + 1, labels->items[i].value) + 1;
	number = keymap_add(&baselines->label_numbers, baselines->scratch.items, size_bytes);
	if (number == baselines->label_sets.count)
		*VECTOR_PUSH(&baselines->label_sets) = labels_copy(labels, &baselines->arena);
	return number;
}

struct watched_host *baselines_host(struct baselines *baselines, const char *name, const char *group,
				    const struct labels *labels, uint64_t at_ns)
{
	uint32_t number = keymap_add(&baselines->host_numbers, name, strlen(name));
	uint32_t set = number_labels(baselines, labels);
	struct watched_host *host;

	if (number == baselines->hosts.count)
		*VECTOR_PUSH(&baselines->hosts) =
			(struct watched_host){ keymap_key(&baselines->host_numbers, number), .labels = set,
					       .old_labels = set };
	host = &baselines->hosts.items[number];
	if (at_ns >= host->newest_ns) {
		host->newest_ns = at_ns;
		host->new_labels = set;
		host->group = keymap_add(&baselines->group_numbers, group, strlen(group));
	}
	return host;
}

struct watched_host *baselines_find_host(const struct baselines *baselines, const char *name)
{
	uint32_t number = keymap_find(&baselines->host_numbers, name, strlen(name));

	return number == KEYMAP_NONE ? NULL : &baselines->hosts.items[number];
}

int baselines_reason(struct baselines *baselines, uint64_t key, const char *name)
{
	uint32_t number = keymap_find(&baselines->reason_numbers, &key, sizeof(key));

	if (number != KEYMAP_NONE)
		return number;
	if (baselines->reason_names.count == MAX_REASONS)
		return -1;
	*VECTOR_PUSH(&baselines->reason_names) = arena_strdup(&baselines->arena, name);
	return keymap_add(&baselines->reason_numbers, &key, sizeof(key));
}

/* As VECTOR_PUSH, but grows by a sixteenth: with millions of series, doubling wastes a third of all memory.
 */
#define PUSH_SPARINGLY(vector)                                                               \
	({                                                                                   \
		if ((vector)->count == (vector)->capacity) {                                 \
			(vector)->capacity += 1 + (vector)->capacity / 16;                   \
			(vector)->items = xreallocarray((vector)->items, (vector)->capacity, \
							sizeof(*(vector)->items));           \
		}                                                                            \
		&(vector)->items[(vector)->count++];                                         \
	})

struct watched_vm *host_vm(struct watched_host *host, const struct vm *vm, size_t likely_index)
{
	uint64_t key = vm_hash(vm);
	struct watched_vm *added;

	if (likely_index < host->vms.count && host->vms.items[likely_index].key == key)
		return &host->vms.items[likely_index];
	for (size_t i = 0; i < host->vms.count; i++)
		if (host->vms.items[i].key == key)
			return &host->vms.items[i];
	if (host->vms.count == MAX_VMS_OF_HOST)
		return NULL;
	added = PUSH_SPARINGLY(&host->vms);
	*added = (struct watched_vm){ key, xstrdup(vm->name), xstrdup(vm->id), vm->pid };
	return added;
}

struct series *vm_series(struct watched_vm *vm, uint16_t reason, size_t likely_index)
{
	struct series *added;

	if (likely_index < vm->series.count && vm->series.items[likely_index].reason == reason)
		return &vm->series.items[likely_index];
	for (size_t i = 0; i < vm->series.count; i++)
		if (vm->series.items[i].reason == reason)
			return &vm->series.items[i];
	if (vm->series.count == MAX_SERIES_OF_VM)
		return NULL;
	added = PUSH_SPARINGLY(&vm->series);
	*added = (struct series){ .reason = reason };
	return added;
}

/* Of an even count it takes the upper middle value, so that a baseline errs on the side of not firing. */
static small_float median(const small_float *values, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		unsigned below = 0, at_most = 0;

		for (unsigned j = 0; j < count; j++) {
			below += values[j] < values[i];
			at_most += values[j] <= values[i];
		}
		if (below <= count / 2 && count / 2 < at_most)
			return values[i];
	}
	return 0;
}

static void work_out_baseline(const struct baselines *baselines, struct series *series)
{
	unsigned lag = baselines->lag_slots;
	unsigned count = series->slot_count < lag + baselines->least_slots
				 ? 0
				 : MIN(series->slot_count - lag, baselines->window_slots);

	series->mean_ns = median(series->slot_means + lag, count);
	series->load_ns = median(series->slot_loads + lag, count);
}

void series_fill(const struct baselines *baselines, struct series *series, small_float mean_ns,
		 small_float load_ns, unsigned count)
{
	series->slot_count = MIN(count, SLOTS);
	for (unsigned i = 0; i < SLOTS; i++) {
		series->slot_means[i] = mean_ns;
		series->slot_loads[i] = load_ns;
	}
	work_out_baseline(baselines, series);
}

void series_accept(const struct baselines *baselines, const struct watched_vm *vm, struct series *series)
{
	float time_ns = series->slot_time_ns + series->time_ns, exits = series->slot_exits + series->exits;

	if (series->exits)
		series_fill(baselines, series, small_from(time_ns / exits),
			    small_from(time_ns / (vm->slot_seconds + vm->seconds)),
			    baselines->lag_slots + baselines->least_slots);
}

static void close_slot_of_series(const struct baselines *baselines, struct series *series, float seconds)
{
	if (!series->tainted && series->slot_exits >= LEAST_SLOT_EXITS) {
		memmove(series->slot_means + 1, series->slot_means, (SLOTS - 1) * sizeof(small_float));
		memmove(series->slot_loads + 1, series->slot_loads, (SLOTS - 1) * sizeof(small_float));
		series->slot_means[0] = small_from(series->slot_time_ns / series->slot_exits);
		series->slot_loads[0] = small_from(series->slot_time_ns / seconds);
		series->slot_count = MIN(series->slot_count + 1, SLOTS);
		work_out_baseline(baselines, series);
	}
	series->slot_exits = series->slot_time_ns = 0;
	series->tainted = false;
}

static bool has_baseline(const struct watched_vm *vm)
{
	for (size_t i = 0; i < vm->series.count; i++)
		if (vm->series.items[i].mean_ns)
			return true;
	return false;
}

/* Returns whether the VM is worth keeping. Its absence counts only while its host reports. */
static bool close_slot_of_vm(const struct baselines *baselines, const struct watched_host *host,
			     struct watched_vm *vm)
{
	uint64_t absent_ns = host->seen_ns - MIN(host->seen_ns, vm->seen_ns);
	size_t kept = 0;

	for (size_t i = 0; i < vm->series.count; i++) {
		struct series *series = &vm->series.items[i];

		close_slot_of_series(baselines, series, vm->slot_seconds);
		/* Make room for reasons that do occur. */
		if ((series->slot_count || vm->series.count < MAX_SERIES_OF_VM) && kept++ != i)
			vm->series.items[kept - 1] = *series;
	}
	vm->series.count = kept;
	vm->slot_seconds = 0;
	return absent_ns <=
	       (has_baseline(vm) && !vm->moved ? 2 * baselines->rule->baseline_ns : baselines->slot_ns);
}

static void close_slot(struct baselines *baselines, uint64_t now_ns)
{
	for (size_t i = 0; i < baselines->hosts.count; i++) {
		struct watched_host *host = &baselines->hosts.items[i];
		size_t kept = 0;

		/* A day of slots must bear the clock out, so that one that jumps ahead forgets nothing. */
		host->idle_slots = host->seconds ? 0 : host->idle_slots + 1;
		if (MAX(host->seen_ns, host->newest_ns) + KEEP_HOST_NS < now_ns &&
		    host->idle_slots * baselines->slot_ns > NS_PER_DAY)
			forget_vms(host);
		for (size_t j = 0; j < host->vms.count; j++) {
			struct watched_vm *vm = &host->vms.items[j];

			if (close_slot_of_vm(baselines, host, vm) || vm->seconds)
				host->vms.items[kept++] = *vm;
			else
				release_vm(vm);
		}
		host->vms.count = kept;
	}
}

static const char *cpu_of(const struct baselines *baselines, uint32_t labels)
{
	return labels_get(&baselines->label_sets.items[labels], "cpu");
}

static void forget_baselines(const struct baselines *baselines, struct watched_host *host)
{
	for (struct watched_vm *vm = host->vms.items; vm < END_OF(&host->vms); vm++) {
		vm->seen_ns = 0;
		for (size_t i = 0; i < vm->series.count; i++)
			series_fill(baselines, &vm->series.items[i], 0, 0, 0);
	}
}

static void note_labels(const struct baselines *baselines, struct watched_host *host, uint64_t now_ns)
{
	const char *old_cpu = cpu_of(baselines, host->labels), *cpu = cpu_of(baselines, host->new_labels);

	if (host->new_labels == host->labels)
		return;
	/* A new CPU model means that another machine has taken the host's name. */
	if (old_cpu && cpu && strcmp(old_cpu, cpu))
		forget_baselines(baselines, host);
	host->old_labels = host->labels;
	host->labels = host->new_labels;
	host->changed_ns = now_ns;
}

bool baselines_begin_step(struct baselines *baselines, uint64_t start_ns, uint64_t end_ns)
{
	/* Steps with no data are skipped, and one of them may have been the end of a slot. */
	bool closes = baselines->learned_until_ns % baselines->slot_ns &&
		      baselines->learned_until_ns < time_floor(start_ns, baselines->slot_ns);

	if (closes)
		close_slot(baselines, start_ns);
	for (size_t i = 0; i < baselines->hosts.count; i++) {
		struct watched_host *host = &baselines->hosts.items[i];

		if (!host->seconds)
			continue;
		note_labels(baselines, host, end_ns);
		for (struct watched_vm *vm = host->vms.items; vm < END_OF(&host->vms); vm++) {
			if (!vm->seconds)
				continue;
			if (vm->seen_ns < start_ns) {
				vm->known_ns = vm->seen_ns;
				vm->tries = ARRIVAL_TRIES;
			}
			vm->seen_ns = end_ns;
			vm->moved = false;
			baselines->has_arrivals |= vm->tries;
		}
	}
	return closes;
}

static void end_step_of_vm(struct watched_vm *vm)
{
	for (struct series *series = vm->series.items; series < END_OF(&vm->series); series++) {
		series->past_excess_ns[1] = series->past_excess_ns[0];
		series->past_excess_ns[0] =
			series->mean_ns ? series->time_ns - series->exits * small_value(series->mean_ns) : 0;
		series->slot_exits += series->exits;
		series->slot_time_ns += series->time_ns;
		series->tainted |= series->covered;
		series->covered = false;
		series->exits = series->time_ns = series->long_squares = 0;
	}
	vm->slot_seconds += vm->seconds;
	vm->seconds = vm->vcpu_seconds = vm->runq_ns = vm->watched_ns = 0;
}

/* A build farm starts hundreds of VMs in each step, and none lives long enough to be judged. */
static void forget_short_lived_vms(struct watched_host *host)
{
	size_t kept = 0, absent = 0;

	for (struct watched_vm *vm = host->vms.items; vm < END_OF(&host->vms); vm++) {
		if (!vm->seconds && !has_baseline(vm) && ++absent > MAX_ABSENT_NEWCOMERS)
			release_vm(vm);
		else if (&host->vms.items[kept++] != vm)
			host->vms.items[kept - 1] = *vm;
	}
	host->vms.count = kept;
}

bool baselines_end_step(struct baselines *baselines, uint64_t end_ns)
{
	bool closes = end_ns % baselines->slot_ns == 0;

	for (size_t i = 0; i < baselines->hosts.count; i++) {
		struct watched_host *host = &baselines->hosts.items[i];

		if (!host->seconds)
			continue;
		forget_short_lived_vms(host);
		for (size_t j = 0; j < host->vms.count; j++)
			end_step_of_vm(&host->vms.items[j]);
		host->seconds = 0;
		host->seen_ns = end_ns;
		host->idle_slots = 0;
		/* After the clock has been set back, the newest summary is not the one with the latest date.
		 */
		host->newest_ns = MIN(host->newest_ns, end_ns);
	}
	if (closes)
		close_slot(baselines, end_ns);
	baselines->learned_until_ns = end_ns;
	baselines->has_arrivals = false;
	return closes;
}
