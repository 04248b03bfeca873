/*
 * store.h: all that an aggregator keeps: summaries, hosts, keys and alert state. SQLite or ClickHouse.
 *
 * A handle belongs to one thread. Any number of them, in any processes, may be open on one store.
 */
#pragma once

#include "aggregator/store/level.h"
#include "aggregator/store/status.h"
#include "aggregator/store/timeline.h"
#include "common/base/budget.h"
#include "common/report/report.h"

#define AGG_DEFAULT_CONFIG "/etc/kvmstat/agg.conf"
#define AGG_DEFAULT_DATA_DIR "/var/lib/kvmstat"

struct store_config {
	const char *data_dir;
	/* NULL where not given. */
	const char *clickhouse_url, *clickhouse_user, *clickhouse_password_file, *clickhouse_cluster;
	/* Shared by the handles of `serve`, for store_status. If it is NULL, a handle has one of its own. */
	struct store_monitor *monitor;
};

/* --data-dir and --clickhouse. Its values are a struct store_config. */
extern const struct option_group store_options;

enum store_mode {
	STORE_READ,   /* fails if there is no store */
	STORE_WRITE,  /* the same */
	STORE_CREATE, /* makes the folder and the store if they are missing */
};

struct store;

int store_open(struct store **out, const struct store_config *config, enum store_mode mode,
	       struct error *err);
void store_close(struct store *store);
/* Random, fixed when the store is made, and kept by a backup: how an agent tells two stores apart. */
const char *store_id(const struct store *store);

/* What an agent says about itself, and what the receiver saw of it. */
struct agent_status {
	const char *version, *key_id;
	int64_t skew_ns; /* how far its clock is ahead of ours */
	double cpu_percent;
	uint64_t resident_bytes, spooled_bytes;
	uint64_t dropped_quanta; /* that its spool had to give up, ever */
	uint64_t cloned_ns;	 /* when two live agents last used this name; or 0 */
	bool stopped;		 /* it shut down cleanly with this summary */
	bool ephemeral;		 /* a clean stop retires its host. Stores keep only the effect. */
};

enum arrival_kind {
	ARRIVAL_LIVE,	 /* the agent's newest: it sets the host's current group, labels and status */
	ARRIVAL_BACKLOG, /* from an agent's spool */
	ARRIVAL_HISTORY, /* replayed or imported; its retention counts from now */
};

/* What an export says about a summary, beyond what an agent would. */
struct provenance {
	enum origin origin;
	/* LEVEL_RAW, or the level of a rollup: of DETAIL_VMS, or of DETAIL_GROUPS. */
	struct level level;
	/* Of a rollup: the quanta that the host reported. With DETAIL_GROUPS, a host brings only these. */
	const struct span *covers;
	size_t cover_count;
	/* The summary is as summary_of_slow_samples makes it. It says nothing of its host or of coverage. */
	bool only_slow_samples;
};

struct arrival {
	const struct summary *summary; /* valid, by summary_check */
	enum arrival_kind kind;
	const struct agent_status *status;   /* NULL for an import */
	bool is_new;			     /* set by store_put: false if it was stored before */
	const struct provenance *provenance; /* only for an import, and optional */
	/* Set by store_put: it is a rollup that was left out, although the store holds only a part of it. */
	bool overlaps;
	/* Optional: trusted_time_latest_ns, so that a clock that is behind does not make it old at once. */
	uint64_t latest_now_ns;
};

/* Returns 0 once all of the batch is on disk. After a failure, all of it may be put again. */
int store_put(struct store *store, struct arrival *batch, size_t count, uint64_t now_ns, struct error *err);

/* How long to gather a batch for a store whose puts are dear; 0 if they are not. */
uint64_t store_put_interval_ns(const struct store *store);

/* Reads between these two see one state of the store, and share what they look up. Optional; it nests. */
int store_begin_read(struct store *store, struct error *err);
void store_end_read(struct store *store);

/* Fills and finishes a new report, coverage included. */
int store_fill_report(struct store *store, struct report *report, uint64_t now_ns, struct error *err);
/* Makes the report of `query` and fills it. `max_rows` of 0 is the report's own limit. */
int store_report(struct store *store, const struct query *query, uint64_t now_ns, size_t max_rows,
		 struct report **out, struct error *err);

/*
 * Visits, in no order, summaries that together hold each selected cell of the window once. They are as
 * coarse as `needs` allows, and may hold more than `selection` asks for; its own window is not read.
 * Where fine levels have expired, a rollup is visited by the window that holds the start of its period.
 */
int store_scan(struct store *store, const struct selection *selection, const struct report_needs *needs,
	       uint64_t since_ns, uint64_t until_ns, summary_visitor *visit, void *context,
	       struct error *err);
/* The same, but such a rollup is visited by every window that overlaps it. */
int store_scan_widened(struct store *store, const struct selection *selection,
		       const struct report_needs *needs, struct range window, summary_visitor *visit,
		       void *context, struct error *err);
/*
 * Visits the slow samples of the selected hosts' summaries that start in the window, as
 * summary_of_slow_samples makes them. Each summary has a sample that took longer than `longer_than_ns`; it
 * may have others too, and of VMs or reasons that are not selected.
 */
int store_scan_slow_samples(struct store *store, const struct selection *selection, uint64_t since_ns,
			    uint64_t until_ns, uint64_t longer_than_ns, summary_visitor *visit, void *context,
			    struct error *err);
/* From the first start to the last end of all data; both 0 if there is none. */
int store_span(struct store *store, uint64_t *since_ns, uint64_t *until_ns, struct error *err);
/* Makes reports and scans fail with -ETIMEDOUT after this CLOCK_MONOTONIC time; 0 lifts it. */
void store_set_deadline(struct store *store, uint64_t deadline_ns);
/*
 * Gives back what the handle has claimed, and from now on claims from `budget` what its reports and the
 * visitors of its scans keep. They then fail as budget_claim_add does. NULL lifts the limit.
 */
void store_set_budget(struct store *store, struct budget *budget);
/* Gives back what it has claimed, once what was gathered has been freed. */
void store_release_claim(struct store *store);

typedef int export_visitor(void *context, const struct summary *summary, const struct provenance *provenance,
			   struct error *err);

/*
 * Visits each period of the selected hosts at the finest level that is left, oldest first; then their slow
 * samples.
 */
int store_export(struct store *store, const struct selection *selection, uint64_t since_ns, uint64_t until_ns,
		 export_visitor *visit, void *context, struct error *err);

/* Rolls up the periods that have closed, until none is left. Reports are exact without it, only slower. */
int store_compact(struct store *store, uint64_t now_ns, struct error *err);
/* Makes a folder fit for a store, and its parents, unless it exists. */
int store_make_folder(const char *path, struct error *err);
/*
 * Keeps any other process from running `serve` on the folder, or replacing its store, until the descriptor
 * that it returns is closed. Fails with -EBUSY at once if one does.
 */
int store_lock_folder(const char *path, struct error *err);
/* Copies the store as of one instant into a folder that exists. */
int store_backup(struct store *store, const char *folder, struct error *err);

/* What the last report, scan or export left out because it is damaged, for a message; or NULL. */
const char *store_damage_text(const struct store *store, struct arena *arena);
/* The same as a sentence, of only what the selected hosts may have lost; or NULL. */
const char *store_damage_note(const struct store *store, const struct selection *selection,
			      struct arena *arena);

/* It starts zeroed but for `tell`, which gets a line for each fault. */
struct verification {
	void (*tell)(void *context, const char *fault);
	void *context;
	uint64_t pieces, faults;
	uint64_t accepted; /* the gaps that store_accept_damage has left */
};

/* Reads all of the store. Damage is no failure of this call. */
int store_verify(struct store *store, struct verification *verification, struct error *err);
/* Sets aside all that is damaged. From then on it is a gap in reports, and no longer a fault. */
int store_accept_damage(struct store *store, struct error *err);
/* Copies what can be read into a folder that exists. The copy has yet to pass store_accept_damage. */
int store_salvage(struct store *store, const char *folder, struct error *err);

struct host {
	const char *name, *group;
	struct labels labels;
	struct agent_status status;
	bool live;    /* a running agent has reported, not only replays and imports */
	bool retired; /* it was forgotten, or its ephemeral agent stopped: nothing is expected of it */
	uint64_t last_seen_ns;	/* when its last summary arrived */
	uint64_t data_until_ns; /* the end of its newest summary */
	uint64_t quantum_ns;
	uint64_t lost_events, missing_quanta;
	uint64_t lossy_ns; /* the whole second in which a summary last showed it to be lossy; or 0 */
};

/* Those that are not retired, sorted by name, in `arena`. */
int store_hosts(struct store *store, struct arena *arena, struct host **hosts, size_t *count,
		struct error *err);
/* The same, with those that are retired. */
int store_all_hosts(struct store *store, struct arena *arena, struct host **hosts, size_t *count,
		    struct error *err);
/* The hosts are no longer expected to report; their history stays. Names that are not known are skipped. */
int store_forget_hosts(struct store *store, const struct strings *names, struct error *err);

/* Small named documents that all aggregators of a store share: agents' public keys, alerts, baselines. */
struct record {
	const char *name;
	const void *data; /* when putting, NULL deletes it. When read, a NUL follows it. */
	size_t size_bytes;
};

int store_put_records(struct store *store, const char *kind, const struct record *records, size_t count,
		      struct error *err);
/* Those of `kind` whose names start with `prefix`, sorted by name, in `arena`. */
int store_get_records(struct store *store, const char *kind, const char *prefix, struct arena *arena,
		      struct record **records, size_t *count, struct error *err);
