/*
 * fields.h: the fields of a KVM event, as kernels since 3.0 print them, as the kvm plugin of trace-cmd and
 * perf does, and raw, as in "exit_reason=48 isa=1".
 */
#pragma once

#include "agent/trace/decode.h"
#include "agent/trace/formats.h"
#include "common/base/keymap.h"

/* As the `isa` of an exit: its reason was printed as a number, and only other exits can tell the vendor. */
#define TEXT_ISA_OF_OTHERS ISA_COUNT

/* The spellings of x86 reasons that were met. It starts zeroed, but for `formats`. */
struct text_reasons {
	struct trace_formats *formats; /* is given the names that kvmstat does not know */
	struct keymap spellings;
	VECTOR(struct reason) reasons;
};

void text_reasons_release(struct text_reasons *reasons);

/*
 * Fills in the type, code, isa and vcpu of `event`. `type` is RECORD_EXIT_X86 for any kvm_exit. Gives
 * DECODED_DAMAGE if a field is missing or may be cut short, and DECODED_FOREIGN for an exit of another
 * architecture. Words that follow the fields are ignored.
 */
enum decoded text_read_fields(struct text_reasons *reasons, enum record_type type, const char *fields,
			      struct event *event);
