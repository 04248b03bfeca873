/*
 * mapped_array.h: a BPF array in the agent's memory, mapped only as far as it has been used. The kernel makes
 * every mapped page resident, and most hosts need a small part of the pool.
 */
#pragma once

#include "common/base/util.h"

struct mapped_array {
	char *base; /* NULL while it is closed */
	size_t item_bytes, size_bytes, mapped_bytes;
	int fd;
};

/* Borrows `map_fd`. Returns -1 with errno set on failure. */
int mapped_array_open(struct mapped_array *view, int map_fd, size_t item_bytes, size_t count);
void mapped_array_close(struct mapped_array *view);
/* The item stays in place until the view is closed. Returns NULL with errno set if it cannot be mapped. */
void *mapped_array_at(struct mapped_array *view, size_t index);
