/* digests.c: makes digests from the totals of parts, and reads them. */
#include "aggregator/store/sqlite/digests.h"

#include <stdlib.h>

#include "aggregator/store/sqlite/names.h"
#include "common/model/subset.h"
#include "common/model/totals.h"
#include "common/model/vm_labels.h"
#include "common/model/working_time.h"

/* Past this many entries of VMs, a digest would save little, and take much memory to make. */
#define MAX_ENTRIES 65536

#define SELECT_DIGEST \
	"SELECT " PART_COLUMNS ", checksum, source_sum FROM digests WHERE level = ? AND start_ns = ?"
enum { AT_SOURCE_SUM = 11 };

struct period_key {
	uint64_t period, start_ns;
};

struct due_digest {
	struct period_key key;
	bool is_due, has_owners;
};

struct due_digests {
	struct keymap numbers;
	VECTOR(struct due_digest) list;
	size_t next; /* none before this is due */
};

void digests_note_part(struct db *db, const struct part *part, const struct summary *summary)
{
	const struct period_key key = { part->level.period, part->start_ns };
	struct due_digests *due;
	struct due_digest *digest;
	uint32_t number;

	if (part->level.detail != DETAIL_VMS || part->level.period == PERIOD_QUANTUM)
		return;
	due = db->due_digests = db->due_digests ?: xcalloc(1, sizeof(*due));
	number = keymap_add(&due->numbers, &key, sizeof(key));
	if (number == due->list.count)
		*VECTOR_PUSH(&due->list) = (struct due_digest){ key };
	digest = &due->list.items[number];
	digest->is_due = true;
	due->next = MIN(due->next, number);
	for (size_t i = 0; i < summary->vm_count && !digest->has_owners; i++)
		digest->has_owners = vm_owner(&summary->vms[i]);
}

void digests_forget_due(struct db *db)
{
	if (!db->due_digests)
		return;
	keymap_release(&db->due_digests->numbers);
	free(db->due_digests->list.items);
	free(db->due_digests);
	db->due_digests = NULL;
}

struct piece {
	struct rollup *rollup; /* until it is full */
	const struct summary *summary;
	int64_t source_sum;
};

/* The making of one digest. */
struct maker {
	struct db *db;
	struct level level;
	uint64_t start_ns;
	struct keymap kinds;	      /* of summaries that may share a piece */
	VECTOR(uint32_t) open_pieces; /* for each of those */
	VECTOR(struct piece) pieces;
	size_t entries; /* in the pieces that are full */
	struct arena arena, scratch;
};

/*
 * Each VM keeps only the labels of its owner. VMs whose measures are absent in different ways must not merge,
 * or a report could not tell of that, so their pid says which they have.
 */
static struct summary by_owner(const struct summary *source, struct arena *arena)
{
	struct summary totals = summary_totals(source, arena);
	struct vm *vms = arena_copy(arena, totals.vms, totals.vm_count * sizeof(*vms));

	for (struct vm *vm = vms; vm < vms + totals.vm_count; vm++) {
		struct label *kept = arena_alloc(arena, vm->labels.count * sizeof(*kept));
		uint32_t measured = vm->measures.measured & MEASURES_OF_TOTALS;
		size_t count = 0;

		for (size_t i = 0; i < vm->labels.count; i++)
			if (vm_label_tells_owner(vm->labels.items[i].key))
				kept[count++] = vm->labels.items[i];
		*vm = (struct vm){ "",
				   "",
				   measured << 1 | !measures_get(&vm->measures, MEASURE_VCPU_NS),
				   { kept, count },
				   { measured, vm->measures.values } };
	}
	totals.vms = vms;
	return summary_subset(&totals, NULL, NULL, arena);
}

/* Working time that follows from cells depends on the whole summary, so only those of one kind may merge. */
static unsigned working_time_kind(const struct summary *summary, struct arena *arena)
{
	struct working_time *times, all = { 0 };

	if (working_times_are_stated(summary))
		return 0;
	times = ARENA_NEW(arena, struct working_time, summary->vm_count);
	working_times_of(summary, times);
	for (size_t i = 0; i < summary->vm_count; i++)
		working_time_merge(&all, &times[i]);
	return 1 + 2 * working_time_basis(&all) + all.sees_stops;
}

static void finish_piece(struct maker *maker, struct piece *piece)
{
	/* Hosts may differ in which reason stands for a total. */
	const struct summary totals = summary_totals(rollup_finish(piece->rollup), &maker->scratch);

	piece->summary = summary_copy(&totals, &maker->arena);
	maker->entries += totals.vm_count;
	rollup_free(piece->rollup);
	piece->rollup = NULL;
}

/* Of a host's labels it keeps the kernel, by which reports tell of unpaired exits. */
static struct piece *find_piece(struct maker *maker, const struct summary *summary)
{
	const char *kernel = labels_get(&summary->labels, "kernel");
	const char *kind = arena_printf(&maker->scratch, "%u %u %zu %s%s", summary->events,
					working_time_kind(summary, &maker->scratch),
					strlen(summary->host_group), summary->host_group, kernel ?: "");
	uint32_t number = keymap_add_text(&maker->kinds, kind);
	struct summary like = { "", .events = summary->events };
	struct piece *piece;

	if (number < maker->open_pieces.count) {
		piece = &maker->pieces.items[maker->open_pieces.items[number]];
		if (rollup_has_room(piece->rollup, summary))
			return piece;
		finish_piece(maker, piece);
		maker->open_pieces.items[number] = maker->pieces.count;
	} else {
		*VECTOR_PUSH(&maker->open_pieces) = maker->pieces.count;
	}
	like.host_group = arena_strdup(&maker->arena, summary->host_group);
	if (kernel)
		labels_set(&like.labels, "kernel", arena_strdup(&maker->arena, kernel), &maker->arena);
	piece = VECTOR_PUSH(&maker->pieces);
	*piece = (struct piece){ rollup_new() };
	rollup_start(piece->rollup, &like, true);
	return piece;
}

/* Returns false if the period is to have no digest. */
static bool merge_parts(struct maker *maker)
{
	static const struct report_needs needs = { .histograms = true,
						   .cell_measures = true,
						   .only_totals = true };
	const struct scan scan = { .needs = &needs };
	struct db *db = maker->db;
	sqlite3_stmt *rows = db_query(db, SELECT_PARTS " WHERE level = ? AND start_ns = ?",
				      INTEGER(level_number(maker->level)), INTEGER(maker->start_ns));

	while (db_row(db, rows)) {
		struct summary summary;
		struct piece *piece;
		struct part part;

		arena_reset(&maker->scratch);
		if (maker->entries > MAX_ENTRIES || !part_of_row(rows, &part) || !part.checksum ||
		    !part_read(db, &part, &scan, &summary))
			return false;
		summary = by_owner(&summary, &maker->scratch);
		piece = find_piece(maker, &summary);
		rollup_add(piece->rollup, &summary);
		piece->source_sum += part.checksum;
	}
	for (size_t i = 0; i < maker->open_pieces.count; i++)
		finish_piece(maker, &maker->pieces.items[maker->open_pieces.items[i]]);
	return maker->pieces.count && !db->failure;
}

/* What the pieces of a period add up to. A digest that was made by another rule does not. */
static int64_t expected_sum(struct db *db, struct level level, uint64_t start_ns)
{
	const struct tally_range range = { level_number(level), start_ns, start_ns + 1, ALL_BUCKETS };

	return (int64_t)((uint64_t)tallies_sum(db, &range) + TOTALS_RULE);
}

static bool find_first_piece(struct db *db, struct level level, uint64_t start_ns, struct part *part)
{
	sqlite3_stmt *rows = db_query(db, SELECT_DIGEST, INTEGER(level_number(level)), INTEGER(start_ns));
	bool found = part_next(db, rows, part);

	sqlite3_reset(rows);
	return found;
}

static void store_pieces(struct maker *maker)
{
	struct db *db = maker->db;
	struct pack pack = { 0 };
	struct summary stored;
	int64_t sum = 0;
	struct part old;

	maker->pieces.items[0].source_sum += TOTALS_RULE;
	for (size_t i = 0; i < maker->pieces.count; i++)
		sum += maker->pieces.items[i].source_sum;
	/* Another process may have added parts since they were read, or dropped them. */
	if (sum != expected_sum(db, maker->level, maker->start_ns))
		return;
	/* Only reading shows that the pack is still the digest's: a salvage may have left its id free. */
	if (find_first_piece(db, maker->level, maker->start_ns, &old) && part_read(db, &old, NULL, &stored))
		pack_delete(db, &old);
	digests_drop(db, maker->level, &(struct batch){ maker->start_ns, maker->start_ns + 1 });
	for (size_t i = 0; i < maker->pieces.count; i++) {
		const struct summary *summary = maker->pieces.items[i].summary;
		uint32_t profile =
			db_add_profile(db, summary->host_group, &summary->labels, summary->events)->id;

		pack_add(db, &pack, (struct part){ maker->level, .host = NO_HOST, .profile = profile },
			 summary);
	}
	pack_store(db, &pack);
	for (size_t i = 0; i < maker->pieces.count; i++)
		db_run(db, "INSERT INTO digests VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
		       PART_VALUES(&pack.parts.items[i]), INTEGER(maker->pieces.items[i].source_sum),
		       CHECKSUM);
	pack_release(&pack);
}

/* Writers wait only while it is stored. A fleet whose VMs have no owners gets none. */
static int make(struct db *db, struct due_digest due, struct error *err)
{
	struct maker maker = { db, { DETAIL_VMS, due.key.period }, due.key.start_ns };
	struct part old;
	bool is_made;
	int ret;

	db_begin(db, DB_READ);
	is_made = (due.has_owners || find_first_piece(db, maker.level, maker.start_ns, &old)) &&
		  merge_parts(&maker);
	ret = db_end(db, err);
	if (ret >= 0 && is_made) {
		db_begin(db, DB_UPKEEP);
		store_pieces(&maker);
		ret = db_end(db, err);
	}
	for (size_t i = 0; i < maker.pieces.count; i++)
		rollup_free(maker.pieces.items[i].rollup);
	free(maker.pieces.items);
	free(maker.open_pieces.items);
	keymap_release(&maker.kinds);
	arena_release(&maker.arena);
	arena_release(&maker.scratch);
	/* Damage has asked for a repair by now, and the lack of a digest harms no report. */
	return ret < 0 && ret != -EBADMSG ? ret : is_made;
}

int digests_make_next(struct db *db, struct error *err)
{
	struct due_digests *due = db->due_digests;
	int ret = 0;

	for (; due && due->next < due->list.count && !ret; due->next++) {
		struct due_digest *digest = &due->list.items[due->next];

		if (digest->is_due)
			ret = make(db, *digest, err);
		digest->is_due = false;
	}
	if (due && due->next == due->list.count)
		digests_forget_due(db);
	return ret;
}

void digests_drop(struct db *db, struct level level, const struct batch *batch)
{
	db_run(db, "DELETE FROM digests WHERE level = ? AND start_ns >= ? AND start_ns < ?",
	       INTEGER(level_number(level)), INTEGER(batch->since_ns), INTEGER(batch->until_ns));
}

static bool all_tell_owners(const struct strings *keys)
{
	for (size_t i = 0; i < keys->count; i++)
		if (!vm_label_tells_owner(keys->items[i]))
			return false;
	return true;
}

bool digests_can_answer(const struct db *db, const struct scan *scan)
{
	const struct report_needs *needs = scan->needs;
	struct arena arena = { 0 };
	struct strings selected_keys;
	bool can;

	/* Rates need a weight for each host. */
	if (db->version < 2 || scan->level.detail != DETAIL_VMS || scan->level.period == PERIOD_QUANTUM ||
	    !needs->only_totals || needs->hosts || needs->rates || needs->label_keys.count ||
	    !needs->vm_label_keys.count ||
	    selection_narrows(scan->selection, SELECT_HOSTS | SELECT_LABELS | SELECT_VM_NAMES))
		return false;
	selected_keys = selection_vm_label_keys(scan->selection, &arena);
	can = all_tell_owners(&needs->vm_label_keys) && all_tell_owners(&selected_keys);
	arena_release(&arena);
	return can;
}

/* All pieces are read before one is visited, since the parts take the place of all if one is damaged. */
int digests_visit(struct db *db, const struct scan *scan, uint64_t start_ns, struct error *err)
{
	uint64_t sum = expected_sum(db, scan->level, start_ns);
	VECTOR(struct summary) pieces = { 0 };
	bool is_usable = !db->failure;
	sqlite3_stmt *rows;
	int ret = 0;

	if (!is_usable)
		return 0;
	rows = db_query(db, SELECT_DIGEST, INTEGER(level_number(scan->level)), INTEGER(start_ns));
	while (is_usable && db_row(db, rows)) {
		struct summary *piece = VECTOR_PUSH(&pieces);
		struct part part;

		sum -= db_integer(rows, AT_SOURCE_SUM);
		is_usable = part_of_row(rows, &part) && part.checksum && part.start_ns == start_ns &&
			    (pieces.count == 1 ? part_read : part_read_another)(db, &part, scan, piece);
	}
	sqlite3_reset(rows);
	is_usable = !db_forgive_damage(db) && !db->failure && is_usable && pieces.count && !sum;
	for (size_t i = 0; is_usable && i < pieces.count && ret >= 0; i++)
		ret = scan->visit(scan->context, &pieces.items[i], err);
	free(pieces.items);
	return ret < 0 ? ret : is_usable;
}
