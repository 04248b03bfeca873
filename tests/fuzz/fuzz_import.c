/* fuzz_import.c: any bytes as JSON Lines. What is accepted must survive the stored form and an export. */
#include <stdlib.h>

#include "aggregator/store/backend.h"
#include "aggregator/store/jsonl/line.h"
#include "aggregator/store/sqlite/block.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static char *as_line(const struct summary *summary, const struct provenance *provenance)
{
	char *line;
	size_t size_bytes;
	FILE *out = open_memstream(&line, &size_bytes);

	line_write(out, summary, provenance);
	fclose(out);
	return line;
}

static const uint8_t *read_tail(void *context, size_t at, size_t size_bytes)
{
	const struct block *block = context;

	return block->data + block->head_bytes + at;
}

static void check_stored_form(const struct arrival *arrival, struct arena *arena)
{
	struct summary decoded = *arrival->summary;
	struct block block = block_encode(arrival->summary, 0, arena);
	struct roster roster;
	const struct block_source source = { block.data, block.head_bytes, block.tail_bytes,
					     0,		 &roster,	   read_tail,
					     &block };
	char *before, *after;

	if (!roster_decode(roster_encode(arrival->summary, arena), &roster, arena) ||
	    !block_decode(&source, &scan_needs_all, NULL, &decoded, arena))
		abort();
	before = as_line(arrival->summary, arrival->provenance);
	after = as_line(&decoded, arrival->provenance);
	if (strcmp(before, after))
		abort();
	free(before);
	free(after);
}

static int on_line(void *reader, const struct token *line, struct error *err)
{
	struct arena arena = { 0 };
	struct arrival arrival;
	int ret = line_read(reader, line, &arrival, &arena, err);

	if (ret >= 0)
		check_stored_form(&arrival, &arena);
	arena_release(&arena);
	return ret;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* One for all inputs, so that it soon stops warning of unknown fields. */
	static struct line_reader *reader;
	struct json_tokenizer *tokenizer = json_tokenizer_new(on_line, reader = reader ?: line_reader_new());
	struct error err;

	if (json_tokenizer_feed(tokenizer, (const char *)data, size / 2, &err) >= 0 &&
	    json_tokenizer_feed(tokenizer, (const char *)data + size / 2, size - size / 2, &err) >= 0)
		json_tokenizer_finish(tokenizer, &err);
	json_tokenizer_free(tokenizer);
	return 0;
}
