/* log.h: lines for the operator, on standard error. Any thread may log, and any text is safe to pass. */
#pragma once

#include "common/base/util.h"

void log_info(const char *format, ...) PRINTF(1);
void log_warning(const char *format, ...) PRINTF(1);
void log_error(const char *format, ...) PRINTF(1);

/* For faults that repeat: true at most once in `interval_ns` for each `*last_ns`, which starts at 0. */
bool log_is_due(uint64_t *last_ns, uint64_t interval_ns);
