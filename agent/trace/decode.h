/* decode.h: turns a raw trace record into an event. It is inline, as it runs for every record. */
#pragma once

#include "agent/core/event.h"
#include "agent/core/parts.h"
#include "agent/trace/bytes.h"
#include "common/base/keymap.h"
#include "common/model/summary_check.h"

enum record_type {
	RECORD_UNKNOWN,
	RECORD_EXIT_X86,
	RECORD_EXIT_ARM64,
	RECORD_EXIT_OLD_ARM64,
	RECORD_ENTRY,
	RECORD_PIO,
	RECORD_MMIO,
	RECORD_FAST_MMIO,
	RECORD_MSR,
	RECORD_USERSPACE_EXIT,
	RECORD_FPU,
	RECORD_PROCESS_EXIT,
	RECORD_SWITCH,
	RECORD_WAKING,
	RECORD_WAKEUP,
	RECORD_HALT_END,
	RECORD_TYPE_COUNT
};

/* Whether it tells why a thread was off its CPU. Exits can be paired without those. */
static inline bool record_is_of_switches(enum record_type type)
{
	return type >= RECORD_SWITCH;
}

/* Every record starts with its format's id, in 16 bits, and has the thread's id here. */
#define RECORD_TID_OFFSET 4
#define RECORD_COMMON_BYTES 8
#define RECORD_MAX_FIELDS 3

struct record_layout {
	/* Of the fields that formats.c lists; 0 for one that is absent. */
	uint16_t offsets[RECORD_MAX_FIELDS];
	uint16_t least_bytes;
};

struct trace_layout {
	bool swap, big_endian;
	bool filters_trips;		    /* see trip_filter.h */
	struct keymap *task_names;	    /* gains the names in switches; or NULL */
	unsigned commit_bytes, data_offset; /* of a page */
	struct record_layout records[RECORD_TYPE_COUNT];
	uint8_t type_by_id[UINT16_MAX + 1];
};

enum decoded {
	DECODED_EVENT,
	DECODED_NOTHING, /* one of ours that pairing has no use for */
	DECODED_FOREIGN,
	DECODED_DAMAGE, /* shorter than its format says, or with a value that no kernel writes */
};

static inline int32_t decode_vcpu(uint32_t vcpu)
{
	return vcpu <= SUMMARY_MAX_VCPU ? (int32_t)vcpu : VCPU_NONE;
}

/* Back ends outside Linux's own tree, such as PVM, count on from SVM. Their reasons stay plain numbers. */
#define DECODE_MAX_X86_ISA 15

static inline enum decoded decode_x86_exit(uint32_t isa, uint32_t reason, struct event *event)
{
	event->isa = isa <= ISA_SVM ? isa : ISA_NONE;
	event->code = reason;
	return isa >= ISA_VMX && isa <= DECODE_MAX_X86_ISA ? DECODED_EVENT : DECODED_DAMAGE;
}

/* Up to Linux 4.7 a trap was exception 1, and up to 4.19 the kernel's table of names says so. */
static inline uint32_t decode_old_arm64_exit(uint32_t exception, uint32_t trap_class)
{
	return code_of_arm64_exit(exception == 1 ? CODE_ARM64_TRAP : exception, trap_class);
}

#define TASK_NAME_BYTES 16
/* Once so many distinct names are known, tasks with a further name get none. */
#define MAX_TASK_NAMES 65536

static inline uint32_t decode_task_name(struct keymap *names, const char *name, size_t max_bytes)
{
	size_t length = strnlen(name, max_bytes);

	if (!names)
		return KEYMAP_NONE;
	return keymap_count(names) < MAX_TASK_NAMES ? keymap_add(names, name, length)
						    : keymap_find(names, name, length);
}

/* From `prev_state`. Its low bits have kept their meaning in all kernels; higher ones mark a preemption. */
static inline unsigned decode_task_state(uint32_t state)
{
	return (state & 0xff ? OFF_BLOCKED : 0) | (state & 0x02 ? OFF_DEEP : 0) |
	       (state & 0x04 ? OFF_STOPPED : 0) | (state & 0x08 ? OFF_TRACED : 0) |
	       (state & 0x30 ? EVENT_THREAD_ENDED : 0);
}

/*
 * Fills in all but `time_ns`, `pid` and the `cpu` of a switch. `swap` is the layout's; a constant is faster.
 */
static inline __attribute__((always_inline)) enum decoded trace_decode(const struct trace_layout *layout,
								       bool swap, const uint8_t *record,
								       size_t size_bytes, struct event *event)
{
	enum record_type type;
	const uint16_t *at;

#define FIELD(index) load32(record + at[index], swap)
	if (size_bytes < RECORD_COMMON_BYTES)
		return DECODED_DAMAGE;
	type = layout->type_by_id[load16(record, swap)];
	at = layout->records[type].offsets;
	if (size_bytes < layout->records[type].least_bytes)
		return DECODED_DAMAGE;
	event->tid = load32(record + RECORD_TID_OFFSET, swap);
	event->vcpu = VCPU_NONE;
	switch (type) {
	case RECORD_EXIT_X86:
		event->type = TRACE_EXIT;
		event->vcpu = at[2] ? decode_vcpu(FIELD(2)) : VCPU_NONE;
		return decode_x86_exit(FIELD(1), FIELD(0), event);
	case RECORD_EXIT_ARM64:
	case RECORD_EXIT_OLD_ARM64:
		event->type = TRACE_EXIT;
		event->isa = ISA_ARM64;
		event->code = type == RECORD_EXIT_ARM64 ? code_of_arm64_exit(FIELD(0), FIELD(1))
							: decode_old_arm64_exit(FIELD(0), FIELD(1));
		return DECODED_EVENT;
	case RECORD_ENTRY:
		event->type = TRACE_ENTRY;
		event->vcpu = at[0] ? decode_vcpu(FIELD(0)) : VCPU_NONE;
		return DECODED_EVENT;
	case RECORD_PIO:
	case RECORD_MSR:
		event->type = type == RECORD_PIO ? TRACE_IOPORT : TRACE_MSR;
		event->code = CODE_ACCESS(FIELD(0), FIELD(1));
		return DECODED_EVENT;
	case RECORD_MMIO:
	case RECORD_FAST_MMIO:
		event->type = TRACE_MMIO;
		event->code =
			pairing_mmio_code(load64(record + at[0], swap),
					  type == RECORD_FAST_MMIO || FIELD(1) == PAIRING_MMIO_TYPE_WRITE);
		return DECODED_EVENT;
	case RECORD_USERSPACE_EXIT:
		event->type = TRACE_USERSPACE_EXIT;
		event->code = pairing_userspace_code(FIELD(0), (int32_t)FIELD(1));
		return DECODED_EVENT;
	case RECORD_FPU:
		event->type = TRACE_FPU_LOAD;
		return FIELD(0) ? DECODED_EVENT : DECODED_NOTHING;
	case RECORD_PROCESS_EXIT:
		event->type = TRACE_THREAD_END;
		return DECODED_EVENT;
	case RECORD_SWITCH:
		event->type = TRACE_SWITCH;
		event->other_tid = FIELD(0);
		event->off = decode_task_state(FIELD(1));
		event->task_name =
			decode_task_name(layout->task_names, (const char *)record + at[2], TASK_NAME_BYTES);
		return DECODED_EVENT;
	case RECORD_WAKING:
	case RECORD_WAKEUP:
		event->type = type == RECORD_WAKING ? TRACE_WAKING : TRACE_WAKEUP;
		event->other_tid = FIELD(0);
		return DECODED_EVENT;
	case RECORD_HALT_END:
		event->type = TRACE_HALT_END;
		return record[at[0]] ? DECODED_EVENT : DECODED_NOTHING;
	default:
		return DECODED_FOREIGN;
	}
#undef FIELD
}
