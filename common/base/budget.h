/*
 * budget.h: a limit on the memory that several jobs hold together.
 *
 * Arenas, keymaps and vectors, which hold all that grows with the data, count their growth for each thread.
 * A job reads that count before some work and claims the difference after it, so the work itself need not
 * know of the budget. A vector that is freed is not taken off again: measure only work that keeps its own.
 */
#pragma once

#include <stdatomic.h>

#include "common/base/util.h"

struct budget {
	size_t limit_bytes;
	atomic_size_t claimed_bytes;
};

/* One job's part of a budget. Without a budget it has no limit. */
struct budget_claim {
	struct budget *budget;
	int64_t bytes;
};

/*
 * Adds to the claim. Fails with -E2BIG if the job is too large by itself, and with -EBUSY if it is among
 * others. A job that has little always goes on, so that a large one cannot make all others fail.
 */
int budget_claim_add(struct budget_claim *claim, int64_t bytes);
/* Gives all of it back. The claim may be used again. */
void budget_claim_release(struct budget_claim *claim);
