/*
 * cells.c: gathers samples by VM, vCPU and reason.
 *
 * Single samples go into a tally of their thread or VM, whose integer sums are exact and cheap. Listing folds
 * the tallies into the cells of the summary, which is where samples merged from the kernel go at once.
 */
#include "agent/core/cells.h"

#include <stdlib.h>

#include "agent/core/tally.h"
#include "common/base/keymap.h"
#include "common/model/reason_names.h"

#define WAITING_SAMPLES 64

/* A kind is a kind of event and a stated class, in one number. */
#define KIND(event, stated_class) ((event) + 8 * (stated_class))
#define EVENT_OF(kind) ((kind) % 8)
#define CLASS_OF(kind) ((kind) / 8)
_Static_assert(EVENT_KIND_COUNT <= 8, "a kind has three bits for the event");

/* A reason within some scope, which is a thread, a VM or nothing. It has no padding, so it can be hashed. */
struct scoped_reason {
	uint64_t key;
	uint32_t kind, scope;
};

struct thread_cell {
	struct scoped_reason reason;
	struct tally tally;
	/* Its histogram has all samples. Its moments have those that widened it, and `tally` the rest. */
	struct stats stats;
	struct cells_thread *thread;
	struct parts parts;
};

struct waiting_sample {
	struct cells_thread *thread;
	struct thread_cell **recent, *cell;
	uint64_t key, duration_ns;
	unsigned kind, bucket;
};

struct cell_key {
	uint32_t reason, vm;
	int32_t vcpu;
};

struct cell_sums {
	struct stats stats;
	struct parts parts;
};

struct cells {
	const struct window_config *config;
	struct arena *arena;
	struct keymap thread_cell_keys;
	VECTOR(struct thread_cell *) thread_cells;
	struct keymap pool;	  /* the access keys that VMs were granted */
	VECTOR(uint32_t) granted; /* how many, by VM */
	struct keymap reasons, keys;
	VECTOR(struct cell_sums) sums;
	struct waiting_sample waiting[WAITING_SAMPLES];
	size_t waiting_count;
};

struct cells *cells_new(const struct window_config *config, struct arena *arena)
{
	struct cells *cells = xcalloc(1, sizeof(*cells));

	cells->config = config;
	cells->arena = arena;
	return cells;
}

static void each_keymap(struct cells *cells, void (*apply)(struct keymap *map))
{
	apply(&cells->thread_cell_keys);
	apply(&cells->pool);
	apply(&cells->reasons);
	apply(&cells->keys);
}

void cells_free(struct cells *cells)
{
	if (!cells)
		return;
	each_keymap(cells, keymap_release);
	free(cells->thread_cells.items);
	free(cells->granted.items);
	free(cells->sums.items);
	free(cells);
}

void cells_reset(struct cells *cells)
{
	each_keymap(cells, keymap_reset);
	cells->thread_cells.count = cells->granted.count = cells->sums.count = 0;
}

/* Returns `key`, or CODE_OTHER if the pool has no room for it. */
static uint64_t admit_key(struct cells *cells, uint32_t vm_index, enum event_kind event, uint64_t key)
{
	struct scoped_reason wanted = { key, event, vm_index };
	uint32_t shared = cells->config->shared_pool, *granted;
	bool pool_is_empty = keymap_count(&cells->pool) >= (shared ?: WINDOW_KEYS_PER_HOST);

	if (!cells->config->capped || !event_is_access(event) || key == CODE_OTHER || key == CODE_STOPPED ||
	    keymap_find(&cells->pool, &wanted, sizeof(wanted)) != KEYMAP_NONE)
		return key;
	while (cells->granted.count <= vm_index)
		*VECTOR_PUSH(&cells->granted) = 0;
	granted = &cells->granted.items[vm_index];
	if (*granted >= (pool_is_empty ? WINDOW_KEYS_ASSURED : shared ?: WINDOW_KEYS_PER_VM))
		return CODE_OTHER;
	keymap_add(&cells->pool, &wanted, sizeof(wanted));
	++*granted;
	return key;
}

static __attribute__((noinline)) struct thread_cell *
find_thread_cell(struct cells *cells, struct cells_thread *thread, unsigned kind, uint64_t key)
{
	uint32_t vm_index = thread->public.vm_index;
	struct scoped_reason reason = { admit_key(cells, vm_index, EVENT_OF(kind), key), kind,
					cells->config->per_vcpu ? thread->number : vm_index };
	uint32_t index = keymap_add(&cells->thread_cell_keys, &reason, sizeof(reason));

	if (index == cells->thread_cells.count) {
		struct thread_cell cell = { .reason = reason, .thread = thread };

		*VECTOR_PUSH(&cells->thread_cells) = arena_copy(cells->arena, &cell, sizeof(cell));
	}
	return cells->thread_cells.items[index];
}

static __attribute__((noinline)) void widen(struct cells *cells, struct stats *stats, uint64_t duration_ns)
{
	struct moments one = {
		.total_ns = duration_ns, .count = 1, .min_ns = duration_ns, .max_ns = duration_ns
	};
	uint16_t bucket = bucket_of(duration_ns);

	stats_merge(stats, &one, &(struct histogram){ &bucket, &one.count, 1 }, cells->arena);
}

static inline void settle_cell(struct cells *cells, struct waiting_sample *sample)
{
	struct thread_cell *cell = *sample->recent;

	if (!cell || cell->reason.key != sample->key || cell->reason.kind != sample->kind)
		cell = *sample->recent = find_thread_cell(cells, sample->thread, sample->kind, sample->key);
	sample->cell = cell;
	if (cell->stats.counts)
		__builtin_prefetch(&cell->stats.counts[sample->bucket] - cell->stats.first_bucket);
}

static inline void count_sample(struct cells *cells, const struct waiting_sample *sample)
{
	struct thread_cell *cell = sample->cell;
	unsigned slot = sample->bucket - cell->stats.first_bucket;

	if (slot < cell->stats.bucket_count) {
		cell->stats.counts[slot]++;
		tally_add(&cell->tally, sample->duration_ns);
	} else {
		widen(cells, &cell->stats, sample->duration_ns);
	}
}

/*
 * With a thousand vCPUs, each step from thread to cell to bucket misses the cache. Taking one step for many
 * samples at a time lets those misses overlap.
 */
static __attribute__((noinline)) void count_waiting(struct cells *cells)
{
	struct waiting_sample *end = cells->waiting + cells->waiting_count;

	for (const struct waiting_sample *sample = cells->waiting; sample < end; sample++) {
		const struct thread_cell *guess = *sample->recent;

		if (guess) {
			__builtin_prefetch(guess);
			__builtin_prefetch(&guess->tally.inverted_min_ns);
			__builtin_prefetch(&guess->stats.counts);
		}
	}
	for (struct waiting_sample *sample = cells->waiting; sample < end; sample++)
		settle_cell(cells, sample);
	for (const struct waiting_sample *sample = cells->waiting; sample < end; sample++)
		count_sample(cells, sample);
	cells->waiting_count = 0;
}

/* Keys that differ only in their low bits, as the reasons of one ISA do, never share a place. */
static size_t recent_place(unsigned kind, uint64_t key)
{
	return (key + (((key >> CELLS_RECENT_BITS) * 128 + kind) * 0x9e3779b97f4a7c15 >>
		       (64 - CELLS_RECENT_BITS))) %
	       (1 << CELLS_RECENT_BITS);
}

static inline struct waiting_sample sample_of(struct cells_thread *thread, unsigned kind, uint64_t key,
					      uint64_t duration_ns)
{
	struct thread_cell **recent = &thread->recent[recent_place(kind, key)];

	__builtin_prefetch(recent);
	return (struct waiting_sample){
		thread, recent, NULL, key, duration_ns, kind, bucket_of(duration_ns)
	};
}

void cells_add(struct cells *cells, struct cells_thread *thread, enum event_kind event, uint64_t key,
	       enum reason_class stated_class, uint64_t duration_ns)
{
	cells->waiting[cells->waiting_count++] =
		sample_of(thread, KIND(event, stated_class), key, duration_ns);
	if (cells->waiting_count == WAITING_SAMPLES)
		count_waiting(cells);
}

void cells_add_split(struct cells *cells, struct cells_thread *thread, const struct reason *reason,
		     uint64_t duration_ns, const struct parts *parts)
{
	struct waiting_sample sample =
		sample_of(thread, KIND(reason->event, reason->stated_class), reason_key(reason), duration_ns);

	settle_cell(cells, &sample);
	count_sample(cells, &sample);
	parts_add(&sample.cell->parts, parts);
}

static struct cell_sums *find_cell(struct cells *cells, const struct window_thread *thread, unsigned kind,
				   uint64_t key)
{
	struct scoped_reason reason = { key, kind };
	struct cell_key cell = { keymap_add(&cells->reasons, &reason, sizeof(reason)), thread->vm_index,
				 cells->config->per_vcpu ? thread->vcpu : VCPU_NONE };
	uint32_t index = keymap_add(&cells->keys, &cell, sizeof(cell));

	if (index == cells->sums.count)
		*VECTOR_PUSH(&cells->sums) = (struct cell_sums){ 0 };
	return &cells->sums.items[index];
}

void cells_merge(struct cells *cells, const struct window_thread *thread, const struct reason *reason,
		 const struct moments *moments, const struct histogram *histogram, const struct parts *parts)
{
	struct cell_sums *sums =
		find_cell(cells, thread, KIND(reason->event, reason->stated_class),
			  admit_key(cells, thread->vm_index, reason->event, reason_key(reason)));

	stats_merge(&sums->stats, moments, histogram, cells->arena);
	if (parts)
		parts_add(&sums->parts, parts);
}

static void fold_thread_cells(struct cells *cells)
{
	struct arena scratch = { 0 };

	for (size_t i = 0; i < cells->thread_cells.count; i++) {
		struct thread_cell *cell = cells->thread_cells.items[i];
		struct cell_sums *into =
			find_cell(cells, &cell->thread->public, cell->reason.kind, cell->reason.key);
		struct histogram histogram;

		if (cell->tally.count) {
			struct moments tallied = tally_moments(&cell->tally);

			moments_merge(&cell->stats.moments, &tallied);
		}
		parts_add(&into->parts, &cell->parts);
		if (!into->stats.moments.count) {
			into->stats = cell->stats;
			continue;
		}
		arena_reset(&scratch);
		histogram = stats_histogram(&cell->stats, &scratch);
		stats_merge(&into->stats, &cell->stats.moments, &histogram, cells->arena);
	}
	arena_release(&scratch);
}

struct reason cells_name_reason(const struct window_config *config, struct reason reason, struct arena *arena)
{
	const struct reason_names *names = config->names;
	const char *kernels_name = NULL;

	if (names && (reason.event == EVENT_VMEXIT || reason.event == EVENT_USERSPACE) &&
	    reason.code != CODE_STOPPED)
		kernels_name = names->lookup(names, reason.event, reason.isa,
					     code_without_flags(reason.isa, reason.code));
	reason.name = reason_name(&reason, kernels_name, arena);
	return reason;
}

struct measures cells_measures(const struct parts *parts, u128 total_ns, uint64_t measured,
			       struct arena *arena)
{
	struct parts fitted = *parts;
	struct measure_sums sums;

	if (!measured)
		return (struct measures){ 0 };
	parts_fit(&fitted, MIN(total_ns, UINT64_MAX));
	if (!(measured & MEASURE_BIT(MEASURE_VMM_TIME)))
		fitted.vmm_ns = 0;
	if (!(measured & MEASURE_BIT(MEASURE_THROTTLED_TIME))) {
		fitted.waiting_ns += fitted.throttled_ns;
		fitted.throttled_ns = 0;
	}
	sums.measured = measured;
	sums.values[MEASURE_KERNEL_TIME] = total_ns - fitted.vmm_ns - parts_off_cpu_ns(&fitted);
	sums.values[MEASURE_VMM_TIME] = fitted.vmm_ns;
	sums.values[MEASURE_WAITING_TIME] = fitted.waiting_ns;
	sums.values[MEASURE_THROTTLED_TIME] = fitted.throttled_ns;
	sums.values[MEASURE_ASLEEP_TIME] = fitted.asleep_ns;
	return measures_of_sums(&sums, arena);
}

static struct reason reason_of(const struct scoped_reason *scoped)
{
	return (struct reason){ .code = scoped->key & CODE_OTHER,
				.event = EVENT_OF(scoped->kind),
				.isa = scoped->key >> 62,
				.stated_class = CLASS_OF(scoped->kind) };
}

static bool is_kept(const struct summary *summary, const struct reason *reason)
{
	return summary->events & 1u << reason->event;
}

/* Returns the index in the summary of each reason that is kept. */
static const uint32_t *list_reasons(struct cells *cells, struct summary *summary)
{
	size_t count = keymap_count(&cells->reasons);
	struct reason *reasons = ARENA_NEW(cells->arena, struct reason, count);
	uint32_t *indexes = ARENA_NEW(cells->arena, uint32_t, count);

	summary->reasons = reasons;
	for (size_t i = 0; i < count; i++) {
		struct reason reason = reason_of(keymap_key(&cells->reasons, i));

		indexes[i] = summary->reason_count;
		if (is_kept(summary, &reason))
			reasons[summary->reason_count++] =
				cells_name_reason(cells->config, reason, cells->arena);
	}
	return indexes;
}

void cells_list(struct cells *cells, struct summary *summary, uint64_t measured_parts, cells_visitor *visit,
		void *context)
{
	const uint32_t *reason_indexes;
	struct cell *list;

	count_waiting(cells);
	fold_thread_cells(cells);
	reason_indexes = list_reasons(cells, summary);
	summary->cells = list = ARENA_NEW(cells->arena, struct cell, cells->sums.count);
	for (size_t i = 0; i < cells->sums.count; i++) {
		const struct cell_key *key = keymap_key(&cells->keys, i);
		const struct cell_sums *sums = &cells->sums.items[i];
		struct reason reason = reason_of(keymap_key(&cells->reasons, key->reason));
		u128 total_ns = sums->stats.moments.total_ns;

		visit(context, key->vm, &reason, total_ns, &sums->parts);
		if (is_kept(summary, &reason))
			list[summary->cell_count++] = (struct cell){
				sums->stats.moments,
				stats_histogram(&sums->stats, cells->arena),
				reason_indexes[key->reason],
				key->vm,
				key->vcpu,
				cells_measures(&sums->parts, total_ns, measured_parts, cells->arena),
			};
	}
}
