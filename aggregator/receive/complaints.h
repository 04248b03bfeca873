/* complaints.h: warnings about peers, kept few enough that no peer can fill the log or drown out another. */
#pragma once

#include "common/base/util.h"

/* It starts zeroed. */
struct complaints {
	/* When each subject was last logged, by its hash. */
	struct {
		uint64_t hash, logged_ns;
	} recent[1024];
	uint64_t minute_ns, lines_in_minute, unsaid;
};

/* Logs at most one line in ten minutes about `subject` with this format, and 60 a minute in all. */
void complain(struct complaints *complaints, const char *subject, const char *format, ...) PRINTF(3);
