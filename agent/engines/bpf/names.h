/*
 * names.h: reason names that need no format file. tracefs is closed to an agent that has only CAP_BPF and
 * CAP_PERFMON, and need not be mounted at all.
 */
#pragma once

#include "agent/core/window.h"

/* As the kernel spells them, for this architecture. A reason that is newer than the build has none. */
extern const struct reason_names built_in_names;
