/*
 * aligned.c: prints rows as a table for people. All texts are made before any is printed, since the widest
 * sets its column's width. A long table's are made on two threads.
 */
#include <stdlib.h>
#include <string.h>

#include "common/base/pipeline.h"
#include "common/base/text.h"
#include "common/base/times.h"
#include "common/table/table.h"

#define COLUMN_GAP 2
#define ROWS_AT_ONCE 64
#define CHUNK_ROWS (8 * ROWS_AT_ONCE)
/* Fewer chunks than this are done before a thread would have paid off. */
#define LEAST_CHUNKS_FOR_HELP 4

struct text_size {
	int length, width;
};

/* The texts of some lines, one after the other, with no separators. */
struct chunk {
	VECTOR(char) bytes;
	VECTOR(struct text_size) sizes;
};

struct alignment {
	const struct table *table;
	bool ns;
	struct time_zone zone; /* of the caller's thread */
	struct chunk *chunks;
	size_t chunk_count, fetched;
	size_t chunk_of_slot[PIPELINE_SLOTS];
	int *widths; /* of the columns */
};

static void add_text(struct chunk *chunk, const char *text)
{
	struct text_size size = { (int)strlen(text), text_width(text) };

	VECTOR_RESERVE(&chunk->bytes, chunk->bytes.count + size.length);
	memcpy(chunk->bytes.items + chunk->bytes.count, text, size.length);
	chunk->bytes.count += size.length;
	*VECTOR_PUSH(&chunk->sizes) = size;
}

/* Sorted rows point all over memory. Going column by column lets the CPU wait for many of them at once. */
static void add_rows(struct chunk *chunk, const struct table *table, size_t first, size_t count, bool ns,
		     struct arena *arena)
{
	struct value *values = arena_alloc(arena, table->column_count * count * sizeof(*values));

	for (size_t i = 0; i < table->column_count; i++) {
		for (size_t row = 0; row < count; row++) {
			struct value *value = &values[row * table->column_count + i];

			*value = table->columns[i]->value(table_row(table, first + row), table->columns[i]);
			if (value->type == VALUE_TEXT)
				__builtin_prefetch(value->text);
		}
	}
	for (size_t row = 0; row < count; row++)
		for (size_t i = 0; i < table->column_count; i++)
			add_text(chunk, value_for_people(*values++, table->columns[i]->unit, ns, arena));
}

static bool take_chunk(void *context, unsigned slot)
{
	struct alignment *alignment = context;

	alignment->chunk_of_slot[slot] = alignment->fetched++;
	return alignment->fetched < alignment->chunk_count;
}

/* The first chunk begins with the headings. */
static void fill_chunk(void *context, unsigned slot)
{
	const struct alignment *alignment = context;
	const struct table *table = alignment->table;
	const size_t index = alignment->chunk_of_slot[slot];
	const size_t end = MIN(table->row_count, (index + 1) * CHUNK_ROWS);
	struct chunk chunk = { 0 };
	struct arena arena = { 0 };

	time_use_zone(alignment->zone);
	for (size_t i = 0; !index && i < table->column_count; i++)
		add_text(&chunk, column_header(table->columns[i], alignment->ns, &arena));
	for (size_t first = index * CHUNK_ROWS; first < end; first += ROWS_AT_ONCE, arena_reset(&arena))
		add_rows(&chunk, table, first, MIN(end - first, ROWS_AT_ONCE), alignment->ns, &arena);
	arena_release(&arena);
	alignment->chunks[index] = chunk;
}

static bool widen_columns(void *context, unsigned slot)
{
	const struct alignment *alignment = context;
	const struct chunk *chunk = &alignment->chunks[alignment->chunk_of_slot[slot]];

	for (const struct text_size *size = chunk->sizes.items; size != END_OF(&chunk->sizes);)
		for (size_t i = 0; i < alignment->table->column_count; i++, size++)
			alignment->widths[i] = MAX(alignment->widths[i], size->width);
	return true;
}

static void pad(FILE *out, int width)
{
	while (width-- > 0)
		putc_unlocked(' ', out);
}

static void print_chunk(FILE *out, const struct alignment *alignment, const struct chunk *chunk)
{
	const struct table *table = alignment->table;
	const char *text = chunk->bytes.items;

	for (const struct text_size *size = chunk->sizes.items; size != END_OF(&chunk->sizes);) {
		for (size_t i = 0; i < table->column_count; i++, text += size++->length) {
			bool left = column_is_left_aligned(table->columns[i]);
			int spare = alignment->widths[i] - size->width;

			pad(out, (i ? COLUMN_GAP : 0) + (left ? 0 : spare));
			fwrite_unlocked(text, 1, size->length, out);
			pad(out, left && i + 1 < table->column_count ? spare : 0);
		}
		putc_unlocked('\n', out);
	}
}

/* The same on a terminal as in a pipe, and never cut. */
void table_print_text(FILE *out, const struct table *table, bool ns)
{
	static const struct pipeline_steps steps = { take_chunk, fill_chunk, widen_columns };
	const size_t chunk_count = table->row_count / CHUNK_ROWS + 1;
	struct alignment alignment = { table,
				       ns,
				       time_zone_in_use(),
				       xcalloc(chunk_count, sizeof(struct chunk)),
				       chunk_count,
				       .widths = xcalloc(table->column_count, sizeof(int)) };

	for (size_t i = 0; ns && i < table->column_count; i++)
		alignment.widths[i] = table->columns[i]->ns_width;
	pipeline_run(&steps, &alignment, chunk_count >= LEAST_CHUNKS_FOR_HELP && pipeline_can_have_help());
	for (struct chunk *chunk = alignment.chunks; chunk < alignment.chunks + chunk_count; chunk++) {
		print_chunk(out, &alignment, chunk);
		free(chunk->bytes.items);
		free(chunk->sizes.items);
	}
	free(alignment.chunks);
	free(alignment.widths);
}
