/* copies.c: makes and checks the copy of a data folder. */
#include "aggregator/commands/copies.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "aggregator/queries/token.h"
#include "common/base/text.h"
#include "common/wire/keyfile.h"

#define MAX_PRINTED_FAULTS 100

static const char *const secrets[] = { SERVER_KEY_FILE, TOKEN_FILE };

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
				 "%s is not empty, and a copy replaces nothing; name a new folder", folder);
}

/* A secret that does not exist is left out: the token is made only with --http. */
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

static int fill_folder(struct store *store, const char *data_dir, const char *folder, store_copier *copy,
		       struct arena *arena, struct error *err)
{
	int ret = 0;

	for (size_t i = 0; i < ARRAY_SIZE(secrets) && ret >= 0; i++)
		ret = copy_secret(arena_printf(arena, "%s/%s", data_dir, secrets[i]),
				  arena_printf(arena, "%s/%s", folder, secrets[i]), err);
	/* Last, so that a folder with a store in it is a whole copy. */
	if (ret >= 0)
		ret = copy(store, folder, err);
	if (ret >= 0)
		return sync_folder(folder, err);
	for (size_t i = 0; i < ARRAY_SIZE(secrets); i++)
		unlink(arena_printf(arena, "%s/%s", folder, secrets[i]));
	return ret;
}

int copies_make(const struct store_config *config, const char *folder, store_copier *copy, struct error *err)
{
	struct arena arena = { 0 };
	struct store *store;
	int ret = store_open(&store, config, STORE_READ, err);

	if (ret < 0)
		return ret;
	ret = store_make_folder(folder, err);
	if (ret >= 0)
		ret = check_empty(folder, err);
	if (ret >= 0)
		ret = fill_folder(store, config->data_dir, folder, copy, &arena, err);
	store_close(store);
	arena_release(&arena);
	return ret;
}

struct fault_printer {
	FILE *out;
	unsigned count;
};

static void print_fault(void *context, const char *fault)
{
	struct fault_printer *printer = context;
	struct arena arena = { 0 };

	if (printer->count++ < MAX_PRINTED_FAULTS)
		fprintf(printer->out, "%s\n", text_printable(&arena, fault));
	arena_release(&arena);
}

int copies_verify(struct store *store, FILE *out, struct verification *found, struct error *err)
{
	struct fault_printer printer = { out };
	int ret;

	*found = (struct verification){ print_fault, &printer };
	ret = store_verify(store, found, err);
	found->context = NULL;
	if (printer.count > MAX_PRINTED_FAULTS)
		fprintf(out, "and %u more\n", printer.count - MAX_PRINTED_FAULTS);
	fflush(out);
	return ret;
}
