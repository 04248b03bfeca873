/* state.c: a live agent's own folder, and the file "state" in it. */
#include "agent/send/state.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "agent/proc/files.h"
#include "common/base/log.h"
#include "common/cli/config.h"

#define STATE_FILE "state"
#define STATE_DRAFT "state.new"
/* An empty file that is there from the start of a run to its orderly end. */
#define RUNNING_FILE "running"
#define PLAIN_NAME_BYTES 200
#define LOCK_TRIES 10
#define LOCK_RETRY_US 20000

/* A host's name may be any text. One that is unfit for a folder is mended, and kept apart by a hash. */
static char *folder_of(const char *state_dir, const char *host)
{
	char name[PLAIN_NAME_BYTES + 1];

	snprintf(name, sizeof(name), "%s", host);
	for (char *at = name; *at; at++)
		if (!isalnum((uint8_t)*at) && (at == name || !strchr(".-", *at)))
			*at = '_';
	if (!strcmp(name, host))
		return xasprintf("%s/%s", state_dir, name);
	return xasprintf("%s/%s+%016" PRIx64, state_dir, name, (uint64_t)XXH3_64bits(host, strlen(host)));
}

/* Keys that a later release may add are passed over. */
static int read_entry(void *context, const struct config_entry *entry, struct error *err)
{
	struct agent_state *state = context;
	const char *key = entry->key ?: "";

	if (!strcmp(key, "store"))
		snprintf(state->store_id, sizeof(state->store_id), "%s", entry->value);
	else if (!strcmp(key, "key"))
		snprintf(state->key_id, sizeof(state->key_id), "%s", entry->value);
	else if (!strcmp(key, "dropped-quanta"))
		state->dropped_quanta = strtoul(entry->value, NULL, 10) & UINT32_MAX;
	return 0;
}

static void load(struct agent_state *state)
{
	char *path = xasprintf("%s/" STATE_FILE, state->path);
	struct error err;
	int ret = config_read(path, read_entry, state, &err);

	if (ret < 0 && ret != -ENOENT)
		log_warning("%s; going on without it", err.message);
	free(path);
}

/* Tries for a while, since another agent may hold the lock briefly to see if this spool is abandoned. */
static bool lock_folder(int dir_fd)
{
	for (int tries = 0; tries < LOCK_TRIES; tries++) {
		if (flock(dir_fd, LOCK_EX | LOCK_NB) == 0)
			return true;
		usleep(LOCK_RETRY_US);
	}
	return false;
}

static bool holds_summaries(DIR *dir)
{
	for (struct dirent *file; (file = readdir(dir));)
		if (!fnmatch("*" SPOOL_SUFFIX, file->d_name, 0))
			return true;
	return false;
}

/* A host that was renamed may have left summaries under its old name. */
static void warn_of_abandoned_spools(const char *state_dir)
{
	DIR *all = opendir(state_dir);

	for (struct dirent *entry; all && (entry = readdir(all));) {
		char *path = xasprintf("%s/%s", state_dir, entry->d_name);
		DIR *dir = *entry->d_name == '.' ? NULL : opendir(path);

		if (dir && holds_summaries(dir) && flock(dirfd(dir), LOCK_SH | LOCK_NB) == 0)
			log_warning("%s holds summaries of another host name, and no agent is sending them; "
				    "run one with that --host, or remove the folder",
				    path);
		if (dir)
			closedir(dir);
		free(path);
	}
	if (all)
		closedir(all);
}

static int explain_unwritable(const char *path, int code, struct error *err)
{
	return error_set(err, code, "cannot spool in %s: %s; give a --state-dir that this user may write",
			 path, strerror(-code));
}

int agent_state_probe(const char *state_dir, struct error *err)
{
	char *path = xasprintf("%s/.", state_dir);
	int ret;

	for (char *at = path;; at = dirname(at)) {
		ret = faccessat(AT_FDCWD, at, W_OK | X_OK, AT_EACCESS) < 0 ? -errno : 0;
		if (ret != -ENOENT || !strcmp(at, "."))
			break;
	}
	free(path);
	return ret < 0 ? explain_unwritable(state_dir, ret, err) : 0;
}

int agent_state_open(struct agent_state *state, const char *state_dir, const char *host, struct error *err)
{
	int ret;

	state->path = folder_of(state_dir, host);
	state->last_run = access(state->path, F_OK) == 0 ? LAST_RUN_ENDED : LAST_RUN_NONE;
	/* Only the last is private, so that agents of several users can share the others. */
	ret = file_make_folder(state->path, 0700);
	if (ret == -ENOSPC || ret == -EDQUOT) {
		log_error("cannot make %s: %s; until a restart, the spool is only in memory", state->path,
			  strerror(-ret));
		return 0;
	}
	if (ret >= 0 && ((state->dir_fd = open(state->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
			 faccessat(AT_FDCWD, state->path, W_OK, AT_EACCESS) < 0))
		ret = -errno;
	if (ret < 0)
		return explain_unwritable(state->path, ret, err);
	if (!lock_folder(state->dir_fd)) {
		close(state->dir_fd);
		state->dir_fd = -1;
		return error_set(
			err, -EBUSY,
			"another agent is running as host %s (it holds %s); stop it, or give this one "
			"another --host",
			host, state->path);
	}
	load(state);
	if (faccessat(state->dir_fd, RUNNING_FILE, F_OK, 0) == 0)
		state->last_run = LAST_RUN_KILLED;
	file_write_at(state->dir_fd, RUNNING_FILE, "", 0);
	warn_of_abandoned_spools(state_dir);
	return 0;
}

bool agent_state_save(const struct agent_state *state)
{
	char text[4 * STORE_ID_BYTES];
	int length = snprintf(text, sizeof(text),
			      "version = 1\nstore = %s\nkey = %s\ndropped-quanta = %" PRIu64 "\n",
			      state->store_id, state->key_id, state->dropped_quanta);

	if (state->dir_fd < 0)
		return true;
	if (file_write_at(state->dir_fd, STATE_DRAFT, text, length) < 0)
		return false;
	file_sync_at(state->dir_fd, STATE_DRAFT);
	return renameat(state->dir_fd, STATE_DRAFT, state->dir_fd, STATE_FILE) == 0;
}

void agent_state_close(struct agent_state *state)
{
	if (state->dir_fd >= 0) {
		unlinkat(state->dir_fd, RUNNING_FILE, 0);
		close(state->dir_fd);
	}
	free(state->path);
	*state = AGENT_STATE_NONE;
}
