/* host.c: reads facts about this machine from /proc and /sys. */
#include "agent/proc/host.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "agent/proc/files.h"
#include "common/base/text.h"

#define INITIAL_PID_NAMESPACE_INODE 0xeffffffc
#define STAT_FLAGS 9
#define FLAG_KERNEL_THREAD 0x00200000

const char *proc_field(const char *text, const char *key)
{
	size_t length = strlen(key);

	for (const char *line = text; *line; line += strcspn(line, "\n"), line += *line == '\n') {
		const char *colon =
			strncmp(line, key, length) ? "" : line + length + strspn(line + length, "\t ");

		if (*colon == ':')
			return colon + 1 + strspn(colon + 1, "\t ");
	}
	return "";
}

uint64_t proc_stat_field(const char *text, unsigned number)
{
	/* The second field is the thread's name in parentheses, and may hold any character. */
	const char *at = strrchr(text, ')');

	for (unsigned field = 2; at && field < number; field++)
		at = strchr(at + 1, ' ');
	return at ? strtoull(at, NULL, 10) : 0;
}

static int line_length(const char *text)
{
	return strcspn(text, "\n");
}

static bool has_flag(const char *flags, const char *flag)
{
	size_t length = strlen(flag);

	for (const char *at = flags; *at && *at != '\n'; at += strcspn(at, " \n"), at += *at == ' ')
		if (strcspn(at, " \n") == length && !strncmp(at, flag, length))
			return true;
	return false;
}

void host_parse_cpuinfo(struct host_facts *host, const char *text)
{
	const char *model = proc_field(text, "model name"), *microcode = proc_field(text, "microcode");
	const char *maker = proc_field(text, "CPU implementer"), *part = proc_field(text, "CPU part");
	const char *flags = proc_field(text, "flags");

	snprintf(host->microcode, sizeof(host->microcode), "%.*s", line_length(microcode), microcode);
	if (*maker) {
		snprintf(host->cpu, sizeof(host->cpu), "implementer %.*s part %.*s", line_length(maker),
			 maker, line_length(part), part);
		host->isa = ISA_ARM64;
		return;
	}
	snprintf(host->cpu, sizeof(host->cpu), "%.*s", line_length(model), model);
	host->isa = has_flag(flags, "vmx") ? ISA_VMX : has_flag(flags, "svm") ? ISA_SVM : ISA_NONE;
}

void host_describe(struct host_facts *host)
{
	struct utsname system;
	char cpuinfo[8192];

	uname(&system);
	snprintf(host->name, sizeof(host->name), "%s", system.nodename);
	snprintf(host->kernel, sizeof(host->kernel), "%s", system.release);
	file_read(cpuinfo, sizeof(cpuinfo), "/proc/cpuinfo");
	host_parse_cpuinfo(host, cpuinfo);
}

void host_refresh(struct host_facts *host)
{
	char version[sizeof(host->microcode)];

	/* Not from /proc/cpuinfo, as some kernels interrupt every CPU to write that. */
	if (file_read_line(version, sizeof(version), "/sys/devices/system/cpu/cpu0/microcode/version") > 0)
		memcpy(host->microcode, version, sizeof(version));
}

struct labels host_labels(const struct host_facts *host, struct arena *arena)
{
	const struct label facts[] = { { "kernel", host->kernel },
				       { "cpu", host->cpu },
				       { "microcode", host->microcode },
				       { "isa", isa_names[host->isa] } };
	struct labels labels = { 0 };

	for (const struct label *fact = facts; fact < facts + ARRAY_SIZE(facts); fact++)
		if (*fact->value)
			labels_set(&labels, fact->key,
				   text_to_utf8(arena, fact->value, strlen(fact->value), sizeof(host->cpu)),
				   arena);
	return labels;
}

/* Process 2 is kthreadd only in the initial pid namespace. */
static bool proc_shows_kernel_threads(void)
{
	char stat[1024];

	file_read(stat, sizeof(stat), "/proc/2/stat");
	return proc_stat_field(stat, STAT_FLAGS) & FLAG_KERNEL_THREAD;
}

bool host_proc_is_foreign(void)
{
	struct stat own;

	if (proc_shows_kernel_threads())
		return false;
	return stat("/proc/self/ns/pid", &own) < 0 || own.st_ino != INITIAL_PID_NAMESPACE_INODE;
}

int host_check_proc(struct error *err)
{
	if (host_proc_is_foreign())
		return error_set(
			err, -ESRCH,
			"the agent is not in the host's pid namespace, so it cannot name VMs and shows "
			"numbers instead; start its container with --pid=host, or hostPID: true");
	if (!proc_shows_kernel_threads())
		return error_set(
			err, -ESRCH,
			"/proc hides the processes of other users, so their VMs show as numbers; add the "
			"agent's user to the group in the gid= option of /proc, and drop ProtectProc=");
	return 0;
}

int host_check_clock(struct error *err)
{
	long long seconds = 0, nanoseconds = 0;
	char offsets[128];

	file_read(offsets, sizeof(offsets), "/proc/self/timens_offsets");
	sscanf(offsets, "%*s %lld %lld", &seconds, &nanoseconds);
	if (seconds || nanoseconds)
		return error_set(err, -ETIME,
				 "the agent's time namespace shifts the monotonic clock away from that of "
				 "the kernel's events; start it in the host's time namespace");
	return 0;
}

bool host_has_kvm(void)
{
	/* The vendor's module registers it, and no VM can run before that. */
	return access("/sys/class/misc/kvm", F_OK) == 0;
}

static bool module_is_in_use(const char *name)
{
	char state[32], users[32];

	/* A module holds a reference to itself while it loads, which is not a VM's. */
	file_read(state, sizeof(state), "/sys/module/%s/initstate", name);
	file_read(users, sizeof(users), "/sys/module/%s/refcnt", name);
	return strstr(state, "live") && strtol(users, NULL, 10) > 0;
}

bool host_has_vms(void)
{
	return module_is_in_use("kvm_intel") || module_is_in_use("kvm_amd");
}

bool host_is_locked_down(void)
{
	char modes[128];

	file_read(modes, sizeof(modes), "/sys/kernel/security/lockdown");
	return strstr(modes, "[confidentiality]");
}

uint64_t host_guest_ticks(void)
{
	uint64_t guest = 0, niced = 0;
	char text[256];

	file_read(text, sizeof(text), "/proc/stat");
	sscanf(text, "cpu %*u %*u %*u %*u %*u %*u %*u %*u %" SCNu64 " %" SCNu64, &guest, &niced);
	return guest + niced;
}
