/*
 * format_file.h: the fields of one event, and the tables of names in its print format, through libtraceevent.
 *
 * The library is given the running kernel's files as they are. It frees memory twice on some damaged print
 * formats, and recordings come from strangers. So of theirs it sees only the fields, and print_format.c reads
 * the tables.
 */
#pragma once

#include "agent/trace/print_format.h"

enum format_origin { FORMAT_OF_RUNNING_KERNEL, FORMAT_OF_RECORDING };

struct format_file {
	struct tep_handle *tep;
	struct tep_event *event;  /* NULL if it could not be parsed */
	const char *print_format; /* in the text, if the library has not seen it; else NULL */
};

/* Borrows `text`, that of events/SYSTEM/NAME/format. The library allows only one thread at a time. */
struct format_file format_file_parse(const char *text, enum format_origin origin);
void format_file_release(struct format_file *file);
/* Visits nothing if the print format is beyond the library. */
void format_file_symbols(const struct format_file *file, symbol_visitor *visit, void *context);
