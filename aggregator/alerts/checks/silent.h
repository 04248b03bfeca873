/* silent.h: the check for hosts that have stopped reporting. */
#pragma once

#include "aggregator/alerts/checks/check.h"

struct check *silent_check_new(const struct rule *rule, size_t index);
