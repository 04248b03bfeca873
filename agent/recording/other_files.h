/* other_files.h: knows the files that are given in place of a recording, and says what to give instead. */
#pragma once

#include "agent/recording/reader.h"

/*
 * For a file that is neither a trace.dat nor a perf.data, and whose start is buffered in `rec->input`.
 * Returns 0 if it may be the text of a trace.
 */
int recording_refuse_other_file(const struct recording *rec, struct error *err);
