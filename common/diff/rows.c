/* rows.c: the rows of a diff, by the keys of --group-by, and their columns. */
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/diff/internal.h"
#include "common/model/part_shares.h"

/* A row's parts are said to have grown if it loses this share of its exits' time. */
#define LEAST_GROWTH 0.1
/* A part is named if it is this share of the growth. */
#define LEAST_NAMED_PART 0.2

struct diff_row {
	const char *keys[MOST_KEYS];
	struct stats stats[DIFF_SIDES]; /* rows of hosts or VMs have no histograms */
	/* Rates are over this: the time of a side's hosts, or in rows of machines that of their VMs. */
	double seconds[DIFF_SIDES];
	const struct guest *last_guest; /* the last whose time was added */
	series_list series;
	struct estimate change, overhead, waiting;
	/* Each second, beyond what the same work took in A. */
	double lost_ns, parts_ns[PART_COUNT];
	bool has_parts;
	const char *grew;
};

struct arranger {
	struct diff *diff;
	bool by_machines; /* some key is of hosts or VMs */
	struct keymap numbers;
	VECTOR(struct diff_row) rows;
};

static const int side_a = DIFF_A, side_b = DIFF_B;

static int side_of(const struct column *column)
{
	return *(const int *)column->extra;
}

static double rate_of(const struct diff_row *row, int side)
{
	return row->seconds[side] > 0 ? row->stats[side].moments.count / row->seconds[side] : NAN;
}

static double exit_time_ns(const struct diff_row *row, int side)
{
	return rate_of(row, side) * moments_mean_ns(&row->stats[side].moments);
}

static double added_ns(const struct diff_row *row)
{
	return exit_time_ns(row, DIFF_B) - exit_time_ns(row, DIFF_A);
}

static struct value if_sampled(const struct stats *stats, struct value value)
{
	return stats->moments.count ? value : value_absent();
}

static struct value change_value(double ratio)
{
	return value_real(rounded_percent(ratio - 1));
}

static struct value share_value(const struct estimate *estimate, const struct column *column)
{
	return value_unless_nan(100 * (side_of(column) == DIFF_A ? estimate->share_a : estimate->share_b));
}

struct value diff_key_value(const void *row, const struct column *column)
{
	return value_text(((const struct diff_row *)row)->keys[*(const size_t *)column->extra]);
}

#define STATS (&row->stats[side_of(column)])
COLUMN_VALUE(rate, struct diff_row, value_real(rate_of(row, side_of(column))))
COLUMN_VALUE(mean, struct diff_row, if_sampled(STATS, value_real(moments_mean_ns(&STATS->moments))))
COLUMN_VALUE(p99, struct diff_row, if_sampled(STATS, value_integer(stats_percentile_ns(STATS, 990))))
COLUMN_VALUE(change, struct diff_row, change_value(row->change.ratio))
COLUMN_VALUE(change_low, struct diff_row, change_value(row->change.low))
COLUMN_VALUE(change_high, struct diff_row, change_value(row->change.high))
COLUMN_VALUE(added, struct diff_row, value_real(added_ns(row)))
COLUMN_VALUE(overhead, struct diff_row, share_value(&row->overhead, column))
COLUMN_VALUE(waiting, struct diff_row, share_value(&row->waiting, column))
COLUMN_VALUE(lost, struct diff_row, value_unless_nan(row->lost_ns))
COLUMN_VALUE(grew, struct diff_row, value_text(row->grew))

/* The keys have no `value`: their columns are the grouping's. */
const struct column diff_columns[] = {
	{ "ev_name", "Event name", UNIT_TEXT, NULL, "the reason" },
	{ "class", "Class", UNIT_TEXT, NULL, "the kind of reason, across vendors" },
	{ "host_group", "Group", UNIT_TEXT, NULL, "the group of hosts" },
	{ "host", "Host", UNIT_TEXT, NULL, "the hypervisor" },
	{ "vm", "VM", UNIT_TEXT, NULL, "the VM's name" },
	{ "vm_id", "VM id", UNIT_TEXT, NULL, "its UUID or Proxmox id" },
	{ "rate_a", "Rate A", UNIT_AMOUNT, rate,
	  "exits a second in A, for each host; in rows of hosts or VMs, for each VM", 0, &side_a },
	{ "rate_b", "Rate B", UNIT_AMOUNT, rate, "the same in B", 0, &side_b },
	{ "mean_t_a", "Mean A", UNIT_DURATION, mean, "the plain mean in A", 0, &side_a },
	{ "mean_t_b", "Mean B", UNIT_DURATION, mean, "the same in B", 0, &side_b },
	{ "p99_t_a", "P99 A", UNIT_DURATION, p99, "the 99th percentile in A", 0, &side_a },
	{ "p99_t_b", "P99 B", UNIT_DURATION, p99, "the same in B", 0, &side_b },
	{ "change", "Change", UNIT_CHANGE, change, "of the mean, like for like" },
	{ "change_low", "Low", UNIT_CHANGE, change_low, "the lower end of its 95% interval" },
	{ "change_high", "High", UNIT_CHANGE, change_high, "the upper end" },
	{ "added_t", "Added/s", UNIT_DURATION, added,
	  "the exit time that B adds each second, at these rates and means" },
	{ "percent_overhead_a", "Overhead A", UNIT_PERCENT, overhead,
	  "the overhead of the row's matches in A", 0, &side_a },
	{ "percent_overhead_b", "Overhead B", UNIT_PERCENT, overhead, "the row's overhead in B", 0, &side_b },
	{ "percent_runq_a", "Runq A", UNIT_PERCENT, waiting,
	  "the share of vCPU time that its matches waited for a host CPU", 0, &side_a },
	{ "percent_runq_b", "Runq B", UNIT_PERCENT, waiting, "the same of the row in B", 0, &side_b },
	{ "lost_t", "Lost/s", UNIT_DURATION, lost,
	  "the time that the row loses each second, beyond what the same work lost in A" },
	{ "grew", "Grew", UNIT_TEXT, grew,
	  "the parts of the exits' time that grew, with their shares of the growth" },
};
const size_t diff_column_count = ARRAY_SIZE(diff_columns);

/* A figure of a whole VM belongs to no row by reason or class. */
static bool has_row(const struct diff *diff, const struct diff_series *series)
{
	return series->subject >= SUBJECT_EXITS || !(diff->grouping.kinds & KEYS_OF_EXITS);
}

static void name_row(const struct diff *diff, struct diff_row *row, const struct guest *guest,
		     const struct reason *reason)
{
	const char *label =
		guest && keymap_count(&diff->labels) ? keymap_key(&diff->labels, guest->key.labels) : NULL;

	for (size_t i = 0; i < diff->grouping.count; i++) {
		enum key_kind kind = diff->grouping.keys[i].kind;

		if (reason && kind <= KEY_CLASS)
			row->keys[i] = kind == KEY_EV_NAME ? reason->name : class_names[reason_class(reason)];
		else if (guest && kind == KEY_HOST)
			row->keys[i] = keymap_key(&diff->hosts, guest->key.host);
		else if (guest && kind <= KEY_VM_ID)
			row->keys[i] = kind == KEY_VM ? guest->name : guest->id;
		else
			row->keys[i] = label;
		label += label ? strlen(label) + 1 : 0;
	}
}

/* `guest` is NULL unless rows are by machines. */
static struct diff_row *find_row(struct arranger *arranger, const struct guest *guest, uint32_t subject)
{
	const struct diff *diff = arranger->diff;
	unsigned kinds = diff->grouping.kinds;
	const struct reason *reason =
		kinds & KEYS_OF_EXITS ? &diff->reasons.reasons.items[subject - SUBJECT_EXITS] : NULL;
	const uint32_t key[] = {
		kinds & 1u << KEY_EV_NAME ? subject : 0,
		reason && kinds & 1u << KEY_CLASS ? reason_class(reason) : 0,
		guest && kinds & 1u << KEY_HOST ? guest->key.host : 0,
		guest && kinds & KEYS_OF_VMS ? guest->vm : 0,
		guest ? guest->key.labels : 0,
	};
	uint32_t number = keymap_add(&arranger->numbers, key, sizeof(key));

	if (number == arranger->rows.count) {
		*VECTOR_PUSH(&arranger->rows) = (struct diff_row){ 0 };
		name_row(diff, &arranger->rows.items[number], guest, reason);
	}
	return &arranger->rows.items[number];
}

static void add_guest(struct arranger *arranger, int side, const struct guest *guest)
{
	FOR_EACH_SERIES(series, &arranger->diff->sides[side], guest) {
		struct diff_row *row;

		if (!has_row(arranger->diff, series))
			continue;
		row = find_row(arranger, arranger->by_machines ? guest : NULL, series->subject);
		if (side == DIFF_B)
			*VECTOR_PUSH(&row->series) = series;
		if (arranger->by_machines && series->subject >= SUBJECT_EXITS) {
			row->seconds[side] += row->last_guest == guest ? 0 : guest->seconds;
			row->last_guest = guest;
			row->stats[side].moments.count += (uint64_t)series->tally.sum.count;
			row->stats[side].moments.total_ns += (u128)series->tally.sum.time_ns;
		}
	}
}

static void add_side(struct arranger *arranger, int index)
{
	struct diff *diff = arranger->diff;
	const struct side *side = &diff->sides[index];

	for (const struct guest_run *run = side->runs.items; run < END_OF(&side->runs); run++)
		for (size_t i = 0; i < run->count && (arranger->by_machines || index == DIFF_B); i++)
			add_guest(arranger, index, run->items[i]);
	for (size_t i = 0; i < diff->totals.count && !arranger->by_machines; i++) {
		const struct stats *stats = diff->totals.items[i].stats[index];
		struct histogram histogram = stats_histogram(stats, &diff->arena);

		stats_merge(&find_row(arranger, NULL, SUBJECT_EXITS + i)->stats[index], &stats->moments,
			    &histogram, &diff->arena);
	}
}

/* Adds the growth of a series' parts. Returns its time beyond what is due, which for a new reason is all. */
static double add_growth(struct diff_row *row, const struct diff_series *series, const struct guest *guest)
{
	const struct reference *reference = series->reference;
	const struct part_sums *parts = series->tally.parts,
			       *before = reference ? reference->tally.parts : NULL;
	double count = series->tally.sum.count;
	double due = reference ? fmin(count, due_count(series, guest)) * guest->allowance.likely : 0;

	if (parts && (before || !reference)) {
		row->has_parts = true;
		for (size_t i = 0; i < PART_COUNT; i++)
			row->parts_ns[i] += parts->time_ns[i] * count / parts->count -
					    (before ? due * before->time_ns[i] / before->count : 0);
	}
	return series->tally.sum.time_ns - (reference ? due * reference_mean(reference) : 0);
}

static const char *growth_text(const struct diff_row *row, struct arena *arena)
{
	struct strings named = { 0 };
	double left_ns[PART_COUNT], all_ns = 0;

	for (size_t i = 0; i < PART_COUNT; i++)
		all_ns += left_ns[i] = fmax(row->parts_ns[i], 0);
	while (all_ns > 0) {
		size_t largest = 0;

		for (size_t i = 1; i < PART_COUNT; i++)
			largest = left_ns[i] > left_ns[largest] ? i : largest;
		if (left_ns[largest] < LEAST_NAMED_PART * all_ns)
			break;
		strings_add(&named,
			    arena_printf(arena, "%s %.0f%%", part_name(MEASURE_KERNEL_TIME + largest),
					 100 * left_ns[largest] / all_ns),
			    arena);
		left_ns[largest] = 0;
	}
	return text_join(arena, &named, ", ");
}

static void find_growth(struct diff *diff, struct diff_row *row, double seconds)
{
	bool has_more_waiting = row->waiting.share_b - row->waiting.share_a > WORSE_WAITING_FLOOR;
	double exit_ns = 0, grown_ns = 0;

	for (size_t i = 0; i < row->series.count; i++) {
		const struct diff_series *series = row->series.items[i];

		if (series->subject >= SUBJECT_EXITS && guest_in_b(diff, series)->has_match) {
			exit_ns += series->tally.sum.time_ns;
			grown_ns += add_growth(row, series, guest_in_b(diff, series));
		}
	}
	row->has_parts &= seconds > 0;
	for (size_t i = 0; i < PART_COUNT; i++)
		row->parts_ns[i] /= seconds;
	if (grown_ns > LEAST_GROWTH * exit_ns)
		row->grew = growth_text(row, &diff->arena);
	/* A vCPU that waits after a halt waits in no part of the exits that are compared. */
	if (has_more_waiting && row->waiting.excess_ns > 2 * grown_ns)
		row->grew = part_name(MEASURE_WAITING_TIME);
	/* The time lost to exits, to overhead and to waiting overlaps, so the largest counts. */
	row->lost_ns = exit_ns > 0 ? grown_ns : NAN;
	if (row->overhead.share_b - row->overhead.share_a > WORSE_OVERHEAD_FLOOR)
		row->lost_ns = fmax(row->lost_ns, row->overhead.excess_ns);
	if (has_more_waiting)
		row->lost_ns = fmax(row->lost_ns, row->waiting.excess_ns);
	row->lost_ns /= seconds;
}

static void complete(struct arranger *arranger, struct diff_row *row)
{
	struct diff *diff = arranger->diff;
	const struct side *b = &diff->sides[DIFF_B];

	for (int i = 0; i < DIFF_SIDES && !arranger->by_machines; i++)
		row->seconds[i] = diff->sides[i].seconds;
	row->change = diff_estimate(diff, &row->series, ASPECT_LATENCY, NULL);
	row->overhead = diff_estimate(diff, &row->series, ASPECT_OVERHEAD, NULL);
	row->waiting = diff_estimate(diff, &row->series, ASPECT_WAITING, NULL);
	/* A row of machines shows what all of them lose in a second; any other, what one host does. */
	find_growth(diff, row, b->seconds / (arranger->by_machines ? b->runs.count : 1));
}

static int compare_rows(const void *any_a, const void *any_b, void *any_arranger)
{
	const struct diff_row *a = any_a, *b = any_b;
	const struct arranger *arranger = any_arranger;
	/* Where a side has no data, all are NAN, which compare as equal. */
	int order = arranger->by_machines ? value_compare(lost(b, NULL), lost(a, NULL))
					  : COMPARE(added_ns(b), added_ns(a));

	for (size_t i = 0; i < arranger->diff->grouping.count && !order; i++)
		order = strcmp(a->keys[i], b->keys[i]);
	return order;
}

/* People get the columns that fit a terminal, and programs all that have a meaning. */
static bool is_shown(const struct arranger *arranger, const struct column *column,
		     const struct output *output)
{
	const struct diff *diff = arranger->diff;

	if (column->value == grew)
		return diff->settings.group_by.count;
	if (column->value == overhead || column->value == waiting)
		return !(diff->grouping.kinds & KEYS_OF_EXITS);
	if (column->value == p99 || column->value == lost)
		return arranger->by_machines == (column->value == lost);
	if (column->value == rate || column->value == added)
		return !arranger->by_machines || output->format != FORMAT_TABLE;
	return column->value;
}

static void put_parts(FILE *out, const void *any_row)
{
	const struct diff_row *row = any_row;

	fputs(row->has_parts ? ", \"parts\": {" : ", \"parts\": null", out);
	for (size_t i = 0; i < PART_COUNT && row->has_parts; i++)
		fprintf(out, "\"%s\": %.0f%s", measure_table[MEASURE_KERNEL_TIME + i].name,
			round(row->parts_ns[i]) + 0.0, i + 1 < PART_COUNT ? ", " : "}");
}

static void choose_columns(struct table *table, const struct arranger *arranger, const struct output *output)
{
	struct diff *diff = arranger->diff;
	const struct column **columns =
		ARENA_NEW(&diff->arena, const struct column *, MOST_KEYS + diff_column_count);

	for (size_t i = 0; i < diff->grouping.count; i++)
		columns[table->column_count++] = &diff->grouping.keys[i].column;
	for (size_t i = 0; i < diff_column_count; i++)
		if (is_shown(arranger, &diff_columns[i], output))
			columns[table->column_count++] = &diff_columns[i];
	table->columns = columns;
	table->json_more = diff->settings.group_by.count ? put_parts : NULL;
}

static void note_classes(struct diff *diff)
{
	for (size_t i = 0; i < diff->totals.count && diff->grouping.kinds & 1u << KEY_CLASS; i++) {
		if (reason_class_is_fallback(&diff->reasons.reasons.items[i])) {
			diff_note(diff, "Some exits have the class of their reason, as their port, address "
					"or MSR is not known.");
			return;
		}
	}
}

struct table diff_arrange(struct diff *diff, const struct output *output)
{
	struct arranger arranger = { diff, diff->grouping.kinds & ~KEYS_OF_EXITS };
	struct table table = { .row_bytes = sizeof(struct diff_row) };
	struct diff_row *kept;

	for (int side = 0; side < DIFF_SIDES; side++)
		add_side(&arranger, side);
	kept = ARENA_NEW(&diff->arena, struct diff_row, arranger.rows.count);
	for (struct diff_row *row = arranger.rows.items; row < END_OF(&arranger.rows); row++) {
		if (row->stats[DIFF_B].moments.count ||
		    (row->stats[DIFF_A].moments.count && !arranger.by_machines)) {
			complete(&arranger, row);
			kept[table.row_count++] = *row;
		}
		free(row->series.items);
	}
	qsort_r(kept, table.row_count, sizeof(*kept), compare_rows, &arranger);
	table.rows = kept;
	if (diff->settings.limit && diff->settings.limit < table.row_count) {
		diff_note(diff, "These are the first %zu of %zu rows.", (size_t)diff->settings.limit,
			  table.row_count);
		table.row_count = diff->settings.limit;
	}
	choose_columns(&table, &arranger, output);
	note_classes(diff);
	keymap_release(&arranger.numbers);
	free(arranger.rows.items);
	return table;
}
