/* reason.h: what a sample was for: its kind of event, its identity, and the class and meaning of that. */
#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"
#include "common/model/codes.h"

/* (event, isa, code) is the identity. Kernels differ on the name, and some have none. */
struct reason {
	uint64_t code;
	const char *name;
	enum event_kind event;
	enum isa isa;
};

enum reason_class {
	CLASS_IDLE,
	CLASS_IO,
	CLASS_MEMORY,
	CLASS_MSR,
	CLASS_INTERRUPT,
	CLASS_TIMER,
	CLASS_HYPERCALL,
	CLASS_INSTRUCTION,
	CLASS_OTHER,
	CLASS_COUNT
};

extern const char *const event_names[EVENT_KIND_COUNT];
extern const char *const isa_names[ISA_COUNT]; /* "" for ISA_NONE */
extern const char *const class_names[CLASS_COUNT];

/* The identity as one number, for a code up to CODE_OTHER and reasons of one kind of event. */
static inline uint64_t reason_key(const struct reason *reason)
{
	return (uint64_t)reason->isa << 62 | reason->code;
}

enum reason_class reason_class(const struct reason *reason);
/* What a well-known port, address or MSR is; or NULL. */
const char *reason_description(const struct reason *reason);

/* The name that needs no table: "0xcf8:POUT" or "other" for an access, and else the number. */
const char *reason_plain_name(enum event_kind event, uint64_t code, struct arena *arena);
/* The code of an access, from its name. False if it is not such a name. */
bool reason_parse_access(enum event_kind event, const char *name, uint64_t *code);
/* Of two names for one reason, the one to show: a word before a number, and then the first in order. */
const char *reason_better_name(const char *a, const char *b);
