/* cgroups.c: walks from a thread's cgroup up to the root, and weighs the limits on the way. */
#include "agent/proc/cgroups.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "agent/proc/files.h"
#include "common/base/arena.h"

/* Version 1 has no word for "no limit" of memory, and gives nearly 2^63. */
#define NO_MEMORY_LIMIT_BYTES 0x1p62

/* The number at the start of a file, or after `key` in it. It is 0 for "max", and if there is none. */
static double read_number(const char *folder, const char *file, const char *key)
{
	char text[1024];
	const char *at;

	file_read(text, sizeof(text), "%s/%s", folder, file);
	at = strstr(text, key);
	return at ? strtod(at + strlen(key), NULL) : 0;
}

/* These two return 0 for a cgroup without a limit, and else more for one that is more likely the cause. */
static double weigh_cpu(const char *folder, bool is_version_1)
{
	if (read_number(folder, is_version_1 ? "cpu.cfs_quota_us" : "cpu.max", "") <= 0)
		return 0;
	return 1 + read_number(folder, "cpu.stat", is_version_1 ? "throttled_time " : "throttled_usec ");
}

static double weigh_memory(const char *folder, bool is_version_1)
{
	double most = read_number(folder, is_version_1 ? "memory.limit_in_bytes" : "memory.max", "");
	double high = is_version_1 ? 0 : read_number(folder, "memory.high", "");
	double limit = most > 0 && high > 0 ? MIN(most, high) : MAX(most, high);

	if (limit <= 0 || limit >= NO_MEMORY_LIMIT_BYTES)
		return 0;
	return 1 + read_number(folder, is_version_1 ? "memory.usage_in_bytes" : "memory.current", "") / limit;
}

static bool lists(char *controllers, const char *wanted)
{
	for (const char *name; (name = strsep(&controllers, ","));)
		if (!strcmp(name, wanted))
			return true;
	return false;
}

/* A line is "ID:CONTROLLERS:PATH". That of version 2 has no controllers, and yields to one that has ours. */
static const char *find_path(const char *memberships, const char *controller, bool *is_version_1,
			     struct arena *arena)
{
	char *lines = arena_strdup(arena, memberships);
	const char *unified = "";

	for (char *line; (line = strsep(&lines, "\n"));) {
		char *controllers = strsep(&line, ":") ? strsep(&line, ":") : NULL;

		if (line && !*controllers)
			unified = line;
		*is_version_1 = line && lists(controllers, controller);
		if (*is_version_1)
			return line;
	}
	return unified;
}

static size_t skip_steps_up(const char **path)
{
	size_t steps = 0;

	for (; !strcmp(*path, "/..") || !strncmp(*path, "/../", 4); *path += 3)
		steps++;
	return steps;
}

/*
 * In a container, the kernel gives the way from the container's own cgroup, as "/../../web". That leaves out
 * the names of the ancestors that the two share, but the way to the root tells how many those are.
 */
static const char *path_on_host(const char *mount, const char *path, const char *to_root, struct arena *arena)
{
	size_t steps = skip_steps_up(&path), depth = skip_steps_up(&to_root);
	const char *pattern = mount;
	glob_t matches = { 0 };

	if (!steps)
		return path;
	for (; steps < depth; steps++)
		pattern = arena_printf(arena, "%s/*", pattern);
	glob(arena_printf(arena, "%s%s", pattern, path), GLOB_NOESCAPE | GLOB_ONLYDIR, NULL, &matches);
	path = matches.gl_pathc == 1 ? arena_strdup(arena, matches.gl_pathv[0] + strlen(mount)) : "";
	globfree(&matches);
	return path;
}

char *cgroups_find_limit(const char *root, const char *memberships, const char *of_root,
			 enum cgroup_limit limit)
{
	const char *controller = limit == LIMIT_OF_CPU ? "cpu" : "memory";
	struct arena arena = { 0 };
	bool is_version_1 = false;
	const char *to_root = find_path(of_root, controller, &is_version_1, &arena);
	const char *given = find_path(memberships, controller, &is_version_1, &arena);
	const char *mount = is_version_1 ? arena_printf(&arena, "%s/%s", root, controller) : root;
	const char *path = path_on_host(mount, given, to_root, &arena);
	char *found;
	size_t found_length = 0;
	double heaviest = 0;

	for (size_t length = strlen(path); length > 1;) {
		const char *folder = arena_printf(&arena, "%s%.*s", mount, (int)length, path);
		double weight = (limit == LIMIT_OF_CPU ? weigh_cpu : weigh_memory)(folder, is_version_1);

		if (weight > heaviest) {
			heaviest = weight;
			found_length = length;
		}
		while (--length && path[length] != '/')
			continue;
	}
	found = xasprintf("%.*s", (int)found_length, path);
	arena_release(&arena);
	return found;
}
