/* keys.h: the public keys of agents, kept in the store so that all its aggregators share them. */
#pragma once

#include "aggregator/store/store.h"
#include "common/wire/keyfile.h"

struct enrolled_key {
	const char *id;
	struct key public;
	const char *host_group;
	const char *host; /* "" for any of the group */
	uint64_t enrolled_ns;
	uint64_t revoked_ns;  /* or 0. A revoked key stays, so that a refusal can say why. */
	struct strings users; /* the hosts that last reported with it; see keys_list_with_users */
};

/* Adds or replaces one. */
int keys_put(struct store *store, const struct enrolled_key *key, struct error *err);
/* Sorted by id, in `arena`. */
int keys_list(struct store *store, struct arena *arena, struct enrolled_key **keys, size_t *count,
	      struct error *err);
/* The same, with the `users` of each. */
int keys_list_with_users(struct store *store, struct arena *arena, struct enrolled_key **keys, size_t *count,
			 struct error *err);
/* In such a list; or NULL. */
struct enrolled_key *keys_find(struct enrolled_key *keys, size_t count, const char *id);

/* A receiver's copy of them all. */
struct keyring;

/* The copy that judges a message was current at most this long before. */
#define KEYRING_MAX_AGE_NS (250 * NS_PER_MS)

/* Borrows `store`. */
int keyring_new(struct keyring **out, struct store *store, struct error *err);
void keyring_free(struct keyring *ring);
/* Asks the store for changes, unless it did within `max_age_ns`. On failure the copy stays as it is. */
int keyring_refresh(struct keyring *ring, uint64_t max_age_ns, struct error *err);
size_t keyring_revoked_count(const struct keyring *ring);
/* Or NULL. It lasts until the next refresh. */
const struct enrolled_key *keyring_find(const struct keyring *ring, const char *id);
