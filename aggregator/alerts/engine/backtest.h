/* backtest.h: runs the checks over stored history. */
#pragma once

#include "aggregator/alerts/alert.h"
#include "aggregator/alerts/rules.h"
#include "aggregator/store/store.h"

/* Appends the alerts that the rules would have raised in the window. It writes nothing. */
int backtest(struct store *store, const struct rules *rules, uint64_t since_ns, uint64_t until_ns,
	     struct arena *arena, struct alerts *list, struct error *err);
