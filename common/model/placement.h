/* placement.h: where x86 kernels fire kvm_exit and kvm_entry, which decides how much of an exit is timed. */
#pragma once

#include "common/model/reason.h"

/* A sentence on how two kernel releases differ in that; NULL if they do not. */
const char *placement_difference(const char *a, const char *b, enum isa isa, struct arena *arena);
