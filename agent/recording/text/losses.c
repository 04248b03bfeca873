/* losses.c: turns what a text says of lost events into gaps. */
#include "agent/recording/text/losses.h"

#include <stdlib.h>

/* A buffer that has overflowed is full. Records differ in size, but not by this much. */
#define FULL_BUFFER_RATIO 8
/* Keeps sums of absurd counts from wrapping. */
#define MAX_LOST_COUNT (UINT64_C(1) << 40)

struct text_cpu {
	uint64_t last_ns, piece;
	/* Since the last header of a `trace` file. */
	uint64_t first_ns, line_count;
	bool started_late;
};

/* NULL for a number that no host has. */
static struct text_cpu *find_cpu(struct text_losses *losses, unsigned instance, uint32_t cpu)
{
	if (cpu >= RECORDING_MAX_RINGS)
		return NULL;
	while (losses->cpus[instance].count <= cpu)
		*VECTOR_PUSH(&losses->cpus[instance]) = (struct text_cpu){ 0 };
	return &losses->cpus[instance].items[cpu];
}

static void add_gap(struct text_losses *losses, unsigned instance, uint64_t from_ns, uint64_t until_ns,
		    uint64_t count)
{
	struct event gap = {
		.type = TRACE_LOST, .time_ns = from_ns, .lost_until_ns = until_ns, .lost_count = count
	};

	losses->rec->events_in += text_excerpts_add_gap(losses->excerpts, gap, instance);
}

static void close_gap(struct text_losses *losses, uint64_t until_ns)
{
	const struct event *gap = &losses->open_gap;

	if (gap->lost_count)
		add_gap(losses, losses->open_instance, MIN(gap->time_ns, until_ns), until_ns,
			gap->lost_count);
	losses->open_gap.lost_count = 0;
}

void text_losses_see_event(struct text_losses *losses, unsigned instance, uint32_t cpu, uint64_t time_ns)
{
	struct text_cpu *known = find_cpu(losses, instance, cpu);

	close_gap(losses, time_ns);
	losses->piece_start_ns = losses->piece_start_ns ?: time_ns;
	losses->now_ns = time_ns;
	losses->line_count++;
	if (!known)
		return;
	known->last_ns = time_ns;
	known->piece = losses->piece;
	known->first_ns = known->line_count++ ? known->first_ns : time_ns;
}

void text_losses_cut(struct text_losses *losses)
{
	/* The gap lasts beyond the last event, by how much is not known; the cut takes care of the rest. */
	close_gap(losses, losses->now_ns + 1);
	losses->piece++;
	losses->piece_start_ns = 0;
}

void text_losses_mark(struct text_losses *losses, unsigned instance, uint32_t cpu, uint64_t count)
{
	const struct text_cpu *known = find_cpu(losses, instance, cpu);
	bool is_in_piece = known && known->last_ns && known->piece == losses->piece;
	uint64_t from_ns = is_in_piece ? known->last_ns : (losses->piece_start_ns ?: UINT64_MAX);

	if (losses->open_instance != instance)
		close_gap(losses, losses->now_ns + 1);
	losses->open_gap.time_ns =
		losses->open_gap.lost_count ? MIN(losses->open_gap.time_ns, from_ns) : from_ns;
	losses->open_gap.lost_count += MIN(MAX(count, 1), MAX_LOST_COUNT);
	losses->open_instance = instance;
}

void text_losses_count(struct text_losses *losses, unsigned instance, uint64_t count)
{
	add_gap(losses, instance, losses->now_ns, 0, count);
}

/*
 * Each CPU of a `trace` file has lost its own oldest events, so threads were seen everywhere only from
 * when the last of them starts. The kernel marks the start of a CPU that was merely idle too; in a whole
 * file, such a CPU shows by its few events.
 */
static void end_trace_file(struct text_losses *losses)
{
	bool is_whole = losses->overwritten && losses->line_count >= losses->in_buffer;
	uint64_t most_lines = 0, from_ns = UINT64_MAX, until_ns = 0;
	struct text_cpu *cpus = losses->cpus[0].items;

	for (size_t i = 0; i < losses->cpus[0].count; i++) {
		most_lines = MAX(most_lines, cpus[i].line_count);
		from_ns = cpus[i].line_count ? MIN(from_ns, cpus[i].first_ns) : from_ns;
	}
	for (size_t i = 0; i < losses->cpus[0].count; i++) {
		if (is_whole ? cpus[i].line_count * FULL_BUFFER_RATIO >= most_lines : cpus[i].started_late)
			until_ns = MAX(until_ns, cpus[i].first_ns);
		cpus[i].line_count = cpus[i].first_ns = cpus[i].started_late = 0;
	}
	if (losses->overwritten || losses->has_started_cpus)
		add_gap(losses, 0, MIN(from_ns, losses->now_ns), until_ns, MAX(losses->overwritten, 1));
	losses->overwritten = losses->line_count = losses->has_started_cpus = 0;
}

void text_losses_header(struct text_losses *losses, uint64_t in_buffer, uint64_t written)
{
	if (losses->line_count)
		end_trace_file(losses);
	losses->in_buffer = in_buffer;
	losses->overwritten = MIN(written - MIN(in_buffer, written), MAX_LOST_COUNT);
}

void text_losses_cpu_started(struct text_losses *losses, uint32_t cpu)
{
	struct text_cpu *known = find_cpu(losses, 0, cpu);

	losses->has_started_cpus = true;
	if (known)
		known->started_late = true;
}

void text_losses_finish(struct text_losses *losses)
{
	text_losses_cut(losses);
	end_trace_file(losses);
}

size_t text_losses_cpus_seen(const struct text_losses *losses)
{
	size_t most = 0;

	for (size_t instance = 0; instance < TEXT_MAX_INSTANCES; instance++) {
		size_t seen = 0;

		for (size_t cpu = 0; cpu < losses->cpus[instance].count; cpu++)
			seen += losses->cpus[instance].items[cpu].last_ns != 0;
		most = MAX(most, seen);
	}
	return most;
}

void text_losses_release(struct text_losses *losses)
{
	for (size_t i = 0; i < TEXT_MAX_INSTANCES; i++)
		free(losses->cpus[i].items);
}
