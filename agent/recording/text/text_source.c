/* text_source.c: the reader of files that are neither a trace.dat nor a perf.data. */
#include "agent/recording/reader.h"

int trace_text_open(struct source **out, struct recording *rec, struct error *err)
{
	return error_set(err, -EBADMSG,
			 "is not a recording; give the trace.dat of `trace-cmd record` or the perf.data of "
			 "`perf record` itself, not their text");
}
