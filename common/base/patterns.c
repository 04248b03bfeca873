/* patterns.c: splits lists of globs, and matches them. */
#include "common/base/patterns.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* The last character of the escape or the [...] that starts at `at`; else `at` itself. */
static const char *end_of_token(const char *at)
{
	const char *first, *end;

	if (*at == '\\' && at[1])
		return at + 1;
	if (*at != '[')
		return at;
	/* A ']' that comes first is a member. */
	first = at + 1 + (at[1] == '!' || at[1] == '^');
	end = *first ? strpbrk(first + 1, "[]") : NULL;
	return end && *end == ']' ? end : at;
}

bool pattern_next(const char *list, size_t *at, struct pattern *pattern)
{
	while (!*at || list[*at - 1]) {
		const char *start = list + *at + (*at ? strspn(list + *at, " \t") : 0), *end, *past_text;
		bool negated = *start == '!';

		past_text = start += negated;
		for (end = start; *end && *end != ','; end++) {
			bool is_space = *end == ' ' || *end == '\t';

			end = end_of_token(end);
			past_text = is_space ? past_text : end + 1;
		}
		/* Spaces count, except beside a comma. */
		*pattern = (struct pattern){ start, (*end ? past_text : end) - start, negated };
		*at = end - list + 1;
		if (pattern->length || negated || !*list)
			return true;
	}
	return false;
}

bool pattern_has_wildcard(struct pattern pattern)
{
	for (size_t i = 0; i < pattern.length; i += pattern.text[i] == '\\' ? 2 : 1)
		if (pattern.text[i] == '*' || pattern.text[i] == '?' || pattern.text[i] == '[')
			return true;
	return false;
}

const char *pattern_literal(const char *name, struct arena *arena)
{
	char *list = arena_alloc(arena, 2 * strlen(name) + 1), *end = list;

	for (; *name; name++) {
		if (strchr(PATTERN_SPECIALS, *name))
			*end++ = '\\';
		*end++ = *name;
	}
	*end = '\0';
	return list;
}

int patterns_check(const char *list, struct error *err)
{
	struct pattern pattern;
	bool any = false, any_negated = false;

	for (size_t at = 0; pattern_next(list, &at, &pattern); any = true) {
		if (pattern.negated)
			any_negated = true;
		else if (any_negated)
			return error_set(
				err, -EUSAGE,
				"'%.200s' could leave out '%.*s' too; to do so, give it a ! of its own, "
				"and otherwise put it first",
				list, (int)MIN(pattern.length, 200), pattern.text);
	}
	return any ? 0 : error_set(err, -EUSAGE, "the list is empty");
}

static bool escapes_any(const char *text, size_t length)
{
	for (size_t i = 0; i + 1 < length; i++)
		if (text[i] == '\\' && strchr(PATTERN_SPECIALS, text[i + 1]))
			return true;
	return false;
}

static bool is_spelled_like(const char *text, size_t length, const char *name, unsigned flags)
{
	return !(flags & PATTERN_ANY_CASE ? strncasecmp : strncmp)(text, name, length) && !name[length] &&
	       !escapes_any(text, length);
}

/* Compares the plain ASCII at the start of a pattern. Most names fail here, and fnmatch is slow. */
static bool starts_otherwise(const char *pattern, const char *name, unsigned flags)
{
	for (;; pattern++, name++) {
		char c = *pattern;

		if (c == '*' || c == '?' || c == '[' || c == '\\' || c == '!' || c == ',' ||
		    (c | *name) & 0x80)
			return false;
		if (c != *name && !(flags & PATTERN_ANY_CASE && tolower(c) == tolower(*name)))
			return true;
		if (!c)
			return false;
	}
}

static bool matches(struct pattern pattern, const char *name, unsigned flags)
{
	char short_glob[256], *glob;
	bool matched;

	if (!*name && flags & PATTERN_EMPTY_IS_ABSENT)
		return !pattern.length;
	if (flags & PATTERN_ONLY_WITH_AT && !memchr(pattern.text, '@', pattern.length))
		return false;
	if (is_spelled_like(pattern.text, pattern.length, name, flags))
		return true;
	if (!pattern_has_wildcard(pattern) && !memchr(pattern.text, '\\', pattern.length))
		return false;
	glob = pattern.length < sizeof(short_glob) ? short_glob : xcalloc(pattern.length + 1, 1);
	*(char *)mempcpy(glob, pattern.text, pattern.length) = '\0';
	matched = !starts_otherwise(glob, name, flags) &&
		  !fnmatch(glob, name, flags & PATTERN_ANY_CASE ? FNM_CASEFOLD : 0);
	if (glob != short_glob)
		free(glob);
	return matched;
}

void patterns_vote(const char *list, const char *name, unsigned flags, struct pattern_votes *votes)
{
	struct pattern pattern;

	/* A list of one pattern is by far the most usual, and scans try it on every name that they meet. */
	if (*list && !strpbrk(list, PATTERN_SPECIALS)) {
		votes->any_wanted = true;
		votes->wanted |= !(flags & PATTERN_ANY_CASE ? strcasecmp : strcmp)(list, name);
		return;
	}
	if (starts_otherwise(list, name, flags) && !strchr(list, ',')) {
		votes->any_wanted = true;
		return;
	}
	for (size_t at = 0; pattern_next(list, &at, &pattern);) {
		bool *vote = pattern.negated ? &votes->refused : &votes->wanted;

		votes->any_wanted |= !pattern.negated;
		*vote = *vote || matches(pattern, name, flags);
	}
	if (*list != '!' && is_spelled_like(list, strlen(list), name, flags))
		votes->wanted = true;
}
