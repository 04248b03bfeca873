/*
 * perf_source.c: the events of a perf.data: reads its file, pipe or folder, and decides what may be released.
 */
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>
#include <zstd.h>

#include "agent/recording/perf.h"
#include "agent/trace/heap.h"
#include "common/report/selection.h"

#define UNPACKED_BYTES (128 << 10) /* room for the largest record, twice */
#define FOLDER_READ_BYTES (32 << 10)
/* A pipe cannot be read again, so its events wait this much longer for news of a loss. */
#define PIPE_DELAY_NS NS_PER_S

/* A file of records. All its compressed records are one zstd stream, in which a record may span two. */
struct record_file {
	struct input *in;
	uint64_t end_offset;
	const char *name; /* within a folder; or NULL */
	ZSTD_DCtx *zstd;
	uint8_t *unpacked;
	size_t unpacked_bytes;
	struct input own_input;
};

struct perf_source {
	struct source source;
	struct perf perf;
	VECTOR(struct record_file *) files;
	/* Those with more to read, by their last time. In a folder, each but the first holds one ring. */
	struct time_heap unread;
	uint64_t done_bytes;
	uint64_t delay_ns; /* how much longer events wait than the rounds ask for */
	bool settled;
};

static int unpack_records(struct perf *perf, struct record_file *file, const uint8_t *packed,
			  size_t packed_bytes, struct error *err)
{
	ZSTD_inBuffer from = { packed, packed_bytes };
	ZSTD_outBuffer to;

	if (!file->zstd) {
		file->zstd = ZSTD_createDCtx();
		file->unpacked = xreallocarray(file->unpacked, UNPACKED_BYTES, 1);
	}
	do {
		const uint8_t *at = file->unpacked;
		int ret;

		to = (ZSTD_outBuffer){ file->unpacked, UNPACKED_BYTES, file->unpacked_bytes };
		if (!file->zstd || ZSTD_isError(ZSTD_decompressStream(file->zstd, &to, &from)))
			return -EBADMSG;
		ret = perf_take_records(perf, &at, file->unpacked + to.pos, err);
		file->unpacked_bytes = file->unpacked + to.pos - at;
		if (ret < 0 || file->unpacked_bytes > UINT16_MAX)
			return ret ?: -EBADMSG;
		memmove(file->unpacked, at, file->unpacked_bytes);
	} while (from.pos < from.size || to.pos == to.size);
	return 0;
}

static int read_tracing_data(struct perf *perf, struct input *in, uint32_t size_bytes, struct error *err)
{
	uint64_t end_offset = input_offset(in) + size_bytes;
	int ret = perf_read_feature(perf, PERF_FEATURE_TRACING_DATA, in, err);

	if (ret == 0)
		input_skip(in, end_offset - input_offset(in));
	return ret;
}

/* One of the records that perf_take_records leaves to us. */
static int take_wrapper(struct perf *perf, struct record_file *file, uint32_t type, uint16_t size_bytes,
			struct error *err)
{
	struct input *in = file->in;
	struct input body = input_from_memory(input_take(in, size_bytes), size_bytes, perf->swap);
	uint64_t packed_bytes;
	const uint8_t *packed;

	input_skip(&body, PERF_RECORD_HEADER_BYTES);
	if (type == PERF_USER_TRACING_DATA)
		return read_tracing_data(perf, in, input_u32(&body), err);
	if (type == PERF_USER_AUXTRACE) {
		input_skip(in, input_u64(&body));
		return 0;
	}
	packed_bytes = type == PERF_USER_COMPRESSED2 ? input_u64(&body)
						     : size_bytes - (uint64_t)PERF_RECORD_HEADER_BYTES;
	packed = input_take(&body, packed_bytes);
	return packed ? unpack_records(perf, file, packed, packed_bytes, err) : -EBADMSG;
}

/* Takes in about one buffer of records. Returns 0 at the end of the file, and else 1. */
static int read_some(struct perf *perf, struct record_file *file, struct error *err)
{
	struct input *in = file->in;
	uint64_t left_bytes = file->end_offset - MIN(file->end_offset, input_offset(in));
	const uint8_t *first = left_bytes ? input_peek(in, PERF_RECORD_HEADER_BYTES) : NULL;
	uint16_t size_bytes = first ? load16(first + 6, perf->swap) : 0;
	int ret;

	if (!left_bytes || (!input_can_seek(in) && in->failure == -ENODATA && in->at == in->end))
		return file->unpacked_bytes ? -EBADMSG : 0;
	first = input_peek(in, size_bytes);
	if (!first || size_bytes < PERF_RECORD_HEADER_BYTES || size_bytes > left_bytes)
		return -EBADMSG;
	ret = perf_take_records(perf, &in->at, first + MIN(left_bytes, (uint64_t)(in->end - first)), err);
	if (ret == 0 && in->at == first)
		ret = take_wrapper(perf, file, load32(first, perf->swap), size_bytes, err);
	return ret < 0 ? ret : 1;
}

/* Past the last complete round, other rings may have had events that the file has lost. */
static void note_cut(struct perf *perf, struct record_file *file, uint64_t cut_ns, struct error *err)
{
	struct order_queue *queue = ARENA_NEW(&perf->arena, struct order_queue, 1);

	if (!err->message[0])
		input_explain(file->in, file->name ?: "the events", err);
	recording_damaged(perf->rec, err);
	perf_queue_event(perf, queue, (struct event){ .type = TRACE_CUT, .time_ns = cut_ns });
}

static int read_earliest_file(struct perf_source *self, struct error *err)
{
	struct perf *perf = &self->perf;
	struct record_file *file = self->unread.items[0].owner;
	uint64_t offset = input_offset(file->in);
	int ret;

	if (perf->is_folder)
		perf->newest_ns = self->unread.items[0].time_ns;
	/* Damage among the events comes without a message, and that to a header of a pipe with one. */
	err->message[0] = 0;
	ret = read_some(perf, file, err);
	if (ret == -EBADMSG)
		note_cut(perf, file, perf->is_folder ? perf->newest_ns : perf->complete_ns, err);
	else if (ret < 0)
		return ret;
	/* The first file of a folder says which ring each id is, so it is read to its end first. */
	if (ret > 0)
		time_heap_replace(&self->unread, file->name ? MAX(perf->newest_ns, 1) : 0, file);
	else
		time_heap_pop(&self->unread);
	self->done_bytes += input_offset(file->in) - offset;
	progress_update(&perf->rec->progress, self->done_bytes);
	return 0;
}

static uint64_t release_limit_ns(struct perf_source *self)
{
	struct perf *perf = &self->perf;
	uint64_t complete_ns;

	if (!self->unread.count)
		return UINT64_MAX;
	complete_ns = perf->is_folder ? self->unread.items[0].time_ns : perf->complete_ns;
	perf->promised_ns = MAX(perf->promised_ns, complete_ns);
	return complete_ns - MIN(complete_ns, self->delay_ns);
}

static int perf_read(struct source *source, struct event *events, size_t capacity, struct error *err)
{
	struct perf_source *self = CONTAINER_OF(source, struct perf_source, source);
	struct perf *perf = &self->perf;

	for (;;) {
		int ret;

		if (!self->unread.count && !self->settled) {
			self->settled = true;
			perf_settle_losses(perf);
		}
		ret = perf_order_read(perf->order, release_limit_ns(self), events, capacity, err);
		if (ret > 0)
			perf->released_ns = MAX(perf->released_ns, events[ret - 1].time_ns);
		if (ret != 0 || self->settled)
			return ret;
		ret = read_earliest_file(self, err);
		if (ret < 0)
			return ret;
	}
}

static void perf_free(struct source *source)
{
	struct perf_source *self = CONTAINER_OF(source, struct perf_source, source);
	struct perf *perf = &self->perf;

	for (size_t i = 0; i < self->files.count; i++) {
		struct record_file *file = self->files.items[i];

		ZSTD_freeDCtx(file->zstd);
		free(file->unpacked);
		input_release(&file->own_input);
		if (file->name)
			close(file->own_input.fd);
	}
	perf_order_free(perf->order);
	keymap_release(&perf->id_numbers);
	keymap_release(&perf->ring_numbers);
	arena_release(&perf->arena);
	keymap_release(&perf->kernel_tids);
	free(perf->own_tids.items);
	free(perf->ids.items);
	free(perf->rings.items);
	free(self->files.items);
	free(self->unread.items);
	free(self);
}

static struct record_file *add_file(struct perf_source *self, const char *name, uint64_t end_offset)
{
	struct record_file *file = ARENA_NEW(&self->perf.arena, struct record_file, 1);

	*file = (struct record_file){ name ? &file->own_input : &self->perf.rec->input, end_offset, name };
	*VECTOR_PUSH(&self->files) = file;
	time_heap_push(&self->unread, !!name, file);
	return file;
}

/* perf numbers its files from 0 without a hole. */
static size_t count_folder_files(struct perf *perf)
{
	const char *prefix = arena_printf(&perf->arena, "%s.", perf->rec->file_path);
	size_t count = 1;
	glob_t found;

	if (glob(arena_printf(&perf->arena, "%s[0-9]*", selection_literal(prefix, &perf->arena)), 0, NULL,
		 &found))
		return count;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		unsigned long number = strtoul(found.gl_pathv[i] + strlen(prefix), NULL, 10);

		count = number < RECORDING_MAX_RINGS ? MAX(count, number + 1) : count;
	}
	globfree(&found);
	return count;
}

static int add_folder(struct perf_source *self, struct error *err)
{
	struct recording *rec = self->perf.rec;
	size_t count = count_folder_files(&self->perf);

	for (size_t i = 0; i < count; i++) {
		const char *path = arena_printf(&self->perf.arena, "%s.%zu", rec->file_path, i);
		int fd = open(path, O_RDONLY | O_CLOEXEC);
		struct input in;

		if (fd < 0)
			return error_set(err, -errno,
					 "needs the whole folder of `perf record --threads`, but %s: %m%s",
					 path, errno == EMFILE ? "; raise `ulimit -n`" : "");
		in = input_from_fd(fd, FOLDER_READ_BYTES);
		/* perf leaves the file of an idle CPU empty, which is not to be taken for a pipe. */
		if (!input_can_seek(&in))
			in.size_bytes = 0;
		in.swap = self->perf.swap;
		add_file(self, basename(path), in.size_bytes)->own_input = in;
		rec->progress.total_bytes += in.size_bytes;
	}
	return 0;
}

static int earliest_first(const void *a, const void *b)
{
	return COMPARE(((const struct event *)a)->time_ns, ((const struct event *)b)->time_ns);
}

static void queue_known_gaps(struct perf *perf)
{
	struct recording *rec = perf->rec;

	if (rec->late_gaps.count)
		qsort(rec->late_gaps.items, rec->late_gaps.count, sizeof(struct event), earliest_first);
	for (size_t i = 0; i < rec->late_gaps.count; i++)
		perf_queue_event(perf, &perf->gaps, rec->late_gaps.items[i]);
	rec->late_gaps.count = 0;
}

int perf_data_open(struct source **out, struct recording *rec, struct error *err)
{
	static const struct source_ops ops = { perf_read, perf_free };
	struct perf_source *self = xcalloc(1, sizeof(*self));
	int ret;

	self->source.ops = &ops;
	self->perf.rec = rec;
	self->perf.order = perf_order_new(ORDER_MEMORY_BYTES);
	self->delay_ns = input_can_seek(&rec->input) ? rec->disorder_ns : PIPE_DELAY_NS;
	queue_known_gaps(&self->perf);
	ret = perf_read_header(&self->perf, err);
	add_file(self, NULL,
		 MIN(self->perf.data_end, self->perf.is_pipe ? rec->input.size_bytes : UINT64_MAX));
	if (ret == 0 && self->perf.is_folder)
		ret = add_folder(self, err);
	if (ret < 0)
		perf_free(&self->source);
	else
		*out = &self->source;
	return ret;
}
