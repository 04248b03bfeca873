/* prose.h: tells what a line without a timestamp is, when it comes right after an event. */
#pragma once

#include "common/base/util.h"

/* An ellipsis, "[snip]" or the like starts the line. Lines are given without their marks of quoting. */
bool text_starts_with_cut(const char *line);
/* The first frame of a call chain: "=> vcpu_run", or from perf "ffffffffc0a1 vcpu_run+0x12 ([kvm])". */
bool text_starts_call_chain(const char *line);
/*
 * Whether the line can be the rest of a wrapped event. Anything else is taken for a remark, behind which
 * events may have been left out. `is_of_kvm` says that the event is one of those whose words are known.
 */
bool text_continues_event(const char *line, bool is_of_kvm);
