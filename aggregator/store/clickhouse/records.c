/* records.c: keys and alert state, which all aggregators share on the first shard. The last write wins. */
#include "aggregator/store/clickhouse/operations.h"

struct record_request {
	const char *kind, *prefix;
	struct arena *arena;
	const struct record *given;
	size_t given_count;
	VECTOR(struct record) found;
};

static void write_records(struct shard *shard, void *context)
{
	const struct record_request *request = context;
	struct keymap names = { 0 };

	/* ClickHouse keeps any one of the rows of an insert that share a key, so only the last is sent. */
	for (size_t i = request->given_count; i--;) {
		const struct record *record = &request->given[i];
		size_t known = keymap_count(&names);

		if (keymap_add_text(&names, record->name) < known)
			continue;
		put_text(&shard->request, request->kind);
		put_text(&shard->request, record->name);
		put_blob(&shard->request, record->data ?: "", record->data ? record->size_bytes : 0);
		put_u8(&shard->request, !record->data);
	}
	shard_insert(shard, "records (kind, name, data, deleted)");
	keymap_release(&names);
}

int clickhouse_put_records(struct store *store, const char *kind, const struct record *records, size_t count,
			   struct error *err)
{
	struct record_request request = { kind, .given = records, .given_count = count };

	return shard_run(cluster_of(store)->shards, write_records, &request, SHORT_TIMEOUT_NS, err);
}

static void read_records(struct shard *shard, void *context)
{
	struct record_request *request = context;

	sql_add(shard, "SELECT name, data FROM records FINAL WHERE NOT deleted AND kind = ");
	sql_text(shard, request->kind);
	/* UTF-8 never has the byte 0xff, so that ends the range of names with the prefix. */
	sql_add(shard, " AND name >= ");
	sql_text(shard, request->prefix);
	sql_add(shard, " AND name < ");
	sql_text(shard, arena_printf(&shard->arena, "%s\xff", request->prefix));
	sql_add(shard, " ORDER BY name");
	for (struct reader rows = shard_select(shard); shard_next(shard, &rows);) {
		struct record *record = VECTOR_PUSH(&request->found);
		const char *data;

		record->name = arena_strdup(request->arena, get_text(&rows));
		data = get_blob(&rows, &record->size_bytes);
		record->data = arena_copy(request->arena, data, record->size_bytes + 1);
	}
}

int clickhouse_get_records(struct store *store, const char *kind, const char *prefix, struct arena *arena,
			   struct record **records, size_t *count, struct error *err)
{
	struct record_request request = { kind, prefix, arena };
	int ret = shard_run(cluster_of(store)->shards, read_records, &request, SHORT_TIMEOUT_NS, err);

	*records = VECTOR_TO_ARENA(&request.found, arena);
	*count = request.found.count;
	return ret;
}
