/* headline.c: the sentences above the findings: whose they are, how much was lost, and what happened. */
#include "common/explain/headline.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/model/vm_labels.h"

/* A guest with less work than this loses a high share of it, which alone is no trouble. */
#define NEARLY_IDLE_PERCENT 5
#define MOST_LISTED 5

const char *headline_percent(double percent, struct arena *arena)
{
	return arena_printf(arena, percent < 9.95 ? "%.1f%%" : "%.0f%%", percent);
}

const char *headline_vm(const struct explanation *self, const struct vm *vm, const char *host,
			struct arena *arena)
{
	const char *name =
		self->owner && self->vm_count > 1 ? vm_display_name(vm, arena) : vm_full_name(vm, arena);

	return self->source.is_local ? name : arena_printf(arena, "%s on %s", name, host);
}

/* "from 2026-01-01 14:05:00 to 14:20:00 UTC": the date and the zone are told once if both ends share them. */
static const char *span_text(uint64_t since_ns, uint64_t until_ns, struct arena *arena)
{
	char *since = arena_strdup(arena, time_local(time_floor(since_ns, NS_PER_S)).text);
	const char *until = arena_strdup(arena, time_local(time_floor(until_ns, NS_PER_S)).text);
	size_t date_length = strcspn(since, " ") + 1;
	char *zone = strrchr(since, ' ');

	if (!strcmp(zone, strrchr(until, ' ')))
		*zone = '\0';
	return arena_printf(arena, "from %s to %s", since,
			    until + (strncmp(since, until, date_length) ? 0 : date_length));
}

static int worst_first(const void *left, const void *right)
{
	const struct namesake *a = left, *b = right;

	return COMPARE(fmax(b->percent_overhead, 0), fmax(a->percent_overhead, 0))
		       ?: strcmp(a->option, b->option);
}

const struct namesake *headline_namesakes(const struct explanation *self, size_t *count, struct arena *arena)
{
	struct working_time *times;
	struct namesake *list;

	*count = 0;
	if (!self->source.is_one_name || self->vm_count < 2)
		return NULL;
	list = ARENA_NEW(arena, struct namesake, self->stays.count);
	times = ARENA_NEW(arena, struct working_time, self->stays.count);
	for (const struct explained_stay *stay = self->stays.items; stay < END_OF(&self->stays); stay++) {
		const struct explained_stay **worst = &list[stay->first].stay;

		working_time_merge(&times[stay->first], &stay->profile.time);
		if (!*worst || (COMPARE(stay->profile.time.overhead_ns, (*worst)->profile.time.overhead_ns)
					?: strcmp((*worst)->host, stay->host)) > 0)
			*worst = stay;
	}
	for (size_t i = 0; i < self->stays.count; i++)
		if (list[i].stay)
			list[(*count)++] = (struct namesake){
				list[i].stay, working_time_percent_overhead(&times[i]),
				explanation_option_for(self, &list[i].stay->vm,
						       vm_stays_reach(self->identities, i) == VM_REACH_FLEET
							       ? NULL
							       : list[i].stay->host,
						       arena)
			};
	qsort(list, *count, sizeof(*list), worst_first);
	return list;
}

static void add_namesakes(const struct explanation *self, struct strings *lines, struct arena *arena)
{
	size_t count;
	const struct namesake *list = headline_namesakes(self, &count, arena);

	if (count)
		strings_add(
			lines,
			arena_printf(arena,
				     "%zu VMs have that name. For the story of one, select it alone:", count),
			arena);
	for (const struct namesake *one = list; count && one < list + MIN(count, MOST_LISTED); one++)
		strings_add(lines,
			    arena_printf(arena, "  %s%s%s: %s",
					 headline_vm(self, &one->stay->vm, one->stay->host, arena),
					 isnan(one->percent_overhead) ? "" : " lost ",
					 isnan(one->percent_overhead)
						 ? ""
						 : headline_percent(one->percent_overhead, arena),
					 one->option),
			    arena);
	if (count > MOST_LISTED)
		strings_add(lines,
			    arena_printf(arena, "  and %zu more; --vm-label selects by owner.",
					 count - MOST_LISTED),
			    arena);
}

/* A move at the start of the trouble is among the story's changes, and is not told twice. */
static void add_changes(const struct explanation *self, struct strings *lines, struct arena *arena)
{
	const struct explain_story *story = self->story;
	size_t count = 0;

	for (size_t i = 0; story && i < story->changes.count; i++)
		strings_add(lines, story->changes.items[i], arena);
	for (const struct explain_move *move = self->moves.items; move < END_OF(&self->moves); move++)
		if (!(story && move->time_ns >= story->move_since_ns &&
		      move->time_ns < story->move_until_ns) &&
		    count++ < MOST_LISTED)
			strings_add(lines,
				    arena_printf(arena, "It moved from %s to %s at %s.", move->from, move->to,
						 time_local(move->time_ns).text),
				    arena);
	if (count > MOST_LISTED)
		strings_add(lines, arena_printf(arena, "It moved %zu more times.", count - MOST_LISTED),
			    arena);
}

static const char *word_episode(const struct explanation *self, const struct episode *episode,
				struct arena *arena)
{
	const struct explain_story *story = &episode->story;
	const char *loss = story->percent_stopped > fmax(story->percent, 0)
				   ? arena_printf(arena, "was stopped for %s of the time",
						  headline_percent(story->percent_stopped, arena))
				   : arena_printf(arena, "lost %s, not its usual %s,",
						  headline_percent(story->percent, arena),
						  headline_percent(story->usual_percent, arena));

	return arena_printf(arena, "  %s %s %s%s%s: %s", headline_vm(self, &episode->vm, story->host, arena),
			    loss, span_text(story->since_ns, story->until_ns, arena),
			    episode->what ? ", " : "", episode->what ?: "", episode->option);
}

struct strings headline_episodes(const struct explanation *self, struct arena *arena)
{
	size_t count = self->episodes.count;
	struct strings lines = { 0 };

	if (count)
		strings_add(
			&lines,
			arena_printf(
				arena,
				"%zu VM%s did worse than usual for a time. For the remedy, select %s alone:",
				count, count == 1 ? "" : "s", count == 1 ? "it" : "one"),
			arena);
	for (size_t i = 0; i < MIN(count, EXPLAIN_TOLD_EPISODES); i++)
		strings_add(&lines, word_episode(self, &self->episodes.items[i], arena), arena);
	if (count > EXPLAIN_TOLD_EPISODES)
		strings_add(&lines, arena_printf(arena, "  and %zu more.", count - EXPLAIN_TOLD_EPISODES),
			    arena);
	return lines;
}

/* A rollup does not say which of its hosts had a VM last, but its moves do. */
static const char *last_host(const struct explanation *self)
{
	const char *host = self->stays.items[self->latest_stay].host;

	for (const struct explain_move *move = self->moves.items; move < END_OF(&self->moves); move++)
		if (move->time_ns > self->since_ns && move->time_ns < self->until_ns)
			host = move->to;
	return host;
}

static const char *word_subject(const struct explanation *self, struct arena *arena)
{
	const struct explained_stay *latest = &self->stays.items[self->latest_stay];
	size_t hosts = keymap_count(&self->hosts);
	const char *text;

	if (self->vm_count == 1)
		return headline_vm(self, &latest->vm, last_host(self), arena);
	text = arena_printf(arena, "%" PRIu64 " VMs%s%s", self->vm_count, self->owner ? " of " : "",
			    self->owner ? self->owner->value : "");
	return self->source.is_local
		       ? text
		       : arena_printf(arena, "%s on %zu host%s", text, hosts, hosts == 1 ? "" : "s");
}

struct strings headline_sentences(const struct explanation *self, struct arena *arena)
{
	struct strings lines = { 0 }, episodes = headline_episodes(self, arena);
	const struct explain_story *story = self->story;
	double overhead = working_time_percent_overhead(&self->total),
	       stopped = working_time_percent_stopped(&self->total);
	double working =
		100 * (double)working_time_ns(&self->total) / (double)MAX(self->total.followed_ns, 1);
	const char *text;

	if (!self->stays.count)
		return lines;
	text = word_subject(self, arena);
	if (!isnan(overhead))
		text = arena_printf(arena, "%s lost %s of %s working time", text,
				    headline_percent(overhead, arena), self->vm_count == 1 ? "its" : "their");
	else
		text = arena_printf(arena,
				    self->total.followed_ns > 0 ? "%s had no work"
								: "The working time of %s is not known",
				    text);
	if (stopped >= 0.05)
		text = arena_printf(arena, "%s, and %s stopped for %s of the time", text,
				    self->vm_count == 1 ? "was" : "were", headline_percent(stopped, arena));
	if (story && story->until_ns)
		text = arena_printf(arena, "%s %s", text, span_text(self->since_ns, self->until_ns, arena));
	if (story && story->has_usual)
		text = arena_printf(arena, "%s; usually it loses %s", text,
				    headline_percent(story->usual_percent, arena));
	strings_add(&lines, arena_printf(arena, "%s.", text), arena);
	if (!isnan(overhead) && working < NEARLY_IDLE_PERCENT)
		strings_add(&lines,
			    arena_printf(arena, "%s had work for only %s of the time.",
					 self->vm_count == 1 ? "It" : "They",
					 headline_percent(working, arena)),
			    arena);
	if (story && story->until_ns && story->since_ns + NS_PER_MINUTE <= self->since_ns)
		strings_add(&lines,
			    arena_printf(arena, "That began before the window, at %s.",
					 time_local(story->since_ns).text),
			    arena);
	add_changes(self, &lines, arena);
	add_namesakes(self, &lines, arena);
	for (size_t i = 0; i < episodes.count; i++)
		strings_add(&lines, episodes.items[i], arena);
	return lines;
}
