/* exposition.h: Prometheus's text format. */
#pragma once

#include <stdio.h>

#include "common/base/arena.h"

#define TYPE_EXPOSITION "text/plain; version=0.0.4; charset=utf-8"

/* `a="1",b="2"`, from names and values in turn, up to a NULL name. Empty and NULL values are left out. */
const char *exposition_labels(struct arena *arena, const char *const *pairs);
#define LABELS(arena, ...) exposition_labels(arena, (const char *const[]){ __VA_ARGS__, NULL })

/* Once, before all of a metric's samples. */
void exposition_family(FILE *out, const char *name, const char *type, const char *help);

/* One sample each. `labels` may be "". */
void exposition_count(FILE *out, const char *name, const char *labels, u128 count);
void exposition_seconds(FILE *out, const char *name, const char *labels, u128 duration_ns);
void exposition_real(FILE *out, const char *name, const char *labels, double value);
