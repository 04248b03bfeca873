/* diagnosis.h: tries all that the agent needs of this host, and says how to mend what does not work. */
#pragma once

#include "agent/live/monitor.h"
#include "common/base/arena.h"

enum diagnosis_status { DIAGNOSIS_OK, DIAGNOSIS_WARNING, DIAGNOSIS_FAILED };

struct diagnosis_item {
	const char *subject;
	enum diagnosis_status status;
	const char *detail; /* with the remedy, unless all is well */
};

/* It starts zeroed. */
struct diagnosis {
	VECTOR(struct diagnosis_item) findings;
	struct arena arena;
};

void diagnosis_add(struct diagnosis *diagnosis, const char *subject, enum diagnosis_status status,
		   const char *format, ...) PRINTF(4);
/* Measures for half a second on the way. */
void diagnosis_examine_host(struct diagnosis *diagnosis, const struct monitor_choice *choice);
void diagnosis_release(struct diagnosis *diagnosis);
