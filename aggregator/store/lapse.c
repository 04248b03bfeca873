/* lapse.c: the times of which a store still holds data, and the spans that lie outside them. */
#include "aggregator/store/lapse.h"

#include <string.h>

/* The index of the first kept range that ends at `time_ns` or later. */
static size_t find_kept(const struct lapse *lapse, uint64_t time_ns)
{
	size_t low = 0, high = lapse->kept.count;

	while (low < high) {
		if (lapse->kept.items[(low + high) / 2].until_ns < time_ns)
			low = (low + high) / 2 + 1;
		else
			high = (low + high) / 2;
	}
	return low;
}

void lapse_keep(struct lapse *lapse, uint64_t since_ns, uint64_t until_ns)
{
	struct range *kept = VECTOR_RESERVE(&lapse->kept, lapse->kept.count + 1);
	size_t at = find_kept(lapse, since_ns), end = at;

	for (; end < lapse->kept.count && kept[end].since_ns <= until_ns; end++) {
		since_ns = MIN(since_ns, kept[end].since_ns);
		until_ns = MAX(until_ns, kept[end].until_ns);
	}
	memmove(kept + at + 1, kept + end, (lapse->kept.count - end) * sizeof(*kept));
	kept[at] = (struct range){ since_ns, until_ns };
	lapse->kept.count = lapse->kept.count + 1 - (end - at);
}

bool lapse_has(const struct lapse *lapse, uint64_t since_ns, uint64_t until_ns)
{
	size_t at = find_kept(lapse, since_ns);

	if (since_ns <= lapse->recent.until_ns && until_ns >= lapse->recent.since_ns)
		return false;
	return at == lapse->kept.count || lapse->kept.items[at].since_ns > until_ns;
}

size_t lapse_trim(const struct lapse *lapse, struct timeline *timeline, bool goes_on)
{
	struct span *spans = timeline->spans, furthest = { 0 };
	size_t count = timeline->count;

	timeline->count = 0;
	for (size_t i = 0; i < count; i++) {
		struct span span = spans[i];

		if (lapse_has(lapse, span.since_ns, span.until_ns)) {
			if (span.until_ns >= furthest.until_ns && span.since_ns <= lapse->recent.until_ns)
				furthest = span;
			continue;
		}
		if (furthest.profile && furthest.until_ns < span.since_ns)
			spans[timeline->count++] = furthest;
		furthest = (struct span){ 0 };
		spans[timeline->count++] = span;
	}
	if (furthest.profile && goes_on)
		spans[timeline->count++] = furthest;
	return count - timeline->count;
}
