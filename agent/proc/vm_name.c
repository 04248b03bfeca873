/* vm_name.c: knows how QEMU and its kin, Firecracker, Cloud Hypervisor and crosvm are told a VM's name. */
#include "agent/proc/vm_name.h"

#include <ctype.h>
#include <string.h>

#include "agent/proc/command_line.h"
#include "common/base/text.h"

/* Words that launchers use in the paths of all their VMs. A file or folder made of these alone names none. */
static const char *const stock_words[] = {
	"api",	  "ch",	     "chv",	 "clh",	 "cloud",	"cloudhypervisor",
	"config", "control", "crosvm",	 "fc",	 "firecracker", "hypervisor",
	"lib",	  "microvm", "microvms", "root", "run",		"sock",
	"socket", "sockets", "srv",	 "tmp",	 "var",		"vm",
	"vmm",	  "vms",     "dev",	 "shm",	 "etc",		"opt",
};

static const char *either(const char *first, const char *second)
{
	return *first ? first : second;
}

static char *lower_case(const char *text, struct arena *arena)
{
	char *copy = arena_strdup(arena, text);

	for (char *at = copy; *at; at++)
		*at = tolower((unsigned char)*at);
	return copy;
}

/* In lower case, so that it matches from host to host. A UUID of zeros stands for none. */
static const char *as_uuid(const char *text, struct arena *arena)
{
	return text[strspn(text, "0-")] ? lower_case(text, arena) : "";
}

static bool is_stock(const char *name, struct arena *arena)
{
	const struct strings stock = { (const char **)stock_words, ARRAY_SIZE(stock_words) };
	char *rest = lower_case(name, arena);

	for (const char *word; (word = strsep(&rest, "-_."));)
		if (*word && !strings_contain(&stock, word))
			return false;
	return true;
}

/* Launchers put a VM's name in the paths of its files: web.sock, web/api.sock or web/run/api.sock. */
static const char *name_in_path(const char *given, struct arena *arena)
{
	char *path = arena_strdup(arena, given), *part = basename(path), *suffix = strrchr(part, '.');

	if (suffix && (!strncmp(suffix, ".sock", 5) || !strcmp(suffix, ".json") || !strcmp(suffix, ".api")))
		*suffix = '\0';
	while (is_stock(part, arena)) {
		if (part == path)
			return "";
		*--part = '\0';
		while (part > path && part[-1] != '/')
			part--;
	}
	/* These folders are a user's, whichever VMs they hold. */
	for (const char *const *home = (const char *const[]){ "/home/", "/run/user/", NULL }; *home; home++)
		if (part == path + strlen(*home) && !strncmp(path, *home, strlen(*home)))
			return "";
	return part;
}

static const char *firecracker_name(const struct command_line *line)
{
	const char *id = command_line_value(line, "id");

	if (*id && strcmp(id, "anonymous-instance"))
		return id;
	return either(name_in_path(command_line_value(line, "api-sock"), line->arena),
		      name_in_path(command_line_value(line, "config-file"), line->arena));
}

static const char *cloud_hypervisor_name(const struct command_line *line)
{
	return either(name_in_path(command_line_main_item(line, "api-socket", "path"), line->arena),
		      either(command_line_item(line, "platform", "system_uuid"),
			     command_line_item(line, "platform", "uuid")));
}

static const char *crosvm_name(const struct command_line *line)
{
	const char *socket = either(command_line_value(line, "socket"), command_line_value(line, "s"));

	return either(command_line_value(line, "name"), name_in_path(socket, line->arena));
}

static const char *as_text(const char *bytes, struct arena *arena)
{
	return text_to_utf8(arena, bytes, strlen(bytes), VM_NAME_MAX_BYTES);
}

/* Anybody may put "_" in a name, so a name alone does not show that KubeVirt gave it. */
static bool is_of_kubevirt(const struct command_line *line, const char *words, size_t length,
			   const char *cgroups)
{
	static const char folder[] = "/run/kubevirt";

	return strstr(cgroups, "kubepods") || memmem(words, length, folder, strlen(folder)) ||
	       !strcmp(command_line_item(line, "smbios", "manufacturer"), "KubeVirt");
}

/* KubeVirt calls a VM NAMESPACE_NAME. Kubernetes allows no "_" in either. */
static void add_kubevirt_labels(struct vm_name *vm, struct arena *arena)
{
	size_t length = strspn(vm->name, "abcdefghijklmnopqrstuvwxyz0123456789-");
	const char *rest = vm->name + length;

	if (!length || *rest != '_' || !rest[1] || strchr(rest + 1, '_'))
		return;
	labels_set(&vm->labels, "namespace", arena_strndup(arena, vm->name, length), arena);
	labels_set(&vm->labels, "name", rest + 1, arena);
}

struct vm_name vm_name_parse(const char *words, size_t length, const char *cgroups, struct arena *arena)
{
	const struct command_line line = { words, words + length, arena };
	const char *program = basename(words), *instance = "microvm@";
	const char *name, *id = "", *number = "";
	struct vm_name vm;

	/* Programs get renamed, so an option that only one VMM has also tells which it is. */
	if (strstr(program, "firecracker") || *command_line_value(&line, "api-sock")) {
		name = firecracker_name(&line);
	} else if (strstr(program, "cloud-hypervisor") || *command_line_value(&line, "api-socket")) {
		name = cloud_hypervisor_name(&line);
	} else if (strstr(program, "crosvm")) {
		name = crosvm_name(&line);
	} else {
		name = command_line_main_item(&line, "name", "guest");
		number = command_line_value(&line, "id");
		id = either(either(as_uuid(command_line_value(&line, "uuid"), arena),
				   as_uuid(command_line_item(&line, "smbios", "uuid"), arena)),
			    number);
	}
	/* microvm.nix starts every VMM under the name microvm@NAME. */
	if (!strncmp(program, instance, strlen(instance)))
		name = either(program + strlen(instance), name);
	vm = (struct vm_name){ as_text(name, arena), as_text(id, arena) };
	if (*number)
		labels_set(&vm.labels, VM_LABEL_PROXMOX_ID, as_text(number, arena), arena);
	if (is_of_kubevirt(&line, words, length, cgroups))
		add_kubevirt_labels(&vm, arena);
	return vm;
}
