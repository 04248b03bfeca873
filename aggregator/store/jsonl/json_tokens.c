/* json_tokens.c: drives yajl over lines, and says in which one something is wrong. */
#include "aggregator/store/jsonl/json_tokens.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_parse.h>

#define MAX_DEPTH 32
#define MAX_WHOLE_DIGITS 19
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct json_tokenizer {
	json_tokens_visitor *visit;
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

static int refuse(struct json_tokenizer *tokenizer, const char *why)
{
	tokenizer->ret = error_set(tokenizer->err, -EBADMSG, "%s", why);
	return 0;
}

static inline int push(struct json_tokenizer *tokenizer, struct token token)
{
	if (!tokenizer->depth && token.type != TOKEN_OBJECT)
		return refuse(tokenizer,
			      token.type == TOKEN_ARRAY
				      ? "this is an array, but each line must be one summary; convert "
					"it with: jq -c '.[]'"
				      : "this is no JSON object; each line must be one summary");
	if (tokenizer->tokens.count == JSON_MAX_TOKENS)
		return refuse(tokenizer,
			      "it has more than the limit of 32 million values; split the summary");
	*VECTOR_PUSH(&tokenizer->tokens) = token;
	return 1;
}

static int on_null(void *tokenizer)
{
	return push(tokenizer, (struct token){ TOKEN_NULL });
}

static int on_flag(void *tokenizer, int flag)
{
	return push(tokenizer, (struct token){ TOKEN_FLAG });
}

static int push_text(struct json_tokenizer *tokenizer, enum token_type type, const char *text, size_t length)
{
	return push(tokenizer,
		    (struct token){ type, length, .text = arena_strndup(&tokenizer->arena, text, length) });
}

static int on_number(void *tokenizer, const char *text, size_t length)
{
	uint64_t whole = 0;

	for (size_t i = 0; i < length; i++) {
		if (i == MAX_WHOLE_DIGITS || text[i] < '0' || text[i] > '9')
			return push_text(tokenizer, TOKEN_NUMBER, text, length);
		whole = whole * 10 + (text[i] - '0');
	}
	return push(tokenizer, (struct token){ TOKEN_WHOLE, .whole = whole });
}

static int on_text(void *tokenizer, const unsigned char *text, size_t length)
{
	return push_text(tokenizer, TOKEN_TEXT, (const char *)text, length);
}

static int open_container(struct json_tokenizer *tokenizer, enum token_type type)
{
	if (tokenizer->depth == MAX_DEPTH)
		return refuse(tokenizer, "it is nested far deeper than any summary");
	if (!push(tokenizer, (struct token){ type }))
		return 0;
	tokenizer->open[tokenizer->depth++] = tokenizer->tokens.count - 1;
	return 1;
}

static int on_object(void *tokenizer)
{
	return open_container(tokenizer, TOKEN_OBJECT);
}

static int on_array(void *tokenizer)
{
	return open_container(tokenizer, TOKEN_ARRAY);
}

static int on_end(void *context)
{
	struct json_tokenizer *tokenizer = context;
	size_t first = tokenizer->open[--tokenizer->depth];

	tokenizer->tokens.items[first].size = tokenizer->tokens.count - first - 1;
	if (tokenizer->depth)
		return 1;
	tokenizer->ret = tokenizer->visit(tokenizer->context, tokenizer->tokens.items, tokenizer->err);
	tokenizer->tokens.count = tokenizer->value_bytes = 0;
	tokenizer->is_indented = false;
	arena_reset(&tokenizer->arena);
	return tokenizer->ret >= 0;
}

struct json_tokenizer *json_tokenizer_new(json_tokens_visitor *visit, void *context)
{
	static const yajl_callbacks callbacks = { on_null,   on_flag, NULL,   NULL,	on_number, on_text,
						  on_object, on_text, on_end, on_array, on_end };
	struct json_tokenizer *tokenizer = xcalloc(1, sizeof(*tokenizer));

	*tokenizer = (struct json_tokenizer){ visit, context, yajl_alloc(&callbacks, NULL, tokenizer),
					      .line = 1, .first_line = 1 };
	yajl_config(tokenizer->parser, yajl_allow_multiple_values, 1);
	/* Text is checked where its field is known. */
	yajl_config(tokenizer->parser, yajl_dont_validate_strings, 1);
	return tokenizer;
}

void json_tokenizer_free(struct json_tokenizer *tokenizer)
{
	if (!tokenizer)
		return;
	yajl_free(tokenizer->parser);
	arena_release(&tokenizer->arena);
	free(tokenizer->tokens.items);
	free(tokenizer);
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

static int explain_syntax(struct json_tokenizer *tokenizer, const char *data, size_t size_bytes,
			  struct error *err)
{
	const char *mistake =
		tokenizer->line == 1 && !tokenizer->line_bytes ? name_mistake(data, size_bytes) : NULL;
	char *message = (char *)yajl_get_error(tokenizer->parser, 0, NULL, 0);

	if (mistake)
		error_format(err, "%s", mistake);
	else
		error_format(err, "not valid JSON near column %zu: %.*s",
			     tokenizer->line_bytes + yajl_get_bytes_consumed(tokenizer->parser),
			     (int)strcspn(message, "\n"), message);
	yajl_free_error(tokenizer->parser, (unsigned char *)message);
	return error_wrap(err, -EBADMSG, "line %" PRIu64 ": ", tokenizer->line);
}

static int cut_short(const struct json_tokenizer *tokenizer, struct error *err)
{
	return error_set(err, -EBADMSG,
			 "line %" PRIu64 ": it ends in the middle of a summary; was the file cut short?",
			 tokenizer->first_line);
}

/* A line, or a part of one, without its newline. */
static int feed_piece(struct json_tokenizer *tokenizer, const char *data, size_t size_bytes,
		      struct error *err)
{
	yajl_status status;

	/* On any line, since files get joined with cat. */
	if (!tokenizer->line_bytes && starts_with(data, size_bytes, BYTE_ORDER_MARK)) {
		data += strlen(BYTE_ORDER_MARK);
		size_bytes -= strlen(BYTE_ORDER_MARK);
	}
	tokenizer->value_bytes += size_bytes;
	if (tokenizer->value_bytes > JSON_MAX_LINE_BYTES)
		return error_set(err, -EBADMSG,
				 "line %" PRIu64 ": longer than the limit of 256 MiB; split the summary",
				 tokenizer->first_line);
	tokenizer->err = err;
	status = yajl_parse(tokenizer->parser, (const unsigned char *)data, size_bytes);
	if (status == yajl_status_client_canceled)
		return error_wrap(err, tokenizer->ret, "line %" PRIu64 ": ", tokenizer->first_line);
	if (status != yajl_status_ok)
		return explain_syntax(tokenizer, data, size_bytes, err);
	tokenizer->line_bytes += size_bytes;
	return 0;
}

static int end_line(struct json_tokenizer *tokenizer, struct error *err)
{
	int ret;

	tokenizer->is_indented |= tokenizer->tokens.count == 1;
	if (tokenizer->depth && !tokenizer->is_indented)
		return cut_short(tokenizer, err);
	ret = feed_piece(tokenizer, "\n", 1, err);
	tokenizer->line++;
	tokenizer->line_bytes = 0;
	if (!tokenizer->depth)
		tokenizer->first_line = tokenizer->line;
	return ret;
}

int json_tokenizer_feed(struct json_tokenizer *tokenizer, const char *data, size_t size_bytes,
			struct error *err)
{
	const char *end = data + size_bytes;
	int ret = 0;

	while (data < end && ret >= 0) {
		const char *newline = memchr(data, '\n', end - data);

		ret = feed_piece(tokenizer, data, (newline ?: end) - data, err);
		if (ret >= 0 && newline)
			ret = end_line(tokenizer, err);
		data = newline ? newline + 1 : end;
	}
	return ret;
}

int json_tokenizer_finish(struct json_tokenizer *tokenizer, struct error *err)
{
	int ret = end_line(tokenizer, err);

	return ret >= 0 && tokenizer->depth ? cut_short(tokenizer, err) : ret;
}
