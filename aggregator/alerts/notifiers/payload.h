/* payload.h: alerts as Alertmanager and webhooks take them. The caller frees the text. */
#pragma once

#include "aggregator/alerts/alert.h"

/* The labels by which Alertmanager knows the alert. */
char *payload_labels(const struct alert *alert);
/* The members of its entry, but for `endsAt`. `page_url` may be NULL. */
char *payload_alertmanager(const struct alert *alert, const char *page_url);
char *payload_webhook(const struct alert *alert, const char *page_url);
