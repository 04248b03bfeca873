/*
 * block.c: the stored form of a summary. Nothing is lost in it. Its sections are:
 *
 *   NAMES              of the reasons, each with its NUL
 *   CORE               the summary's numbers, its reasons, and its VMs' MEASURES_OF_TOTALS
 *   COUNTERS           the other measures of its VMs
 *   WAITS              see wait_bits.h
 *   CELLS              the cells' keys and moments
 *   CELL_MEASURES      their measures
 *   HISTOGRAMS         their histograms
 *   TOTALS             TOTALS_RULE, the numbers of cells and buckets, and the cells of summary_totals
 *   TOTAL_MEASURES     the measures of those
 *   TOTAL_HISTOGRAMS   the histograms of those
 *
 * In version 1, reasons have no class, VMs have five times in place of measures, and CORE holds the cells.
 */
#include "aggregator/store/sqlite/block.h"

#include "aggregator/store/sqlite/cell_bits.h"
#include "aggregator/store/sqlite/histograms.h"
#include "aggregator/store/sqlite/measure_bits.h"
#include "aggregator/store/sqlite/wait_bits.h"
#include "common/model/totals.h"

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

/* Cells and totals each have three sections, whose ids follow each other. */
enum { THEIR_MOMENTS, THEIR_MEASURES, THEIR_HISTOGRAMS };

#define CLASS_BITS 6
#define NUMBER_ROOM_BYTES (NUMBER_MAX_BYTES + 1)

_Static_assert(EVENT_KIND_COUNT <= 16 && ISA_COUNT <= 8 && CLASS_COUNT <= 1 << CLASS_BITS,
	       "a block has room for every kind");

static struct bit_writer begin(struct bytes *section, size_t room_bytes, struct arena *arena)
{
	uint8_t *data = arena_alloc(arena, room_bytes + BITS_SLACK_BYTES);

	section->data = data;
	return (struct bit_writer){ data };
}

static void end_at(struct bytes *section, const uint8_t *end)
{
	section->size = end - section->data;
}

static size_t count_buckets(const struct summary *summary)
{
	size_t buckets = 0;

	for (size_t i = 0; i < summary->cell_count; i++)
		buckets += summary->cells[i].histogram.length;
	return buckets;
}

static void put_names(struct bytes *section, const struct summary *summary, struct arena *arena)
{
	size_t room_bytes = 0;
	char *at;

	for (size_t i = 0; i < summary->reason_count; i++)
		room_bytes += strlen(summary->reasons[i].name) + 1;
	at = (char *)begin(section, room_bytes, arena).at;
	for (size_t i = 0; i < summary->reason_count; i++)
		at = stpcpy(at, summary->reasons[i].name) + 1;
	section->size = room_bytes;
}

static void put_core(struct bytes *section, const struct summary *summary, size_t buckets,
		     struct arena *arena)
{
	const uint64_t numbers[HEADER_NUMBERS] = {
		summary->run,	      summary->sequence, summary->start_ns,	summary->length_ns,
		summary->lost_events, summary->unpaired, summary->reason_count, summary->vm_count,
		summary->cell_count,  buckets,
	};
	struct bit_writer bits = begin(section,
				       (HEADER_NUMBERS + 1 + 2 * summary->reason_count) * NUMBER_ROOM_BYTES +
					       summary->vm_count * measure_bits_room(MEASURES_OF_TOTALS),
				       arena);

	for (size_t i = 0; i < HEADER_NUMBERS; i++)
		bits_put_number(&bits, numbers[i]);
	bits_put_likely(&bits, summary->measured_ns, summary->length_ns);
	for (const struct reason *reason = summary->reasons;
	     reason < summary->reasons + summary->reason_count; reason++) {
		bits_put(&bits, (reason->stated_class << 4 | reason->event) << 3 | reason->isa,
			 CLASS_BITS + 7);
		bits_put_number(&bits, reason->code);
	}
	measure_bits_put_vms(&bits, summary, MEASURES_OF_TOTALS);
	end_at(section, bits_finish(&bits));
}

static void put_counters(struct bytes *section, const struct summary *summary, struct arena *arena)
{
	struct bit_writer bits;
	uint64_t set = 0;

	for (size_t i = 0; i < summary->vm_count; i++)
		set |= summary->vms[i].measures.measured & ~MEASURES_OF_TOTALS;
	if (!set)
		return;
	bits = begin(section, summary->vm_count * measure_bits_room(set), arena);
	measure_bits_put_vms(&bits, summary, set);
	end_at(section, bits_finish(&bits));
}

/* `bits` has begun the first of the three sections, and has room for the cells. */
static void put_cells(struct bytes *sections, struct bit_writer bits, const struct summary *summary,
		      size_t buckets, struct arena *arena)
{
	uint64_t set = 0;

	end_at(&sections[THEIR_MOMENTS], cell_bits_put(bits, summary));
	for (size_t i = 0; i < summary->cell_count; i++)
		set |= summary->cells[i].measures.measured;
	if (set) {
		bits = begin(&sections[THEIR_MEASURES], summary->cell_count * measure_bits_room(set), arena);
		measure_bits_put_cells(&bits, summary);
		end_at(&sections[THEIR_MEASURES], bits_finish(&bits));
	}
	if (buckets) {
		bits = begin(&sections[THEIR_HISTOGRAMS],
			     (buckets + summary->cell_count) * HISTOGRAM_MAX_BUCKET_BYTES, arena);
		end_at(&sections[THEIR_HISTOGRAMS], histograms_put(bits.at, summary));
	}
}

static void put_totals(struct bytes *sections, const struct summary *summary, struct arena *arena)
{
	const struct summary totals = summary_totals(summary, arena);
	const size_t buckets = count_buckets(&totals);
	struct bit_writer bits;

	if (totals.cell_count == summary->cell_count)
		return;
	bits = begin(sections, 3 * NUMBER_ROOM_BYTES + totals.cell_count * CELL_MAX_BYTES, arena);
	bits_put_number(&bits, TOTALS_RULE);
	bits_put_number(&bits, totals.cell_count);
	bits_put_number(&bits, buckets);
	put_cells(sections, bits, &totals, buckets, arena);
}

struct block_head block_encode(struct pack_bytes *pack, const struct summary *summary,
			       enum block_layout layout, uint64_t seed, struct arena *arena)
{
	const size_t buckets = count_buckets(summary);
	struct bytes sections[SECTION_COUNT] = { 0 };
	unsigned in_head = 1u << SECTION_NAMES | 1u << SECTION_CORE;

	put_names(&sections[SECTION_NAMES], summary, arena);
	put_core(&sections[SECTION_CORE], summary, buckets, arena);
	put_counters(&sections[SECTION_COUNTERS], summary, arena);
	if (summary->wait_count) {
		uint8_t *at = begin(&sections[SECTION_WAITS], wait_bits_room(summary), arena).at;

		end_at(&sections[SECTION_WAITS], wait_bits_put(at, summary, arena));
	}
	put_cells(&sections[SECTION_CELLS],
		  begin(&sections[SECTION_CELLS], summary->cell_count * CELL_MAX_BYTES, arena), summary,
		  buckets, arena);
	if (layout == BLOCK_WITH_TOTALS)
		put_totals(&sections[SECTION_TOTALS], summary, arena);
	in_head |= 1u << (sections[SECTION_TOTALS].size ? SECTION_TOTALS : SECTION_CELLS);
	if (layout == BLOCK_IN_TWO_PIECES)
		in_head = ~(1u << SECTION_HISTOGRAMS);
	return pack_bytes_add(pack, sections, in_head, seed);
}

static bool has_usable_totals(struct directory *directory, const struct block_source *source)
{
	struct bit_reader bits;

	return directory_has(directory, SECTION_TOTALS) &&
	       directory_load(directory, source, SECTION_TOTALS) &&
	       directory_get(directory, SECTION_TOTALS, &bits) && bits_get_number(&bits) == TOTALS_RULE;
}

bool block_load(struct block *block, const struct block_source *source, const struct report_needs *needs)
{
	struct directory *directory = &block->directory;
	bool is_needed[SECTION_COUNT] = { [SECTION_NAMES] = true,
					  [SECTION_CORE] = true,
					  [SECTION_COUNTERS] = !needs->only_totals,
					  [SECTION_WAITS] = needs->waits };

	if (!directory_read(directory, source))
		return false;
	block->cells =
		needs->only_totals && has_usable_totals(directory, source) ? SECTION_TOTALS : SECTION_CELLS;
	is_needed[block->cells + THEIR_MOMENTS] = true;
	/* Whether working time must follow from the cells shows only once the VMs are decoded. */
	is_needed[block->cells + THEIR_MEASURES] = needs->cell_measures || needs->working_time;
	is_needed[block->cells + THEIR_HISTOGRAMS] = needs->histograms;
	for (enum section_id id = 0; id < SECTION_COUNT; id++)
		if (is_needed[id] && !directory_load(directory, source, id))
			return false;
	return true;
}

/* The reading of one block. */
struct decoding {
	const struct directory *directory;
	const struct block_request *request;
	struct summary *summary;
	size_t buckets; /* of all its cells */
	struct arena *arena;
};

/* Returns false if the counts are more than the bytes could hold. */
static bool get_header(struct decoding *decoding, struct bit_reader *bits)
{
	struct summary *summary = decoding->summary;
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
	summary->wait_count = summary->slow_sample_count = 0;
	decoding->buckets = numbers[AT_BUCKETS];
	return MAX(summary->reason_count, summary->vm_count) <= bits->size_bits;
}

static bool get_reasons(struct decoding *decoding, struct bit_reader *bits)
{
	const struct directory *directory = decoding->directory;
	struct summary *summary = decoding->summary;
	struct reason *reasons = arena_alloc(decoding->arena, summary->reason_count * sizeof(*reasons));
	const uint8_t *names, *end;
	struct bit_reader section;

	if (!directory_get(directory, SECTION_NAMES, &section))
		return false;
	names = section.data;
	end = names + section.size_bits / 8;
	for (struct reason *reason = reasons; reason < reasons + summary->reason_count; reason++) {
		unsigned kinds = bits_get(bits, directory->version == 1 ? 7 : CLASS_BITS + 7);

		*reason =
			(struct reason){ bits_get_number(bits), bytes_take_text(&names, end), kinds >> 3 & 15,
					 kinds & 7, kinds >> 7 < CLASS_COUNT ? kinds >> 7 : CLASS_UNSTATED };
		if (!reason->name || reason->event >= EVENT_KIND_COUNT || reason->isa >= ISA_COUNT)
			return false;
	}
	summary->reasons = reasons;
	return true;
}

static bool get_vms(struct decoding *decoding, struct bit_reader *bits)
{
	const struct roster *roster = decoding->request->roster;
	struct summary *summary = decoding->summary;
	struct vm *vms = arena_alloc(decoding->arena, summary->vm_count * sizeof(*vms));
	bool has_counters = !decoding->request->needs->only_totals &&
			    directory_has(decoding->directory, SECTION_COUNTERS);
	struct bit_reader counters;

	if ((roster && roster->count != summary->vm_count) ||
	    (has_counters && !directory_get(decoding->directory, SECTION_COUNTERS, &counters)))
		return false;
	for (size_t i = 0; i < summary->vm_count; i++)
		vms[i] = roster ? roster->vms[i] : (struct vm){ .name = "", .id = "" };
	if (decoding->directory->version == 1)
		measure_bits_get_vm_times(bits, vms, summary, decoding->arena);
	else
		measure_bits_get_vms(bits, has_counters ? &counters : NULL, vms, summary, decoding->arena);
	summary->vms = vms;
	return !bits_overran(bits);
}

static struct wanted find_wanted(const struct decoding *decoding)
{
	const struct selection *selection = decoding->request->selection;
	const struct summary *summary = decoding->summary;
	const bool has_all_vms = !selection || !selection_narrows(selection, SELECT_VMS);
	struct wanted wanted = { arena_alloc(decoding->arena, summary->reason_count * sizeof(bool)),
				 arena_alloc(decoding->arena, summary->vm_count * sizeof(bool)) };

	for (size_t i = 0; i < summary->reason_count; i++)
		wanted.reasons[i] =
			(!selection || selection_has_reason(selection, &summary->reasons[i])) &&
			!(decoding->request->needs->only_totals && reason_is_idle(&summary->reasons[i]));
	for (size_t i = 0; i < summary->vm_count; i++)
		wanted.vms[i] = has_all_vms || selection_has_vm(selection, &summary->vms[i]);
	return wanted;
}

/* For a reader that tells no hosts apart, and so has no use for the rest of one. */
static void drop_unwanted_vms(struct decoding *decoding, const struct wanted *wanted)
{
	struct summary *summary = decoding->summary;
	uint32_t *indexes = arena_alloc(decoding->arena, summary->vm_count * sizeof(*indexes));
	struct cell *cells = (struct cell *)summary->cells;
	struct vm *vms = (struct vm *)summary->vms;
	size_t vm_count = 0, cell_count = 0;

	for (size_t i = 0; i < summary->vm_count; i++)
		if (wanted->vms[i])
			vms[indexes[i] = vm_count++] = vms[i];
	for (size_t i = 0; i < summary->cell_count; i++) {
		if (wanted->vms[cells[i].vm]) {
			cells[i].vm = indexes[cells[i].vm];
			cells[cell_count++] = cells[i];
		}
	}
	summary->vm_count = vm_count;
	summary->cell_count = cell_count;
}

/* `bits` is at the moments in the section `first`. */
static bool get_cells(struct decoding *decoding, enum section_id first, struct bit_reader bits)
{
	const struct report_needs *needs = decoding->request->needs;
	const struct directory *directory = decoding->directory;
	struct summary *summary = decoding->summary;
	struct cell *cells;

	if (summary->cell_count > bits.size_bits || decoding->buckets > summary->cell_count * BUCKET_COUNT)
		return false;
	summary->cells = cells = arena_alloc(decoding->arena, summary->cell_count * sizeof(*cells));
	if (!cell_bits_get(bits, cells, summary))
		return false;
	if ((needs->cell_measures || (needs->working_time && !working_times_are_stated(summary))) &&
	    directory_has(directory, first + THEIR_MEASURES)) {
		if (!directory_get(directory, first + THEIR_MEASURES, &bits))
			return false;
		measure_bits_get_cells(&bits, cells, summary->cell_count, decoding->arena);
	}
	if (needs->histograms && directory_has(directory, first + THEIR_HISTOGRAMS)) {
		const struct wanted wanted = find_wanted(decoding);

		if (!directory_get(directory, first + THEIR_HISTOGRAMS, &bits) ||
		    !histograms_get(bits, cells, summary->cell_count, decoding->buckets, &wanted,
				    decoding->arena))
			return false;
		/* Working time that follows from cells depends on those of all VMs. */
		if (needs->only_totals && needs->vms && !needs->hosts && decoding->request->selection &&
		    selection_narrows(decoding->request->selection, SELECT_VMS) &&
		    working_times_are_stated(summary))
			drop_unwanted_vms(decoding, &wanted);
	}
	return true;
}

static bool get_totals_or_cells(struct decoding *decoding, enum section_id first)
{
	struct bit_reader bits;

	if (!directory_get(decoding->directory, first, &bits))
		return false;
	if (first == SECTION_TOTALS) {
		bits_get_number(&bits); /* the rule, which block_load has checked */
		decoding->summary->cell_count = bits_get_number(&bits);
		decoding->buckets = bits_get_number(&bits);
	}
	return get_cells(decoding, first, bits);
}

bool block_decode(const struct block *block, const struct block_request *request, struct summary *summary,
		  struct arena *arena)
{
	const struct directory *directory = &block->directory;
	struct decoding decoding = { directory, request, summary, .arena = arena };
	struct bit_reader bits;

	if (!directory_get(directory, SECTION_CORE, &bits) || !get_header(&decoding, &bits) ||
	    !get_reasons(&decoding, &bits) || !get_vms(&decoding, &bits))
		return false;
	if (directory->version == 1)
		return get_cells(&decoding, SECTION_CELLS, bits);
	if (!get_totals_or_cells(&decoding, block->cells))
		return false;
	return !request->needs->waits || !directory_has(directory, SECTION_WAITS) ||
	       (directory_get(directory, SECTION_WAITS, &bits) && wait_bits_get(bits, summary, arena));
}
