/* lossy.h: the check for hosts whose reports miss exits. */
#pragma once

#include "aggregator/alerts/checks/check.h"

struct check *lossy_check_new(const struct rule *rule, size_t index);
