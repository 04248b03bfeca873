/* alert_json.h: reads the alerts that print.h wrote as JSON, for the store or as the API's answer. */
#pragma once

#include "aggregator/alerts/alert.h"

/* Appends them. Unknown members are passed over and missing ones stay empty, so fields can be added. */
int alerts_decode(const char *json, size_t size_bytes, struct arena *arena, struct alerts *list,
		  struct error *err);
