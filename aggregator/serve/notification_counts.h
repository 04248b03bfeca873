/* notification_counts.h: how the delivery of alerts is doing in this process, for /metrics. */
#pragma once

#include "aggregator/http_client/outbox.h"

enum receiver_kind { RECEIVER_ALERTMANAGER, RECEIVER_WEBHOOK, RECEIVER_HEARTBEAT, RECEIVER_KIND_COUNT };

/* Summed over the receivers of one kind. */
extern struct outbox_counts notification_counts[RECEIVER_KIND_COUNT];
