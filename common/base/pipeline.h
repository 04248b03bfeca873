/*
 * pipeline.h: takes items through three steps, with or without the help of a second thread. The outcome does
 * not depend on that help, since items are fetched and consumed in one order.
 */
#pragma once

#include "common/base/util.h"

/* The caller has room for this many items, and each step is told in which of them its item lies. */
#define PIPELINE_SLOTS 4

struct pipeline_steps {
	/* For one item at a time, on either thread. Returns false if this item is the last. */
	bool (*fetch)(void *context, unsigned slot);
	/* On either thread, so it may run for two items at once, and while the other steps run. */
	void (*prepare)(void *context, unsigned slot);
	/* On the caller's thread. Returns false to leave the remaining items unconsumed. */
	bool (*consume)(void *context, unsigned slot);
};

/* Whether there is a CPU for a second thread. */
bool pipeline_can_have_help(void);
/* No step runs any more once it has returned. */
void pipeline_run(const struct pipeline_steps *steps, void *context, bool wants_help);
