/* command_line.h: reads the options of a VMM's command line, as QEMU and its kin spell them. */
#pragma once

#include "common/base/arena.h"

/* `words` is as in /proc/PID/cmdline, and has a NUL at `end`. Results are allocated in `arena`. */
struct command_line {
	const char *words, *end;
	struct arena *arena;
};

/* Each of these returns the last value that was given, or "". */

/* The whole value of -OPTION, --OPTION or --OPTION=. */
const char *command_line_value(const struct command_line *line, const char *option);
/* The value of `key` in an option of the form "key=value,...", where ",," stands for a comma. */
const char *command_line_item(const struct command_line *line, const char *option, const char *key);
/* The same for the key that may be left out of the first item, as `guest` in "-name web,debug-threads=on". */
const char *command_line_main_item(const struct command_line *line, const char *option, const char *key);
