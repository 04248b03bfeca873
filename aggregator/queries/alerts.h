/* alerts.h: which alerts `kvmstat-agg alerts` and the API list. */
#pragma once

#include "aggregator/alerts/alert.h"
#include "aggregator/queries/endpoint.h"

struct alerts_filter {
	struct selection selection;
	bool firing;
};

extern const struct api_endpoint alerts_endpoint;
/* Its values are a struct alerts_filter. */
extern const struct option_group alerts_filter_options;

/* Prints those of `list` that the filter keeps. */
int alerts_print_filtered(FILE *out, struct store *store, struct alerts *list, const struct options *options,
			  uint64_t now_ns, struct error *err);
