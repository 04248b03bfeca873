/* callable.c: loads such a program, and runs it through BPF_PROG_TEST_RUN, which came with Linux 5.10. */
#include "agent/engines/bpf/callable.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/mman.h>

int callable_open(struct callable *callable, const char *name, const char *object, const char *object_end)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = name);
	struct bpf_object *loaded = bpf_object__open_mem(object, object_end - object, &options);
	int ret = loaded ? bpf_object__load(loaded) : -errno;

	if (ret < 0)
		goto fail;
	const struct bpf_map *map = bpf_object__find_map_by_name(loaded, ".bss");
	size_t size_bytes = bpf_map__value_size(map);
	void *globals = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

	if (globals == MAP_FAILED) {
		ret = -errno;
		goto fail;
	}
	*callable = (struct callable){ globals, size_bytes, loaded,
				       bpf_program__fd(bpf_object__next_program(loaded, NULL)) };
	return 0;
fail:
	bpf_object__close(loaded);
	return ret;
}

void callable_close(struct callable *callable)
{
	munmap(callable->globals, callable->globals_bytes);
	bpf_object__close(callable->object);
}

bool callable_run(const struct callable *callable)
{
	LIBBPF_OPTS(bpf_test_run_opts, options);

	return bpf_prog_test_run_opts(callable->program_fd, &options) == 0;
}
