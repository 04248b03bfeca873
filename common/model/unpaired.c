/* unpaired.c: counts the unpaired exits beyond the normal ones, and words the warning. */
#include "common/model/unpaired.h"

#include "common/model/summary_check.h"

/* A vCPU may lack its first exit and its last entry. */
#define NORMAL_PER_VCPU 2
/* Fewer than this say nothing about a host, however few exits it took. */
#define LEAST_EXCESS 20

/* The kinds of event overlap, so the one with the most samples stands for all exits. */
static uint64_t paired_exits(const struct summary *summary)
{
	uint64_t samples[EVENT_KIND_COUNT] = { 0 }, most = 0;

	for (const struct cell *cell = summary->cells; cell < summary->cells + summary->cell_count; cell++)
		samples[summary->reasons[cell->reason].event] += cell->moments.count;
	for (size_t event = 0; event < EVENT_KIND_COUNT; event++)
		most = MAX(most, samples[event]);
	return most;
}

static uint64_t vcpu_count(const struct summary *summary)
{
	uint64_t count = 0;

	for (const struct vm *vm = summary->vms; vm < summary->vms + summary->vm_count; vm++) {
		u128 present_ns = measures_get(&vm->measures, MEASURE_PRESENT_NS);
		u128 vcpus = present_ns ? measures_get(&vm->measures, MEASURE_VCPU_NS) / present_ns : 0;

		count += MIN(MAX(vcpus, 1), SUMMARY_MAX_VCPU);
	}
	return count;
}

static bool may_be_of_intel(const struct summary *summary)
{
	for (size_t i = 0; i < summary->reason_count; i++)
		if (summary->reasons[i].isa == ISA_SVM || summary->reasons[i].isa == ISA_ARM64)
			return false;
	return true;
}

void unpaired_add(struct unpaired_tally *tally, const struct summary *summary)
{
	tally->paired += paired_exits(summary);
	tally->unpaired += summary->unpaired;
	if (!summary->unpaired)
		return;
	tally->excess += summary->unpaired - MIN(summary->unpaired, NORMAL_PER_VCPU * vcpu_count(summary));
	if (summary->lost_events < summary->unpaired && may_be_of_intel(summary))
		tally->maybe_fast_path += summary->unpaired;
}

double unpaired_share(const struct unpaired_tally *tally)
{
	return tally->excess < LEAST_EXCESS ? 0 : tally->unpaired / ((double)tally->paired + tally->unpaired);
}

bool unpaired_is_high(const struct unpaired_tally *tally)
{
	return unpaired_share(tally) > UNPAIRED_HIGH_SHARE;
}

double unpaired_lost_share(const struct unpaired_tally *tally, double lost_events)
{
	/* An exit is two events. */
	return lost_events / (lost_events + 2.0 * tally->paired ?: 1);
}

const char *unpaired_text(const struct unpaired_tally *tally, struct arena *arena)
{
	return arena_printf(arena, "Up to %.1f%% of the exits are unpaired. %s", 100 * unpaired_share(tally),
			    tally->maybe_fast_path ? UNPAIRED_ADVICE
						   : UNPAIRED_EFFECT " The events have gaps.");
}
