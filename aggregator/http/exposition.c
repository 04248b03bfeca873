/* exposition.c: writes labels and samples as Prometheus reads them. */
#include "aggregator/http/exposition.h"

#include <math.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/times.h"

const char *exposition_labels(struct arena *arena, const char *const *pairs)
{
	size_t most_bytes = 1;
	char *labels, *end;

	for (const char *const *pair = pairs; pair[0]; pair += 2)
		most_bytes += strlen(pair[0]) + sizeof(",=\"\"") + 2 * strlen(pair[1] ?: "");
	end = labels = arena_alloc(arena, most_bytes);
	for (const char *const *pair = pairs; pair[0]; pair += 2) {
		if (!pair[1] || !*pair[1])
			continue;
		if (end != labels)
			*end++ = ',';
		end = stpcpy(stpcpy(end, pair[0]), "=\"");
		for (const char *c = pair[1]; *c; c++) {
			if (*c == '\\' || *c == '"' || *c == '\n')
				*end++ = '\\';
			*end++ = *c == '\n' ? 'n' : *c;
		}
		*end++ = '"';
	}
	*end = '\0';
	return labels;
}

void exposition_family(FILE *out, const char *name, const char *type, const char *help)
{
	fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void put_series(FILE *out, const char *name, const char *labels)
{
	fputs(name, out);
	if (*labels) {
		fputc('{', out);
		fputs(labels, out);
		fputc('}', out);
	}
	fputc(' ', out);
}

void exposition_count(FILE *out, const char *name, const char *labels, u128 count)
{
	char digits[TEXT_U128_BYTES];

	put_series(out, name, labels);
	fputs(text_from_u128(digits, count), out);
	fputc('\n', out);
}

void exposition_seconds(FILE *out, const char *name, const char *labels, u128 duration_ns)
{
	char digits[TEXT_U128_BYTES];

	put_series(out, name, labels);
	fprintf(out, "%s.%09u\n", text_from_u128(digits, duration_ns / NS_PER_S),
		(unsigned)(duration_ns % NS_PER_S));
}

void exposition_real(FILE *out, const char *name, const char *labels, double value)
{
	put_series(out, name, labels);
	if (isfinite(value))
		fprintf(out, "%.14g\n", value);
	else
		fputs("NaN\n", out);
}
