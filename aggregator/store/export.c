/* export.c: walks a store period by period, at the finest level that is left of each, with its coverage. */
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "aggregator/store/plan.h"
#include "common/base/keymap.h"
#include "common/model/rollup.h"

/* What is gathered for one line of a rollup. */
struct line {
	struct summary like;
	struct rollup *rollup;
	uint64_t run, sequence; /* of its next piece, if it has been cut */
};

struct exporter {
	struct store *store;
	struct fleet fleet;
	struct keymap host_numbers; /* in the order of the fleet's timelines */
	size_t *passed;		    /* for each of them, how many of its spans are over */
	export_visitor *visit;
	void *context;

	struct level level;
	struct range period;
	struct arena arena;	   /* of `lines` */
	VECTOR(struct line) lines; /* of one host; the rollups of those past `count` are kept for reuse */
	size_t rollup_count;
	VECTOR(struct span) covers;
};

/*
 * The host's spans around the period at hand. Periods come in order, so the spans that are over are left
 * behind for good, and a host with a gap in every other quantum costs no more for each line.
 */
static struct timeline spans_at_hand(struct exporter *export, const char *host)
{
	uint32_t number = keymap_find(&export->host_numbers, host, strlen(host));
	struct timeline near = { host };
	const struct timeline *all;
	size_t *passed;

	if (number == KEYMAP_NONE)
		return near;
	all = &export->fleet.timelines[number];
	passed = &export->passed[number];
	while (*passed < all->count && all->spans[*passed].until_ns <= export->period.since_ns)
		++*passed;
	near.spans = all->spans + *passed;
	while (*passed + near.count < all->count && near.spans[near.count].since_ns < export->period.until_ns)
		near.count++;
	return near;
}

/* The mark of a run's lost beginning goes with the line that holds the host's first quantum. */
static void add_head_mark(struct exporter *export, const char *host, uint64_t since_ns)
{
	uint32_t number = keymap_find(&export->host_numbers, host, strlen(host));
	const struct span *spans;

	if (number == KEYMAP_NONE || export->fleet.timelines[number].count < 2)
		return;
	spans = export->fleet.timelines[number].spans;
	if (span_is_mark(&spans[0]) && spans[1].since_ns == since_ns)
		*VECTOR_PUSH(&export->covers) = spans[0];
}

/* Adds the span to the covers, less the quanta taken by the store's damage from index `first` on. */
static void add_cover(struct exporter *export, const char *host, struct span span, size_t first)
{
	const struct damage_list *list = &export->store->damage;

	for (size_t i = first; i < list->found.count && span.since_ns < span.until_ns; i++) {
		const struct damage *damage = &list->found.items[i];

		if (!damage_hits(damage, host, &span) ||
		    !*damage->host != (export->level.detail == DETAIL_GROUPS))
			continue;
		add_cover(export, host, span_clip(span, 0, damage->since_ns), i + 1);
		span = span_clip(span, damage->until_ns, span.until_ns);
	}
	if (span.since_ns < span.until_ns)
		*VECTOR_PUSH(&export->covers) = span;
}

static int emit(struct exporter *export, const struct summary *summary, enum origin origin, struct error *err)
{
	struct provenance provenance = { origin, export->level, export->covers.items, export->covers.count };

	export->covers.count = 0;
	return export->visit(export->context, summary, &provenance, err);
}

static int emit_raw(void *context, const struct summary *summary, struct error *err)
{
	struct exporter *export = context;
	const struct timeline near = spans_at_hand(export, summary->host);
	const struct span *own = NULL;

	for (const struct span *span = near.spans; span < near.spans + near.count; span++)
		if (span->since_ns <= summary->start_ns && summary->start_ns < span->until_ns &&
		    span->quantum_ns == summary->length_ns && profile_describes(span->profile, summary) &&
		    (!own || span_reaches_further(span, own)))
			own = span;
	add_head_mark(export, summary->host, summary->start_ns);
	return emit(export, summary, own ? own->origin : ORIGIN_IMPORT, err);
}

static void find_covers(struct exporter *export, const struct summary *summary)
{
	const struct timeline near = spans_at_hand(export, summary->host);

	for (const struct span *span = near.spans; span < near.spans + near.count; span++) {
		struct span part = span_clip(*span, export->period.since_ns, export->period.until_ns);

		if (part.since_ns < part.until_ns && profile_describes(span->profile, summary)) {
			add_head_mark(export, summary->host, part.since_ns);
			add_cover(export, summary->host, part, 0);
		}
	}
	/* A host's rollup must cover something. What is left of this one is not known. */
	if (!export->covers.count && *summary->host)
		*VECTOR_PUSH(&export->covers) =
			(struct span){ summary->start_ns, summary->start_ns + summary->length_ns,
				       summary->length_ns };
}

/* A rollup that is too large for one line is cut into pieces, which a run and their sequence tie together. */
static int emit_line(struct exporter *export, struct line *line, bool goes_on, struct error *err)
{
	struct summary summary = *rollup_finish(line->rollup);
	const uint64_t marks[] = { summary.start_ns, summary.measured_ns, summary.cell_count,
				   export->level.period, line - export->lines.items };

	/* The same store gives the same run, so an import that was cut short can go on from a new export. */
	if (goes_on && !line->run)
		line->run = XXH3_64bits(marks, sizeof(marks)) | 1;
	summary.run = line->run;
	summary.sequence = line->sequence++;
	find_covers(export, &summary);
	return emit(export, &summary, ORIGIN_IMPORT, err);
}

static int emit_lines(struct exporter *export, struct error *err)
{
	int ret = 0;

	for (size_t i = 0; i < export->lines.count && ret >= 0; i++)
		ret = emit_line(export, &export->lines.items[i], false, err);
	export->lines.count = 0;
	arena_reset(&export->arena);
	return ret;
}

static struct line *add_line(struct exporter *export, const struct summary *summary)
{
	struct line *line = VECTOR_PUSH(&export->lines);

	if (export->lines.count > export->rollup_count) {
		line->rollup = rollup_new();
		export->rollup_count++;
	}
	line->run = line->sequence = 0;
	line->like =
		(struct summary){ arena_strdup(&export->arena, summary->host),
				  arena_strdup(&export->arena, summary->host_group),
				  labels_copy(&summary->labels, &export->arena), .events = summary->events };
	rollup_start(line->rollup, &line->like, export->level.detail == DETAIL_VMS);
	return line;
}

/*
 * A period may be stored in several parts. An import knows it by host and profile, so they become one line.
 */
static int gather(void *context, const struct summary *summary, struct error *err)
{
	const struct profile profile = { summary->host_group, summary->labels, summary->events };
	struct exporter *export = context;
	struct line *line;
	size_t number = 0;
	int ret = 0;

	if (export->lines.count && strcmp(export->lines.items[0].like.host, summary->host))
		ret = emit_lines(export, err);
	while (number < export->lines.count &&
	       !profile_describes(&profile, &export->lines.items[number].like))
		number++;
	line = number < export->lines.count ? &export->lines.items[number] : add_line(export, summary);
	if (ret >= 0 && export->level.detail == DETAIL_VMS && !rollup_has_room(line->rollup, summary)) {
		ret = emit_line(export, line, true, err);
		rollup_start(line->rollup, &line->like, true);
	}
	rollup_add(line->rollup, summary);
	return ret;
}

static bool is_selected(const struct exporter *export, const struct timeline *timeline,
			const struct span *span)
{
	return profile_is_selected(span->profile, timeline->host, export->fleet.selection);
}

static int export_period(struct exporter *export, struct error *err)
{
	bool raw = level_is_raw(export->level);
	struct scan scan = { export->level,	      export->period.since_ns,
			     export->period.until_ns, export->fleet.selection,
			     &scan_needs_all,	      true,
			     raw ? emit_raw : gather, export };
	int ret = export->store->backend->scan(export->store, &scan, err);

	return ret < 0 ? ret : emit_lines(export, err);
}

/* Only the periods in which some host reported are looked at: the range may be centuries long. */
static int export_level(struct exporter *export, struct level level, struct range range, struct error *err)
{
	const struct fleet *fleet = &export->fleet;
	uint64_t step_ns = period_ns(MAX(level.period, PERIOD_MINUTE)), done_ns = range.since_ns;
	VECTOR(struct span) busy = { 0 };
	int ret = 0;

	for (const struct timeline *line = fleet->timelines; line < fleet->timelines + fleet->count; line++)
		for (const struct span *span = line->spans; span < line->spans + line->count; span++)
			if (span->since_ns < range.until_ns && span->until_ns > range.since_ns &&
			    is_selected(export, line, span))
				*VECTOR_PUSH(&busy) = *span;
	if (busy.count)
		qsort(busy.items, busy.count, sizeof(*busy.items), span_by_start);
	export->level = level;
	for (size_t i = 0; i < busy.count; i++) {
		done_ns = MAX(done_ns, time_floor(busy.items[i].since_ns, step_ns));
		for (; done_ns < MIN(busy.items[i].until_ns, range.until_ns) && ret >= 0;
		     done_ns = export->period.until_ns) {
			export->period = (struct range){ done_ns, MIN(time_floor(done_ns, step_ns) + step_ns,
								      range.until_ns) };
			ret = export_period(export, err);
		}
	}
	free(busy.items);
	return ret;
}

/* Where only groups' rollups are left, each span is a line of its own, with no cells. */
static int export_coverage(struct exporter *export, struct range range, struct error *err)
{
	const struct fleet *fleet = &export->fleet;
	int ret = 0;

	for (const struct timeline *line = fleet->timelines; line < fleet->timelines + fleet->count; line++) {
		for (const struct span *span = line->spans; span < line->spans + line->count && ret >= 0;
		     span++) {
			struct span part = span_clip(*span, range.since_ns, range.until_ns);
			struct summary summary = { line->host,
						   span->profile->host_group,
						   span->profile->labels,
						   .start_ns = part.until_ns - part.quantum_ns,
						   .length_ns = part.quantum_ns,
						   .events = span->profile->events };

			if (part.since_ns == part.until_ns || !is_selected(export, line, span))
				continue;
			add_head_mark(export, line->host, part.since_ns);
			add_cover(export, line->host, part, 0);
			if (export->covers.count)
				ret = emit(export, &summary, ORIGIN_IMPORT, err);
		}
	}
	return ret;
}

static int export_groups(struct exporter *export, const struct plan *groups, struct range gone,
			 struct error *err)
{
	static const struct report_needs nothing = { 0 };
	int ret = 0;

	/* A group's rollup holds all its hosts, so it is no answer to a choice among them. */
	if (plan_detail(export->fleet.selection, &nothing) != DETAIL_GROUPS)
		return 0;
	for (size_t i = 0; i < groups->count && ret >= 0; i++) {
		struct range range = range_intersect(groups->stretches[i].range, gone);
		struct level level = { DETAIL_GROUPS, MAX(groups->stretches[i].finest, PERIOD_MINUTE) };

		if (range.since_ns >= range.until_ns || level.period == PERIOD_COUNT)
			continue;
		range = (struct range){ time_floor(range.since_ns, period_ns(level.period)),
					time_ceil(range.until_ns, period_ns(level.period)) };
		ret = export_level(export, level, range, err);
		if (ret >= 0)
			ret = export_coverage(export, range, err);
	}
	return ret;
}

static int emit_slow_samples(void *context, const struct summary *summary, struct error *err)
{
	const struct exporter *export = context;

	return export->visit(export->context, summary, &(struct provenance){ .only_slow_samples = true },
			     err);
}

static int export_window(struct exporter *export, struct range window, struct error *err)
{
	struct plan vms, groups;
	int ret = fleet_load(&export->fleet, export->store, window, err);

	if (ret >= 0)
		ret = plan_new(&vms, export->store, DETAIL_VMS, &export->fleet, window, err);
	if (ret >= 0)
		ret = plan_new(&groups, export->store, DETAIL_GROUPS, &export->fleet, window, err);
	if (ret < 0)
		return ret;
	for (size_t i = 0; i < export->fleet.count; i++)
		keymap_add(&export->host_numbers, export->fleet.timelines[i].host,
			   strlen(export->fleet.timelines[i].host));
	export->passed = ARENA_NEW(export->fleet.arena, size_t, export->fleet.count);
	window = plan_widen(&vms, window);
	for (size_t i = 0; i < vms.count && ret >= 0; i++) {
		struct range range = range_intersect(vms.stretches[i].range, window);

		if (range.since_ns >= range.until_ns)
			continue;
		if (vms.stretches[i].finest == PERIOD_COUNT)
			ret = export_groups(export, &groups, range, err);
		else
			ret = export_level(export, (struct level){ DETAIL_VMS, vms.stretches[i].finest },
					   range, err);
	}
	return ret < 0 ? ret
		       : store_scan_slow_samples(export->store, export->fleet.selection, window.since_ns,
						 window.until_ns, 0, emit_slow_samples, export, err);
}

int store_export(struct store *store, const struct selection *selection, uint64_t since_ns, uint64_t until_ns,
		 export_visitor *visit, void *context, struct error *err)
{
	struct arena arena = { 0 };
	struct exporter export = { store, { selection, &arena }, .visit = visit, .context = context };
	int ret = store_begin_read(store, err);

	if (ret < 0)
		return ret;
	ret = export_window(&export, range_clamp(since_ns, until_ns), err);
	store_end_read(store);
	for (size_t i = 0; i < export.rollup_count; i++)
		rollup_free(export.lines.items[i].rollup);
	keymap_release(&export.host_numbers);
	arena_release(&export.arena);
	arena_release(&arena);
	free(export.lines.items);
	free(export.covers.items);
	return ret;
}
