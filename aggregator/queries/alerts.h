/* alerts.h: which alerts `kvmstat-agg alerts` and the API list. */
#pragma once

#include "aggregator/alerts/alert.h"
#include "aggregator/queries/endpoint.h"

struct alerts_filter {
	struct selection selection;
	const char *id; /* the rest does not apply if it is given */
	bool firing;
};

extern const struct api_endpoint alerts_endpoint;
/* Its values are a struct alerts_filter. */
extern const struct option_group alerts_filter_options;

/* Finds one, ended or not, or fails with -ENODATA. */
int alerts_look_up(struct store *store, const char *id, struct arena *arena, const struct alert **out,
		   struct error *err);
/* Prints those of `list` that the filter keeps. */
int alerts_print_filtered(const struct endpoint_call *call, struct alerts *list, struct arena *arena,
			  struct error *err);
