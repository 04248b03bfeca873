/* prose.c: tells what a line without a timestamp is, when it comes right after an event. */
#include "agent/recording/text/prose.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "agent/recording/text/scan.h"
#include "common/model/reason_names.h"

#define HEX_DIGITS "0123456789abcdef"
#define PUNCTUATION "[]()<>{}*.,:;!?'\"-/#"
#define MIN_ADDRESS_DIGITS 4

static bool is_among(const char *word, size_t length, const char *const *list)
{
	for (; *list; list++) {
		if (strlen(*list) == length && !strncasecmp(word, *list, length))
			return true;
	}
	return false;
}

static bool tells_of_a_cut(const char *word, size_t length)
{
	static const char *const words[] = { "snip",	  "snipped",   "cut",	   "skip",    "skipped",
					     "skipping",  "omitted",   "elided",   "trimmed", "removed",
					     "deleted",	  "truncated", "later",	   "lines",   "more",
					     "etc",	  "repeats",   "repeated", "times",   "then",
					     "continues", NULL };

	return is_among(word, length, words);
}

static bool is_in_kvm_events(const char *word, size_t length)
{
	static const char *const words[] = { "vcpu",   "reason",   "rip",   "info",    "excp",	"at",
					     "size",   "count",	   "val",   "mmio",    "fast",	"len",
					     "gpa",    "read",	   "write", "restart", "error", "load",
					     "unload", "requests", NULL };

	char name[32];

	snprintf(name, sizeof(name), "%.*s", (int)length, word);
	return is_among(word, length, words) || reason_parse_x86_name(name, &(struct reason){ 0 });
}

/* Only letters, of which some are small and not all are hexadecimal digits. */
static bool is_plain_word(const char *word, size_t length)
{
	bool has_small = false;

	for (size_t i = 0; i < length; i++) {
		if (!isalpha((uint8_t)word[i]))
			return false;
		has_small |= islower((uint8_t)word[i]) != 0;
	}
	return has_small && strspn(word, HEX_DIGITS) < length;
}

bool text_starts_with_cut(const char *line)
{
	const char *word;

	if (*line != '.' && *line != '[' && *line != '(' && *line != '<')
		return false;
	word = scan_spaces(line + (*line != '.'));
	/* The kernel calls a thread "<...>" if it has forgotten the name. */
	if (scan_text(&line, "<...>-"))
		return false;
	return !strncmp(word, "..", 2) || tells_of_a_cut(word, strcspn(word, " " PUNCTUATION));
}

bool text_starts_call_chain(const char *line)
{
	size_t digits = strspn(line, HEX_DIGITS);

	return !strncmp(line, "=> ", 3) ||
	       (digits >= MIN_ADDRESS_DIGITS && line[digits] == ' ' && line[strlen(line) - 1] == ')');
}

bool text_continues_event(const char *line, bool is_of_kvm)
{
	/* The fields of other events have words of their own, and a new reason may be a plain word. */
	int allowed = (is_of_kvm ? 0 : 2) + (strstr(line, "0x") || strchr(line, '='));
	bool has_content = false;

	for (const char *at = line; *at; at = scan_spaces(at)) {
		const char *end = strchrnul(at, ' '), *word = at + strspn(at, PUNCTUATION);
		size_t length = end - word;

		/* kvm_pio ends with "(...)" for a string instruction, and flags may be "...." or "d...1". */
		if (memmem(at, end - at, "...", 3) && strncmp(at, "(...)", 5) && !strstr(line, "] "))
			return false;
		if (word == end && end - at > 1 && *at != '(') /* a rule, as in "--- 8< ---" */
			return strstr(line, "] ") || !strncmp(at, "->", 2);
		while (length && strchr(PUNCTUATION, word[length - 1]))
			length--;
		if (tells_of_a_cut(word, length))
			return false;
		allowed -= is_plain_word(word, length) && !is_in_kvm_events(word, length);
		has_content |= (length && isalnum((uint8_t)*word)) || *at == '=' || !strncmp(at, "(...)", 5);
		at = end;
	}
	return has_content && allowed >= 0 && strncmp(line, "===", 3);
}
