/* level.h: the levels at which a store keeps its data: three degrees of detail by four periods of time. */
#pragma once

#include "aggregator/store/range.h"
#include "common/model/summary.h"

enum detail {
	DETAIL_VMS,    /* every cell */
	DETAIL_HOSTS,  /* a host's VMs merged */
	DETAIL_GROUPS, /* a group's hosts merged, where they agree in `cpu`, `kernel` and events */
	DETAIL_COUNT
};

enum period { PERIOD_QUANTUM, PERIOD_MINUTE, PERIOD_HOUR, PERIOD_DAY, PERIOD_COUNT };

struct level {
	enum detail detail;
	enum period period;
};

#define LEVEL_RAW ((struct level){ DETAIL_VMS, PERIOD_QUANTUM })
#define LEVEL_COUNT (DETAIL_COUNT * PERIOD_COUNT)

extern const char *const detail_names[DETAIL_COUNT];
extern const char *const period_names[PERIOD_COUNT];

/* From 0 to LEVEL_COUNT - 1. Stores keep these numbers. */
static inline int level_number(struct level level)
{
	return (int)level.detail * PERIOD_COUNT + (int)level.period;
}

static inline struct level level_of_number(int number)
{
	return (struct level){ number / PERIOD_COUNT, number % PERIOD_COUNT };
}

static inline bool level_is_raw(struct level level)
{
	return level_number(level) == level_number(LEVEL_RAW);
}

/* Periods start at multiples of this since 1970. It is 1 for quanta, which may start at any time. */
static inline uint64_t period_ns(enum period period)
{
	static const uint64_t lengths_ns[] = { 1, NS_PER_MINUTE, NS_PER_HOUR, NS_PER_DAY };

	return lengths_ns[period];
}

/* The longest period of which the length is a multiple: PERIOD_DAY for a length of 0. */
static inline enum period period_dividing(uint64_t length_ns)
{
	enum period period = PERIOD_DAY;

	while (length_ns % period_ns(period))
		period--;
	return period;
}

/* A level is rolled up, and expires, a whole period of the next level at a time. This is how long that is. */
static inline uint64_t period_batch_ns(enum period period)
{
	return period_ns(MIN(period + 1, PERIOD_DAY));
}

/* A time, in multiples of period_batch_ns, over which a level and all finer ones have lost data. */
struct hole {
	struct level level;
	uint64_t since_ns, until_ns;
	/* The latest arrival_fresh_ns of what was dropped: a span that is all fresher has lost nothing. */
	uint64_t fresh_ns;
};

/* Whether DETAIL_GROUPS keeps the label whose key is the first `length` bytes of `key`. */
bool level_keeps_group_label(const char *key, size_t length);
/* Those of `labels` that DETAIL_GROUPS keeps. Borrows their text. */
struct labels level_group_labels(const struct labels *labels, struct arena *arena);
