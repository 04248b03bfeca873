/* dat_stats.c: what the kernel's statistics of each CPU tell of a trace.dat: its losses, and its clock. */
#include "agent/recording/dat_stats.h"

#include <stdio.h>
#include <stdlib.h>

#include "agent/recording/reader.h"

/* No ring sees this many events, and the sum over all rings stays far from overflow. */
#define MAX_COUNT (UINT64_C(1) << 40)

void dat_stats_release(struct dat_stats *stats)
{
	keymap_release(&stats->names);
	arena_release(&stats->arena);
	free(stats->rings.items);
}

static const char *value_of(const char *text, const char *label)
{
	const char *line = strstr(text, label);

	return line ? line + strlen(label) : NULL;
}

static uint64_t counter(const char *text, const char *label)
{
	uint64_t count = strtoull(value_of(text, label) ?: "", NULL, 10);

	return MIN(count, MAX_COUNT);
}

static const char *ring_name(struct dat_stats *stats, const char *instance, uint32_t cpu)
{
	return arena_printf(&stats->arena, "%u %s", cpu, instance);
}

void dat_stats_add(struct dat_stats *stats, const char *text)
{
	const char *now = value_of(text, "\nnow ts: ");
	struct ring_stats ring = {
		.cpu = counter(text, "CPU: "),
		.instance = stats->instance ?: "",
		.overwritten = counter(text, "\noverrun: "),
		.dropped = counter(text, "\ndropped events: ") + counter(text, "\ncommit overrun: "),
		.unread = counter(text, "\nentries: "),
		.read = counter(text, "\nread events: "),
		.has_counts = value_of(text, "\nread events: "),
	};
	char instance[256];

	if (sscanf(text, " Buffer: %255[^\n]", instance) == 1) {
		stats->instance = arena_strdup(&stats->arena, instance);
		return;
	}
	/* The kernel prints the time in seconds only if the ring's clock counts nanoseconds. */
	if (now)
		ring.clock = now[strspn(now, " 0123456789")] == '.' ? RING_CLOCK_NS : RING_CLOCK_TICKS;
	if (stats->rings.count >= RECORDING_MAX_RINGS)
		return;
	ring.name = ring_name(stats, ring.instance, ring.cpu);
	if (keymap_add_text(&stats->names, ring.name) == stats->rings.count)
		*VECTOR_PUSH(&stats->rings) = ring;
}

void dat_stats_allow_for_date(struct dat_stats *stats)
{
	for (size_t i = 0; i < stats->rings.count; i++)
		stats->rings.items[i].own_events = stats->rings.items[i].read != 0;
}

const struct ring_stats *dat_stats_find(struct dat_stats *stats, const char *instance, uint32_t cpu)
{
	const char *name = ring_name(stats, instance, cpu);
	uint32_t index = keymap_find(&stats->names, name, strlen(name));

	return index == KEYMAP_NONE ? NULL : &stats->rings.items[index];
}

uint64_t ring_stats_events(const struct ring_stats *stats)
{
	return stats->unread + stats->read - stats->own_events + stats->overwritten + stats->dropped;
}

/* Whether the number of events that were read from the ring may lie in this range. */
static bool has_read_between(const struct ring_stats *stats, uint64_t least, uint64_t most)
{
	return least <= stats->read && stats->read - stats->own_events <= most;
}

void ring_audit_page(struct ring_audit *audit, const struct page_counts *counts)
{
	audit->records_before_page = counts->records;
	audit->read_ends_a_page |= has_read_between(audit->stats, counts->records, counts->records);
}

/*
 * trace-cmd takes the statistics while it still empties the ring, and the kernel prints `unread` before
 * `read`. Pages that are taken in between count twice, so the sum may be too high though nothing is missing.
 * In that case `read` is still the number of records up to the end of some page, or into the last one.
 */
uint64_t ring_audit_shortfall(const struct ring_audit *audit, const struct page_counts *counts)
{
	const struct ring_stats *stats = audit->stats;
	uint64_t delivered = stats->unread + stats->read - stats->own_events;
	bool read_fits = audit->read_ends_a_page ||
			 has_read_between(stats, audit->records_before_page, counts->records);

	if (stats->read > stats->own_events && read_fits && stats->unread <= counts->records)
		return 0;
	return delivered - MIN(delivered, counts->records);
}

uint64_t ring_audit_untold(const struct ring_audit *audit, const struct page_counts *counts)
{
	return audit->stats->dropped + audit->stats->overwritten -
	       MIN(audit->stats->overwritten, counts->missed);
}

bool ring_audit_has_unmarked_gap(const struct ring_audit *audit, const struct page_counts *counts)
{
	return audit->stats->dropped || ring_audit_shortfall(audit, counts) ||
	       (audit->stats->overwritten > counts->missed && !counts->has_mark_without_count);
}
