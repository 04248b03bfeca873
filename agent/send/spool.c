/* spool.c: the summaries that no aggregator has acknowledged yet, a file to each. */
#include "agent/send/spool.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/proc/files.h"
#include "common/base/log.h"
#include "common/base/times.h"

/* The limit is on the disk's use, and a file takes whole blocks. */
#define BLOCK_BYTES 4096
#define LOG_INTERVAL_NS (10 * NS_PER_MINUTE)

struct spool {
	struct agent_state *state;
	VECTOR(struct spool_entry) entries;
	uint64_t next_number;
	uint64_t limit_bytes, used_bytes, memory_bytes;
	uint64_t full_logged_ns, unwritable_logged_ns;
};

struct file_name {
	char text[64];
};

static struct file_name name_of(const struct spool_entry *entry)
{
	struct file_name name;

	if (entry->start_ns == SPOOL_UNDATED)
		snprintf(name.text, sizeof(name.text), "%010" PRIu64 SPOOL_SUFFIX, entry->number);
	else
		snprintf(name.text, sizeof(name.text), "%010" PRIu64 "-%" PRIu64 SPOOL_SUFFIX, entry->number,
			 entry->start_ns);
	return name;
}

static bool parse_name(const char *name, struct spool_entry *entry)
{
	char *end;

	entry->number = strtoull(name, &end, 10);
	entry->start_ns = *end == '-' ? strtoull(end + 1, NULL, 10) : SPOOL_UNDATED;
	return entry->number < INT64_MAX && !strcmp(name, name_of(entry).text);
}

static uint64_t footprint(const struct spool_entry *entry)
{
	return (entry->size_bytes + BLOCK_BYTES - 1ull) / BLOCK_BYTES * BLOCK_BYTES;
}

static int compare_entries(const void *a, const void *b)
{
	return COMPARE(((const struct spool_entry *)a)->number, ((const struct spool_entry *)b)->number);
}

static void take_up_files(struct spool *spool)
{
	DIR *dir = opendir(spool->state->path);

	for (struct dirent *file; dir && (file = readdir(dir));) {
		struct spool_entry entry = { 0 };
		struct stat status;

		if (!parse_name(file->d_name, &entry) || fstatat(dirfd(dir), file->d_name, &status, 0) < 0 ||
		    !S_ISREG(status.st_mode))
			continue;
		/* A longer file is none of ours, and will fail its checksum. */
		entry.size_bytes = MIN(status.st_size, WIRE_MAX_BYTES);
		entry.synced = true;
		*VECTOR_PUSH(&spool->entries) = entry;
		spool->used_bytes += footprint(&entry);
		spool->next_number = MAX(spool->next_number, entry.number + 1);
	}
	if (dir)
		closedir(dir);
	qsort(spool->entries.items, spool->entries.count, sizeof(struct spool_entry), compare_entries);
	/* The last run may have been killed before it could flush. */
	if (spool->entries.count)
		spool->entries.items[spool->entries.count - 1].synced = false;
}

struct spool *spool_new(struct agent_state *state, uint64_t limit_bytes)
{
	struct spool *spool = xcalloc(1, sizeof(*spool));

	*spool = (struct spool){ .state = state, .limit_bytes = limit_bytes, .next_number = 1 };
	VECTOR_RESERVE(&spool->entries, 1);
	if (state->dir_fd >= 0)
		take_up_files(spool);
	if (spool->entries.count)
		log_info("%zu summaries from before wait in %s", spool->entries.count, state->path);
	return spool;
}

void spool_free(struct spool *spool)
{
	size_t lost = 0;

	if (!spool)
		return;
	spool_flush(spool);
	for (size_t i = 0; i < spool->entries.count; i++) {
		lost += spool->entries.items[i].data != NULL;
		free(spool->entries.items[i].data);
	}
	spool->state->dropped_quanta += lost;
	if (spool->limit_bytes && lost)
		log_error("%zu summaries are lost: neither an aggregator nor the disk took them", lost);
	if (spool->entries.count > lost)
		log_info("%zu summaries stay in %s for the next run", spool->entries.count - lost,
			 spool->state->path);
	free(spool->entries.items);
	free(spool);
}

struct spool_entry *spool_entries(struct spool *spool, size_t *count)
{
	*count = spool->entries.count;
	return spool->entries.items;
}

size_t spool_position(const struct spool *spool, uint64_t number)
{
	size_t low = 0, high = spool->entries.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (spool->entries.items[middle].number < number)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct spool_entry *spool_find(struct spool *spool, uint64_t number)
{
	size_t at = spool_position(spool, number);

	if (at == spool->entries.count || spool->entries.items[at].number != number)
		return NULL;
	return &spool->entries.items[at];
}

uint64_t spool_next_number(const struct spool *spool)
{
	return spool->next_number;
}

uint64_t spool_bytes(const struct spool *spool)
{
	return spool->used_bytes;
}

static bool write_entry(struct spool *spool, struct spool_entry *entry)
{
	int ret = file_write_at(spool->state->dir_fd, name_of(entry).text, entry->data, entry->size_bytes);

	if (ret < 0) {
		if (log_is_due(&spool->unwritable_logged_ns, LOG_INTERVAL_NS))
			log_error("cannot spool in %s: %s; up to %d MiB of summaries wait in memory until "
				  "there is room",
				  spool->state->path, strerror(-ret), SPOOL_MEMORY_BYTES >> 20);
		return false;
	}
	free(entry->data);
	entry->data = NULL;
	spool->memory_bytes -= footprint(entry);
	return true;
}

static bool write_entries(struct spool *spool)
{
	if (spool->state->dir_fd < 0)
		return true; /* Without a folder, no write can be retried. */
	for (size_t i = 0; spool->memory_bytes && i < spool->entries.count; i++)
		if (spool->entries.items[i].data && !write_entry(spool, &spool->entries.items[i]))
			return false;
	return true;
}

static bool is_over_limit(struct spool *spool)
{
	/* Dropping a file may have made room on a full disk. */
	if (spool->memory_bytes > SPOOL_MEMORY_BYTES)
		write_entries(spool);
	return spool->used_bytes > spool->limit_bytes || spool->memory_bytes > SPOOL_MEMORY_BYTES;
}

/* The newest always stays, however small the limit. */
static void make_room(struct spool *spool)
{
	while (spool->entries.count > 1 && is_over_limit(spool)) {
		if (log_is_due(&spool->full_logged_ns, LOG_INTERVAL_NS))
			log_warning(
				"the spool is full, so the oldest summaries go, and reports will show a gap; "
				"bring an aggregator back, or raise --spool-size");
		spool_drop(spool, &spool->entries.items[0]);
	}
}

void spool_add(struct spool *spool, uint8_t *data, size_t size_bytes, uint64_t start_ns)
{
	struct spool_entry *entry = VECTOR_PUSH(&spool->entries);

	*entry = (struct spool_entry){
		.number = spool->next_number++, .start_ns = start_ns, .data = data, .size_bytes = size_bytes
	};
	spool->used_bytes += footprint(entry);
	spool->memory_bytes += footprint(entry);
	/* With any that a full disk had refused, oldest first. */
	write_entries(spool);
	if (spool->limit_bytes)
		make_room(spool);
}

int spool_read(struct spool *spool, const struct spool_entry *entry, struct spool_record *record,
	       struct arena *arena, struct error *err)
{
	uint8_t *data;
	ssize_t size_bytes;
	int fd, ret;

	if (entry->data)
		return spool_record_unpack((struct bytes){ entry->data, entry->size_bytes }, record, arena,
					   err);
	data = arena_alloc(arena, entry->size_bytes);
	fd = openat(spool->state->dir_fd, name_of(entry).text, O_RDONLY | O_CLOEXEC);
	size_bytes = fd < 0 ? -1 : read(fd, data, entry->size_bytes);
	if (size_bytes < 0)
		ret = error_set(err, -errno, "%m");
	else
		ret = spool_record_unpack((struct bytes){ data, size_bytes }, record, arena, err);
	if (fd >= 0)
		close(fd);
	return ret < 0 ? error_wrap(err, ret, "%s/%s: ", spool->state->path, name_of(entry).text) : 0;
}

void spool_date(struct spool *spool, struct spool_entry *entry, uint64_t start_ns)
{
	struct file_name undated = name_of(entry);
	int dir_fd = spool->state->dir_fd;

	entry->start_ns = start_ns;
	if (entry->data)
		return;
	/* If the disk refuses, the summary is still sent: its identity keeps it from counting twice. */
	if (renameat(dir_fd, undated.text, dir_fd, name_of(entry).text) < 0)
		entry->start_ns = SPOOL_UNDATED;
	else
		fsync(dir_fd);
}

void spool_remove(struct spool *spool, struct spool_entry *entry)
{
	struct spool_entry *end = spool->entries.items + spool->entries.count;

	if (entry->data)
		spool->memory_bytes -= footprint(entry);
	else
		unlinkat(spool->state->dir_fd, name_of(entry).text, 0);
	spool->used_bytes -= footprint(entry);
	free(entry->data);
	memmove(entry, entry + 1, (end - entry - 1) * sizeof(*entry));
	spool->entries.count--;
}

void spool_drop(struct spool *spool, struct spool_entry *entry)
{
	spool->state->dropped_quanta++;
	spool_remove(spool, entry);
}

bool spool_flush(struct spool *spool)
{
	bool all_written = write_entries(spool), any_synced = false;

	for (size_t i = 0; i < spool->entries.count; i++) {
		struct spool_entry *entry = &spool->entries.items[i];

		if (!entry->data && !entry->synced) {
			file_sync_at(spool->state->dir_fd, name_of(entry).text);
			entry->synced = any_synced = true;
		}
	}
	if (any_synced)
		fsync(spool->state->dir_fd);
	return all_written;
}
