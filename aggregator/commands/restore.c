/* restore.c: `kvmstat-agg restore` puts a backup in the place of the store, but keeps the present keys. */
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "aggregator/commands/copies.h"
#include "aggregator/queries/token.h"
#include "aggregator/receive/restored_keys.h"
#include "aggregator/receive/server_key.h"
#include "common/base/log.h"
#include "common/base/owner.h"
#include "common/cli/command.h"

struct restore {
	const char *backup, *data_dir;
	const char *staging; /* a folder in the data folder, in which the copy is made ready */
	const char *aside;   /* another, for what is replaced */
	bool keeps_keys, has_set_aside;
	struct arena *arena;
};

static const char *path_in(const struct restore *restore, const char *folder, const char *name)
{
	return arena_printf(restore->arena, "%s/%s", folder, name);
}

static int is_file(const struct dirent *entry)
{
	return entry->d_type == DT_REG || entry->d_type == DT_UNKNOWN;
}

/* The names of the files in a folder, in order; none if it cannot be read. */
static struct strings list_files(const struct restore *restore, const char *folder)
{
	struct strings names = { 0 };
	struct dirent **entries = NULL;
	int count = scandir(folder, &entries, is_file, alphasort);

	for (int i = 0; i < count; i++) {
		if (*entries[i]->d_name != '.')
			strings_add(&names, arena_strdup(restore->arena, entries[i]->d_name), restore->arena);
		free(entries[i]);
	}
	free(entries);
	return names;
}

static int prepare_copy(struct restore *restore, struct error *err)
{
	struct verification found = { 0 };
	struct store *copy = NULL;
	int ret = copies_make(&(struct store_config){ restore->backup }, restore->staging, store_backup, err);

	if (ret >= 0)
		ret = store_open(&copy, &(struct store_config){ restore->staging }, STORE_WRITE, err);
	if (ret >= 0)
		ret = copies_verify(copy, stderr, &found, err);
	if (ret >= 0 && found.faults)
		ret = error_set(err, -EBADMSG,
				"the backup is damaged, so nothing was replaced; take another, or restore "
				"what `kvmstat-agg verify` salvages of it");
	if (ret >= 0)
		ret = restored_keys_update(copy, restore->data_dir, err);
	restore->keeps_keys = ret > 0 && !access(path_in(restore, restore->data_dir, SERVER_KEY_FILE), F_OK);
	/* The server's key may have been replaced since, and the agents trust the new one. */
	if (restore->keeps_keys)
		ret = server_key_forget(copy, err);
	store_close(copy);
	return MIN(ret, 0);
}

static int move_file(const struct restore *restore, const char *name, const char *from, const char *to,
		     struct error *err)
{
	if (rename(path_in(restore, from, name), path_in(restore, to, name)) < 0)
		return error_set(err, -errno, "cannot move %s from %s to %s: %m", name, from, to);
	return 0;
}

/* A secret that is in use may have replaced one that leaked, so it stays. */
static bool stays(const struct restore *restore, const struct strings *present, const char *name)
{
	return strings_contain(present, name) &&
	       (!strcmp(name, TOKEN_FILE) || (restore->keeps_keys && !strcmp(name, SERVER_KEY_FILE)));
}

/* A file goes aside together with those whose names start with its own, such as a database's log. */
static int replace_files(struct restore *restore, struct error *err)
{
	struct strings staged = list_files(restore, restore->staging),
		       present = list_files(restore, restore->data_dir);
	int ret = 0;

	for (size_t i = 0; i < present.count && ret >= 0; i++) {
		bool is_replaced = false;

		for (size_t j = 0; j < staged.count; j++)
			is_replaced |= !strncmp(present.items[i], staged.items[j], strlen(staged.items[j]));
		if (!is_replaced || stays(restore, &present, present.items[i]))
			continue;
		restore->has_set_aside = true;
		ret = store_make_folder(restore->aside, err)
			      ?: move_file(restore, present.items[i], restore->data_dir, restore->aside, err);
	}
	for (size_t i = 0; i < staged.count && ret >= 0; i++) {
		int fd = open(path_in(restore, restore->staging, staged.items[i]), O_RDONLY | O_CLOEXEC);

		owner_inherit(fd, restore->data_dir);
		close(fd);
		if (!stays(restore, &present, staged.items[i]))
			ret = move_file(restore, staged.items[i], restore->staging, restore->data_dir, err);
	}
	return ret;
}

static void remove_staging(const struct restore *restore)
{
	struct strings left = list_files(restore, restore->staging);

	for (size_t i = 0; i < left.count; i++)
		unlink(path_in(restore, restore->staging, left.items[i]));
	rmdir(restore->staging);
}

static int run(const struct invocation *call, struct error *err)
{
	const struct store_config *config = options_values(call->options, &store_options);
	struct restore restore = { call->operands.items[0], config->data_dir,
				   .arena = options_arena(call->options) };
	int lock_fd, ret;

	if (config->clickhouse_url)
		return error_set(err, -EUSAGE,
				 "restore is for a store in the data folder; restore ClickHouse with its own "
				 "tools, and then check `kvmstat-agg keys`");
	ret = store_make_folder(config->data_dir, err);
	lock_fd = ret < 0 ? ret : store_lock_folder(config->data_dir, err);
	if (lock_fd < 0)
		return lock_fd;
	restore.staging = path_in(&restore, config->data_dir, "restoring");
	restore.aside = arena_printf(restore.arena, "%s/replaced-%s", config->data_dir,
				     time_rfc3339(clock_ns(CLOCK_REALTIME)).text);
	remove_staging(&restore);
	ret = prepare_copy(&restore, err);
	if (ret >= 0)
		ret = replace_files(&restore, err);
	remove_staging(&restore);
	if (ret >= 0 && syncfs(lock_fd) < 0)
		ret = error_set(err, -errno, "cannot write %s: %m", config->data_dir);
	close(lock_fd);
	if (restore.has_set_aside)
		log_info("what was replaced is in %s; remove it once all is well", restore.aside);
	if (ret >= 0)
		log_info("the backup is restored; start `serve`");
	return ret;
}

const struct command agg_restore_command = {
	.name = "restore",
	.operands = "DIR",
	.min_operands = 1,
	.max_operands = 1,
	.summary = "put a backup in the place of the store",
	.description =
		"DIR is a folder that `backup` made, and is only read. Stop `serve` first. Keys that were "
		"enrolled or revoked since stay so, if the present store can still be read; otherwise the "
		"keys in force are listed. What is replaced is moved into a new folder in the data folder.",
	.groups = { &store_options },
	.default_config = AGG_DEFAULT_CONFIG,
	.run = run,
};
