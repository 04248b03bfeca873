/* alert.c: copies, sorts and selects alerts. */
#include "aggregator/alerts/alert.h"

#include <stdlib.h>
#include <string.h>

void alerts_add(struct alerts *list, const struct alert *alert, struct arena *arena)
{
	/* The room doubles whenever the count reaches a power of two. */
	if (!(list->count & (list->count - 1))) {
		struct alert *items = ARENA_NEW(arena, struct alert, 2 * list->count + 1);

		if (list->count)
			memcpy(items, list->items, list->count * sizeof(*items));
		list->items = items;
	}
	list->items[list->count++] = *alert;
}

static int compare_alerts(const void *left, const void *right)
{
	const struct alert *a = left, *b = right;

	return COMPARE(!b->end_ns, !a->end_ns) ?: COMPARE(b->start_ns, a->start_ns) ?: strcmp(a->id, b->id);
}

void alerts_sort(struct alerts *list)
{
	if (list->count)
		qsort(list->items, list->count, sizeof(*list->items), compare_alerts);
}

struct alert *alerts_find(const struct alerts *list, const char *id)
{
	for (size_t i = 0; i < list->count; i++)
		if (!strcmp(list->items[i].id, id))
			return &list->items[i];
	return NULL;
}

struct alert alert_copy(const struct alert *alert, struct arena *arena)
{
	struct alert copy = *alert;

#define COPY_TEXT(member, header) copy.member = arena_strdup(arena, alert->member);
#define SKIP(...)
	ALERT_FIELDS(COPY_TEXT, SKIP, SKIP, SKIP)
	return copy;
}

void alert_end(struct alert *alert, const char *outcome, uint64_t now_ns)
{
	alert->end_ns = MAX(time_floor(now_ns, NS_PER_S), alert->start_ns);
	alert->outcome = outcome;
}

static bool concerns(const struct alert *alert, const struct selection *selection)
{
	static const struct labels no_labels;
	/* An alert about a whole group concerns each of its hosts, and so on down. It has no labels or class.
	 */
	struct selection names = selection_without(
		selection, SELECT_LABELS | SELECT_CLASSES | (alert->host_group ? 0 : SELECT_HOST_GROUPS) |
				   (alert->ev_name ? 0 : SELECT_REASONS));

	names.event = EVENT_VMEXIT;
	names.no_idle = false;
	return selection_has_host(&names, alert->host_group ?: "", alert->host ?: "", &no_labels) &&
	       (!alert->vm || selection_has_vm(&names, &(struct vm){ alert->vm, alert->vm_id ?: "" })) &&
	       selection_has_reason(&names, &(struct reason){ .name = alert->ev_name ?: "" });
}

void alerts_select(struct alerts *list, const struct selection *selection, uint64_t now_ns)
{
	uint64_t since_ns = selection_since_ns(selection, now_ns, 0);
	uint64_t until_ns = selection_until_ns(selection, now_ns, UINT64_MAX);
	size_t kept = 0;

	for (size_t i = 0; i < list->count; i++) {
		const struct alert *alert = &list->items[i];

		if (alert->start_ns <= until_ns && (!alert->end_ns || alert->end_ns >= since_ns) &&
		    concerns(alert, selection))
			list->items[kept++] = *alert;
	}
	list->count = kept;
}
