/*
 * merge.c: the ring-buffer pages of many CPUs as one stream of events in time order.
 *
 * Records are walked here rather than by libtraceevent's kbuffer, which trusts the lengths in a page.
 */
#include "agent/trace/merge.h"

#include <stdlib.h>

#include "agent/trace/decode.h"
#include "agent/trace/heap.h"
#include "agent/trace/trip_filter.h"

/* A page starts with a time and a commit word: the length of its records, and two flags. */
#define COMMIT_OFFSET 8
#define COMMIT_LENGTH_MASK ((1u << 27) - 1)
#define COMMIT_MISSED (1u << 31)
#define COMMIT_MISSED_STORED (1u << 30)

/*
 * A record starts with five bits of type, which up to 28 is a length in words, and the time since the last.
 */
#define TYPE_BITS 5
#define DELTA_BITS 27
enum { TYPE_LONG_DATA = 0, TYPE_PADDING = 29, TYPE_TIME_EXTEND = 30, TYPE_TIME_STAMP = 31 };
#define TIME_STAMP_MASK ((UINT64_C(1) << 59) - 1)

#define PREFETCH_BYTES 128

struct cpu {
	struct event next;
	const uint8_t *at, *end; /* the rest of the page */
	uint64_t ticks, records;
	uint64_t last_ns; /* of the last record */
	bool in_gap;	  /* what follows the last record is not known */
	bool has_failed;
	struct trip_filter trips;
	struct page_supply *supply;
};

struct page_merge {
	const struct trace_layout *layout;
	struct time_heap heap;	      /* of the CPUs that have a next event */
	VECTOR(struct cpu *) waiting; /* the others */
	size_t asked_count; /* how many of those, from the start, had no page under this watermark */
	uint64_t watermark_ns, released_ns;
	uint64_t events_in;
	int failure; /* met behind events that were handed out first */
	struct error failure_text;
};

struct page_merge *page_merge_new(const struct trace_formats *formats)
{
	struct page_merge *merge = xcalloc(1, sizeof(*merge));

	merge->layout = trace_formats_layout(formats);
	return merge;
}

void page_merge_free(struct page_merge *merge)
{
	if (!merge)
		return;
	for (size_t i = 0; i < merge->heap.count; i++)
		free(merge->heap.items[i].owner);
	for (size_t i = 0; i < merge->waiting.count; i++)
		free(merge->waiting.items[i]);
	free(merge->heap.items);
	free(merge->waiting.items);
	free(merge);
}

void page_merge_add(struct page_merge *merge, struct page_supply *supply)
{
	struct cpu *cpu = xcalloc(1, sizeof(*cpu));

	cpu->supply = supply;
	cpu->in_gap = supply->unmarked_losses;
	*VECTOR_PUSH(&merge->waiting) = cpu;
}

uint64_t page_merge_events_in(const struct page_merge *merge)
{
	return merge->events_in;
}

static uint64_t cpu_now_ns(const struct cpu *cpu)
{
	return cpu->supply->to_ns ? cpu->supply->to_ns(cpu->supply, cpu->ticks) : cpu->ticks;
}

static uint64_t load_long(const struct trace_layout *layout, const uint8_t *at)
{
	return layout->commit_bytes == 8 ? load64(at, layout->swap) : load32(at, layout->swap);
}

enum step { STEP_ON, STEP_EVENT, STEP_EMPTY };

static void announce_gap(struct page_merge *merge, struct cpu *cpu, uint64_t until_ns, uint64_t count)
{
	cpu->next = (struct event){ .type = TRACE_LOST,
				    .time_ns = MAX(cpu->last_ns, merge->released_ns),
				    .lost_until_ns = until_ns,
				    .lost_count = count };
	cpu->in_gap = false;
}

/* Gives up the rest of the page, and keeps the first failure for the caller. */
static enum step fail(struct page_merge *merge, struct cpu *cpu, int code, const struct error *err)
{
	if (!merge->failure) {
		merge->failure = code;
		merge->failure_text = *err;
	}
	cpu->at = cpu->end;
	cpu->in_gap = cpu->has_failed = true;
	return STEP_ON;
}

static __attribute__((noinline)) enum step damaged(struct page_merge *merge, struct cpu *cpu)
{
	struct error err;

	error_format(&err, "a ring-buffer page is damaged after time %.6f", (double)cpu->last_ns / 1e9);
	return fail(merge, cpu, -EBADMSG, &err);
}

static __attribute__((noinline)) enum step turn_page(struct page_merge *merge, struct cpu *cpu)
{
	const struct trace_layout *layout = merge->layout;
	const void *page;
	struct error err;
	struct page_counts *counts = &cpu->supply->counts;
	uint64_t commit, length, missed;
	int size_bytes;

	counts->records = cpu->records;
	size_bytes = cpu->supply->next(cpu->supply, &page, &err);
	if (size_bytes < 0)
		fail(merge, cpu, size_bytes, &err);
	/* Only a file is known to have ended: a live CPU may have more under the next watermark. */
	if (size_bytes == 0 && cpu->in_gap && merge->watermark_ns == UINT64_MAX) {
		announce_gap(merge, cpu, UINT64_MAX, 0);
		cpu->next.type = cpu->has_failed ? TRACE_CUT : TRACE_LOST;
		return STEP_EVENT;
	}
	if (size_bytes <= 0)
		return size_bytes < 0 && merge->watermark_ns == UINT64_MAX ? STEP_ON : STEP_EMPTY;
	if ((unsigned)size_bytes < layout->data_offset)
		return damaged(merge, cpu);
	commit = load_long(layout, (const uint8_t *)page + COMMIT_OFFSET);
	length = commit & COMMIT_LENGTH_MASK;
	if (length + (commit & COMMIT_MISSED_STORED ? layout->commit_bytes : 0) >
	    size_bytes - layout->data_offset)
		return damaged(merge, cpu);
	if (!length && !(commit & COMMIT_MISSED))
		return STEP_ON;

	cpu->ticks = load64(page, layout->swap);
	cpu->at = (const uint8_t *)page + layout->data_offset;
	cpu->end = cpu->at + length;
	missed = commit & COMMIT_MISSED_STORED ? load_long(layout, cpu->end) : !!(commit & COMMIT_MISSED);
	counts->missed += missed;
	counts->has_mark_without_count |= missed && !(commit & COMMIT_MISSED_STORED);
	if (!missed && !cpu->in_gap) {
		cpu->in_gap = cpu->supply->unmarked_losses;
		return STEP_ON;
	}
	announce_gap(merge, cpu, cpu_now_ns(cpu), missed);
	cpu->in_gap = cpu->supply->unmarked_losses;
	return STEP_EVENT;
}

/* Drops the event if it is of a trip that is not wanted, and tells a switch its CPU. */
static inline enum decoded finish_event(const struct page_merge *merge, struct cpu *cpu)
{
	struct event *event = &cpu->next;

	if (event->type == TRACE_SWITCH)
		event->cpu = cpu->supply->cpu;
	if (merge->layout->filters_trips && event->type == TRACE_USERSPACE_EXIT &&
	    trip_filter_drops_exit(&cpu->trips, event->tid, event->time_ns, event->code))
		return DECODED_FOREIGN;
	if (event->type == TRACE_FPU_LOAD && trip_filter_drops_fpu(&cpu->trips, event->tid, event->time_ns))
		return DECODED_FOREIGN;
	return DECODED_EVENT;
}

static inline __attribute__((always_inline)) enum step take_record(struct page_merge *merge, struct cpu *cpu,
								   const uint8_t *record, size_t size_bytes)
{
	enum decoded decoded;

	if (size_bytes > (size_t)(cpu->end - record))
		return damaged(merge, cpu);
	cpu->at = record + size_bytes;
	cpu->records++;
	decoded = trace_decode(merge->layout, merge->layout->swap, record, size_bytes, &cpu->next);
	if (decoded == DECODED_DAMAGE)
		return damaged(merge, cpu);
	cpu->next.time_ns = cpu->last_ns = cpu_now_ns(cpu);
	cpu->next.pid = 0;
	if (decoded == DECODED_EVENT && cpu->next.type >= TRACE_USERSPACE_EXIT)
		decoded = finish_event(merge, cpu);
	if (decoded == DECODED_FOREIGN && cpu->supply->skipped)
		cpu->supply->skipped(cpu->supply, load16(record, merge->layout->swap));
	return decoded == DECODED_EVENT ? STEP_EVENT : STEP_ON;
}

/* The types that have a second word: a length, or the upper bits of a time. */
static __attribute__((noinline)) enum step take_special(struct page_merge *merge, struct cpu *cpu,
							unsigned type, uint32_t delta)
{
	size_t left = cpu->end - cpu->at;
	uint64_t word;

	if (type == TYPE_PADDING && !delta) {
		cpu->at = cpu->end;
		return STEP_ON;
	}
	if (left < 8)
		return damaged(merge, cpu);
	word = load32(cpu->at + 4, merge->layout->swap);
	if (type == TYPE_TIME_STAMP)
		cpu->ticks = (cpu->ticks & ~TIME_STAMP_MASK) | word << DELTA_BITS | delta;
	else
		cpu->ticks += delta + (type == TYPE_TIME_EXTEND ? word << DELTA_BITS : 0);
	if (type == TYPE_LONG_DATA)
		return word < 4 ? damaged(merge, cpu)
				: take_record(merge, cpu, cpu->at + 8, (word - 1) & ~3ull);
	cpu->at += type == TYPE_PADDING ? MIN(left, 4 + word) : 8;
	return STEP_ON;
}

/* Finds the CPU's next event. Returns false if it has none for now. */
static inline bool advance(struct page_merge *merge, struct cpu *cpu)
{
	const struct trace_layout *layout = merge->layout;
	enum step step;

	do {
		uint32_t header, type, delta;

		if ((uintptr_t)cpu->end - (uintptr_t)cpu->at < sizeof(header)) {
			step = turn_page(merge, cpu);
			continue;
		}
		header = load32(cpu->at, layout->swap);
		type = layout->big_endian ? header >> DELTA_BITS : header & ((1u << TYPE_BITS) - 1);
		delta = layout->big_endian ? header & ((1u << DELTA_BITS) - 1) : header >> TYPE_BITS;
		if (type == TYPE_LONG_DATA || type >= TYPE_PADDING) {
			step = take_special(merge, cpu, type, delta);
		} else {
			cpu->ticks += delta;
			step = take_record(merge, cpu, cpu->at + sizeof(header), type * 4);
		}
	} while (step == STEP_ON);
	/* The hardware cannot follow the pages of hundreds of CPUs at once. */
	__builtin_prefetch((const void *)((uintptr_t)cpu->at + PREFETCH_BYTES));
	merge->events_in += step == STEP_EVENT;
	return step == STEP_EVENT;
}

static void ask_waiting_cpus(struct page_merge *merge)
{
	while (merge->asked_count < merge->waiting.count) {
		struct cpu **place = &merge->waiting.items[merge->asked_count];

		if (advance(merge, *place)) {
			time_heap_push(&merge->heap, (*place)->next.time_ns, *place);
			*place = merge->waiting.items[--merge->waiting.count];
		} else {
			merge->asked_count++;
		}
	}
}

int page_merge_read(struct page_merge *merge, uint64_t watermark_ns, struct event *events, size_t capacity,
		    struct error *err)
{
	size_t count = 0;
	int failure;

	if (watermark_ns != merge->watermark_ns) {
		merge->watermark_ns = watermark_ns;
		merge->asked_count = 0;
	}
	ask_waiting_cpus(merge);
	while (count < capacity && merge->heap.count && !merge->failure) {
		struct cpu *cpu = merge->heap.items[0].owner;

		if (cpu->next.time_ns >= watermark_ns)
			break;
		events[count++] = cpu->next;
		merge->released_ns = cpu->next.time_ns;
		if (advance(merge, cpu)) {
			time_heap_replace(&merge->heap, cpu->next.time_ns, cpu);
		} else {
			*VECTOR_PUSH(&merge->waiting) = cpu;
			merge->asked_count++;
			time_heap_pop(&merge->heap);
		}
	}
	if (count || !merge->failure)
		return (int)count;
	failure = merge->failure;
	merge->failure = 0;
	*err = merge->failure_text;
	return failure;
}
