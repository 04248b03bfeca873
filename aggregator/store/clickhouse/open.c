/* open.c: finds the shards behind --clickhouse, makes or migrates the store, and lists the operations. */
#include <stdio.h>
#include <stdlib.h>

#include "aggregator/http_client/curl.h"
#include "aggregator/store/clickhouse/migration.h"
#include "aggregator/store/clickhouse/operations.h"
#include "aggregator/store/clickhouse/stamp.h"
#include "common/cli/config.h"

#define DEFAULT_DATABASE "kvmstat"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"
/* The fixed cost of an insert is that of thousands of cells, so summaries are gathered for this long. */
#define PUT_INTERVAL_NS (500 * NS_PER_MS)

struct opening {
	struct cluster *cluster;
	enum store_mode mode;
	struct strings urls;
	/* By shard and then replica. */
	VECTOR(struct server_address) servers;
	bool must_migrate; /* or make the store */
	unsigned from_format;
};

static int add_url(struct opening *opening, const char *url, struct error *err)
{
	struct cluster *cluster = opening->cluster;
	int ret = net_url_check(url, err);
	const char *path;
	char *database;

	if (ret < 0)
		return ret;
	path = strchrnul(strstr(url, "://") + 3, '/');
	database = arena_strdup(&cluster->arena, path + (*path == '/'));
	if (*database && database[strlen(database) - 1] == '/')
		database[strlen(database) - 1] = '\0';
	if (strpbrk(url, "?#") || database[strspn(database, NAME_CHARACTERS)])
		return error_set(err, -EUSAGE,
				 "only the name of a database may follow the address, as in "
				 "http://HOST:8123/" DEFAULT_DATABASE "; a password goes into the file of "
				 "--clickhouse-password-file");
	if (*database && cluster->database && strcmp(database, cluster->database))
		return error_set(err, -EUSAGE, "the URLs name different databases; give all shards the same");
	if (*database)
		cluster->database = database;
	strings_add(&opening->urls, net_url_shown(url, &cluster->arena), &cluster->arena);
	return 0;
}

static int read_config(struct opening *opening, const struct store_config *config, struct error *err)
{
	struct cluster *cluster = opening->cluster;
	char *rest = arena_strdup(&cluster->arena, config->clickhouse_url);
	int ret = 0;

	if (strchr(rest, '@'))
		return error_set(
			err, -EUSAGE,
			"--clickhouse: the URL holds a user or a password, which others can read in the "
			"list of processes; use --clickhouse-user and --clickhouse-password-file");
	for (const char *url; ret >= 0 && (url = strsep(&rest, ", "));)
		ret = *url || !opening->urls.count ? add_url(opening, url, err) : 0;
	if (ret < 0)
		return error_wrap(err, ret, "--clickhouse: ");
	cluster->database = cluster->database ?: DEFAULT_DATABASE;
	cluster->name = arena_strdup(&cluster->arena, config->clickhouse_cluster);
	cluster->user = arena_strdup(&cluster->arena, config->clickhouse_user);
	if (!config->clickhouse_password_file)
		return 0;
	cluster->user = cluster->user ?: "default";
	ret = config_read_secret(config->clickhouse_password_file, &cluster->password, err);
	return ret < 0 ? error_wrap(err, ret, "--clickhouse-password-file: ") : 0;
}

/* A cluster's definition has no HTTP ports, so the others are taken to have that of the first URL. */
static const char *url_like(const char *url, const char *host, struct arena *arena)
{
	bool is_ipv6 = strchr(host, ':') && *host != '[';

	return arena_printf(arena, "%.*s://%s%s%s%s", (int)strcspn(url, ":"), url, is_ipv6 ? "[" : "", host,
			    is_ipv6 ? "]" : "", strrchr(url, ':'));
}

static void list_cluster(struct shard *entry, struct opening *opening)
{
	struct cluster *cluster = opening->cluster;
	const struct strings *urls = &opening->urls;
	size_t shard_count = 0, local_count = 0, local = 0;
	struct reader rows;

	sql_add(entry, "SELECT toUInt32(shard_num), toUInt32(replica_num), host_name, toUInt8(is_local) "
		       "FROM system.clusters WHERE cluster = ");
	sql_text(entry, cluster->name);
	sql_add(entry, " ORDER BY shard_num, replica_num");
	for (rows = shard_select_outside(entry); shard_next(entry, &rows);) {
		struct server_address *server = VECTOR_PUSH(&opening->servers);

		server->shard = get_u32(&rows);
		server->replica = get_u32(&rows);
		server->url = url_like(entry->url, get_text(&rows), &cluster->arena);
		shard_count += server->replica == 1;
		if (get_u8(&rows) && !local_count++)
			local = opening->servers.count - 1;
		if (!server->shard || server->shard != shard_count)
			shard_damaged(entry, "a cluster");
		else if (urls->count > 1 && server->replica == 1 && server->shard <= urls->count)
			server->url = urls->items[server->shard - 1];
	}
	/* The URL that was given is known to work. But 18.16 calls every replica of its own shard local. */
	if (local_count == 1 && urls->count == 1)
		opening->servers.items[local].url = entry->url;
	if (!shard_count)
		shard_fail(
			entry, -ENOENT,
			"ClickHouse at %s has no cluster called %s; system.clusters lists those that it has",
			entry->url, cluster->name);
	else if (urls->count > 1 && urls->count != shard_count)
		shard_fail(entry, -EUSAGE, "the cluster %s has %zu shards, but --clickhouse has %zu URLs",
			   cluster->name, shard_count, urls->count);
}

/* Asks the server of the first URL what store it has, and which servers belong to that. */
static void find_servers(struct shard *entry, void *context)
{
	struct opening *opening = context;
	struct cluster *cluster = opening->cluster;
	struct stamp stamp;

	if (stamp_read(entry, &stamp)) {
		snprintf(cluster->store.id, sizeof(cluster->store.id), "%s", stamp.id);
		if (!cluster->name && *stamp.cluster)
			cluster->name = arena_strdup(&cluster->arena, stamp.cluster);
		cluster->format = stamp.format;
		opening->from_format = stamp.format - stamp.is_spare;
	} else if (opening->mode != STORE_CREATE) {
		shard_fail(
			entry, -ENOENT,
			"there is no store in the database %s at %s; give the URL that `serve` uses, or make "
			"one with `serve`, `enroll` or `import`",
			cluster->database, entry->url);
	}
	opening->must_migrate = opening->mode != STORE_READ && opening->from_format < FORMAT_VERSION;
	/* A URL for each shard is enough, except for a migration, which must reach replicas too. */
	if (cluster->name && (opening->urls.count == 1 || opening->must_migrate)) {
		list_cluster(entry, opening);
		return;
	}
	for (size_t i = 0; i < opening->urls.count; i++)
		*VECTOR_PUSH(&opening->servers) = (struct server_address){ opening->urls.items[i], i + 1, 1 };
}

/* The tables of a replica each lag by their own amount, so all work goes to a shard's first replica. */
static void set_shards(struct opening *opening)
{
	struct cluster *cluster = opening->cluster;

	cluster->shards = xcalloc(opening->servers.count, sizeof(struct shard));
	for (size_t i = 0; i < opening->servers.count; i++) {
		const struct server_address *server = &opening->servers.items[i];

		if (server->replica == 1)
			cluster->shards[cluster->shard_count++] =
				(struct shard){ cluster, server->url, server->shard };
	}
}

static void clickhouse_close(struct store *store)
{
	struct cluster *cluster = cluster_of(store);

	clickhouse_end_read(store);
	for (size_t i = 0; i < cluster->shard_count; i++) {
		overview_release(&cluster->shards[i]);
		shard_release(&cluster->shards[i]);
	}
	free(cluster->shards);
	free(cluster->password);
	free(cluster->profiles.items);
	keymap_release(&cluster->profile_hashes);
	arena_release(&cluster->profile_arena);
	arena_release(&cluster->arena);
	free(cluster);
}

static int connect_to(struct opening *opening, struct error *err)
{
	const struct server_address entry = { opening->urls.items[0] };
	int ret = cluster_visit(opening->cluster, &entry, find_servers, opening, SHORT_TIMEOUT_NS, err);

	if (ret < 0)
		return ret;
	set_shards(opening);
	if (!opening->must_migrate)
		return 0;
	return migration_run(opening->cluster,
			     &(struct migration){ opening->from_format, opening->servers.items,
						  opening->servers.count, entry.url },
			     err);
}

static int clickhouse_open(struct store **out, const struct store_config *config, enum store_mode mode,
			   struct error *err)
{
	struct opening opening = { xcalloc(1, sizeof(struct cluster)), mode };
	int ret;

	pthread_mutex_init(&opening.cluster->lock, NULL);
	opening.cluster->store.put_interval_ns = PUT_INTERVAL_NS;
	ret = read_config(&opening, config, err);
	if (ret >= 0)
		ret = connect_to(&opening, err);
	free(opening.servers.items);
	if (ret < 0)
		clickhouse_close(&opening.cluster->store);
	else
		*out = &opening.cluster->store;
	return ret;
}

static int clickhouse_backup(struct store *store, const char *folder, struct error *err)
{
	return error_set(
		err, -ENOTSUP,
		"`backup` is for a store in the data folder. Back up the database %s on each shard with "
		"ClickHouse's own tools, and the data folder for the server's key; or use `export`",
		cluster_of(store)->database);
}

const struct backend clickhouse_backend = {
	.open = clickhouse_open,
	.close = clickhouse_close,
	.put = clickhouse_put,
	.hosts = clickhouse_hosts,
	.forget_hosts = clickhouse_forget_hosts,
	.put_records = clickhouse_put_records,
	.get_records = clickhouse_get_records,
	.span = clickhouse_span,
	.backup = clickhouse_backup,
	.begin_read = clickhouse_begin_read,
	.end_read = clickhouse_end_read,
	.scan = clickhouse_scan,
	.scan_slow = clickhouse_scan_slow,
	.timelines = clickhouse_timelines,
	.holes = clickhouse_holes,
	.compact = clickhouse_compact,
	.oldest = clickhouse_oldest,
	.drop = clickhouse_drop,
	.drop_slow = clickhouse_drop_slow,
	.forget = clickhouse_forget,
	.tidy = clickhouse_tidy,
};
