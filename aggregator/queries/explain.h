/* explain.h: explains a selection of the store, for `kvmstat-agg explain` and the API. */
#pragma once

#include "aggregator/queries/endpoint.h"

extern const struct api_endpoint explain_endpoint;
