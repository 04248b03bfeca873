/* explain.h: explains a selection of the store, for `kvmstat-agg explain`, `top` and the API. */
#pragma once

#include "aggregator/queries/endpoint.h"
#include "aggregator/queries/reporter.h"

/* --alert, --worse and --on. */
extern const struct option_group explain_alert_options;
extern const struct api_endpoint explain_endpoint;

/*
 * Prints what the command does for this selection, with more findings, since `top` scrolls. `store_words` are
 * those of endpoint_store_options.
 */
int explain_selection(struct reporter *reporter, const struct selection *selection, const char *store_words,
		      unsigned width, FILE *out, struct error *err);
