/*
 * proc_directory.c: keeps the list of this host's VMs and vCPU threads, and their times.
 *
 * A thread is a vCPU once an engine asks about it, or if its name says so. Names are searched at the start
 * and when a VM is first seen; later vCPUs make themselves known by their exits. A VM is there for as long
 * as one of its vCPUs is, and is forgotten one census after that, when no engine can still hold its samples.
 */
#include "agent/proc/proc_directory.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/core/vcpu_name.h"
#include "agent/proc/cgroups.h"
#include "agent/proc/files.h"
#include "agent/proc/host.h"
#include "agent/proc/vcpu_numbering.h"
#include "agent/proc/vcpu_watch.h"
#include "agent/proc/vm_name.h"
#include "common/base/descriptors.h"
#include "common/base/keymap.h"
#include "common/base/times.h"
#include "common/model/vm_identity.h"

/* QEMU with hundreds of devices stays far below it, and has its name near the start. */
#define COMMAND_LINE_MAX_BYTES (256 * 1024)
/* Finding a cgroup takes a dozen reads, and every VM of a host may be throttled in every quantum. */
#define CGROUP_KEPT_NS (30 * NS_PER_S)

struct found_cgroup {
	char *path; /* NULL until it is first asked for */
	uint64_t found_ns;
};

struct machine {
	struct vm vm;		   /* owns its text and its labels */
	struct measure_sums times; /* since the last census */
	uint32_t pid;
	uint64_t present_until_ns;
	struct vcpu_numbering numbering;
	struct found_cgroup cgroups[LIMIT_COUNT];
	VECTOR(struct thread *) threads;
};

struct thread {
	struct vcpu_watch watch;
	struct machine *machine;
	int32_t vcpu;	     /* from its name, or VCPU_NONE */
	bool in_last_census; /* its watch is over, and a census has been taken since */
};

/* The latest item for each key. */
struct index {
	struct keymap keys;
	VECTOR(void *) items;
};

struct proc_directory {
	struct vm_directory interface;
	const struct strings *pids;
	uint64_t read_ns; /* of the last reading */
	bool foreign;	  /* the ids in /proc are not those in the events */
	VECTOR(struct machine *) machines;
	struct index machines_by_pid;
	struct index threads_by_id; /* by (tid, pid), and by (tid, 0) for engines that know no pid */
	VECTOR(struct vm) census;
	struct arena census_arena;
	struct arena scratch;
};

static void index_set(struct index *index, uint32_t id, uint32_t owner, void *item)
{
	uint32_t number = keymap_add(&index->keys, (uint32_t[]){ id, owner }, 2 * sizeof(id));

	if (number == index->items.count)
		VECTOR_PUSH(&index->items);
	index->items.items[number] = item;
}

static void *index_get(const struct index *index, uint32_t id, uint32_t owner)
{
	uint32_t number = keymap_find(&index->keys, (uint32_t[]){ id, owner }, 2 * sizeof(id));

	return number == KEYMAP_NONE ? NULL : index->items.items[number];
}

static void index_clear(struct index *index)
{
	keymap_release(&index->keys);
	free(index->items.items);
	*index = (struct index){ 0 };
}

static void index_thread(struct proc_directory *directory, struct thread *thread)
{
	index_set(&directory->threads_by_id, thread->watch.tid, thread->watch.pid, thread);
	index_set(&directory->threads_by_id, thread->watch.tid, 0, thread);
}

uint32_t proc_process_of(uint32_t tid)
{
	char status[512];

	file_read(status, sizeof(status), "/proc/%u/status", tid);
	return strtoul(proc_field(status, "Tgid"), NULL, 10);
}

static bool is_selected(const struct proc_directory *directory, uint32_t pid)
{
	for (size_t i = 0; i < directory->pids->count; i++)
		if (strtoul(directory->pids->items[i], NULL, 10) == pid)
			return true;
	return !directory->pids->count;
}

/* The next entry that is a number, or 0 after the last. */
static uint32_t next_id(DIR *folder)
{
	for (struct dirent *entry; folder && (entry = readdir(folder));) {
		uint32_t id = strtoul(entry->d_name, NULL, 10);

		if (id)
			return id;
	}
	return 0;
}

static int32_t read_vcpu_number(uint32_t pid, uint32_t tid)
{
	char name[32];

	file_read(name, sizeof(name), "/proc/%u/task/%u/comm", pid, tid);
	name[strcspn(name, "\n")] = '\0';
	return vcpu_from_thread_name(name);
}

static bool machine_is_alive(const struct machine *machine)
{
	for (size_t i = machine->threads.count; i--;)
		if (vcpu_watch_is_alive(&machine->threads.items[i]->watch))
			return true;
	return false;
}

static void machine_free(struct machine *machine)
{
	for (size_t i = 0; i < machine->threads.count; i++) {
		vcpu_watch_close(&machine->threads.items[i]->watch);
		free(machine->threads.items[i]);
	}
	for (size_t i = 0; i < LIMIT_COUNT; i++)
		free(machine->cgroups[i].path);
	free(machine->threads.items);
	vcpu_numbering_release(&machine->numbering);
	free((char *)machine->vm.name);
	free((char *)machine->vm.id);
	for (size_t i = 0; i < machine->vm.labels.count; i++)
		free((char *)machine->vm.labels.items[i].value);
	free((struct label *)machine->vm.labels.items);
	free(machine);
}

/* A copy for machine_free to release. Only the values are copied, as the keys are constants. */
static struct labels own_labels(const struct labels *labels)
{
	struct label *items = labels->count ? xcalloc(labels->count, sizeof(*items)) : NULL;

	for (size_t i = 0; i < labels->count; i++)
		items[i] = (struct label){ labels->items[i].key, xstrdup(labels->items[i].value) };
	return (struct labels){ items, labels->count };
}

/* The VM in process `pid`, which has or had the thread `tid`. */
static struct machine *find_machine(struct proc_directory *directory, uint32_t pid, uint32_t tid)
{
	struct machine *machine = index_get(&directory->machines_by_pid, pid, 0);
	struct vm_name found;
	struct vm vm;
	char *words, cgroups[4096];
	ssize_t length;

	if (machine && machine_is_alive(machine))
		return machine;
	arena_reset(&directory->scratch);
	words = arena_alloc(&directory->scratch, COMMAND_LINE_MAX_BYTES);
	/* The process itself has no command line once its first thread has ended. */
	length = file_read(words, COMMAND_LINE_MAX_BYTES, "/proc/%u/task/%u/cmdline", pid, tid);
	if (length <= 0)
		length = file_read(words, COMMAND_LINE_MAX_BYTES, "/proc/%u/cmdline", pid);
	if (machine && length <= 0)
		return machine;
	file_read(cgroups, sizeof(cgroups), "/proc/%u/task/%u/cgroup", pid, tid);
	found = vm_name_parse(words, MAX(length, 0), cgroups, &directory->scratch);
	if (!*found.name)
		found.name = arena_printf(&directory->scratch, "pid-%u", pid);
	vm = (struct vm){ .name = found.name, .id = found.id, .pid = *found.id ? 0 : pid };
	if (machine && vm_same(&machine->vm, &vm))
		return machine;

	machine = xcalloc(1, sizeof(*machine));
	machine->pid = pid;
	machine->vm =
		(struct vm){ xstrdup(found.name), xstrdup(found.id), vm.pid, own_labels(&found.labels) };
	vcpu_numbering_init(&machine->numbering, pid,
			    &(struct command_line){ words, words + MAX(length, 0), &directory->scratch });
	*VECTOR_PUSH(&directory->machines) = machine;
	index_set(&directory->machines_by_pid, pid, 0, machine);
	return machine;
}

static struct thread *add_thread(struct proc_directory *directory, uint32_t pid, uint32_t tid,
				 uint64_t since_ns)
{
	struct thread *thread = xcalloc(1, sizeof(*thread));

	thread->machine = find_machine(directory, pid, tid);
	thread->vcpu = read_vcpu_number(pid, tid);
	vcpu_watch_start(&thread->watch, pid, tid, since_ns);
	*VECTOR_PUSH(&thread->machine->threads) = thread;
	index_thread(directory, thread);
	return thread;
}

static void add_named_threads(struct proc_directory *directory, uint32_t pid, uint64_t since_ns)
{
	char path[32];
	DIR *tasks;

	snprintf(path, sizeof(path), "/proc/%u/task", pid);
	tasks = opendir(path);
	for (uint32_t tid; (tid = next_id(tasks));) {
		const struct thread *known = index_get(&directory->threads_by_id, tid, pid);

		/* No VMM that names its vCPUs runs one on its first thread. */
		if (tid == pid || (known && vcpu_watch_is_alive(&known->watch)))
			continue;
		if (read_vcpu_number(pid, tid) != VCPU_NONE)
			add_thread(directory, pid, tid, since_ns);
	}
	if (tasks)
		closedir(tasks);
}

/* NULL for a thread whose process is unknown or not selected. */
static struct thread *find_thread(struct proc_directory *directory, const struct thread_id *id)
{
	struct thread *thread = index_get(&directory->threads_by_id, id->tid, id->pid);
	uint64_t since_ns;
	uint32_t pid;

	if (thread && vcpu_watch_is_alive(&thread->watch))
		return thread;
	pid = proc_process_of(id->tid);
	if (!pid || (id->pid && id->pid != pid)) {
		/* It has ended, and its samples come late. */
		if (thread)
			return thread;
		pid = id->pid;
	}
	if (!pid || !is_selected(directory, pid))
		return NULL;
	/* An agent that was held up meets a thread long after its first samples, and rates need that time. */
	since_ns = id->seen_ns ? MAX(id->seen_ns, directory->read_ns) : clock_ns(CLOCK_MONOTONIC);
	thread = add_thread(directory, pid, id->tid, since_ns);
	if (thread->machine->threads.count == 1)
		add_named_threads(directory, pid, since_ns);
	return thread;
}

static void identify(struct vm_directory *interface, const struct thread_id *id, struct vm *vm, int32_t *vcpu)
{
	struct proc_directory *directory = CONTAINER_OF(interface, struct proc_directory, interface);
	struct thread *thread = directory->foreign ? NULL : find_thread(directory, id);

	if (thread) {
		thread->watch.is_followed |= id->seen_ns != 0;
		*vm = thread->machine->vm;
		*vcpu = thread->vcpu != VCPU_NONE ? thread->vcpu
						  : vcpu_numbering_find(&thread->machine->numbering, id);
	} else if (directory->pids->count) {
		*vm = (struct vm){ "", "", PID_UNSELECTED };
	} else {
		arena_reset(&directory->scratch);
		*vm = (struct vm){ .id = "", .pid = id->pid ?: id->tid };
		vm->name = arena_printf(&directory->scratch, "%s-%u", id->pid ? "pid" : "tid", vm->pid);
	}
}

static void end_thread(struct vm_directory *interface, const struct thread_id *id, uint64_t time_ns)
{
	struct proc_directory *directory = CONTAINER_OF(interface, struct proc_directory, interface);
	struct thread *thread = index_get(&directory->threads_by_id, id->tid, id->pid);

	/* An earlier time is the end of another thread that had this id. */
	if (thread && !thread->watch.ended_ns && time_ns >= thread->watch.since_ns)
		thread->watch.ended_ns = time_ns;
}

static const char *find_cgroup(struct vm_directory *interface, const struct thread_id *id,
			       enum cgroup_limit limit)
{
	struct proc_directory *directory = CONTAINER_OF(interface, struct proc_directory, interface);
	struct thread *thread = index_get(&directory->threads_by_id, id->tid, id->pid);
	struct found_cgroup *found = thread ? &thread->machine->cgroups[limit] : NULL;
	char memberships[8192], of_kthreadd[1024];

	if (!found)
		return "";
	if ((!found->path || directory->read_ns - found->found_ns >= CGROUP_KEPT_NS) &&
	    file_read(memberships, sizeof(memberships), "/proc/%u/task/%u/cgroup", thread->watch.pid,
		      id->tid) > 0) {
		file_read(of_kthreadd, sizeof(of_kthreadd), "/proc/2/cgroup");
		free(found->path);
		found->path = cgroups_find_limit("/sys/fs/cgroup", memberships, of_kthreadd, limit);
		found->found_ns = directory->read_ns;
	}
	return found->path ?: "";
}

static void read_machine(struct machine *machine, uint64_t now_ns)
{
	uint64_t from_ns = UINT64_MAX, until_ns = 0;

	for (size_t i = 0; i < machine->threads.count; i++) {
		struct thread *thread = machine->threads.items[i];
		uint64_t read_ns;

		if (thread->watch.is_over)
			continue;
		from_ns = MIN(from_ns, thread->watch.read_ns);
		read_ns = vcpu_watch_read(&thread->watch, now_ns, &machine->times);
		until_ns = MAX(until_ns, MIN(read_ns, now_ns));
	}
	from_ns = MAX(from_ns, machine->present_until_ns);
	if (until_ns > from_ns) {
		measure_sums_add(&machine->times, MEASURE_PRESENT_NS, until_ns - from_ns);
		machine->present_until_ns = until_ns;
	}
}

void proc_directory_read(struct proc_directory *directory, uint64_t now_ns)
{
	directory->read_ns = now_ns;
	for (size_t i = 0; i < directory->machines.count; i++)
		read_machine(directory->machines.items[i], now_ns);
}

/* Frees the threads that were over at the last census. Returns whether there were any. */
static bool forget_ended_threads(struct machine *machine)
{
	size_t kept = 0, count = machine->threads.count;

	for (size_t i = 0; i < count; i++) {
		struct thread *thread = machine->threads.items[i];

		if (thread->in_last_census) {
			free(thread);
			continue;
		}
		thread->in_last_census = thread->watch.is_over;
		machine->threads.items[kept++] = thread;
	}
	machine->threads.count = kept;
	return kept < count;
}

static void rebuild_indexes(struct proc_directory *directory)
{
	index_clear(&directory->machines_by_pid);
	index_clear(&directory->threads_by_id);
	for (size_t i = 0; i < directory->machines.count; i++) {
		struct machine *machine = directory->machines.items[i];

		index_set(&directory->machines_by_pid, machine->pid, 0, machine);
		for (size_t j = 0; j < machine->threads.count; j++) {
			struct thread *thread = machine->threads.items[j];

			if (!thread->watch.is_over ||
			    !index_get(&directory->threads_by_id, thread->watch.tid, 0))
				index_thread(directory, thread);
		}
	}
}

static const struct vm *take_census(struct vm_directory *interface, size_t *count)
{
	struct proc_directory *directory = CONTAINER_OF(interface, struct proc_directory, interface);
	bool forgot = false;
	size_t kept = 0;

	directory->census.count = 0;
	arena_reset(&directory->census_arena);
	for (size_t i = 0; i < directory->machines.count; i++) {
		struct machine *machine = directory->machines.items[i];

		forgot |= forget_ended_threads(machine);
		if (!machine->threads.count) {
			machine_free(machine);
			continue;
		}
		directory->machines.items[kept++] = machine;
		/* A VM that was found after the last reading has no time yet, but is listed. */
		if (machine->times.values[MEASURE_PRESENT_NS] || !machine->present_until_ns) {
			struct vm *vm = VECTOR_PUSH(&directory->census);

			*vm = machine->vm;
			vm->measures = measures_of_sums(&machine->times, &directory->census_arena);
		}
		machine->times = (struct measure_sums){ 0 };
	}
	directory->machines.count = kept;
	if (forgot)
		rebuild_indexes(directory);
	*count = directory->census.count;
	return directory->census.items;
}

struct proc_directory *proc_directory_new(const struct strings *pids)
{
	struct proc_directory *directory = xcalloc(1, sizeof(*directory));
	DIR *processes;

	directory->interface = (struct vm_directory){ identify, take_census, end_thread, find_cgroup };
	directory->pids = pids;
	directory->foreign = host_proc_is_foreign();
	descriptors_raise_limit();
	processes = directory->foreign ? NULL : opendir("/proc");
	for (uint32_t pid; (pid = next_id(processes));)
		if (is_selected(directory, pid))
			add_named_threads(directory, pid, clock_ns(CLOCK_MONOTONIC));
	if (processes)
		closedir(processes);
	return directory;
}

void proc_directory_free(struct proc_directory *directory)
{
	if (!directory)
		return;
	for (size_t i = 0; i < directory->machines.count; i++)
		machine_free(directory->machines.items[i]);
	free(directory->machines.items);
	free(directory->census.items);
	arena_release(&directory->census_arena);
	index_clear(&directory->machines_by_pid);
	index_clear(&directory->threads_by_id);
	arena_release(&directory->scratch);
	free(directory);
}

struct vm_directory *proc_directory_interface(struct proc_directory *directory)
{
	return &directory->interface;
}
