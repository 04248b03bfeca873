/*
 * views_fleet.c: fills a store with 30 days of the fleet of fleet_model.h, for tests/bench/views.
 *
 *   views_fleet DIR HOSTS END_SECONDS
 *
 * The end must be 12:45 UTC of some day. To send every quantum would take days, so each stretch is put in as
 * the rollup that the benchmark's windows read of it. Those windows end at 12:44:30, and last 5, 15 or 60
 * minutes, a day or 30 days. The story of a VM reads its minutes, so the first hosts have those for 30 hours.
 */
#include <stdlib.h>

#include "aggregator/store/store.h"
#include "tests/tools/fleet_model.h"

#define VMS 20
#define BATCH 200
#define QUANTUM_NS (10 * NS_PER_S)
/* The store keeps so many hosts' data together, so a VM's host has as many beside it as in any fleet. */
#define HOSTS_WITH_MINUTES 16

/* Up to so many minutes before the end, the data is in pieces of one length. */
static const struct stretch {
	unsigned until_minutes;
	enum period period;
	uint64_t length_ns;
	bool has_story;
} stretches[] = {
	{ 29 * 1440 + 765, PERIOD_HOUR, NS_PER_HOUR },
	{ 1440 + 765, PERIOD_DAY, NS_PER_DAY },
	{ 30 * 60 + 45, PERIOD_HOUR, NS_PER_HOUR },
	{ 105, PERIOD_HOUR, NS_PER_HOUR, true },
	{ 61, PERIOD_MINUTE, 44 * NS_PER_MINUTE, true },
	{ 60, PERIOD_QUANTUM, QUANTUM_NS },
	{ 16, PERIOD_MINUTE, NS_PER_MINUTE },
	{ 15, PERIOD_QUANTUM, QUANTUM_NS },
	{ 6, PERIOD_MINUTE, NS_PER_MINUTE },
	{ 5, PERIOD_QUANTUM, QUANTUM_NS },
	{ 1, PERIOD_MINUTE, NS_PER_MINUTE },
	{ 0, PERIOD_QUANTUM, QUANTUM_NS },
};

struct filler {
	struct store *store;
	unsigned hosts;
	struct arrival batch[BATCH];
	size_t count;
	struct arena arena;
	struct error *err;
};

static int flush(struct filler *filler)
{
	int ret =
		store_put(filler->store, filler->batch, filler->count, clock_ns(CLOCK_REALTIME), filler->err);

	filler->count = 0;
	arena_reset(&filler->arena);
	return ret;
}

static int put(struct filler *filler, unsigned host, enum period period, uint64_t start_ns,
	       uint64_t length_ns)
{
	const struct model model = { filler->hosts, VMS, start_ns, length_ns, true };
	struct summary *summary = ARENA_NEW(&filler->arena, struct summary, 1);
	struct provenance *provenance = ARENA_NEW(&filler->arena, struct provenance, 1);
	struct span *cover = ARENA_NEW(&filler->arena, struct span, 1);

	*summary = model_summary(&model, host, 0, &filler->arena);
	summary->run = summary->sequence = 0;
	*cover = (struct span){ start_ns, start_ns + length_ns, QUANTUM_NS };
	*provenance =
		(struct provenance){ ORIGIN_IMPORT, { DETAIL_VMS, period }, cover, period != PERIOD_QUANTUM };
	filler->batch[filler->count++] =
		(struct arrival){ summary, ARRIVAL_HISTORY, .provenance = provenance };
	return filler->count == BATCH ? flush(filler) : 0;
}

static int put_piece(struct filler *filler, const struct stretch *stretch, uint64_t start_ns)
{
	unsigned with_minutes = stretch->has_story ? MIN(filler->hosts, HOSTS_WITH_MINUTES) : 0;
	int ret = 0;

	for (uint64_t at_ns = start_ns; at_ns < start_ns + stretch->length_ns; at_ns += NS_PER_MINUTE)
		for (unsigned host = 0; host < with_minutes && ret >= 0; host++)
			ret = put(filler, host, PERIOD_QUANTUM, at_ns, NS_PER_MINUTE);
	for (unsigned host = with_minutes; host < filler->hosts && ret >= 0; host++)
		ret = put(filler, host, stretch->period, start_ns, stretch->length_ns);
	return ret;
}

static int fill(struct filler *filler, uint64_t end_ns)
{
	uint64_t at_ns = time_floor(end_ns - 30 * NS_PER_DAY, NS_PER_HOUR);
	int ret = 0;

	for (const struct stretch *stretch = stretches; stretch < stretches + ARRAY_SIZE(stretches);
	     stretch++)
		for (; at_ns < end_ns - stretch->until_minutes * NS_PER_MINUTE && ret >= 0;
		     at_ns += stretch->length_ns)
			ret = put_piece(filler, stretch, at_ns);
	if (ret >= 0)
		ret = flush(filler);
	return ret < 0 ? ret : store_compact(filler->store, clock_ns(CLOCK_REALTIME), filler->err);
}

int main(int argc, char **argv)
{
	struct error err = { "usage: views_fleet DIR HOSTS END_SECONDS" };
	struct filler filler = { .err = &err };
	int ret = -EUSAGE;

	if (argc == 4)
		ret = store_open(&filler.store, &(struct store_config){ .data_dir = argv[1] }, STORE_CREATE,
				 &err);
	if (ret >= 0) {
		filler.hosts = strtoul(argv[2], NULL, 10);
		ret = fill(&filler, strtoull(argv[3], NULL, 10) * NS_PER_S);
	}
	if (ret < 0)
		fprintf(stderr, "%s\n", err.message);
	store_close(filler.store);
	arena_release(&filler.arena);
	return ret < 0;
}
