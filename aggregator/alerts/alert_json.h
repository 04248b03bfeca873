/* alert_json.h: alerts as they are stored: {"alerts": [...]}, with nothing rounded. */
#pragma once

#include "aggregator/alerts/alert.h"

/* The caller frees the text. */
char *alerts_encode(const struct alerts *list);
/*
 * Appends the alerts of such a document, or of the API's answer. Unknown members are passed over and missing
 * ones stay empty, so fields can be added.
 */
int alerts_decode(const char *json, size_t size_bytes, struct arena *arena, struct alerts *list,
		  struct error *err);
