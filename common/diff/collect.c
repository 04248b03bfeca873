/* collect.c: sums the cells of each side of a diff into series. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/diff/internal.h"
#include "common/model/placement.h"

#define LEFT_OUT UINT32_MAX

struct diff *diff_new(const struct diff_input inputs[DIFF_SIDES], bool simultaneous)
{
	struct diff *diff = xcalloc(1, sizeof(*diff));

	for (int i = 0; i < DIFF_SIDES; i++)
		diff->sides[i] = (struct side){ .diff = diff, .input = inputs[i], .description = "" };
	diff->simultaneous = simultaneous;
	diff->stays = vm_stays_new();
	return diff;
}

void diff_free(struct diff *diff)
{
	if (!diff)
		return;
	for (int i = 0; i < DIFF_SIDES; i++) {
		keymap_release(&diff->sides[i].series_numbers);
		keymap_release(&diff->sides[i].hosts);
		keymap_release(&diff->sides[i].kernels);
		free(diff->sides[i].series.items);
	}
	keymap_release(&diff->names);
	reason_index_release(&diff->reasons);
	vm_stays_free(diff->stays);
	free(diff->rows.items);
	arena_release(&diff->arena);
	free(diff);
}

void *diff_side(struct diff *diff, int side)
{
	return &diff->sides[side];
}

void diff_describe(struct diff *diff, int side, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	diff->sides[side].description = arena_vprintf(&diff->arena, format, arguments);
	va_end(arguments);
}

void diff_note(struct diff *diff, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	strings_add(&diff->notes, arena_vprintf(&diff->arena, format, arguments), &diff->arena);
	va_end(arguments);
}

static void double_slices(struct side *side)
{
	side->input.slice_ns *= 2;
	for (size_t i = 0; i < side->series.count; i++) {
		struct sum *slices = side->series.items[i].slices;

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

	if (!input->slice_ns)
		return 0;
	if (!input->origin_ns && !side->series.count)
		input->origin_ns = start_ns;
	after_ns = start_ns - MIN(start_ns, input->origin_ns);
	while (after_ns / input->slice_ns >= SLICE_COUNT)
		double_slices(side);
	return after_ns / input->slice_ns;
}

static uint32_t find_reason(struct side *side, const struct summary *summary, const struct reason *reason,
			    struct arena *scratch)
{
	const struct selection *selection = side->input.selection;
	const char *kernel = labels_get(&summary->labels, "kernel");
	struct diff *diff = side->diff;
	uint32_t number;

	if (!selection_has_reason(selection, reason) ||
	    (reason_is_idle(reason) && !selection_names(selection, SELECT_REASONS)))
		return LEFT_OUT;
	if (kernel && reason->isa) {
		char *text = arena_alloc(scratch, strlen(kernel) + 2);

		text[0] = reason->isa;
		stpcpy(text + 1, kernel);
		keymap_add_text(&side->kernels, text);
	}
	number = reason_index_add(&diff->reasons, reason, 0);
	if (number == diff->rows.count)
		*VECTOR_PUSH(&diff->rows) = (struct diff_row){ 0 };
	return number;
}

static void add_to_series(struct side *side, const struct series_key *key, size_t slice,
			  const struct cell *cell)
{
	uint32_t number = keymap_add(&side->series_numbers, key, sizeof(*key));
	double time_ns = (double)cell->moments.total_ns;
	struct diff_series *series;

	if (number >= side->series.count)
		*VECTOR_PUSH(&side->series) =
			(struct diff_series){ .key = *key,
					      .slices = side->input.slice_ns
								? ARENA_NEW(&side->diff->arena, struct sum,
									    SLICE_COUNT)
								: NULL };
	series = &side->series.items[number];
	series->sum.count += cell->moments.count;
	series->sum.time_ns += time_ns;
	if (series->slices) {
		series->slices[slice].count += cell->moments.count;
		series->slices[slice].time_ns += time_ns;
	}
	side->has[key->shared] = true;
}

enum part { SERIES = 1, TOTALS = 2 };

struct vm_choice {
	uint32_t stay; /* or LEFT_OUT */
	bool shared;
};

static const struct selection *other_selection(const struct side *side)
{
	return side->diff->sides[side == side->diff->sides].input.selection;
}

/* A VM that both sides select at one time must not seem to be there twice. */
static uint32_t find_stay(struct side *side, const struct summary *summary, const struct vm *vm, bool shared)
{
	struct diff *diff = side->diff;
	unsigned index = side - diff->sides;

	if (shared && index == DIFF_B)
		return vm_stays_find(diff->stays, summary, vm, 0);
	return vm_stays_add(diff->stays, summary, vm, diff->simultaneous ? 0 : index);
}

static struct vm_choice *choose_vms(struct side *side, const struct summary *summary, unsigned parts,
				    bool host_shared, struct arena *scratch)
{
	struct vm_choice *vms = ARENA_NEW(scratch, struct vm_choice, summary->vm_count);

	for (size_t i = 0; i < summary->vm_count; i++) {
		const struct vm *vm = &summary->vms[i];

		vms[i].shared = host_shared && selection_has_vm(other_selection(side), vm);
		if (!selection_has_vm(side->input.selection, vm))
			vms[i].stay = LEFT_OUT;
		else if (parts & SERIES)
			vms[i].stay = find_stay(side, summary, vm, vms[i].shared);
	}
	return vms;
}

static int add_parts(struct side *side, const struct summary *summary, unsigned parts)
{
	struct diff *diff = side->diff;
	const struct selection *own = side->input.selection, *other = other_selection(side);
	bool host_shared = diff->simultaneous &&
			   selection_has_host(other, summary->host_group, summary->host, &summary->labels);
	bool has_own = !host_shared;
	struct arena scratch = { 0 };
	struct series_key key;
	struct vm_choice *vms;
	uint32_t *reasons;
	size_t slice;

	if (!selection_has_host(own, summary->host_group, summary->host, &summary->labels))
		return 0;
	slice = parts & SERIES ? find_slice(side, summary->start_ns) : 0;
	key.host = keymap_add_text(&diff->names, summary->host);
	key.cpu = keymap_add_text(&diff->names, labels_get(&summary->labels, "cpu") ?: "");
	reasons = ARENA_NEW(&scratch, uint32_t, summary->reason_count);
	for (size_t i = 0; i < summary->reason_count; i++)
		reasons[i] = find_reason(side, summary, &summary->reasons[i], &scratch);
	vms = choose_vms(side, summary, parts, host_shared, &scratch);
	for (size_t i = 0; i < summary->vm_count; i++)
		has_own |= vms[i].stay != LEFT_OUT && !vms[i].shared;
	for (const struct cell *cell = summary->cells; cell < summary->cells + summary->cell_count; cell++) {
		key.reason = reasons[cell->reason];
		key.vm = vms[cell->vm].stay;
		if (key.reason == LEFT_OUT || key.vm == LEFT_OUT || !selection_has_vcpu(own, cell->vcpu))
			continue;
		key.shared = vms[cell->vm].shared && selection_has_vcpu(other, cell->vcpu);
		has_own |= !key.shared;
		if (parts & SERIES)
			add_to_series(side, &key, slice, cell);
		if (parts & TOTALS)
			stats_merge(&diff->rows.items[key.reason].stats[side - diff->sides][key.shared],
				    &cell->moments, &cell->histogram, &diff->arena);
	}
	if (parts & TOTALS)
		side->measured_ns[!has_own] += report_selected_ns(own, summary);
	arena_release(&scratch);
	return 0;
}

int diff_add(void *side, const struct summary *summary, struct error *err)
{
	return add_parts(side, summary, SERIES | TOTALS);
}

int diff_add_series(void *side, const struct summary *summary, struct error *err)
{
	return add_parts(side, summary, SERIES);
}

int diff_add_totals(void *side, const struct summary *summary, struct error *err)
{
	return add_parts(side, summary, TOTALS);
}

static void compare_kernels(struct diff *diff)
{
	const struct keymap *a = &diff->sides[DIFF_A].kernels, *b = &diff->sides[DIFF_B].kernels;
	const char *note = NULL;

	for (uint32_t i = 0; i < keymap_count(a) && !note; i++) {
		for (uint32_t j = 0; j < keymap_count(b) && !note; j++) {
			const char *in_a = keymap_key(a, i), *in_b = keymap_key(b, j);
			/* Two kernels that both sides run cannot explain a difference between the sides. */
			bool shared = keymap_find(a, in_b, strlen(in_b)) != KEYMAP_NONE &&
				      keymap_find(b, in_a, strlen(in_a)) != KEYMAP_NONE;

			if (*in_a == *in_b && !shared)
				note = placement_difference(in_a + 1, in_b + 1, *in_a, &diff->arena);
		}
	}
	if (note)
		diff_note(diff, "%s", note);
}

static void identify_vms(struct diff *diff)
{
	vm_stays_settle(diff->stays);
	for (struct side *side = diff->sides; side < diff->sides + DIFF_SIDES; side++)
		for (size_t i = 0; i < side->series.count; i++)
			side->series.items[i].key.vm =
				vm_stays_first(diff->stays, side->series.items[i].key.vm);
}

void diff_settle(struct diff *diff)
{
	struct side *wider = &diff->sides[diff->sides[DIFF_A].has[false] ? DIFF_A : DIFF_B];

	identify_vms(diff);
	for (size_t i = 0; i < diff->rows.count; i++)
		diff->rows.items[i].ev_name = diff->reasons.reasons.items[i].name;
	compare_kernels(diff);
	wider->drops_shared = true;
	if (wider->has[true])
		diff_note(diff, "What both sides select counts only for %s.",
			  wider == diff->sides ? "B" : "A");
	for (int i = 0; i < DIFF_SIDES; i++) {
		struct side *side = &diff->sides[i];

		side->seconds =
			(double)(side->measured_ns[false] + (side == wider ? 0 : side->measured_ns[true])) /
			NS_PER_S;
		for (size_t number = 0; number < side->series.count; number++)
			if (side_keeps(side, &side->series.items[number]))
				keymap_add(&side->hosts, &side->series.items[number].key.host,
					   sizeof(uint32_t));
		for (size_t number = 0; number < diff->rows.count; number++) {
			struct diff_row *row = &diff->rows.items[number];
			struct histogram shared = stats_histogram(&row->stats[i][true], &diff->arena);

			if (side != wider)
				stats_merge(&row->stats[i][false], &row->stats[i][true].moments, &shared,
					    &diff->arena);
			row->rate[i] =
				side->seconds > 0 ? row->stats[i][false].moments.count / side->seconds : NAN;
		}
	}
}
