/* fields.c: turns tokens into numbers, text, times and choices. */
#include "aggregator/store/jsonl/fields.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/log.h"
#include "common/base/text.h"
#include "common/base/times.h"
#include "common/cli/options.h"

#define MAX_WARNINGS 10

/* Puts the field's place before the message that is in the error. */
static void blame(const struct fields *fields, int field)
{
	struct reading *reading = fields->reading;

	reading->ret = error_wrap(reading->err, -EBADMSG, "%s: ", fields->names[field]);
	if (fields->array)
		error_prepend(reading->err, "%s[%zu].", fields->array, fields->index);
}

void fields_refuse(const struct fields *fields, int field, const char *format, ...)
{
	struct error *err = fields->reading->err;
	va_list arguments;

	if (fields->reading->ret < 0)
		return;
	va_start(arguments, format);
	vsnprintf(err->message, sizeof(err->message), format, arguments);
	va_end(arguments);
	blame(fields, field);
}

/* A later release may add fields, so one that is not known is no error; but it may be a slip. */
static void warn_unknown(const struct fields *fields, const char *name)
{
	struct keymap *unknown = fields->reading->unknown;
	size_t count = keymap_count(unknown);

	if (count < MAX_WARNINGS && keymap_add_text(unknown, name) == count)
		log_warning("the field \"%.80s\" is not known, and is left out", name);
}

/* Writers keep to one order, so the field that followed `previous` in the last object is tried first. */
static int find_name(struct fields *fields, const char *name, int previous)
{
	const char *const *names = fields->names;
	uint8_t *successor = &fields->successors[1 + previous];

	if (!strcmp(names[*successor], name))
		return *successor;
	for (int i = 0; names[i]; i++)
		if (*names[i] == *name && !strcmp(names[i], name))
			return *successor = i;
	return -1;
}

void fields_find(struct fields *fields, const struct token *object)
{
	int field = -1;

	memset(fields->values, 0, sizeof(fields->values));
	fields->given = 0;
	if (object->type != TOKEN_OBJECT) {
		if (fields->reading->ret >= 0)
			fields->reading->ret =
				error_set(fields->reading->err, -EBADMSG, "%s[%zu]: must be an object",
					  fields->array, fields->index);
		return;
	}
	for (const struct token *key = object + 1; key < token_next(object); key = token_next(key + 1)) {
		field = find_name(fields, key->text, field);
		if (field < 0) {
			warn_unknown(fields, key->text);
		} else if (fields->values[field]) {
			fields_refuse(fields, field, "is given twice");
		} else if (key[1].type != TOKEN_NULL) {
			fields->values[field] = key + 1;
			fields->given |= (u128)1 << field;
		}
	}
}

void fields_require(const struct fields *fields, unsigned required)
{
	unsigned missing = required & ~(unsigned)fields->given;

	if (missing)
		fields_refuse(fields, __builtin_ctz(missing), "is missing");
}

/* Digits in quotes, as JavaScript needs for large numbers, will do; so will 3.0 and 1e10. */
static bool to_whole(const struct token *token, u128 *number)
{
	long double real;

	if (token->type == TOKEN_WHOLE) {
		*number = token->whole;
		return true;
	}
	if (token->type != TOKEN_NUMBER && token->type != TOKEN_TEXT)
		return false;
	if (text_to_u128(token->text, token->size, number))
		return true;
	real = strtold(token->text, NULL);
	if (token->type == TOKEN_TEXT || real < 0 || real >= 0x1p127L || real != floorl(real))
		return false;
	*number = (u128)real;
	return true;
}

u128 field_number_in(const struct fields *fields, int field, const struct token *token, u128 limit)
{
	char digits[TEXT_U128_BYTES];
	u128 number;

	if (!to_whole(token, &number))
		fields_refuse(fields, field, "must be a whole number, and not negative");
	else if (number > limit)
		fields_refuse(fields, field, "is more than the limit of %s", text_from_u128(digits, limit));
	else
		return number;
	return 0;
}

u128 field_number(const struct fields *fields, int field, u128 limit, u128 otherwise)
{
	return fields->values[field] ? field_number_in(fields, field, fields->values[field], limit)
				     : otherwise;
}

double field_real(const struct fields *fields, int field)
{
	const struct token *token = fields->values[field];
	char *end;
	double real;

	if (token && token->type == TOKEN_WHOLE)
		return (double)token->whole;
	if (token && (token->type == TOKEN_NUMBER || token->type == TOKEN_TEXT)) {
		real = strtod(token->text, &end);
		if (token->size && end == token->text + token->size)
			return real;
	}
	fields_refuse(fields, field, "must be a number");
	return 0;
}

const char *field_text_in(const struct fields *fields, int field, const struct token *token)
{
	if (token->type != TOKEN_TEXT)
		fields_refuse(fields, field, "must be text, in quotes");
	else if (memchr(token->text, '\0', token->size))
		fields_refuse(fields, field, "must not hold a NUL");
	else
		return token->text;
	return "";
}

const char *field_text(const struct fields *fields, int field, const char *otherwise)
{
	return fields->values[field] ? field_text_in(fields, field, fields->values[field]) : otherwise;
}

uint64_t field_time(const struct fields *fields, int field)
{
	const char *text = field_text(fields, field, "");
	uint64_t time_ns = 0;

	if (fields->reading->ret >= 0 && time_parse_rfc3339(text, &time_ns, fields->reading->err) < 0)
		blame(fields, field);
	return time_ns;
}

int field_choice_in(const struct fields *fields, int field, const struct token *token,
		    const char *const *choices, size_t count)
{
	const struct strings names = { (const char **)choices, count };
	const char *text = field_text_in(fields, field, token);
	int choice;

	if (fields->reading->ret < 0)
		return 0;
	choice = option_choose("value", text, &names, fields->reading->err);
	if (choice < 0)
		blame(fields, field);
	return MAX(choice, 0);
}

int field_choice(const struct fields *fields, int field, const char *const *choices, size_t count,
		 int otherwise)
{
	return fields->values[field] ? field_choice_in(fields, field, fields->values[field], choices, count)
				     : otherwise;
}

struct items field_items(const struct fields *fields, int field, enum token_type type)
{
	const struct token *token = fields->values[field];
	struct items items = { 0 };

	if (token && token->type != type)
		fields_refuse(fields, field, "must be %s", type == TOKEN_ARRAY ? "an array" : "an object");
	if (!token || fields->reading->ret < 0)
		return items;
	items = (struct items){ token + 1, token_next(token) };
	for (token++; token < items.end; token = token_next(token))
		items.count++;
	return items;
}
