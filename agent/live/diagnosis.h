/* diagnosis.h: tries all that the agent needs of this host, and says how to mend what does not work. */
#pragma once

#include "agent/live/monitor.h"
#include "common/base/arena.h"

enum verdict { VERDICT_OK, VERDICT_WARNING, VERDICT_FAILED };

struct finding {
	const char *subject;
	enum verdict verdict;
	const char *detail; /* with the remedy, unless all is well */
};

/* It starts zeroed. */
struct diagnosis {
	VECTOR(struct finding) findings;
	struct arena arena;
};

void diagnosis_add(struct diagnosis *diagnosis, const char *subject, enum verdict verdict, const char *format,
		   ...) PRINTF(4);
/* Measures for half a second on the way. */
void diagnosis_examine_host(struct diagnosis *diagnosis, enum engine_choice choice);
void diagnosis_release(struct diagnosis *diagnosis);
