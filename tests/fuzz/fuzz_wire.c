/* fuzz_wire.c: any bytes as a request or a reply. What is accepted must be safe to merge and to resend. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/wire/message.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void merge_cells(const struct summary *summary, struct arena *arena)
{
	struct stats all = { 0 };

	for (size_t i = 0; i < summary->cell_count; i++)
		stats_merge(&all, &summary->cells[i].moments, &summary->cells[i].histogram, arena);
	if (!isfinite(all.moments.m2) ||
	    (all.moments.count && stats_percentile_ns(&all, 990) > all.moments.max_ns))
		abort();
}

static void resend(const struct request *request, struct arena *arena)
{
	struct bytes once = request_pack(request, arena), twice;
	struct request again;
	struct error err;

	if (request_unpack(once, &again, arena, &err) < 0)
		abort();
	twice = request_pack(&again, arena);
	if (once.size != twice.size || memcmp(once.data, twice.data, once.size))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct arena arena = { 0 };
	struct request request;
	struct wire_reply reply;
	struct error err;

	if (request_unpack((struct bytes){ data, size }, &request, &arena, &err) < 0) {
		reply_pack(&(struct wire_reply){ .why = err.message }, &arena);
	} else {
		merge_cells(&request.summary, &arena);
		resend(&request, &arena);
	}
	reply_unpack((struct bytes){ data, size }, &reply, &arena, &err);
	arena_release(&arena);
	return 0;
}
