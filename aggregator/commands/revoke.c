/* revoke.c: `kvmstat-agg revoke` has every aggregator of the store refuse a key. */
#include <ctype.h>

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

static int revoke_key(struct store *store, const char *given, bool force, struct arena *arena,
		      struct error *err)
{
	char *id = arena_strdup(arena, given);
	struct enrolled_key *keys, *key;
	size_t count;
	int ret = keys_list_with_users(store, arena, &keys, &count, err);

	if (ret < 0)
		return ret;
	for (char *at = id; *at; at++)
		*at = (char)tolower((uint8_t)*at);
	key = keys_find(keys, count, id);
	if (!key)
		return error_set(err, -ENOENT, "there is no key %s; `kvmstat-agg keys` lists them", given);
	if (key->revoked_ns) {
		log_info("key %s was revoked before", id);
		return 0;
	}
	if (key->users.count && !force)
		return refuse_in_use(key, arena, err);
	key->revoked_ns = clock_ns(CLOCK_REALTIME);
	ret = keys_put(store, key, err);
	if (ret < 0)
		return ret;
	/* Once the command returns, no aggregator goes by an older copy of the keys. */
	nanosleep(&(struct timespec){ .tv_nsec = KEYRING_MAX_AGE_NS }, NULL);
	log_info("revoked key %s of group %s", id, key->host_group);
	return 0;
}

static int run(const struct invocation *call, struct error *err)
{
	const bool *force = options_values(call->options, &revoke_options);
	struct store *store = NULL;
	int ret = store_open(&store, options_values(call->options, &store_options), STORE_WRITE, err);

	if (ret >= 0)
		ret = revoke_key(store, call->operands.items[0], *force, options_arena(call->options), err);
	store_close(store);
	return ret;
}

const struct command agg_revoke_command = {
	.name = "revoke",
	.operands = "KEY",
	.min_operands = 1,
	.max_operands = 1,
	.summary = "refuse a key from now on",
	.description =
		"KEY is the id that `keys` shows. Agents that are connected with it are refused too, and "
		"keep their summaries in their spools until they have a new key.",
	.groups = { &revoke_options, &store_options },
	.default_config = AGG_DEFAULT_CONFIG,
	.run = run,
};
