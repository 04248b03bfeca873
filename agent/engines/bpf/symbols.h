/*
 * symbols.h: names the addresses of kernel stacks. /proc/kallsyms shows only zeroes without CAP_SYSLOG, so a
 * BPF program that is attached to nothing has the kernel print each name. That needs Linux 5.13.
 */
#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"

struct symbols;

int symbols_new(struct symbols **out, struct error *err);
void symbols_free(struct symbols *symbols);

/*
 * The names of up to `count` return addresses, which end early at a 0, with ";" between them. An address that
 * has no name is left out, so none is ever revealed. If `symbols` is NULL the result is "".
 */
const char *symbols_stack(struct symbols *symbols, const unsigned long long *frames, size_t count,
			  struct arena *arena);
