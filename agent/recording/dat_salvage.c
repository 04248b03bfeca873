/* dat_salvage.c: finds each CPU's pages in a version 7 trace.dat that has lost the table at its end. */
#include "agent/recording/dat.h"

#define PROBE_BYTES 8

/* Compressed pages are a count of chunks, each with its packed and its plain size in front. */
static uint64_t end_of_chunks(struct input *in)
{
	for (uint32_t count = input_u32(in); count && !in->failure; count--)
		input_skip(in, sizeof(uint32_t) + (uint64_t)input_u32(in));
	return in->failure ? UINT64_MAX : input_offset(in);
}

/* The next CPU starts where time steps back. */
static uint64_t end_of_pages(struct input *in, uint32_t page_bytes, uint64_t end)
{
	uint64_t offset = input_offset(in);

	for (uint64_t last = 0; offset < end; offset += page_bytes) {
		uint64_t ticks;

		input_seek(in, offset);
		ticks = input_u64(in);
		if (in->failure)
			return UINT64_MAX;
		if (ticks < last)
			break;
		last = ticks;
	}
	return offset;
}

void dat_salvage_regions(struct dat *dat, struct dat_instance *instance, uint64_t offset, uint64_t size_bytes)
{
	struct input in = input_from_fd(dat->rec->fd, PROBE_BYTES);
	/* The size is 0 if trace-cmd was stopped while it wrote the section. */
	uint64_t end = size_bytes && size_bytes < UINT64_MAX - offset ? offset + size_bytes : UINT64_MAX;
	uint32_t page_bytes = MAX(instance->page_bytes, PROBE_BYTES);
	uint32_t cpu = 0;

	in.swap = dat->rec->input.swap;
	for (; offset < end && cpu < RECORDING_MAX_RINGS - 1; cpu++) {
		uint64_t start = time_ceil(offset, page_bytes);

		if (start >= end)
			break;
		input_seek(&in, start);
		offset = instance->compressed ? end_of_chunks(&in) : end_of_pages(&in, page_bytes, end);
		*VECTOR_PUSH(&instance->regions) = (struct dat_region){ start, offset - start, cpu };
	}
	/* One region that cannot be read stands for the CPUs that may have followed. */
	if (end > in.size_bytes && cpu < dat->cpu_count)
		*VECTOR_PUSH(&instance->regions) = (struct dat_region){ in.size_bytes, page_bytes, cpu };
	input_release(&in);
}
