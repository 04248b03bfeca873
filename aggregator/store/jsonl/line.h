/* line.h: a summary as a line of JSON, for `import` and `export`. docs/storage.md describes the fields. */
#pragma once

#include "aggregator/store/jsonl/json_tokens.h"
#include "aggregator/store/store.h"

#define LINE_FORMAT 2
/* The `detail` of a line that has nothing but slow exits. */
#define LINE_DETAIL_SLOW_EXITS "slow_exits"

struct line_reader;

struct line_reader *line_reader_new(void);
void line_reader_free(struct line_reader *reader);
/* Checks all of it. What the arrival points to lives in `arena`. */
int line_read(struct line_reader *reader, const struct token *line, struct arrival *arrival,
	      struct arena *arena, struct error *err);

void line_write(FILE *out, const struct summary *summary, const struct provenance *provenance);
