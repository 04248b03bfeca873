/* pool.h: the few store handles that all requests share, which bounds how many queries run at once. */
#pragma once

#include "aggregator/store/store.h"

struct pool;

/* Borrows `config`. Handles are opened when they are first needed. */
struct pool *pool_new(const struct store_config *config, size_t size);
void pool_free(struct pool *pool);

/* Waits for a free handle, whose queries end at the same CLOCK_MONOTONIC deadline; else -EBUSY. */
int pool_take(struct pool *pool, uint64_t deadline_ns, struct store **store, struct error *err);
void pool_return(struct pool *pool, struct store *store);
