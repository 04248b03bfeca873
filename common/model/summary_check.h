/* summary_check.h: what makes a summary valid, whoever sent or imported it, and the limits on its size. */
#pragma once

#include "common/base/times.h"
#include "common/model/summary.h"

#define SUMMARY_MAX_HOST_BYTES 255 /* and of a group */
#define SUMMARY_MAX_LABELS 128
#define SUMMARY_MAX_LABEL_KEY_BYTES 255
#define SUMMARY_MAX_TEXT_BYTES 1024 /* a label's value, a VM's name or id, any other name, a stack */
#define SUMMARY_MAX_VMS 100000
#define SUMMARY_MAX_CELLS 1000000 /* and reasons, and waits */
#define SUMMARY_MAX_SLOW_SAMPLES 1000
#define SUMMARY_MAX_VCPU 65535
#define SUMMARY_MAX_SAMPLES (UINT64_C(1) << 53) /* in a cell; also lost and unpaired events */
#define ROLLUP_MAX_SAMPLES (UINT64_C(1) << 63)
#define SUMMARY_MAX_LENGTH_NS (366 * NS_PER_DAY)

/* Fails with -EBADMSG, and names the field as JSON Lines do: "cells[3].min_t: ...". */
int summary_check(const struct summary *summary, struct error *err);
/* The same for an imported rollup, which is the sum of many and so may pass the limits of one. */
int summary_check_rollup(const struct summary *summary, struct error *err);

/* The same for the name of a host or a group alone. */
int summary_check_name(const char *field, const char *name, struct error *err);
