/* limit.h: the check of a fixed limit on a column of each step's report. */
#pragma once

#include "aggregator/alerts/checks/check.h"

struct check *limit_check_new(const struct rule *rule, size_t index);
