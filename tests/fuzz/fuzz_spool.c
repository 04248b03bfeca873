/* fuzz_spool.c: any bytes as a file of the spool. What is read from one must be fit to send. */
#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "agent/send/clock.h"
#include "common/base/times.h"
#include "common/wire/message.h"

#define CHECKSUM_AT 8
#define BODY_AT 16

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_and_send(struct bytes file, struct arena *arena)
{
	struct true_clock clock = { (int64_t)(20000 * NS_PER_DAY), true, "boot" };
	struct request request = { REQUEST_BACKLOG };
	struct spool_record record;
	struct error err;

	if (spool_record_unpack(file, &record, arena, &err) < 0)
		return;
	request.summary = record.summary;
	request.summary.start_ns = true_clock_date(&clock, &record, 0);
	if (request_unpack(request_pack(&request, arena), &request, arena, &err) < 0)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct arena arena = { 0 };

	read_and_send((struct bytes){ data, size }, &arena);
	/* No mutation would get past the checksum by itself. */
	if (size >= BODY_AT) {
		uint64_t checksum = htole64(XXH3_64bits(data + BODY_AT, size - BODY_AT));
		uint8_t *mended = arena_copy(&arena, data, size);

		memcpy(mended + CHECKSUM_AT, &checksum, sizeof(checksum));
		read_and_send((struct bytes){ mended, size }, &arena);
	}
	arena_release(&arena);
	return 0;
}
