/* window.c: the VMs and threads of one quantum, and the summary that is put together when it closes. */
#include "agent/core/window.h"

#include <stdlib.h>
#include <string.h>

#include "agent/core/cells.h"
#include "agent/core/slowest.h"
#include "agent/core/vcpu_time.h"
#include "agent/core/waits.h"
#include "common/base/text.h"
#include "common/model/vm_identity.h"

struct thread {
	struct cells_thread of_cells;
	struct thread_id id;
};

struct vm_state {
	struct vm vm;
	struct vcpu_time time;
	const char *quota; /* the cgroup that the directory named, once it was asked */
	uint32_t thread_count;
	bool has_times;
};

struct window {
	struct cells *cells;
	struct window_config config;
	uint64_t generation, lost_events, unpaired;
	uint64_t parts, reached_ns;
	bool sees_stops;
	struct arena arena, closed_arena; /* of this quantum, and of the last summary */

	struct keymap vm_keys;
	VECTOR(struct vm_state) vms;
	uint32_t thread_count;
	struct keymap vcpu_keys; /* (VM, number) */
	VECTOR(struct thread *) vcpu_holders;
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
	free(win->vcpu_holders.items);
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
	const uint32_t key[] = { thread->of_cells.public.vm_index, thread->of_cells.public.vcpu };
	struct thread **holder, *loser = thread;
	uint32_t index;

	if (thread->of_cells.public.vcpu == VCPU_NONE || thread->id.vcpu == VCPU_NONE)
		return;
	index = keymap_add(&win->vcpu_keys, key, sizeof(key));
	if (index == win->vcpu_holders.count)
		*VECTOR_PUSH(&win->vcpu_holders) = thread;
	holder = &win->vcpu_holders.items[index];
	if ((*holder)->of_cells.public.vcpu != thread->of_cells.public.vcpu)
		*holder = thread;
	if ((*holder)->id.vcpu == thread->id.vcpu)
		return;
	if ((*holder)->of_cells.public.vcpu == (*holder)->id.vcpu) {
		loser = *holder;
		*holder = thread;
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
	struct vm vm = { .name = "", .id = "" };

	thread->of_cells.number = win->thread_count++;
	thread->id = *id;
	thread->of_cells.public.vcpu = id->vcpu;
	win->config.directory->identify(win->config.directory, id, &vm, &thread->of_cells.public.vcpu);
	thread->of_cells.public.vm_index = find_vm(win, &vm);
	thread->of_cells.public.vm = win->vms.items[thread->of_cells.public.vm_index].vm;
	win->vms.items[thread->of_cells.public.vm_index].thread_count++;
	claim_vcpu_number(win, thread);
	waits_know_task(&win->waits, id->tid, thread->of_cells.public.vm_index);
	waits_know_task(&win->waits, id->pid, thread->of_cells.public.vm_index);
	return &thread->of_cells.public;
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

static bool is_wanted(const struct window *win, const struct reason *reason)
{
	return (win->config.events | 1u << EVENT_WAKEUP) & 1u << reason->event;
}

void window_add_split(struct window *win, struct window_thread *thread, const struct reason *reason,
		      uint64_t duration_ns, const struct parts *parts)
{
	if (is_wanted(win, reason))
		cells_add_split(win->cells, &thread_of(thread)->of_cells, reason, duration_ns, parts);
}

void window_merge(struct window *win, const struct window_thread *thread, const struct reason *reason,
		  const struct moments *moments, const struct histogram *histogram, const struct parts *parts)
{
	if (moments->count && is_wanted(win, reason))
		cells_merge(win->cells, thread, reason, moments, histogram, parts);
}

struct reason window_reason(const struct window *win, enum event_kind event, uint64_t key,
			    struct arena *arena)
{
	struct reason reason = { .code = key & CODE_OTHER, .event = event, .isa = key >> 62 };

	return cells_name_reason(&win->config, reason, arena);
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
	struct working_time *time = &vm_of(win, thread)->time.ended;

	time->followed_ns += duration_ns;
	time->split_ns += win->parts ? duration_ns : 0;
	time->sees_stops |= win->sees_stops;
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

static const char *find_quota(struct window *win, const struct window_thread *thread)
{
	struct vm_directory *directory = win->config.directory;
	struct vm_state *state = vm_of(win, thread);

	if (!state->quota && directory->find_quota)
		state->quota = arena_strdup(&win->arena,
					    directory->find_quota(directory, &thread_of(thread)->id) ?: "");
	return state->quota ?: "";
}

void window_add_wait(struct window *win, const struct window_thread *thread, enum wait_kind kind,
		     const char *name, uint64_t duration_ns)
{
	if (duration_ns)
		waits_add(&win->waits, thread->vm_index, kind, name ?: find_quota(win, thread), duration_ns);
}

void window_add_access(struct window *win, const struct window_thread *thread, const struct reason *access,
		       uint64_t duration_ns)
{
	enum reason_class class = reason_class(access);

	if ((class == CLASS_IO || class == CLASS_CLOCK) && access->code != CODE_OTHER)
		window_add_wait(win, thread, WAIT_DEVICE,
				reason_plain_name(access->event, access->code, &win->arena), duration_ns);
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

static void count_ended_exits(void *context, uint32_t vm, const struct reason *reason, u128 total_ns,
			      const struct parts *parts)
{
	struct window *win = context;

	vcpu_time_add(&win->vms.items[vm].time.ended, reason, total_ns, parts->stopped_ns);
}

static void list_vms(struct window *win, struct summary *summary)
{
	struct vm *vms = ARENA_NEW(&win->arena, struct vm, win->vms.count);

	for (size_t i = 0; i < win->vms.count; i++) {
		const struct vm_state *state = &win->vms.items[i];
		struct measure_sums sums = { 0 };

		measure_sums_merge(&sums, &state->vm.measures);
		if (!state->has_times) {
			measure_sums_add(&sums, MEASURE_PRESENT_NS, summary->measured_ns);
			measure_sums_add(&sums, MEASURE_VCPU_NS, summary->measured_ns * state->thread_count);
		}
		if (win->config.events & 1u << EVENT_VMEXIT)
			vcpu_time_measure(&state->time, &state->vm, &win->carried, &sums);
		vms[i] = state->vm;
		vms[i].measures = measures_of_sums(&sums, &win->arena);
	}
	summary->vms = vms;
	summary->vm_count = win->vms.count;
}

static const char *name_holder(struct window *win, const struct kept_slow *kept, const struct vm *vms)
{
	struct wait wait =
		waits_name_holder(&win->waits, kept->thread->vm_index, &kept->slow.holder, vms, &win->arena);

	return wait.kind == WAIT_OWN_THREADS ? kept->thread->vm.name : wait.name;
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
			.holder = name_holder(win, kept, summary->vms),
			.stack = text_to_utf8(&win->arena, slow->stack, strlen(slow->stack),
					      SLOWEST_STACK_BYTES),
			.vm = kept->thread->vm_index,
			.vcpu = kept->thread->vcpu,
		};
		if (slow->has_access)
			samples[i].access =
				window_reason(win, slow->access_kind, slow->access_code, &win->arena);
	}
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
	win->vms.count = win->vcpu_holders.count = win->slowest.count = 0;
	win->thread_count = 0;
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
		.events = win->config.events,
	};
	cells_list(win->cells, summary, win->parts, count_ended_exits, win);
	take_census(win);
	list_vms(win, summary);
	waits_list(&win->waits, summary, &win->arena);
	list_slow_samples(win, summary);
	start_next_quantum(win);
	return summary;
}
