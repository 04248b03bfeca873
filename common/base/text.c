/* text.c: escaping, and other small work on text. */
#include "common/base/text.h"

#include <ctype.h>
#include <string.h>
#include <unictype.h>
#include <unistr.h>
#include <uniwidth.h>

#define STRAY_BYTE UINT32_MAX

/* Returns the length of the next character. A byte that starts none reads as STRAY_BYTE, of length 1. */
static size_t next_character(const char *text, size_t length, uint32_t *character)
{
	int taken = u8_mbtoucr(character, (const uint8_t *)text, length);

	if (taken > 0 && *character)
		return taken;
	*character = STRAY_BYTE;
	return 1;
}

/* Controls, line separators, and format characters such as direction overrides. */
static bool is_hidden(uint32_t character)
{
	if (character < 0x80)
		return character < ' ' || character == 0x7f;
	return uc_is_general_category_withtable(character, UC_CATEGORY_MASK_Cc | UC_CATEGORY_MASK_Cf |
								   UC_CATEGORY_MASK_Zl | UC_CATEGORY_MASK_Zp);
}

static bool is_plain_ascii(const char *text)
{
	while (*text >= ' ' && *text <= '~')
		text++;
	return !*text;
}

bool text_is_utf8(const char *text, size_t length)
{
	return !length || (!u8_check((const uint8_t *)text, length) && !memchr(text, 0, length));
}

static char *spell_out(struct arena *arena, const char *text, size_t length, size_t limit_bytes,
		       bool hidden_too)
{
	char *out = arena_alloc(arena, MIN(4 * length, limit_bytes) + 1);
	size_t used = 0;

	for (size_t at = 0, taken; at < length; at += taken) {
		uint32_t character;
		char piece[16];
		size_t piece_length;

		taken = next_character(text + at, length - at, &character);
		if (character == STRAY_BYTE || (hidden_too && character < 0x80 && is_hidden(character)))
			piece_length = sprintf(piece, "\\x%02x", (uint8_t)text[at]);
		else if (hidden_too && is_hidden(character))
			piece_length = sprintf(piece, "\\u%04x", character);
		else
			memcpy(piece, text + at, piece_length = taken);
		if (used + piece_length > limit_bytes)
			break;
		memcpy(out + used, piece, piece_length);
		used += piece_length;
	}
	out[used] = '\0';
	return out;
}

char *text_to_utf8(struct arena *arena, const char *bytes, size_t length, size_t limit_bytes)
{
	return spell_out(arena, bytes, length, limit_bytes, false);
}

const char *text_printable(struct arena *arena, const char *text)
{
	return is_plain_ascii(text) ? text : spell_out(arena, text, strlen(text), SIZE_MAX, true);
}

int text_width(const char *text)
{
	return is_plain_ascii(text) ? (int)strlen(text) : u8_strwidth((const uint8_t *)text, "UTF-8");
}

void text_put_json(FILE *out, const char *text)
{
	size_t length = strlen(text);

	putc_unlocked('"', out);
	for (size_t at = 0, taken; at < length; at += taken) {
		uint32_t character = (uint8_t)text[at];

		taken = character < 0x80 ? 1 : next_character(text + at, length - at, &character);
		if (character == STRAY_BYTE)
			fputs("\\ufffd", out);
		else if (character == '"' || character == '\\')
			fprintf(out, "\\%c", character);
		else if (!is_hidden(character))
			fwrite_unlocked(text + at, 1, taken, out);
		else if (character < 0x10000)
			fprintf(out, "\\u%04x", character);
		else
			fprintf(out, "\\u%04x\\u%04x", 0xd7c0 + (character >> 10),
				0xdc00 + (character & 0x3ff));
	}
	putc_unlocked('"', out);
}

void text_put_json_list(FILE *out, const struct strings *list)
{
	putc('[', out);
	for (size_t i = 0; i < list->count; i++) {
		fputs(i ? ", " : "", out);
		text_put_json(out, list->items[i]);
	}
	putc(']', out);
}

void text_put_csv(FILE *out, const char *text)
{
	struct arena arena = { 0 };
	bool quoted, formula;

	/* CSV is read on terminals too, so controls are spelled out. */
	text = text_printable(&arena, text);
	/* Some spreadsheets split at semicolons. */
	quoted = strpbrk(text, ",;\"");
	formula = strspn(text + strspn(text, " "), "=+-@");
	if (quoted)
		putc('"', out);
	if (formula)
		putc('\'', out);
	for (; *text; text++) {
		if (*text == '"')
			putc('"', out);
		putc_unlocked(*text, out);
	}
	if (quoted)
		putc('"', out);
	arena_release(&arena);
}

const char *text_shell_word(struct arena *arena, const char *text)
{
	bool plain = *text, escaped = strcmp(text, text_printable(arena, text));
	char *word, *end;

	for (const char *at = text; *at; at++)
		plain &= isalnum((uint8_t)*at) || strchr("_-+=:,./@%", *at);
	if (plain)
		return text;
	word = arena_alloc(arena, 4 * strlen(text) + 4);
	/* $'...' keeps controls off the screen of whoever copies the command. */
	end = stpcpy(word, escaped ? "$'" : "'");
	for (; *text; text++) {
		if (escaped && (*text < ' ' || *text > '~' || *text == '\'' || *text == '\\'))
			end += sprintf(end, "\\%03o", (uint8_t)*text);
		else if (*text == '\'')
			end = stpcpy(end, "'\\''");
		else
			*end++ = *text;
	}
	stpcpy(end, "'");
	return word;
}

char *text_join(struct arena *arena, const struct strings *list, const char *separator)
{
	size_t size_bytes = 1;
	char *joined, *end;

	for (size_t i = 0; i < list->count; i++)
		size_bytes += strlen(list->items[i]) + strlen(separator);
	end = joined = arena_zero(arena, size_bytes);
	for (size_t i = 0; i < list->count; i++)
		end = stpcpy(stpcpy(end, i ? separator : ""), list->items[i]);
	return joined;
}

const char *text_from_u128(char buffer[TEXT_U128_BYTES], u128 number)
{
	char *at = buffer + TEXT_U128_BYTES - 1;
	uint64_t low;

	*at = '\0';
	for (; number > UINT64_MAX; number /= 10)
		*--at = '0' + number % 10;
	low = number;
	do
		*--at = '0' + low % 10;
	while (low /= 10);
	return at;
}

bool text_to_u128(const char *text, size_t length, u128 *number)
{
	u128 sum = 0;

	for (size_t i = 0; i < length; i++)
		if (text[i] < '0' || text[i] > '9' || __builtin_mul_overflow(sum, 10, &sum) ||
		    __builtin_add_overflow(sum, text[i] - '0', &sum))
			return false;
	*number = sum;
	return length > 0;
}
