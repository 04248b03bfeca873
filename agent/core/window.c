/*
 * window.c: the samples of one quantum, gathered by thread, and the summary that they become.
 *
 * Single samples go into a tally of their thread or VM, whose integer sums are exact and cheap. Closing
 * folds the tallies into the cells of the summary, which is where samples merged from the kernel go at once.
 */
#include "agent/core/window.h"

#include <stdlib.h>

#include "agent/core/tally.h"
#include "common/base/keymap.h"
#include "common/model/reason_names.h"
#include "common/model/vm_identity.h"

#define RECENT_BITS 6
#define WAITING_SAMPLES 64

/* A reason within some scope, which is a thread, a VM or nothing. It has no padding, so it can be hashed. */
struct scoped_reason {
	uint64_t key;
	uint32_t event, scope;
};

struct thread_cell {
	struct scoped_reason reason;
	struct tally tally;
	/* The histogram has all samples. One that widens it goes into the moments here, the rest into
	 * `tally`. */
	struct stats stats;
	struct thread *thread;
};

struct thread {
	struct window_thread public;
	uint32_t number;
	int32_t vcpu_id;			      /* KVM's */
	struct thread_cell *recent[1 << RECENT_BITS]; /* spares nearly all samples the hash table */
};

struct waiting_sample {
	struct thread *thread;
	struct thread_cell **recent, *cell;
	uint64_t key, duration_ns;
	enum event_kind event;
	unsigned bucket;
};

struct vm_state {
	struct vm vm;
	uint32_t thread_count, access_key_count;
	bool has_times;
};

struct cell_key {
	uint32_t reason, vm;
	int32_t vcpu;
};

struct window {
	struct window_config config;
	uint64_t generation, lost_events, unpaired;
	struct arena arena, closed_arena; /* of this quantum, and of the last summary */

	struct keymap vm_keys;
	VECTOR(struct vm_state) vms;
	uint32_t thread_count;
	struct keymap vcpu_keys; /* (VM, number) */
	VECTOR(struct thread *) vcpu_holders;
	struct keymap thread_cell_keys;
	VECTOR(struct thread_cell *) thread_cells;
	struct keymap pool; /* the access keys that VMs were granted */
	struct keymap reasons, cell_keys;
	VECTOR(struct stats) cells;
	struct waiting_sample waiting[WAITING_SAMPLES];
	size_t waiting_count;
};

struct window *window_new(const struct window_config *config)
{
	struct window *win = xcalloc(1, sizeof(*win));

	win->config = *config;
	return win;
}

static void each_keymap(struct window *win, void (*apply)(struct keymap *map))
{
	apply(&win->vm_keys);
	apply(&win->vcpu_keys);
	apply(&win->thread_cell_keys);
	apply(&win->pool);
	apply(&win->reasons);
	apply(&win->cell_keys);
}

void window_free(struct window *win)
{
	if (!win)
		return;
	each_keymap(win, keymap_release);
	arena_release(&win->arena);
	arena_release(&win->closed_arena);
	free(win->vms.items);
	free(win->vcpu_holders.items);
	free(win->thread_cells.items);
	free(win->cells.items);
	free(win);
}

unsigned window_events(const struct window *win)
{
	return win->config.events;
}

uint64_t window_generation(const struct window *win)
{
	return win->generation;
}

void window_count_losses(struct window *win, uint64_t lost_events, uint64_t unpaired)
{
	win->lost_events += lost_events;
	win->unpaired += unpaired;
}

static uint32_t find_vm(struct window *win, const struct vm *vm)
{
	uint32_t index = vm_number(&win->vm_keys, vm);

	if (index == win->vms.count)
		*VECTOR_PUSH(&win->vms) =
			(struct vm_state){ .vm = {
						   .name = arena_strdup(&win->arena, vm->name),
						   .id = arena_strdup(&win->arena, vm->id),
						   .pid = vm->pid,
						   .labels = labels_copy(&vm->labels, &win->arena),
					   } };
	return index;
}

/*
 * One thread may have the VMM's number and another only KVM's id. If that gives two vCPUs of a VM the same
 * number, the one with only the id is left without.
 */
static void claim_vcpu_number(struct window *win, struct thread *thread)
{
	const uint32_t key[] = { thread->public.vm_index, thread->public.vcpu };
	struct thread **holder, *loser = thread;
	uint32_t index;

	if (thread->public.vcpu == VCPU_NONE || thread->vcpu_id == VCPU_NONE)
		return;
	index = keymap_add(&win->vcpu_keys, key, sizeof(key));
	if (index == win->vcpu_holders.count)
		*VECTOR_PUSH(&win->vcpu_holders) = thread;
	holder = &win->vcpu_holders.items[index];
	if ((*holder)->public.vcpu != thread->public.vcpu)
		*holder = thread;
	if ((*holder)->vcpu_id == thread->vcpu_id)
		return;
	if ((*holder)->public.vcpu == (*holder)->vcpu_id) {
		loser = *holder;
		*holder = thread;
	}
	loser->public.vcpu = VCPU_NONE;
}

void window_learn_vcpu(struct window *win, struct window_thread *public, const struct thread_id *id)
{
	struct thread *thread = CONTAINER_OF(public, struct thread, public);
	struct vm vm = { .name = "", .id = "" };

	if (id->vcpu == thread->vcpu_id || id->vcpu == VCPU_NONE)
		return;
	public->vcpu = thread->vcpu_id = id->vcpu;
	win->config.directory->identify(win->config.directory, id, &vm, &public->vcpu);
	claim_vcpu_number(win, thread);
}

struct window_thread *window_add_thread(struct window *win, const struct thread_id *id)
{
	struct thread *thread = ARENA_NEW(&win->arena, struct thread, 1);
	struct vm vm = { .name = "", .id = "" };

	thread->number = win->thread_count++;
	thread->public.vcpu = thread->vcpu_id = id->vcpu;
	win->config.directory->identify(win->config.directory, id, &vm, &thread->public.vcpu);
	thread->public.vm_index = find_vm(win, &vm);
	thread->public.vm = win->vms.items[thread->public.vm_index].vm;
	win->vms.items[thread->public.vm_index].thread_count++;
	claim_vcpu_number(win, thread);
	return &thread->public;
}

void window_end_thread(struct window *win, const struct thread_id *thread, uint64_t time_ns)
{
	if (win->config.directory->end_thread)
		win->config.directory->end_thread(win->config.directory, thread, time_ns);
}

/* Returns `key`, or CODE_OTHER if the pool has no room for it. */
static uint64_t admit_key(struct window *win, uint32_t vm_index, enum event_kind event, uint64_t key)
{
	struct scoped_reason wanted = { key, event, vm_index };
	uint32_t *granted = &win->vms.items[vm_index].access_key_count;
	uint32_t shared = win->config.shared_pool;
	bool pool_is_empty = keymap_count(&win->pool) >= (shared ?: WINDOW_KEYS_PER_HOST);

	if (!win->config.capped || !event_is_access(event) || key == CODE_OTHER ||
	    keymap_find(&win->pool, &wanted, sizeof(wanted)) != KEYMAP_NONE)
		return key;
	if (*granted >= (pool_is_empty ? WINDOW_KEYS_ASSURED : shared ?: WINDOW_KEYS_PER_VM))
		return CODE_OTHER;
	keymap_add(&win->pool, &wanted, sizeof(wanted));
	++*granted;
	return key;
}

static __attribute__((noinline)) struct thread_cell *
find_thread_cell(struct window *win, struct thread *thread, enum event_kind event, uint64_t key)
{
	uint32_t vm_index = thread->public.vm_index;
	struct scoped_reason reason = { admit_key(win, vm_index, event, key), event,
					win->config.per_vcpu ? thread->number : vm_index };
	uint32_t index = keymap_add(&win->thread_cell_keys, &reason, sizeof(reason));

	if (index == win->thread_cells.count) {
		struct thread_cell cell = { .reason = reason, .thread = thread };

		*VECTOR_PUSH(&win->thread_cells) = arena_copy(&win->arena, &cell, sizeof(cell));
	}
	return win->thread_cells.items[index];
}

static __attribute__((noinline)) void widen(struct window *win, struct stats *stats, uint64_t duration_ns)
{
	struct moments one = {
		.total_ns = duration_ns, .count = 1, .min_ns = duration_ns, .max_ns = duration_ns
	};
	uint16_t bucket = bucket_of(duration_ns);

	stats_merge(stats, &one, &(struct histogram){ &bucket, &one.count, 1 }, &win->arena);
}

static void settle_cell(struct window *win, struct waiting_sample *sample)
{
	struct thread_cell *cell = *sample->recent;

	if (!cell || cell->reason.key != sample->key || cell->reason.event != sample->event)
		cell = *sample->recent = find_thread_cell(win, sample->thread, sample->event, sample->key);
	sample->cell = cell;
	if (cell->stats.counts)
		__builtin_prefetch(&cell->stats.counts[sample->bucket] - cell->stats.first_bucket);
}

static void count_sample(struct window *win, const struct waiting_sample *sample)
{
	struct thread_cell *cell = sample->cell;
	unsigned slot = sample->bucket - cell->stats.first_bucket;

	if (slot < cell->stats.bucket_count) {
		cell->stats.counts[slot]++;
		tally_add(&cell->tally, sample->duration_ns);
	} else {
		widen(win, &cell->stats, sample->duration_ns);
	}
}

/*
 * With a thousand vCPUs, each step from thread to cell to bucket misses the cache. Taking one step for many
 * samples at a time lets those misses overlap.
 */
static __attribute__((noinline)) void count_waiting(struct window *win)
{
	struct waiting_sample *end = win->waiting + win->waiting_count;

	for (const struct waiting_sample *sample = win->waiting; sample < end; sample++) {
		const struct thread_cell *guess = *sample->recent;

		if (guess) {
			__builtin_prefetch(guess);
			__builtin_prefetch(&guess->tally.inverted_min_ns);
			__builtin_prefetch(&guess->stats.counts);
		}
	}
	for (struct waiting_sample *sample = win->waiting; sample < end; sample++)
		settle_cell(win, sample);
	for (const struct waiting_sample *sample = win->waiting; sample < end; sample++)
		count_sample(win, sample);
	win->waiting_count = 0;
}

/* Keys that differ only in their low bits, as the reasons of one ISA do, never share a place. */
static size_t recent_place(enum event_kind event, uint64_t key)
{
	return (key + (((key >> RECENT_BITS) * 8 + event) * 0x9e3779b97f4a7c15 >> (64 - RECENT_BITS))) %
	       (1 << RECENT_BITS);
}

void window_add(struct window *win, struct window_thread *public, enum event_kind event, uint64_t key,
		uint64_t duration_ns)
{
	struct thread *thread = CONTAINER_OF(public, struct thread, public);
	struct thread_cell **recent = &thread->recent[recent_place(event, key)];

	__builtin_prefetch(recent);
	win->waiting[win->waiting_count++] = (struct waiting_sample){
		thread, recent, NULL, key, duration_ns, event, bucket_of(duration_ns)
	};
	if (win->waiting_count == WAITING_SAMPLES)
		count_waiting(win);
}

static struct stats *find_cell(struct window *win, const struct window_thread *thread, enum event_kind event,
			       uint64_t key)
{
	struct scoped_reason reason = { key, event };
	struct cell_key cell = { keymap_add(&win->reasons, &reason, sizeof(reason)), thread->vm_index,
				 win->config.per_vcpu ? thread->vcpu : VCPU_NONE };
	uint32_t index = keymap_add(&win->cell_keys, &cell, sizeof(cell));

	if (index == win->cells.count)
		*VECTOR_PUSH(&win->cells) = (struct stats){ 0 };
	return &win->cells.items[index];
}

void window_merge(struct window *win, const struct window_thread *thread, const struct reason *reason,
		  const struct moments *moments, const struct histogram *histogram)
{
	if (!moments->count || !(win->config.events & 1u << reason->event))
		return;
	stats_merge(find_cell(win, thread, reason->event,
			      admit_key(win, thread->vm_index, reason->event, reason_key(reason))),
		    moments, histogram, &win->arena);
}

struct reason window_reason(const struct window *win, enum event_kind event, uint64_t key,
			    struct arena *arena)
{
	const struct reason_names *names = win->config.names;
	struct reason reason = { .code = key & CODE_OTHER, .event = event, .isa = key >> 62 };
	const char *kernels_name = NULL;

	if (names && !event_is_access(event))
		kernels_name =
			names->lookup(names, event, reason.isa, code_without_flags(reason.isa, reason.code));
	reason.name = reason_name(&reason, kernels_name, arena);
	return reason;
}

static void fold_thread_cells(struct window *win)
{
	struct arena scratch = { 0 };

	for (size_t i = 0; i < win->thread_cells.count; i++) {
		struct thread_cell *cell = win->thread_cells.items[i];
		struct stats *into =
			find_cell(win, &cell->thread->public, cell->reason.event, cell->reason.key);
		struct histogram histogram;

		if (cell->tally.count) {
			struct moments tallied = tally_moments(&cell->tally);

			moments_merge(&cell->stats.moments, &tallied);
		}
		if (!into->moments.count) {
			*into = cell->stats;
			continue;
		}
		arena_reset(&scratch);
		histogram = stats_histogram(&cell->stats, &scratch);
		stats_merge(into, &cell->stats.moments, &histogram, &win->arena);
	}
	arena_release(&scratch);
}

static void take_census(struct window *win)
{
	struct vm_directory *directory = win->config.directory;
	size_t count = 0;
	const struct vm *vms = directory->census ? directory->census(directory, &count) : NULL;

	for (size_t i = 0; i < count; i++) {
		uint32_t index = find_vm(win, &vms[i]);
		struct vm_state *state = &win->vms.items[index];

		/* A VM that was restarted within the quantum is there twice, under one id. */
		state->has_times = true;
		measures_merge(&state->vm.measures, &vms[i].measures, &win->arena);
	}
}

static void list_vms(struct window *win, struct summary *summary)
{
	struct vm *vms = ARENA_NEW(&win->arena, struct vm, win->vms.count);

	for (size_t i = 0; i < win->vms.count; i++) {
		const struct vm_state *state = &win->vms.items[i];

		vms[i] = state->vm;
		if (!state->has_times)
			vms[i].measures = measures_of_vm_times(
				(u128[VM_TIME_COUNT]){ summary->measured_ns,
						       summary->measured_ns * state->thread_count },
				&win->arena);
	}
	summary->vms = vms;
	summary->vm_count = win->vms.count;
}

static void list_cells(struct window *win, struct summary *summary)
{
	struct reason *reasons = ARENA_NEW(&win->arena, struct reason, keymap_count(&win->reasons));
	struct cell *cells = ARENA_NEW(&win->arena, struct cell, win->cells.count);

	for (size_t i = 0; i < keymap_count(&win->reasons); i++) {
		const struct scoped_reason *reason = keymap_key(&win->reasons, i);

		reasons[i] = window_reason(win, reason->event, reason->key, &win->arena);
	}
	for (size_t i = 0; i < win->cells.count; i++) {
		const struct cell_key *key = keymap_key(&win->cell_keys, i);
		const struct stats *stats = &win->cells.items[i];

		cells[i] = (struct cell){ stats->moments, stats_histogram(stats, &win->arena), key->reason,
					  key->vm, key->vcpu };
	}
	summary->reasons = reasons;
	summary->reason_count = keymap_count(&win->reasons);
	summary->cells = cells;
	summary->cell_count = win->cells.count;
}

static void start_next_quantum(struct window *win)
{
	struct arena spare = win->closed_arena;

	win->closed_arena = win->arena;
	win->arena = spare;
	arena_reset(&win->arena);
	each_keymap(win, keymap_reset);
	win->vms.count = win->vcpu_holders.count = win->thread_cells.count = win->cells.count = 0;
	win->thread_count = 0;
	win->lost_events = win->unpaired = 0;
	win->generation++;
}

struct summary *window_close(struct window *win, uint64_t start_ns, uint64_t length_ns, uint64_t measured_ns)
{
	struct summary *summary = ARENA_NEW(&win->arena, struct summary, 1);

	*summary = (struct summary){
		.host = "",
		.host_group = "",
		.start_ns = start_ns,
		.length_ns = length_ns,
		.measured_ns = measured_ns,
		.lost_events = win->lost_events,
		.unpaired = win->unpaired,
		.events = win->config.events,
	};
	count_waiting(win);
	fold_thread_cells(win);
	take_census(win);
	list_vms(win, summary);
	list_cells(win, summary);
	start_next_quantum(win);
	return summary;
}
