/* server_key.c: keeps the aggregator's key file and the store's record of it in agreement. */
#include "aggregator/receive/server_key.h"

#include <string.h>

#define RECORD_KIND "server"
#define RECORD_NAME "public-key"

/* Returns 1 if there is one. */
static int read_recorded(struct store *store, struct key *public, struct error *err)
{
	struct arena arena = { 0 };
	struct record *records;
	size_t count;
	int ret = store_get_records(store, RECORD_KIND, RECORD_NAME, &arena, &records, &count, err);

	if (ret >= 0)
		ret = count && key_from_text(records[0].data, public);
	arena_release(&arena);
	return ret;
}

static int count_keys_in_force(struct store *store, struct error *err)
{
	struct arena arena = { 0 };
	struct enrolled_key *keys;
	size_t count;
	int ret = keys_list(store, &arena, &keys, &count, err);

	for (size_t i = 0; ret >= 0 && i < count; i++)
		ret += !keys[i].revoked_ns;
	arena_release(&arena);
	return ret;
}

static int agree(struct store *store, const char *data_dir, bool needs_secret, struct key_pair *pair,
		 struct error *err)
{
	struct key recorded;
	int loaded = server_key_read(data_dir, pair, err), ret;

	if (loaded < 0 && loaded != -ENOENT)
		return loaded;
	ret = read_recorded(store, &recorded, err);
	if (ret > 0 && loaded >= 0 && !memcmp(&recorded, &pair->public, sizeof(recorded)))
		return 0;
	if (ret > 0)
		ret = count_keys_in_force(store, err);
	if (ret > 0 && loaded < 0 && !needs_secret) {
		pair->public = recorded;
		return 0;
	}
	if (ret > 0)
		return error_set(
			err, -EKEYREJECTED,
			"this store's agents trust server key %s, and %s/" SERVER_KEY_FILE " is %s; copy it "
			"from another aggregator of the store or from a backup, or revoke all keys to "
			"start afresh",
			key_id(&recorded).text, data_dir, loaded < 0 ? "missing" : "another");
	if (ret >= 0 && loaded < 0)
		ret = server_key_make(data_dir, pair, err);
	return MIN(ret, 0);
}

int server_key_record(struct store *store, const struct key *public, struct error *err)
{
	struct key_text text = key_to_text(public);
	struct key recorded;
	int ret = read_recorded(store, &recorded, err);

	if (ret < 0 || (ret > 0 && !memcmp(&recorded, public, sizeof(recorded))))
		return MIN(ret, 0);
	return store_put_records(store, RECORD_KIND,
				 &(struct record){ RECORD_NAME, text.text, strlen(text.text) }, 1, err);
}

int server_key_pair(struct store *store, const char *data_dir, struct key_pair *pair, struct error *err)
{
	return agree(store, data_dir, true, pair, err);
}

int server_key_public(struct store *store, const char *data_dir, struct key *public, struct error *err)
{
	struct key_pair pair;
	int ret = agree(store, data_dir, false, &pair, err);

	if (ret < 0)
		return ret;
	*public = pair.public;
	return server_key_record(store, public, err);
}

int server_key_forget(struct store *store, struct error *err)
{
	return store_put_records(store, RECORD_KIND, &(struct record){ RECORD_NAME }, 1, err);
}
