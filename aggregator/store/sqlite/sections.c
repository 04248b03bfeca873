/*
 * sections.c: lays blocks out in packs, and finds their sections again. The head of a block of version 2 is:
 *
 *   a word   the checksum of the rest of the head
 *   a word   VERSION_MARK + the version
 *   a byte   the number of sections
 *   entries  one for each section: its id (a byte) and its size (a word). If it lies apart from the
 *            head, its place in the pack and its checksum follow (a word each).
 *   bytes    the sections that lie in the head, in the order of their entries
 *
 * A reader skips the sections that it does not know, and one that is empty is left out. Version 1 is:
 *
 *   head     the checksum; the size of SECTION_NAMES (a word); SECTION_NAMES; SECTION_CORE
 *   tail     its checksum; SECTION_HISTOGRAMS
 */
#include "aggregator/store/sqlite/sections.h"

#include <stdlib.h>
#include <xxhash.h>

#define BLOCK_VERSION 2
#define VERSION_MARK 0x80000000
#define DIRECTORY_AT (2 * WORD_BYTES + 1)
/* Set in the stored id of a section that lies apart from the head. */
#define IS_APART 0x80
/* A section up to this size costs less to carry in the head than to look up. */
#define SMALL_SECTION_BYTES 128

/* The fields of an entry in the directory. */
enum { SIZE_AT = 1, PLACE_AT = SIZE_AT + WORD_BYTES, CHECKSUM_AT = PLACE_AT + WORD_BYTES };

static size_t entry_bytes(uint8_t stored_id)
{
	return stored_id & IS_APART ? CHECKSUM_AT + WORD_BYTES : PLACE_AT;
}

static void append(struct pack_area *area, const void *data, size_t size_bytes)
{
	if (!size_bytes)
		return;
	VECTOR_RESERVE(area, area->count + size_bytes);
	memcpy(area->items + area->count, data, size_bytes);
	area->count += size_bytes;
}

/* Until the pack is finished, a section's place is that within its area, and the head has no checksum. */
struct block_head pack_bytes_add(struct pack_bytes *pack, const struct bytes sections[SECTION_COUNT],
				 unsigned in_head, uint64_t seed)
{
	uint8_t directory[DIRECTORY_AT + SECTION_COUNT * (CHECKSUM_AT + WORD_BYTES)] = { 0 };
	struct block_head head = { pack->heads.count, .seed = seed };
	uint8_t *entry = directory + DIRECTORY_AT;

	word_put(directory + WORD_BYTES, VERSION_MARK + BLOCK_VERSION);
	for (enum section_id id = 0; id < SECTION_COUNT; id++) {
		const struct bytes section = sections[id];

		if (!section.size)
			continue;
		directory[DIRECTORY_AT - 1]++;
		in_head |= (unsigned)(section.size <= SMALL_SECTION_BYTES) << id;
		*entry = id;
		word_put(entry + SIZE_AT, section.size);
		if (!(in_head >> id & 1)) {
			*entry |= IS_APART;
			word_put(entry + PLACE_AT, pack->areas[id].count);
			word_put(entry + CHECKSUM_AT, XXH3_64bits(section.data, section.size));
			append(&pack->areas[id], section.data, section.size);
		}
		entry += entry_bytes(*entry);
		pack->size_bytes += section.size;
	}
	append(&pack->heads, directory, entry - directory);
	pack->size_bytes += entry - directory;
	for (enum section_id id = 0; id < SECTION_COUNT; id++)
		if (in_head >> id & 1)
			append(&pack->heads, sections[id].data, sections[id].size);
	head.size_bytes = pack->heads.count - head.at;
	*VECTOR_PUSH(&pack->blocks) = head;
	return head;
}

static uint32_t head_checksum(const uint8_t *head, size_t size_bytes, uint64_t seed)
{
	return XXH3_64bits_withSeed(head + WORD_BYTES, size_bytes - WORD_BYTES, seed);
}

struct bytes pack_bytes_finish(struct pack_bytes *pack)
{
	size_t areas_at[SECTION_COUNT];
	struct bytes bytes;

	VECTOR_RESERVE(&pack->heads, pack->size_bytes + BITS_SLACK_BYTES);
	for (enum section_id id = 0; id < SECTION_COUNT; id++) {
		areas_at[id] = pack->heads.count;
		append(&pack->heads, pack->areas[id].items, pack->areas[id].count);
		pack->areas[id].count = 0;
	}
	for (const struct block_head *block = pack->blocks.items; block != END_OF(&pack->blocks); block++) {
		uint8_t *head = pack->heads.items + block->at, *entry = head + DIRECTORY_AT;

		for (unsigned left = head[DIRECTORY_AT - 1]; left; left--, entry += entry_bytes(*entry))
			if (*entry & IS_APART)
				word_put(entry + PLACE_AT,
					 word_get(entry + PLACE_AT) + areas_at[*entry & ~IS_APART]);
		word_put(head, head_checksum(head, block->size_bytes, block->seed));
	}
	bytes = (struct bytes){ pack->heads.items, pack->heads.count };
	pack->heads.count = pack->blocks.count = pack->size_bytes = 0;
	return bytes;
}

void pack_bytes_release(struct pack_bytes *pack)
{
	for (enum section_id id = 0; id < SECTION_COUNT; id++)
		free(pack->areas[id].items);
	free(pack->heads.items);
	free(pack->blocks.items);
}

static bool read_directory_1(struct directory *directory, const struct block_source *source,
			     const uint8_t *head)
{
	size_t core_at = 2 * WORD_BYTES + (size_t)word_get(head + WORD_BYTES);

	directory->sections[SECTION_NAMES] =
		(struct section){ NULL, 2 * WORD_BYTES, core_at - 2 * WORD_BYTES };
	directory->sections[SECTION_CORE] =
		(struct section){ NULL, core_at, source->head.size_bytes - core_at };
	directory->sections[SECTION_HISTOGRAMS] =
		(struct section){ NULL, source->tail_at, source->tail_bytes, .is_apart = true };
	return core_at <= source->head.size_bytes && source->tail_bytes >= WORD_BYTES;
}

static bool read_directory_2(struct directory *directory, const uint8_t *head, size_t head_bytes)
{
	size_t entries_end = DIRECTORY_AT, used_bytes = 0;

	for (unsigned left = head[DIRECTORY_AT - 1]; left && entries_end < head_bytes; left--) {
		const uint8_t *entry = head + entries_end;
		const bool is_apart = *entry & IS_APART;
		const struct section section = { NULL, is_apart ? word_get(entry + PLACE_AT) : used_bytes,
						 word_get(entry + SIZE_AT), word_get(entry + CHECKSUM_AT),
						 is_apart };

		entries_end += entry_bytes(*entry);
		used_bytes += is_apart ? 0 : section.size_bytes;
		if ((*entry & ~IS_APART) < SECTION_COUNT)
			directory->sections[*entry & ~IS_APART] = section;
	}
	for (enum section_id id = 0; id < SECTION_COUNT; id++)
		directory->sections[id].at += directory->sections[id].is_apart ? 0 : entries_end;
	return entries_end + used_bytes == head_bytes;
}

bool directory_read(struct directory *directory, const struct block_source *source)
{
	const struct block_head place = source->head;
	const uint8_t *head = place.size_bytes < DIRECTORY_AT
				      ? NULL
				      : source->read(source->context, place.at, place.size_bytes);
	uint32_t mark;

	if (!head)
		return false;
	mark = word_get(head + WORD_BYTES);
	*directory = (struct directory){ mark < VERSION_MARK ? 1 : mark - VERSION_MARK };
	if (word_get(head) != head_checksum(head, place.size_bytes, directory->version == 1 ? 0 : place.seed))
		return false;
	if (directory->version == 1 ? !read_directory_1(directory, source, head)
				    : directory->version != BLOCK_VERSION ||
					      !read_directory_2(directory, head, place.size_bytes))
		return false;
	for (enum section_id id = 0; id < SECTION_COUNT; id++)
		if (!directory->sections[id].is_apart)
			directory->sections[id].data = head + directory->sections[id].at;
	return true;
}

bool directory_load(struct directory *directory, const struct block_source *source, enum section_id id)
{
	struct section *section = &directory->sections[id];

	if (!section->data)
		section->data = source->read(source->context, section->at, section->size_bytes);
	return section->data;
}

bool directory_get(const struct directory *directory, enum section_id id, struct bit_reader *bits)
{
	struct section section = directory->sections[id];
	const uint8_t *data = section.data;

	if (data && section.is_apart && directory->version == 1) {
		section.checksum = word_get(data);
		section.size_bytes -= WORD_BYTES;
		data += WORD_BYTES;
	}
	*bits = (struct bit_reader){ data, 0, (size_t)section.size_bytes * 8 };
	return data &&
	       (!section.is_apart || section.checksum == (uint32_t)XXH3_64bits(data, section.size_bytes));
}
