/* lasting_faults.h: for work that is repeated in rounds, logs a fault only in its first round. */
#pragma once

#include "common/base/keymap.h"

/* It starts zeroed. */
struct lasting_faults {
	struct keymap of_this_round, of_last_round;
};

void lasting_faults_note(struct lasting_faults *faults, const char *format, ...) PRINTF(2);
/* Returns how many the round had. */
size_t lasting_faults_end_round(struct lasting_faults *faults);
void lasting_faults_release(struct lasting_faults *faults);
