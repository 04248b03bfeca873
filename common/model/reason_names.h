/*
 * reason_names.h: the names of exit reasons, as Linux spells them. They serve where no format file gives
 * them: in the text of a trace, and for an agent to which tracefs is closed.
 *
 * The name of a VMX reason with flags is that of its basic reason, and a word for each flag:
 * "INVALID_STATE FAILED_VMENTRY".
 */
#pragma once

#include "common/model/reason.h"

/* `kernels_name` is the traced kernel's for the basic code; or NULL, for the built-in one or a number. */
const char *reason_name(const struct reason *reason, const char *kernels_name, struct arena *arena);
/* How much of its name is left without the flags. */
size_t reason_basic_name_length(const struct reason *reason);
struct reason reason_without_flags(const struct reason *reason, struct arena *arena);

/*
 * Sets the isa and code from a name that any kernel, or trace-cmd's plugin, prints. False if there is none.
 */
bool reason_parse_x86_name(const char *name, struct reason *reason);
/* What follows a basic name, as in " FAILED_VMENTRY 0x4000000". It may be empty. */
bool reason_parse_vmx_flags(const char *words, uint32_t *flags);
