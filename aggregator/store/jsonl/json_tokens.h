/*
 * json_tokens.h: JSON Lines, a value at a time, as a flat list of tokens. jansson would refuse totals from
 * 2^63 up, and make an object of every bucket.
 */
#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"

#define JSON_MAX_LINE_BYTES (256 * 1024 * 1024)
#define JSON_MAX_TOKENS (32 * 1024 * 1024)

enum token_type { TOKEN_NULL, TOKEN_FLAG, TOKEN_WHOLE, TOKEN_NUMBER, TOKEN_TEXT, TOKEN_ARRAY, TOKEN_OBJECT };

/* An array is followed by its items, and an object by its keys and values in turn. */
struct token {
	enum token_type type;
	uint32_t size; /* the bytes of `text`, or the tokens inside an array or object */
	union {
		uint64_t whole;	  /* TOKEN_WHOLE: a number of digits alone, below 10^19 */
		const char *text; /* TOKEN_TEXT, and TOKEN_NUMBER for any other number; a NUL follows it */
	};
};

/* The token after this one and all that it holds. */
static inline const struct token *token_next(const struct token *token)
{
	return token + 1 + (token->type >= TOKEN_ARRAY ? token->size : 0);
}

/* The tokens are valid during the call. A failure gets "line N: " before its message. */
typedef int json_tokens_visitor(void *context, const struct token *value, struct error *err);

struct json_tokenizer;

struct json_tokenizer *json_tokenizer_new(json_tokens_visitor *visit, void *context);
void json_tokenizer_free(struct json_tokenizer *tokenizer);
/* The input may be cut anywhere. */
int json_tokenizer_feed(struct json_tokenizer *tokenizer, const char *data, size_t size_bytes,
			struct error *err);
int json_tokenizer_finish(struct json_tokenizer *tokenizer, struct error *err);
