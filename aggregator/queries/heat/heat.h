/* heat.h: /api/v1/heat, which says how much worse than before each host, VM or reason was, and when. */
#pragma once

#include "aggregator/queries/endpoint.h"

extern const struct api_endpoint heat_endpoint;
