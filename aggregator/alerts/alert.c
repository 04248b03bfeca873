/* alert.c: copies, sorts and names alerts. */
#include "aggregator/alerts/alert.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/model/vm_identity.h"
#include "common/model/vm_labels.h"

void alerts_add(struct alerts *list, const struct alert *alert, struct arena *arena)
{
	*ARENA_PUSH(arena, list) = *alert;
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
	copy.places = (struct places){ 0 };
	for (size_t i = 0; i < alert->places.count; i++)
		places_add(&copy.places, &alert->places.items[i], arena);
	return copy;
}

struct alert alert_for_store(const struct alert *alert, const char *store_words, struct arena *arena)
{
	struct alert shown = *alert;

	/* Unlike the text of a stored alert, options need not be UTF-8. */
	if (alert->command && store_words)
		shown.command = arena_printf(arena, "%s%s", alert->command,
					     text_to_utf8(arena, store_words, strlen(store_words), SIZE_MAX));
	return shown;
}

const char *alert_vm_name(const struct alert *alert, const char *host, const char *vm, const char *vm_id,
			  struct arena *arena)
{
	for (const struct place *place = alert->places.items; place < END_OF(&alert->places); place++) {
		struct vm known = place_vm(place);

		if (vm_same(&known, &(struct vm){ vm, vm_id ?: "" }) &&
		    !strcmp(place->host ?: "", host ?: ""))
			return vm_display_name(&known, arena);
	}
	return vm;
}

void alert_end(struct alert *alert, const char *outcome, uint64_t now_ns)
{
	alert->end_ns = MAX(time_floor(now_ns, NS_PER_S), alert_news_ns(alert));
	alert->outcome = outcome;
}
