/* formats.c: what a kernel's format files say about its KVM events: their layout, and reason names. */
#include "agent/trace/formats.h"

#include <event-parse.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/trace/format_file.h"
#include "common/base/keymap.h"

#define MAX_PAGE_BYTES (8 << 20)
#define MAX_FIELD_OFFSET 4096

#define KIND(name) (1u << EVENT_##name)
#define EXIT_KINDS (KIND(VMEXIT) | ACCESS_KINDS)
/* As the size of a field: a C long, of which the lower half is read. */
#define LONG_BYTES (-1)

const struct tracepoint tracepoints[] = {
	{ "kvm", "kvm_exit", EXIT_KINDS },
	{ "kvm", "kvm_entry", EXIT_KINDS | KIND(USERSPACE) },
	{ "kvm", "kvm_pio", KIND(IOPORT) },
	{ "kvm", "kvm_mmio", KIND(MMIO) },
	{ "kvm", "kvm_fast_mmio", KIND(MMIO) },
	{ "kvm", "kvm_msr", KIND(MSR) },
	{ "kvm", "kvm_userspace_exit", KIND(USERSPACE) },
	{ "kvm", "kvm_fpu", KIND(USERSPACE) },
	{ "sched", "sched_process_exit", EXIT_KINDS | KIND(USERSPACE) },
	{ "sched", "sched_switch", KIND(WAKEUP) },
	{ "sched", "sched_waking", KIND(WAKEUP) },
	{ "sched", "sched_wakeup", KIND(WAKEUP), .is_spare = true },
	{ "kvm", "kvm_vcpu_wakeup", KIND(WAKEUP) },
};
const size_t tracepoint_count = ARRAY_SIZE(tracepoints);

/* The fields that trace_decode reads, in its order. The first recipe that fits an event is taken. */
static const struct recipe {
	const char *event;
	struct {
		const char *name;
		int size_bytes;
		bool optional;
	} fields[RECORD_MAX_FIELDS];
} recipes[RECORD_TYPE_COUNT] = {
	[RECORD_UNKNOWN] = { "" },
	[RECORD_EXIT_X86] = { "kvm_exit", { { "exit_reason", 4 }, { "isa", 4 }, { "vcpu_id", 4, true } } },
	[RECORD_EXIT_ARM64] = { "kvm_exit", { { "ret", 4 }, { "esr_ec", 4 } } },
	/* Linux 4.4 to 4.19. 32-bit Arm has these fields too, with other numbers and a shorter address. */
	[RECORD_EXIT_OLD_ARM64] = { "kvm_exit", { { "idx", 4 }, { "exit_reason", 4 }, { "vcpu_pc", 8 } } },
	[RECORD_ENTRY] = { "kvm_entry", { { "vcpu_id", 4, true } } },
	[RECORD_PIO] = { "kvm_pio", { { "port", 4 }, { "rw", 4 } } },
	[RECORD_MMIO] = { "kvm_mmio", { { "gpa", 8 }, { "type", 4 } } },
	[RECORD_FAST_MMIO] = { "kvm_fast_mmio", { { "gpa", 8 } } },
	[RECORD_MSR] = { "kvm_msr", { { "ecx", 4 }, { "write", 4 } } },
	[RECORD_USERSPACE_EXIT] = { "kvm_userspace_exit", { { "reason", 4 }, { "errno", 4 } } },
	[RECORD_FPU] = { "kvm_fpu", { { "load", 4 } } },
	[RECORD_PROCESS_EXIT] = { "sched_process_exit" },
	[RECORD_SWITCH] = { "sched_switch",
			    { { "next_pid", 4 },
			      { "prev_state", LONG_BYTES },
			      { "prev_comm", TASK_NAME_BYTES } } },
	[RECORD_WAKING] = { "sched_waking", { { "pid", 4 } } },
	[RECORD_WAKEUP] = { "sched_wakeup", { { "pid", 4 } } },
	[RECORD_HALT_END] = { "kvm_vcpu_wakeup", { { "waited", 1 } } },
};

const struct tracepoint *tracepoint_find(const char *system, const char *name)
{
	for (const struct tracepoint *point = tracepoints; point < tracepoints + tracepoint_count; point++) {
		if (!strcmp(name, point->name) && (!system || !strcmp(system, point->system)))
			return point;
	}
	return NULL;
}

enum record_type tracepoint_record_type(const struct tracepoint *tracepoint)
{
	enum record_type type = RECORD_UNKNOWN;

	while (strcmp(recipes[type].event, tracepoint->name))
		type++;
	return type;
}

int trace_formats_check_event(const char *name, struct error *err)
{
	static const struct {
		const char *prefix, *architecture;
	} others[] = { { "kvm_s390_", "s390" },
		       { "kvm_ppc_", "POWER" },
		       { "kvm_guest_enter", "POWER" },
		       { "kvm_guest_exit", "POWER" },
		       { "kvm_reenter", "LoongArch or MIPS" } };

	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		if (!strncmp(name, others[i].prefix, strlen(others[i].prefix)))
			return error_set(err, -ENOTSUP,
					 "its KVM events are those of %s, and this architecture is not "
					 "supported; kvmstat knows x86 and arm64",
					 others[i].architecture);
	}
	return 0;
}

int trace_formats_refuse_exit(struct error *err)
{
	return error_set(
		err, -ENOTSUP,
		"kvm_exit has other fields than on x86 and arm64: this architecture is not supported, "
		"or this kernel is too old (before Linux 3.0 on x86, or 4.4 on arm64)");
}

/* Names by number. */
struct name_table {
	struct keymap numbers;
	VECTOR(const char *) names;
};

struct trace_formats {
	struct reason_names names;
	struct name_table reasons, events;
	struct arena arena;
	size_t page_bytes;
	unsigned wanted_kinds, skipped_kinds;
	struct trace_layout layout;
};

static void name_table_add(struct name_table *table, uint64_t number, const char *name)
{
	if (keymap_add(&table->numbers, &number, sizeof(number)) == table->names.count)
		*VECTOR_PUSH(&table->names) = name;
}

static const char *name_table_find(const struct name_table *table, uint64_t number)
{
	uint32_t index = keymap_find(&table->numbers, &number, sizeof(number));

	return index == KEYMAP_NONE ? NULL : table->names.items[index];
}

static void name_table_release(struct name_table *table)
{
	keymap_release(&table->numbers);
	free(table->names.items);
}

static uint64_t reason_number(enum event_kind event, enum isa isa, uint32_t code)
{
	return (uint64_t)event << 40 | (uint64_t)isa << 32 | code;
}

static const char *lookup_reason(const struct reason_names *names, enum event_kind event, enum isa isa,
				 uint64_t code)
{
	const struct trace_formats *formats = CONTAINER_OF(names, struct trace_formats, names);

	return code >> 32 ? NULL : name_table_find(&formats->reasons, reason_number(event, isa, code));
}

struct trace_formats *trace_formats_new(bool big_endian)
{
	struct trace_formats *formats = xcalloc(1, sizeof(*formats));

	formats->names.lookup = lookup_reason;
	formats->layout.big_endian = big_endian;
	formats->layout.swap = big_endian != HOST_IS_BIG_ENDIAN;
	return formats;
}

void trace_formats_free(struct trace_formats *formats)
{
	if (!formats)
		return;
	name_table_release(&formats->reasons);
	name_table_release(&formats->events);
	arena_release(&formats->arena);
	free(formats);
}

unsigned tracepoint_kinds_for(unsigned kinds, bool with_classes)
{
	if (kinds & KIND(WAKEUP))
		kinds |= KIND(VMEXIT);
	if (kinds & EXIT_KINDS)
		kinds |= KIND(USERSPACE);
	return kinds & KIND(VMEXIT) && with_classes ? kinds | EXIT_KINDS : kinds;
}

static void decide_on_trips(struct trace_formats *formats)
{
	unsigned needing_all = KIND(USERSPACE) | (trace_formats_view(formats).task_names ? KIND(WAKEUP) : 0);

	formats->layout.filters_trips = formats->wanted_kinds && !(formats->wanted_kinds & needing_all);
}

void trace_formats_limit(struct trace_formats *formats, unsigned wanted_kinds, unsigned decoded_kinds,
			 struct keymap *task_names)
{
	formats->wanted_kinds = wanted_kinds;
	formats->skipped_kinds = ~decoded_kinds;
	formats->layout.task_names = task_names;
	decide_on_trips(formats);
}

void trace_formats_add_printed(struct trace_formats *formats, enum record_type type)
{
	formats->layout.records[type].least_bytes = RECORD_COMMON_BYTES;
	decide_on_trips(formats);
}

void trace_formats_add_name(struct trace_formats *formats, enum event_kind event, enum isa isa, uint32_t code,
			    const char *name)
{
	name_table_add(&formats->reasons, reason_number(event, isa, code),
		       arena_strdup(&formats->arena, name));
}

struct symbol_context {
	struct trace_formats *formats;
	enum record_type type;
};

static void add_symbol(void *pointer, unsigned table, uint32_t number, const char *name)
{
	const struct symbol_context *context = pointer;
	struct trace_formats *formats = context->formats;
	enum record_type type = context->type;

	if (type == RECORD_USERSPACE_EXIT)
		trace_formats_add_name(formats, EVENT_USERSPACE, ISA_NONE, number, name);
	else if (type == RECORD_EXIT_X86 && table < 2)
		trace_formats_add_name(formats, EVENT_VMEXIT, table ? ISA_SVM : ISA_VMX, number, name);
	else if (type == RECORD_EXIT_ARM64 && table == 0 && number != CODE_ARM64_TRAP)
		trace_formats_add_name(formats, EVENT_VMEXIT, ISA_ARM64, code_of_arm64_exit(number, 0), name);
	else if ((type == RECORD_EXIT_ARM64 || type == RECORD_EXIT_OLD_ARM64) && table == 1)
		trace_formats_add_name(formats, EVENT_VMEXIT, ISA_ARM64, CODE_ARM64(CODE_ARM64_TRAP, number),
				       name);
}

static bool recipe_fits(const struct recipe *recipe, struct tep_event *event, bool big_endian,
			struct record_layout *layout)
{
	const struct tep_format_field *tid = tep_find_common_field(event, "common_pid");

	*layout = (struct record_layout){ .least_bytes = RECORD_COMMON_BYTES };
	for (size_t i = 0; i < RECORD_MAX_FIELDS && recipe->fields[i].name; i++) {
		const struct tep_format_field *field = tep_find_field(event, recipe->fields[i].name);
		bool is_long = field && recipe->fields[i].size_bytes == LONG_BYTES &&
			       (field->size == 4 || field->size == 8);

		if (!field && recipe->fields[i].optional)
			continue;
		if (!field || (field->size != recipe->fields[i].size_bytes && !is_long) || field->size < 1 ||
		    field->offset < RECORD_COMMON_BYTES || field->offset > MAX_FIELD_OFFSET)
			return false;
		layout->offsets[i] = field->offset + (is_long && big_endian ? field->size - 4 : 0);
		layout->least_bytes = MAX(layout->least_bytes, field->offset + field->size);
	}
	return tid && tid->offset == RECORD_TID_OFFSET;
}

static int add_tracepoint(struct trace_formats *formats, const struct tracepoint *point, unsigned id,
			  const struct format_file *file, struct error *err)
{
	struct symbol_context context = { formats };
	struct record_layout layout;

	for (enum record_type i = 0; file->event && !context.type && i < RECORD_TYPE_COUNT; i++) {
		if (!strcmp(recipes[i].event, point->name) &&
		    recipe_fits(&recipes[i], file->event, formats->layout.big_endian, &layout))
			context.type = i;
	}
	if (!context.type && point->kinds == KIND(WAKEUP))
		return 0;
	if (!context.type && !strcmp(point->name, "kvm_exit"))
		return trace_formats_refuse_exit(err);
	if (!context.type)
		return error_set(err, -ENOTSUP,
				 "the format of %s lacks the fields that it has on x86 and arm64",
				 point->name);
	formats->layout.records[context.type] = layout;
	if (point->kinds & ~formats->skipped_kinds)
		formats->layout.type_by_id[id] = context.type;
	decide_on_trips(formats);
	format_file_symbols(file, add_symbol, &context);
	return 0;
}

static int add_format(struct trace_formats *formats, const char *system, const char *text,
		      enum format_origin origin, struct error *err)
{
	const struct tracepoint *point;
	struct format_file file;
	char name[128], digits[6];
	unsigned long id = UINT16_MAX + 1;
	int ret;

	if (sscanf(text, "name: %127[!-~] ID: %5[0-9]", name, digits) == 2)
		id = strtoul(digits, NULL, 10);
	if (id > UINT16_MAX || name_table_find(&formats->events, id))
		return 0;
	name_table_add(&formats->events, id, arena_printf(&formats->arena, "%.64s:%s", system, name));
	point = tracepoint_find(system, name);
	if (!point)
		return trace_formats_check_event(name, err);
	file = format_file_parse(text, origin);
	ret = add_tracepoint(formats, point, id, &file, err);
	format_file_release(&file);
	return ret;
}

int trace_formats_add(struct trace_formats *formats, const char *system, const char *bytes, size_t length,
		      struct error *err)
{
	struct arena scratch = { 0 };
	int ret =
		add_format(formats, system, arena_strndup(&scratch, bytes, length), FORMAT_OF_RECORDING, err);

	arena_release(&scratch);
	return ret;
}

/* The number after `key` in the line of the page header that declares `field`; or 0. */
static unsigned long page_field(const char *text, const char *field, const char *key)
{
	const char *line = strstr(text, field);
	const char *number = line ? strstr(line, key) : NULL;

	return number ? strtoul(number + strlen(key), NULL, 10) : 0;
}

int trace_formats_add_page_header(struct trace_formats *formats, const char *bytes, size_t length,
				  struct error *err)
{
	const char *text = arena_strndup(&formats->arena, bytes, length);
	unsigned long commit_bytes = page_field(text, " commit;", "size:");
	unsigned long data_offset = page_field(text, " data;", "offset:");
	unsigned long data_bytes = page_field(text, " data;", "size:");

	if ((commit_bytes != 4 && commit_bytes != 8) || data_offset < 8 + commit_bytes || data_offset > 64 ||
	    !data_bytes || data_bytes > MAX_PAGE_BYTES)
		return error_set(err, -EBADMSG, "header_page does not describe a ring-buffer page");
	formats->layout.commit_bytes = commit_bytes;
	formats->layout.data_offset = data_offset;
	formats->page_bytes = data_offset + data_bytes;
	return 0;
}

/* Adds the format of `tracepoint`, or the page header for NULL. */
static int load_file(struct trace_formats *formats, const char *dir, const struct tracepoint *tracepoint,
		     struct error *err)
{
	char *path = tracepoint
			     ? xasprintf("%s/events/%s/%s/format", dir, tracepoint->system, tracepoint->name)
			     : xasprintf("%s/events/header_page", dir);
	FILE *file = fopen(path, "re");
	char *text = NULL;
	size_t capacity = 0;
	ssize_t length = file ? getdelim(&text, &capacity, '\0', file) : -1;
	int ret = 0;

	if (length >= 0 && tracepoint)
		ret = add_format(formats, tracepoint->system, text, FORMAT_OF_RUNNING_KERNEL, err);
	else if (length >= 0)
		ret = trace_formats_add_page_header(formats, text, length, err);
	else if (errno != ENOENT || !tracepoint)
		ret = error_set(err, -errno, "cannot read %s: %m%s", path,
				errno == EACCES || errno == EPERM ? "; run as root" : "");
	if (file)
		fclose(file);
	free(text);
	free(path);
	return ret;
}

int trace_formats_load(struct trace_formats **out, const char *tracefs_dir, struct error *err)
{
	struct trace_formats *formats = trace_formats_new(HOST_IS_BIG_ENDIAN);
	int ret = load_file(formats, tracefs_dir, NULL, err);

	for (size_t i = 0; ret == 0 && i < tracepoint_count; i++)
		ret = load_file(formats, tracefs_dir, &tracepoints[i], err);
	if (ret == 0 && !trace_formats_kinds(formats))
		ret = error_set(err, -EAGAIN, "%s has no kvm events; load the kvm module", tracefs_dir);
	if (ret < 0)
		trace_formats_free(formats);
	else
		*out = formats;
	return ret;
}

static bool has_record(const struct trace_formats *formats, enum record_type type)
{
	return formats->layout.records[type].least_bytes;
}

bool trace_formats_has(const struct trace_formats *formats, const struct tracepoint *tracepoint)
{
	for (enum record_type type = 0; type < RECORD_TYPE_COUNT; type++) {
		if (has_record(formats, type) && !strcmp(recipes[type].event, tracepoint->name))
			return true;
	}
	return false;
}

unsigned trace_formats_kinds(const struct trace_formats *formats)
{
	bool entry = has_record(formats, RECORD_ENTRY);
	unsigned kinds = 0;

	if (entry && (has_record(formats, RECORD_EXIT_X86) || trace_formats_isa(formats) == ISA_ARM64))
		kinds = KIND(VMEXIT) | has_record(formats, RECORD_PIO) << EVENT_IOPORT |
			has_record(formats, RECORD_MMIO) << EVENT_MMIO |
			has_record(formats, RECORD_MSR) << EVENT_MSR;
	if (has_record(formats, RECORD_USERSPACE_EXIT) && (entry || has_record(formats, RECORD_FPU)))
		kinds |= KIND(USERSPACE);
	return kinds;
}

static bool is_decoded(const struct trace_formats *formats, enum record_type type, enum event_kind kind)
{
	return has_record(formats, type) && !(formats->skipped_kinds & 1u << kind);
}

struct pairer_view trace_formats_view(const struct trace_formats *formats)
{
	bool has_trips = is_decoded(formats, RECORD_USERSPACE_EXIT, EVENT_USERSPACE);

	return (struct pairer_view){
		.has_mmio = is_decoded(formats, RECORD_MMIO, EVENT_MMIO),
		.has_trips = has_trips,
		.lacks_plain_trips = formats->layout.filters_trips,
		.has_trip_ends = has_trips && has_record(formats, RECORD_FPU),
		.task_names =
			is_decoded(formats, RECORD_SWITCH, EVENT_WAKEUP) ? formats->layout.task_names : NULL,
	};
}

size_t trace_formats_event_count(const struct trace_formats *formats)
{
	return formats->events.names.count;
}

enum isa trace_formats_isa(const struct trace_formats *formats)
{
	return has_record(formats, RECORD_EXIT_ARM64) || has_record(formats, RECORD_EXIT_OLD_ARM64)
		       ? ISA_ARM64
		       : ISA_NONE;
}

const struct reason_names *trace_formats_names(const struct trace_formats *formats)
{
	return &formats->names;
}

const char *trace_formats_event_name(const struct trace_formats *formats, unsigned id)
{
	return name_table_find(&formats->events, id);
}

size_t trace_formats_page_bytes(const struct trace_formats *formats)
{
	return formats->page_bytes;
}

const struct trace_layout *trace_formats_layout(const struct trace_formats *formats)
{
	return &formats->layout;
}
