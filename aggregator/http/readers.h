/* readers.h: the few store handles that all requests share, which bounds how many queries run at once. */
#pragma once

#include "aggregator/store/store.h"

struct readers;

/* Borrows `config`. Handles are opened when they are first needed, and share `memory_bytes`. */
struct readers *readers_new(const struct store_config *config, size_t size, size_t memory_bytes);
void readers_free(struct readers *readers);

/* Waits for a free handle, whose queries end at the same CLOCK_MONOTONIC deadline; else -EBUSY. */
int readers_take(struct readers *readers, uint64_t deadline_ns, struct store **store, struct error *err);
void readers_return(struct readers *readers, struct store *store);
