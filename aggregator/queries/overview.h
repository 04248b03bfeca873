/* overview.h: what the web page has to know before it can ask for reports. */
#pragma once

#include "aggregator/queries/endpoint.h"

/* The server's clock and version, the span of its data, its groups and label keys. */
extern const struct api_endpoint overview_endpoint;
/* The name, header, unit and meaning of every column. */
extern const struct api_endpoint columns_endpoint;
