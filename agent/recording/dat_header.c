/* dat_header.c: finds the formats, the instances and each CPU's pages in a trace.dat of version 6 or 7. */
#include <stdlib.h>
#include <zlib.h>

#include "agent/recording/dat.h"
#include "agent/recording/tracing_data.h"

/* An option and the section that it points to have the same id. */
enum {
	ID_DONE = 0,
	ID_BUFFER = 3,
	ID_HEADER_INFO = 16,
	ID_EVENT_FORMATS = 18,
	ID_CMDLINES = 21,
	ID_BUFFER_TEXT = 22
};

#define SECTION_COMPRESSED 1
#define MAX_SECTION_BYTES (32 << 20) /* the formats of every event of a kernel take 2 MB */
#define MAX_INSTANCES 256
#define MAX_CLOCK_TEXT_BYTES 1024
#define MARKER_BYTES 10

void dat_release(struct dat *dat)
{
	for (size_t i = 0; i < dat->instances.count; i++)
		free(dat->instances.items[i].regions.items);
	free(dat->instances.items);
	dat_stats_release(&dat->stats);
	ZSTD_freeDCtx(dat->zstd);
	arena_release(&dat->arena);
}

bool dat_unpack(struct dat *dat, const void *packed, size_t packed_bytes, void *data, size_t size_bytes)
{
	uLongf got = size_bytes;

	if (dat->compression == DAT_ZLIB)
		return uncompress(data, &got, packed, packed_bytes) == Z_OK && got == size_bytes;
	if (!dat->zstd)
		dat->zstd = ZSTD_createDCtx();
	return dat->zstd &&
	       ZSTD_decompressDCtx(dat->zstd, data, size_bytes, packed, packed_bytes) == size_bytes;
}

static struct dat_instance *add_instance(struct dat *dat, const char *name)
{
	struct dat_instance *instance = VECTOR_PUSH(&dat->instances);

	*instance = (struct dat_instance){ arena_strdup(&dat->arena, name), dat->clock, dat->page_bytes };
	return instance;
}

/* Version 7 lists only the CPUs that have pages, by number. */
static bool read_regions(struct dat_instance *instance, struct input *in, uint32_t count, bool numbered)
{
	for (uint32_t i = 0; i < count && i < RECORDING_MAX_RINGS; i++) {
		struct dat_region region = { .cpu = numbered ? input_u32(in) : i };

		region.offset = input_u64(in);
		region.size_bytes = input_u64(in);
		if (in->failure)
			return false;
		if (region.size_bytes)
			*VECTOR_PUSH(&instance->regions) = region;
	}
	return count <= RECORDING_MAX_RINGS;
}

static bool take_marker(struct input *in, const char marker[MARKER_BYTES])
{
	const uint8_t *found = input_peek(in, MARKER_BYTES);

	return found && !memcmp(found, marker, MARKER_BYTES) && input_take(in, MARKER_BYTES);
}

static int refuse_latency_text(struct error *err)
{
	return error_set(err, -ENOTSUP, "holds the text of a latency tracer, not events; record without -p");
}

static int read_v6_instance(struct dat *dat, const char *name, struct error *err)
{
	struct input *in = &dat->rec->input;
	struct dat_instance *instance = add_instance(dat, name);
	uint64_t clock_bytes;

	if (take_marker(in, "latency  "))
		return refuse_latency_text(err);
	if (!take_marker(in, "flyrecord") || !read_regions(instance, in, dat->cpu_count, false))
		return input_explain(in, "the table of CPUs", err);
	/* Old files have padding here instead. */
	clock_bytes = input_u64(in);
	if (clock_bytes && clock_bytes <= MAX_CLOCK_TEXT_BYTES)
		instance->clock = dat_chosen_clock(dat, input_take(in, clock_bytes), clock_bytes, dat->clock);
	return 0;
}

/* The data of the option whose size comes next. */
static struct input take_option(struct input *in)
{
	uint32_t size_bytes = input_u32(in);
	const uint8_t *data = input_take(in, size_bytes);

	return input_from_memory(data, data ? size_bytes : 0, in->swap);
}

static int read_v6(struct dat *dat, struct error *err)
{
	struct input *in = &dat->rec->input;
	struct {
		uint64_t offset;
		const char *name;
	} named[MAX_INSTANCES];
	size_t named_count = 0;
	int ret = tracing_read_formats(dat->rec, in, err);

	if (ret < 0)
		return ret;
	input_skip(in, input_u32(in)); /* kallsyms */
	input_skip(in, input_u32(in)); /* printk formats */
	ret = tracing_read_thread_names(dat->rec, in, err);
	if (ret < 0)
		return ret;
	dat->cpu_count = input_u32(in);
	for (unsigned id = take_marker(in, "options  ") ? input_u16(in) : ID_DONE; id != ID_DONE;
	     id = input_u16(in)) {
		struct input option = take_option(in);

		if (id == ID_BUFFER && named_count < MAX_INSTANCES) {
			named[named_count].offset = input_u64(&option);
			named[named_count++].name = arena_strdup(&dat->arena, input_string(&option));
		} else {
			dat_read_option(dat, id, &option);
		}
	}
	ret = read_v6_instance(dat, "", err);
	for (size_t i = 0; i < named_count && ret == 0; i++) {
		input_seek(in, named[i].offset);
		if (read_v6_instance(dat, named[i].name, err) < 0)
			recording_damaged(dat->rec, err);
	}
	return ret;
}

struct section {
	bool compressed;
	uint64_t size_bytes;
};

/* Leaves the input at its content. */
static bool find_section(struct dat *dat, uint64_t offset, unsigned id, struct section *section)
{
	struct input *in = &dat->rec->input;
	bool is_right;

	input_seek(in, offset);
	is_right = input_u16(in) == id;
	section->compressed = input_u16(in) & SECTION_COMPRESSED;
	input_u32(in); /* its description */
	section->size_bytes = input_u64(in);
	return is_right && !in->failure;
}

/* Reads a whole section, unpacked, into memory that the caller frees. Returns NULL if it cannot. */
static void *load_section(struct dat *dat, uint64_t offset, unsigned id, struct input *content)
{
	struct input *in = &dat->rec->input;
	struct section section;
	uint64_t stored_bytes, size_bytes;
	const uint8_t *stored;
	void *data;

	if (!find_section(dat, offset, id, &section))
		return NULL;
	stored_bytes = section.compressed ? input_u32(in) : section.size_bytes;
	size_bytes = section.compressed ? input_u32(in) : section.size_bytes;
	stored = input_take(in, stored_bytes);
	if (!stored || size_bytes > MAX_SECTION_BYTES)
		return NULL;
	data = xreallocarray(NULL, size_bytes + 1, 1);
	*content = input_from_memory(data, size_bytes, in->swap);
	if (!section.compressed)
		return memcpy(data, stored, size_bytes);
	if (dat_unpack(dat, stored, stored_bytes, data, size_bytes))
		return data;
	free(data);
	return NULL;
}

static bool read_v7_instance(struct dat *dat, struct input *option)
{
	uint64_t offset = input_u64(option);
	struct dat_instance *instance = add_instance(dat, input_string(option));
	struct section section;

	instance->clock = arena_strdup(&dat->arena, input_string(option));
	instance->page_bytes = input_u32(option);
	if (!read_regions(instance, option, input_u32(option), true) || option->failure ||
	    !find_section(dat, offset, ID_BUFFER, &section))
		return false;
	instance->compressed = section.compressed;
	return dat->instances.count <= MAX_INSTANCES;
}

/* Where version 7 keeps the parts that we read, and the next section of options. */
struct v7_offsets {
	uint64_t page_header, event_formats, thread_names;
	uint64_t next_options, after_options;
	bool has_latency_text;
};

static bool read_v7_options(struct dat *dat, struct v7_offsets *offsets)
{
	struct input in;
	uint64_t offset = offsets->next_options;
	void *data = load_section(dat, offset, ID_DONE, &in);
	bool is_whole = data;

	if (data)
		offsets->after_options = input_offset(&dat->rec->input);
	for (bool done = false; is_whole && !done;) {
		unsigned id = input_u16(&in);
		struct input option = take_option(&in);

		done = id == ID_DONE;
		if (done)
			offsets->next_options = input_u64(&option);
		else if (id == ID_HEADER_INFO)
			offsets->page_header = input_u64(&option);
		else if (id == ID_EVENT_FORMATS)
			offsets->event_formats = input_u64(&option);
		else if (id == ID_CMDLINES)
			offsets->thread_names = input_u64(&option);
		else if (id == ID_BUFFER_TEXT)
			offsets->has_latency_text = true;
		else if (id == ID_BUFFER)
			is_whole = read_v7_instance(dat, &option);
		else
			dat_read_option(dat, id, &option);
		is_whole &= !in.failure;
	}
	free(data);
	/* trace-cmd only appends, so a chain that leads back is a loop. */
	return is_whole && (!offsets->next_options || offsets->next_options >= offsets->after_options);
}

static int read_v7_part(struct dat *dat, uint64_t offset, unsigned id, tracing_part_reader *read_part,
			struct error *err)
{
	struct input in;
	void *data = load_section(dat, offset, id, &in);
	int ret = data ? read_part(dat->rec, &in, err)
		       : input_explain(&dat->rec->input, "the description of the kernel", err);

	free(data);
	return ret;
}

/* The table of an instance's CPUs comes after its pages, which come right after the last whole options. */
static void salvage_instance(struct dat *dat, uint64_t offset)
{
	struct section section;

	if (find_section(dat, offset, ID_BUFFER, &section)) {
		struct dat_instance *instance = add_instance(dat, dat->stats.instance ?: "");

		instance->compressed = section.compressed;
		dat_salvage_regions(dat, instance, input_offset(&dat->rec->input), section.size_bytes);
	}
}

static int read_compression(struct dat *dat, struct error *err)
{
	static const char *const names[] = { [DAT_PLAIN] = "none", [DAT_ZSTD] = "zstd", [DAT_ZLIB] = "zlib" };
	struct input *in = &dat->rec->input;
	const char *name = input_string(in);

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (!strcmp(name, names[i])) {
			dat->compression = i;
			input_string(in); /* the library's version */
			return 0;
		}
	}
	if (in->failure)
		return input_explain(in, "the tracing header", err);
	return error_set(err, -ENOTSUP,
			 "is compressed with '%.32s'; rewrite it with: trace-cmd convert --compression zstd",
			 name);
}

static int read_v7(struct dat *dat, struct error *err)
{
	struct input *in = &dat->rec->input;
	struct v7_offsets offsets = { 0 };
	int ret = read_compression(dat, err);

	if (ret < 0)
		return ret;
	offsets.next_options = input_u64(in);
	if (!offsets.next_options && !in->failure)
		return error_set(
			err, -EBADMSG,
			"trace-cmd is still writing it, or was killed before it wrote the list of its parts; "
			"stop trace-cmd with Ctrl-C");
	do {
		if (!read_v7_options(dat, &offsets)) {
			/* Only pages lie between the formats and the options that follow them. */
			bool in_pages = offsets.event_formats && offsets.next_options > in->size_bytes;

			ret = input_explain(in, in_pages ? "the events" : "the options", err);
			if (!offsets.event_formats)
				return ret;
			recording_damaged(dat->rec, err);
			salvage_instance(dat, offsets.after_options);
			break;
		}
	} while (offsets.next_options);
	if (offsets.has_latency_text && !dat->instances.count)
		return refuse_latency_text(err);
	if (offsets.thread_names &&
	    read_v7_part(dat, offsets.thread_names, ID_CMDLINES, tracing_read_thread_names, err) < 0)
		recording_damaged(dat->rec, err);
	ret = read_v7_part(dat, offsets.page_header, ID_HEADER_INFO, tracing_read_page_header, err);
	return ret < 0 ? ret
		       : read_v7_part(dat, offsets.event_formats, ID_EVENT_FORMATS,
				      tracing_read_event_formats, err);
}

int dat_read_header(struct dat *dat, struct error *err)
{
	struct tracing_preamble preamble;
	int ret = tracing_read_preamble(dat->rec, &dat->rec->input, &preamble, err);

	if (ret < 0)
		return ret;
	dat->page_bytes = preamble.page_bytes;
	dat->clock = "local";
	if (!strcmp(preamble.version, "6"))
		return read_v6(dat, err);
	if (!strcmp(preamble.version, "7"))
		return read_v7(dat, err);
	return error_set(
		err, -ENOTSUP,
		"is a trace.dat of version '%s'; rewrite it with: trace-cmd convert --file-version 7",
		preamble.version);
}
