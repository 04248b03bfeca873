/* other_files.c: knows the files that are given in place of a recording, and says what to give instead. */
#include "agent/recording/other_files.h"

#include <fnmatch.h>

#define PACKED_WITH(program) \
	"is packed with " program "; unpack it with `" program " -d`, or pipe `" program " -dc` into `-`"
#define MAGIC(text) text, sizeof(text) - 1

static const struct {
	size_t offset;
	const char *magic;
	size_t magic_bytes;
	const char *refusal;
} by_content[] = {
	{ 0, MAGIC("\x28\xb5\x2f\xfd"), PACKED_WITH("zstd") },
	{ 0, MAGIC("\x1f\x8b"), PACKED_WITH("gzip") },
	{ 0, MAGIC("\3757zXZ"), PACKED_WITH("xz") },
	{ 0, MAGIC("BZh"), PACKED_WITH("bzip2") },
	{ 0, MAGIC("\x04\x22\x4d\x18"), PACKED_WITH("lz4") },
	{ 0, MAGIC("PK\3\4"), "is a zip archive; unpack it with `unzip`, and name the recording in it" },
	{ 257, MAGIC("ustar"), "is a tar archive; unpack it with `tar -xf`, and name the recording in it" },
	{ 0, MAGIC("PERFFILE"),
	  "is a perf.data of the first format, which is no longer in use; record with a newer perf" },
};

/* These have no header. */
static const struct {
	const char *pattern, *refusal;
} by_name[] = {
	{ "data.[0-9]*", "is one part of a folder of `perf record --threads`; name the folder" },
	{ "*.cpu[0-9]*",
	  "holds the pages of one CPU, left by a trace-cmd that did not finish; make a trace.dat of "
	  "all such files with `trace-cmd restore`" },
};

static bool is_start_of(const struct input *in, const char *magic)
{
	return !memcmp(in->at, magic, MIN(strlen(magic), (size_t)(in->end - in->at)));
}

int recording_refuse_other_file(const struct recording *rec, struct error *err)
{
	const struct input *in = &rec->input;
	size_t size_bytes = in->end_offset;

	if (in->failure)
		return input_explain(in, "the header", err);
	if (!size_bytes)
		return error_set(
			err, -EBADMSG,
			"is empty; give a trace.dat from trace-cmd, a perf.data from perf, or their text");
	if (is_start_of(in, TRACING_MAGIC) || is_start_of(in, "PERFILE2") || is_start_of(in, "2ELIFREP"))
		return error_set(err, -EBADMSG, "cut short at byte %zu, in the header", size_bytes);
	for (size_t i = 0; i < ARRAY_SIZE(by_content); i++) {
		if (size_bytes >= by_content[i].offset + by_content[i].magic_bytes &&
		    !memcmp(in->at + by_content[i].offset, by_content[i].magic, by_content[i].magic_bytes))
			return error_set(err, -EBADMSG, "%s", by_content[i].refusal);
	}
	for (size_t i = 0; i < ARRAY_SIZE(by_name); i++) {
		if (!fnmatch(by_name[i].pattern, basename(rec->path), 0) && memchr(in->at, 0, size_bytes))
			return error_set(err, -EBADMSG, "%s", by_name[i].refusal);
	}
	return 0;
}
