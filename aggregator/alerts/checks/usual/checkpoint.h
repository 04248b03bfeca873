/* checkpoint.h: all that the check has learned, as bytes. These are its `save` and `load`. */
#pragma once

#include "aggregator/alerts/checks/check.h"

void checkpoint_save(const struct check *check, uint8_t **data, size_t *size_bytes);
int checkpoint_load(struct check *check, const uint8_t *data, size_t size_bytes, uint64_t *until_ns,
		    struct error *err);
