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
	/* Set by a source that saw more than the code, such as the MSR. One code can have several. */
	enum reason_class stated_class;
};

extern const char *const event_names[EVENT_KIND_COUNT];
extern const char *const isa_names[ISA_COUNT];	   /* "" for ISA_NONE */
extern const char *const class_names[CLASS_COUNT]; /* "" for CLASS_UNSTATED */

/* The identity as one number, for a code up to CODE_OTHER and reasons of one kind of event. */
static inline uint64_t reason_key(const struct reason *reason)
{
	return (uint64_t)reason->isa << 62 | reason->code;
}

/* The stated class, or else the one that follows from the code. */
enum reason_class reason_class(const struct reason *reason);
/* Whether it is an exit whose class depends on a port, address or MSR that its source did not see. */
bool reason_class_is_fallback(const struct reason *reason);
/*
 * For latency: whether the guest chose to give up the time, or was stopped, so that the sample's length says
 * nothing about the host. That is so for spinning too, since KVM lends out the CPU meanwhile.
 */
bool reason_is_idle(const struct reason *reason);
/* For overhead: whether the guest had work meanwhile. That is so for all that is not idle, and spinning. */
bool reason_is_work(const struct reason *reason);
/* What a well-known port, address or MSR is; or NULL. */
const char *reason_description(const struct reason *reason);

#define STOPPED_NAME "STOPPED"
#define OTHER_NAME "other"
#define WAKEUP_NAME "WAKEUP"

/* The name that needs no table: "0xcf8:POUT" or "other" for an access, and else the number. */
const char *reason_plain_name(enum event_kind event, uint64_t code, struct arena *arena);
/* The code of an access, from its name. False if it is not such a name. */
bool reason_parse_access(enum event_kind event, const char *name, uint64_t *code);
/* The name of a WAIT_DEVICE, such as "ioport 0x608:PIN". An MSR and an address can have one number. */
const char *reason_device_name(enum event_kind event, uint64_t code, struct arena *arena);
/* The access that such a name stands for; its own name points into `name`. False if it is no such name. */
bool reason_parse_device(const char *name, struct reason *access);
/* Of two names for one reason, the one to show: a word before a number, and then the first in order. */
const char *reason_better_name(const char *a, const char *b);
