/* damage_report.c: counts the quanta that damage has taken from the selected hosts. */
#include "aggregator/store/damage_report.h"

#include <stdlib.h>

static int by_start(const void *a, const void *b)
{
	return COMPARE(((const struct damage *)a)->since_ns, ((const struct damage *)b)->since_ns);
}

/* `found` is sorted by its start. A quantum that several of them hit counts once. */
static uint64_t lost_quanta(const char *host, struct span rest, const struct damage *found, size_t count)
{
	uint64_t lost = 0;

	for (const struct damage *damage = found; damage < found + count; damage++) {
		struct span hit = span_clip(rest, damage->since_ns, damage->until_ns);

		if (!damage_hits(damage, host, &rest))
			continue;
		lost += (hit.until_ns - hit.since_ns) / hit.quantum_ns;
		rest.since_ns = hit.until_ns;
	}
	return lost;
}

int damage_report(struct report *report, const struct store *store, const struct fleet *fleet,
		  struct range window, struct error *err)
{
	size_t count, row_count;
	struct damage *found = damage_select(store, fleet->selection, window, &count, fleet->arena);

	if (!count)
		return 0;
	report_rows(report, &row_count);
	for (size_t i = 0; i < count && !row_count; i++)
		if (!found[i].is_listed)
			return error_set(err, -EBADMSG,
					 "the store is damaged, and nothing is left to report without %s; "
					 "`kvmstat-agg verify` tells more",
					 damage_list_text(found, count, fleet->arena));
	qsort(found, count, sizeof(*found), by_start);
	for (const struct timeline *line = fleet->timelines; line < fleet->timelines + fleet->count; line++)
		for (const struct span *span = line->spans; span < line->spans + line->count; span++)
			if (span->profile->events & 1u << fleet->selection->event &&
			    profile_is_selected(span->profile, line->host, fleet->selection))
				report_coverage(report)->missing_quanta += lost_quanta(
					line->host, span_clip(*span, window.since_ns, window.until_ns), found,
					count);
	report_note(report, "%s", damage_sentence(found, count, fleet->arena));
	return 0;
}
