/* fields.h: typed access to the members of a JSON object, with errors that name the field. */
#pragma once

#include "aggregator/store/jsonl/json_tokens.h"
#include "common/base/keymap.h"
#include "common/model/measures.h"

#define MAX_FIELDS MAX(20, 19 + MEASURE_COUNT)
/* For fields_require, and for the `limit` of field_number. */
#define BIT(field) (1u << (field))
#define NO_LIMIT (~(u128)0)

/* One line's reading. The first failure sticks, and the getters then yield harmless values. */
struct reading {
	struct arena *arena;	/* for the text that is kept */
	struct keymap *unknown; /* the names that have been warned about */
	struct error *err;
	int ret;
};

struct fields {
	struct reading *reading;
	const char *const *names;
	const struct token *values[MAX_FIELDS]; /* NULL if absent or null */
	/* Where the object is: "cells" and 3; NULL for the line itself. */
	const char *array;
	size_t index;
	u128 given; /* a bit for each of `values` that is not NULL */
	/* The field that came first in the last object, and then the one that followed each field. */
	uint8_t successors[1 + MAX_FIELDS];
};

_Static_assert(MAX_FIELDS <= 128, "`given` has a bit for each field");

/* Fills `values`, by `names`, which ends with NULL. */
void fields_find(struct fields *fields, const struct token *object);
void fields_refuse(const struct fields *fields, int field, const char *format, ...) PRINTF(3);
/* Each of `required`, a set of bits, must be there. */
void fields_require(const struct fields *fields, unsigned required);

/* Those that are absent yield `otherwise`. Text is borrowed from the tokenizer. */
u128 field_number(const struct fields *fields, int field, u128 limit, u128 otherwise);
double field_real(const struct fields *fields, int field);
const char *field_text(const struct fields *fields, int field, const char *otherwise);
uint64_t field_time(const struct fields *fields, int field);
int field_choice(const struct fields *fields, int field, const char *const *choices, size_t count,
		 int otherwise);
/* The same for a token inside the field's value. */
u128 field_number_in(const struct fields *fields, int field, const struct token *token, u128 limit);
const char *field_text_in(const struct fields *fields, int field, const struct token *token);
int field_choice_in(const struct fields *fields, int field, const struct token *token,
		    const char *const *choices, size_t count);

/* What is inside an array or an object; nothing if it is absent. */
struct items {
	const struct token *first, *end;
	size_t count; /* of an object, its keys and its values */
};

struct items field_items(const struct fields *fields, int field, enum token_type type);
