/* keys.c: `kvmstat-agg keys` lists the enrolled keys, and how many hosts use each. */
#include "aggregator/receive/keys.h"

#include <stdlib.h>
#include <string.h>

#include "common/cli/command.h"

static struct value time_or_absent(uint64_t time_ns)
{
	return time_ns ? value_integer(time_floor(time_ns, NS_PER_S)) : value_absent();
}

COLUMN_VALUE(value_of_id, struct enrolled_key, value_text(row->id))
COLUMN_VALUE(value_of_group, struct enrolled_key, value_text(row->host_group))
COLUMN_VALUE(value_of_host, struct enrolled_key, value_text(row->host))
COLUMN_VALUE(value_of_users, struct enrolled_key, value_integer(row->users.count))
COLUMN_VALUE(value_of_enrolled, struct enrolled_key, time_or_absent(row->enrolled_ns))
COLUMN_VALUE(value_of_revoked, struct enrolled_key, time_or_absent(row->revoked_ns))

static const struct column columns[] = {
	{ "key", "Key", UNIT_TEXT, value_of_id },
	{ "host_group", "Group", UNIT_TEXT, value_of_group },
	{ "host", "Only for host", UNIT_TEXT, value_of_host },
	{ "hosts", "Hosts", UNIT_COUNT, value_of_users },
	{ "enrolled", "Enrolled", UNIT_TIME, value_of_enrolled },
	{ "revoked", "Revoked", UNIT_TIME, value_of_revoked },
};

static int compare_keys(const void *left, const void *right)
{
	const struct enrolled_key *a = left, *b = right;
	int by_scope = strcmp(a->host_group, b->host_group) ?: strcmp(a->host, b->host);

	return by_scope ?: COMPARE(a->enrolled_ns, b->enrolled_ns);
}

static int run(const struct invocation *call, struct error *err)
{
	struct table table = { .row_bytes = sizeof(struct enrolled_key) };
	struct arena *arena = options_arena(call->options);
	struct enrolled_key *keys;
	struct store *store = NULL;
	int ret = store_open(&store, options_values(call->options, &store_options), STORE_READ, err);

	if (ret >= 0)
		ret = keys_list_with_users(store, arena, &keys, &table.row_count, err);
	store_close(store);
	if (ret < 0)
		return ret;
	qsort(keys, table.row_count, sizeof(*keys), compare_keys);
	table.rows = keys;
	table_use_columns(&table, columns, ARRAY_SIZE(columns), arena);
	table_print(stdout, &table, "keys", options_values(call->options, &output_options));
	if (!table.row_count)
		fputs("There are no keys yet. `kvmstat-agg enroll` makes one.\n", stderr);
	return 0;
}

const struct command agg_keys_command = {
	.name = "keys",
	.summary = "list the keys of agents",
	.description = "Hosts counts those whose latest summary came with the key.",
	.groups = { &output_options, &store_options },
	.default_config = AGG_DEFAULT_CONFIG,
	.run = run,
};
