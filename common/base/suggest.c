/* suggest.c: the distance between names, and the words of other tools. */
#include "common/base/suggest.h"

#include <ctype.h>
#include <string.h>

#define LONGEST_NAME 255
#define FAR SIZE_MAX

/*
 * What perf, kvm_stat, kvmexit, trace-cmd, virsh, kubectl, journalctl, Prometheus and others call our
 * words. A row applies only where its first word is valid, so a word may be in several rows: the first
 * that applies wins.
 */
static const struct {
	const char *ours, *theirs;
} synonyms[] = {
	/* Options that select. */
	{ "vm", "uuid domain dom guest instance vmid vm-id vm-name vmi pod name id -g" },
	{ "host", "node nodes hostname hypervisor machine compute" },
	{ "host !NAME", "exclude exclude-host not not-host skip ignore" },
	{ "vm !NAME", "exclude-vm not-vm" },
	{ "host-group", "cluster pool aggregate zone az group" },
	{ "label", "selector tag tags -l" },
	{ "vcpu", "cpu cpus tid thread" },
	{ "pid", "process tgid" },
	{ "ev-name", "reason reasons exit exit-reason vm-exit filter regex" },
	{ "event", "type kind tracepoint tracepoints" },
	{ "since", "from start begin after last since-time range window for" },
	{ "until", "to end stop before" },
	{ "for", "duration time timeout seconds sleep" },
	{ "for 1s", "once batch -1" },
	{ "slower-than", "threshold min-latency slow" },
	/* Options that lay out. */
	{ "limit", "top head tail lines rows max count first -n" },
	{ "sort", "key sort-by sort-key order order-by" },
	{ "group-by", "by per breakdown" },
	{ "fields", "columns column cols custom-columns wide" },
	{ "format json", "json" },
	{ "format csv", "csv -c" },
	{ "format", "output output-format -o" },
	{ "time-quantum", "interval step period resolution bucket set-delay" },
	{ "refresh", "interval delay display set-delay" },
	{ "histogram", "dist distribution" },
	{ "ns", "nanoseconds raw" },
	{ "vs", "versus against compare baseline" },
	{ "fail-above", "threshold tolerance" },
	/* Options of the services. */
	{ "server", "url connect remote endpoint address api" },
	{ "aggregator", "server url connect remote endpoint collector" },
	{ "listen", "bind port address listen-address" },
	{ "http", "web web.listen-address" },
	{ "data-dir", "db database store storage path dir storage.tsdb.path" },
	{ "keep-hours", "retention ttl storage.tsdb.retention.time" },
	{ "max-disk", "max-size storage.tsdb.retention.size" },
	{ "config", "conf config.file" },
	/* Commands. */
	{ "top", "live watch monitor" },
	{ "report", "stat stats record show query get domstats summary" },
	{ "diff", "compare" },
	{ "check", "doctor diagnose validate status" },
	{ "hosts", "nodes agents list ls status" },
	{ "serve", "start run daemon" },
	{ "run", "start serve daemon" },
	{ "export", "dump" },
	{ "import", "load" },
	{ "backup", "snapshot" },
	{ "enroll", "register join keygen" },
	/* Columns. */
	{ "sample", "count total exits calls" },
	{ "percent-sample", "%total" },
	{ "rate", "curavg/s per-second" },
	{ "time", "total-time sum duration" },
	{ "mean-t", "avg average latency" },
	{ "p50-t", "median" },
	{ "quantum", "time timestamp date" },
	/* Values. */
	{ "vmexit", "exit exits kvm-exit" },
	{ "ioport", "io pio port kvm-pio" },
	{ "table", "text plain human stdio wide" },
	{ "bpf", "bcc" },
	{ "tracefs", "ftrace debugfs" },
};

static char fold(char c)
{
	return c == '_' || c == ' ' ? '-' : tolower((uint8_t)c);
}

static bool starts_with(const char *text, const char *start, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (fold(text[i]) != fold(start[i]))
			return false;
	return true;
}

static bool is_same(const char *name, const char *word, size_t length)
{
	return starts_with(name, word, length) && !name[length];
}

/* The characters to add, drop, change or swap with a neighbour; or FAR, if they are more than `most`. */
static size_t count_slips(const char *a, size_t a_length, const char *b, size_t b_length, size_t most)
{
	uint16_t rows[3][LONGEST_NAME + 1];

	if (MAX(a_length, b_length) > MIN(MIN(a_length, b_length) + most, LONGEST_NAME))
		return FAR;
	for (size_t j = 0; j <= b_length; j++)
		rows[0][j] = j;
	for (size_t i = 1; i <= a_length; i++) {
		uint16_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
		size_t least = row[0] = i;

		for (size_t j = 1; j <= b_length; j++) {
			row[j] = MIN(above[j - 1] + (fold(a[i - 1]) != fold(b[j - 1])),
				     1 + MIN(above[j], row[j - 1]));
			if (i > 1 && j > 1 && fold(a[i - 1]) == fold(b[j - 2]) &&
			    fold(a[i - 2]) == fold(b[j - 1]))
				row[j] = MIN(row[j], two_above[j - 2] + 1);
			least = MIN(least, row[j]);
		}
		if (least > most)
			return FAR;
	}
	return rows[a_length % 3][b_length] <= most ? rows[a_length % 3][b_length] : FAR;
}

/* Whether `part` is whole words of `name`, or four characters or more from the start of a word. */
static bool is_part_of(const char *name, const char *part, size_t length)
{
	for (const char *at = name; length >= 3 && *at; at++)
		if ((at == name || !isalnum((uint8_t)at[-1])) && starts_with(at, part, length) &&
		    (length >= 4 || !isalnum((uint8_t)at[length])))
			return true;
	return false;
}

/* A slip counts 2, so that the start of a name ranks before one slip, and another part of it after. */
static size_t distance(const char *typed, size_t length, const char *name)
{
	size_t name_length = strlen(name), longer = MAX(length, name_length);
	size_t most = longer < 3 ? 0 : longer < 7 ? 1 : longer < 14 ? 2 : 3;
	size_t slips = count_slips(typed, length, name, name_length, most);

	if (slips && length >= 4 && starts_with(name, typed, length))
		return 1;
	if (slips < 2)
		return 2 * slips;
	if (is_part_of(name, typed, length) ||
	    (name_length && starts_with(typed, name, name_length) && typed[name_length] == '.'))
		return 3;
	return slips == FAR ? FAR : 2 * slips;
}

const char *suggest_nearest(const char *typed, const struct strings *names)
{
	const char *nearest = NULL;
	size_t length = strlen(typed), least = FAR;

	for (size_t i = 0; i < names->count; i++) {
		size_t apart = distance(typed, length, names->items[i]);

		if (apart < least) {
			least = apart;
			nearest = names->items[i];
		}
	}
	return nearest;
}

static bool is_among(const char *typed, const char *words)
{
	for (size_t length; *words; words += length + (words[length] == ' ')) {
		length = strcspn(words, " ");
		if (is_same(typed, words, length))
			return true;
	}
	return false;
}

const char *suggest_word(const char *typed, const struct strings *names)
{
	for (size_t row = 0; row < ARRAY_SIZE(synonyms); row++) {
		const char *ours = synonyms[row].ours;
		size_t length = strcspn(ours, " ");

		if (!is_among(typed, synonyms[row].theirs))
			continue;
		for (size_t i = 0; i < names->count; i++)
			if (is_same(names->items[i], ours, length))
				return ours[length] ? ours : names->items[i];
	}
	return suggest_nearest(typed, names);
}
