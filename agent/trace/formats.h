/* formats.h: what a kernel's format files say about its KVM events: their layout, and reason names. */
#pragma once

#include "agent/core/pairer.h"
#include "agent/trace/decode.h"

struct tracepoint {
	const char *system, *name;
	unsigned kinds; /* a bit for each kind of event that it serves */
	bool is_spare;	/* it is read where it was recorded, but another serves better */
};

/* All that can be decoded. Not every kernel has all: arm64 lacks kvm_pio, kvm_msr, kvm_fpu and more. */
extern const struct tracepoint tracepoints[];
extern const size_t tracepoint_count;

/* `system` may be NULL, for any. Returns NULL if it is not among them. */
const struct tracepoint *tracepoint_find(const char *system, const char *name);
/* For kvm_exit, that of x86. */
enum record_type tracepoint_record_type(const struct tracepoint *tracepoint);

/*
 * The kinds whose tracepoints a measurement of `kinds` needs: trips tell stops, and accesses tell classes.
 * The scheduler's are those of `wakeup`, and are not added.
 */
unsigned tracepoint_kinds_for(unsigned kinds, bool with_classes);

/* Fails if only KVM on an architecture that is not supported has an event of this name. */
int trace_formats_check_event(const char *name, struct error *err);
/* Explains a kvm_exit whose fields are not known. */
int trace_formats_refuse_exit(struct error *err);

struct trace_formats;

/* For records in that byte order. */
struct trace_formats *trace_formats_new(bool big_endian);
void trace_formats_free(struct trace_formats *formats);
/*
 * Samples of `wanted_kinds` are to be made; `wakeup` among them asks for all parts. Formats that are added
 * later are decoded only if they serve `decoded_kinds`. Borrows `task_names`, which gains the names in
 * switches.
 */
void trace_formats_limit(struct trace_formats *formats, unsigned wanted_kinds, unsigned decoded_kinds,
			 struct keymap *task_names);

/* The text of one events/SYSTEM/NAME/format. Other events than `tracepoints` are only noted by name. */
int trace_formats_add(struct trace_formats *formats, const char *system, const char *text, size_t length,
		      struct error *err);
/* In place of format files: what the text of a trace shows of its kernel. */
void trace_formats_add_printed(struct trace_formats *formats, enum record_type type);
void trace_formats_add_name(struct trace_formats *formats, enum event_kind event, enum isa isa, uint32_t code,
			    const char *name);
/* The text of events/header_page. */
int trace_formats_add_page_header(struct trace_formats *formats, const char *text, size_t length,
				  struct error *err);
/*
 * New formats of the running kernel, page header included, from a mounted tracefs or an instance in it.
 * Fails with -EAGAIN if that has no kvm events, as before the module is loaded.
 */
int trace_formats_load(struct trace_formats **out, const char *tracefs_dir, struct error *err);

bool trace_formats_has(const struct trace_formats *formats, const struct tracepoint *tracepoint);
/* What the decoded events show, if all that are described are recorded. Ends of threads are left out. */
struct pairer_view trace_formats_view(const struct trace_formats *formats);
/* How many events are described, of any system. */
size_t trace_formats_event_count(const struct trace_formats *formats);
/* A bit for each of EVENTS_OF_KVM for which all the tracepoints are there. */
unsigned trace_formats_kinds(const struct trace_formats *formats);
/* ISA_ARM64, or ISA_NONE on x86, where each exit says whether it is VMX or SVM. */
enum isa trace_formats_isa(const struct trace_formats *formats);
/* They last as long as `formats`. */
const struct reason_names *trace_formats_names(const struct trace_formats *formats);
/* "sched:sched_switch", or NULL. */
const char *trace_formats_event_name(const struct trace_formats *formats, unsigned id);
/* The size of a ring-buffer page, and so of a read from trace_pipe_raw. 0 without a page header. */
size_t trace_formats_page_bytes(const struct trace_formats *formats);
/* See decode.h. */
const struct trace_layout *trace_formats_layout(const struct trace_formats *formats);
