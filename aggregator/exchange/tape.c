/* tape.c: drives yajl over lines, and says in which one something is wrong. */
#include "aggregator/exchange/tape.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_parse.h>

#define MAX_DEPTH 32
#define MAX_WHOLE_DIGITS 19
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct tape {
	tape_visitor *visit;
	void *context;
	yajl_handle parser;
	struct arena arena;
	VECTOR(struct token) tokens;
	size_t open[MAX_DEPTH], depth;
	uint64_t line, first_line; /* the one being read, and where the value began */
	size_t line_bytes, value_bytes;
	bool is_indented; /* the value's first line held only its brace, as `jq .` writes it */
	struct error *err;
	int ret;
};

static int refuse(struct tape *tape, const char *why)
{
	tape->ret = error_set(tape->err, -EBADMSG, "%s", why);
	return 0;
}

static inline int push(struct tape *tape, struct token token)
{
	if (!tape->depth && token.type != TOKEN_OBJECT)
		return refuse(tape, token.type == TOKEN_ARRAY
					    ? "this is an array, but each line must be one summary; convert "
					      "it with: jq -c '.[]'"
					    : "this is no JSON object; each line must be one summary");
	if (tape->tokens.count == TAPE_MAX_TOKENS)
		return refuse(tape, "it has more than the limit of 32 million values; split the summary");
	*VECTOR_PUSH(&tape->tokens) = token;
	return 1;
}

static int on_null(void *tape)
{
	return push(tape, (struct token){ TOKEN_NULL });
}

static int on_flag(void *tape, int flag)
{
	return push(tape, (struct token){ TOKEN_FLAG });
}

static int push_text(struct tape *tape, enum token_type type, const char *text, size_t length)
{
	return push(tape, (struct token){ type, length, .text = arena_strndup(&tape->arena, text, length) });
}

static int on_number(void *tape, const char *text, size_t length)
{
	uint64_t whole = 0;

	for (size_t i = 0; i < length; i++) {
		if (i == MAX_WHOLE_DIGITS || text[i] < '0' || text[i] > '9')
			return push_text(tape, TOKEN_NUMBER, text, length);
		whole = whole * 10 + (text[i] - '0');
	}
	return push(tape, (struct token){ TOKEN_WHOLE, .whole = whole });
}

static int on_text(void *tape, const unsigned char *text, size_t length)
{
	return push_text(tape, TOKEN_TEXT, (const char *)text, length);
}

static int open_container(struct tape *tape, enum token_type type)
{
	if (tape->depth == MAX_DEPTH)
		return refuse(tape, "it is nested far deeper than any summary");
	if (!push(tape, (struct token){ type }))
		return 0;
	tape->open[tape->depth++] = tape->tokens.count - 1;
	return 1;
}

static int on_object(void *tape)
{
	return open_container(tape, TOKEN_OBJECT);
}

static int on_array(void *tape)
{
	return open_container(tape, TOKEN_ARRAY);
}

static int on_end(void *context)
{
	struct tape *tape = context;
	size_t first = tape->open[--tape->depth];

	tape->tokens.items[first].size = tape->tokens.count - first - 1;
	if (tape->depth)
		return 1;
	tape->ret = tape->visit(tape->context, tape->tokens.items, tape->err);
	tape->tokens.count = tape->value_bytes = 0;
	tape->is_indented = false;
	arena_reset(&tape->arena);
	return tape->ret >= 0;
}

struct tape *tape_new(tape_visitor *visit, void *context)
{
	static const yajl_callbacks callbacks = { on_null,   on_flag, NULL,   NULL,	on_number, on_text,
						  on_object, on_text, on_end, on_array, on_end };
	struct tape *tape = xcalloc(1, sizeof(*tape));

	*tape = (struct tape){ visit, context, yajl_alloc(&callbacks, NULL, tape), .line = 1,
			       .first_line = 1 };
	yajl_config(tape->parser, yajl_allow_multiple_values, 1);
	/* Text is checked where its field is known. */
	yajl_config(tape->parser, yajl_dont_validate_strings, 1);
	return tape;
}

void tape_free(struct tape *tape)
{
	if (!tape)
		return;
	yajl_free(tape->parser);
	arena_release(&tape->arena);
	free(tape->tokens.items);
	free(tape);
}

static bool starts_with(const char *data, size_t size_bytes, const char *prefix)
{
	return size_bytes >= strlen(prefix) && !memcmp(data, prefix, strlen(prefix));
}

/* What a file that is no JSON at all most likely is. */
static const char *name_mistake(const char *data, size_t size_bytes)
{
	if (starts_with(data, size_bytes, "\x1f\x8b"))
		return "it is compressed with gzip; use: zcat FILE | kvmstat-agg import -";
	if (starts_with(data, size_bytes, "\x28\xb5\x2f\xfd"))
		return "it is compressed with zstd; use: zstdcat FILE | kvmstat-agg import -";
	if (starts_with(data, size_bytes, "\xff\xfe") || starts_with(data, size_bytes, "\xfe\xff") ||
	    (size_bytes >= 2 && !data[0] != !data[1] && data[0] + data[1] == '{'))
		return "it is in UTF-16, and JSON must be in UTF-8; convert it with: iconv -f UTF-16 -t "
		       "UTF-8";
	if (starts_with(data, size_bytes, "PERFILE2") || starts_with(data, size_bytes, "\x17\x08\x44tracing"))
		return "it is a recording; send those with `kvmstat-agent replay`";
	return NULL;
}

static int explain_syntax(struct tape *tape, const char *data, size_t size_bytes, struct error *err)
{
	const char *mistake = tape->line == 1 && !tape->line_bytes ? name_mistake(data, size_bytes) : NULL;
	char *message = (char *)yajl_get_error(tape->parser, 0, NULL, 0);

	if (mistake)
		error_format(err, "%s", mistake);
	else
		error_format(err, "not valid JSON near column %zu: %.*s",
			     tape->line_bytes + yajl_get_bytes_consumed(tape->parser),
			     (int)strcspn(message, "\n"), message);
	yajl_free_error(tape->parser, (unsigned char *)message);
	return error_wrap(err, -EBADMSG, "line %" PRIu64 ": ", tape->line);
}

static int cut_short(const struct tape *tape, struct error *err)
{
	return error_set(err, -EBADMSG,
			 "line %" PRIu64 ": it ends in the middle of a summary; was the file cut short?",
			 tape->first_line);
}

/* A line, or a part of one, without its newline. */
static int feed_piece(struct tape *tape, const char *data, size_t size_bytes, struct error *err)
{
	yajl_status status;

	/* On any line, since files get joined with cat. */
	if (!tape->line_bytes && starts_with(data, size_bytes, BYTE_ORDER_MARK)) {
		data += strlen(BYTE_ORDER_MARK);
		size_bytes -= strlen(BYTE_ORDER_MARK);
	}
	tape->value_bytes += size_bytes;
	if (tape->value_bytes > TAPE_MAX_LINE_BYTES)
		return error_set(err, -EBADMSG,
				 "line %" PRIu64 ": longer than the limit of 256 MiB; split the summary",
				 tape->first_line);
	tape->err = err;
	status = yajl_parse(tape->parser, (const unsigned char *)data, size_bytes);
	if (status == yajl_status_client_canceled)
		return error_wrap(err, tape->ret, "line %" PRIu64 ": ", tape->first_line);
	if (status != yajl_status_ok)
		return explain_syntax(tape, data, size_bytes, err);
	tape->line_bytes += size_bytes;
	return 0;
}

static int end_line(struct tape *tape, struct error *err)
{
	int ret;

	tape->is_indented |= tape->tokens.count == 1;
	if (tape->depth && !tape->is_indented)
		return cut_short(tape, err);
	ret = feed_piece(tape, "\n", 1, err);
	tape->line++;
	tape->line_bytes = 0;
	if (!tape->depth)
		tape->first_line = tape->line;
	return ret;
}

int tape_feed(struct tape *tape, const char *data, size_t size_bytes, struct error *err)
{
	const char *end = data + size_bytes;
	int ret = 0;

	while (data < end && ret >= 0) {
		const char *newline = memchr(data, '\n', end - data);

		ret = feed_piece(tape, data, (newline ?: end) - data, err);
		if (ret >= 0 && newline)
			ret = end_line(tape, err);
		data = newline ? newline + 1 : end;
	}
	return ret;
}

int tape_finish(struct tape *tape, struct error *err)
{
	int ret = end_line(tape, err);

	return ret >= 0 && tape->depth ? cut_short(tape, err) : ret;
}
