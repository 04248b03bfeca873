/* receiver.h: one Alertmanager, webhook or heartbeat URL: what it is sent, and what it is still owed. */
#pragma once

#include "aggregator/alerts/alert.h"
#include "aggregator/serve/notification_counts.h"
#include "aggregator/store/lease.h"

/* How the reader of an alert gets to this aggregator. Either may be NULL. */
struct alert_links {
	const char *page_url, *store_options;
};

struct alert_receiver {
	enum receiver_kind kind;
	struct alert_links links;
	const char *name, *record_name;
	struct outbox *outbox;
	struct lease lease;
	bool is_ours;	      /* this aggregator tells it, and has posted what it was owed */
	uint64_t latest_ns;   /* of the newest news that it was posted */
	uint64_t record_hash; /* as that was last written */
};

/* Fills in the rest of one that has its `kind` and `links`. The caller frees its outbox. */
int alert_receiver_open(struct alert_receiver *receiver, struct destination to, struct arena *arena,
			struct error *err);
/*
 * An alert is news if it has just fired, grown or ended; only Alertmanager gets one that is not. There, one
 * that fires lapses at `lapses_ns` unless it is posted again; 0 is in a quarter of an hour.
 */
void alert_receiver_post(struct alert_receiver *receiver, const struct alert *alert, bool is_news,
			 uint64_t lapses_ns);

/* Posts what its record in the store says it is owed. `firing` are those that fire, as far as we know. */
int alert_receiver_resume(struct alert_receiver *receiver, struct store *store, const struct alerts *firing,
			  struct error *err);
/* Brings that record up to date. */
int alert_receiver_save(struct alert_receiver *receiver, struct store *store, const struct alerts *firing,
			struct error *err);
