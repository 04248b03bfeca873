/* dat_source.c: the events of a trace.dat: supplies its pages to the merge, and counts what they lack. */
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
	struct dat_region left;	 /* of plain pages */
	struct ring_audit audit; /* its `stats` may be NULL */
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
	uint64_t lost_without_pages; /* the events of CPUs that have no page in the file */
	bool is_audited;
	uint8_t noted_ids[(UINT16_MAX + 1) / 8];
};

static int end_with_failure(struct cpu_pages *cpu, struct error *err)
{
	char part[48];

	cpu->ended = true;
	snprintf(part, sizeof(part), "the events of CPU %u", cpu->left.cpu);
	return input_explain(&cpu->in, part, err);
}

static int next_plain_page(struct cpu_pages *cpu, const void **page, struct error *err)
{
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

static int next_packed_page(struct cpu_pages *cpu, const void **page, struct error *err)
{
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

static int next_page(struct page_supply *supply, const void **page, struct error *err)
{
	struct cpu_pages *cpu = CONTAINER_OF(supply, struct cpu_pages, supply);
	int ret = (cpu->instance->compressed ? next_packed_page : next_plain_page)(cpu, page, err);

	if (ret > 0 && cpu->audit.stats)
		ring_audit_page(&cpu->audit, &supply->counts);
	return ret;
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

static bool has_unmarked_losses(const struct recording *rec, const struct ring_stats *stats)
{
	return stats->dropped ||
	       keymap_find(&rec->unmarked_rings, stats->name, strlen(stats->name)) != KEYMAP_NONE;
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
		cpu->supply.next = next_page;
		cpu->supply.cpu = cpu->left.cpu;
		cpu->supply.skipped = note_other_event;
		cpu->audit.stats = dat_stats_find(&self->dat.stats, instance->name, cpu->left.cpu);
		cpu->supply.unmarked_losses = cpu->audit.stats && has_unmarked_losses(rec, cpu->audit.stats);
		if (!dat_clock_counts_ns(instance->clock))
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
	self->is_audited = false;
	self->done_bytes = self->buffered_bytes = 0;
}

/* Holds each CPU's pages against its statistics. Returns the number of lost events that no page told of. */
static uint64_t audit_cpus(struct dat_source *self, uint64_t *shortfall)
{
	struct recording *rec = self->dat.rec;
	uint64_t untold = 0;

	for (size_t i = 0; i < self->cpus.count; i++) {
		const struct ring_audit *audit = &self->cpus.items[i]->audit;
		const struct page_supply *supply = &self->cpus.items[i]->supply;

		if (!audit->stats)
			continue;
		untold += ring_audit_untold(audit, &supply->counts);
		/* In a damaged file, the missing events are marked as a gap already. */
		if (rec->damage.message[0])
			continue;
		*shortfall += ring_audit_shortfall(audit, &supply->counts);
		if (!supply->unmarked_losses && ring_audit_has_unmarked_gap(audit, &supply->counts)) {
			keymap_add_text(&rec->unmarked_rings, audit->stats->name);
			rec->has_learnt_late = true;
		}
	}
	return untold;
}

static int read_pages(struct dat_source *self, struct event *events, size_t capacity, struct error *err)
{
	int count;

	while ((count = page_merge_read(self->merge, UINT64_MAX, events, capacity, err)) < 0)
		recording_damaged(self->dat.rec, err);
	progress_update(&self->dat.rec->progress, self->done_bytes);
	return count;
}

static int dat_read(struct source *source, struct event *events, size_t capacity, struct error *err)
{
	struct dat_source *self = CONTAINER_OF(source, struct dat_source, source);
	struct recording *rec = self->dat.rec;
	uint64_t shortfall = 0, lost;
	int count;

	if (!self->merge || self->is_audited)
		return 0;
	count = read_pages(self, events, capacity, err);
	rec->events_in = page_merge_events_in(self->merge);
	if (count)
		return count;
	self->is_audited = true;
	lost = audit_cpus(self, &shortfall) + self->lost_without_pages;
	rec->has_learnt_late |= shortfall != rec->doubts.shortfall;
	rec->doubts.shortfall = shortfall;
	events[0] = (struct event){ .type = TRACE_LOST, .lost_count = lost + shortfall };
	count = events[0].lost_count != 0;
	rec->events_in += count;
	return count;
}

static void dat_free(struct source *source)
{
	struct dat_source *self = CONTAINER_OF(source, struct dat_source, source);

	stop_merging(self);
	free(self->cpus.items);
	dat_release(&self->dat);
	free(self);
}

/* A dat_event_counter. */
static void look_through(void *context, struct dat_instance *instance, struct instance_candidate *candidate)
{
	struct dat_source *self = context;
	struct event events[SOURCE_BATCH];
	struct error ignored;
	uint64_t shortfall = 0;

	merge_instance(self, instance);
	for (int count; (count = read_pages(self, events, SOURCE_BATCH, &ignored)) > 0;) {
		for (int i = 0; i < count; i++) {
			instance_candidate_count(candidate, &events[i]);
			instance->types |= 1u << events[i].type;
		}
	}
	instance->has_kvm_events = candidate->types;
	audit_cpus(self, &shortfall);
	stop_merging(self);
}

static int check_sizes(const struct dat *dat, struct error *err)
{
	uint64_t region_count = 0, page_bytes = 0;

	for (size_t i = 0; i < dat->instances.count; i++) {
		const struct dat_instance *instance = &dat->instances.items[i];

		if (instance->regions.count &&
		    (instance->page_bytes < MIN_PAGE_BYTES || instance->page_bytes > MAX_PAGE_BYTES))
			return error_set(err, -EBADMSG, "damaged: it claims pages of %u bytes",
					 instance->page_bytes);
		region_count += instance->regions.count;
		page_bytes += (uint64_t)instance->regions.count * instance->page_bytes;
	}
	if (region_count > RECORDING_MAX_RINGS || page_bytes > MAX_BUFFERED_BYTES)
		return error_set(err, -E2BIG,
				 "has %" PRIu64 " buffers, too many to read at once; record fewer instances",
				 region_count);
	return 0;
}

static int start_merging(struct dat_source *self, struct error *err)
{
	struct dat *dat = &self->dat;
	int ret = check_sizes(dat, err);

	if (ret == 0)
		ret = dat_choose_instances(dat, look_through, self, err);
	for (size_t i = 0; ret == 0 && i < dat->instances.count; i++) {
		const struct dat_instance *instance = &dat->instances.items[i];

		if (instance->is_chosen) {
			self->lost_without_pages += instance->lost_without_pages;
			merge_instance(self, instance);
		}
	}
	return ret;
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
