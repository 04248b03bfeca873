/* scratch.h: temporary files, for a pipe that must be read twice and for events that do not fit in memory. */
#pragma once

#include "common/base/error.h"

/* An unnamed file in $TMPDIR, or else in /var/tmp. Returns its descriptor. */
int scratch_open(struct error *err);
int scratch_write(int fd, const void *data, size_t size_bytes, uint64_t offset, struct error *err);
