/* dat_source.c: the events of a trace.dat: chooses among its instances, and supplies their pages to the
 * merge. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/recording/dat.h"
#include "agent/trace/merge.h"

#define MIN_PAGE_BYTES 64
#define MAX_PAGE_BYTES (1 << 20)
#define MAX_CHUNK_BYTES (16 << 20) /* trace-cmd writes ten pages */
#define MAX_BUFFERED_BYTES (512 << 20)
/* Read-ahead: enough to make few calls, and little enough that all CPUs together stay in a cache. */
#define READ_BYTES_PER_CPU (64 << 10)
#define READ_BYTES_IN_ALL (8 << 20)

struct cpu_pages {
	struct page_supply supply;
	struct dat_source *owner;
	const struct dat_instance *instance;
	struct dat_region left; /* of plain pages */
	uint32_t chunks_left;
	bool started, ended;
	struct input in;
	uint8_t *chunk;
	size_t chunk_capacity, chunk_bytes, chunk_used;
};

struct dat_source {
	struct source source;
	struct dat dat;
	struct page_merge *merge;
	VECTOR(struct cpu_pages *) cpus;
	uint64_t done_bytes, buffered_bytes;
	uint64_t lost_in_all, lost_so_far; /* by the kernel's counters, and by the marks on pages */
	bool has_told_rest;
	uint8_t noted_ids[(UINT16_MAX + 1) / 8];
};

static int end_with_failure(struct cpu_pages *cpu, struct error *err)
{
	char part[48];

	cpu->ended = true;
	snprintf(part, sizeof(part), "the events of CPU %u", cpu->left.cpu);
	return input_explain(&cpu->in, part, err);
}

static int next_plain_page(struct page_supply *supply, const void **page, struct error *err)
{
	struct cpu_pages *cpu = CONTAINER_OF(supply, struct cpu_pages, supply);
	size_t size_bytes = MIN(cpu->left.size_bytes, cpu->instance->page_bytes);

	if (cpu->ended || !size_bytes)
		return 0;
	*page = input_take(&cpu->in, size_bytes);
	if (!*page)
		return end_with_failure(cpu, err);
	cpu->left.size_bytes -= size_bytes;
	cpu->owner->done_bytes += size_bytes;
	return (int)size_bytes;
}

static int unpack_chunk(struct cpu_pages *cpu, struct error *err)
{
	struct dat_source *owner = cpu->owner;
	uint64_t offset = input_offset(&cpu->in);
	uint32_t packed_bytes = input_u32(&cpu->in), size_bytes = input_u32(&cpu->in);
	bool is_sane = packed_bytes && size_bytes && size_bytes <= MAX_CHUNK_BYTES &&
		       packed_bytes <= 2 * size_bytes + 64;
	const uint8_t *packed = is_sane ? input_take(&cpu->in, packed_bytes) : NULL;

	cpu->chunks_left--;
	if (packed && size_bytes > cpu->chunk_capacity) {
		owner->buffered_bytes += size_bytes - cpu->chunk_capacity;
		if (owner->buffered_bytes > MAX_BUFFERED_BYTES)
			return end_with_failure(cpu, err);
		cpu->chunk = xreallocarray(cpu->chunk, size_bytes, 1);
		cpu->chunk_capacity = size_bytes;
	}
	if (!packed)
		return end_with_failure(cpu, err);
	owner->done_bytes += packed_bytes;
	if (!dat_unpack(&owner->dat, packed, packed_bytes, cpu->chunk, size_bytes))
		return error_set(err, -EBADMSG, "damaged at byte %" PRIu64 ", in the events of CPU %u",
				 offset, cpu->left.cpu);
	cpu->chunk_bytes = size_bytes;
	cpu->chunk_used = 0;
	return 0;
}

static int next_packed_page(struct page_supply *supply, const void **page, struct error *err)
{
	struct cpu_pages *cpu = CONTAINER_OF(supply, struct cpu_pages, supply);
	size_t size_bytes;

	if (!cpu->started) {
		cpu->started = true;
		cpu->chunks_left = input_u32(&cpu->in);
		if (cpu->in.failure)
			return end_with_failure(cpu, err);
	}
	if (cpu->chunk_used == cpu->chunk_bytes) {
		int ret;

		if (cpu->ended || !cpu->chunks_left)
			return 0;
		ret = unpack_chunk(cpu, err);
		if (ret < 0)
			return ret;
	}
	size_bytes = MIN(cpu->chunk_bytes - cpu->chunk_used, cpu->instance->page_bytes);
	*page = cpu->chunk + cpu->chunk_used;
	cpu->chunk_used += size_bytes;
	return (int)size_bytes;
}

static bool counts_nanoseconds(const char *clock)
{
	static const char *names[] = { "local", "global", "perf", "mono", "mono_raw", "boot", "tai" };

	return strings_contain(&(struct strings){ names, ARRAY_SIZE(names) }, clock);
}

static uint64_t shift_time(struct page_supply *supply, uint64_t ticks)
{
	return ticks + CONTAINER_OF(supply, struct cpu_pages, supply)->owner->dat.offset_ns;
}

static uint64_t convert_ticks(struct page_supply *supply, uint64_t ticks)
{
	const struct dat *dat = &CONTAINER_OF(supply, struct cpu_pages, supply)->owner->dat;

	return shift_time(supply, (u128)ticks * dat->tick_multiplier >> dat->tick_shift);
}

static void note_other_event(struct page_supply *supply, unsigned id)
{
	struct dat_source *owner = CONTAINER_OF(supply, struct cpu_pages, supply)->owner;
	struct recording *rec = owner->dat.rec;

	if (!(owner->noted_ids[id / 8] & 1 << id % 8)) {
		owner->noted_ids[id / 8] |= 1 << id % 8;
		keymap_add_text(&rec->other_events,
				trace_formats_event_name(rec->formats, id) ?: "ftrace's own");
	}
}

/* Adds the kernel's count of this CPU's losses to the total. Returns whether some left no mark. */
static bool count_losses(struct dat_source *self, const struct dat_instance *instance, uint32_t cpu)
{
	for (size_t i = 0; i < self->dat.stats.count; i++) {
		const struct dat_cpu_stats *stats = &self->dat.stats.items[i];

		if (stats->cpu == cpu && !strcmp(stats->instance, instance->name)) {
			self->lost_in_all += stats->overwritten + stats->dropped;
			return stats->dropped;
		}
	}
	return false;
}

static void merge_instance(struct dat_source *self, const struct dat_instance *instance)
{
	const struct recording *rec = self->dat.rec;
	size_t read_bytes = MIN(READ_BYTES_PER_CPU, READ_BYTES_IN_ALL / instance->regions.count);

	if (!self->merge)
		self->merge = page_merge_new(rec->formats);
	for (size_t i = 0; i < instance->regions.count; i++) {
		struct cpu_pages *cpu = xcalloc(1, sizeof(*cpu));

		*cpu = (struct cpu_pages){ .owner = self,
					   .instance = instance,
					   .left = instance->regions.items[i],
					   .in = input_from_fd(rec->fd, read_bytes) };
		cpu->in.swap = rec->input.swap;
		input_seek(&cpu->in, cpu->left.offset);
		cpu->supply.next = instance->compressed ? next_packed_page : next_plain_page;
		cpu->supply.skipped = note_other_event;
		cpu->supply.unmarked_losses = count_losses(self, instance, cpu->left.cpu);
		if (!counts_nanoseconds(instance->clock))
			cpu->supply.to_ns = convert_ticks;
		else if (self->dat.offset_ns)
			cpu->supply.to_ns = shift_time;
		*VECTOR_PUSH(&self->cpus) = cpu;
		page_merge_add(self->merge, &cpu->supply);
	}
}

static void stop_merging(struct dat_source *self)
{
	page_merge_free(self->merge);
	self->merge = NULL;
	for (size_t i = 0; i < self->cpus.count; i++) {
		input_release(&self->cpus.items[i]->in);
		free(self->cpus.items[i]->chunk);
		free(self->cpus.items[i]);
	}
	self->cpus.count = 0;
	self->has_told_rest = false;
	self->dat.rec->events_in = 0;
	self->done_bytes = self->buffered_bytes = self->lost_in_all = self->lost_so_far = 0;
}

static int dat_read(struct source *source, struct event *events, size_t capacity, struct error *err)
{
	struct dat_source *self = CONTAINER_OF(source, struct dat_source, source);
	int count = 0;

	while (self->merge && (count = page_merge_read(self->merge, UINT64_MAX, events, capacity, err)) < 0)
		recording_damaged(self->dat.rec, err);
	progress_update(&self->dat.rec->progress, self->done_bytes);
	if (self->merge)
		self->dat.rec->events_in = page_merge_events_in(self->merge) + self->has_told_rest;
	if (self->lost_so_far >= self->lost_in_all)
		return count;
	for (int i = 0; i < count; i++)
		self->lost_so_far += events[i].type == TRACE_LOST ? events[i].lost_count : 0;
	if (count)
		return count;
	/* A full page has no room to say how many were lost before it. */
	events[0] = (struct event){ .type = TRACE_LOST, .lost_count = self->lost_in_all - self->lost_so_far };
	self->lost_so_far = self->lost_in_all;
	self->has_told_rest = true;
	return 1;
}

static void dat_free(struct source *source)
{
	struct dat_source *self = CONTAINER_OF(source, struct dat_source, source);

	stop_merging(self);
	free(self->cpus.items);
	dat_release(&self->dat);
	free(self);
}

struct candidate {
	const struct dat_instance *instance;
	unsigned types; /* a bit for each type of KVM event in it */
	uint64_t event_count;
};

static void look_through(struct dat_source *self, struct candidate *candidate)
{
	struct event events[SOURCE_BATCH];
	struct error ignored;

	merge_instance(self, candidate->instance);
	for (int count; (count = dat_read(&self->source, events, SOURCE_BATCH, &ignored)) > 0;) {
		for (int i = 0; i < count; i++) {
			candidate->types |= (events[i].type < TRACE_THREAD_END) << events[i].type;
			candidate->event_count += events[i].type < TRACE_THREAD_END;
		}
	}
	stop_merging(self);
}

static int fullest_first(const void *a, const void *b)
{
	return COMPARE(((const struct candidate *)b)->event_count,
		       ((const struct candidate *)a)->event_count);
}

static int check_clock(const struct dat *dat, const char *clock, const char *first_clock, struct error *err)
{
	bool counts_ticks = !strcmp(clock, "x86-tsc") || !strcmp(clock, "tsc2nsec");

	if (!counts_nanoseconds(clock) && !(counts_ticks && dat->tick_multiplier))
		return error_set(err, -ENOTSUP,
				 "was recorded on the clock '%.32s', and does not say how to turn that into "
				 "time; record with: trace-cmd record -C mono",
				 clock);
	if (strcmp(clock, first_clock))
		return error_set(err, -ENOTSUP,
				 "has KVM events on two clocks, '%s' and '%s'; record them in one instance",
				 first_clock, clock);
	return 0;
}

/*
 * Instances that hold different KVM events complete each other. Of those that hold the same, only the
 * fullest is read, and those that hold none must not blind us with their losses or their clock.
 */
static int choose_instances(struct dat_source *self, struct candidate *candidates, size_t count,
			    struct error *err)
{
	unsigned taken = 0;

	for (size_t i = 0; count > 1 && i < count; i++)
		look_through(self, &candidates[i]);
	qsort(candidates, count, sizeof(*candidates), fullest_first);
	for (size_t i = 0; i < count && (count == 1 || candidates[i].types); i++) {
		const struct dat_instance *instance = candidates[i].instance;
		int ret;

		if (candidates[i].types & taken) {
			recording_note(self->dat.rec,
				       "The instance '%s' is left out: '%s' holds KVM events of the same "
				       "kinds, and no fewer.",
				       instance->name, candidates[0].instance->name);
			continue;
		}
		ret = check_clock(&self->dat, instance->clock, candidates[0].instance->clock, err);
		if (ret < 0)
			return ret;
		taken |= candidates[i].types;
		merge_instance(self, instance);
	}
	return 0;
}

static int start_merging(struct dat_source *self, struct error *err)
{
	struct dat *dat = &self->dat;
	struct candidate *candidates = ARENA_NEW(&dat->arena, struct candidate, dat->instances.count + 1);
	size_t count = 0, region_count = 0;
	uint64_t page_bytes = 0;

	for (size_t i = 0; i < dat->instances.count; i++) {
		const struct dat_instance *instance = &dat->instances.items[i];

		if (!instance->regions.count)
			continue;
		region_count += instance->regions.count;
		page_bytes += (uint64_t)instance->regions.count * instance->page_bytes;
		if (instance->page_bytes < MIN_PAGE_BYTES || instance->page_bytes > MAX_PAGE_BYTES ||
		    region_count > RECORDING_MAX_RINGS || page_bytes > MAX_BUFFERED_BYTES)
			return error_set(err, -EBADMSG,
					 "damaged: it claims %zu buffers with pages of %u bytes",
					 region_count, instance->page_bytes);
		candidates[count++].instance = instance;
	}
	return choose_instances(self, candidates, count, err);
}

int trace_dat_open(struct source **out, struct recording *rec, struct error *err)
{
	static const struct source_ops ops = { dat_read, dat_free };
	struct dat_source *self = xcalloc(1, sizeof(*self));
	int ret;

	self->source.ops = &ops;
	self->dat.rec = rec;
	ret = dat_read_header(&self->dat, err);
	if (ret == 0)
		ret = start_merging(self, err);
	if (ret < 0)
		dat_free(&self->source);
	else
		*out = &self->source;
	return ret;
}
