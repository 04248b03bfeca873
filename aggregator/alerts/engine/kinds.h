/* kinds.h: the table of the kinds of alert. A new kind is a check in checks/, its keys, and a row. */
#pragma once

#include "aggregator/alerts/kind.h"

/* The first is also the kind of a section that has no kind's keys. */
extern const struct alert_kind alert_kinds[];
extern const size_t alert_kind_count;
