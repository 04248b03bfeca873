/* collect.c: sums the cells and the VMs of each side of a diff into series. */
#include <string.h>

#include "common/diff/internal.h"

/* These stand for the number of a reason that is not compared. One that is not idle shows that a VM runs. */
#define LEFT_OUT UINT32_MAX
#define IDLE (UINT32_MAX - 1)

static uint32_t find_host(struct diff *diff, const char *name)
{
	uint32_t number = keymap_add_text(&diff->hosts, name);

	for (int i = 0; i < DIFF_SIDES; i++)
		if (number == diff->sides[i].hosts.count)
			*VECTOR_PUSH(&diff->sides[i].hosts) = (struct side_host){ 0 };
	return number;
}

void diff_set_fate(struct diff *diff, const char *name, enum diff_fate fate)
{
	uint32_t number = find_host(diff, name);

	diff->sides[DIFF_B].hosts.items[number].fate = fate;
}

static void double_slices(struct side *side)
{
	side->input.slice_ns *= 2;
	for (size_t i = 0; i < side->series.count; i++) {
		struct sum *slices = side->series.items[i].tally.slices;

		if (!slices)
			continue;
		for (size_t to = 0; to < SLICE_COUNT / 2; to++)
			slices[to] = (struct sum){ slices[2 * to].count + slices[2 * to + 1].count,
						   slices[2 * to].time_ns + slices[2 * to + 1].time_ns };
		memset(slices + SLICE_COUNT / 2, 0, SLICE_COUNT / 2 * sizeof(*slices));
	}
}

static size_t find_slice(struct side *side, uint64_t start_ns)
{
	struct diff_input *input = &side->input;
	uint64_t after_ns;

	if (!input->origin_ns && !side->series.count)
		input->origin_ns = start_ns;
	after_ns = start_ns - MIN(start_ns, input->origin_ns);
	while (after_ns / input->slice_ns >= SLICE_COUNT)
		double_slices(side);
	return after_ns / input->slice_ns;
}

/* One summary on its way into one side. */
struct intake {
	struct side *side;
	const struct summary *summary;
	const struct selection *own, *other;
	uint32_t host;
	bool host_is_shared;
	uint32_t *reasons; /* the number of each of the summary's, or LEFT_OUT, or IDLE */
	/* For series. */
	uint32_t cpu;
	bool is_sliced;
	size_t slice;
};

static uint32_t find_reason(const struct intake *intake, const struct reason *reason)
{
	const char *kernel = labels_get(&intake->summary->labels, "kernel");
	struct diff *diff = intake->side->diff;
	uint32_t number;

	if (!worse_compares_reason(intake->own, reason))
		return reason_is_idle(reason) ? IDLE : LEFT_OUT;
	if (kernel && reason->isa) {
		char *text = arena_alloc(&diff->scratch, strlen(kernel) + 2);

		text[0] = reason->isa;
		stpcpy(text + 1, kernel);
		keymap_add_text(&intake->side->kernels, text);
	}
	number = reason_index_add(&diff->reasons, reason,
				  diff->grouping.kinds & 1u << KEY_CLASS ? reason_class(reason) : 0);
	if (number == diff->totals.count)
		*VECTOR_PUSH(&diff->totals) = (struct reason_totals){ 0 };
	return number;
}

/* Returns false if the side does not select the host. */
static bool intake_begin(struct intake *intake, struct side *side, const struct summary *summary)
{
	struct diff *diff = side->diff;

	*intake = (struct intake){ side, summary, side->input.selection,
				   diff->sides[side == diff->sides].input.selection };
	if (!selection_has_host(intake->own, summary->host_group, summary->host, &summary->labels))
		return false;
	arena_reset(&diff->scratch);
	intake->host = find_host(diff, summary->host);
	intake->host_is_shared = diff->simultaneous && selection_has_host(intake->other, summary->host_group,
									  summary->host, &summary->labels);
	intake->reasons = ARENA_NEW(&diff->scratch, uint32_t, summary->reason_count);
	for (size_t i = 0; i < summary->reason_count; i++)
		intake->reasons[i] = find_reason(intake, &summary->reasons[i]);
	return true;
}

/* What a side makes of one VM of a summary. */
struct vm_choice {
	bool is_selected, is_shared;
	/*
	 * The numbers of its guests plus 1, or 0 until they are known. The index says whether the other side
	 * selects a cell too, which may differ from vCPU to vCPU.
	 */
	uint32_t guests[2];
};

static struct vm_choice *choose_vms(const struct intake *intake)
{
	const struct summary *summary = intake->summary;
	struct vm_choice *vms = ARENA_NEW(&intake->side->diff->scratch, struct vm_choice, summary->vm_count);

	for (size_t i = 0; i < summary->vm_count; i++) {
		vms[i].is_selected = selection_has_vm(intake->own, &summary->vms[i]);
		vms[i].is_shared =
			intake->host_is_shared && selection_has_vm(intake->other, &summary->vms[i]);
	}
	return vms;
}

static bool cell_is_selected(const struct intake *intake, const struct vm_choice *vms,
			     const struct cell *cell)
{
	return vms[cell->vm].is_selected && selection_has_vcpu(intake->own, cell->vcpu);
}

static bool cell_is_shared(const struct intake *intake, const struct vm_choice *vms, const struct cell *cell)
{
	return vms[cell->vm].is_shared && selection_has_vcpu(intake->other, cell->vcpu);
}

/*
 * Two stays at one time are taken for two VMs. So the time of a VM is added to its stay only once, even if
 * both sides select it, or its vCPUs make two guests. `is_counted` says that this has been done.
 */
static uint32_t find_stay(const struct intake *intake, const struct vm *vm, bool is_counted)
{
	struct diff *diff = intake->side->diff;
	unsigned clock = diff->simultaneous ? 0 : intake->side - diff->sides;

	return (is_counted ? vm_stays_find : vm_stays_add)(diff->stays, intake->summary, vm, clock);
}

/* Call it once for each VM of a summary and value of `shared`. */
static uint32_t enter_guest(const struct intake *intake, const struct vm *vm, const struct vm_choice *choice,
			    bool shared)
{
	struct side *side = intake->side;
	struct diff *diff = side->diff;
	bool is_counted = choice->guests[!shared] || (choice->is_shared && side == &diff->sides[DIFF_B]);
	struct guest_key key = { intake->host, intake->cpu, find_stay(intake, vm, is_counted),
				 grouping_find_labels(diff, intake->summary, vm), shared };
	uint32_t number = keymap_add(&side->guest_numbers, &key, sizeof(key));

	if (number == side->guests.count) {
		struct guest *guest = VECTOR_PUSH(&side->guests);

		*guest = (struct guest){ key, .first_series = NO_SERIES, .is_sliced = intake->is_sliced };
		memset(guest->figures, 0xff, sizeof(guest->figures));
		if (diff->grouping.kinds & KEYS_OF_VMS) {
			guest->name = arena_strdup(&diff->arena, vm->name);
			guest->id = arena_strdup(&diff->arena, vm->id);
		}
	}
	side->guests.items[number].seconds += figures_present_ns(intake->summary, vm) / NS_PER_S;
	return number;
}

static uint32_t find_guest(const struct intake *intake, struct vm_choice *vms, size_t index, bool shared)
{
	struct vm_choice *choice = &vms[index];

	if (!choice->guests[shared])
		choice->guests[shared] =
			enter_guest(intake, &intake->summary->vms[index], choice, shared) + 1;
	return choice->guests[shared] - 1;
}

static uint32_t new_series(struct side *side, uint32_t guest_number, uint32_t subject)
{
	struct guest *guest = &side->guests.items[guest_number];

	*VECTOR_PUSH(&side->series) = (struct diff_series){
		guest_number, subject, guest->first_series,
		.tally = { .slices = guest->is_sliced ? ARENA_NEW(&side->diff->arena, struct sum, SLICE_COUNT)
						      : NULL }
	};
	return guest->first_series = side->series.count - 1;
}

static void add_sum(struct diff_tally *tally, size_t slice, struct sum sum)
{
	sum_add(&tally->sum, sum);
	if (tally->slices)
		sum_add(&tally->slices[slice], sum);
}

static void add_figures(const struct intake *intake, uint32_t guest, const struct vm *vm,
			const struct working_time *time)
{
	struct side *side = intake->side;
	struct sum figures[SUBJECT_EXITS] = { 0 };

	figures_take(figures, intake->summary, vm, time, side->diff->judges_whole_vms);
	for (enum subject subject = 0; subject < SUBJECT_EXITS; subject++) {
		uint32_t *number = &side->guests.items[guest].figures[subject];

		if (figures[subject].count <= 0)
			continue;
		if (*number == NO_SERIES)
			*number = new_series(side, guest, subject);
		add_sum(&side->series.items[*number].tally, intake->slice, figures[subject]);
	}
}

static void add_parts(struct diff *diff, struct diff_tally *tally, const struct cell *cell)
{
	double split_ns = (double)measures_total(&cell->measures, MEASURES_OF_PARTS);

	if (split_ns <= 0)
		return;
	tally->parts = tally->parts ?: ARENA_NEW(&diff->arena, struct part_sums, 1);
	/* A rollup may hold exits with parts and exits without. */
	tally->parts->count += cell->moments.count * split_ns / (double)cell->moments.total_ns;
	FOR_EACH_MEASURE(id, MEASURES_OF_PARTS)
		tally->parts->time_ns[id - MEASURE_KERNEL_TIME] += (double)measures_get(&cell->measures, id);
}

static uint32_t find_series(struct side *side, uint32_t guest, uint32_t subject)
{
	const uint32_t key[] = { guest, subject };
	uint32_t number = keymap_add(&side->series_numbers, key, sizeof(key));

	if (number == side->series_of_exits.count) {
		uint32_t series = new_series(side, guest, subject);

		*VECTOR_PUSH(&side->series_of_exits) = series;
	}
	return side->series_of_exits.items[number];
}

/* A host lists its cells in much the same order each time, so the last series' follower is tried first. */
static struct diff_tally *find_tally(struct side *side, uint32_t guest, uint32_t subject)
{
	uint32_t last = side->last_series, number = last ? side->series.items[last - 1].follower : 0;

	if (!last || side->series.items[number].guest != guest ||
	    side->series.items[number].subject != subject)
		number = find_series(side, guest, subject);
	if (last)
		side->series.items[last - 1].follower = number;
	side->last_series = number + 1;
	return &side->series.items[number].tally;
}

static void add_cell(const struct intake *intake, uint32_t guest, const struct cell *cell)
{
	struct side *side = intake->side;
	struct diff_tally *tally = find_tally(side, guest, SUBJECT_EXITS + intake->reasons[cell->reason]);

	add_sum(tally, intake->slice, (struct sum){ cell->moments.count, (double)cell->moments.total_ns });
	if (side->diff->settings.group_by.count)
		add_parts(side->diff, tally, cell);
	side->has_exits[side->guests.items[guest].key.shared] = true;
}

static void enter_host(struct intake *intake)
{
	const struct summary *summary = intake->summary;
	struct side *side = intake->side;
	struct side_host *host = &side->hosts.items[intake->host];
	const struct keymap *sliced = side->input.sliced_hosts;

	host->since_ns = host->until_ns ? MIN(host->since_ns, summary->start_ns) : summary->start_ns;
	host->until_ns = MAX(host->until_ns, summary->start_ns + summary->length_ns);
	host->is_own |= !intake->host_is_shared;
	intake->cpu = keymap_add_text(&side->diff->cpus, labels_get(&summary->labels, "cpu") ?: "");
	intake->is_sliced =
		!sliced || keymap_find(sliced, summary->host, strlen(summary->host)) != KEYMAP_NONE;
	intake->slice = intake->is_sliced ? find_slice(side, summary->start_ns) : 0;
}

int diff_add_series(void *any_side, const struct summary *summary, struct error *err)
{
	struct side *side = any_side;
	struct working_time *times;
	struct intake intake;
	struct vm_choice *vms;

	if (!intake_begin(&intake, side, summary))
		return 0;
	enter_host(&intake);
	vms = choose_vms(&intake);
	times = ARENA_NEW(&side->diff->scratch, struct working_time, summary->vm_count);
	/* The cells of some vCPUs say nothing of their VM's work. */
	if (!selection_narrows(intake.own, SELECT_VCPUS))
		working_times_of(summary, times);
	for (size_t i = 0; i < summary->vm_count; i++)
		if (vms[i].is_selected)
			add_figures(&intake, find_guest(&intake, vms, i, vms[i].is_shared), &summary->vms[i],
				    &times[i]);
	for (const struct cell *cell = summary->cells; cell < summary->cells + summary->cell_count; cell++) {
		uint32_t number;
		struct guest *guest;

		if (intake.reasons[cell->reason] == IDLE || !cell_is_selected(&intake, vms, cell))
			continue;
		number = find_guest(&intake, vms, cell->vm, cell_is_shared(&intake, vms, cell));
		guest = &side->guests.items[number];
		if (summary->reasons[cell->reason].event == intake.own->event ||
		    !side->diff->judges_whole_vms)
			guest->last_exit_ns =
				MAX(guest->last_exit_ns, summary->start_ns + summary->length_ns);
		if (intake.reasons[cell->reason] != LEFT_OUT)
			add_cell(&intake, number, cell);
	}
	return 0;
}

int diff_add_totals(void *any_side, const struct summary *summary, struct error *err)
{
	struct side *side = any_side;
	struct diff *diff = side->diff;
	struct intake intake;
	struct vm_choice *vms;
	bool has_own;

	if (!intake_begin(&intake, side, summary))
		return 0;
	vms = choose_vms(&intake);
	has_own = !intake.host_is_shared;
	for (size_t i = 0; i < summary->vm_count; i++)
		has_own |= vms[i].is_selected && !vms[i].is_shared;
	for (const struct cell *cell = summary->cells; cell < summary->cells + summary->cell_count; cell++) {
		uint32_t reason = intake.reasons[cell->reason];
		bool shared;

		if (reason >= IDLE || !cell_is_selected(&intake, vms, cell))
			continue;
		shared = cell_is_shared(&intake, vms, cell);
		has_own |= !shared;
		stats_merge(&diff->totals.items[reason].stats[side - diff->sides][shared], &cell->moments,
			    &cell->histogram, &diff->arena);
	}
	side->measured_ns[!has_own] += report_selected_ns(intake.own, summary);
	return 0;
}

int diff_add_losses(void *any_side, const struct summary *summary, struct error *err)
{
	struct side *side = any_side;
	uint32_t number;

	if (!selection_has_host(side->input.selection, summary->host_group, summary->host, &summary->labels))
		return 0;
	number = find_host(side->diff, summary->host);
	side->hosts.items[number].lost_events += summary->lost_events;
	unpaired_add(&side->hosts.items[number].exits, summary);
	return 0;
}

int diff_add(void *side, const struct summary *summary, struct error *err)
{
	return diff_add_series(side, summary, err) ?: diff_add_totals(side, summary, err)
		       ?: diff_add_losses(side, summary, err);
}
