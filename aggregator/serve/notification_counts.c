/* notification_counts.c: the counts, which the outboxes change and /metrics reads. */
#include "aggregator/serve/notification_counts.h"

struct outbox_counts notification_counts[RECEIVER_KIND_COUNT];
