/* pool.c: empties the kernel's cells into a window, and hands cells and slots back to the programs. */
#include "agent/engines/bpf/pool.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/engines/bpf/mapped_array.h"
#include "common/base/times.h"

struct taken_slot {
	uint32_t number;
	bool ended;
	struct window_thread *thread; /* NULL until it is in this quantum's window */
};

struct pool {
	const struct loader *loader;
	struct window *win; /* that the threads are in, as of `generation` */
	uint64_t generation;
	struct mapped_array control_view, slots, cells;
	struct control *control;
	int free_slots_fd, free_cells_fd;
	int barrier_fd, barrier_inner_fd;
	struct ring_buffer *new_slots;
	VECTOR(struct taken_slot) taken;
	size_t kept_count; /* how many slots were still taken after the last drain */
	unsigned bank;	   /* the open one */
	uint64_t reported_lost;
	int fault; /* a negative errno that a callback or helper left for pool_drain to report */
};

static void give_back(struct pool *pool, int stack_fd, uint32_t number)
{
	if (bpf_map_update_elem(stack_fd, NULL, &number, 0) < 0)
		pool->fault = -errno;
}

static struct thread_id id_of(const struct slot *slot)
{
	uint32_t vcpu = __atomic_load_n(&slot->vcpu_plus_one, __ATOMIC_ACQUIRE) - 1;

	return (struct thread_id){ slot->tid, slot->pid, vcpu < VCPU_UNKNOWN ? (int32_t)vcpu : VCPU_NONE,
				   slot->index_plus_one, slot->taken_ns };
}

static void add_thread(struct pool *pool, struct taken_slot *taken)
{
	struct thread_id id = id_of(mapped_array_at(&pool->slots, taken->number));

	taken->thread = window_add_thread(pool->win, &id);
}

static int on_new_slot(void *context, void *record, size_t size_bytes)
{
	struct pool *pool = context;
	struct taken_slot taken = { .number = *(const uint32_t *)record };

	if (!mapped_array_at(&pool->slots, taken.number))
		return pool->fault = -errno;
	add_thread(pool, &taken);
	*VECTOR_PUSH(&pool->taken) = taken;
	return 0;
}

/*
 * The kernel returns from an update of a map of maps only when all BPF programs that were running have
 * ended. Unlike membarrier(2), that also works on hosts with nohz_full CPUs.
 */
static int wait_for_programs(const struct pool *pool)
{
	return bpf_map_update_elem(pool->barrier_fd, &(uint32_t){ 0 }, &pool->barrier_inner_fd, 0);
}

static int make_barrier(struct pool *pool)
{
	pool->barrier_inner_fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "kvmstat_inner", 4, 4, 1, NULL);
	if (pool->barrier_inner_fd < 0)
		return -errno;
	LIBBPF_OPTS(bpf_map_create_opts, options, .inner_map_fd = pool->barrier_inner_fd);

	pool->barrier_fd = bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, "kvmstat_barrier", 4, 4, 1, &options);
	return pool->barrier_fd < 0 ? -errno : 0;
}

static void set_switch(struct pool *pool, uint64_t time_ns)
{
	__atomic_store_n(&pool->control->bank_switch, BANK_SWITCH(time_ns, pool->bank), __ATOMIC_SEQ_CST);
}

static int set_up(struct pool *pool)
{
	const struct loader *loader = pool->loader;

	if (make_barrier(pool) < 0 ||
	    mapped_array_open(&pool->control_view, loader_map_fd(loader, ".bss"), sizeof(struct control), 1) <
		    0 ||
	    mapped_array_open(&pool->slots, loader_map_fd(loader, "slots"), sizeof(struct slot), SLOT_COUNT) <
		    0 ||
	    mapped_array_open(&pool->cells, loader_map_fd(loader, "cells"), sizeof(struct pool_cell),
			      CELL_COUNT) < 0)
		return -errno;
	pool->control = mapped_array_at(&pool->control_view, 0);
	if (!pool->control)
		return -errno;
	set_switch(pool, BANK_SWITCH_NEVER);
	for (uint64_t step = 0; step < SHORT_STEPS; step++)
		pool->control->short_buckets[step] =
			(bucket_of(step * SHORT_STEP_NS) + RANGE_SHIFT) % RANGE_BUCKETS;
	pool->new_slots = ring_buffer__new(loader_map_fd(loader, "new_slots"), on_new_slot, pool, NULL);
	if (!pool->new_slots)
		return -errno;
	pool->free_slots_fd = loader_map_fd(loader, "free_slots");
	pool->free_cells_fd = loader_map_fd(loader, "free_cells");
	for (uint32_t number = SLOT_COUNT - 1; number; number--)
		give_back(pool, pool->free_slots_fd, number);
	for (uint32_t number = CELL_COUNT - 1; number; number--)
		give_back(pool, pool->free_cells_fd, number);
	return pool->fault;
}

int pool_new(struct pool **out, const struct loader *loader, struct error *err)
{
	struct pool *pool = xcalloc(1, sizeof(*pool));

	*pool = (struct pool){ .loader = loader, .barrier_fd = -1, .barrier_inner_fd = -1 };
	int ret = set_up(pool);

	if (ret < 0) {
		pool_free(pool);
		return error_set(err, ret, "cannot set up the BPF maps: %s", strerror(-ret));
	}
	*out = pool;
	return 0;
}

void pool_free(struct pool *pool)
{
	if (!pool)
		return;
	ring_buffer__free(pool->new_slots);
	mapped_array_close(&pool->cells);
	mapped_array_close(&pool->slots);
	mapped_array_close(&pool->control_view);
	if (pool->barrier_fd >= 0)
		close(pool->barrier_fd);
	if (pool->barrier_inner_fd >= 0)
		close(pool->barrier_inner_fd);
	free(pool->taken.items);
	free(pool);
}

int pool_fd(const struct pool *pool)
{
	return ring_buffer__epoll_fd(pool->new_slots);
}

static bool has_cells(const struct bank *bank)
{
	return bank->cells[SHARE_REASONS] || bank->cells[SHARE_ACCESSES];
}

static bool bank_is_empty(const struct bank *bank)
{
	return !has_cells(bank) && !bank->lost && !bank->unpaired;
}

/* Adds the known threads to a new quantum at once. By its end, their ids may belong to other threads. */
static void follow_window(struct pool *pool, struct window *win)
{
	if (pool->win == win && pool->generation == window_generation(win))
		return;
	pool->win = win;
	pool->generation = window_generation(win);
	for (size_t i = 0; i < pool->taken.count; i++) {
		struct taken_slot *taken = &pool->taken.items[i];
		const struct slot *slot = mapped_array_at(&pool->slots, taken->number);

		taken->thread = NULL;
		if (!slot->ended || has_cells(&slot->banks[0]) || has_cells(&slot->banks[1]))
			add_thread(pool, taken);
	}
}

void pool_meet_threads(struct pool *pool, struct window *win)
{
	follow_window(pool, win);
	ring_buffer__consume(pool->new_slots);
}

bool pool_is_crowded(const struct pool *pool)
{
	return pool->taken.count >= pool->kept_count + ASSURED_THREADS;
}

enum isa pool_isa(const struct pool *pool)
{
	unsigned isa = __atomic_load_n(&pool->control->isa, __ATOMIC_RELAXED);

	return isa < ISA_COUNT ? isa : ISA_NONE;
}

uint64_t pool_end_bank_at(struct pool *pool, uint64_t time_ns)
{
	set_switch(pool, MIN(time_ns, BANK_SWITCH_NEVER));
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	return MAX(time_ns, now_ns);
}

static struct reason reason_of(uint64_t key, enum isa isa)
{
	enum event_kind event = KEY_KIND(key);

	return (struct reason){ .event = event,
				.isa = event == EVENT_VMEXIT ? isa : ISA_NONE,
				.code = KEY_CODE(key) == KEY_CODE_OTHER ? CODE_OTHER : KEY_CODE(key) };
}

/* Leaves the cell zeroed, touching only the buckets that can hold anything. */
static void drain_cell(struct pool *pool, struct pool_cell *cell, const struct window_thread *thread)
{
	struct reason reason = reason_of(cell->key, pool_isa(pool));
	struct moments moments = tally_moments(&cell->tally);
	uint16_t buckets[RANGE_BUCKETS];
	uint64_t counts[RANGE_BUCKETS], counted = 0;
	struct histogram histogram = { buckets, counts, 0 };

	for (unsigned bucket = bucket_of(moments.min_ns); bucket <= bucket_of(moments.max_ns); bucket++) {
		unsigned *count = &cell->buckets[(bucket + RANGE_SHIFT) % RANGE_BUCKETS];

		if (*count) {
			buckets[histogram.length] = bucket;
			counts[histogram.length++] = *count;
			counted += *count;
			*count = 0;
		}
	}
	/* A bucket wraps after 2^32 samples, which happens only if the agent is frozen for about an hour. */
	if (counted == moments.count)
		window_merge(pool->win, thread, &reason, &moments, &histogram, NULL);
	else
		window_count_losses(pool->win, moments.count, 0);
	memset(cell, 0, offsetof(struct pool_cell, buckets));
}

static void drain_bank(struct pool *pool, struct bank *bank, const struct window_thread *thread)
{
	for (unsigned chain = 0; chain < CHAIN_COUNT; chain++) {
		for (uint32_t number = bank->chains[chain], next; number; number = next) {
			struct pool_cell *cell = mapped_array_at(&pool->cells, number);

			if (!cell) {
				pool->fault = -errno;
				return;
			}
			next = cell->next;
			drain_cell(pool, cell, thread);
			give_back(pool, pool->free_cells_fd, number);
		}
	}
	window_count_losses(pool->win, bank->lost, bank->unpaired);
	memset(bank, 0, sizeof(*bank));
}

/* Returns whether the slot is still taken. */
static bool drain_slot(struct pool *pool, struct taken_slot *taken, unsigned closed)
{
	struct slot *slot = mapped_array_at(&pool->slots, taken->number);
	struct thread_id id = id_of(slot);

	if (!taken->thread && has_cells(&slot->banks[closed]))
		add_thread(pool, taken);
	/* The agent may have met the thread before its first exit had stored the vCPU's id. */
	if (taken->thread)
		window_learn_vcpu(pool->win, taken->thread, &id);
	if (taken->ended)
		window_end_thread(pool->win, &id, slot->ended_ns);
	if (!bank_is_empty(&slot->banks[closed]))
		drain_bank(pool, &slot->banks[closed], taken->thread);
	if (!taken->ended || !bank_is_empty(&slot->banks[!closed]))
		return true;
	memset(slot, 0, sizeof(*slot));
	give_back(pool, pool->free_slots_fd, taken->number);
	__atomic_fetch_sub(&pool->control->slots_taken, 1, __ATOMIC_RELAXED);
	return false;
}

/* This must precede wait_for_programs, which makes all that the ended threads wrote visible to us. */
static void note_ended_threads(struct pool *pool)
{
	for (size_t i = 0; i < pool->taken.count; i++) {
		const struct slot *slot = mapped_array_at(&pool->slots, pool->taken.items[i].number);

		pool->taken.items[i].ended = __atomic_load_n(&slot->ended, __ATOMIC_RELAXED);
	}
}

int pool_drain(struct pool *pool, struct window *win, struct error *err)
{
	unsigned closed = pool->bank;
	size_t kept = 0;

	pool->bank = !closed;
	set_switch(pool, BANK_SWITCH_NEVER);
	pool_meet_threads(pool, win);
	note_ended_threads(pool);
	if (wait_for_programs(pool) < 0)
		return error_set(err, -errno, "cannot wait for the BPF programs: %m");
	pool_meet_threads(pool, win);
	for (size_t i = 0; i < pool->taken.count; i++)
		if (drain_slot(pool, &pool->taken.items[i], closed))
			pool->taken.items[kept++] = pool->taken.items[i];
	pool->taken.count = pool->kept_count = kept;
	memset(pool->control->usage[closed], 0, sizeof(pool->control->usage[closed]));

	uint64_t lost =
		__atomic_load_n(&pool->control->lost, __ATOMIC_RELAXED) + loader_missed_events(pool->loader);

	window_count_losses(win, lost - pool->reported_lost, 0);
	pool->reported_lost = lost;
	return pool->fault
		       ? error_set(err, pool->fault, "cannot read the BPF maps: %s", strerror(-pool->fault))
		       : 0;
}
