/* store.c: chooses the backend, and passes on the calls that need nothing more. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "aggregator/store/backend.h"
#include "common/base/owner.h"

#define LOCK_FILE "serve.lock"

#define FIELD(name) offsetof(struct store_config, name)

const struct option_group store_options = {
	"Store",
	(const struct option_def[]){
		{ "data-dir", "DIR", option_text, FIELD(data_dir),
		  "the folder of the store, the server's key and its socket", AGG_DEFAULT_DATA_DIR },
		{ "clickhouse", "URL", option_text, FIELD(clickhouse_url),
		  "keep the data in ClickHouse instead of in the folder: http[s]://HOST:PORT[/DATABASE], or "
		  "one such URL for each shard, separated by commas" },
		{ "clickhouse-user", "NAME", option_text, FIELD(clickhouse_user), "the ClickHouse user" },
		{ "clickhouse-password-file", "FILE", option_text, FIELD(clickhouse_password_file),
		  "a file that holds that user's password" },
		{ "clickhouse-cluster", "NAME", option_text, FIELD(clickhouse_cluster),
		  "spread the tables over the shards of this ClickHouse cluster" },
		{ 0 },
	},
	sizeof(struct store_config),
};

const struct report_needs scan_needs_all = { .hosts = true,
					     .vms = true,
					     .vcpus = true,
					     .histograms = true,
					     .all_events = true,
					     .cell_measures = true,
					     .waits = true };

int store_make_folder(const char *path, struct error *err)
{
	char *partial = xstrdup(path);
	struct stat status;
	int ret = 0;

	for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		if (!slash[strspn(slash, "/")])
			break;
		*slash = '\0';
		mkdir(partial, 0755);
		*slash = '/';
	}
	free(partial);
	if (mkdir(path, 0750) < 0 && errno != EEXIST)
		ret = error_set(err, -errno,
				"cannot make the folder %s: %m; choose one that you may write to", path);
	else if (stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
		ret = error_set(err, -ENOTDIR, "%s is not a folder; choose another name", path);
	return ret;
}

int store_lock_folder(const char *path, struct error *err)
{
	char *lock_path = xasprintf("%s/" LOCK_FILE, path);
	int fd = open(lock_path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600), ret = fd;

	if (fd < 0)
		ret = error_set(err, -errno,
				"cannot write %s: %m; run this with sudo, or as the folder's owner",
				lock_path);
	else if (flock(fd, LOCK_EX | LOCK_NB) == 0)
		owner_inherit(fd, path);
	else if (errno == EWOULDBLOCK)
		ret = error_set(err, -EBUSY,
				"another `serve` is running on %s; stop it, or choose another --data-dir",
				path);
	else
		ret = error_set(err, -errno, "cannot lock %s: %m; use a local file system", lock_path);
	if (ret < 0 && fd >= 0)
		close(fd);
	free(lock_path);
	return ret;
}

int store_open(struct store **out, const struct store_config *config, enum store_mode mode, struct error *err)
{
	const struct backend *backend = config->clickhouse_url ? &clickhouse_backend : &sqlite_backend;
	struct store_config own = *config;
	int ret;

	if (mode == STORE_CREATE && (ret = store_make_folder(config->data_dir, err)) < 0)
		return error_wrap(err, ret, "--data-dir: ");
	own.monitor = config->monitor ?: store_monitor_new();
	ret = backend->open(out, &own, mode, err);
	if (ret >= 0) {
		(*out)->backend = backend;
		(*out)->monitor = own.monitor;
		(*out)->owns_monitor = !config->monitor;
	} else if (!config->monitor) {
		store_monitor_free(own.monitor);
	}
	return ret;
}

void store_close(struct store *store)
{
	struct store_monitor *monitor;

	if (!store)
		return;
	monitor = store->owns_monitor ? store->monitor : NULL;
	damage_list_release(&store->damage);
	store->backend->close(store);
	store_monitor_free(monitor);
}

const char *store_id(const struct store *store)
{
	return store->id;
}

int store_span(struct store *store, uint64_t *since_ns, uint64_t *until_ns, struct error *err)
{
	return store->backend->span(store, since_ns, until_ns, err);
}

void store_set_deadline(struct store *store, uint64_t deadline_ns)
{
	store->deadline_ns = deadline_ns;
}

int store_check_deadline(const struct store *store, struct error *err)
{
	if (store->deadline_ns && clock_ns(CLOCK_MONOTONIC) > store->deadline_ns)
		return error_set(err, -ETIMEDOUT,
				 "the query takes too long; select fewer hosts or a shorter time");
	return 0;
}

void store_release_claim(struct store *store)
{
	budget_claim_release(&store->claim);
}

void store_set_budget(struct store *store, struct budget *budget)
{
	store_release_claim(store);
	store->claim.budget = budget;
}

int store_claim(struct store *store, int64_t bytes, struct error *err)
{
	int ret = budget_claim_add(&store->claim, bytes);

	if (ret == -EBUSY)
		return error_set(err, ret,
				 "other large queries are using the server's --query-memory; try again");
	if (ret < 0)
		return error_set(
			err, ret,
			"the query needs more than the server's --query-memory of %zu MiB; select fewer "
			"hosts or VMs or a shorter time, or group by less",
			store->claim.budget->limit_bytes >> 20);
	return 0;
}

int store_begin_read(struct store *store, struct error *err)
{
	int ret = 0;

	if (!store->read_depth) {
		damage_list_reset(&store->damage);
		ret = store->backend->begin_read ? store->backend->begin_read(store, err) : 0;
	}
	store->read_depth += ret >= 0;
	return ret;
}

void store_end_read(struct store *store)
{
	if (!--store->read_depth && store->backend->end_read)
		store->backend->end_read(store);
}

uint64_t store_put_interval_ns(const struct store *store)
{
	return store->put_interval_ns;
}

bool compaction_is_due(uint64_t start_ns, uint64_t length_ns, uint64_t touched_ns, uint64_t quiet_ns,
		       uint64_t now_ns)
{
	/* What is dated far ahead would not close, and so never expire. */
	bool closed = start_ns + length_ns + quiet_ns <= now_ns || start_ns > now_ns + NS_PER_MINUTE;

	/* A clock that was set back is no reason to wait. */
	return closed && (now_ns >= touched_ns + quiet_ns || touched_ns > now_ns + quiet_ns);
}

void store_yield(void)
{
	usleep(2000);
}

int store_compact(struct store *store, uint64_t now_ns, struct error *err)
{
	int ret;

	while ((ret = store->backend->compact(store, COMPACT_CLOSED, now_ns, err)) > 0)
		store_yield();
	return ret;
}

int store_backup(struct store *store, const char *folder, struct error *err)
{
	return store->backend->backup(store, folder, err);
}

int store_hosts(struct store *store, struct arena *arena, struct host **hosts, size_t *count,
		struct error *err)
{
	return store->backend->hosts(store, false, arena, hosts, count, err);
}

int store_all_hosts(struct store *store, struct arena *arena, struct host **hosts, size_t *count,
		    struct error *err)
{
	return store->backend->hosts(store, true, arena, hosts, count, err);
}

int store_forget_hosts(struct store *store, const struct strings *names, struct error *err)
{
	/* Few enough for a short transaction, and for one statement of ClickHouse. */
	const size_t step_count = 250;
	int ret = 0;

	for (size_t at = 0; at < names->count && ret >= 0; at += step_count) {
		ret = store->backend->forget_hosts(
			store, &(struct strings){ names->items + at, MIN(step_count, names->count - at) },
			err);
		store_yield();
	}
	return ret;
}

int store_put_records(struct store *store, const char *kind, const struct record *records, size_t count,
		      struct error *err)
{
	return store->backend->put_records(store, kind, records, count, err);
}

int store_get_records(struct store *store, const char *kind, const char *prefix, struct arena *arena,
		      struct record **records, size_t *count, struct error *err)
{
	return store->backend->get_records(store, kind, prefix, arena, records, count, err);
}

void *move_to_arena(void *memory, size_t size_bytes, struct arena *arena)
{
	void *moved = arena_copy(arena, memory ?: "", size_bytes);

	free(memory);
	return moved;
}
