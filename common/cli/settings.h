/* settings.h: gives a command's options their values from a configuration file. */
#pragma once

#include "common/cli/command.h"

/* What `options` holds already wins over the command's section, and that over the top of the file. */
int settings_read(const char *path, const struct program *program, const struct command *command,
		  struct options *options, struct error *err);
