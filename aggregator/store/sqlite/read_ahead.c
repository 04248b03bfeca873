/*
 * read_ahead.c: sends bundles of parts through a pipeline, during which only load_bundle uses the database.
 *
 * The pipeline is run again whenever all that is in it must be visited first: before rosters are forgotten,
 * before damage is noted, and after a large part, so that memory holds only one of those.
 */
#include "aggregator/store/sqlite/read_ahead.h"

#include <stdlib.h>

#include "aggregator/store/sqlite/names.h"

/* As stored. A bundle is worth handing to another thread, and still fits the CPU's cache once decoded. */
#define BUNDLE_BYTES (64 * 1024)
#define LARGE_BUNDLE_BYTES (256 * 1024)
/* For a usual bundle once it is decoded. An arena that grew to this size would map twice as many pages. */
#define BUNDLE_ROOM_BYTES (2 * 1024 * 1024)
/* Fewer parts than this are read before a thread, and the memory of its bundles, would have paid off. */
#define LEAST_PARTS_FOR_HELP 200

struct bundled_part {
	const struct part *part;
	struct loaded_part loaded;
	struct summary summary;
	bool is_sound;
};

struct bundle {
	VECTOR(struct bundled_part) parts;
	struct arena *arena;
};

struct reading {
	struct db *db;
	const struct scan *scan;
	const struct part *next, *end;
	struct bundle bundles[PIPELINE_SLOTS];
	bool has_help;		    /* without it, a bundle is one part */
	const struct part *damaged; /* that has stopped the pipeline */
	struct error *err;
	int ret;
};

static bool load_bundle(void *context, unsigned slot)
{
	struct reading *reading = context;
	struct bundle *bundle = &reading->bundles[slot];
	bool has_more;

	bundle->parts.count = 0;
	bundle->arena = &reading->db->bundles[slot];
	if (!bundle->arena->blocks)
		arena_alloc(bundle->arena, BUNDLE_ROOM_BYTES);
	arena_reset(bundle->arena);
	do {
		struct bundled_part *item = VECTOR_PUSH(&bundle->parts);

		item->part = reading->next++;
		item->is_sound =
			part_load(reading->db, item->part, reading->scan, &item->loaded, bundle->arena);
		has_more = reading->next < reading->end && !reading->db->failure &&
			   !db_has_too_many_rosters(reading->db);
	} while (has_more && reading->has_help && bundle->arena->allocated_bytes < BUNDLE_BYTES);
	return has_more && bundle->arena->allocated_bytes < LARGE_BUNDLE_BYTES;
}

static void decode_bundle(void *context, unsigned slot)
{
	struct reading *reading = context;
	struct bundle *bundle = &reading->bundles[slot];

	for (struct bundled_part *item = bundle->parts.items; item != END_OF(&bundle->parts); item++)
		item->is_sound = item->is_sound &&
				 part_decode(&item->loaded, reading->scan, &item->summary, bundle->arena);
}

static bool visit_bundle(void *context, unsigned slot)
{
	struct reading *reading = context;
	const struct bundle *bundle = &reading->bundles[slot];
	const struct scan *scan = reading->scan;

	reading->ret = store_check_deadline(&reading->db->store, reading->err);
	for (const struct bundled_part *item = bundle->parts.items;
	     item != END_OF(&bundle->parts) && reading->ret >= 0; item++) {
		if (!item->is_sound) {
			reading->damaged = item->part;
			return false;
		}
		reading->ret = scan->visit(scan->context, &item->summary, reading->err);
	}
	return reading->ret >= 0;
}

static void visit_or_note_damaged(struct reading *reading)
{
	struct summary summary;

	if (part_read(reading->db, reading->damaged, reading->scan, &summary))
		reading->ret = reading->scan->visit(reading->scan->context, &summary, reading->err);
	else
		part_note_damaged(reading->db, reading->damaged);
	reading->next = reading->damaged + 1;
	reading->damaged = NULL;
}

int read_ahead_visit(struct db *db, const struct scan *scan, const struct part *parts, size_t count,
		     struct error *err)
{
	static const struct pipeline_steps steps = { load_bundle, decode_bundle, visit_bundle };
	struct reading reading = { db, scan, parts, parts + count, .err = err };

	reading.has_help = count >= LEAST_PARTS_FOR_HELP && pipeline_can_have_help();
	while (reading.next < reading.end && reading.ret >= 0 && !db->failure) {
		db_limit_rosters(db);
		pipeline_run(&steps, &reading, reading.has_help);
		for (size_t slot = 0; slot < PIPELINE_SLOTS; slot++)
			if (db->bundles[slot].allocated_bytes > BUNDLE_ROOM_BYTES)
				arena_release(&db->bundles[slot]);
		if (reading.damaged)
			visit_or_note_damaged(&reading);
	}
	for (size_t slot = 0; slot < PIPELINE_SLOTS; slot++)
		free(reading.bundles[slot].parts.items);
	return reading.ret;
}
