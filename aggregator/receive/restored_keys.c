/* restored_keys.c: carries enrolments and revocations over to a restored store. */
#include "aggregator/receive/restored_keys.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "aggregator/receive/keys.h"
#include "common/base/log.h"

int restored_keys_write_note(const char *folder, const char *data_dir, struct error *err)
{
	char *source = realpath(data_dir, NULL), *path = xasprintf("%s/" BACKUP_NOTE_FILE, folder);
	FILE *note = fopen(path, "wxe");
	int ret = 0;

	if (!note || fputs(source ?: data_dir, note) < 0 || fflush(note) || fsync(fileno(note)) < 0)
		ret = error_set(err, -errno, "cannot write %s: %m", path);
	if (note)
		fclose(note);
	free(source);
	free(path);
	return ret;
}

/* Returns false if there is no such store, or its keys may be incomplete. */
static bool read_later_keys(struct store *store, const char *later_dir, struct arena *arena,
			    struct enrolled_key **keys, size_t *count)
{
	struct store *later = NULL;
	struct error ignored;
	bool is_read = later_dir &&
		       store_open(&later, &(struct store_config){ later_dir }, STORE_READ, &ignored) >= 0 &&
		       !strcmp(store_id(later), store_id(store)) &&
		       keys_list(later, arena, keys, count, &ignored) >= 0;

	store_close(later);
	return is_read;
}

static void warn_of_key(const struct enrolled_key *key)
{
	log_warning("key %s of group %s%s%s is in force; if it was revoked after the backup, run: "
		    "kvmstat-agg revoke %s",
		    key->id, key->host_group, *key->host ? ", host " : "", key->host, key->id);
}

int restored_keys_update(struct store *store, const char *later_dir, struct error *err)
{
	struct enrolled_key *keys = NULL, *later = NULL;
	size_t count = 0, later_count = 0;
	struct arena arena = { 0 };
	bool has_later = read_later_keys(store, later_dir, &arena, &later, &later_count);
	int ret = keys_list(store, &arena, &keys, &count, err);

	for (size_t i = 0; ret >= 0 && has_later && i < later_count; i++) {
		const struct enrolled_key *own = keys_find(keys, count, later[i].id);

		if (own && (own->revoked_ns || !later[i].revoked_ns))
			continue;
		ret = keys_put(store, &later[i], err);
		if (ret >= 0)
			log_info("key %s of group %s was %s after the backup, and stays so", later[i].id,
				 later[i].host_group, later[i].revoked_ns ? "revoked" : "enrolled");
	}
	for (size_t i = 0; ret >= 0 && i < count; i++)
		if (!keys[i].revoked_ns && !(has_later && keys_find(later, later_count, keys[i].id)))
			warn_of_key(&keys[i]);
	arena_release(&arena);
	return ret < 0 ? ret : has_later;
}

int restored_keys_follow_note(struct store *store, const char *data_dir, struct error *err)
{
	char source[PATH_MAX] = "", *here = realpath(data_dir, NULL),
	     *path = xasprintf("%s/" BACKUP_NOTE_FILE, data_dir);
	FILE *note = fopen(path, "re");
	int ret = 0;

	if (note) {
		bool is_elsewhere =
			fread(source, 1, sizeof(source) - 1, note) && here && strcmp(source, here);

		fclose(note);
		log_info("this data folder is a backup of %s", source);
		ret = restored_keys_update(store, is_elsewhere ? source : NULL, err);
		if (ret >= 0)
			unlink(path);
	}
	free(here);
	free(path);
	return MIN(ret, 0);
}
