/* diff.h: compares two selections of the store, for `kvmstat-agg diff` and the API. */
#pragma once

#include "aggregator/queries/endpoint.h"

extern const struct api_endpoint diff_endpoint;
