/* checkpoint.h: baselines as they are stored. */
#pragma once

#include "aggregator/alerts/checks/latency/baselines.h"

/* The caller frees `*data`. */
void checkpoint_save(const struct baselines *baselines, uint8_t **data, size_t *size_bytes);
/* `baselines` must be new. */
int checkpoint_load(struct baselines *baselines, const uint8_t *data, size_t size_bytes, struct error *err);
