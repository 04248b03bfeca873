/* rules_file.h: reads the [alert NAME] sections of a configuration file, and adds the built-in rule. */
#pragma once

#include "aggregator/alerts/rules.h"

/* `path` may be NULL. */
int rules_read(struct rules **out, const char *path, struct error *err);
void rules_free(struct rules *rules);
