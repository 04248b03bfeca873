/* sides.h: /api/v1/sides, which tells the page which value of a key is the newer one, and so a diff's B. */
#pragma once

#include "aggregator/queries/endpoint.h"

extern const struct api_endpoint sides_endpoint;
