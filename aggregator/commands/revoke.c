/* revoke.c: `kvmstat-agg revoke` has every aggregator of the store refuse a key. */
#include <limits.h>

#include "aggregator/receive/keys.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/cli/command.h"

#define HOSTS_NAMED 3

static const struct option_def defs[] = {
	{ "force", NULL, option_flag, 0, "revoke it even if hosts use it" },
	{ 0 },
};

static const struct option_group revoke_options = { "Revoking", defs, sizeof(bool) };

static int refuse_in_use(const struct enrolled_key *key, struct arena *arena, struct error *err)
{
	size_t count = key->users.count;
	struct strings some = { key->users.items, MIN(count, HOSTS_NAMED) };

	return error_set(err, -EBUSY,
			 "key %s is in use by %zu host%s (%s%s); give %s another key first, or add --force",
			 key->id, count, count == 1 ? "" : "s", text_join(arena, &some, ", "),
			 count > HOSTS_NAMED ? ", ..." : "", count == 1 ? "it" : "them");
}

static int revoke_key(struct store *store, struct enrolled_key *key, struct error *err)
{
	int ret;

	if (key->revoked_ns) {
		log_info("key %s was revoked before", key->id);
		return 0;
	}
	key->revoked_ns = clock_ns(CLOCK_REALTIME);
	ret = keys_put(store, key, err);
	if (ret >= 0)
		log_info("revoked key %s of group %s", key->id, key->host_group);
	return ret;
}

/* If one of them is wrong, none is revoked. */
static int revoke_keys(struct store *store, const struct strings *ids, bool force, struct arena *arena,
		       struct error *err)
{
	struct enrolled_key *keys;
	size_t count;
	int ret = keys_list_with_users(store, arena, &keys, &count, err);

	for (size_t i = 0; i < ids->count && ret >= 0; i++) {
		const struct enrolled_key *key = keys_find(keys, count, ids->items[i]);

		if (!key)
			return error_set(err, -ENOENT, "there is no key %s; `kvmstat-agg keys` lists them",
					 ids->items[i]);
		if (key->users.count && !key->revoked_ns && !force)
			return refuse_in_use(key, arena, err);
	}
	for (size_t i = 0; i < ids->count && ret >= 0; i++)
		ret = revoke_key(store, keys_find(keys, count, ids->items[i]), err);
	return ret;
}

static int run(const struct invocation *call, struct error *err)
{
	const bool *force = options_values(call->options, &revoke_options);
	struct store *store = NULL;
	int ret = store_open(&store, options_values(call->options, &store_options), STORE_WRITE, err);

	if (ret >= 0)
		ret = revoke_keys(store, &call->operands, *force, options_arena(call->options), err);
	store_close(store);
	/* Once the command returns, no aggregator goes by an older copy of the keys. */
	if (ret >= 0)
		nanosleep(&(struct timespec){ .tv_nsec = KEYRING_MAX_AGE_NS }, NULL);
	return ret;
}

const struct command agg_revoke_command = {
	.name = "revoke",
	.operands = "KEY...",
	.min_operands = 1,
	.max_operands = UINT_MAX,
	.summary = "refuse keys from now on",
	.description =
		"KEY is the id that `keys` shows. Agents that are connected with it are refused too, and "
		"keep their summaries in their spools until they have a new key.",
	.groups = { &revoke_options, &store_options },
	.default_config = AGG_DEFAULT_CONFIG,
	.run = run,
};
