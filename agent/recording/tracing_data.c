/* tracing_data.c: the description of the traced kernel that starts a trace.dat, and that perf.data embeds. */
#include "agent/recording/tracing_data.h"

#include <stdio.h>
#include <stdlib.h>

int tracing_read_preamble(struct recording *rec, struct input *in, struct tracing_preamble *preamble,
			  struct error *err)
{
	const uint8_t *magic = input_take(in, TRACING_MAGIC_BYTES), *order_and_long;

	if (!magic || memcmp(magic, TRACING_MAGIC, TRACING_MAGIC_BYTES))
		return input_explain(in, "the tracing header", err);
	snprintf(preamble->version, sizeof(preamble->version), "%s", input_string(in));
	order_and_long = input_take(in, 2);
	if (!order_and_long || order_and_long[0] > 1)
		return input_explain(in, "the tracing header", err);
	trace_formats_free(rec->formats);
	rec->formats = trace_formats_new(order_and_long[0]);
	trace_formats_limit(rec->formats, rec->wanted_kinds, rec->kinds, &rec->task_names);
	in->swap = order_and_long[0] != HOST_IS_BIG_ENDIAN;
	preamble->page_bytes = input_u32(in);
	return in->failure ? input_explain(in, "the tracing header", err) : 0;
}

/* A 64-bit size and that much text. */
static const char *read_text(struct input *in, uint64_t *length)
{
	*length = input_u64(in);
	return (const char *)input_take(in, *length);
}

int tracing_read_page_header(struct recording *rec, struct input *in, struct error *err)
{
	uint64_t length;
	const char *text = strcmp(input_string(in), "header_page") ? NULL : read_text(in, &length);

	if (!text)
		return input_explain(in, "the page header", err);
	return trace_formats_add_page_header(rec->formats, text, length, err);
}

static int read_system(struct recording *rec, struct input *in, const char *system, struct error *err)
{
	int ret = 0;

	for (uint32_t count = input_u32(in); count && ret == 0 && !in->failure; count--) {
		uint64_t length;
		const char *text = read_text(in, &length);

		if (text)
			ret = trace_formats_add(rec->formats, system, text, length, err);
	}
	return in->failure ? input_explain(in, "the event formats", err) : ret;
}

int tracing_read_event_formats(struct recording *rec, struct input *in, struct error *err)
{
	int ret = 0;

	for (uint32_t count = input_u32(in); count && ret == 0; count--) {
		char system[64];

		snprintf(system, sizeof(system), "%s", input_string(in));
		ret = read_system(rec, in, system, err);
	}
	return in->failure ? input_explain(in, "the event formats", err) : ret;
}

int tracing_read_formats(struct recording *rec, struct input *in, struct error *err)
{
	int ret = tracing_read_page_header(rec, in, err);

	if (ret < 0)
		return ret;
	if (strcmp(input_string(in), "header_event"))
		return input_explain(in, "the event header", err);
	input_skip(in, input_u64(in));
	ret = read_system(rec, in, "ftrace", err);
	return ret < 0 ? ret : tracing_read_event_formats(rec, in, err);
}

int tracing_read_thread_names(struct recording *rec, struct input *in, struct error *err)
{
	uint64_t length;
	const char *text = read_text(in, &length);
	char *copy, *rest;

	if (!text)
		return input_explain(in, "the names of threads", err);
	rest = copy = xasprintf("%.*s", (int)length, text);
	for (char *line; (line = strsep(&rest, "\n"));) {
		char *name;
		uint32_t tid = strtoul(line, &name, 10);

		if (*name == ' ')
			recorded_threads_name(&rec->threads, 0, tid, name + 1, strlen(name + 1));
	}
	free(copy);
	return 0;
}
