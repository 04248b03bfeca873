/* pool.c: empties the kernel's cells into a window, and hands cells and slots back to the programs. */
#include "agent/engines/bpf/pool.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/engines/bpf/harvest.h"
#include "agent/engines/bpf/mapped_array.h"
#include "common/base/times.h"

/* So many new threads call for a drain, which frees the slots of those that have ended. */
#define CROWD_THREADS 1024

struct taken_slot {
	uint32_t number;
	bool ended;
	struct window_thread *thread; /* NULL until it is in this quantum's window */
	struct exit_so_far open;      /* at the end of the bank that it names */
};

struct pool {
	const struct loader *loader;
	struct window *win; /* that the threads are in, as of `generation` */
	uint64_t generation;
	struct mapped_array control_view, slots, cells;
	struct control *control;
	struct stack_names *stack_names;
	int free_slots_fd, free_cells_fd;
	int barrier_fd, barrier_inner_fd;
	struct ring_buffer *new_slots;
	VECTOR(struct taken_slot) taken;
	size_t kept_count; /* how many slots were still taken after the last drain */
	unsigned bank;	   /* the open one */
	uint64_t bank_start_ns, bank_end_ns;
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
	pool->bank_end_ns = BANK_SWITCH(time_ns, pool->bank);
	__atomic_store_n(&pool->control->bank_switch, pool->bank_end_ns, __ATOMIC_SEQ_CST);
}

static int set_up(struct pool *pool)
{
	const struct loader *loader = pool->loader;
	const struct capacity *capacity = loader_capacity(loader);

	if (make_barrier(pool) < 0 ||
	    mapped_array_open(&pool->control_view, loader_map_fd(loader, ".bss"), sizeof(struct control), 1) <
		    0 ||
	    mapped_array_open(&pool->slots, loader_map_fd(loader, "slots"), sizeof(struct slot),
			      capacity->slots) < 0 ||
	    mapped_array_open(&pool->cells, loader_map_fd(loader, "cells"), sizeof(struct pool_cell),
			      capacity->cells) < 0)
		return -errno;
	pool->control = mapped_array_at(&pool->control_view, 0);
	if (!pool->control)
		return -errno;
	pool->control->capacity = *capacity;
	pool->control->settings = *loader_settings(loader);
	pool->stack_names = stack_names_new(loader_map_fd(loader, "stacks"));
	set_switch(pool, BANK_SWITCH_NEVER);
	for (uint64_t step = 0; step < SHORT_STEPS; step++)
		pool->control->short_buckets[step] =
			(bucket_of(step * SHORT_STEP_NS) + RANGE_SHIFT) % RANGE_BUCKETS;
	pool->new_slots = ring_buffer__new(loader_map_fd(loader, "new_slots"), on_new_slot, pool, NULL);
	if (!pool->new_slots)
		return -errno;
	pool->free_slots_fd = loader_map_fd(loader, "free_slots");
	pool->free_cells_fd = loader_map_fd(loader, "free_cells");
	for (uint32_t number = capacity->slots - 1; number; number--)
		give_back(pool, pool->free_slots_fd, number);
	for (uint32_t number = capacity->cells - 1; number; number--)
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
	stack_names_free(pool->stack_names);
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

/* Whether it has something that belongs to a VM. Losses are the host's. */
static bool has_samples(const struct bank *bank)
{
	return bank->cells[SHARE_REASONS] || bank->cells[SHARE_ACCESSES] || bank->cells[SHARE_EXIT_ACCESSES];
}

static bool bank_is_empty(const struct bank *bank)
{
	return !has_samples(bank) && !bank->has_waits && !bank->lost && !bank->unpaired;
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
		if (!slot->ended || slot->ended_ns > pool->bank_start_ns || has_samples(&slot->banks[0]) ||
		    has_samples(&slot->banks[1]))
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
	return pool->taken.count >= pool->kept_count + CROWD_THREADS;
}

void pool_each_vcpu(struct pool *pool, pool_visitor *visit, void *context)
{
	for (size_t i = 0; i < pool->taken.count; i++) {
		const struct taken_slot *taken = &pool->taken.items[i];
		const struct slot *slot = mapped_array_at(&pool->slots, taken->number);

		if (taken->thread && slot->vcpu_address && !slot->ended)
			visit(context,
			      &(struct pool_vcpu){ taken->thread, slot->pid, slot->tid, slot->vcpu_address });
	}
}

bool pool_names_stacks(const struct pool *pool)
{
	return stack_names_work(pool->stack_names);
}

enum isa pool_isa(const struct pool *pool)
{
	unsigned isa = __atomic_load_n(&pool->control->isa, __ATOMIC_RELAXED);

	return isa < ISA_COUNT ? isa : ISA_NONE;
}

uint64_t pool_end_bank_at(struct pool *pool, uint64_t time_ns)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	time_ns = MAX(time_ns, now_ns);
	if (time_ns < pool->bank_end_ns)
		set_switch(pool, time_ns);
	return time_ns;
}

static void drain_cells(struct pool *pool, const struct bank *bank, const struct harvest *harvest)
{
	for (unsigned chain = 0; chain < CHAIN_COUNT; chain++) {
		for (uint32_t number = bank->chains[chain], next; number; number = next) {
			struct pool_cell *cell = mapped_array_at(&pool->cells, number);

			if (!cell) {
				pool->fault = -errno;
				return;
			}
			next = cell->next;
			harvest_cell(harvest, cell);
			give_back(pool, pool->free_cells_fd, number);
		}
	}
}

/* Tells the window for how long the thread's exits were seen in this bank, and of one that is open. */
static void follow_thread(const struct taken_slot *taken, const struct slot *slot,
			  const struct harvest *harvest, uint64_t start_ns, uint64_t end_ns)
{
	bool is_last = taken->ended && slot->ended_ns <= end_ns;
	struct exit_so_far so_far = slot->straddler.bank_end_ns == end_ns ? slot->straddler : taken->open;

	if (is_last)
		end_ns = slot->ended_ns;
	start_ns = MAX(start_ns, slot->first_exit_ns);
	if (!slot->first_exit_ns || end_ns <= start_ns || !(harvest->settings->events & 1u << EVENT_VMEXIT))
		return;
	window_follow(harvest->win, harvest->thread, end_ns - start_ns);
	if (is_last)
		harvest_look_at_exit(slot, end_ns, &so_far);
	if (so_far.bank_end_ns == end_ns) {
		struct open_exit open = harvest_open_exit(harvest, &so_far);

		(is_last ? window_drop_exit : window_add_open_exit)(harvest->win, harvest->thread, &open);
	}
}

/* Returns whether the slot is still taken. */
static bool drain_slot(struct pool *pool, struct taken_slot *taken, unsigned closed, uint64_t end_ns)
{
	struct slot *slot = mapped_array_at(&pool->slots, taken->number);
	struct bank *bank = &slot->banks[closed];
	struct thread_id id = id_of(slot);

	if (!taken->thread && has_samples(bank))
		add_thread(pool, taken);
	if (taken->thread) {
		const struct harvest harvest = { pool->win, taken->thread, loader_settings(pool->loader),
						 pool->stack_names, pool_isa(pool) };

		/* The agent may have met the thread before its first exit had stored the vCPU's id. */
		window_learn_vcpu(pool->win, taken->thread, &id);
		follow_thread(taken, slot, &harvest, pool->bank_start_ns, end_ns);
		if (!bank_is_empty(bank)) {
			drain_cells(pool, bank, &harvest);
			harvest_causes(&harvest, bank);
		}
	}
	if (taken->ended)
		window_end_thread(pool->win, &id, slot->ended_ns);
	if (!bank_is_empty(bank)) {
		window_count_losses(pool->win, bank->lost, bank->unpaired);
		memset(bank, 0, sizeof(*bank));
	}
	if (!taken->ended || slot->ended_ns > end_ns || !bank_is_empty(&slot->banks[!closed]))
		return true;
	memset(slot, 0, sizeof(*slot));
	give_back(pool, pool->free_slots_fd, taken->number);
	__atomic_fetch_sub(&pool->control->slots_taken, 1, __ATOMIC_RELAXED);
	return false;
}

/*
 * Notes which threads have ended and which are in an open exit. Call it before wait_for_programs, which then
 * makes visible the last writes of those that have ended, and of exits that were not found open.
 */
static void look_at_threads(struct pool *pool, uint64_t end_ns)
{
	for (size_t i = 0; i < pool->taken.count; i++) {
		struct taken_slot *taken = &pool->taken.items[i];
		const struct slot *slot = mapped_array_at(&pool->slots, taken->number);

		taken->ended = __atomic_load_n(&slot->ended, __ATOMIC_RELAXED);
		harvest_look_at_exit(slot, end_ns, &taken->open);
	}
}

int pool_drain(struct pool *pool, struct window *win, struct error *err)
{
	uint64_t end_ns = pool->bank_end_ns;
	unsigned closed = pool->bank;
	size_t kept = 0;

	pool->bank = !closed;
	__atomic_store_n(&pool->control->last_bank_switch, end_ns, __ATOMIC_SEQ_CST);
	set_switch(pool, BANK_SWITCH_NEVER);
	pool_meet_threads(pool, win);
	look_at_threads(pool, end_ns);
	if (wait_for_programs(pool) < 0)
		return error_set(err, -errno, "cannot wait for the BPF programs: %m");
	pool_meet_threads(pool, win);
	window_reach(win, end_ns);
	for (size_t i = 0; i < pool->taken.count; i++)
		if (drain_slot(pool, &pool->taken.items[i], closed, end_ns))
			pool->taken.items[kept++] = pool->taken.items[i];
	pool->bank_start_ns = end_ns;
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
