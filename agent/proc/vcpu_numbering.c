/* vcpu_numbering.c: turns an APIC id into the VMM's number for that vCPU. */
#include "agent/proc/vcpu_numbering.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/model/summary_check.h"

/* Returns 0 for a count that is not given. */
static uint32_t as_count(const char *text)
{
	unsigned long count = strtoul(text, NULL, 0);

	return count <= SUMMARY_MAX_VCPU ? count : 0;
}

static uint32_t smp_count(const struct command_line *line, const char *key)
{
	return as_count(command_line_item(line, "smp", key));
}

/*
 * Works out omitted counts as QEMU does. Before 6.2 it preferred sockets to cores where both are omitted,
 * which gives the same ids unless there are several dies.
 */
static void read_topology(uint32_t *topology, const struct command_line *line)
{
	uint32_t all = smp_count(line, "maxcpus") ?: as_count(command_line_main_item(line, "smp", "cpus"));
	uint32_t threads = smp_count(line, "threads"), cores = smp_count(line, "cores");
	uint32_t modules = smp_count(line, "modules") ?: 1, dies = smp_count(line, "dies") ?: 1;
	uint32_t sockets = smp_count(line, "sockets");
	uint32_t in_module = all / (sockets ?: 1) / dies / modules;

	if (!cores)
		cores = in_module / (threads ?: 1);
	else if (!threads && sockets)
		threads = in_module / cores;
	memcpy(topology, (uint32_t[]){ threads ?: 1, cores ?: 1, modules, dies },
	       TOPOLOGY_LEVELS * sizeof(*topology));
}

void vcpu_numbering_init(struct vcpu_numbering *numbering, uint32_t pid, const struct command_line *line)
{
	const char *program = basename(line->words);

	*numbering = (struct vcpu_numbering){ .pid = pid,
					      .is_qemu = strstr(program, "qemu") || !strcmp(program, "kvm") };
	if (*command_line_value(line, "smp")) {
		numbering->source = NUMBERING_TOPOLOGY;
		read_topology(numbering->topology, line);
	}
}

void vcpu_numbering_release(struct vcpu_numbering *numbering)
{
	free(numbering->ids.items);
}

static int32_t number_in_topology(const uint32_t *topology, uint32_t apic_id)
{
	uint64_t number = 0, weight = 1;

	for (int level = 0; level < TOPOLOGY_LEVELS && apic_id; level++) {
		uint32_t field_size = 1;

		while (field_size < topology[level])
			field_size *= 2;
		if (apic_id % field_size >= topology[level])
			return VCPU_NONE;
		number += apic_id % field_size * weight;
		weight *= topology[level];
		apic_id /= field_size;
	}
	return (int32_t)(number + apic_id * weight);
}

static int32_t number_of_descriptor(const struct vcpu_numbering *numbering, int32_t apic_id)
{
	for (size_t i = 0; i < numbering->ids.count; i++)
		if (numbering->ids.items[i] == apic_id)
			return (int32_t)i;
	return VCPU_NONE;
}

static int compare_ids(const void *a, const void *b)
{
	return COMPARE(*(const int32_t *)a, *(const int32_t *)b);
}

/* vCPUs that were plugged in since the last reading go to the end, so that no number changes. */
static void read_descriptors(struct vcpu_numbering *numbering)
{
	size_t known = numbering->ids.count;
	char path[32];
	DIR *folder;

	snprintf(path, sizeof(path), "/proc/%u/fd", numbering->pid);
	folder = opendir(path);
	if (!folder)
		return;
	for (const struct dirent *entry; (entry = readdir(folder));) {
		char target[64] = "";
		int32_t id;

		if (readlinkat(dirfd(folder), entry->d_name, target, sizeof(target) - 1) > 0 &&
		    sscanf(target, "anon_inode:kvm-vcpu:%9d", &id) == 1 &&
		    number_of_descriptor(numbering, id) == VCPU_NONE)
			*VECTOR_PUSH(&numbering->ids) = id;
	}
	closedir(folder);
	if (numbering->ids.count > known)
		qsort(numbering->ids.items + known, numbering->ids.count - known, sizeof(int32_t),
		      compare_ids);
}

/*
 * Only QEMU is known to create its vCPUs in order, and all before the first one runs. Where threads race to
 * create them, neither KVM's index nor a rank is the VMM's number; such VMMs use the number as the id.
 */
static void choose_source(struct vcpu_numbering *numbering, const struct thread_id *thread)
{
	if (numbering->is_qemu)
		read_descriptors(numbering);
	if (numbering->ids.count)
		numbering->source = NUMBERING_DESCRIPTORS;
	else if (numbering->is_qemu && thread->index_plus_one)
		numbering->source = NUMBERING_CREATION_ORDER;
	else
		numbering->source = NUMBERING_APIC_ID;
}

int32_t vcpu_numbering_find(struct vcpu_numbering *numbering, const struct thread_id *thread)
{
	if (thread->vcpu == VCPU_NONE)
		return VCPU_NONE;
	if (numbering->source == NUMBERING_UNDECIDED)
		choose_source(numbering, thread);
	switch (numbering->source) {
	case NUMBERING_TOPOLOGY:
		return number_in_topology(numbering->topology, thread->vcpu);
	case NUMBERING_DESCRIPTORS:
		if (number_of_descriptor(numbering, thread->vcpu) == VCPU_NONE)
			read_descriptors(numbering);
		return number_of_descriptor(numbering, thread->vcpu);
	case NUMBERING_CREATION_ORDER:
		return thread->index_plus_one ? (int32_t)thread->index_plus_one - 1 : VCPU_NONE;
	default:
		return thread->vcpu;
	}
}
