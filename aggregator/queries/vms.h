/* vms.h: lists the VMs of a window, for `kvmstat-agg vms` and the API. */
#pragma once

#include "aggregator/queries/endpoint.h"

/* --moved and --limit. */
extern const struct option_group vms_options;
extern const struct api_endpoint vms_endpoint;
