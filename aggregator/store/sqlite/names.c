/* names.c: reads, checks, remembers and adds the names of hosts, profiles and rosters. */
#include "aggregator/store/sqlite/names.h"

#include <string.h>
#include <xxhash.h>

#include "aggregator/store/sqlite/checksum.h"
#include "aggregator/store/sqlite/schema.h"

/* A long scan forgets the rosters that it has read once they take this much. */
#define ROSTER_CACHE_BYTES (64 * 1024 * 1024)
#define USUAL_ROSTER_BYTES (32 * 1024)
#define NAME_CACHE_BYTES (16 * 1024 * 1024)
#define PROFILES_AT_ONCE 64
/* Format 1 has no checksums, and an id that damage has made huge must not size an array. */
#define MAX_ID (1 << 27)

_Static_assert(EVENT_KIND_COUNT <= 8, "a profile has a byte for its kinds of event");

static struct bytes copy_bytes(sqlite3_stmt *row, int column, struct arena *arena)
{
	struct bytes bytes;

	bytes.data = (const uint8_t *)db_copy(row, column, &bytes.size, arena);
	return bytes;
}

bool db_read_name(struct db *db, const char *table, sqlite3_stmt *row, struct stored_name *name,
		  struct arena *arena)
{
	int64_t own = checksum_of_columns(row, 2), stored = sqlite3_column_int64(row, 2);
	bool found = db->version == 1 || own == stored;
	sqlite3_stmt *copies = NULL;

	if (!found) {
		store_monitor_request_repair(db->store.monitor);
		row = copies =
			db_query(db, strcmp(table, "hosts") ? "SELECT id, data FROM profiles ORDER BY data"
							    : "SELECT id, name FROM hosts ORDER BY name");
		/* A copy that equals the row shows that it is the checksum that is damaged. */
		while (!found && db_row(db, copies))
			found = checksum_of_columns(copies, 2) == stored ||
				checksum_of_columns(copies, 2) == own;
	}
	if (found)
		*name = (struct stored_name){ sqlite3_column_int64(row, 0),
					      copies ? checksum_of_columns(row, 2) : own,
					      copy_bytes(row, 1, arena) };
	sqlite3_reset(copies);
	return found && name->id >= 0 && name->id < MAX_ID;
}

uint32_t db_load_host_names(struct db *db)
{
	sqlite3_stmt *rows = db->host_names.count
				     ? db_query(db, "SELECT id, name, checksum FROM hosts WHERE id >= ?",
						INTEGER(db->host_names.count))
				     : db_query(db, "SELECT id, name, checksum FROM hosts NOT INDEXED");
	struct stored_name name;

	if (!db->host_names.count)
		*VECTOR_PUSH(&db->host_names) = "";
	while (db_row(db, rows)) {
		if (!db_read_name(db, "hosts", rows, &name, &db->names))
			continue;
		while (db->host_names.count <= (size_t)name.id)
			*VECTOR_PUSH(&db->host_names) = NULL;
		db->host_names.items[name.id] = (const char *)name.text.data;
	}
	return db->host_names.count;
}

const char *db_host_name(struct db *db, uint32_t id)
{
	if (id == NO_HOST)
		return "";
	return id < db->host_names.count || id < db_load_host_names(db) ? db->host_names.items[id] : NULL;
}

uint32_t db_host_id(struct db *db, const char *name)
{
	uint32_t number = keymap_find(&db->host_numbers, name, strlen(name));

	if (number != KEYMAP_NONE)
		return db->host_ids.items[number];
	for (uint32_t end = db_load_host_names(db); db->numbered_hosts < end; db->numbered_hosts++)
		if (keymap_add_text(&db->host_numbers, db->host_names.items[db->numbered_hosts] ?: "") ==
		    db->host_ids.count)
			*VECTOR_PUSH(&db->host_ids) = db->numbered_hosts;
	number = keymap_find(&db->host_numbers, name, strlen(name));
	return number == KEYMAP_NONE ? NO_HOST : db->host_ids.items[number];
}

/* A profile is stored as a byte of events, then its group and each label's key and value, with their NULs. */
static const char *encode_profile(const char *host_group, const struct labels *labels, unsigned events,
				  size_t *size_bytes, struct arena *arena)
{
	char *data, *at;

	*size_bytes = 1 + strlen(host_group) + 1;
	for (size_t i = 0; i < labels->count; i++)
		*size_bytes += strlen(labels->items[i].key) + strlen(labels->items[i].value) + 2;
	data = arena_alloc(arena, *size_bytes);
	*data = (char)events;
	at = stpcpy(data + 1, host_group) + 1;
	for (size_t i = 0; i < labels->count; i++)
		at = stpcpy(stpcpy(at, labels->items[i].key) + 1, labels->items[i].value) + 1;
	return data;
}

static struct profile *decode_profile(const char *data, size_t size_bytes, struct arena *arena)
{
	struct profile *profile = ARENA_NEW(arena, struct profile, 1);
	const char *at = data + 1;
	struct label *labels;
	size_t texts = 0;

	for (size_t i = 1; i < size_bytes; i++)
		texts += !data[i];
	if (texts % 2 == 0)
		return NULL;
	labels = ARENA_NEW(arena, struct label, texts / 2);
	*profile = (struct profile){ at, { labels, texts / 2 }, (uint8_t)*data };
	for (size_t i = 0; i < texts / 2; i++) {
		labels[i].key = at += strlen(at) + 1;
		labels[i].value = at += strlen(at) + 1;
	}
	return profile;
}

static struct profile *find_profile(struct db *db, sqlite3_stmt *rows, uint32_t id)
{
	struct stored_name name;

	while (db_row(db, rows))
		if (db_read_name(db, "profiles", rows, &name, &db->names) && name.id == id)
			return decode_profile((const char *)name.text.data, name.text.size, &db->names);
	return NULL;
}

static const struct profile damaged_profile;

static bool knows_profile(const struct db *db, uint32_t id)
{
	return id < db->profiles.count && db->profiles.items[id];
}

/* `profile` is NULL if it is damaged. */
static void remember_profile(struct db *db, uint32_t id, struct profile *profile)
{
	while (db->profiles.count <= id)
		*VECTOR_PUSH(&db->profiles) = NULL;
	db->profiles.items[id] = profile ?: &damaged_profile;
	if (profile)
		profile->id = id;
}

/* A report needs most profiles, and a search for each costs more than to read it. This skips any damage. */
static void read_neighbouring_profiles(struct db *db, uint32_t id)
{
	const uint64_t first = id - id % PROFILES_AT_ONCE;
	sqlite3_stmt *rows = db_query(db, "SELECT id, data, checksum FROM profiles WHERE id >= ? AND id < ?",
				      INTEGER(first), INTEGER(first + PROFILES_AT_ONCE));

	while (db_row(db, rows)) {
		const uint64_t own_id = db_integer(rows, 0);

		if (own_id - first < PROFILES_AT_ONCE && !knows_profile(db, own_id) &&
		    db_is_sound(db, rows, 2)) {
			const struct bytes data = copy_bytes(rows, 1, &db->names);

			remember_profile(db, own_id,
					 decode_profile((const char *)data.data, data.size, &db->names));
		}
	}
	db_forgive_damage(db);
}

const struct profile *db_profile(struct db *db, uint32_t id)
{
	struct profile *profile;

	if (!knows_profile(db, id) && id < MAX_ID && !db->is_writing && !db->failure)
		read_neighbouring_profiles(db, id);
	if (knows_profile(db, id))
		return db->profiles.items[id] == &damaged_profile ? NULL : db->profiles.items[id];
	/* A damaged id hides its row from a search, and perhaps others too, but not from a walk. */
	profile =
		find_profile(
			db, db_query(db, "SELECT id, data, checksum FROM profiles WHERE id = ?", INTEGER(id)),
			id)
			?: find_profile(db,
					db_query(db, "SELECT id, data, checksum FROM profiles NOT INDEXED"),
					id);
	if (id >= MAX_ID || db->failure)
		return NULL;
	remember_profile(db, id, profile);
	return profile;
}

static int64_t store_profile(struct db *db, const char *data, size_t size_bytes)
{
	int64_t id = db_number(db, 0, "SELECT id FROM profiles WHERE data = ?", BLOB(data, size_bytes));
	sqlite3_stmt *last;

	if (id)
		return id;
	last = db_query(db, "SELECT id, data, checksum FROM profiles ORDER BY id DESC");
	id = db_sound_row(db, last, "a host's group and labels") ? sqlite3_column_int64(last, 0) + 1 : 1;
	sqlite3_reset(last);
	db_run(db, "INSERT INTO profiles VALUES (?, ?, ?)", INTEGER(id), BLOB(data, size_bytes), CHECKSUM);
	if ((size_t)id < db->profiles.count)
		db->profiles.items[id] = NULL;
	return id;
}

const struct profile *db_add_profile(struct db *db, const char *host_group, const struct labels *labels,
				     unsigned events)
{
	static const struct profile placeholder = { .host_group = "" };
	const struct profile *profile;
	size_t size_bytes;
	const char *data;
	uint32_t number;

	arena_reset(&db->encoded);
	data = encode_profile(host_group, labels, events, &size_bytes, &db->encoded);
	number = keymap_add(&db->profile_numbers, data, size_bytes);
	if (number == db->profile_ids.count) {
		uint32_t id = store_profile(db, data, size_bytes);

		*VECTOR_PUSH(&db->profile_ids) = id;
		profile = db_profile(db, id);
		if (!profile || profile_compare(profile, &(struct profile){ host_group, *labels, events }))
			db_damaged(db, "a host's group and labels");
	}
	return db_profile(db, db->profile_ids.items[number]) ?: &placeholder;
}

static uint32_t roster_hash(struct stored_roster stored)
{
	return XXH3_64bits_withSeed(stored.names.data, stored.names.size,
				    stored.labels.size ? XXH3_64bits(stored.labels.data, stored.labels.size)
						       : 0);
}

#define ROSTERS "SELECT " ROSTER_COLUMNS ", checksum, data, labels FROM rosters"
enum { AT_ID, AT_HASH = 3, AT_CHECKSUM, AT_NAMES, AT_LABELS };

static bool has_sound_keys(const struct db *db, sqlite3_stmt *row)
{
	return sqlite3_column_type(row, AT_CHECKSUM) == SQLITE_NULL || db_is_sound(db, row, AT_CHECKSUM);
}

static bool read_roster(struct db *db, int64_t id, bool has_labels, struct roster *roster)
{
	sqlite3_stmt *row = db_query(db, ROSTERS " WHERE id = ?", INTEGER(id));
	struct stored_roster stored = { 0 };

	if (!db_row(db, row) || !has_sound_keys(db, row) ||
	    roster_hash((struct stored_roster){ db_bytes(row, AT_NAMES), db_bytes(row, AT_LABELS) }) !=
		    db_integer(row, AT_HASH))
		return false;
	stored.names = copy_bytes(row, AT_NAMES, &db->roster_memory);
	if (has_labels)
		stored.labels = copy_bytes(row, AT_LABELS, &db->roster_memory);
	return roster_decode(stored, roster, &db->roster_memory);
}

bool db_has_too_many_rosters(const struct db *db)
{
	/* Few and large ones are those of short-lived VMs, and will not be asked for again. */
	return db->roster_memory.allocated_bytes > ROSTER_CACHE_BYTES ||
	       db->roster_memory.allocated_bytes >
		       ROSTER_CACHE_BYTES / 16 + db->rosters.count * USUAL_ROSTER_BYTES;
}

void db_limit_rosters(struct db *db)
{
	if (db_has_too_many_rosters(db))
		db_forget_rosters(db);
}

const struct roster *db_roster(struct db *db, int64_t id, bool has_labels)
{
	const int64_t key[] = { id, has_labels };
	struct roster *roster;
	uint32_t number = keymap_add(&db->roster_numbers, key, sizeof(key));

	if (number == db->rosters.count && !read_roster(db, id, has_labels, VECTOR_PUSH(&db->rosters)))
		db->rosters.items[number].vms = NULL;
	roster = &db->rosters.items[number];
	return roster->vms ? roster : NULL;
}

/* The blocks of one level share rosters within this time. Once it has expired, they go with no counting. */
static uint64_t scope_ns(enum period period)
{
	return period == PERIOD_QUANTUM ? NS_PER_HOUR : NS_PER_DAY;
}

static bool column_equals(sqlite3_stmt *row, int column, struct bytes bytes)
{
	const struct bytes stored = db_bytes(row, column);

	return stored.size == bytes.size && !memcmp(stored.data, bytes.data, bytes.size);
}

int64_t db_add_roster(struct db *db, enum period period, const struct summary *summary)
{
	uint64_t since_ns = time_floor(summary->start_ns, scope_ns(period));
	const struct stored_roster stored = roster_encode(summary, &db->encoded);
	uint32_t hash = roster_hash(stored);
	sqlite3_stmt *rows = db_query(db, ROSTERS " WHERE period = ? AND scope_ns = ? AND hash = ?",
				      INTEGER(period), INTEGER(since_ns), INTEGER(hash));
	int64_t id = 0;

	while (!id && db_row(db, rows))
		if (has_sound_keys(db, rows) && column_equals(rows, AT_NAMES, stored.names) &&
		    column_equals(rows, AT_LABELS, stored.labels))
			id = sqlite3_column_int64(rows, AT_ID);
	sqlite3_reset(rows);
	if (id)
		return id;
	rows = db_query(db, ROSTERS " ORDER BY id DESC");
	if (db_row(db, rows) &&
	    (!has_sound_keys(db, rows) || (id = sqlite3_column_int64(rows, AT_ID)) == INT64_MAX))
		db_damaged(db, "a list of VMs");
	sqlite3_reset(rows);
	if (db->failure)
		return 0;
	db_run(db,
	       "INSERT INTO rosters (" ROSTER_COLUMNS
	       ", checksum, data, labels) VALUES (?, ?, ?, ?, ?, ?, ?)",
	       INTEGER(id + 1), INTEGER(period), INTEGER(since_ns), INTEGER(hash), CHECKSUM,
	       BLOB(stored.names.data, stored.names.size), BLOB(stored.labels.data, stored.labels.size));
	return id + 1;
}

bool db_drop_rosters(struct db *db, enum period period, uint64_t batch_ns)
{
	uint64_t since_ns = time_floor(batch_ns, scope_ns(period));

	if (db_number(db, 0,
		      "SELECT 1 FROM batches WHERE level = ? AND batch_ns >= ? AND batch_ns < ?"
		      " AND batch_ns != ?",
		      INTEGER(level_number((struct level){ DETAIL_VMS, period })), INTEGER(since_ns),
		      INTEGER(since_ns + scope_ns(period)), INTEGER(batch_ns)))
		return false;
	db_run(db,
	       "DELETE FROM rosters WHERE id IN (SELECT id FROM rosters WHERE period = ? AND scope_ns = ? "
	       "LIMIT 64)",
	       INTEGER(period), INTEGER(since_ns));
	return !db->failure && sqlite3_changes(db->sqlite);
}

void db_forget_rosters(struct db *db)
{
	keymap_reset(&db->roster_numbers);
	arena_reset(&db->roster_memory);
	db->rosters.count = 0;
}

void db_forget_names(struct db *db)
{
	keymap_reset(&db->profile_numbers);
	keymap_reset(&db->host_numbers);
	arena_reset(&db->names);
	db->numbered_hosts = db->host_ids.count = db->host_names.count = db->profiles.count =
		db->profile_ids.count = 0;
}

void db_follow_names(struct db *db)
{
	int64_t generation;

	if (db->version < 2 || db->failure)
		return;
	/* A store whose own row is damaged must still be readable, and then nothing is remembered. */
	generation = db_number(db, db->names_generation + 1, "SELECT names_generation FROM store");
	db_forgive_damage(db);
	if (generation != db->names_generation || db->names.allocated_bytes > NAME_CACHE_BYTES)
		db_forget_names(db);
	db->names_generation = generation;
}
