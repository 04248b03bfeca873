/* label_writer.c: replaces each file in one step, and only if it differs. */
#include "agent/labels/label_writer.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/labels/label_file.h"
#include "agent/proc/files.h"

#define MARK_START "# kvmstat-agent labels wrote this from "

/* The agent skips names that start with a dot. */
static int replace_file(const char *folder, const char *path, const char *text, struct arena *arena,
			struct error *err)
{
	char *temporary = arena_printf(arena, "%s/.new-XXXXXX", folder);
	int fd = mkostemp(temporary, O_CLOEXEC), ret = 0;

	if (fd < 0 || fchmod(fd, 0644) < 0 || dprintf(fd, "%s", text) < 0 || rename(temporary, path) < 0)
		ret = error_set(err, -errno, "cannot write %s: %m; check --vm-labels, and run this as root",
				path);
	if (fd >= 0)
		close(fd);
	if (fd >= 0 && ret < 0)
		unlink(temporary);
	return ret;
}

static int update_file(const char *folder, const struct labelled_vm *vm, const char *mark,
		       struct arena *arena, struct error *err)
{
	const char *path = arena_printf(arena, "%s/%s", folder, vm->file_name);
	const char *text = arena_printf(arena, "%s%s", mark, label_file_lines(&vm->labels, arena));
	char old[LABEL_FILE_MAX_BYTES + 1];
	int ret = label_file_load(path, old, err);

	if (ret == -ENOENT ||
	    (ret >= 0 && !strncmp(old, MARK_START, strlen(MARK_START)) && strcmp(old, text) != 0))
		return replace_file(folder, path, text, arena, err);
	return 0;
}

static void remove_others(const char *folder, const struct keymap *kept, const char *mark,
			  struct stack_labels *found)
{
	char text[LABEL_FILE_MAX_BYTES + 1];
	struct strings names = { 0 };
	struct error ignored;

	stack_labels_list(found, folder, "", &names);
	for (size_t i = 0; i < names.count; i++) {
		const char *path = arena_printf(&found->arena, "%s/%s", folder, names.items[i]);

		if (keymap_find(kept, names.items[i], strlen(names.items[i])) == KEYMAP_NONE &&
		    label_file_load(path, text, &ignored) >= 0 && !strncmp(text, mark, strlen(mark)) &&
		    unlink(path) < 0)
			lasting_faults_note(found->faults, "cannot remove %s: %m", path);
	}
}

int label_writer_update(const char *folder, const char *stack, struct stack_labels *found, struct error *err)
{
	const char *mark = arena_printf(&found->arena, MARK_START "%s.\n", stack);
	struct keymap kept = { 0 };
	int ret = file_make_folder(folder, 0755);

	if (ret < 0)
		return error_set(err, ret, "cannot make %s: %s; check --vm-labels, and run this as root",
				 folder, strerror(-ret));
	for (const struct labelled_vm *vm = found->vms.items; vm != END_OF(&found->vms) && ret >= 0; vm++) {
		if (!vm->labels.count)
			continue;
		keymap_add(&kept, vm->file_name, strlen(vm->file_name));
		ret = update_file(folder, vm, mark, &found->arena, err);
	}
	if (ret >= 0 && !found->is_partial)
		remove_others(folder, &kept, mark, found);
	ret = ret < 0 ? ret : (int)keymap_count(&kept);
	keymap_release(&kept);
	return ret;
}
