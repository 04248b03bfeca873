/* overview.h: what the web page has to know before it can ask for reports. */
#pragma once

#include "aggregator/net/question.h"

/* The server's clock and version, the span of its data, its groups and label keys. */
extern const struct question overview_question;
/* The name, header, unit and meaning of every column. */
extern const struct question columns_question;
