/* keys.c: the public keys of agents as records of the store, and a receiver's copy of them. */
#include "aggregator/receive/keys.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#define KEY_KIND "key"
#define KEY_RECORD_VERSION 1
/*
 * Every change of a key also puts a new random stamp. Reading that is cheap, however many keys there are.
 * A store of several servers may show the stamp before the key, so all are read again now and then.
 */
#define STAMP_KIND "key-stamp"
#define STAMP_BYTES 17
#define RELOAD_INTERVAL_NS NS_PER_MINUTE

struct keyring {
	struct store *store;
	struct arena arena;
	struct enrolled_key *keys;
	size_t count, revoked_count;
	char stamp[STAMP_BYTES];
	uint64_t checked_ns, loaded_ns;
};

int keys_put(struct store *store, const struct enrolled_key *key, struct error *err)
{
	json_t *object = json_pack("{si ss ss ss sI sI}", "version", KEY_RECORD_VERSION, "public_key",
				   key_to_text(&key->public).text, "host_group", key->host_group, "host",
				   key->host, "enrolled_ns", (json_int_t)key->enrolled_ns, "revoked_ns",
				   (json_int_t)key->revoked_ns);
	char *text = json_dumps(object, JSON_COMPACT);
	char stamp[STAMP_BYTES];
	int ret;

	json_decref(object);
	if (!text)
		return error_set(err, -ENOMEM, "cannot make the record of key %s", key->id);
	snprintf(stamp, sizeof(stamp), "%08x%08x", arc4random(), arc4random());
	ret = store_put_records(store, KEY_KIND, &(struct record){ key->id, text, strlen(text) }, 1, err);
	if (ret >= 0)
		ret = store_put_records(store, STAMP_KIND, &(struct record){ "latest", stamp, strlen(stamp) },
					1, err);
	free(text);
	return ret;
}

/* False for one of a later version too: it may carry a restriction that this release would not enforce. */
static bool parse_key(const struct record *record, struct enrolled_key *key, struct arena *arena)
{
	json_t *object = json_loadb(record->data, record->size_bytes, 0, NULL);
	json_int_t enrolled_ns, revoked_ns;
	const char *public, *host_group, *host;
	int version;
	bool valid = object &&
		     !json_unpack(object, "{si ss ss ss sI sI}", "version", &version, "public_key", &public,
				  "host_group", &host_group, "host", &host, "enrolled_ns", &enrolled_ns,
				  "revoked_ns", &revoked_ns) &&
		     version == KEY_RECORD_VERSION && key_from_text(public, &key->public);

	if (valid) {
		key->id = record->name;
		key->host_group = arena_strdup(arena, host_group);
		key->host = arena_strdup(arena, host);
		key->enrolled_ns = enrolled_ns;
		key->revoked_ns = revoked_ns;
	}
	json_decref(object);
	return valid;
}

int keys_list(struct store *store, struct arena *arena, struct enrolled_key **keys, size_t *count,
	      struct error *err)
{
	struct record *records;
	size_t record_count;
	int ret = store_get_records(store, KEY_KIND, "", arena, &records, &record_count, err);

	if (ret < 0)
		return ret;
	*keys = ARENA_NEW(arena, struct enrolled_key, record_count);
	*count = 0;
	for (size_t i = 0; i < record_count; i++)
		*count += parse_key(&records[i], &(*keys)[*count], arena);
	return 0;
}

static int compare_id(const void *id, const void *key)
{
	return strcasecmp(id, ((const struct enrolled_key *)key)->id);
}

struct enrolled_key *keys_find(struct enrolled_key *keys, size_t count, const char *id)
{
	return bsearch(id, keys, count, sizeof(*keys), compare_id);
}

int keys_list_with_users(struct store *store, struct arena *arena, struct enrolled_key **keys, size_t *count,
			 struct error *err)
{
	struct host *hosts;
	size_t host_count;
	int ret = keys_list(store, arena, keys, count, err);

	if (ret >= 0)
		ret = store_hosts(store, arena, &hosts, &host_count, err);
	for (size_t i = 0; ret >= 0 && i < host_count; i++) {
		struct enrolled_key *key = keys_find(*keys, *count, hosts[i].status.key_id ?: "");

		if (key)
			strings_add(&key->users, hosts[i].name, arena);
	}
	return ret;
}

static int read_stamp(struct store *store, char stamp[STAMP_BYTES], struct error *err)
{
	struct arena arena = { 0 };
	struct record *records;
	size_t count;
	int ret = store_get_records(store, STAMP_KIND, "", &arena, &records, &count, err);

	if (ret >= 0)
		snprintf(stamp, STAMP_BYTES, "%s", count ? (const char *)records[0].data : "");
	arena_release(&arena);
	return ret;
}

static int reload(struct keyring *ring, struct error *err)
{
	struct arena arena = { 0 };
	int ret = keys_list(ring->store, &arena, &ring->keys, &ring->count, err);

	arena_release(ret < 0 ? &arena : &ring->arena);
	if (ret < 0)
		return ret;
	ring->arena = arena;
	ring->revoked_count = 0;
	for (size_t i = 0; i < ring->count; i++)
		ring->revoked_count += ring->keys[i].revoked_ns != 0;
	return 0;
}

int keyring_refresh(struct keyring *ring, uint64_t max_age_ns, struct error *err)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	char stamp[STAMP_BYTES];
	int ret;

	if (ring->checked_ns && now_ns < ring->checked_ns + max_age_ns)
		return 0;
	ring->checked_ns = now_ns;
	ret = read_stamp(ring->store, stamp, err);
	if (ret >= 0 && (strcmp(stamp, ring->stamp) || !ring->loaded_ns ||
			 now_ns - ring->loaded_ns >= RELOAD_INTERVAL_NS)) {
		ret = reload(ring, err);
		if (ret >= 0) {
			memcpy(ring->stamp, stamp, STAMP_BYTES);
			ring->loaded_ns = now_ns;
		}
	}
	/* A store that is slow to fail must not be asked again for each message. */
	if (ret < 0)
		ring->checked_ns = clock_ns(CLOCK_MONOTONIC) + NS_PER_S;
	return ret;
}

int keyring_new(struct keyring **out, struct store *store, struct error *err)
{
	struct keyring *ring = xcalloc(1, sizeof(*ring));
	int ret;

	ring->store = store;
	ret = keyring_refresh(ring, 0, err);
	if (ret < 0)
		keyring_free(ring);
	else
		*out = ring;
	return ret;
}

void keyring_free(struct keyring *ring)
{
	if (!ring)
		return;
	arena_release(&ring->arena);
	free(ring);
}

size_t keyring_revoked_count(const struct keyring *ring)
{
	return ring->revoked_count;
}

const struct enrolled_key *keyring_find(const struct keyring *ring, const char *id)
{
	return keys_find(ring->keys, ring->count, id);
}
