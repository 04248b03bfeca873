/* callable.h: a BPF program that is attached to nothing, and that the agent runs like a function. */
#pragma once

#include "common/base/util.h"

struct callable {
	void *globals; /* the program's zeroed variables, which serve as its arguments and results */
	size_t globals_bytes;
	struct bpf_object *object;
	int program_fd;
};

/* The embedded object has one program. Returns a negative errno, and then there is nothing to close. */
int callable_open(struct callable *callable, const char *name, const char *object, const char *object_end);
void callable_close(struct callable *callable);
/* Whether it ran. */
bool callable_run(const struct callable *callable);
