/* page_times.h: reads the times of the web page's URL, so that it takes all that the command line does. */
#pragma once

#include "aggregator/queries/endpoint.h"

extern const struct api_endpoint times_endpoint;
