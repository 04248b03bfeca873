/* damage.c: gathers the damage that a read meets, and describes it. */
#include "aggregator/store/damage.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "aggregator/store/backend.h"
#include "common/base/text.h"

#define MAX_NAMED 3
/* Past this, one entry that does not say what is lacking stands for all the others. */
#define MAX_ENTRIES 10000

static struct identity profile_identity(const struct profile *profile)
{
	return group_identity(
		&(struct summary){ "", profile->host_group, profile->labels, .events = profile->events },
		PERIOD_DAY);
}

void store_note_damage(struct store *store, const struct damage *damage)
{
	static const struct damage the_rest = { .until_ns = END_OF_TIME_NS };
	struct damage_list *list = &store->damage;
	bool is_listed = damage->is_listed;
	struct damage *kept;

	damage = list->found.count < MAX_ENTRIES ? damage : &the_rest;
	const uint64_t key[] = { damage->host ? XXH3_64bits(damage->host, strlen(damage->host)) : 0,
				 damage->profile ? damage->profile->id : 0, damage->since_ns,
				 damage->until_ns, damage->is_accepted };

	list->notes++;
	if (keymap_add(&list->keys, key, sizeof(key)) < list->found.count)
		return;
	if (!is_listed)
		store_monitor_note_met_damage(store->monitor, XXH3_64bits(key, sizeof(key)));
	*(kept = VECTOR_PUSH(&list->found)) = *damage;
	kept->host = arena_strdup(&list->arena, damage->host);
	if (damage->profile) {
		struct profile *profile = arena_copy(&list->arena, damage->profile, sizeof(*profile));

		profile->host_group = arena_strdup(&list->arena, profile->host_group);
		profile->labels = labels_copy(&profile->labels, &list->arena);
		kept->profile = profile;
	}
}

void damage_list_reset(struct damage_list *list)
{
	list->found.count = 0;
	keymap_reset(&list->keys);
	arena_reset(&list->arena);
}

void damage_list_release(struct damage_list *list)
{
	free(list->found.items);
	keymap_release(&list->keys);
	arena_release(&list->arena);
}

bool damage_hits(const struct damage *damage, const char *host, const struct span *span)
{
	struct span lost;

	if (!damage->host || (*damage->host ? strcmp(damage->host, host) != 0 : !damage->profile))
		return false;
	lost = span_clip(*span, damage->since_ns, damage->until_ns);
	if (lost.since_ns == lost.until_ns)
		return false;
	if (!*damage->host)
		return profile_identity(damage->profile).run == profile_identity(span->profile).run;
	return !damage->profile || !profile_compare(damage->profile, span->profile);
}

static bool may_be_selected(const struct damage *damage, const struct selection *selection)
{
	if (!damage->host)
		return true;
	if (damage->profile)
		return profile_is_selected(damage->profile, damage->host, selection);
	return !*damage->host || selection_has_host_name(selection, damage->host);
}

struct damage *damage_select(const struct store *store, const struct selection *selection,
			     struct range window, size_t *count, struct arena *arena)
{
	const struct damage_list *list = &store->damage;
	struct damage *found = ARENA_NEW(arena, struct damage, list->found.count);

	*count = 0;
	for (size_t i = 0; i < list->found.count; i++) {
		const struct damage *damage = &list->found.items[i];

		if (damage->since_ns < window.until_ns && damage->until_ns > window.since_ns &&
		    may_be_selected(damage, selection))
			found[(*count)++] = *damage;
	}
	return found;
}

const char *damage_text(const struct damage *damage, struct arena *arena)
{
	const char *what = damage->host && *damage->host ? damage->host
			   : damage->profile ? arena_printf(arena, "group %s", damage->profile->host_group)
					     : "an unknown part";

	if (!damage->since_ns && damage->until_ns >= END_OF_TIME_NS)
		return what;
	if (!damage->since_ns)
		return arena_printf(arena, "%s before %s", what, time_local(damage->until_ns).text);
	if (damage->until_ns - damage->since_ns < NS_PER_S)
		return arena_printf(arena, "%s at %s", what, time_local(damage->since_ns).text);
	return arena_printf(arena, "%s from %s until %s", what, time_local(damage->since_ns).text,
			    time_local(damage->until_ns).text);
}

const char *damage_list_text(const struct damage *found, size_t count, struct arena *arena)
{
	struct strings named = { 0 };

	for (size_t i = 0; i < MIN(count, MAX_NAMED); i++)
		strings_add(&named, damage_text(&found[i], arena), arena);
	return arena_printf(arena, "%s%s", text_join(arena, &named, ", "),
			    count > MAX_NAMED ? arena_printf(arena, " and %zu more", count - MAX_NAMED) : "");
}

const char *damage_sentence(const struct damage *found, size_t count, struct arena *arena)
{
	return arena_printf(arena,
			    "The store is damaged, and this leaves out %s; `kvmstat-agg verify` tells more.",
			    damage_list_text(found, count, arena));
}

const char *store_damage_note(const struct store *store, const struct selection *selection,
			      struct arena *arena)
{
	size_t count;
	const struct damage *found =
		damage_select(store, selection, (struct range){ 0, UINT64_MAX }, &count, arena);

	return count ? damage_sentence(found, count, arena) : NULL;
}

const char *store_damage_text(const struct store *store, struct arena *arena)
{
	const struct damage_list *list = &store->damage;

	return list->found.count ? damage_list_text(list->found.items, list->found.count, arena) : NULL;
}
