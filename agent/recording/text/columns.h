/*
 * columns.h: the columns in front of an event's fields, in the layouts of all tools:
 *
 *	small:  CPU 0/KVM-501   (  498) [001] d..1.  10.000100: kvm_exit: ...	tracefs, trace-cmd
 *	CPU 0/KV-501     1d..1.    10.000100: (+4)  kvm_exit: ...		trace-cmd -l --ts-diff
 *	CPU 0/KVM-501    1d..1.  1234us+: kvm_exit: ...				the kernel's latency format
 *	CPU 0/KVM   498/501 [001]  10.000100123:  1 kvm:kvm_exit: ...		perf
 *
 * A thread's name may hold anything, and a paste may put anything in front of it. So the timestamp is
 * found first, and the other columns are read outwards from it.
 */
#pragma once

#include "common/base/util.h"

struct text_span {
	const char *at;
	size_t length;
};

struct text_stamp {
	const char *start, *end; /* the end is past the colon */
	uint64_t time_ns, step_ns;
};

/* Finds the first timestamp in `text`. */
bool text_find_stamp(const char *text, struct text_stamp *stamp);

#define TEXT_NO_CPU UINT32_MAX

struct text_origin {
	uint32_t cpu;		  /* or TEXT_NO_CPU */
	uint32_t tid, pid;	  /* 0 if not shown */
	bool may_be_pid;	  /* perf prints a lone pid just as it prints a tid */
	struct text_span leading; /* all that is in front of the ids; it ends with the thread's name */
};

/* Reads the text from `start` to `end`, which is where a timestamp starts. */
struct text_origin text_read_origin(const char *start, const char *end);
/* The "small" of "small:", which trace-cmd puts in front of an instance's lines; or an empty span. */
struct text_span text_read_instance(struct text_span leading);
/* The event's name, with its system if that is shown, from what follows a timestamp. Moves to its fields. */
struct text_span text_read_event_name(const char **at);
