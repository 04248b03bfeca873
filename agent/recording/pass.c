/* pass.c: one reading of a recording, by the reader of its format, with a check that no event vanishes. */
#include <inttypes.h>
#include <stdlib.h>

#include "agent/recording/reader.h"

struct pass {
	struct source source;
	struct recording *rec;
	struct source *reader;
	uint64_t events_out;
};

static int pass_read(struct source *source, struct event *events, size_t capacity, struct error *err)
{
	struct pass *pass = CONTAINER_OF(source, struct pass, source);
	int count = source_read(pass->reader, events, capacity, err);

	pass->events_out += MAX(count, 0);
	if (count != 0 || pass->events_out == pass->rec->events_in)
		return count;
	return error_set(err, -ENOTRECOVERABLE,
			 "%" PRIu64 " events were read, but %" PRIu64
			 " came out in order. This is a fault in "
			 "kvmstat, not in the file; please report it",
			 pass->rec->events_in, pass->events_out);
}

static void pass_free(struct source *source)
{
	struct pass *pass = CONTAINER_OF(source, struct pass, source);

	source_free(pass->reader);
	free(pass);
}

int recording_start_pass(struct source **out, struct recording *rec, struct error *err)
{
	static const struct source_ops ops = { pass_read, pass_free };
	static int (*const open_reader[])(struct source **, struct recording *, struct error *) = {
		[RECORDING_TRACE_DAT] = trace_dat_open,
		[RECORDING_PERF_DATA] = perf_data_open,
		[RECORDING_TEXT] = trace_text_open,
	};
	bool can_seek = input_can_seek(&rec->input);
	struct source *reader;
	struct pass *pass;
	int ret;

	if (can_seek)
		input_seek(&rec->input, 0);
	progress_start(&rec->progress, rec->path, can_seek ? rec->input.size_bytes : 0);
	rec->events_in = 0;
	doubts_start_pass(&rec->doubts);
	ret = open_reader[rec->format](&reader, rec, err);
	if (ret < 0)
		return error_wrap(err, ret, "%s: ", rec->path);
	rec->has_learnt_late = false;
	pass = xcalloc(1, sizeof(*pass));
	*pass = (struct pass){ { &ops }, rec, reader };
	*out = &pass->source;
	return 0;
}
