/* import.c: `kvmstat-agg import` reads JSON Lines into the store, a batch at a time. */
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "aggregator/queries/endpoint.h"
#include "aggregator/store/arrival.h"
#include "aggregator/store/jsonl/line.h"
#include "aggregator/store/jsonl/overlaps.h"
#include "aggregator/store/trusted_time.h"
#include "common/base/log.h"
#include "common/base/progress.h"
#include "common/cli/command.h"

/* A batch holds the store's lock, so it is kept to what `serve` can wait for. */
#define BATCH_BYTES (24 * 1024 * 1024)
#define BATCH_LINES 2000
#define READ_BYTES (1024 * 1024)
/* What a slow pipe has given is stored after this long. */
#define IDLE_MS 500

struct import {
	const char *store_options; /* those of endpoint_store_options */
	struct store *store;
	struct trusted_time time;
	struct line_reader *reader;
	struct arena arena;
	VECTOR(struct arrival) batch;
	struct overlaps overlaps;
	uint64_t added, known, cells, since_ns, until_ns;
};

static int put_batch(struct import *import, struct error *err)
{
	int ret = trusted_time_put(&import->time, import->store, import->batch.items, import->batch.count,
				   clock_reading_now(), err);

	if (ret >= 0)
		overlaps_add(&import->overlaps, import->batch.items, import->batch.count);
	for (size_t i = 0; i < import->batch.count && ret >= 0; i++) {
		const struct arrival *arrival = &import->batch.items[i];

		import->added += arrival->is_new;
		import->known += !arrival->is_new;
		import->cells += arrival->is_new ? arrival->summary->cell_count : 0;
		import->since_ns = MIN(import->since_ns, arrival->summary->start_ns);
		import->until_ns =
			MAX(import->until_ns, arrival->summary->start_ns + arrival->summary->length_ns);
	}
	import->batch.count = 0;
	return ret;
}

static int flush(struct import *import, struct error *err)
{
	int ret = put_batch(import, err);

	arena_reset(&import->arena);
	return ret;
}

static int on_line(void *context, const struct token *line, struct error *err)
{
	struct import *import = context;
	struct arrival arrival;
	int ret = line_read(import->reader, line, &arrival, &import->arena, err);

	if (ret < 0)
		return ret;
	/*
	 * A line of coverage alone must leave out the periods whose rollups of groups were not stored. So the
	 * batch that holds those rollups is put first.
	 */
	if (import->batch.count && arrival_is_only_coverage(&arrival) &&
	    !arrival_is_only_coverage(&import->batch.items[import->batch.count - 1]))
		ret = put_batch(import, err);
	if (ret < 0)
		return ret;
	if (!arrival_is_only_coverage(&arrival) ||
	    overlaps_cut_coverage(&import->overlaps, &arrival, &import->arena))
		*VECTOR_PUSH(&import->batch) = arrival;
	if (import->batch.count < BATCH_LINES && import->arena.allocated_bytes < BATCH_BYTES)
		return 0;
	return flush(import, err);
}

static int read_lines(struct import *import, int fd, uint64_t total_bytes, struct error *err)
{
	struct json_tokenizer *tokenizer = json_tokenizer_new(on_line, import);
	char *buffer = xcalloc(1, READ_BYTES);
	struct progress progress;
	uint64_t done_bytes = 0;
	ssize_t got = 1;
	int ret = 0;

	progress_start(&progress, "importing", total_bytes);
	while (ret >= 0 && got) {
		if (!poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1,
			  import->batch.count ? IDLE_MS : -1)) {
			ret = flush(import, err);
			continue;
		}
		got = read(fd, buffer, READ_BYTES);
		if (got < 0)
			ret = error_set(err, -errno, "cannot read it: %m");
		else
			ret = got ? json_tokenizer_feed(tokenizer, buffer, got, err)
				  : json_tokenizer_finish(tokenizer, err);
		progress_update(&progress, done_bytes += got);
	}
	progress_end(&progress);
	free(buffer);
	json_tokenizer_free(tokenizer);
	return ret;
}

static void tell(const struct import *import)
{
	uint64_t had = import->known - import->overlaps.count;

	if (!import->added && !import->known) {
		log_warning("there was nothing to import");
		return;
	}
	log_info("imported %" PRIu64 " %s with %" PRIu64
		 " %s; see them with: kvmstat-agg report%s --since %s --until %s",
		 import->added, import->added == 1 ? "summary" : "summaries", import->cells,
		 import->cells == 1 ? "cell" : "cells", import->store_options,
		 time_rfc3339(import->since_ns).text, time_rfc3339(import->until_ns).text);
	if (had)
		log_info("left out %" PRIu64 " that the store already had", had);
}

static int tell_of_overlaps(const struct overlaps *overlaps, struct error *err)
{
	if (!overlaps->count)
		return 0;
	return error_set(err, -EEXIST,
			 "rollups left out because the store has other data for their time: %" PRIu64
			 ", first %s. A rollup cannot be split; to see them, import into a new store",
			 overlaps->count, overlaps->first);
}

static int import_from(struct import *import, int fd, const char *name, struct error *err)
{
	struct stat status;
	struct error later;
	int ret = read_lines(import, fd, !fstat(fd, &status) && S_ISREG(status.st_mode) ? status.st_size : 0,
			     err);
	/* The good lines before a bad one are kept. */
	int stored = flush(import, ret < 0 ? &later : err);

	if (stored >= 0)
		stored = store_compact(import->store, clock_ns(CLOCK_REALTIME), ret < 0 ? &later : err);
	if (ret >= 0 && stored >= 0) {
		tell(import);
		return tell_of_overlaps(&import->overlaps, err);
	}
	if (import->added) {
		later = *err;
		error_format(
			err,
			"%s (%" PRIu64
			" earlier summaries are stored; when this is mended, import the whole file again)",
			later.message, import->added);
	}
	return error_wrap(err, ret < 0 ? ret : stored, "%s: ", name);
}

static int run(const struct invocation *call, struct error *err)
{
	const char *path = call->operands.items[0];
	bool from_stdin = !strcmp(path, "-");
	struct import import = { endpoint_store_options(call), .since_ns = UINT64_MAX };
	int fd = from_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
	int ret;

	if (fd < 0)
		return error_set(err, -errno, "cannot read %s: %m", path);
	ret = store_open(&import.store, options_values(call->options, &store_options), STORE_CREATE, err);
	import.reader = line_reader_new();
	if (ret >= 0)
		ret = trusted_time_load(&import.time, import.store, clock_reading_now(), err);
	if (ret >= 0)
		ret = import_from(&import, fd, from_stdin ? "standard input" : path, err);
	line_reader_free(import.reader);
	overlaps_release(&import.overlaps);
	arena_release(&import.arena);
	free(import.batch.items);
	store_close(import.store);
	close(fd);
	return ret;
}

const struct command agg_import_command = {
	.name = "import",
	.operands = "FILE",
	.min_operands = 1,
	.max_operands = 1,
	.summary = "add summaries from a file of JSON Lines to the store",
	.description = "FILE has a summary on each line, as `export` writes them; - is standard input. The "
		       "store is made if there is none, and `serve` may be running. A summary that the store "
		       "already has is left out, so a file that stopped at a bad line can be corrected and "
		       "imported again. Retention counts from the import.\n\n"
		       "    zstdcat fleet.jsonl.zst | kvmstat-agg import -",
	.groups = { &store_options },
	.default_config = AGG_DEFAULT_CONFIG,
	.run = run,
};
