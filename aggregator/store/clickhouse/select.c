/*
 * select.c: the statements of a scan, in which the shard merges all that the scan does not tell apart.
 *
 * Patterns never reach the server. They are matched here against the names that it has, and it gets lists.
 */
#include "aggregator/store/clickhouse/select.h"

#include <inttypes.h>
#include <stdlib.h>

#include "aggregator/store/clickhouse/profiles.h"
#include "aggregator/store/clickhouse/row_reader.h"
#include "aggregator/store/clickhouse/snapshot.h"
#include "common/base/log.h"

/* Keeps the rows of a VM together, so that a large summary can be cut between VMs. Heads come first. */
#define SUBJECT_BY_VM "vm, vm_id, pid, kind, event, isa, code, ev_name"
/* How often the slices of one scan may be halved in the search for rows that the server cannot read. */
#define MAX_SPLITS 128

/* The hosts in one statement, which bounds the server's memory and the size of an answer. */
static const size_t hosts_at_once[DETAIL_COUNT] = { 128, 2048 };

/* The part of a scan that one statement reads. */
struct slice {
	struct shard *shard;
	const struct scan *scan;
	/* The hosts: those listed, or if none is, from `first` up to `next`. Either may be NULL. */
	struct strings hosts;
	const char *first, *next;
	/* The VMs: if any names are listed, only those that have one, or only those that have none. */
	struct strings vms;
	bool skips_vms;
	unsigned parts; /* a set of enum row_part */
	bool waits;
};

/*
 * Selects the level's own rows, but the sources of its stale units, and so on down. Imported rows never go
 * stale.
 */
static void sql_tiers(const struct slice *slice)
{
	struct range window = { slice->scan->since_ns, slice->scan->until_ns };
	enum detail detail = slice->scan->level.detail;
	struct shard *shard = slice->shard;

	sql_add(shard, "(");
	for (int tier = tier_of(slice->scan->level);; tier = tier_source(tier)) {
		struct time_units stale = snapshot_stale(shard->snapshot, tier, window);
		enum detail own = tier == TIER_RAW ? MIN(detail, DETAIL_HOSTS) : detail;

		sql_add(shard, "tier = '%s' AND ", tier_name(tier));
		if (slice->waits)
			sql_add(shard, "detail IN ('%s', '%s')", row_detail_names[own],
				row_detail_names[ROW_DETAIL_WAITS + own]);
		else
			sql_add(shard, "detail = '%s'", row_detail_names[own]);
		if (tier == TIER_RAW || !stale.count)
			break;
		sql_add(shard, " AND (run != 0 OR NOT ");
		sql_in_units(shard, stale);
		sql_add(shard, ") OR ");
		sql_in_units(shard, stale);
		sql_add(shard, " AND ");
	}
	sql_add(shard, ")");
}

static const char *profile_column(const struct scan *scan)
{
	return scan->level.detail == DETAIL_GROUPS ? "group_profile" : "profile";
}

/* Lists the selected profiles or the others, whichever are fewer. The row reader checks each again. */
static void sql_profiles(const struct slice *slice)
{
	const struct selection *selection = slice->scan->selection;
	struct shard *shard = slice->shard;
	size_t count = shard->profiles.count, selected_count = 0, listed = 0;
	bool *selected = ARENA_NEW(&shard->arena, bool, count), wanted;

	for (size_t i = 0; i < count; i++) {
		const struct profile *profile = shard->profiles.items[i];

		selected[i] = profile_is_selected(profile, "", selection);
		selected_count += selected[i];
	}
	if (selected_count == count)
		return;
	wanted = selected_count <= count / 2;
	sql_add(shard, " AND %s %sIN (", profile_column(slice->scan), wanted ? "" : "NOT ");
	for (size_t i = 0; i < count; i++)
		if (selected[i] == wanted)
			sql_add(shard, "%s%" PRIu64, listed++ ? "," : "",
				profile_hash(shard->profiles.items[i]));
	sql_add(shard, listed ? ")" : "0)");
}

static void sql_where(const struct slice *slice)
{
	struct shard *shard = slice->shard;

	sql_add(shard, " WHERE start_ns >= %" PRIu64 " AND start_ns < %" PRIu64 " AND ",
		slice->scan->since_ns, slice->scan->until_ns);
	sql_tiers(slice);
	sql_profiles(slice);
	sql_and_host_in(shard, &slice->hosts);
	if (slice->first) {
		sql_add(shard, " AND host >= ");
		sql_text(shard, slice->first);
	}
	if (slice->next) {
		sql_add(shard, " AND host < ");
		sql_text(shard, slice->next);
	}
}

/* Lists the names that some selected VM has, or the other names, whichever are fewer. */
static void list_vms(struct slice *slice, const struct keymap *names, const bool *is_selected)
{
	struct arena *arena = &slice->shard->arena;
	size_t selected_count = 0;

	for (size_t i = 0; i < keymap_count(names); i++)
		selected_count += is_selected[i];
	slice->skips_vms = 2 * selected_count > keymap_count(names);
	for (size_t i = 0; i < keymap_count(names); i++)
		if (is_selected[i] != slice->skips_vms)
			strings_add(&slice->vms, arena_strdup(arena, keymap_key(names, i)), arena);
}

/* Narrows the slice to the selected VMs and their hosts. Returns false if there are none. */
static bool choose_vms(struct slice *slice)
{
	bool has_labels = slice->parts & 1u << ROW_PART_VM_LABELS;
	struct keymap names = { 0 }, host_names = { 0 };
	struct shard *shard = slice->shard;
	VECTOR(bool) is_selected = { 0 };
	struct strings hosts = { 0 };

	sql_add(shard, "SELECT DISTINCT host, vm, vm_id, toUInt64(pid)%s FROM data",
		has_labels ? ", vm_labels" : "");
	sql_where(slice);
	sql_add(shard, " AND kind = 'vm'");
	for (struct reader rows = shard_select(shard); shard_next(shard, &rows);) {
		const char *host = get_text(&rows);
		struct vm vm = { .name = get_text(&rows) };
		uint32_t number = keymap_add_text(&names, vm.name);

		vm.id = get_text(&rows);
		vm.pid = get_u64(&rows);
		if (has_labels)
			vm.labels = row_reader_get_labels(&rows, &shard->arena);
		if (number >= is_selected.count)
			*VECTOR_PUSH(&is_selected) = false;
		if (!selection_has_vm(slice->scan->selection, &vm))
			continue;
		is_selected.items[number] = true;
		if (keymap_add_text(&host_names, host) == hosts.count)
			strings_add(&hosts, host, &shard->arena);
	}
	if (hosts.count)
		list_vms(slice, &names, is_selected.items);
	slice->hosts = hosts;
	keymap_release(&names);
	keymap_release(&host_names);
	free(is_selected.items);
	return hosts.count;
}

/* The expression that tells summaries apart in time. */
static const char *time_key(const struct slice *slice)
{
	const struct scan *scan = slice->scan;
	uint64_t length_ns = period_ns(scan->level.period), step_ns = scan->needs->quantum_ns;

	if (!step_ns && !scan->whole)
		return "toUInt64(0)";
	return arena_printf(&slice->shard->arena, "intDiv(start_ns, %" PRIu64 ")",
			    scan->whole || step_ns % length_ns ? length_ns : step_ns);
}

static void sql_merged(const struct slice *slice)
{
	const struct scan *scan = slice->scan;
	struct shard *shard = slice->shard;
	bool by_host = scan->level.detail != DETAIL_GROUPS, by_vcpu = scan->needs->vcpus;
	const char *keys = arena_printf(&shard->arena, "%s%s%s, " SUBJECT_BY_VM "%s", by_host ? "host, " : "",
					scan->whole || scan->needs->quantum_ns ? "slot, " : "",
					profile_column(scan), by_vcpu ? ", vcpu" : "");
	struct row_columns columns = row_columns_of(slice->parts, &shard->arena);

	sql_add(shard,
		"SELECT %s AS slot, %s, %s, toUInt64(0) AS no_run, toUInt64(0) AS no_sequence, " ROW_SUBJECT
		", %s, " ROW_MERGED_NUMBERS "%s FROM data FINAL",
		time_key(slice), by_host ? "host" : "''", profile_column(scan),
		by_vcpu ? "vcpu" : "toInt32(-1)", columns.merged);
	sql_where(slice);
	if (!scan->whole && !scan->needs->all_events)
		sql_add(shard, " AND (kind != 'cell' OR event = '%s')", event_names[scan->selection->event]);
	if (slice->vms.count) {
		sql_add(shard, " AND (kind = 'summary' OR vm %sIN ", slice->skips_vms ? "NOT " : "");
		sql_texts(shard, &slice->vms);
		sql_add(shard, ")");
	}
	sql_add(shard, " GROUP BY %s%s ORDER BY %s%s", keys, columns.keys, keys, columns.keys);
}

/* Raw summaries one by one, with their identity. */
static void sql_as_sent(const struct slice *slice)
{
	sql_add(slice->shard,
		"SELECT start_ns, host, profile, run, sequence, " ROW_SUBJECT ", vcpu, " ROW_NUMBERS
		"%s FROM data FINAL",
		row_columns_of(slice->parts, &slice->shard->arena).plain);
	sql_where(slice);
	sql_add(slice->shard, " ORDER BY host, start_ns, profile, run, sequence, position");
}

/* Each column costs time even where it is empty, so a scan reads only the parts that it needs. */
static unsigned parts_needed(const struct shard *shard, const struct scan *scan)
{
	unsigned parts = 1u << ROW_PART_CLASS | 1u << ROW_PART_MEASURED;

	if (scan->needs->histograms)
		parts |= 1u << ROW_PART_HISTOGRAM;
	if (scan->level.detail == DETAIL_VMS && !scan->skips_vm_labels)
		parts |= 1u << ROW_PART_VM_LABELS;
	if (MEASURES_IN_VM_ARRAY)
		parts |= 1u << ROW_PART_VM_MEASURES;
	if (scan->whole || scan->needs->cell_measures || scan->needs->working_time)
		parts |= 1u << ROW_PART_CELL_MEASURES;
	return shard->format < 2 ? parts & ROW_PARTS_OF_FORMAT_1 : parts;
}

static void scan_slice(struct slice slice)
{
	const struct scan *scan = slice.scan;
	bool is_merged = !scan->whole || !level_is_raw(scan->level);

	arena_reset(&slice.shard->arena);
	slice.parts = parts_needed(slice.shard, scan);
	slice.waits = slice.shard->format >= 2 && (scan->whole || scan->needs->waits);
	if (!scan->whole && selection_narrows(scan->selection, SELECT_VMS) && !choose_vms(&slice))
		return;
	if (is_merged)
		sql_merged(&slice);
	else
		sql_as_sent(&slice);
	row_reader_visit(slice.shard, slice.parts, is_merged, scan);
}

/* The selected hosts of a shard, sorted by name. There are none at DETAIL_GROUPS. */
struct host_walk {
	struct shard *shard;
	struct strings hosts;
	size_t split_count;
};

/* Without --host the slices are ranges of names, which leave no name out, whether it is listed or not. */
static struct slice slice_of(const struct host_walk *walk, const struct scan *scan, size_t first, size_t end)
{
	struct slice slice = { walk->shard, scan };

	if (first < end && selection_narrows(scan->selection, SELECT_HOSTS)) {
		slice.hosts = (struct strings){ walk->hosts.items + first, end - first };
	} else {
		slice.first = first ? walk->hosts.items[first] : NULL;
		slice.next = end < walk->hosts.count ? walk->hosts.items[end] : NULL;
	}
	return slice;
}

static void note_damage(const struct host_walk *walk, const struct scan *scan, size_t first, size_t end)
{
	const struct range window = { scan->since_ns, scan->until_ns };

	if (first == end)
		row_reader_note_damage(walk->shard, NULL, window);
	for (size_t i = first; i < end; i++)
		row_reader_note_damage(walk->shard, walk->hosts.items[i], window);
}

/*
 * Scans the hosts from `first` up to `end`. If the server cannot read some of the rows, it has sent none. The
 * slice is then halved, by host and then by time, so that only what lies near those rows is left out.
 */
static void scan_hosts(struct host_walk *walk, const struct scan *scan, size_t first, size_t end)
{
	uint64_t middle_ns = time_floor(scan->since_ns + (scan->until_ns - scan->since_ns) / 2,
					period_ns(MAX(scan->level.period, PERIOD_MINUTE)));
	struct scan earlier = *scan, later = *scan;
	struct shard *shard = walk->shard;

	if (shard->failure)
		return;
	scan_slice(slice_of(walk, scan, first, end));
	if (!shard_met_bad_rows(shard))
		return;
	if (log_is_due(&shard->said_ns, 10 * NS_PER_MINUTE))
		log_warning("leaving out rows that cannot be read: %s", shard->err.message);
	shard_clear_failure(shard);
	earlier.until_ns = later.since_ns = middle_ns;
	if (walk->split_count >= MAX_SPLITS || (end - first <= 1 && middle_ns <= scan->since_ns)) {
		note_damage(walk, scan, first, end);
		return;
	}
	walk->split_count++;
	if (end - first > 1) {
		scan_hosts(walk, scan, first, (first + end) / 2);
		scan_hosts(walk, scan, (first + end) / 2, end);
	} else {
		scan_hosts(walk, &earlier, first, end);
		scan_hosts(walk, &later, first, end);
	}
}

static void scan_all_hosts(struct shard *shard, const struct scan *scan)
{
	const struct strings *all = snapshot_hosts(shard);
	size_t step = hosts_at_once[scan->level.detail];
	struct host_walk walk = { shard };
	struct arena arena = { 0 };

	for (size_t i = 0; i < all->count; i++)
		if (selection_has_host_name(scan->selection, all->items[i]))
			strings_add(&walk.hosts, all->items[i], &arena);
	for (size_t i = 0; i < walk.hosts.count; i += step)
		scan_hosts(&walk, scan, i, MIN(i + step, walk.hosts.count));
	if (!walk.hosts.count && !selection_narrows(scan->selection, SELECT_HOSTS))
		scan_hosts(&walk, scan, 0, 0);
	arena_release(&arena);
}

void select_summaries(struct shard *shard, const struct scan *scan)
{
	struct snapshot *snapshot = shard->snapshot;

	if (!snapshot->has_profiles &&
	    selection_narrows(scan->selection, SELECT_HOST_GROUPS | SELECT_LABELS)) {
		profiles_load(shard);
		snapshot->has_profiles = true;
	}
	if (scan->level.detail == DETAIL_GROUPS)
		scan_hosts(&(struct host_walk){ shard }, scan, 0, 0);
	else
		scan_all_hosts(shard, scan);
	snapshot_confirm(shard, tier_of(scan->level), (struct range){ scan->since_ns, scan->until_ns });
}
