/* options.c: the options of every command that reads a recording. */
#include <string.h>

#include "agent/recording/recording.h"
#include "agent/recording/threads.h"
#include "common/base/text.h"

static int option_vm_name(void *field, const char *text, struct arena *arena, struct error *err)
{
	size_t digits = strspn(text, "0123456789");
	const char *name = text + digits + 1;

	if (!digits || digits > 9 || text[digits] != '=' || !*name)
		return error_set(err, -EUSAGE, "'%s' is not PID=NAME, such as 4321=web-1", text);
	if (strlen(name) > VM_NAME_MAX_BYTES || !text_is_utf8(name, strlen(name)))
		return error_set(err, -EUSAGE, "a VM's name is at most %d bytes of UTF-8", VM_NAME_MAX_BYTES);
	return option_each(field, text, arena, err);
}

const struct option_group recording_options = {
	"Recordings",
	(const struct option_def[]){
		{ "vm-name", "PID=NAME", option_vm_name, offsetof(struct recording_config, vm_names),
		  "name the VM that a report calls pid-PID or tid-PID; threads given one name become one VM; "
		  "repeatable" },
		{ "keep-long-exits", NULL, option_flag, offsetof(struct recording_config, keep_long_exits),
		  "keep the long samples that the file cannot vouch for; right if, say, the vCPUs were "
		  "pinned to the CPUs that were recorded" },
		{ 0 },
	},
	sizeof(struct recording_config),
};
