/* names.c: text that many blocks share is stored once and known by number: hosts, profiles and rosters. */
#include <xxhash.h>

#include "aggregator/store/sqlite/db.h"

/* A long scan forgets the rosters that it has read once they take this much. */
#define ROSTER_CACHE_BYTES (64 * 1024 * 1024)

uint32_t db_load_host_names(struct db *db)
{
	sqlite3_stmt *rows;

	if (!db->host_names.count)
		*VECTOR_PUSH(&db->host_names) = "";
	rows = db_query(db, "SELECT id, name FROM hosts WHERE id >= ?", INTEGER(db->host_names.count));
	while (db_row(db, rows) && db_integer(rows, 0) == db->host_names.count)
		*VECTOR_PUSH(&db->host_names) = db_copy(rows, 1, NULL, &db->names);
	return db->host_names.count;
}

const char *db_host_name(struct db *db, uint32_t id)
{
	if (id == NO_HOST)
		return "";
	if (id < db->host_names.count || id < db_load_host_names(db))
		return db->host_names.items[id];
	db_damaged(db, "a host's name");
	return "";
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

const struct profile *db_profile(struct db *db, uint32_t id)
{
	static const struct profile placeholder = { .host_group = "" };
	struct profile *profile = NULL;
	sqlite3_stmt *row;

	if (id < db->profiles.count && db->profiles.items[id])
		return db->profiles.items[id];
	row = db_query(db, "SELECT data FROM profiles WHERE id = ?", INTEGER(id));
	if (db_row(db, row)) {
		size_t size_bytes;
		const char *data = db_copy(row, 0, &size_bytes, &db->names);

		profile = decode_profile(data, size_bytes, &db->names);
	}
	if (!profile) {
		db_damaged(db, "a host's group and labels");
		return &placeholder;
	}
	profile->id = id;
	while (db->profiles.count <= id)
		*VECTOR_PUSH(&db->profiles) = NULL;
	return db->profiles.items[id] = profile;
}

const struct profile *db_add_profile(struct db *db, const char *host_group, const struct labels *labels,
				     unsigned events)
{
	size_t size_bytes;
	const char *data;
	uint32_t number;

	arena_reset(&db->encoded);
	data = encode_profile(host_group, labels, events, &size_bytes, &db->encoded);
	number = keymap_add(&db->profile_numbers, data, size_bytes);
	if (number == db->profile_ids.count) {
		int64_t id =
			db_number(db, 0, "SELECT id FROM profiles WHERE data = ?", BLOB(data, size_bytes));

		if (!id)
			id = db_number(db, 0, "INSERT INTO profiles (data) VALUES (?) RETURNING id",
				       BLOB(data, size_bytes));
		*VECTOR_PUSH(&db->profile_ids) = id;
	}
	return db_profile(db, db->profile_ids.items[number]);
}

const struct roster *db_roster(struct db *db, int64_t id)
{
	struct roster *roster;
	sqlite3_stmt *row;
	const char *data = NULL;
	size_t size_bytes = 0;
	uint32_t number;

	if (db->roster_memory.allocated_bytes > ROSTER_CACHE_BYTES)
		db_forget_rosters(db);
	number = keymap_add(&db->roster_numbers, &id, sizeof(id));
	if (number < db->rosters.count)
		return &db->rosters.items[number];
	roster = VECTOR_PUSH(&db->rosters);
	row = db_query(db, "SELECT data FROM rosters WHERE id = ?", INTEGER(id));
	if (db_row(db, row))
		data = db_copy(row, 0, &size_bytes, &db->roster_memory);
	if (!data || !roster_decode(data, size_bytes, roster, &db->roster_memory)) {
		db_damaged(db, "a list of VMs");
		*roster = (struct roster){ 0 };
	}
	return roster;
}

/* A roster serves one level for this long, so that it can go when that has expired, with no counting. */
static uint64_t scope_ns(enum period period)
{
	return period == PERIOD_QUANTUM ? NS_PER_HOUR : NS_PER_DAY;
}

int64_t db_add_roster(struct db *db, enum period period, const struct summary *summary)
{
	uint64_t since_ns = time_floor(summary->start_ns, scope_ns(period));
	size_t size_bytes;
	const void *data = roster_encode(summary, &size_bytes, &db->encoded);
	uint32_t hash = XXH3_64bits(data, size_bytes);
	int64_t id = db_number(
		db, 0, "SELECT id FROM rosters WHERE period = ? AND scope_ns = ? AND hash = ? AND data = ?",
		INTEGER(period), INTEGER(since_ns), INTEGER(hash), BLOB(data, size_bytes));

	if (id)
		return id;
	db_run(db, "INSERT INTO rosters VALUES (NULL, ?, ?, ?, ?)", INTEGER(period), INTEGER(since_ns),
	       INTEGER(hash), BLOB(data, size_bytes));
	return sqlite3_last_insert_rowid(db->sqlite);
}

void db_drop_rosters(struct db *db, enum period period, uint64_t time_ns)
{
	uint64_t since_ns = time_floor(time_ns, scope_ns(period));

	if (!db_number(db, 0, "SELECT 1 FROM batches WHERE level = ? AND batch_ns >= ? AND batch_ns < ?",
		       INTEGER(level_number((struct level){ DETAIL_VMS, period })), INTEGER(since_ns),
		       INTEGER(since_ns + scope_ns(period))))
		db_run(db, "DELETE FROM rosters WHERE period = ? AND scope_ns = ?", INTEGER(period),
		       INTEGER(since_ns));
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
	arena_reset(&db->names);
	db->host_names.count = db->profiles.count = db->profile_ids.count = 0;
}
