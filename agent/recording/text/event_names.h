/* event_names.h: which of the events that a text names are wanted. */
#pragma once

#include "agent/recording/reader.h"
#include "agent/recording/text/columns.h"

/* It starts zeroed, but for `rec`. */
struct text_event_names {
	struct recording *rec;
	struct keymap spellings;
	VECTOR(enum record_type) types;
	bool have_systems; /* as in "kvm:kvm_exit", which only perf prints */
};

void text_event_names_release(struct text_event_names *names);
/*
 * Gives RECORD_UNKNOWN for an event that serves none of the recording's `kinds`, and notes its name among
 * the `other_events`. Fails for an event of an architecture that is not supported.
 */
int text_event_names_find(struct text_event_names *names, struct text_span name, enum record_type *type,
			  struct error *err);
/* Whether it is one of KVM's `tracepoints`, wanted or not. */
bool text_is_paired_event(struct text_span name);
