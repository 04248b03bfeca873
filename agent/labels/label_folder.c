/* label_folder.c: the thread that reads the folder, and the look-up in what it read last. */
#include "agent/labels/label_folder.h"

#include <dirent.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "agent/labels/folder_watch.h"
#include "agent/labels/label_file.h"
#include "agent/labels/lasting_faults.h"
#include "common/base/daemon.h"
#include "common/base/log.h"
#include "common/base/times.h"

#define PATIENCE_NS NS_PER_S
/* A reading is due every few seconds, so one that has not ended for this long hangs. */
#define HUNG_NS (NS_PER_MS * 3 * FOLDER_WATCH_INTERVAL_MS)

struct filed_labels {
	struct labels labels;
	uint64_t removed_ns; /* when its file was found to be gone; or 0 */
};

/* What one reading found. It starts zeroed. */
struct label_files {
	struct keymap names;
	VECTOR(struct filed_labels) items;
	struct arena arena;
};

struct label_folder {
	const char *path;
	pthread_t thread;
	int stop_fd;
	uint64_t warned_ns;

	pthread_mutex_t lock; /* of the rest; never held while a file is touched */
	pthread_cond_t has_read;
	struct label_files files;
	uint64_t read_ns;    /* when the last reading ended, or the thread was started */
	uint64_t applied_ns; /* the end of the last summary */
	bool is_read;
};

static void release_files(struct label_files *files)
{
	keymap_release(&files->names);
	free(files->items.items);
	arena_release(&files->arena);
}

static void add_file(struct label_files *files, const char *name, const struct labels *labels,
		     uint64_t removed_ns)
{
	char uuid[LABEL_FILE_UUID_LENGTH + 1];

	name = label_file_uuid(name, uuid) ? uuid : name;
	if (keymap_add(&files->names, name, strlen(name)) == files->items.count)
		*VECTOR_PUSH(&files->items) =
			(struct filed_labels){ labels_copy(labels, &files->arena), removed_ns };
}

/* Returns false if it is not known what the folder holds. */
static bool read_files(const char *path, struct label_files *files, struct lasting_faults *faults)
{
	DIR *listing = opendir(path);
	struct arena scratch = { 0 };
	const struct dirent *entry;
	bool has_failed;

	if (!listing && errno == ENOENT)
		return true;
	if (!listing) {
		lasting_faults_note(faults, "cannot read the labels of VMs in %s: %m", path);
		return false;
	}
	for (errno = 0; (entry = readdir(listing)); arena_reset(&scratch), errno = 0) {
		struct labels labels;
		struct error err;
		int ret;

		if (*entry->d_name == '.')
			continue;
		if (files->items.count == LABEL_FOLDER_MAX_FILES) {
			lasting_faults_note(faults,
					    "%s has over %d files, and the rest are not read; remove those "
					    "of VMs that are gone",
					    path, LABEL_FOLDER_MAX_FILES);
			break;
		}
		ret = label_file_read(arena_printf(&scratch, "%s/%s", path, entry->d_name), &labels, &scratch,
				      &err);
		if (ret == -ENOENT)
			continue;
		if (ret < 0)
			lasting_faults_note(faults, "a file of VM labels is left out: %s", err.message);
		add_file(files, entry->d_name, &labels, 0);
	}
	has_failed = !entry && errno;
	if (has_failed)
		lasting_faults_note(faults, "cannot list all the labels of VMs in %s: %m", path);
	closedir(listing);
	arena_release(&scratch);
	return !has_failed;
}

/* The caller holds the lock. `files` gets the old ones in return. */
static void replace_files(struct label_folder *folder, struct label_files *files)
{
	struct label_files old = folder->files;

	for (uint32_t i = 0; i < old.items.count && files->items.count < (size_t)2 * LABEL_FOLDER_MAX_FILES;
	     i++) {
		uint64_t removed_ns = old.items.items[i].removed_ns ?: folder->read_ns;

		if (removed_ns >= folder->applied_ns)
			add_file(files, keymap_key(&old.names, i), &old.items.items[i].labels, removed_ns);
	}
	folder->files = *files;
	*files = old;
}

static void *keep_reading(void *context)
{
	struct label_folder *folder = context;
	struct lasting_faults faults = { 0 };
	struct folder_watch watch;

	folder_watch_open(&watch, (struct strings){ &folder->path, 1 });
	do {
		struct label_files files = { 0 };
		bool is_known = read_files(folder->path, &files, &faults);

		lasting_faults_end_round(&faults);
		pthread_mutex_lock(&folder->lock);
		folder->read_ns = clock_ns(CLOCK_MONOTONIC);
		folder->is_read = true;
		if (is_known)
			replace_files(folder, &files);
		pthread_cond_signal(&folder->has_read);
		pthread_mutex_unlock(&folder->lock);
		release_files(&files);
	} while (folder_watch_wait(&watch, folder->stop_fd));
	folder_watch_close(&watch);
	lasting_faults_release(&faults);
	return NULL;
}

static void release_folder(struct label_folder *folder)
{
	if (folder->stop_fd >= 0)
		close(folder->stop_fd);
	release_files(&folder->files);
	pthread_cond_destroy(&folder->has_read);
	pthread_mutex_destroy(&folder->lock);
	free((char *)folder->path);
	free(folder);
}

int label_folder_new(struct label_folder **out, const char *path, struct error *err)
{
	struct label_folder *folder = xcalloc(1, sizeof(*folder));

	folder->path = xstrdup(path);
	folder->read_ns = clock_ns(CLOCK_MONOTONIC);
	pthread_mutex_init(&folder->lock, NULL);
	pthread_cond_init(&folder->has_read, NULL);
	folder->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (folder->stop_fd < 0 || !daemon_start_thread(&folder->thread, keep_reading, folder)) {
		int ret = error_set(err, -errno, "cannot start the thread that reads --vm-labels: %m");

		release_folder(folder);
		return ret;
	}
	*out = folder;
	return 0;
}

static struct timespec patience_end(clockid_t clock)
{
	return time_as_timespec(clock_ns(clock) + PATIENCE_NS);
}

void label_folder_free(struct label_folder *folder)
{
	struct timespec end = patience_end(CLOCK_REALTIME);

	if (!folder)
		return;
	eventfd_write(folder->stop_fd, 1);
	/* A thread that hangs keeps what it uses until the process ends. */
	if (pthread_timedjoin_np(folder->thread, NULL, &end) == 0)
		release_folder(folder);
	else
		pthread_detach(folder->thread);
}

void label_folder_await(struct label_folder *folder)
{
	struct timespec end = patience_end(CLOCK_MONOTONIC);

	pthread_mutex_lock(&folder->lock);
	while (!folder->is_read &&
	       pthread_cond_clockwait(&folder->has_read, &folder->lock, CLOCK_MONOTONIC, &end) == 0)
		continue;
	pthread_mutex_unlock(&folder->lock);
}

static const struct labels *find_labels(const struct label_folder *folder, const char *name)
{
	char uuid[LABEL_FILE_UUID_LENGTH + 1];
	const struct filed_labels *found;
	uint32_t number;

	name = label_file_uuid(name, uuid) ? uuid : name;
	number = keymap_find(&folder->files.names, name, strlen(name));
	if (number == KEYMAP_NONE)
		return NULL;
	found = &folder->files.items.items[number];
	return found->removed_ns && found->removed_ns < folder->applied_ns ? NULL : &found->labels;
}

/* A file's labels replace those from the command line, except Proxmox's `vmid`, which tells VMs apart. */
static void label_vm(const struct label_folder *folder, struct vm *vm, struct arena *arena)
{
	const struct labels own = vm->labels;
	const char *number = labels_get(&own, VM_LABEL_PROXMOX_ID);
	const char *const names[] = { vm->id, number ?: "", vm->name };
	const struct labels *filed = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(names) && !filed; i++)
		filed = find_labels(folder, names[i]);
	if (!filed)
		return;
	vm->labels = labels_copy(filed, arena);
	for (const struct label *label = own.items; label != END_OF(&own); label++)
		if (label->value == number || !labels_get(filed, label->key))
			labels_set(&vm->labels, label->key, label->value, arena);
}

void label_folder_label_vm(struct label_folder *folder, struct vm *vm, struct arena *arena)
{
	pthread_mutex_lock(&folder->lock);
	label_vm(folder, vm, arena);
	pthread_mutex_unlock(&folder->lock);
}

void label_folder_apply(struct label_folder *folder, struct summary *summary, uint64_t end_ns,
			struct arena *arena)
{
	struct vm *vms = ARENA_NEW(arena, struct vm, summary->vm_count);
	bool hangs;

	pthread_mutex_lock(&folder->lock);
	for (size_t i = 0; i < summary->vm_count; i++) {
		vms[i] = summary->vms[i];
		label_vm(folder, &vms[i], arena);
	}
	folder->applied_ns = end_ns;
	hangs = end_ns > folder->read_ns + HUNG_NS;
	pthread_mutex_unlock(&folder->lock);
	summary->vms = vms;
	if (hangs && log_is_due(&folder->warned_ns, NS_PER_HOUR))
		log_warning("%s has not been read for %s, so VMs keep the labels that they had; check its "
			    "file system",
			    folder->path, duration_exact(HUNG_NS).text);
}
