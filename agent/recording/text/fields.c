/* fields.c: the fields of a KVM event, as kernels and tools print them. */
#include "agent/recording/text/fields.h"

#include <stdlib.h>
#include <zlib.h>

#include "agent/recording/text/scan.h"
#include "common/model/reason_names.h"

/* Far more than any kernel has, with all combinations of flags. */
#define MAX_SPELLINGS 4096
#define MAX_SPELLING_BYTES 96
/* The code of a name that is not known is a checksum of the name, with this bit. No vendor's code has it. */
#define CODE_OF_A_NAME (1u << 30)

void text_reasons_release(struct text_reasons *reasons)
{
	keymap_release(&reasons->spellings);
	free(reasons->reasons.items);
}

/* `key` is like "port=". A negative value wraps. */
static bool raw_field(const char *fields, const char *key, unsigned base, uint64_t *value)
{
	const char *at = strstr(fields, key);
	bool is_negative;

	while (at && at > fields && at[-1] != ' ')
		at = strstr(at + 1, key);
	if (!at)
		return false;
	at += strlen(key);
	is_negative = scan_text(&at, "-");
	if (!scan_number(&at, base, value))
		return false;
	*value = is_negative ? -*value : *value;
	return true;
}

/* Intel's three reasons for a failed entry, which older kernels print as a number. AMD has no such codes. */
static bool is_failed_vmx_entry(uint64_t code)
{
	return code == 0x80000021 || code == 0x80000022 || code == 0x80000029;
}

/* `is_whole` says that the next field follows, without which a name that is not known may be cut short. */
static bool identify_reason(struct text_reasons *reasons, const char *name, bool is_whole,
			    struct reason *reason)
{
	const char *at = name;
	uint32_t flags;

	*reason = (struct reason){ .isa = TEXT_ISA_OF_OTHERS };
	if (reason_parse_x86_name(name, reason))
		return true;
	if (!is_whole || strpbrk(name, "=:[]/?"))
		return false;
	/* The kernel prints "0x4b" for a reason that has no name, and the plugin "UNKNOWN (75)". */
	if (scan_text(&at, "UNKNOWN (") && scan_number(&at, 10, &reason->code) && !strcmp(at, ")")) {
		reason->isa = is_failed_vmx_entry(reason->code) ? ISA_VMX : TEXT_ISA_OF_OTHERS;
		return true;
	}
	at = name;
	if (scan_number(&at, 10, &reason->code) && reason_parse_vmx_flags(at, &flags)) {
		reason->code |= flags;
		reason->isa = flags || is_failed_vmx_entry(reason->code) ? ISA_VMX : TEXT_ISA_OF_OTHERS;
		return true;
	}
	name = *name ? name : "UNKNOWN";
	reason->isa = ISA_NONE;
	reason->code = CODE_OF_A_NAME | crc32_z(0, (const uint8_t *)name, strlen(name)) % CODE_OF_A_NAME;
	trace_formats_add_name(reasons->formats, EVENT_VMEXIT, ISA_NONE, reason->code, name);
	return true;
}

/* The field that follows a reason, or NULL. People drop those that they do not need, so any may come next. */
static const char *find_field_after_reason(const char *at)
{
	const char *next = strstr(at, " rip") ?: strstr(at, " info");

	next = next ?: strstr(at, " intr_info");
	return next ?: strstr(at, " error_code");
}

static bool read_reason(struct text_reasons *reasons, const char *at, struct event *event)
{
	const char *next = find_field_after_reason(at);
	const char *end = next ?: at + strlen(at);
	uint32_t index = keymap_find(&reasons->spellings, at, end - at);
	struct reason reason;

	if (index != KEYMAP_NONE && next) {
		reason = reasons->reasons.items[index];
	} else {
		char name[MAX_SPELLING_BYTES], *out = name;

		if (end - at >= MAX_SPELLING_BYTES || reasons->reasons.count == MAX_SPELLINGS)
			return false;
		for (const char *in = scan_spaces(at); in < end; in++) {
			if (*in != ' ' || (in + 1 < end && in[1] != ' '))
				*out++ = *in;
		}
		*out = '\0';
		if (!identify_reason(reasons, name, next, &reason))
			return false;
		if (index == KEYMAP_NONE) {
			keymap_add(&reasons->spellings, at, end - at);
			*VECTOR_PUSH(&reasons->reasons) = reason;
		}
	}
	event->isa = reason.isa;
	event->code = (uint32_t)reason.code;
	return true;
}

/* "TRAP: HSR_EC: 0x0024 (DABT_LOW), PC: ...". Linux 4.8 to 4.19 prints "0x2" for "TRAP". */
static enum decoded read_arm64_exit(const char *fields, const char *label, struct event *event)
{
	const char *kind = memrchr(fields, '>', label - fields), *at = label + strlen("HSR_EC:");
	uint64_t exception, trap_class;

	/* The plugin first complains of x86's fields, in angle brackets. */
	kind = kind ? kind + 1 : fields;
	if (scan_text(&kind, "TRAP:"))
		exception = CODE_ARM64_TRAP;
	else if (scan_text(&kind, "IRQ:"))
		exception = CODE_ARM64_IRQ;
	else if (scan_text(&kind, "SERROR:"))
		exception = CODE_ARM64_SERROR;
	else if (scan_text(&kind, "HYP_GONE:"))
		exception = CODE_ARM64_HYP_GONE;
	else if (!scan_number(&kind, 10, &exception))
		return DECODED_FOREIGN;
	if (strlen(scan_spaces(at)) < strlen("0x0024") || !scan_number(&at, 16, &trap_class))
		return DECODED_DAMAGE;
	event->isa = ISA_ARM64;
	event->code = code_of_arm64_exit(exception, trap_class);
	return DECODED_EVENT;
}

static enum decoded read_exit(struct text_reasons *reasons, const char *fields, struct event *event)
{
	const char *at = fields, *label;
	uint64_t vcpu, reason, kind;

	event->type = TRACE_EXIT;
	if (scan_text(&at, "vcpu ") && scan_number(&at, 10, &vcpu))
		event->vcpu = decode_vcpu(vcpu);
	if (scan_text(&at, "reason") && *at == ' ')
		return read_reason(reasons, at, event) ? DECODED_EVENT : DECODED_DAMAGE;
	if ((label = strstr(fields, "HSR_EC:")))
		return read_arm64_exit(fields, label, event);
	if (raw_field(fields, "exit_reason=", 10, &reason) && raw_field(fields, "isa=", 10, &kind)) {
		event->vcpu = raw_field(fields, "vcpu_id=", 10, &vcpu) ? decode_vcpu(vcpu) : VCPU_NONE;
		return decode_x86_exit(kind, reason, event);
	}
	event->isa = ISA_ARM64;
	if (raw_field(fields, "ret=", 10, &kind) && raw_field(fields, "esr_ec=", 10, &reason))
		event->code = code_of_arm64_exit(kind, reason);
	else if (raw_field(fields, "idx=", 10, &kind) && raw_field(fields, "exit_reason=", 10, &reason))
		event->code = decode_old_arm64_exit(kind, reason);
	else
		return strcasestr(fields, "scause") || strstr(fields, "PC:") ? DECODED_FOREIGN
									     : DECODED_DAMAGE;
	return DECODED_EVENT;
}

static enum decoded read_entry(const char *at, struct event *event)
{
	uint64_t vcpu;

	event->type = TRACE_ENTRY;
	if ((scan_text(&at, "vcpu ") && scan_number(&at, 10, &vcpu)) || raw_field(at, "vcpu_id=", 10, &vcpu))
		event->vcpu = decode_vcpu(vcpu);
	return DECODED_EVENT;
}

/* "pio_write at 0x70 size 1 ..." */
static bool read_pio(const char *at, struct event *event)
{
	uint64_t port, is_write = scan_text(&at, "pio_write");

	if (is_write || scan_text(&at, "pio_read")) {
		if (!scan_text(&at, "at") || !scan_number(&at, 16, &port) || !scan_text(&at, "s"))
			return false;
	} else if (!raw_field(at, "rw=", 10, &is_write) || !raw_field(at, "port=", 10, &port) ||
		   !strstr(at, "size=")) {
		return false;
	}
	event->type = TRACE_IOPORT;
	event->code = CODE_ACCESS((uint32_t)port, is_write);
	return true;
}

/* "msr_write 6e0 = 0x1234". Raw, the number is hexadecimal without "0x" if the data is hexadecimal. */
static bool read_msr(const char *at, struct event *event)
{
	uint64_t number, is_write = scan_text(&at, "msr_write");

	if (is_write || scan_text(&at, "msr_read")) {
		if (!scan_number(&at, 16, &number) || !scan_text(&at, "="))
			return false;
	} else if (!raw_field(at, "write=", 10, &is_write) || !strstr(at, "data=") ||
		   !raw_field(at, "ecx=", strstr(at, "data=0x") ? 16 : 10, &number)) {
		return false;
	}
	event->type = TRACE_MSR;
	event->code = CODE_ACCESS((uint32_t)number, is_write);
	return true;
}

/* "mmio write len 4 gpa 0xfee000f0 val 0x1ff" */
static bool read_mmio(const char *at, struct event *event)
{
	uint64_t address, type;

	if (scan_text(&at, "mmio")) {
		type = scan_text(&at, "write") ? PAIRING_MMIO_TYPE_WRITE : 0;
		at = strstr(at, " gpa ");
		if (!at || !scan_text(&at, "gpa") || !scan_number(&at, 16, &address) || !scan_text(&at, "v"))
			return false;
	} else if (!raw_field(at, "type=", 10, &type) || !raw_field(at, "gpa=", 10, &address) ||
		   !strstr(at, "val=")) {
		return false;
	}
	event->type = TRACE_MMIO;
	event->code = pairing_mmio_code(address, type == PAIRING_MMIO_TYPE_WRITE);
	return true;
}

/* "fast mmio at gpa 0xfe003000" */
static bool read_fast_mmio(const char *fields, struct event *event)
{
	const char *at = strstr(fields, "gpa");
	uint64_t address;

	if (!at || !(scan_text(&at, "gpa=") || scan_text(&at, "gpa")) || !scan_number(&at, 10, &address))
		return false;
	event->type = TRACE_MMIO;
	event->code = pairing_mmio_code(address, true);
	return true;
}

/*
 * "reason KVM_EXIT_IO (2)"; or, with an errno in the brackets, "reason restart (4)" and "reason error (14)"
 */
static bool read_userspace_exit(const char *at, struct event *event)
{
	uint64_t reason, result = 0;

	if (scan_text(&at, "reason ")) {
		bool has_failed = scan_text(&at, "restart") || scan_text(&at, "error");

		at = strchr(at, '(');
		if (!at || !scan_text(&at, "(") || !scan_number(&at, 10, &reason) || *at != ')')
			return false;
		result = has_failed ? -reason : 0;
	} else if (!raw_field(at, "reason=", 10, &reason) || !raw_field(at, "errno=", 10, &result)) {
		return false;
	}
	event->type = TRACE_USERSPACE_EXIT;
	event->code = pairing_userspace_code(reason, (int32_t)result);
	return true;
}

static enum decoded read_fpu(const char *at, struct event *event)
{
	uint64_t is_load;

	event->type = TRACE_FPU_LOAD;
	if (raw_field(at, "load=", 10, &is_load))
		return is_load ? DECODED_EVENT : DECODED_NOTHING;
	if (scan_text(&at, "load"))
		return DECODED_EVENT;
	return scan_text(&at, "unload") ? DECODED_NOTHING : DECODED_DAMAGE;
}

enum decoded text_read_fields(struct text_reasons *reasons, enum record_type type, const char *fields,
			      struct event *event)
{
	static bool (*const read[RECORD_TYPE_COUNT])(const char *, struct event *) = {
		[RECORD_PIO] = read_pio,
		[RECORD_MSR] = read_msr,
		[RECORD_MMIO] = read_mmio,
		[RECORD_FAST_MMIO] = read_fast_mmio,
		[RECORD_USERSPACE_EXIT] = read_userspace_exit,
	};

	event->vcpu = VCPU_NONE;
	switch (type) {
	case RECORD_EXIT_X86:
		return read_exit(reasons, fields, event);
	case RECORD_ENTRY:
		return read_entry(fields, event);
	case RECORD_FPU:
		return read_fpu(fields, event);
	case RECORD_PROCESS_EXIT:
		event->type = TRACE_THREAD_END;
		return DECODED_EVENT;
	default:
		return read[type] && read[type](fields, event) ? DECODED_EVENT : DECODED_DAMAGE;
	}
}
