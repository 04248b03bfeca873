/*
 * perf_header.c: what a perf.data says of its events and its host, in its header or, in a pipe, as records.
 */
#include <inttypes.h>
#include <linux/perf_event.h>

#include "agent/recording/perf.h"
#include "agent/recording/tracing_data.h"

enum {
	FEATURE_HOSTNAME = 3,
	FEATURE_OSRELEASE = 4,
	FEATURE_NRCPUS = 7,
	FEATURE_CPUDESC = 8,
	FEATURE_DIR_FORMAT = 24,
	FEATURE_CLOCK_DATA = 29
};

/* Places among the one-bit fields of perf_event_attr. */
enum { FLAG_FREQ = 10, FLAG_SAMPLE_ID_ALL = 18, FLAG_WRITE_BACKWARD = 27 };

#define SECTION_BYTES 16
#define ATTR_READ_BYTES 48     /* up to and with the flags */
#define MAX_FEATURE_BYTES 4096 /* that are read of one, the formats aside */
#define MAX_ATTRS 65536
#define MAX_IDS (1 << 22)

/* Returns the offset of a field, or 0 if it is absent, and moves past it. Each takes eight bytes. */
static uint8_t place(uint64_t sample_type, uint64_t field, uint8_t *offset)
{
	if (!(sample_type & field))
		return 0;
	*offset += 8;
	return *offset - 8;
}

static void lay_out_sample(struct perf_attr *attr)
{
	uint8_t at = PERF_RECORD_HEADER_BYTES, id_at;

	attr->id_at = place(attr->sample_type, PERF_SAMPLE_IDENTIFIER, &at);
	place(attr->sample_type, PERF_SAMPLE_IP, &at);
	attr->tid_at = place(attr->sample_type, PERF_SAMPLE_TID, &at);
	attr->time_at = place(attr->sample_type, PERF_SAMPLE_TIME, &at);
	place(attr->sample_type, PERF_SAMPLE_ADDR, &at);
	id_at = place(attr->sample_type, PERF_SAMPLE_ID, &at);
	attr->id_at = attr->id_at ?: id_at;
	place(attr->sample_type, PERF_SAMPLE_STREAM_ID, &at);
	attr->cpu_at = place(attr->sample_type, PERF_SAMPLE_CPU, &at);
	place(attr->sample_type, PERF_SAMPLE_PERIOD, &at);
	attr->fixed_bytes = at;
}

static void lay_out_trailer(struct perf_attr *attr)
{
	uint8_t back = 8, id_back;

	attr->id_back = place(attr->sample_type, PERF_SAMPLE_IDENTIFIER, &back);
	attr->cpu_back = place(attr->sample_type, PERF_SAMPLE_CPU, &back);
	place(attr->sample_type, PERF_SAMPLE_STREAM_ID, &back);
	id_back = place(attr->sample_type, PERF_SAMPLE_ID, &back);
	attr->id_back = attr->id_back ?: id_back;
	attr->time_back = place(attr->sample_type, PERF_SAMPLE_TIME, &back);
	attr->tid_back = place(attr->sample_type, PERF_SAMPLE_TID, &back);
	attr->trailer_bytes = back - 8;
}

/* A big-endian compiler fills bit fields from the top. */
static bool has_flag(const struct perf *perf, uint64_t flags, unsigned flag)
{
	return flags >> (perf->swap != HOST_IS_BIG_ENDIAN ? 63 - flag : flag) & 1;
}

/* Reads ATTR_READ_BYTES, and sets `*size_bytes` to the size that the attr claims. */
static struct perf_attr *read_attr(struct perf *perf, struct input *in, uint32_t *size_bytes)
{
	struct perf_attr *attr = ARENA_NEW(&perf->arena, struct perf_attr, 1);
	uint64_t period, flags;

	attr->type = input_u32(in);
	*size_bytes = input_u32(in) ?: PERF_ATTR_SIZE_VER0;
	attr->config = input_u64(in);
	period = input_u64(in);
	attr->sample_type = input_u64(in);
	attr->read_format = input_u64(in);
	flags = input_u64(in);
	attr->is_sampled = period > 1 || has_flag(perf, flags, FLAG_FREQ);
	attr->is_backward = has_flag(perf, flags, FLAG_WRITE_BACKWARD);
	lay_out_sample(attr);
	if (has_flag(perf, flags, FLAG_SAMPLE_ID_ALL))
		lay_out_trailer(attr);
	if (!perf->attr_count++)
		perf->first_attr = attr;
	return attr;
}

static bool read_ids(struct perf *perf, struct perf_attr *attr, struct input *in, uint64_t count)
{
	if (perf->attr_count > MAX_ATTRS || count > MAX_IDS - perf->ids.count)
		return false;
	attr->first_id = perf->ids.count;
	for (; count && !in->failure; count--) {
		struct perf_id entry = { input_u64(in), attr };

		if (keymap_add(&perf->id_numbers, &entry.id, sizeof(entry.id)) == perf->ids.count)
			*VECTOR_PUSH(&perf->ids) = arena_copy(&perf->arena, &entry, sizeof(entry));
	}
	attr->id_count = perf->ids.count - attr->first_id;
	return !in->failure;
}

struct perf_id *perf_find_id(struct perf *perf, uint64_t id)
{
	uint32_t index = keymap_find(&perf->id_numbers, &id, sizeof(id));

	return index == KEYMAP_NONE ? NULL : perf->ids.items[index];
}

int perf_read_attr_record(struct perf *perf, struct input *in, struct error *err)
{
	uint32_t size_bytes;
	struct perf_attr *attr = read_attr(perf, in, &size_bytes);

	input_skip(in, (uint64_t)size_bytes - ATTR_READ_BYTES);
	if (!read_ids(perf, attr, in, (in->size_bytes - input_offset(in)) / 8))
		return input_explain(in, "the list of events", err);
	return 0;
}

static int read_attr_table(struct perf *perf, uint64_t offset, uint64_t size_bytes, uint64_t entry_bytes,
			   struct error *err)
{
	struct input *in = &perf->rec->input;
	bool is_whole = entry_bytes >= ATTR_READ_BYTES + SECTION_BYTES && size_bytes >= entry_bytes;

	for (uint64_t i = 0; is_whole && i < size_bytes / entry_bytes; i++) {
		uint32_t claimed_bytes;
		uint64_t ids_offset, ids_bytes;
		struct perf_attr *attr;

		input_seek(in, offset + i * entry_bytes);
		attr = read_attr(perf, in, &claimed_bytes);
		input_skip(in, entry_bytes - ATTR_READ_BYTES - SECTION_BYTES);
		ids_offset = input_u64(in);
		ids_bytes = input_u64(in);
		if (!in->failure)
			input_seek(in, ids_offset);
		is_whole = read_ids(perf, attr, in, ids_bytes / 8);
	}
	return is_whole ? 0 : input_explain(in, "the list of events", err);
}

static void read_label(struct perf *perf, const char *key, struct input *in)
{
	uint32_t length = input_u32(in);
	const char *text = (const char *)input_take(in, length);

	if (text)
		recording_label(perf->rec, key, text, length);
}

int perf_read_feature(struct perf *perf, uint64_t feature, struct input *in, struct error *err)
{
	struct recording *rec = perf->rec;
	struct tracing_preamble preamble;
	int ret;

	switch (feature) {
	case PERF_FEATURE_TRACING_DATA:
		ret = tracing_read_preamble(rec, in, &preamble, err);
		ret = ret < 0 ? ret : tracing_read_formats(rec, in, err);
		in->swap = perf->swap;
		return ret;
	case FEATURE_HOSTNAME:
		read_label(perf, NULL, in);
		break;
	case FEATURE_OSRELEASE:
		read_label(perf, "kernel", in);
		break;
	case FEATURE_NRCPUS:
		input_u32(in); /* those that are present */
		perf->online_cpus = input_u32(in);
		break;
	case FEATURE_CPUDESC:
		read_label(perf, "cpu", in);
		break;
	case FEATURE_DIR_FORMAT:
		perf->is_folder = true;
		break;
	case FEATURE_CLOCK_DATA:
		input_u64(in); /* a version, and the clock's id */
		rec->overview.wall_shift_ns = input_u64(in);
		rec->overview.wall_shift_ns -= input_u64(in);
		rec->overview.has_wall_clock = !in->failure;
		break;
	}
	return 0;
}

/* Reads the section that the input is at. Only the formats are needed; damage to the rest is noted. */
static int read_feature_section(struct perf *perf, unsigned feature, uint64_t size_bytes, struct error *err)
{
	struct input *in = &perf->rec->input;
	struct input section;
	const uint8_t *data;
	size_t wanted_bytes = MIN(size_bytes, MAX_FEATURE_BYTES);

	if (feature == PERF_FEATURE_TRACING_DATA) {
		uint64_t offset = input_offset(in);
		int ret = perf_read_feature(perf, feature, in, err);

		if (ret == -EBADMSG && in->failure == -ENODATA)
			error_format(err,
				     "%s; perf puts the formats of events at the end of the file, and "
				     "without them none can be read",
				     arena_strdup(&perf->arena, err->message));
		if (ret < 0)
			return ret;
		input_seek(in, offset);
	} else if ((data = input_peek(in, wanted_bytes))) {
		section = input_from_memory(data, wanted_bytes, perf->swap);
		perf_read_feature(perf, feature, &section, err);
	}
	input_skip(in, size_bytes);
	if (in->failure) {
		input_explain(in, "the description of the host", err);
		recording_damaged(perf->rec, err);
	}
	return 0;
}

/* A table of sections follows the data, one for each feature. All that we read are among the first 64. */
static int read_features(struct perf *perf, uint64_t features, struct error *err)
{
	struct input *in = &perf->rec->input;
	int ret = 0;

	for (uint64_t entry = perf->data_end; features && ret == 0;
	     features &= features - 1, entry += SECTION_BYTES) {
		uint64_t offset, size_bytes;

		input_seek(in, entry);
		offset = input_u64(in);
		size_bytes = input_u64(in);
		/*
		 * perf leaves a section empty when it has nothing to say, as of the CPU on some arm64 hosts.
		 */
		if (!in->failure && !size_bytes)
			continue;
		if (!in->failure)
			input_seek(in, offset);
		ret = read_feature_section(perf, __builtin_ctzll(features), size_bytes, err);
	}
	return ret;
}

int perf_read_header(struct perf *perf, struct error *err)
{
	struct input *in = &perf->rec->input;
	uint64_t attr_bytes, attrs_offset, attrs_bytes, data_offset, data_bytes, features;
	int ret;

	in->swap = false;
	perf->swap = in->swap = input_u64(in) != PERF_MAGIC;
	perf->is_pipe = input_u64(in) == PERF_PIPE_HEADER_BYTES;
	perf->data_end = UINT64_MAX;
	if (perf->is_pipe)
		return 0;
	attr_bytes = input_u64(in);
	attrs_offset = input_u64(in);
	attrs_bytes = input_u64(in);
	data_offset = input_u64(in);
	data_bytes = input_u64(in);
	input_skip(in, SECTION_BYTES);
	features = input_u64(in);
	if (in->failure || __builtin_add_overflow(data_offset, data_bytes, &perf->data_end))
		return input_explain(in, "the header", err);
	if (!data_bytes)
		return error_set(err, -EBADMSG,
				 "perf is still writing it, or was killed before it wrote the formats of "
				 "events, without which none can be read; stop perf with Ctrl-C");
	ret = read_attr_table(perf, attrs_offset, attrs_bytes, attr_bytes, err);
	if (ret == 0)
		ret = read_features(perf, features, err);
	input_seek(in, data_offset);
	return ret;
}
