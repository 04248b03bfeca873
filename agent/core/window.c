/* window.c: the VMs and threads of one quantum, and the summary that is put together when it closes. */
#include "agent/core/window.h"

#include <stdlib.h>
#include <string.h>

#include "agent/core/cells.h"
#include "agent/core/slowest.h"
#include "agent/core/vcpu_time.h"
#include "agent/core/waits.h"
#include "common/base/text.h"
#include "common/model/sleep_place.h"
#include "common/model/vm_identity.h"

struct thread {
	struct cells_thread of_cells;
	struct thread_id id;
};

struct vm_state {
	struct vm vm;
	struct vcpu_time time;
	uint32_t thread_count;
	bool has_times;
};

struct window {
	struct cells *cells;
	struct window_config config;
	uint64_t generation, lost_events, unpaired;
	uint64_t parts, reached_ns;
	bool sees_stops, is_told_of_accesses;
	struct arena arena, closed_arena; /* of this quantum, and of the last summary */

	struct keymap vm_keys;
	VECTOR(struct vm_state) vms;
	uint32_t thread_count;
	struct keymap vcpu_keys; /* (VM, number) */
	VECTOR(struct thread *) vcpu_owners;
	struct carried_time carried;
	struct waits waits;
	struct slowest slowest;
};

struct window *window_new(const struct window_config *config)
{
	struct window *win = xcalloc(1, sizeof(*win));

	win->config = *config;
	win->cells = cells_new(&win->config, &win->arena);
	return win;
}

void window_free(struct window *win)
{
	if (!win)
		return;
	cells_free(win->cells);
	carried_time_release(&win->carried);
	waits_release(&win->waits);
	keymap_release(&win->vm_keys);
	keymap_release(&win->vcpu_keys);
	arena_release(&win->arena);
	arena_release(&win->closed_arena);
	free(win->vms.items);
	free(win->vcpu_owners.items);
	free(win);
}

static struct thread *thread_of(const struct window_thread *public)
{
	return CONTAINER_OF(public, struct thread, of_cells.public);
}

static struct vm_state *vm_of(struct window *win, const struct window_thread *thread)
{
	return &win->vms.items[thread->vm_index];
}

unsigned window_events(const struct window *win)
{
	return win->config.events;
}

uint64_t window_generation(const struct window *win)
{
	return win->generation;
}

void window_count_losses(struct window *win, uint64_t lost_events, uint64_t unpaired)
{
	win->lost_events += lost_events;
	win->unpaired += unpaired;
}

static uint32_t find_vm(struct window *win, const struct vm *vm)
{
	uint32_t index = vm_number(&win->vm_keys, vm);

	if (index == win->vms.count)
		*VECTOR_PUSH(&win->vms) =
			(struct vm_state){ .vm = {
						   .name = arena_strdup(&win->arena, vm->name),
						   .id = arena_strdup(&win->arena, vm->id),
						   .pid = vm->pid,
						   .labels = labels_copy(&vm->labels, &win->arena),
					   } };
	return index;
}

/*
 * One thread may have the VMM's number and another only KVM's id. If that gives two vCPUs of a VM the same
 * number, the one with only the id is left without.
 */
static void claim_vcpu_number(struct window *win, struct thread *thread)
{
	const struct window_thread *public = &thread->of_cells.public;
	const uint32_t key[] = { public->vm_index, public->vcpu };
	struct thread **owner, *loser = thread;
	uint32_t index;

	if (public->vcpu == VCPU_NONE || thread->id.vcpu == VCPU_NONE)
		return;
	index = keymap_add(&win->vcpu_keys, key, sizeof(key));
	if (index == win->vcpu_owners.count)
		*VECTOR_PUSH(&win->vcpu_owners) = thread;
	owner = &win->vcpu_owners.items[index];
	if ((*owner)->of_cells.public.vcpu != public->vcpu)
		*owner = thread;
	if ((*owner)->id.vcpu == thread->id.vcpu)
		return;
	if ((*owner)->of_cells.public.vcpu == (*owner)->id.vcpu) {
		loser = *owner;
		*owner = thread;
	}
	loser->of_cells.public.vcpu = VCPU_NONE;
}

void window_learn_vcpu(struct window *win, struct window_thread *public, const struct thread_id *id)
{
	struct thread *thread = thread_of(public);
	struct vm vm = { .name = "", .id = "" };

	if (id->vcpu == thread->id.vcpu || id->vcpu == VCPU_NONE)
		return;
	public->vcpu = thread->id.vcpu = id->vcpu;
	win->config.directory->identify(win->config.directory, id, &vm, &public->vcpu);
	claim_vcpu_number(win, thread);
}

struct window_thread *window_add_thread(struct window *win, const struct thread_id *id)
{
	struct thread *thread = ARENA_NEW(&win->arena, struct thread, 1);
	struct window_thread *public = &thread->of_cells.public;
	struct vm vm = { .name = "", .id = "" };

	thread->of_cells.number = win->thread_count++;
	thread->id = *id;
	public->vcpu = id->vcpu;
	win->config.directory->identify(win->config.directory, id, &vm, &public->vcpu);
	public->vm_index = find_vm(win, &vm);
	public->vm = vm_of(win, public)->vm;
	vm_of(win, public)->thread_count++;
	claim_vcpu_number(win, thread);
	waits_know_task(&win->waits, id->tid, public->vm_index);
	waits_know_task(&win->waits, id->pid, public->vm_index);
	return public;
}

void window_end_thread(struct window *win, const struct thread_id *thread, uint64_t time_ns)
{
	if (win->config.directory->end_thread)
		win->config.directory->end_thread(win->config.directory, thread, time_ns);
}

void window_add(struct window *win, struct window_thread *thread, enum event_kind event, uint64_t key,
		enum reason_class stated_class, uint64_t duration_ns)
{
	cells_add(win->cells, &thread_of(thread)->of_cells, event, key, stated_class, duration_ns);
}

void window_add_split(struct window *win, struct window_thread *thread, const struct reason *reason,
		      uint64_t duration_ns, const struct parts *parts)
{
	cells_add_split(win->cells, &thread_of(thread)->of_cells, reason, duration_ns, parts);
}

void window_merge(struct window *win, const struct window_thread *thread, const struct reason *reason,
		  const struct moments *moments, const struct histogram *histogram, const struct parts *parts)
{
	/* A stop is the same on every vendor. */
	struct reason stop = { .code = CODE_STOPPED, .event = reason->event };

	if (moments->count)
		cells_merge(win->cells, thread, reason->code == CODE_STOPPED ? &stop : reason, moments,
			    histogram, parts);
}

struct reason window_name_reason(const struct window *win, struct reason reason, struct arena *arena)
{
	return cells_name_reason(&win->config, reason, arena);
}

struct measures window_measures_of(const struct window *win, const struct parts *parts, uint64_t duration_ns,
				   struct arena *arena)
{
	return cells_measures(parts, duration_ns, win->parts, arena);
}

const char *window_name_holder(const struct window *win, const struct window_thread *thread,
			       const struct window_holder *holder, struct arena *arena)
{
	uint32_t owner = waits_vm_of_holder(&win->waits, holder);

	if (!holder->pid || !win->parts)
		return "";
	return owner == KEYMAP_NONE ? waits_process_name(holder, arena) : win->vms.items[owner].vm.name;
}

void window_set_parts(struct window *win, uint64_t parts, bool sees_stops)
{
	win->sees_stops = sees_stops;
	win->parts = parts;
}

void window_reach(struct window *win, uint64_t now_ns)
{
	win->reached_ns = now_ns;
	for (size_t i = 0; i < win->vms.count; i++)
		win->vms.items[i].time.open = (struct working_time){ 0 };
}

void window_follow(struct window *win, const struct window_thread *thread, uint64_t duration_ns)
{
	vm_of(win, thread)->time.ended.followed_ns += duration_ns;
}

static void add_exit_times(struct working_time *times, const struct open_exit *open)
{
	vcpu_time_add(times, &open->reason, open->elapsed_ns, open->stopped_ns);
	vcpu_time_add(times, &(struct reason){ .event = EVENT_WAKEUP }, open->wakeup_ns, 0);
}

void window_add_open_exit(struct window *win, const struct window_thread *thread,
			  const struct open_exit *open)
{
	add_exit_times(&vm_of(win, thread)->time.open, open);
}

void window_drop_exit(struct window *win, const struct window_thread *thread, const struct open_exit *open)
{
	add_exit_times(&vm_of(win, thread)->time.ended, open);
}

void window_add_holder(struct window *win, const struct window_thread *thread,
		       const struct window_holder *holder, uint64_t duration_ns)
{
	waits_add_holder(&win->waits, thread->vm_index, holder, duration_ns);
}

static const char *find_cgroup(struct window *win, const struct window_thread *thread,
			       enum cgroup_limit limit)
{
	struct vm_directory *directory = win->config.directory;

	return directory->find_cgroup ? directory->find_cgroup(directory, &thread_of(thread)->id, limit) : "";
}

void window_add_wait(struct window *win, const struct window_thread *thread, enum wait_kind kind,
		     const char *name, uint64_t duration_ns)
{
	if (!duration_ns)
		return;
	if (!name) {
		name = find_cgroup(win, thread, LIMIT_OF_CPU);
	} else if (kind == WAIT_SLEEP && !strcmp(name, sleep_place_names[PLACE_MEMORY_LIMIT])) {
		const char *cgroup = find_cgroup(win, thread, LIMIT_OF_MEMORY);

		name = *cgroup ? arena_printf(&win->arena, "%s %s", name, cgroup) : name;
	}
	waits_add(&win->waits, thread->vm_index, kind, name, duration_ns);
}

static void add_device(struct window *win, uint32_t vm, const struct reason *access, uint64_t duration_ns)
{
	enum reason_class class = reason_class(access);

	if ((class == CLASS_IO || class == CLASS_CLOCK) && access->code < CODE_STOPPED)
		waits_add(&win->waits, vm, WAIT_DEVICE,
			  reason_device_name(access->event, access->code, &win->arena), duration_ns);
}

void window_add_access(struct window *win, const struct window_thread *thread, const struct reason *access,
		       uint64_t duration_ns)
{
	win->is_told_of_accesses = true;
	add_device(win, thread->vm_index, access, duration_ns);
}

void window_add_measures(struct window *win, const struct window_thread *thread,
			 const struct measures *measures)
{
	measures_merge(&vm_of(win, thread)->vm.measures, measures, &win->arena);
}

void window_add_slow(struct window *win, const struct window_thread *thread, const struct window_slow *slow)
{
	slowest_offer(&win->slowest, thread, slow);
}

static void take_census(struct window *win)
{
	struct vm_directory *directory = win->config.directory;
	size_t count = 0;
	const struct vm *vms = directory->census ? directory->census(directory, &count) : NULL;

	for (size_t i = 0; i < count; i++) {
		uint32_t index = find_vm(win, &vms[i]);
		struct vm_state *state = &win->vms.items[index];

		/* A VM that was restarted within the quantum is there twice, under one id. */
		state->has_times = true;
		measures_merge(&state->vm.measures, &vms[i].measures, &win->arena);
	}
}

static void count_cell(void *context, uint32_t vm, const struct reason *reason, u128 total_ns,
		       const struct parts *parts)
{
	struct window *win = context;

	vcpu_time_add(&win->vms.items[vm].time.ended, reason, total_ns, parts->stopped_ns);
	if (event_is_access(reason->event) && !win->is_told_of_accesses)
		add_device(win, vm, reason,
			   total_ns - MIN(total_ns, parts->waiting_ns + parts->throttled_ns));
}

static void list_vms(struct window *win, struct summary *summary)
{
	struct vm *vms = ARENA_NEW(&win->arena, struct vm, win->vms.count);

	for (size_t i = 0; i < win->vms.count; i++) {
		struct vm_state *state = &win->vms.items[i];
		struct measure_sums sums = { 0 };

		measure_sums_merge(&sums, &state->vm.measures);
		if (!state->has_times) {
			measure_sums_add(&sums, MEASURE_PRESENT_NS, summary->measured_ns);
			measure_sums_add(&sums, MEASURE_VCPU_NS, summary->measured_ns * state->thread_count);
		}
		state->time.ended.split_ns = win->parts ? state->time.ended.followed_ns : 0;
		state->time.ended.sees_stops = win->sees_stops;
		if (win->config.events & 1u << EVENT_VMEXIT)
			vcpu_time_measure(&state->time, &state->vm, &win->carried, &sums);
		vms[i] = state->vm;
		vms[i].measures = measures_of_sums(&sums, &win->arena);
	}
	summary->vms = vms;
	summary->vm_count = win->vms.count;
}

static int earliest_end_first(const void *left, const void *right)
{
	const struct slow_sample *a = left, *b = right;

	return COMPARE(a->end_offset_ns, b->end_offset_ns) ?: COMPARE(a->vm, b->vm);
}

static void list_slow_samples(struct window *win, struct summary *summary)
{
	struct slow_sample *samples = ARENA_NEW(&win->arena, struct slow_sample, win->slowest.count);

	for (size_t i = 0; i < win->slowest.count; i++) {
		const struct kept_slow *kept = &win->slowest.items[i];
		const struct window_slow *slow = &kept->slow;
		uint64_t age_ns = win->reached_ns - MIN(slow->end_ns, win->reached_ns);

		samples[i] = (struct slow_sample){
			.end_offset_ns = summary->length_ns - MIN(age_ns, summary->length_ns),
			.duration_ns = slow->duration_ns,
			.reason = cells_name_reason(&win->config, slow->reason, &win->arena),
			.measures = cells_measures(slow->parts, slow->duration_ns, win->parts, &win->arena),
			.holder = window_name_holder(win, kept->thread, &slow->holder, &win->arena),
			.stack = text_to_utf8(&win->arena, slow->stack, strlen(slow->stack),
					      SLOWEST_STACK_BYTES),
			.vm = kept->thread->vm_index,
			.vcpu = kept->thread->vcpu,
		};
		if (slow->has_access)
			samples[i].access = window_name_reason(
				win, (struct reason){ .code = slow->access_code, .event = slow->access_kind },
				&win->arena);
	}
	qsort(samples, win->slowest.count, sizeof(*samples), earliest_end_first);
	summary->slow_samples = samples;
	summary->slow_sample_count = win->slowest.count;
}

static void start_next_quantum(struct window *win)
{
	struct arena spare = win->closed_arena;

	carried_time_reset(&win->carried);
	for (size_t i = 0; i < win->vms.count; i++)
		carried_time_add(&win->carried, &win->vms.items[i].vm, &win->vms.items[i].time);
	win->closed_arena = win->arena;
	win->arena = spare;
	arena_reset(&win->arena);
	cells_reset(win->cells);
	waits_reset(&win->waits);
	keymap_reset(&win->vm_keys);
	keymap_reset(&win->vcpu_keys);
	win->vms.count = win->vcpu_owners.count = win->slowest.count = 0;
	win->thread_count = 0;
	win->is_told_of_accesses = false;
	win->lost_events = win->unpaired = 0;
	win->generation++;
}

struct summary *window_close(struct window *win, uint64_t start_ns, uint64_t length_ns, uint64_t measured_ns)
{
	struct summary *summary = ARENA_NEW(&win->arena, struct summary, 1);

	*summary = (struct summary){
		.host = "",
		.host_group = "",
		.start_ns = start_ns,
		.length_ns = length_ns,
		.measured_ns = measured_ns,
		.lost_events = win->lost_events,
		.unpaired = win->unpaired,
		.events = win->config.events & ~(win->parts ? 0 : 1u << EVENT_WAKEUP),
	};
	cells_list(win->cells, summary, win->parts, count_cell, win);
	take_census(win);
	list_vms(win, summary);
	waits_list(&win->waits, summary, &win->arena);
	list_slow_samples(win, summary);
	start_next_quantum(win);
	return summary;
}
