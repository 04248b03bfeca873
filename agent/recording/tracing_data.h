/* tracing_data.h: the description of the traced kernel that starts a trace.dat, and that perf.data embeds. */
#pragma once

#include "agent/recording/reader.h"

struct tracing_preamble {
	char version[8];
	uint32_t page_bytes;
};

/* Up to the page size. Sets the byte order of `in`, and gives `rec` new, empty formats. */
int tracing_read_preamble(struct recording *rec, struct input *in, struct tracing_preamble *preamble,
			  struct error *err);

/* The parts, which version 7 of trace.dat keeps in sections of their own. */
typedef int tracing_part_reader(struct recording *rec, struct input *in, struct error *err);
tracing_part_reader tracing_read_page_header, tracing_read_event_formats, tracing_read_thread_names;
/* What follows the preamble in all other files, up to and with the event formats. */
tracing_part_reader tracing_read_formats;
