/* test_label_folder.c: VMs keep their labels while the folder cannot be listed. */
#include <dirent.h>
#include <dlfcn.h>
#include <stdatomic.h>
#include <unistd.h>

#include "agent/labels/label_folder.h"
#include "common/base/times.h"
#include "tests/unit/unit.h"

#define MOST_TRIES 600
#define PAUSE_US 50000

static atomic_bool listings_fail;
static atomic_uint failed_listings;

/* The calls of the folder's thread come here. */
struct dirent *readdir(DIR *dirp)
{
	if (!listings_fail)
		return ((typeof(readdir) *)dlsym(RTLD_NEXT, "readdir"))(dirp);
	failed_listings++;
	errno = EIO;
	return NULL;
}

/* The change wakes the folder's thread. */
static void write_project(const char *path, const char *project, struct arena *arena)
{
	const char *draft = arena_printf(arena, "%s/.draft", path);
	FILE *file = fopen(draft, "we");

	assert_non_null(file);
	fprintf(file, "project = %s\n", project);
	assert_int_equal(fclose(file), 0);
	assert_int_equal(rename(draft, arena_printf(arena, "%s/web", path)), 0);
}

/* The VM's label in a summary that ends now. */
static const char *project_now(struct label_folder *folder, struct arena *arena)
{
	struct vm vm = { .name = "web", .id = "" };
	struct summary summary = { .vms = &vm, .vm_count = 1 };

	label_folder_apply(folder, &summary, clock_ns(CLOCK_MONOTONIC), arena);
	return labels_get(&summary.vms[0].labels, "project") ?: "";
}

static bool comes_to_be(struct label_folder *folder, const char *project, struct arena *arena)
{
	for (int tries = 0; tries < MOST_TRIES && strcmp(project_now(folder, arena), project) != 0; tries++)
		usleep(PAUSE_US);
	return !strcmp(project_now(folder, arena), project);
}

static void a_failed_listing_is_not_taken_for_an_empty_folder(void **state)
{
	struct arena arena = { 0 };
	const char *path = mkdtemp(arena_printf(&arena, "%s/labels.XXXXXX", getenv("TMPDIR") ?: "/tmp"));
	struct label_folder *folder;
	struct error err;

	assert_non_null(path);
	write_project(path, "acme", &arena);
	assert_ok(label_folder_new(&folder, path, &err));
	assert_true(comes_to_be(folder, "acme", &arena));
	listings_fail = true;
	/* By the second failure, what the first one found is in force. */
	for (int tries = 0; tries < MOST_TRIES && failed_listings < 2; tries++) {
		write_project(path, "acme", &arena);
		usleep(PAUSE_US);
	}
	assert_true(failed_listings >= 2);
	/* A file that was removed would count for one more summary. */
	assert_string_equal(project_now(folder, &arena), "acme");
	assert_string_equal(project_now(folder, &arena), "acme");
	listings_fail = false;
	write_project(path, "shop", &arena);
	assert_true(comes_to_be(folder, "shop", &arena));
	label_folder_free(folder);
	remove_tree(path);
	arena_release(&arena);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_failed_listing_is_not_taken_for_an_empty_folder),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
