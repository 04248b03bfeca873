/*
 * block.c: the stored form of a summary. Nothing is lost in it.
 *
 *   head        checksum (4 bytes); size of the names (4); the reasons' names, each with its NUL; then
 *               bits: the summary's numbers, its reasons, its VMs' times, and each cell's keys and moments
 *   tail        checksum (4 bytes); then the histograms, as histograms.c packs them
 */
#include "aggregator/store/sqlite/block.h"

#include <xxhash.h>

#include "aggregator/store/sqlite/histograms.h"

#define WORD_BYTES 4
#define MAX_NUMBER_BYTES 17

static void put_word(uint8_t *at, uint32_t word)
{
	word = htole32(word);
	memcpy(at, &word, sizeof(word));
}

static uint32_t get_word(const uint8_t *at)
{
	uint32_t word;

	memcpy(&word, at, sizeof(word));
	return le32toh(word);
}

static uint32_t checksum(const uint8_t *section, const uint8_t *end)
{
	return XXH3_64bits(section + WORD_BYTES, end - section - WORD_BYTES);
}

static bool is_intact(const uint8_t *section, const uint8_t *end)
{
	return end - section >= WORD_BYTES && get_word(section) == checksum(section, end);
}

/* Where the keys of the next cell most likely are: the next reason, or else the next VM's first. */
static inline struct cell next_keys(const struct cell *last, size_t reason_count)
{
	bool wraps = last->reason + 1 == reason_count;

	return (struct cell){ .reason = wraps ? 0 : last->reason + 1,
			      .vm = last->vm + wraps,
			      .vcpu = last->vcpu };
}

static inline void put_keys(struct bit_writer *bits, const struct cell *cell, const struct cell *likely,
			    const struct summary *summary)
{
	bool as_guessed =
		cell->reason == likely->reason && cell->vm == likely->vm && cell->vcpu == likely->vcpu;

	bits_put(bits, as_guessed, 1);
	if (as_guessed)
		return;
	bits_put(bits, cell->reason, bits_width(summary->reason_count - 1));
	bits_put(bits, cell->vm, bits_width(summary->vm_count - 1));
	bits_put(bits, cell->vcpu != likely->vcpu, 1);
	if (cell->vcpu != likely->vcpu)
		bits_put_number(bits, (uint32_t)cell->vcpu + 1);
}

static inline void get_keys(struct bit_reader *bits, struct cell *cell, const struct summary *summary)
{
	if (bits_get(bits, 1))
		return;
	cell->reason = bits_get(bits, bits_width(summary->reason_count - 1));
	cell->vm = bits_get(bits, bits_width(summary->vm_count - 1));
	if (bits_get(bits, 1))
		cell->vcpu = (int32_t)((uint32_t)bits_get_number(bits) - 1);
}

/* M2 is 0 or lies between 2^-63 and 2^191 in all but made-up data, so eight bits of exponent mostly do. */
#define M2_LOWEST_EXPONENT (1023 - 64)
#define M2_WHOLE 255
#define MANTISSA_BITS 52

static inline void put_m2(struct bit_writer *bits, double m2)
{
	uint64_t word, exponent;

	memcpy(&word, &m2, sizeof(word));
	exponent = (word >> MANTISSA_BITS) - M2_LOWEST_EXPONENT;
	if (!word) {
		bits_put(bits, 0, 8);
	} else if (exponent && exponent < M2_WHOLE) {
		bits_put(bits, exponent, 8);
		bits_put(bits, word & bits_mask(MANTISSA_BITS), MANTISSA_BITS);
	} else {
		bits_put(bits, M2_WHOLE, 8);
		bits_put_64(bits, word);
	}
}

static inline double get_m2(struct bit_reader *bits)
{
	uint64_t word = bits_get(bits, 8);
	double m2;

	if (word == M2_WHOLE)
		word = bits_get_64(bits);
	else if (word)
		word = (word + M2_LOWEST_EXPONENT) << MANTISSA_BITS | bits_get(bits, MANTISSA_BITS);
	memcpy(&m2, &word, sizeof(m2));
	return m2;
}

/* What the total is when all but one sample are the least. */
static inline u128 least_total(const struct moments *moments)
{
	return (u128)(moments->count - 1) * moments->min_ns + moments->max_ns;
}

static inline void put_moments(struct bit_writer *bits, const struct moments *moments)
{
	bits_put_number(bits, moments->count);
	bits_put_number(bits, moments->min_ns);
	bits_put_number(bits, moments->max_ns - moments->min_ns);
	bits_put_number(bits, moments->total_ns - least_total(moments));
	put_m2(bits, moments->m2);
}

static inline void get_moments(struct bit_reader *bits, struct moments *moments)
{
	moments->count = bits_get_number(bits);
	moments->min_ns = bits_get_number(bits);
	moments->max_ns = moments->min_ns + (uint64_t)bits_get_number(bits);
	moments->total_ns = least_total(moments) + bits_get_number(bits);
	moments->m2 = get_m2(bits);
}

BITS_HOT static uint8_t *put_cells(struct bit_writer bits, const struct summary *summary)
{
	struct cell likely = { .vcpu = VCPU_NONE };

	for (const struct cell *cell = summary->cells; cell < summary->cells + summary->cell_count; cell++) {
		put_keys(&bits, cell, &likely, summary);
		put_moments(&bits, &cell->moments);
		likely = next_keys(cell, summary->reason_count);
	}
	return bits_finish(&bits);
}

BITS_HOT static bool get_cells(struct bit_reader bits, struct cell *cells, const struct summary *summary)
{
	struct cell likely = { .vcpu = VCPU_NONE };

	for (struct cell *cell = cells; cell < cells + summary->cell_count; cell++) {
		*cell = likely;
		get_keys(&bits, cell, summary);
		get_moments(&bits, &cell->moments);
		if (cell->reason >= summary->reason_count || cell->vm >= summary->vm_count ||
		    !cell->moments.count || cell->moments.max_ns < cell->moments.min_ns)
			return false;
		likely = next_keys(cell, summary->reason_count);
	}
	return !bits_overran(&bits);
}

/* Times that are the same for most VMs cost a bit when they repeat. */
static void put_time(struct bit_writer *bits, u128 time_ns, u128 likely_ns)
{
	bits_put(bits, time_ns == likely_ns, 1);
	if (time_ns != likely_ns)
		bits_put_number(bits, time_ns);
}

static u128 get_time(struct bit_reader *bits, u128 likely_ns)
{
	return bits_get(bits, 1) ? likely_ns : bits_get_number(bits);
}

static void put_vm_times(struct bit_writer *bits, const struct vm *vm, u128 measured_ns)
{
	u128 vcpus = measures_get(&vm->measures, MEASURE_PRESENT_NS)
			     ? measures_get(&vm->measures, MEASURE_VCPU_NS) /
				       measures_get(&vm->measures, MEASURE_PRESENT_NS)
			     : 0;

	put_time(bits, measures_get(&vm->measures, MEASURE_PRESENT_NS), measured_ns);
	bits_put_number(bits, vcpus);
	put_time(bits, measures_get(&vm->measures, MEASURE_VCPU_NS),
		 vcpus * measures_get(&vm->measures, MEASURE_PRESENT_NS));
	put_time(bits, measures_get(&vm->measures, MEASURE_WATCHED_NS),
		 measures_get(&vm->measures, MEASURE_VCPU_NS));
	put_time(bits, measures_get(&vm->measures, MEASURE_RUNQ_NS), 0);
	put_time(bits, measures_get(&vm->measures, MEASURE_HOST_CPU_NS), 0);
}

static struct measures get_vm_times(struct bit_reader *bits, u128 measured_ns, struct arena *arena)
{
	u128 times_ns[VM_TIME_COUNT], vcpus;

	times_ns[MEASURE_PRESENT_NS] = get_time(bits, measured_ns);
	vcpus = bits_get_number(bits);
	times_ns[MEASURE_VCPU_NS] = get_time(bits, vcpus * times_ns[MEASURE_PRESENT_NS]);
	times_ns[MEASURE_WATCHED_NS] = get_time(bits, times_ns[MEASURE_VCPU_NS]);
	times_ns[MEASURE_RUNQ_NS] = get_time(bits, 0);
	times_ns[MEASURE_HOST_CPU_NS] = get_time(bits, 0);
	return measures_of_vm_times(times_ns, arena);
}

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

static uint8_t *put_head(uint8_t *data, const struct summary *summary, size_t bucket_total)
{
	const uint64_t numbers[HEADER_NUMBERS] = {
		summary->run,	      summary->sequence, summary->start_ns,	summary->length_ns,
		summary->lost_events, summary->unpaired, summary->reason_count, summary->vm_count,
		summary->cell_count,  bucket_total,
	};
	struct bit_writer bits = { data + 2 * WORD_BYTES };

	for (size_t i = 0; i < summary->reason_count; i++)
		bits.at = (uint8_t *)stpcpy((char *)bits.at, summary->reasons[i].name) + 1;
	put_word(data + WORD_BYTES, bits.at - data - 2 * WORD_BYTES);
	for (size_t i = 0; i < HEADER_NUMBERS; i++)
		bits_put_number(&bits, numbers[i]);
	put_time(&bits, summary->measured_ns, summary->length_ns);
	for (size_t i = 0; i < summary->reason_count; i++) {
		bits_put(&bits, summary->reasons[i].event << 3 | summary->reasons[i].isa, 7);
		bits_put_number(&bits, summary->reasons[i].code);
	}
	for (size_t i = 0; i < summary->vm_count; i++)
		put_vm_times(&bits, &summary->vms[i], summary->measured_ns);
	return put_cells(bits, summary);
}

struct block block_encode(const struct summary *summary, struct arena *arena)
{
	size_t numbers =
		HEADER_NUMBERS + 2 + summary->reason_count + 7 * summary->vm_count + 6 * summary->cell_count;
	size_t room_bytes = numbers * (MAX_NUMBER_BYTES + 1) + BITS_SLACK_BYTES, bucket_total = 0;
	uint8_t *data, *histograms, *end;

	for (size_t i = 0; i < summary->reason_count; i++)
		room_bytes += strlen(summary->reasons[i].name) + 1;
	for (size_t i = 0; i < summary->cell_count; i++)
		bucket_total += summary->cells[i].histogram.length;
	data = arena_alloc(arena, room_bytes + bucket_total * HISTOGRAM_MAX_BUCKET_BYTES);
	histograms = put_head(data, summary, bucket_total);
	end = histograms_put(histograms + WORD_BYTES, summary);
	put_word(data, checksum(data, histograms));
	put_word(histograms, checksum(histograms, end));
	return (struct block){ data, histograms - data, end - data };
}

static bool get_reasons(struct bit_reader *bits, const char *names, struct summary *summary,
			struct arena *arena)
{
	struct reason *reasons = arena_alloc(arena, summary->reason_count * sizeof(*reasons));

	for (struct reason *reason = reasons; reason < reasons + summary->reason_count; reason++) {
		unsigned kinds = bits_get(bits, 7);

		*reason = (struct reason){ bits_get_number(bits), names, kinds >> 3, kinds & 7 };
		names = memchr(names, '\0', (const char *)bits->data - names);
		if (!names++ || reason->event >= EVENT_KIND_COUNT || reason->isa >= ISA_COUNT)
			return false;
	}
	summary->reasons = reasons;
	return true;
}

static void get_vms(struct bit_reader *bits, const struct roster *roster, struct summary *summary,
		    struct arena *arena)
{
	struct vm *vms = arena_alloc(arena, summary->vm_count * sizeof(*vms));

	for (size_t i = 0; i < summary->vm_count; i++) {
		vms[i] = roster ? roster->vms[i] : (struct vm){ .name = "", .id = "" };
		vms[i].measures = get_vm_times(bits, summary->measured_ns, arena);
	}
	summary->vms = vms;
}

/* Returns false if the counts are more than the bytes could hold. */
static bool get_header(struct bit_reader *bits, struct summary *summary, size_t *bucket_total)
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
	summary->measured_ns = get_time(bits, summary->length_ns);
	*bucket_total = numbers[AT_BUCKETS];
	return (summary->reason_count | summary->vm_count | summary->cell_count) / 2 <= bits->size_bits / 8 &&
	       *bucket_total <= summary->cell_count * BUCKET_COUNT;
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

bool block_decode(struct block block, const struct roster *roster, const struct selection *selection,
		  struct summary *summary, struct arena *arena)
{
	const uint8_t *names = block.data + 2 * WORD_BYTES, *histograms = block.data + block.head_bytes;
	struct bit_reader bits;
	struct wanted wanted;
	struct cell *cells;
	size_t bucket_total;

	if (block.head_bytes < 2 * WORD_BYTES || block.head_bytes > block.size_bytes ||
	    !is_intact(block.data, histograms) || get_word(block.data + WORD_BYTES) > histograms - names)
		return false;
	bits = (struct bit_reader){ names + get_word(block.data + WORD_BYTES) };
	bits.size_bits = (histograms - bits.data) * 8;
	if (!get_header(&bits, summary, &bucket_total) || (roster && roster->count != summary->vm_count) ||
	    !get_reasons(&bits, (const char *)names, summary, arena))
		return false;
	get_vms(&bits, roster, summary, arena);
	summary->cells = cells = arena_alloc(arena, summary->cell_count * sizeof(*cells));
	if (!get_cells(bits, cells, summary))
		return false;
	if (block.size_bytes == block.head_bytes)
		return true;
	if (!is_intact(histograms, block.data + block.size_bytes))
		return false;
	bits = (struct bit_reader){ histograms + WORD_BYTES, 0,
				    (block.size_bytes - block.head_bytes - WORD_BYTES) * 8 };
	wanted = find_wanted(selection, summary, arena);
	return histograms_get(bits, cells, summary->cell_count, bucket_total, &wanted, arena);
}

/* For each VM: its pid (4 bytes), its name and its id, each with its NUL. */
const void *roster_encode(const struct summary *summary, size_t *size_bytes, struct arena *arena)
{
	char *data, *at;

	*size_bytes = 0;
	for (size_t i = 0; i < summary->vm_count; i++)
		*size_bytes += WORD_BYTES + strlen(summary->vms[i].name) + strlen(summary->vms[i].id) + 2;
	data = at = arena_alloc(arena, *size_bytes + 1);
	for (size_t i = 0; i < summary->vm_count; i++) {
		put_word((uint8_t *)at, summary->vms[i].pid);
		at = stpcpy(at + WORD_BYTES, summary->vms[i].name) + 1;
		at = stpcpy(at, summary->vms[i].id) + 1;
	}
	return data;
}

/* Moves `*at` past one VM. */
static bool next_vm(const char **at, const char *end, struct vm *vm)
{
	if (end - *at < WORD_BYTES + 2)
		return false;
	*vm = (struct vm){ .pid = get_word((const uint8_t *)*at), .name = *at + WORD_BYTES };
	vm->id = vm->name + strlen(vm->name) + 1;
	if (vm->id >= end)
		return false;
	*at = vm->id + strlen(vm->id) + 1;
	return true;
}

bool roster_decode(const char *data, size_t size_bytes, struct roster *roster, struct arena *arena)
{
	const char *at = data, *end = data + size_bytes;
	struct vm vm;

	for (roster->count = 0; next_vm(&at, end, &vm);)
		roster->count++;
	if (at != end)
		return false;
	roster->vms = arena_alloc(arena, roster->count * sizeof(vm));
	for (size_t i = 0; i < roster->count; i++)
		next_vm(&data, end, &roster->vms[i]);
	return true;
}
