/* cause.h: finds the leading cause of an alert, at a cost that does not grow with the fleet. */
#pragma once

#include "aggregator/alerts/checks/check.h"

/*
 * Sets the alert's last bad step, and if that is due its cause. The findings come with the worst first.
 * A store that cannot be read leaves the cause as it was: the alert must go out all the same.
 */
void alert_find_cause(struct check *check, struct alert *alert, struct finding *const *findings, size_t count,
		      struct arena *arena);
