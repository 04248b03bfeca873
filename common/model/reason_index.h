/*
 * reason_index.h: numbers the reasons of one kind of event by their identity, for the rows of reports and
 * diffs. Kernels name one reason differently, so each keeps the best name seen. It starts zeroed.
 */
#pragma once

#include "common/base/keymap.h"
#include "common/model/reason.h"

struct reason_index {
	VECTOR(struct reason) reasons; /* they move as more are added */
	struct keymap numbers;
	struct arena arena;
};

/* Numbers count up from 0. One reason has a number for each `variant`. */
uint32_t reason_index_add(struct reason_index *index, const struct reason *reason, unsigned variant);
void reason_index_release(struct reason_index *index);
