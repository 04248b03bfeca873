/* stored_spans.c: encodes and decodes spans. */
#include "aggregator/store/sqlite/stored_spans.h"

#include <endian.h>

#include "aggregator/store/sqlite/names.h"

struct bytes spans_encode(const struct span *spans, size_t count, struct arena *arena)
{
	struct stored_span *stored = arena_alloc(arena, count * sizeof(*stored));

	for (size_t i = 0; i < count; i++)
		stored[i] = (struct stored_span){ htole64(spans[i].since_ns),
						  htole64(spans[i].until_ns),
						  htole64(spans[i].quantum_ns),
						  htole64(spans[i].fresh_ns),
						  htole32(spans[i].profile->id),
						  spans[i].origin,
						  spans[i].rolled_up };
	return (struct bytes){ (const uint8_t *)stored, count * sizeof(*stored) };
}

/* Returns false if it is damaged. */
static bool load_span(struct db *db, const struct stored_span *stored, struct span *span)
{
	*span = (struct span){ le64toh(stored->since_ns),
			       le64toh(stored->until_ns),
			       le64toh(stored->quantum_ns),
			       le64toh(stored->fresh_ns),
			       db_profile(db, le32toh(stored->profile)),
			       stored->origin,
			       stored->rolled_up };
	return span->quantum_ns && span->profile && stored->origin < ORIGIN_COUNT;
}

bool spans_decode(struct db *db, struct bytes bytes, struct range window, struct timeline *timeline,
		  struct arena *arena)
{
	const struct stored_span *stored = (const void *)bytes.data;
	size_t count = bytes.size / sizeof(*stored), wanted = 0;
	uint64_t before_ns = 0; /* where the last of the spans before the window end; several may end there */
	bool is_whole = true;

	for (size_t i = 0; i < count; i++) {
		if (le64toh(stored[i].until_ns) < window.since_ns)
			before_ns = MAX(before_ns, le64toh(stored[i].until_ns));
		if (le64toh(stored[i].since_ns) >= window.until_ns)
			count = i + 1;
	}
	for (size_t i = 0; i < count; i++)
		wanted += le64toh(stored[i].until_ns) >= before_ns;
	*timeline = (struct timeline){ .spans = arena_alloc(arena, wanted * sizeof(struct span)) };
	for (size_t i = 0; i < count; i++) {
		if (le64toh(stored[i].until_ns) < before_ns)
			continue;
		if (load_span(db, &stored[i], &timeline->spans[timeline->count]))
			timeline->count++;
		else
			is_whole = false;
	}
	return is_whole;
}
