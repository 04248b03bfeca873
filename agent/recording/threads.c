/* threads.c: which VM and vCPU each thread of a recording is, from what the file and the user say. */
#include "agent/recording/threads.h"

#include <stdlib.h>
#include <string.h>

#include "agent/core/vcpu_name.h"
#include "agent/trace/decode.h"
#include "common/base/text.h"

/* The threads of later processes go by their own names. */
#define MAX_NAMED_PROCESSES 65536

struct recorded_thread {
	int32_t vcpu;
	const char *guest;		    /* or NULL */
	char process_name[TASK_NAME_BYTES]; /* of the first thread of a process; else "" */
};

void recorded_threads_release(struct recorded_threads *threads)
{
	keymap_release(&threads->ids);
	keymap_release(&threads->seen);
	arena_release(&threads->arena);
	free(threads->threads.items);
}

static struct recorded_thread *add_thread(struct recorded_threads *threads, uint32_t pid, uint32_t tid)
{
	uint32_t id[] = { pid, tid };
	uint32_t index = keymap_add(&threads->ids, id, sizeof(id));

	if (index == threads->threads.count)
		*VECTOR_PUSH(&threads->threads) = (struct recorded_thread){ VCPU_NONE };
	return &threads->threads.items[index];
}

void recorded_threads_name(struct recorded_threads *threads, uint32_t pid, uint32_t tid, const char *name,
			   size_t max_length)
{
	char copy[TASK_NAME_BYTES] = { 0 };
	int32_t vcpu;

	memcpy(copy, name, MIN(max_length, sizeof(copy) - 1));
	vcpu = vcpu_from_thread_name(copy);
	if (vcpu != VCPU_NONE)
		add_thread(threads, pid, tid)->vcpu = vcpu;
	if (pid && pid == tid && threads->threads.count < MAX_NAMED_PROCESSES)
		memcpy(add_thread(threads, pid, tid)->process_name, copy, sizeof(copy));
}

uint32_t recorded_threads_process_name(const struct recorded_threads *threads, uint32_t pid,
				       struct keymap *task_names, uint32_t fallback)
{
	uint32_t index = keymap_find(&threads->ids, (uint32_t[]){ pid, pid }, 2 * sizeof(pid));
	const char *name = index == KEYMAP_NONE ? "" : threads->threads.items[index].process_name;

	return *name ? decode_task_name(task_names, name, TASK_NAME_BYTES) : fallback;
}

void recorded_threads_assign(struct recorded_threads *threads, uint32_t tid, const char *guest, int32_t vcpu)
{
	struct recorded_thread *thread = add_thread(threads, 0, tid);

	if (!thread->guest)
		*thread = (struct recorded_thread){ vcpu, text_to_utf8(&threads->arena, guest, strlen(guest),
								       VM_NAME_MAX_BYTES) };
}

static uint32_t named_id(const char *pid_and_name)
{
	return strtoul(pid_and_name, NULL, 10);
}

/* The last one given wins. */
static const char *users_name(const struct recorded_threads *threads, uint32_t id)
{
	for (size_t i = threads->vm_names->count; id && i--;) {
		if (named_id(threads->vm_names->items[i]) == id)
			return strchr(threads->vm_names->items[i], '=') + 1;
	}
	return NULL;
}

static void identify(struct vm_directory *directory, const struct thread_id *thread, struct vm *vm,
		     int32_t *vcpu)
{
	struct recorded_threads *threads = CONTAINER_OF(directory, struct recorded_threads, directory);
	uint32_t id[] = { thread->pid, thread->tid };
	uint32_t index = keymap_find(&threads->ids, id, sizeof(id));
	struct recorded_thread known = { VCPU_NONE };

	if (index != KEYMAP_NONE)
		known = threads->threads.items[index];
	/* The number in x86's events is the APIC id, which may skip numbers. */
	if (known.vcpu != VCPU_NONE)
		*vcpu = known.vcpu;
	keymap_add(&threads->seen, &thread->pid, sizeof(thread->pid));
	keymap_add(&threads->seen, &thread->tid, sizeof(thread->tid));
	vm->id = "";
	vm->pid = thread->pid;
	vm->name = users_name(threads, thread->pid) ?: users_name(threads, thread->tid) ?: known.guest;
	if (!vm->name || !*vm->name) {
		snprintf(threads->fallback_name, sizeof(threads->fallback_name), "%s-%u",
			 thread->pid ? "pid" : "tid", thread->pid ?: thread->tid);
		vm->name = threads->fallback_name;
	}
}

struct vm_directory *recorded_threads_directory(struct recorded_threads *threads,
						const struct strings *vm_names)
{
	threads->vm_names = vm_names;
	threads->directory.identify = identify;
	return &threads->directory;
}

const char *recorded_threads_unused_name(const struct recorded_threads *threads)
{
	for (size_t i = 0; i < threads->vm_names->count; i++) {
		uint32_t id = named_id(threads->vm_names->items[i]);

		if (keymap_find(&threads->seen, &id, sizeof(id)) == KEYMAP_NONE)
			return threads->vm_names->items[i];
	}
	return NULL;
}
