/* backup.c: `kvmstat-agg backup` copies the store and the secrets beside it into a new folder. */
#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "aggregator/store/store.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/cli/command.h"
#include "common/wire/keyfile.h"

static const char *const secrets[] = { SERVER_KEY_FILE, "token" };

static int check_empty(const char *folder, struct error *err)
{
	DIR *entries = opendir(folder);
	struct dirent *entry;
	bool empty = true;

	if (!entries)
		return error_set(err, -errno, "cannot read %s: %m", folder);
	while (empty && (entry = readdir(entries)))
		empty = !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..") ||
			!strcmp(entry->d_name, "lost+found");
	closedir(entries);
	return empty ? 0
		     : error_set(err, -EEXIST,
				 "%s is not empty, and a backup replaces nothing; name a new folder", folder);
}

/* One that was never made is no fault. */
static int copy_secret(const char *from, const char *to, struct error *err)
{
	int in = open(from, O_RDONLY | O_CLOEXEC), out, ret = 0;
	struct stat status;

	if (in < 0)
		return errno == ENOENT
			       ? 0
			       : error_set(err, -errno,
					   "cannot read %s: %m; run this as its owner, or with sudo", from);
	out = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (out < 0 || fstat(in, &status) < 0 || sendfile(out, in, NULL, status.st_size) != status.st_size ||
	    fsync(out) < 0)
		ret = error_set(err, -errno, "cannot write %s: %m", to);
	close(in);
	if (out >= 0)
		close(out);
	return ret;
}

static int sync_folder(const char *folder, struct error *err)
{
	int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int ret = fd < 0 || fsync(fd) < 0 ? error_set(err, -errno, "cannot write %s: %m", folder) : 0;

	if (fd >= 0)
		close(fd);
	return ret;
}

static int fill_folder(struct store *store, const char *data_dir, const char *folder, struct arena *arena,
		       struct error *err)
{
	int ret = 0;

	for (size_t i = 0; i < ARRAY_SIZE(secrets) && ret >= 0; i++)
		ret = copy_secret(arena_printf(arena, "%s/%s", data_dir, secrets[i]),
				  arena_printf(arena, "%s/%s", folder, secrets[i]), err);
	/* Last, so that a folder with a store in it is a whole backup. */
	if (ret >= 0)
		ret = store_backup(store, folder, err);
	if (ret >= 0)
		return sync_folder(folder, err);
	for (size_t i = 0; i < ARRAY_SIZE(secrets); i++)
		unlink(arena_printf(arena, "%s/%s", folder, secrets[i]));
	return ret;
}

static int run(const struct invocation *call, struct error *err)
{
	const struct store_config *config = options_values(call->options, &store_options);
	struct arena *arena = options_arena(call->options);
	const char *folder = call->operands.items[0];
	struct store *store;
	int ret = store_open(&store, config, STORE_READ, err);

	if (ret < 0)
		return ret;
	ret = store_make_folder(folder, err);
	if (ret >= 0)
		ret = check_empty(folder, err);
	if (ret >= 0)
		ret = fill_folder(store, config->data_dir, folder, arena, err);
	store_close(store);
	if (ret >= 0)
		log_info("the backup is complete; to restore it, start: kvmstat-agg serve --data-dir %s",
			 text_shell_word(arena, folder));
	return ret;
}

const struct command agg_backup_command = {
	.name = "backup",
	.operands = "DIR",
	.min_operands = 1,
	.max_operands = 1,
	.summary = "copy the store, the keys and the alert state into a new folder",
	.description = "The copy is of one instant, and `serve` may go on running. DIR must be new or empty. "
		       "It holds the "
		       "server's secret key, so guard it as you do the data folder. To restore, start "
		       "`serve` with the copy as "
		       "its --data-dir: enrolled agents carry on.",
	.groups = { &store_options },
	.default_config = AGG_DEFAULT_CONFIG,
	.run = run,
};
