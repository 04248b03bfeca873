/* stack_labels.c: what the readers of libvirt's and Proxmox's files share. */
#include "agent/labels/stack_labels.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "agent/labels/label_file.h"

const char *stack_labels_uuid(struct stack_labels *found, const char *text)
{
	char uuid[LABEL_FILE_UUID_LENGTH + 1];

	return label_file_uuid(text, uuid) && uuid[strspn(uuid, "0-")] ? arena_strdup(&found->arena, uuid)
								       : NULL;
}

bool stack_labels_list(struct stack_labels *found, const char *folder, const char *suffix,
		       struct strings *names)
{
	DIR *listing = opendir(folder);

	if (!listing) {
		stack_labels_fail(found, folder);
		return false;
	}
	for (const struct dirent *entry; (errno = 0, entry = readdir(listing));) {
		size_t length = strlen(entry->d_name) - strlen(suffix);

		if (*entry->d_name != '.' && strlen(entry->d_name) > strlen(suffix) &&
		    !strcmp(entry->d_name + length, suffix))
			strings_add(names, arena_strndup(&found->arena, entry->d_name, length),
				    &found->arena);
	}
	if (errno)
		stack_labels_fail(found, folder);
	closedir(listing);
	return true;
}

void stack_labels_fail(struct stack_labels *found, const char *path)
{
	if (errno == ENOENT)
		return;
	found->is_partial = true;
	lasting_faults_note(found->faults, "cannot read %s: %m%s", path,
			    errno == EACCES ? "; run this as root" : "");
}

void stack_labels_release(struct stack_labels *found)
{
	free(found->vms.items);
	arena_release(&found->arena);
}
