/* copies.h: what the commands that copy a data folder share. */
#pragma once

#include <stdio.h>

#include "aggregator/store/store.h"

typedef int store_copier(struct store *store, const char *folder, struct error *err);

/* Puts the secrets beside the store, and then a copy of it, into a folder that is new or empty. */
int copies_make(const struct store_config *config, const char *folder, store_copier *copy, struct error *err);
/* As store_verify. It prints the first faults. */
int copies_verify(struct store *store, FILE *out, struct verification *found, struct error *err);
