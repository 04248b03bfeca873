/* payload.h: alerts as Alertmanager and webhooks take them. `page_url` may be NULL. */
#pragma once

#include "aggregator/alerts/alert.h"

/*
 * An entry for each place from `first` on, up to `count` of them, with commas between and no brackets around
 * them. Each can be silenced and routed by itself; their label `incident` is the alert's id. Those that
 * fire lapse at `lapses_ns`, unless they are sent again. The caller frees the text.
 */
char *payload_alertmanager(const struct alert *alert, size_t first, size_t count, uint64_t lapses_ns,
			   const char *page_url);
/* The caller frees the text. */
char *payload_webhook(const struct alert *alert, const char *page_url);
