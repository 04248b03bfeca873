/* budget.c: the claims on a budget. */
#include "common/base/budget.h"

#include <errno.h>
#include <malloc.h>

/* A job that holds no more than the limit over this always goes on. */
#define SMALL_SHARE 64

int budget_claim_add(struct budget_claim *claim, int64_t bytes)
{
	struct budget *budget = claim->budget;

	if (!budget || !bytes)
		return 0;
	bytes = MAX(bytes, -claim->bytes);
	claim->bytes += bytes;
	budget->claimed_bytes += bytes;
	if (budget->claimed_bytes <= budget->limit_bytes ||
	    (size_t)claim->bytes <= budget->limit_bytes / SMALL_SHARE)
		return 0;
	return (size_t)claim->bytes > budget->limit_bytes ? -E2BIG : -EBUSY;
}

void budget_claim_release(struct budget_claim *claim)
{
	if (!claim->budget)
		return;
	/* Each thread's own heap would keep what was freed, while the next job fills another's. */
	if ((size_t)claim->bytes > claim->budget->limit_bytes / 8)
		malloc_trim(0);
	claim->budget->claimed_bytes -= claim->bytes;
	claim->bytes = 0;
}
