/* notification_counts.c: the counts, which the outboxes change and /metrics reads. */
#include "aggregator/alerts/notification_counts.h"

struct notification_counts notification_counts[RECEIVER_KIND_COUNT];
