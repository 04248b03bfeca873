/*
 * patterns.h: lists of globs that choose names, such as "web*,db1,!web3".
 *
 * Commas separate the patterns, except inside [...]. A pattern that starts with '!' refuses the names that it
 * matches. A backslash makes the next character plain. Besides, a list or a pattern that escapes nothing
 * matches the name that is spelled just like it, so a name with brackets or commas can be pasted as it is.
 * A '!' at the start always negates.
 */
#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"

/* A list with none of these is one plain name. */
#define PATTERN_SPECIALS "*?[\\,!"

struct pattern {
	const char *text; /* without its '!', and not ended by a NUL */
	size_t length;
	bool negated;
};

/* Takes the next pattern of `list`. `*at` starts at 0. The list "" has one pattern, which is empty. */
bool pattern_next(const char *list, size_t *at, struct pattern *pattern);
/* Whether it has an unescaped *, ? or [. */
bool pattern_has_wildcard(struct pattern pattern);
/* A list that matches `name` and nothing else. */
const char *pattern_literal(const char *name, struct arena *arena);

/* Refuses a list with no pattern, and "!a,b", which people read in two ways. */
int patterns_check(const char *list, struct error *err);

/* What the lists that were tried so far say of one thing, which may have several names. It starts zeroed. */
struct pattern_votes {
	bool any_wanted; /* some pattern was not negated */
	bool wanted, refused;
};

enum pattern_flags {
	PATTERN_ANY_CASE = 1,
	PATTERN_EMPTY_IS_ABSENT = 2, /* only the empty pattern matches the empty name */
	PATTERN_ONLY_WITH_AT = 4,    /* only patterns that hold an '@' match */
};

void patterns_vote(const char *list, const char *name, unsigned flags, struct pattern_votes *votes);

/* One refusal outweighs all else. Where no pattern asks for anything, all that is not refused is chosen. */
static inline bool patterns_choose(struct pattern_votes votes)
{
	return !votes.refused && (votes.wanted || !votes.any_wanted);
}
