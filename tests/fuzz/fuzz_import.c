/* fuzz_import.c: any bytes as JSON Lines. What is accepted must survive the stored form and an export. */
#include <stdlib.h>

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

static const uint8_t *read_pack(void *pack, size_t at, size_t size_bytes)
{
	return ((const struct bytes *)pack)->data + at;
}

static void check_stored_form(const struct arrival *arrival, struct arena *arena)
{
	static const struct report_needs all = { .histograms = true, .cell_measures = true, .waits = true };
	struct summary decoded = *arrival->summary;
	struct pack_bytes pack = { 0 };
	struct bytes bytes;
	const struct block_source source = { block_encode(&pack, arrival->summary, BLOCK_WITH_TOTALS, 0,
							  arena),
					     .read = read_pack, .context = &bytes };
	struct roster roster;
	struct block block;
	char *before, *after;

	bytes = pack_bytes_finish(&pack);
	if (!roster_decode(roster_encode(arrival->summary, arena), &roster, arena) ||
	    !block_load(&block, &source, &all) ||
	    !block_decode(&block, &(struct block_request){ &all, NULL, &roster }, &decoded, arena))
		abort();
	/* Slow samples are stored apart. */
	decoded.slow_sample_count = arrival->summary->slow_sample_count;
	before = as_line(arrival->summary, arrival->provenance);
	after = as_line(&decoded, arrival->provenance);
	if (strcmp(before, after))
		abort();
	free(before);
	free(after);
	pack_bytes_release(&pack);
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
