/* columns.c: the columns in front of an event's fields, in the layouts of all tools. */
#include "agent/recording/text/columns.h"

#include "agent/recording/text/scan.h"
#include "common/base/times.h"

#define MAX_ID_DIGITS 9
#define MAX_SECOND_DIGITS 10
#define MAX_THREAD_NAME_BYTES 16
/* Between the CPU and the time there may be flags, or perf's `misc` and the two words of its `tod`. */
#define MAX_WORDS_AFTER_CPU 3

static const char *back_over_spaces(const char *start, const char *at)
{
	while (at > start && at[-1] == ' ')
		at--;
	return at;
}

static const char *back_over_word(const char *start, const char *at)
{
	while (at > start && at[-1] != ' ')
		at--;
	return at;
}

/* Moves `*at` back over a number of up to `max_digits`, and returns how many it has; 0 if there is none. */
static int back_over_number(const char *start, const char **at, int max_digits, uint64_t *number)
{
	const char *first = *at;
	uint64_t sum = 0, weight = 1;
	int digits;

	for (; first > start && scan_is_digit(first[-1]); weight *= 10)
		sum += weight * (*--first - '0');
	digits = (int)(*at - first);
	if (!digits || digits > max_digits)
		return 0;
	*at = first;
	*number = sum;
	return digits;
}

static bool back_over(const char *start, const char **at, char wanted)
{
	bool found = *at > start && (*at)[-1] == wanted;

	*at -= found;
	return found;
}

static bool read_seconds(const char *text, const char *colon, struct text_stamp *stamp)
{
	static const uint32_t steps_ns[] = {
		0, 100000000, 10000000, 1000000, 100000, 10000, 1000, 100, 10, 1
	};
	const char *next = colon + 1;
	uint64_t seconds, fraction;
	int digits = back_over_number(text, &stamp->start, 9, &fraction);

	/* The tools print 6 or 9 digits. Others are more likely prose, such as "Linux 5.10: slow". */
	if (!digits || (digits != 6 && digits != 9 && !scan_text(&next, "kvm")) ||
	    !back_over(text, &stamp->start, '.') ||
	    !back_over_number(text, &stamp->start, MAX_SECOND_DIGITS, &seconds))
		return false;
	stamp->step_ns = steps_ns[digits];
	stamp->time_ns = seconds * NS_PER_S + fraction * stamp->step_ns;
	return true;
}

/* "1234us+", whose last character tells how long it is until the next event. */
static bool read_microseconds(const char *text, const char *colon, struct text_stamp *stamp)
{
	uint64_t count;

	if (colon - text < 4 || colon[-3] != 'u' || colon[-2] != 's' || !strchr(" +!#*@$", colon[-1]))
		return false;
	stamp->start = colon - 3;
	stamp->step_ns = 1000;
	if (!back_over_number(text, &stamp->start, MAX_SECOND_DIGITS + 6, &count))
		return false;
	stamp->time_ns = count * stamp->step_ns;
	return true;
}

bool text_find_stamp(const char *text, struct text_stamp *stamp)
{
	for (const char *colon = text; (colon = strchr(colon, ':')); colon++) {
		stamp->start = colon;
		stamp->end = colon + 1;
		if (colon > text && (colon[1] == ' ' || !colon[1]) &&
		    (scan_is_digit(colon[-1]) ? read_seconds : read_microseconds)(text, colon, stamp) &&
		    (stamp->start == text || stamp->start[-1] == ' ' || strchr("]>", stamp->start[-1])))
			return true;
	}
	return false;
}

/* "[001]" a few words back, or the "1d..1." of the latency formats. Moves `*end` in front of it. */
static uint32_t read_cpu(const char *start, const char **end)
{
	const char *at = *end, *word;
	uint64_t cpu = 0;

	for (int words = 0; words <= MAX_WORDS_AFTER_CPU; words++) {
		at = back_over_spaces(start, at);
		if (back_over(start, &at, ']') && back_over_number(start, &at, MAX_ID_DIGITS, &cpu) &&
		    back_over(start, &at, '[')) {
			*end = at;
			return cpu;
		}
		at = back_over_word(start, at);
	}
	at = back_over_spaces(start, *end);
	word = back_over_word(start, at);
	if (word == at || !scan_is_digit(*word) || !memchr(word, '.', at - word) ||
	    memchr(word, ':', at - word))
		return TEXT_NO_CPU;
	*end = word;
	scan_number(&word, 10, &cpu);
	return cpu;
}

/* The "(  498)" of tracefs's option record-tgid. It is "(-------)" where the kernel has forgotten it. */
static uint32_t read_tgid(const char *start, const char **end)
{
	const char *at = back_over_spaces(start, *end);
	uint64_t pid = 0;

	if (!back_over(start, &at, ')'))
		return 0;
	back_over_number(start, &at, MAX_ID_DIGITS, &pid);
	while (back_over(start, &at, '-') || back_over(start, &at, ' '))
		;
	if (!back_over(start, &at, '('))
		return 0;
	*end = at;
	return pid;
}

struct text_origin text_read_origin(const char *start, const char *end)
{
	struct text_origin origin = { .cpu = read_cpu(start, &end) };
	uint64_t tid, pid;

	origin.pid = read_tgid(start, &end);
	end = back_over_spaces(start, end);
	origin.leading = (struct text_span){ start, end - start };
	if (!back_over_number(start, &end, MAX_ID_DIGITS, &tid))
		return origin;
	if (back_over(start, &end, '/')) {
		if (!back_over_number(start, &end, MAX_ID_DIGITS, &pid))
			return origin;
		origin.pid = pid;
	} else if (end == start || end[-1] == ' ' || end[-1] == '>') {
		origin.may_be_pid = true;
	} else if (!back_over(start, &end, '-')) {
		return origin;
	}
	origin.tid = tid;
	origin.leading.length = back_over_spaces(start, end) - start;
	return origin;
}

struct text_span text_read_instance(struct text_span leading)
{
	const char *end = leading.at + leading.length, *colon = memrchr(leading.at, ':', leading.length);
	const char *first, *last;
	uint64_t line_number;

	while (colon && colon[1] != ' ')
		colon = memrchr(leading.at, ':', colon - leading.at);
	if (!colon)
		return (struct text_span){ "", 0 };
	first = scan_quotes(leading.at);
	last = colon;
	/* `grep -n` puts "12:" or "FILE:12:" there. */
	if (!back_over_number(first, &last, MAX_ID_DIGITS, &line_number) ||
	    (last > first && !back_over(first, &last, ':')))
		last = colon;
	if (last <= first || memchr(first, ' ', last - first) ||
	    end - scan_spaces(colon + 1) > MAX_THREAD_NAME_BYTES)
		return (struct text_span){ "", 0 };
	return (struct text_span){ first, last - first };
}

struct text_span text_read_event_name(const char **at)
{
	const char *name = *at, *end;
	uint64_t ignored;

	/* The time since the last event from trace-cmd, or the period from perf. */
	if (scan_text(&name, "(+") && scan_number(&name, 10, &ignored))
		scan_text(&name, ")");
	scan_number(&name, 10, &ignored);
	name = scan_spaces(name);
	end = strchrnul(name, ' ');
	*at = end;
	return (struct text_span){ name, end - name - (end > name && end[-1] == ':') };
}
