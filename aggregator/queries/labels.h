/* labels.h: the keys and values of labels, and their changes, for `kvmstat-agg labels` and the API. */
#pragma once

#include "aggregator/queries/endpoint.h"

extern const struct option_group labels_options;
extern const struct api_endpoint labels_endpoint;
