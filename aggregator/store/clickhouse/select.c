/*
 * select.c: has a shard merge all that a scan does not tell apart.
 *
 * Globs never reach the server. They are matched here, against the names that it has.
 */
#include "aggregator/store/clickhouse/select.h"

#include <inttypes.h>

#include "aggregator/store/clickhouse/profiles.h"
#include "aggregator/store/clickhouse/rows.h"
#include "aggregator/store/clickhouse/snapshot.h"

/* The hosts in one statement, which bounds the server's memory and the size of an answer. */
static const size_t hosts_at_once[DETAIL_COUNT] = { 128, 2048 };

/* One statement. */
struct slice {
	struct shard *shard;
	const struct scan *scan;
	/* The hosts: those listed, or if none is, from `first` up to `next`. Either may be NULL. */
	struct strings hosts;
	const char *first, *next;
	struct strings vms; /* if any, only those of these names */
};

/* The level's own rows, but in place of a stale rollup its sources, and so on down. */
static void sql_tiers(const struct slice *slice)
{
	struct range window = { slice->scan->since_ns, slice->scan->until_ns };
	enum detail detail = slice->scan->level.detail;
	struct shard *shard = slice->shard;

	sql(shard, "(");
	for (int tier = tier_of(slice->scan->level);; tier = tier_source(tier)) {
		struct units stale = snapshot_stale(shard->snapshot, tier, window);

		sql(shard, "tier = '%s' AND detail = '%s'", tier_name(tier),
		    detail_names[tier == TIER_RAW ? MIN(detail, DETAIL_HOSTS) : detail]);
		if (!stale.count)
			break;
		sql(shard, " AND (run != 0 OR NOT ");
		sql_in_units(shard, stale.items, stale.count);
		sql(shard, ") OR ");
		sql_in_units(shard, stale.items, stale.count);
		sql(shard, " AND ");
	}
	sql(shard, ")");
}

static const char *profile_column(const struct scan *scan)
{
	return scan->level.detail == DETAIL_GROUPS ? "group_profile" : "profile";
}

/* Lists the fewer of the selected and the others. What slips through is left out on arrival. */
static void sql_profiles(const struct slice *slice)
{
	const struct selection *selection = slice->scan->selection;
	struct shard *shard = slice->shard;
	size_t count = shard->profiles.count, selected_count = 0, listed = 0;
	bool *selected = ARENA_NEW(&shard->arena, bool, count), wanted;

	for (size_t i = 0; i < count; i++) {
		const struct profile *profile = shard->profiles.items[i];

		selected[i] = selection_has_host(selection, profile->host_group, "", &profile->labels);
		selected_count += selected[i];
	}
	if (selected_count == count)
		return;
	wanted = selected_count <= count / 2;
	sql(shard, " AND %s %sIN (", profile_column(slice->scan), wanted ? "" : "NOT ");
	for (size_t i = 0; i < count; i++)
		if (selected[i] == wanted)
			sql(shard, "%s%" PRIu64, listed++ ? "," : "", profile_hash(shard->profiles.items[i]));
	sql(shard, listed ? ")" : "0)");
}

static void sql_where(const struct slice *slice)
{
	struct shard *shard = slice->shard;

	sql(shard, " WHERE start_ns >= %" PRIu64 " AND start_ns < %" PRIu64 " AND ", slice->scan->since_ns,
	    slice->scan->until_ns);
	sql_tiers(slice);
	sql_profiles(slice);
	if (slice->hosts.count) {
		sql(shard, " AND host IN ");
		sql_texts(shard, &slice->hosts);
	}
	if (slice->first) {
		sql(shard, " AND host >= ");
		sql_text(shard, slice->first);
	}
	if (slice->next) {
		sql(shard, " AND host < ");
		sql_text(shard, slice->next);
	}
}

/* Narrows the slice to the selected VMs and their hosts. Returns false if there are none. */
static bool choose_vms(struct slice *slice)
{
	struct shard *shard = slice->shard;
	struct strings hosts = { 0 };

	sql(shard, "SELECT DISTINCT host, vm, vm_id FROM data");
	sql_where(slice);
	sql(shard, " AND kind = 'vm'");
	for (struct reader rows = shard_select(shard); shard_next(shard, &rows);) {
		const char *host = get_text(&rows);
		struct vm vm = { .name = get_text(&rows) };

		vm.id = get_text(&rows);
		if (!selection_has_vm(slice->scan->selection, &vm))
			continue;
		strings_add(&hosts, host, &shard->arena);
		strings_add(&slice->vms, vm.name, &shard->arena);
	}
	slice->hosts = hosts;
	return hosts.count;
}

/* What tells summaries apart in time. */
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
	const char *keys = arena_printf(&shard->arena, "%s%s%s, " ROW_SUBJECT "%s", by_host ? "host, " : "",
					scan->whole || scan->needs->quantum_ns ? "slot, " : "",
					profile_column(scan), by_vcpu ? ", vcpu" : "");

	sql(shard,
	    "SELECT %s AS slot, %s, %s, toUInt64(0) AS no_run, toUInt64(0) AS no_sequence, " ROW_SUBJECT
	    ", %s, " ROW_MERGED_NUMBERS "%s FROM data FINAL",
	    time_key(slice), by_host ? "host" : "''", profile_column(scan), by_vcpu ? "vcpu" : "toInt32(-1)",
	    scan->needs->histograms ? ", " ROW_MERGED_HISTOGRAM : "");
	sql_where(slice);
	if (!scan->whole && !scan->needs->all_events)
		sql(shard, " AND (kind != 'cell' OR event = '%s')", event_names[scan->selection->event]);
	if (slice->vms.count) {
		sql(shard, " AND (kind = 'summary' OR vm IN ");
		sql_texts(shard, &slice->vms);
		sql(shard, ")");
	}
	sql(shard, " GROUP BY %s ORDER BY %s", keys, keys);
}

static void sql_as_sent(const struct slice *slice)
{
	sql(slice->shard,
	    "SELECT start_ns, host, profile, run, sequence, " ROW_SUBJECT ", vcpu, " ROW_NUMBERS
	    "%s FROM data FINAL",
	    slice->scan->needs->histograms ? ", " ROW_HISTOGRAM : "");
	sql_where(slice);
	sql(slice->shard, " ORDER BY host, start_ns, profile, run, sequence, position");
}

static void scan_slice(struct slice slice)
{
	const struct scan *scan = slice.scan;

	arena_reset(&slice.shard->arena);
	if (!scan->whole && selection_narrows(scan->selection, SELECT_VMS) && !choose_vms(&slice))
		return;
	if (scan->whole && level_number(scan->level) == level_number(LEVEL_RAW))
		sql_as_sent(&slice);
	else
		sql_merged(&slice);
	rows_visit(slice.shard, shard_select(slice.shard), scan);
}

static void scan_hosts(struct shard *shard, const struct scan *scan)
{
	const struct strings *all = snapshot_hosts(shard);
	size_t step = hosts_at_once[scan->level.detail];
	struct strings chosen = { 0 };
	struct arena arena = { 0 };

	for (size_t i = 0; i < all->count; i++)
		if (selection_has_host_name(scan->selection, all->items[i]))
			strings_add(&chosen, all->items[i], &arena);
	for (size_t i = 0; i < chosen.count && !shard->failure; i += step) {
		struct slice slice = { shard, scan };

		if (selection_narrows(scan->selection, SELECT_HOSTS)) {
			slice.hosts = (struct strings){ chosen.items + i, MIN(step, chosen.count - i) };
		} else {
			slice.first = i ? chosen.items[i] : NULL;
			slice.next = i + step < chosen.count ? chosen.items[i + step] : NULL;
		}
		scan_slice(slice);
	}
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
		scan_slice((struct slice){ shard, scan });
	else
		scan_hosts(shard, scan);
	snapshot_confirm(shard, tier_of(scan->level), (struct range){ scan->since_ns, scan->until_ns });
}
