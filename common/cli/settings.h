/* settings.h: gives a command's options their values from a configuration file. */
#pragma once

#include "common/cli/command.h"

/* A value that `options` has already wins over the command's section, which wins over the top of the file. */
int settings_read(const char *path, const struct program *program, const struct command *command,
		  struct options *options, struct error *err);
