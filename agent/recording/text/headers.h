/* headers.h: the lines that tools print beside events. */
#pragma once

#include "agent/recording/text/losses.h"

/*
 * "CPU:1 [78 EVENTS DROPPED]" from trace-cmd, or "CPU:1 [LOST 78 EVENTS]" from the kernel. Either may lack
 * the number, which is then 1. `at` may be NULL.
 */
bool text_read_loss_mark(const char *at, uint64_t *cpu, uint64_t *count);
/*
 * Takes what a line of tracefs's or perf's header says of losses, the host and the CPUs. Ignores any other.
 */
void text_read_header(struct text_losses *losses, const char *at);
