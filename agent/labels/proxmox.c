/* proxmox.c: takes each VM's UUID and tags from its configuration, and its pool from user.cfg. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/labels/stack_labels.h"
#include "common/base/text.h"

#define SEPARATORS ",; \t"

struct cluster_reader {
	struct stack_labels *found;
	struct keymap pooled;	/* the numbers of the VMs that are in a pool */
	struct strings pools;	/* beside `pooled` */
	struct strings numbers; /* beside the VMs that were found */
	struct labelled_vm vm;	/* the one whose configuration is being read */
};

/* `visit` returns whether to go on. Returns false if the file is missing or cannot be read. */
static bool read_lines(struct cluster_reader *reader, const char *path,
		       bool (*visit)(struct cluster_reader *reader, char *line))
{
	FILE *file = fopen(path, "re");
	size_t size_bytes = 0;
	char *line = NULL;
	bool is_read;

	while (file && getline(&line, &size_bytes, file) >= 0) {
		line[strcspn(line, "\r\n")] = '\0';
		if (!visit(reader, line))
			break;
	}
	is_read = file && !ferror(file);
	if (!is_read)
		stack_labels_fail(reader->found, path);
	if (file)
		fclose(file);
	free(line);
	return is_read;
}

/* pool:NAME:COMMENT:100,101:STORAGES: */
static bool take_pool(struct cluster_reader *reader, char *line)
{
	struct arena *arena = &reader->found->arena;
	const char *kind = strsep(&line, ":"), *name = strsep(&line, ":");
	char *members = strsep(&line, ":") ? strsep(&line, ":") : NULL;

	if (strcmp(kind, "pool") != 0)
		return true;
	for (const char *number; (number = strsep(&members, SEPARATORS));)
		if (*name && keymap_add(&reader->pooled, number, strlen(number)) == reader->pools.count)
			strings_add(&reader->pools, arena_strdup(arena, name), arena);
	return true;
}

/* Sorted, so that VMs with the same tags have the same label. */
static void take_tags(struct cluster_reader *reader, char *list)
{
	struct arena *arena = &reader->found->arena;
	struct strings tags = { 0 }, distinct = { 0 };

	for (const char *tag; (tag = strsep(&list, SEPARATORS));)
		if (*tag)
			strings_add(&tags, tag, arena);
	if (!tags.count)
		return;
	strings_sort(&tags);
	for (size_t i = 0; i < tags.count; i++)
		if (!i || strcmp(tags.items[i - 1], tags.items[i]) != 0)
			strings_add(&distinct, tags.items[i], arena);
	labels_set(&reader->vm.labels, "tags", text_join(arena, &distinct, ";"), arena);
}

/* The sections that follow the settings are snapshots, and changes that wait for a restart. */
static bool take_setting(struct cluster_reader *reader, char *line)
{
	const char *key = strsep(&line, ":");

	if (!strcmp(key, "tags"))
		take_tags(reader, line);
	if (!strcmp(key, "smbios1"))
		for (const char *item; (item = strsep(&line, SEPARATORS));)
			if (!strncmp(item, "uuid=", 5))
				reader->vm.file_name = stack_labels_uuid(reader->found, item + 5);
	return *key != '[';
}

static void read_vm(struct cluster_reader *reader, const char *folder, const char *number)
{
	struct stack_labels *found = reader->found;
	uint32_t pool = keymap_find(&reader->pooled, number, strlen(number));

	reader->vm = (struct labelled_vm){ 0 };
	if (!read_lines(reader, arena_printf(&found->arena, "%s/%s.conf", folder, number), take_setting))
		return;
	reader->vm.file_name = reader->vm.file_name ?: number;
	if (pool < reader->pools.count)
		labels_set(&reader->vm.labels, "pool", reader->pools.items[pool], &found->arena);
	*VECTOR_PUSH(&found->vms) = reader->vm;
	strings_add(&reader->numbers, number, &found->arena);
}

/* A VM that has been restored beside its original has the same UUID, and maybe another owner. */
static void number_twins(struct cluster_reader *reader)
{
	struct labelled_vm *vms = reader->found->vms.items;
	size_t *firsts = ARENA_NEW(&reader->found->arena, size_t, reader->numbers.count);
	struct keymap ids = { 0 };

	for (size_t i = 0; i < reader->numbers.count; i++) {
		size_t known_count = keymap_count(&ids), id = keymap_add_text(&ids, vms[i].file_name);

		if (id == known_count) {
			firsts[id] = i;
		} else {
			vms[firsts[id]].file_name = reader->numbers.items[firsts[id]];
			vms[i].file_name = reader->numbers.items[i];
		}
	}
	keymap_release(&ids);
}

/* A VM that migrates here runs before its configuration leaves the folder of the other node. */
static void read_node(struct cluster_reader *reader, const char *folder, bool is_own,
		      const struct strings *running)
{
	struct strings numbers = { 0 };

	stack_labels_list(reader->found, folder, ".conf", &numbers);
	for (size_t i = 0; i < numbers.count; i++) {
		const char *number = numbers.items[i];

		if (!number[strspn(number, "0123456789")] && (is_own || strings_contain(running, number)) &&
		    !strings_contain(&reader->numbers, number))
			read_vm(reader, folder, number);
	}
}

void stack_labels_of_proxmox(struct stack_labels *found, const char *folder, const char *pid_folder)
{
	struct cluster_reader reader = { found };
	struct strings nodes = { 0 }, running = { 0 };
	struct arena *arena = &found->arena;
	char own[PATH_MAX] = "";

	/* The folder is empty while the cluster's file system is not mounted. */
	found->is_present = stack_labels_list(found, arena_printf(arena, "%s/nodes", folder), "", &nodes);
	if (!found->is_present)
		return;
	read_lines(&reader, arena_printf(arena, "%s/user.cfg", folder), take_pool);
	/* Without the pools, every VM would seem to have left its own. */
	if (found->is_partial)
		goto out;
	stack_labels_list(found, pid_folder, ".pid", &running);
	/* Where this link to nodes/NAME is missing, any node may be this one. */
	if (readlink(arena_printf(arena, "%s/local", folder), own, sizeof(own) - 1) < 0)
		*own = '\0';
	for (size_t i = 0; i < nodes.count; i++)
		read_node(&reader, arena_printf(arena, "%s/nodes/%s/qemu-server", folder, nodes.items[i]),
			  !*own || !strcmp(basename(own), nodes.items[i]), &running);
	number_twins(&reader);
out:
	keymap_release(&reader.pooled);
}
