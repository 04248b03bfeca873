/* notification_counts.h: how the delivery of alerts is doing in this process, for /metrics. */
#pragma once

#include <stdatomic.h>

enum receiver_kind { RECEIVER_ALERTMANAGER, RECEIVER_WEBHOOK, RECEIVER_HEARTBEAT, RECEIVER_KIND_COUNT };

/* Summed over the receivers of one kind. */
struct notification_counts {
	atomic_uint_fast64_t queued;  /* messages that wait to be delivered now */
	atomic_uint_fast64_t failed;  /* requests that failed, ever */
	atomic_uint_fast64_t dropped; /* messages that were given up, ever */
};

extern struct notification_counts notification_counts[RECEIVER_KIND_COUNT];
