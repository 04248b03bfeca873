/*
 * sections.h: where the sections of a block lie in its pack, and the checksums that cover them.
 *
 * A pack holds the heads of all its blocks, and then the other sections, those of one id together. SQLite
 * reads whole pages, so only this order spares a scan the sections that it does not need.
 */
#pragma once

#include "aggregator/store/sqlite/bits.h"
#include "common/wire/codec.h"

/* These numbers are stored. block.c says what each section holds. */
enum section_id {
	SECTION_NAMES,
	SECTION_CORE,
	SECTION_COUNTERS,
	SECTION_WAITS,
	SECTION_CELLS,
	SECTION_CELL_MEASURES,
	SECTION_HISTOGRAMS,
	SECTION_TOTALS,
	SECTION_TOTAL_MEASURES,
	SECTION_TOTAL_HISTOGRAMS,
	SECTION_COUNT
};

struct block_head {
	uint32_t at, size_bytes; /* in the pack */
	uint64_t seed;		 /* it goes into the checksum, so that a block cannot be taken for another */
};

/* The bytes of a pack that is being filled. It starts zeroed. */
struct pack_bytes {
	struct pack_area {
		uint8_t *items;
		size_t count, capacity;
	} heads, areas[SECTION_COUNT];
	VECTOR(struct block_head) blocks;
	size_t size_bytes;
};

/* Adds a block. `in_head` has a bit for each section that nearly every reader needs. */
struct block_head pack_bytes_add(struct pack_bytes *pack, const struct bytes sections[SECTION_COUNT],
				 unsigned in_head, uint64_t seed);
/* Yields the pack, which is valid until the next block is added, and starts another. */
struct bytes pack_bytes_finish(struct pack_bytes *pack);
void pack_bytes_release(struct pack_bytes *pack);

struct block_source {
	struct block_head head;
	uint32_t tail_at, tail_bytes; /* only a block of version 1 has a tail */
	/* Yields a part of the pack, followed by BITS_SLACK_BYTES that may be read; or NULL. */
	const uint8_t *(*read)(void *context, size_t at, size_t size_bytes);
	void *context;
};

/* Where a block's sections are. One that it lacks has a size of 0. */
struct directory {
	unsigned version;
	struct section {
		const uint8_t *data;	 /* NULL for one that lies apart, until it is loaded */
		uint32_t at, size_bytes; /* in the head, or else in the pack */
		uint32_t checksum;
		bool is_apart;
	} sections[SECTION_COUNT];
};

/* These return false if the bytes are damaged. */
bool directory_read(struct directory *directory, const struct block_source *source);
bool directory_load(struct directory *directory, const struct block_source *source, enum section_id id);
/* Of a section that lies in the head, or has been loaded. */
bool directory_get(const struct directory *directory, enum section_id id, struct bit_reader *bits);

static inline bool directory_has(const struct directory *directory, enum section_id id)
{
	return directory->sections[id].size_bytes;
}
