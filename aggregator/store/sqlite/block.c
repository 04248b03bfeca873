/*
 * block.c: the stored form of a summary. Nothing is lost in it. Version 2 is:
 *
 *   head   a checksum of the rest of the head (a word); VERSION_MARK + the version (a word); the number of
 *          sections (a byte); for each, its id (a byte), its size (a word) and, if it lies in the tail, its
 *          checksum (a word); then the sections that lie in the head, in that order
 *   tail   the others, in that order
 *
 * A reader skips the sections that it does not know, and one that is empty is left out. Version 1 is:
 *
 *   head   the checksum; the size of SECTION_NAMES (a word); SECTION_NAMES; SECTION_CORE, in which reasons
 *          have no class and VMs have five times in place of measures
 *   tail   its checksum; SECTION_HISTOGRAMS
 */
#include "aggregator/store/sqlite/block.h"

#include <xxhash.h>

#include "aggregator/store/sqlite/cell_bits.h"
#include "aggregator/store/sqlite/histograms.h"
#include "aggregator/store/sqlite/measure_bits.h"

#define BLOCK_VERSION 2
#define VERSION_MARK 0x80000000
#define DIRECTORY_AT (2 * WORD_BYTES + 1)
/* Set in the stored id of a section that lies in the tail. */
#define IN_TAIL 0x80

/* These numbers are stored. */
enum section_id {
	SECTION_NAMES, /* of the reasons, each with its NUL */
	SECTION_CORE,  /* bits: the summary's numbers, its reasons, its VMs' measures, and cell_bits.h */
	SECTION_HISTOGRAMS,
	SECTION_CELL_MEASURES,
	SECTION_WAITS, /* bits: their number, and each one's VM, kind and time; then each one's name */
	SECTION_COUNT,
	FIRST_IN_TAIL = SECTION_HISTOGRAMS,
};

enum {
	AT_RUN,
	AT_SEQUENCE,
	AT_START,
	AT_LENGTH,
	AT_LOST,
	AT_UNPAIRED,
	AT_REASONS,
	AT_VMS,
	AT_CELLS,
	AT_BUCKETS,
	HEADER_NUMBERS
};

#define CLASS_BITS 6
#define WAIT_KIND_BITS 5

_Static_assert(EVENT_KIND_COUNT <= 16 && ISA_COUNT <= 8 && CLASS_COUNT <= 1 << CLASS_BITS &&
		       WAIT_KIND_COUNT <= 1 << WAIT_KIND_BITS,
	       "a block has room for every kind");

/* What must be known of a summary before it is written. */
struct outline {
	size_t buckets, room_bytes;
	uint64_t cell_measures;
};

static struct outline outline_of(const struct summary *summary)
{
	size_t numbers = HEADER_NUMBERS + 4 + 2 * summary->reason_count + 2 * summary->wait_count;
	struct outline outline = { .room_bytes = DIRECTORY_AT + SECTION_COUNT * (1 + 2 * WORD_BYTES) +
						 numbers * (NUMBER_MAX_BYTES + 1) + BITS_SLACK_BYTES };
	uint64_t vm_measures = 0;

	for (size_t i = 0; i < summary->reason_count; i++)
		outline.room_bytes += strlen(summary->reasons[i].name) + 1;
	for (size_t i = 0; i < summary->wait_count; i++)
		outline.room_bytes += strlen(summary->waits[i].name) + 1;
	for (size_t i = 0; i < summary->vm_count; i++)
		vm_measures |= summary->vms[i].measures.measured;
	for (size_t i = 0; i < summary->cell_count; i++) {
		outline.buckets += summary->cells[i].histogram.length;
		outline.cell_measures |= summary->cells[i].measures.measured;
	}
	outline.room_bytes +=
		summary->vm_count * measure_bits_room(vm_measures) +
		summary->cell_count * (CELL_MAX_BYTES + measure_bits_room(outline.cell_measures)) +
		outline.buckets * HISTOGRAM_MAX_BUCKET_BYTES;
	return outline;
}

static uint8_t *put_core(struct bit_writer bits, const struct summary *summary, size_t buckets)
{
	const uint64_t numbers[HEADER_NUMBERS] = {
		summary->run,	      summary->sequence, summary->start_ns,	summary->length_ns,
		summary->lost_events, summary->unpaired, summary->reason_count, summary->vm_count,
		summary->cell_count,  buckets,
	};

	for (size_t i = 0; i < HEADER_NUMBERS; i++)
		bits_put_number(&bits, numbers[i]);
	bits_put_likely(&bits, summary->measured_ns, summary->length_ns);
	for (const struct reason *reason = summary->reasons;
	     reason < summary->reasons + summary->reason_count; reason++) {
		bits_put(&bits, (reason->stated_class << 4 | reason->event) << 3 | reason->isa,
			 CLASS_BITS + 7);
		bits_put_number(&bits, reason->code);
	}
	measure_bits_put_vms(&bits, summary);
	return cell_bits_put(bits, summary);
}

static uint8_t *put_waits(struct bit_writer bits, const struct summary *summary)
{
	char *at;

	bits_put_number(&bits, summary->wait_count);
	for (const struct wait *wait = summary->waits; wait < summary->waits + summary->wait_count; wait++) {
		bits_put(&bits, wait->vm, bits_width(summary->vm_count - 1));
		bits_put(&bits, wait->kind, WAIT_KIND_BITS);
		bits_put_number(&bits, wait->time_ns);
	}
	at = (char *)bits_finish(&bits);
	for (size_t i = 0; i < summary->wait_count; i++)
		at = stpcpy(at, summary->waits[i].name) + 1;
	return (uint8_t *)at;
}

/* Returns its end. */
static uint8_t *put_section(uint8_t *at, enum section_id id, const struct summary *summary, size_t buckets)
{
	struct bit_writer bits = { at };

	switch (id) {
	case SECTION_NAMES:
		for (size_t i = 0; i < summary->reason_count; i++)
			at = (uint8_t *)stpcpy((char *)at, summary->reasons[i].name) + 1;
		return at;
	case SECTION_CORE:
		return put_core(bits, summary, buckets);
	case SECTION_HISTOGRAMS:
		return histograms_put(at, summary);
	case SECTION_CELL_MEASURES:
		measure_bits_put_cells(&bits, summary);
		return bits_finish(&bits);
	default:
		return put_waits(bits, summary);
	}
}

struct block block_encode(const struct summary *summary, uint64_t seed, struct arena *arena)
{
	const struct outline outline = outline_of(summary);
	const bool has[SECTION_COUNT] = { summary->reason_count, true, outline.buckets, outline.cell_measures,
					  summary->wait_count };
	uint8_t *data = arena_alloc(arena, outline.room_bytes), *entry = data + DIRECTORY_AT, *at = entry;
	uint8_t *tail = NULL;

	word_put(data + WORD_BYTES, VERSION_MARK + BLOCK_VERSION);
	entry[-1] = 0;
	for (enum section_id id = 0; id < SECTION_COUNT; id++) {
		entry[-1] += has[id];
		at += has[id] * (1 + (id < FIRST_IN_TAIL ? 1 : 2) * WORD_BYTES);
	}
	for (enum section_id id = 0; id < SECTION_COUNT; id++) {
		const uint8_t *start = at;

		tail = id == FIRST_IN_TAIL ? at : tail;
		if (!has[id])
			continue;
		at = put_section(at, id, summary, outline.buckets);
		*entry = id | (tail ? IN_TAIL : 0);
		word_put(entry + 1, at - start);
		entry += 1 + WORD_BYTES;
		if (tail) {
			word_put(entry, XXH3_64bits(start, at - start));
			entry += WORD_BYTES;
		}
	}
	word_put(data, XXH3_64bits_withSeed(data + WORD_BYTES, tail - data - WORD_BYTES, seed));
	return (struct block){ data, tail - data, at - tail };
}

/* Where a block's sections are. One that it lacks has a size of 0. */
struct directory {
	const struct block_source *source;
	unsigned version;
	struct section {
		size_t at, size_bytes; /* in the head or in the tail */
		uint32_t checksum;
	} sections[SECTION_COUNT];
};

static bool read_directory_1(struct directory *directory)
{
	const struct block_source *source = directory->source;
	size_t core_at = 2 * WORD_BYTES + (size_t)word_get(source->head + WORD_BYTES);

	directory->sections[SECTION_NAMES] = (struct section){ 2 * WORD_BYTES, core_at - 2 * WORD_BYTES };
	directory->sections[SECTION_CORE] = (struct section){ core_at, source->head_bytes - core_at };
	directory->sections[SECTION_HISTOGRAMS] = (struct section){ 0, source->tail_bytes };
	return core_at <= source->head_bytes && source->tail_bytes >= WORD_BYTES;
}

static bool read_directory_2(struct directory *directory)
{
	const struct block_source *source = directory->source;
	size_t entry = DIRECTORY_AT, used_bytes[2] = { 0 };

	for (unsigned left = source->head[DIRECTORY_AT - 1]; left && entry < source->head_bytes; left--) {
		unsigned in_tail = source->head[entry] >= IN_TAIL, id = source->head[entry] & ~IN_TAIL;
		struct section section = { used_bytes[in_tail], word_get(source->head + entry + 1),
					   word_get(source->head + entry + 1 + WORD_BYTES) };

		entry += 1 + (1 + in_tail) * WORD_BYTES;
		used_bytes[in_tail] += section.size_bytes;
		if (id < SECTION_COUNT && in_tail == (id >= FIRST_IN_TAIL))
			directory->sections[id] = section;
	}
	for (enum section_id id = 0; id < FIRST_IN_TAIL; id++)
		directory->sections[id].at += entry;
	return entry + used_bytes[0] == source->head_bytes && used_bytes[1] == source->tail_bytes;
}

static bool read_directory(const struct block_source *source, struct directory *directory)
{
	uint32_t mark;

	if (source->head_bytes < DIRECTORY_AT)
		return false;
	mark = word_get(source->head + WORD_BYTES);
	*directory = (struct directory){ source, mark < VERSION_MARK ? 1 : mark - VERSION_MARK };
	if (word_get(source->head) !=
	    (uint32_t)XXH3_64bits_withSeed(source->head + WORD_BYTES, source->head_bytes - WORD_BYTES,
					   directory->version == 1 ? 0 : source->seed))
		return false;
	return directory->version == 1 ? read_directory_1(directory)
				       : directory->version == BLOCK_VERSION && read_directory_2(directory);
}

/* Returns false if it is damaged. */
static bool read_tail_section(const struct directory *directory, enum section_id id, struct bit_reader *bits)
{
	const struct block_source *source = directory->source;
	struct section section = directory->sections[id];
	const uint8_t *data = source->read_tail(source->context, section.at, section.size_bytes);

	if (data && directory->version == 1) {
		section.checksum = word_get(data);
		section.size_bytes -= WORD_BYTES;
		data += WORD_BYTES;
	}
	*bits = (struct bit_reader){ data, 0, section.size_bytes * 8 };
	return data && section.checksum == (uint32_t)XXH3_64bits(data, section.size_bytes);
}

/* Returns false if the counts are more than the bytes could hold. */
static bool get_header(struct bit_reader *bits, struct summary *summary, size_t *buckets)
{
	uint64_t numbers[HEADER_NUMBERS];

	for (size_t i = 0; i < HEADER_NUMBERS; i++)
		numbers[i] = bits_get_number(bits);
	summary->run = numbers[AT_RUN];
	summary->sequence = numbers[AT_SEQUENCE];
	summary->start_ns = numbers[AT_START];
	summary->length_ns = numbers[AT_LENGTH];
	summary->lost_events = numbers[AT_LOST];
	summary->unpaired = numbers[AT_UNPAIRED];
	summary->reason_count = numbers[AT_REASONS];
	summary->vm_count = numbers[AT_VMS];
	summary->cell_count = numbers[AT_CELLS];
	summary->measured_ns = bits_get_likely(bits, summary->length_ns);
	*buckets = numbers[AT_BUCKETS];
	return MAX(MAX(summary->reason_count, summary->vm_count), summary->cell_count) <= bits->size_bits &&
	       *buckets <= summary->cell_count * BUCKET_COUNT;
}

/* Yields the text at `*at` and moves past it; or NULL if it does not end before `end`. */
static const char *take_text(const uint8_t **at, const uint8_t *end)
{
	const uint8_t *text = *at, *last = memchr(text, '\0', end - text);

	*at = last ? last + 1 : end;
	return last ? (const char *)text : NULL;
}

static bool get_reasons(struct bit_reader *bits, const struct directory *directory, struct summary *summary,
			struct arena *arena)
{
	const uint8_t *names = directory->source->head + directory->sections[SECTION_NAMES].at;
	const uint8_t *end = names + directory->sections[SECTION_NAMES].size_bytes;
	struct reason *reasons = arena_alloc(arena, summary->reason_count * sizeof(*reasons));

	for (struct reason *reason = reasons; reason < reasons + summary->reason_count; reason++) {
		unsigned kinds = bits_get(bits, directory->version == 1 ? 7 : CLASS_BITS + 7);

		*reason =
			(struct reason){ bits_get_number(bits), take_text(&names, end), kinds >> 3 & 15,
					 kinds & 7, kinds >> 7 < CLASS_COUNT ? kinds >> 7 : CLASS_UNSTATED };
		if (!reason->name || reason->event >= EVENT_KIND_COUNT || reason->isa >= ISA_COUNT)
			return false;
	}
	summary->reasons = reasons;
	return true;
}

static bool get_vms(struct bit_reader *bits, const struct directory *directory, struct summary *summary,
		    struct arena *arena)
{
	const struct roster *roster = directory->source->roster;
	struct vm *vms = arena_alloc(arena, summary->vm_count * sizeof(*vms));

	if (roster && roster->count != summary->vm_count)
		return false;
	for (size_t i = 0; i < summary->vm_count; i++)
		vms[i] = roster ? roster->vms[i] : (struct vm){ .name = "", .id = "" };
	(directory->version == 1 ? measure_bits_get_vm_times : measure_bits_get_vms)(bits, vms, summary,
										     arena);
	summary->vms = vms;
	return true;
}

static bool get_waits(struct bit_reader bits, struct summary *summary, struct arena *arena)
{
	const uint8_t *names, *end = bits.data + bits.size_bits / 8;
	u128 count = bits_get_number(&bits);
	struct wait *waits;

	if (count > bits.size_bits / 8)
		return false;
	summary->waits = waits = arena_alloc(arena, count * sizeof(*waits));
	summary->wait_count = count;
	for (struct wait *wait = waits; wait < waits + summary->wait_count; wait++) {
		wait->vm = bits_get(&bits, bits_width((uint32_t)summary->vm_count - 1));
		wait->kind = bits_get(&bits, WAIT_KIND_BITS);
		wait->time_ns = bits_get_number(&bits);
	}
	names = bits.data + (MIN(bits.position, bits.size_bits) + 7) / 8;
	for (struct wait *wait = waits; wait < waits + summary->wait_count; wait++) {
		if (!(wait->name = take_text(&names, end)) || wait->vm >= summary->vm_count)
			return false;
		if (wait->kind >= WAIT_KIND_COUNT)
			*wait = (struct wait){ wait->time_ns, "", wait->vm, WAIT_OTHER };
	}
	return true;
}

static struct wanted find_wanted(const struct selection *selection, const struct summary *summary,
				 struct arena *arena)
{
	struct wanted wanted = { ARENA_NEW(arena, bool, summary->reason_count),
				 ARENA_NEW(arena, bool, summary->vm_count) };

	for (size_t i = 0; i < summary->reason_count; i++)
		wanted.reasons[i] = !selection || selection_has_reason(selection, &summary->reasons[i]);
	for (size_t i = 0; i < summary->vm_count; i++)
		wanted.vms[i] = !selection || selection_has_vm(selection, &summary->vms[i]);
	return wanted;
}

bool block_decode(const struct block_source *source, const struct report_needs *needs,
		  const struct selection *selection, struct summary *summary, struct arena *arena)
{
	struct directory directory;
	const struct section *sections = directory.sections;
	struct bit_reader bits;
	struct cell *cells;
	size_t buckets;

	if (!read_directory(source, &directory))
		return false;
	bits = (struct bit_reader){ source->head + sections[SECTION_CORE].at, 0,
				    sections[SECTION_CORE].size_bytes * 8 };
	if (!get_header(&bits, summary, &buckets) || !get_reasons(&bits, &directory, summary, arena) ||
	    !get_vms(&bits, &directory, summary, arena))
		return false;
	summary->cells = cells = arena_alloc(arena, summary->cell_count * sizeof(*cells));
	summary->wait_count = summary->slow_sample_count = 0;
	if (!cell_bits_get(bits, cells, summary))
		return false;
	if (needs->histograms && sections[SECTION_HISTOGRAMS].size_bytes) {
		struct wanted wanted = find_wanted(selection, summary, arena);

		if (!read_tail_section(&directory, SECTION_HISTOGRAMS, &bits) ||
		    !histograms_get(bits, cells, summary->cell_count, buckets, &wanted, arena))
			return false;
	}
	if (needs->cell_measures && sections[SECTION_CELL_MEASURES].size_bytes) {
		if (!read_tail_section(&directory, SECTION_CELL_MEASURES, &bits))
			return false;
		measure_bits_get_cells(&bits, cells, summary->cell_count, arena);
	}
	return !needs->waits || !sections[SECTION_WAITS].size_bytes ||
	       (read_tail_section(&directory, SECTION_WAITS, &bits) && get_waits(bits, summary, arena));
}
