/* sched_fields.h: the fields of the scheduler's events, as the kernel prints them and as the tools do. */
#pragma once

#include "agent/trace/decode.h"

/*
 * Fills in all of `event` but its time, `pid` and `cpu`, for a type of which record_is_of_switches holds.
 * Gives DECODED_DAMAGE if a field is missing or may be cut short.
 */
enum decoded text_read_sched_fields(struct keymap *task_names, enum record_type type, const char *fields,
				    struct event *event);
