/* lazy.c: dlopen and dlsym for a table of functions. */
#include "common/base/lazy.h"

#include <dlfcn.h>
#include <pthread.h>

static int fill(const char *soname, const char *const *names, size_t count, void **functions,
		struct error *err)
{
	void *library = dlopen(soname, RTLD_NOW);

	/* The first entry marks the table as complete, so it is filled last. */
	while (library && count && (functions[count - 1] = dlsym(library, names[count - 1])))
		count--;
	if (count)
		return error_set(err, -ELIBACC, "%s; install the package that provides %s", dlerror(),
				 soname);
	return 0;
}

int lazy_load(const char *soname, const char *const *names, size_t count, void *table, struct error *err)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	void **functions = table;
	int ret;

	pthread_mutex_lock(&lock);
	ret = functions[0] ? 0 : fill(soname, names, count, functions, err);
	pthread_mutex_unlock(&lock);
	return ret;
}
