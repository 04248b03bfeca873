/* explain.c: gathers summaries into a profile for each VM and host, and notes what they cannot show. */
#include "common/explain/explanation.h"

#include <stdlib.h>
#include <string.h>

#include "common/model/vm_labels.h"

#define NOT_SELECTED UINT32_MAX
#define NOTABLE_SHARE 0.05

#define FIELD(name) offsetof(struct selection, name)
const struct option_group explain_selection_options = {
	"Selection",
	(const struct option_def[]){
		{ "host-group", "GLOBS", selection_option_globs, FIELD(host_groups),
		  "only these groups of hosts" },
		{ "host", "GLOBS", selection_option_globs, FIELD(hosts),
		  "only these hosts, as in 'hv*,!hv03'" },
		{ "label", "KEY=GLOBS", selection_option_label, FIELD(labels),
		  "only hosts with this label; repeatable" },
		{ "vm", "GLOBS", selection_option_globs, FIELD(vms),
		  "only these VMs, by name, id or NAME@ID; the name that its owner gave a VM will do" },
		{ "vm-label", "KEY=GLOBS", selection_option_label, FIELD(vm_labels),
		  "only VMs while they had this label, such as project=acme" },
		{ "since", "TIME", option_instant, FIELD(since),
		  "from this time: 2h (that long ago), 'tuesday 14:05', or an RFC 3339 time" },
		{ "until", "TIME", option_instant, FIELD(until), "up to this time" },
		{ 0 },
	},
	sizeof(struct selection),
};

const struct option_group explain_options = {
	"Findings",
	(const struct option_def[]){
		{ "limit", "N", option_count, offsetof(struct explain_config, limit),
		  "show at most this many", "20" },
		{ "width", "N", option_count, offsetof(struct explain_config, width),
		  "break the lines of findings to fit so many columns", "100" },
		{ 0 },
	},
	sizeof(struct explain_config),
};

const struct report_needs explain_needs = {
	.hosts = true, .vms = true, .all_events = true, .cell_measures = true, .waits = true
};

struct query explain_coverage_query(const struct selection *selection)
{
	static const char *by_reason[] = { "ev_name" }, *count[] = { "sample" };

	return (struct query){ *selection,
			       { .group_by = { by_reason, 1 }, .fields = { count, 1 } },
			       .tells_stops = true };
}

struct explanation *explanation_new(const struct explain_source *source)
{
	struct explanation *self = xcalloc(1, sizeof(*self));

	self->source = *source;
	self->source.is_one_name |= selection_names_one(source->selection, SELECT_VM_NAMES);
	self->identities = vm_stays_new();
	return self;
}

void explanation_free(struct explanation *self)
{
	if (!self)
		return;
	for (size_t i = 0; i < self->stays.count; i++)
		free(self->stays.items[i].losses.items);
	vm_stays_free(self->identities);
	keymap_release(&self->reason_names);
	wait_sums_release(&self->waits);
	keymap_release(&self->hosts);
	arena_release(&self->arena);
	free(self->stays.items);
	free(self->stay_numbers.items);
	free(self->times.items);
	free(self->reasons.items);
	free(self->findings.items);
	free(self->moves.items);
	free(self->episodes.items);
	free(self);
}

static void add_labels(struct explained_stay *stay, const struct vm *vm, struct arena *arena)
{
	struct label_time **at = &stay->label_times;

	while (*at && !labels_equal(&(*at)->labels, &vm->labels))
		at = &(*at)->next;
	if (!*at) {
		*at = ARENA_NEW(arena, struct label_time, 1);
		(*at)->labels = labels_copy(&vm->labels, arena);
	}
	(*at)->present_ns += measures_get(&vm->measures, MEASURE_PRESENT_NS);
}

static uint32_t add_vm(struct explanation *self, const struct summary *summary, size_t index)
{
	const struct vm *vm = &summary->vms[index];
	struct vm_profile *profile;
	uint32_t number;

	if (!selection_has_vm(self->source.selection, vm))
		return NOT_SELECTED;
	number = vm_stays_add(self->identities, summary, vm, 0);
	if (number == self->stays.count) {
		uint32_t host = keymap_add_text(&self->hosts, summary->host);

		*VECTOR_PUSH(&self->stays) =
			(struct explained_stay){ keymap_key(&self->hosts, host),
						 { arena_strdup(&self->arena, vm->name),
						   arena_strdup(&self->arena, vm->id), vm->pid },
						 host };
	}
	if (vm->labels.count)
		add_labels(&self->stays.items[number], vm, &self->arena);
	profile = &self->stays.items[number].profile;
	working_time_merge(&profile->time, &self->times.items[index]);
	measures_merge(&profile->measures, &vm->measures, &self->arena);
	if (self->following)
		episodes_add_loss(self->following, number, summary, &self->times.items[index]);
	return number;
}

int explanation_add(void *explanation, const struct summary *summary, struct error *err)
{
	struct explanation *self = explanation;
	uint32_t any = NOT_SELECTED;
	uint32_t *numbers;

	if (!selection_has_host(self->source.selection, summary->host_group, summary->host, &summary->labels))
		return 0;
	numbers = VECTOR_RESERVE(&self->stay_numbers, summary->vm_count);
	working_times_of(summary, VECTOR_RESERVE(&self->times, summary->vm_count));
	for (size_t i = 0; i < summary->vm_count; i++)
		if ((numbers[i] = add_vm(self, summary, i)) != NOT_SELECTED)
			any = numbers[i];
	if (any == NOT_SELECTED)
		return 0;
	self->lacks_exits |= summary->events && !(summary->events & 1u << EVENT_VMEXIT);
	VECTOR_RESERVE(&self->reasons, summary->reason_count);
	for (size_t i = 0; i < summary->reason_count; i++)
		self->reasons.items[i] = profile_reason(&summary->reasons[i], &self->reason_names);
	for (const struct cell *cell = summary->cells; cell < summary->cells + summary->cell_count; cell++)
		if (numbers[cell->vm] != NOT_SELECTED)
			profile_add_cell(&self->stays.items[numbers[cell->vm]].profile,
					 &self->reasons.items[cell->reason], cell, &self->arena);
	for (size_t i = 0; i < summary->wait_count; i++)
		if (numbers[summary->waits[i].vm] != NOT_SELECTED)
			wait_sums_add(&self->waits, numbers[summary->waits[i].vm], &summary->waits[i]);
	self->since_ns = self->until_ns ? MIN(self->since_ns, summary->start_ns) : summary->start_ns;
	if (summary->start_ns + summary->length_ns > self->until_ns) {
		self->until_ns = summary->start_ns + summary->length_ns;
		self->latest_stay = any;
	}
	return 0;
}

void explanation_add_move(struct explanation *self, const struct explain_move *move)
{
	*VECTOR_PUSH(&self->moves) =
		(struct explain_move){ move->time_ns, arena_strdup(&self->arena, move->from),
				       arena_strdup(&self->arena, move->to) };
}

void explanation_add_episode(struct explanation *self, const struct episode *episode)
{
	struct episode *added = VECTOR_PUSH(&self->episodes);

	*added = *episode;
	added->option = explanation_option_for(
		self, &episode->vm, episode->needs_host ? episode->story.host : NULL, &self->arena);
}

void explanation_set_longest_slice(struct explanation *self, uint64_t length_ns)
{
	self->longest_slice_ns = length_ns;
}

const char *explanation_option_for(const struct explanation *self, const struct vm *vm, const char *host,
				   struct arena *arena)
{
	struct selection its = { .vms = strings_of(selection_vm_literal(vm, arena), arena) };

	if (host && !self->source.is_local)
		its.hosts = strings_of(selection_literal(host, arena), arena);
	return selection_text(&its, arena);
}

void explanation_note(struct explanation *self, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	strings_add(&self->notes, arena_vprintf(&self->arena, format, arguments), &self->arena);
	va_end(arguments);
}

static int by_stay_and_falling_time(const void *left, const void *right)
{
	const struct wait *a = left, *b = right;
	int order = COMPARE(a->vm, b->vm) ?: COMPARE(b->time_ns, a->time_ns);

	return order ?: COMPARE(a->kind, b->kind) ?: strcmp(a->name, b->name);
}

static void hand_out_waits(struct explanation *self)
{
	struct wait *waits = self->waits.list.items;

	if (self->waits.list.count)
		qsort(waits, self->waits.list.count, sizeof(*waits), by_stay_and_falling_time);
	for (size_t i = 0; i < self->waits.list.count; i++) {
		struct vm_profile *profile = &self->stays.items[waits[i].vm].profile;

		if (!profile->wait_count++)
			profile->waits = &waits[i];
	}
}

static void note_what_is_unseen(struct explanation *self)
{
	double lost_ns = 0, unsplit_ns = 0, fallback_ns = 0;
	size_t unknown_vcpus = 0;

	for (const struct explained_stay *stay = self->stays.items; stay < END_OF(&self->stays); stay++) {
		lost_ns += profile_lost_ns(&stay->profile);
		unsplit_ns += stay->profile.unsplit_ns;
		fallback_ns += stay->profile.fallback_ns;
		unknown_vcpus += !stay->profile.time.followed_ns && profile_lost_ns(&stay->profile);
	}
	self->is_partly_blind = self->lacks_exits || MAX(unsplit_ns, fallback_ns) > NOTABLE_SHARE * lost_ns;
	if (self->lacks_exits)
		explanation_note(
			self,
			"No cause can be seen where exits were not measured: that takes --event vmexit.");
	if (unsplit_ns > NOTABLE_SHARE * lost_ns)
		explanation_note(
			self,
			"%s the exits came without parts, so other processes and VMs, quotas, sleeps and "
			"the delay of wake-ups could not be seen%s. The agent's BPF engine measures parts, "
			"and so does a recording with scheduler events.",
			unsplit_ns < (1 - NOTABLE_SHARE) * lost_ns ? "Some of" : "All",
			self->total.sees_stops ? "" : ", nor could stops");
	if (fallback_ns > NOTABLE_SHARE * lost_ns)
		explanation_note(
			self,
			"Some exits came without their port, address or MSR, so an emulated clock passes "
			"for a device, and on AMD and arm64 MMIO cannot be told from page faults.");
	if (unknown_vcpus)
		explanation_note(self,
				 "For %zu of the VMs the number of vCPUs is unknown, so their shares are of "
				 "one vCPU's time.",
				 unknown_vcpus);
}

/* Which came last is not known within a rollup, so a stay goes by the labels that it had for longest. */
static void choose_labels(struct explained_stay *stay)
{
	const struct label_time *best = stay->label_times;

	for (const struct label_time *time = best; time; time = time->next)
		if ((COMPARE(time->present_ns, best->present_ns)
			     ?: labels_compare(&time->labels, &best->labels)) > 0)
			best = time;
	if (best)
		stay->vm.labels = best->labels;
}

static const struct label *find_common_owner(const struct explanation *self)
{
	const struct label *first = self->stays.count ? vm_owner_identity(&self->stays.items[0].vm) : NULL;

	for (const struct explained_stay *stay = self->stays.items; first && stay < END_OF(&self->stays);
	     stay++) {
		const struct label *owner = vm_owner_identity(&stay->vm);

		if (!owner || strcmp(owner->key, first->key) || strcmp(owner->value, first->value))
			return NULL;
	}
	return first ? vm_owner(&self->stays.items[self->latest_stay].vm) : NULL;
}

void explanation_settle(struct explanation *self)
{
	if (self->is_settled)
		return;
	self->is_settled = true;
	vm_stays_settle(self->identities);
	for (uint32_t i = 0; i < self->stays.count; i++) {
		struct explained_stay *stay = &self->stays.items[i];

		stay->first = vm_stays_first(self->identities, i);
		choose_labels(stay);
		profile_finish(&stay->profile, &self->reason_names);
		self->vm_count += stay->first == i;
		working_time_merge(&self->total, &stay->profile.time);
	}
}

void explanation_finish(struct explanation *self, const struct explain_story *story)
{
	self->story = story;
	explanation_settle(self);
	self->owner = find_common_owner(self);
	hand_out_waits(self);
	explanation_find(self);
	note_what_is_unseen(self);
}

const struct explain_finding *explanation_findings(const struct explanation *self, size_t *count)
{
	*count = self->findings.count;
	return self->findings.items;
}
