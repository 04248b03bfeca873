/* joiners.h: keeps the places of a check's alerts in step with its findings, and labels those that join. */
#pragma once

#include "aggregator/alerts/checks/check.h"

/* Adds the places of new findings to their alerts, and ends those whose findings have all cleared. */
int joiners_admit(struct check *check, const struct step *step, struct error *err);
