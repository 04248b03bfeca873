/*
 * instance.c: makes, sets up and removes the agent's tracefs instance.
 *
 * An agent holds its instance's `free_buffer` open. The kernel then refuses to remove the instance, so one
 * that can be removed has no agent, in whichever pid namespace that ran. And when an agent is killed, the
 * closing of that file stops the recording and frees the buffers.
 */
#include "agent/engines/tracefs/instance.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <tracefs.h>
#include <unistd.h>

#include "agent/proc/files.h"
#include "agent/proc/host.h"

#define NAME_FORMAT "kvmstat-agent.%d.%08x"
#define NAME_PATTERN "kvmstat-agent.+([0-9]).+([0-9a-f])"
#define PERMISSION_REMEDY "run the agent as root, or with CAP_DAC_OVERRIDE"

/* A CPU that takes a million exits a second fills 1 MB in 10 ms. */
#define HOST_BUFFER_KB (256 * 1024)
#define MIN_CPU_BUFFER_KB 1024
#define MAX_CPU_BUFFER_KB 8192
#define WAKE_PERCENT "10"

struct instance {
	struct tracefs_instance *handle;
	char *dir;
	int keeper_fd;
	bool wakes_at_once;
};

static int explain(int code, const char *action, const char *path, struct error *err)
{
	const char *remedy = "`kvmstat-agent check` shows what this host lacks";

	if (code == -EPERM && host_is_locked_down())
		remedy = "the kernel is locked down; boot it with lockdown=integrity";
	else if (code == -EACCES || code == -EPERM)
		remedy = PERMISSION_REMEDY;
	else if (code == -EROFS)
		remedy = "mount tracefs for writing, or add it to ReadWritePaths= of the unit";
	return error_set(err, code, "cannot %s %s: %s; %s", action, path, strerror(-code), remedy);
}

int instance_find_tracefs(const char **dir, struct error *err)
{
	char header[8];
	ssize_t length;

	/* libtracefs mounts tracefs here, if we have the right to. */
	*dir = tracefs_tracing_dir();
	if (!*dir)
		return error_set(
			err, -ENOENT,
			"tracefs is not mounted; as root, run: mount -t tracefs nodev /sys/kernel/tracing");
	length = file_read(header, sizeof(header), "%s/events/header_page", *dir);
	return length < 0 ? explain(length, "read", *dir, err) : 0;
}

/* The folder is locked, or one agent could remove an instance that another has made but not opened yet. */
static DIR *open_instances(const char *tracefs)
{
	char path[PATH_MAX];
	DIR *instances;

	snprintf(path, sizeof(path), "%s/instances", tracefs);
	instances = opendir(path);
	if (instances)
		flock(dirfd(instances), LOCK_EX);
	return instances;
}

void instance_clear_abandoned(void)
{
	const char *tracefs = tracefs_tracing_dir();
	DIR *instances = tracefs ? open_instances(tracefs) : NULL;

	if (!instances)
		return;
	for (struct dirent *entry; (entry = readdir(instances));)
		if (!fnmatch(NAME_PATTERN, entry->d_name, FNM_EXTMATCH))
			unlinkat(dirfd(instances), entry->d_name, AT_REMOVEDIR);
	closedir(instances);
}

static int create(struct instance *instance, const char *tracefs, struct error *err)
{
	DIR *instances = open_instances(tracefs);
	uint32_t salt = 0;
	char name[64];
	int ret = 0;

	if (!instances)
		return explain(-errno, "read", tracefs, err);
	/* Agents in two containers can have one pid. */
	if (getrandom(&salt, sizeof(salt), 0) < 0)
		salt = 0;
	snprintf(name, sizeof(name), NAME_FORMAT, getpid(), salt);
	instance->dir = xasprintf("%s/instances/%s", tracefs, name);
	instance->handle = tracefs_instance_create(name);
	if (instance->handle)
		instance->keeper_fd =
			tracefs_instance_file_open(instance->handle, "free_buffer", O_WRONLY | O_CLOEXEC);
	if (instance->keeper_fd < 0)
		ret = explain(-errno, "create an instance in", tracefs, err);
	closedir(instances);
	return ret;
}

static int set(struct instance *instance, const char *file, const char *value, struct error *err)
{
	char path[PATH_MAX];

	if (tracefs_instance_file_write(instance->handle, file, value) >= 0)
		return 0;
	snprintf(path, sizeof(path), "%s/%s", instance->dir, file);
	return explain(-errno, "write", path, err);
}

unsigned instance_cpu_limit(void)
{
	char ranges[256];
	ssize_t length = file_read_line(ranges, sizeof(ranges), "/sys/devices/system/cpu/possible");

	if (length <= 0)
		return sysconf(_SC_NPROCESSORS_CONF);
	while (length && !strchr("-,", ranges[length - 1]))
		length--;
	return strtoul(ranges + length, NULL, 10) + 1;
}

static int configure(struct instance *instance, struct error *err)
{
	long share_kb = HOST_BUFFER_KB / sysconf(_SC_NPROCESSORS_ONLN);
	char size_kb[24];
	/* Options are inherited from the top level. record-cmd stays: changing it changes it for everyone. */
	const char *const settings[][2] = {
		{ "tracing_on", "0" },	   { "options/disable_on_free", "1" }, { "options/overwrite", "1" },
		{ "trace_clock", "mono" }, { "buffer_size_kb", size_kb },
	};
	int ret = 0;

	snprintf(size_kb, sizeof(size_kb), "%ld", MIN(MAX(share_kb, MIN_CPU_BUFFER_KB), MAX_CPU_BUFFER_KB));
	for (size_t i = 0; i < ARRAY_SIZE(settings) && ret == 0; i++)
		ret = set(instance, settings[i][0], settings[i][1], err);
	/* Not every kernel has these. */
	tracefs_instance_file_write(instance->handle, "options/stacktrace", "0");
	tracefs_instance_file_write(instance->handle, "options/userstacktrace", "0");
	instance_wake_at_once(instance, true);
	return ret;
}

int instance_new(struct instance **out, struct error *err)
{
	struct instance *instance = xcalloc(1, sizeof(*instance));
	const char *tracefs;
	int ret = instance_find_tracefs(&tracefs, err);

	instance->keeper_fd = -1;
	if (ret == 0)
		ret = create(instance, tracefs, err);
	if (ret == 0)
		ret = configure(instance, err);
	if (ret < 0) {
		instance_free(instance);
		return ret;
	}
	*out = instance;
	return 0;
}

void instance_free(struct instance *instance)
{
	if (!instance)
		return;
	if (instance->keeper_fd >= 0)
		close(instance->keeper_fd);
	if (instance->handle) {
		tracefs_instance_destroy(instance->handle);
		tracefs_instance_free(instance->handle);
	}
	free(instance->dir);
	free(instance);
}

int instance_start(struct instance *instance, const struct trace_formats *formats, unsigned kinds,
		   struct error *err)
{
	for (const struct tracepoint *point = tracepoints; point < tracepoints + tracepoint_count; point++) {
		char file[128];
		int ret;

		if (!(point->kinds & kinds) || point->is_spare || !trace_formats_has(formats, point))
			continue;
		snprintf(file, sizeof(file), "events/%s/%s/enable", point->system, point->name);
		ret = set(instance, file, "1", err);
		if (ret < 0)
			return ret;
	}
	return set(instance, "tracing_on", "1", err);
}

static bool is_on(const struct instance *instance, const char *file)
{
	char state[8];

	file_read(state, sizeof(state), "%s/%s", instance->dir, file);
	return state[0] == '1';
}

int instance_check(const struct instance *instance, struct error *err)
{
	if (!is_on(instance, "tracing_on"))
		return error_set(err, -EAGAIN, "another program switched off the agent's tracefs instance");
	/* Every kind of event needs kvm_entry. A module that was loaded again has it disabled. */
	if (!is_on(instance, "events/kvm/kvm_entry/enable"))
		return error_set(err, -EAGAIN, "the kvm module was unloaded, or its events were disabled");
	return 0;
}

int instance_open_pipe(const struct instance *instance, unsigned cpu, struct error *err)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/per_cpu/cpu%u/trace_pipe_raw", instance->dir, cpu);
	fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return fd < 0 ? explain(-errno, "open", path, err) : fd;
}

uint64_t instance_overruns(const struct instance *instance)
{
	uint64_t overruns = 0;

	for (unsigned cpu = instance_cpu_limit(); cpu--;) {
		char stats[512];

		file_read(stats, sizeof(stats), "%s/per_cpu/cpu%u/stats", instance->dir, cpu);
		overruns += strtoull(proc_field(stats, "overrun"), NULL, 10);
	}
	return overruns;
}

void instance_wake_at_once(struct instance *instance, bool at_once)
{
	/* Old kernels lack the file, and always wake at once. */
	if (at_once != instance->wakes_at_once)
		tracefs_instance_file_write(instance->handle, "buffer_percent", at_once ? "0" : WAKE_PERCENT);
	instance->wakes_at_once = at_once;
}
