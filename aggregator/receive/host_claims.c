/* host_claims.c: a copy of each host's group and last report, from the store and from what arrives. */
#include "aggregator/receive/host_claims.h"

#include <stdlib.h>
#include <string.h>

#include "aggregator/store/host_state.h"
#include "common/base/keymap.h"

/*
 * The hosts are read from the store again when a name is not known to be in its group. The pause between two
 * readings is this factor times what the last one took, from this interval up to 5 s.
 */
#define LEAST_RELOAD_INTERVAL_NS (250 * NS_PER_MS)
#define RELOAD_COST_FACTOR 20
/* A summary may wait this long for its commit, and is not in the store until then. */
#define UNCOMMITTED_NS (2 * NS_PER_S)

struct claim {
	uint32_t group;
	bool stopped;
	uint64_t last_seen_ns, quantum_ns;
};

struct claim_list {
	struct keymap names, groups;
	VECTOR(struct claim) by_name;
};

struct host_claims {
	struct store *store;
	struct claim_list list;
	uint64_t listening_since_ns;
	uint64_t next_reload_ns; /* on CLOCK_MONOTONIC */
	int reload_result;
	struct error reload_error;
};

static void list_release(struct claim_list *list)
{
	keymap_release(&list->names);
	keymap_release(&list->groups);
	free(list->by_name.items);
}

static const struct claim *list_find(const struct claim_list *list, const char *name)
{
	uint32_t number = keymap_find(&list->names, name, strlen(name));

	return number == KEYMAP_NONE ? NULL : &list->by_name.items[number];
}

static void list_set(struct claim_list *list, const char *name, const char *group, struct claim claim)
{
	uint32_t number = keymap_add_text(&list->names, name);

	claim.group = keymap_add_text(&list->groups, group);
	*(number == list->by_name.count ? VECTOR_PUSH(&list->by_name) : &list->by_name.items[number]) = claim;
}

struct host_claims *host_claims_new(struct store *store, uint64_t now_ns)
{
	struct host_claims *claims = xcalloc(1, sizeof(*claims));

	claims->store = store;
	claims->listening_since_ns = now_ns;
	return claims;
}

void host_claims_free(struct host_claims *claims)
{
	if (!claims)
		return;
	list_release(&claims->list);
	free(claims);
}

static void replace_list(struct host_claims *claims, const struct host *hosts, size_t count, uint64_t now_ns)
{
	struct claim_list *old = &claims->list, list = { 0 };

	for (const struct host *host = hosts; host < hosts + count; host++)
		if (host->live)
			list_set(&list, host->name, host->group,
				 (struct claim){ 0, host->status.stopped, host->last_seen_ns,
						 host->quantum_ns });
	for (size_t i = 0; i < old->by_name.count; i++) {
		const struct claim *own = &old->by_name.items[i],
				   *stored = list_find(&list, keymap_key(&old->names, i));

		if (own->last_seen_ns + UNCOMMITTED_NS > now_ns &&
		    (!stored || stored->last_seen_ns < own->last_seen_ns))
			list_set(&list, keymap_key(&old->names, i), keymap_key(&old->groups, own->group),
				 *own);
	}
	list_release(old);
	*old = list;
}

static int reload_if_due(struct host_claims *claims, uint64_t now_ns, struct error *err)
{
	uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);
	struct arena arena = { 0 };
	struct host *hosts;
	size_t count;

	if (began_ns >= claims->next_reload_ns) {
		claims->reload_result =
			store_hosts(claims->store, &arena, &hosts, &count, &claims->reload_error);
		if (claims->reload_result >= 0)
			replace_list(claims, hosts, count, now_ns);
		arena_release(&arena);
		claims->next_reload_ns = clock_ns(CLOCK_MONOTONIC);
		claims->next_reload_ns += MIN(MAX(LEAST_RELOAD_INTERVAL_NS,
						  RELOAD_COST_FACTOR * (claims->next_reload_ns - began_ns)),
					      5 * NS_PER_S);
	}
	if (claims->reload_result < 0)
		*err = claims->reload_error;
	return claims->reload_result;
}

/* The group in which the host reports now; or NULL. */
static const char *group_of(const struct host_claims *claims, const char *name, uint64_t now_ns)
{
	const struct claim *claim = list_find(&claims->list, name);
	struct host host = { .live = true };

	if (!claim || claim->stopped)
		return NULL;
	host.last_seen_ns = MAX(claim->last_seen_ns, claims->listening_since_ns);
	host.quantum_ns = claim->quantum_ns;
	return host_state(&host, now_ns) == HOST_SILENT ? NULL
							: keymap_key(&claims->list.groups, claim->group);
}

int host_claims_check(struct host_claims *claims, const struct summary *summary, uint64_t now_ns,
		      struct error *err)
{
	const char *group = group_of(claims, summary->host, now_ns);
	int ret;

	if (group && !strcmp(group, summary->host_group))
		return 0;
	ret = reload_if_due(claims, now_ns, err);
	if (ret < 0)
		return ret;
	group = group_of(claims, summary->host, now_ns);
	if (!group || !strcmp(group, summary->host_group))
		return 0;
	/* The other group is not named: a key does not let its holder read anything. */
	return error_set(err, -EKEYREJECTED,
			 "host \"%s\" is reporting in another group; give this one another --host, or to "
			 "move the host, stop its other agent",
			 summary->host);
}

void host_claims_note(struct host_claims *claims, const struct summary *summary, bool stopped,
		      uint64_t now_ns)
{
	list_set(&claims->list, summary->host, summary->host_group,
		 (struct claim){ 0, stopped, now_ns, summary->length_ns });
}
