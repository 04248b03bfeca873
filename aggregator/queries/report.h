/* report.h: the API's report, printed or packed. The commands get theirs through reporter.h. */
#pragma once

#include "aggregator/queries/endpoint.h"

extern const struct api_endpoint report_endpoint;
/* The report as proto/report.proto has it, for a client that prints or draws it itself. */
extern const struct api_endpoint packed_report_endpoint;
