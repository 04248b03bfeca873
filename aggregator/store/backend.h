/*
 * backend.h: what a database must do to be a store. Planning, coverage, the retention policy and export
 * are written once, above it; host_record.h, slow_samples.h and rollup.h hold the logic that backends share.
 * Only code under aggregator/store includes this.
 */
#pragma once

#include "aggregator/store/damage.h"
#include "aggregator/store/slow_samples.h"

/* A backend embeds this in its own handle. */
struct store {
	const struct backend *backend;
	char id[33];
	uint64_t deadline_ns;	   /* see store_set_deadline */
	struct budget_claim claim; /* see store_set_budget */
	/* Half of the space that was free when the store was made; 0 if the disk is not ours to watch. */
	uint64_t default_cap_bytes;
	uint64_t put_interval_ns; /* see store_put_interval_ns */
	struct store_monitor *monitor;
	bool owns_monitor;
	unsigned read_depth;	   /* of store_begin_read */
	struct damage_list damage; /* that the last read has met */
};

struct scan {
	struct level level;
	uint64_t since_ns, until_ns; /* multiples of the level's period */
	/* A backend may leave out what is not selected, and merge what `needs` does not tell apart. */
	const struct selection *selection;
	const struct report_needs *needs;
	/*
	 * For an export: every kind of event, nothing left out of a summary, raw ones with their identity,
	 * and only the selection's groups, hosts and labels count, though a raw summary that has no selected
	 * VM may be left out. The window is one period (a minute for quanta), and the summaries of one host
	 * come together; at DETAIL_GROUPS it may be several periods.
	 */
	bool whole;
	summary_visitor *visit; /* it must not call the store, which may be reading on meanwhile */
	void *context;
	bool skips_vm_labels; /* neither the visitor nor the selection reads them */
};

/* The `needs` of a scan that is `whole`. */
extern const struct report_needs scan_needs_all;

/* The data of one level over one period_batch_ns, or more: what expires together. */
struct batch {
	uint64_t since_ns, until_ns;
	uint64_t fresh_ns; /* the latest arrival_fresh_ns in it */
};

enum urgency {
	COMPACT_SETTLED, /* periods that have closed and have had no arrival for a while */
	COMPACT_CLOSED,	 /* all that have closed */
};

struct lapse;

struct backend {
	/* The data folder exists by now if `mode` is STORE_CREATE. */
	int (*open)(struct store **out, const struct store_config *config, enum store_mode mode,
		    struct error *err);
	void (*close)(struct store *store);

	/*
	 * As in store.h. host_record_enter says which arrivals are new. Each of those reaches every level, at
	 * once or through `compact`, and its slow_row is stored no later than its identity. An arrival of
	 * only_slow_samples is just a slow_row, and is new if the store had none with its key.
	 */
	int (*put)(struct store *store, struct arrival *batch, size_t count, uint64_t now_ns,
		   struct error *err);
	int (*hosts)(struct store *store, bool with_retired, struct arena *arena, struct host **hosts,
		     size_t *count, struct error *err);
	int (*forget_hosts)(struct store *store, const struct strings *names, struct error *err);
	int (*put_records)(struct store *store, const char *kind, const struct record *records, size_t count,
			   struct error *err);
	int (*get_records)(struct store *store, const char *kind, const char *prefix, struct arena *arena,
			   struct record **records, size_t *count, struct error *err);
	int (*span)(struct store *store, uint64_t *since_ns, uint64_t *until_ns, struct error *err);
	int (*backup)(struct store *store, const char *folder, struct error *err);
	/* Optional: all three or none. `verify` runs within a read, and may note damage as any read does. */
	int (*verify)(struct store *store, struct verification *verification, struct error *err);
	int (*accept_damage)(struct store *store, struct error *err);
	int (*salvage)(struct store *store, const char *folder, struct error *err);

	/* Optional: the reads between the two see one state of the store. */
	int (*begin_read)(struct store *store, struct error *err);
	void (*end_read)(struct store *store);
	/*
	 * Visits once all that started in the window, at the level's detail or finer, and never merged
	 * beyond its period unless `needs` allows. That includes what is not rolled up to the level yet.
	 */
	int (*scan)(struct store *store, const struct scan *scan, struct error *err);
	int (*scan_slow)(struct store *store, const struct slow_scan *scan, struct error *err);
	/*
	 * The normalized timeline of every host, forgotten or not, by name, in `arena`. Of the spans that lie
	 * outside the window, only the nearest on each side is needed.
	 */
	int (*timelines)(struct store *store, uint64_t since_ns, uint64_t until_ns, struct arena *arena,
			 struct timeline **timelines, size_t *count, struct error *err);
	/* Those of `detail` that overlap the window, in any order, in `arena`. */
	int (*holes)(struct store *store, enum detail detail, uint64_t since_ns, uint64_t until_ns,
		     struct arena *arena, struct hole **holes, size_t *count, struct error *err);

	/* Does one short step of rolling up. Returns 1 if it did anything, and 0 if nothing is due. */
	int (*compact)(struct store *store, enum urgency urgency, uint64_t now_ns, struct error *err);
	/* The level's least fresh batch among those that are wholly rolled up. Returns 1, or 0 for none. */
	int (*oldest)(struct store *store, struct level level, struct batch *batch, struct error *err);
	/* Records the hole, and drops the batch or, to keep the step short, a part of it. */
	int (*drop)(struct store *store, struct level level, const struct batch *batch, struct error *err);
	/* Does one short step of dropping the slow_rows that are no fresher. Returns 1 if it dropped any. */
	int (*drop_slow)(struct store *store, uint64_t fresh_ns, struct error *err);
	/* Optional. Frees what lapse.h says may go. Returns 1 if it stopped early to keep the step short. */
	int (*forget)(struct store *store, struct lapse *lapse, struct error *err);
	/* Optional. One short step of giving back the space of what was dropped. Returns as `compact`. */
	int (*tidy)(struct store *store, uint64_t cap_bytes, struct error *err);

	/* The last two are for the disk cap, and optional: both or none. */
	/* As `oldest`, among the batches that end by `time_ns` or are no fresher than that. */
	int (*oldest_before)(struct store *store, struct level level, uint64_t time_ns, struct batch *batch,
			     struct error *err);
	/* The bytes that hold data, without those that `tidy` has yet to give back. */
	int (*used_bytes)(struct store *store, uint64_t *used_bytes, struct error *err);
};

extern const struct backend sqlite_backend, clickhouse_backend;

/* -ETIMEDOUT once the deadline has passed. */
int store_check_deadline(const struct store *store, struct error *err);
/* Adds to the handle's claim on its budget, and says what to do if that fails. */
int store_claim(struct store *store, int64_t bytes, struct error *err);
void verification_fault(struct verification *verification, const char *format, ...) PRINTF(2);
/* Whether a period has closed, and it is `quiet_ns` since that and since its last arrival. */
bool compaction_is_due(uint64_t start_ns, uint64_t length_ns, uint64_t touched_ns, uint64_t quiet_ns,
		       uint64_t now_ns);
/* Between two steps of a long job: lets a writer that waits have its turn. */
void store_yield(void);

/* Moves a VECTOR's items into the arena and yields them. Its count stays. */
#define VECTOR_TO_ARENA(vector, arena) \
	move_to_arena((vector)->items, (vector)->count * sizeof(*(vector)->items), arena)
void *move_to_arena(void *memory, size_t size_bytes, struct arena *arena);
