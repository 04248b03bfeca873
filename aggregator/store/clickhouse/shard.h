/*
 * shard.h: one ClickHouse server, and the statements that are sent to it.
 *
 * Each shard is a whole store for the hosts that hash to it, so all work is done shard by shard. After a
 * statement has failed, the rest of the task's statements are not sent, and their answers are empty. So a
 * task need not check each one.
 */
#pragma once

#include <pthread.h>

#include "aggregator/store/backend.h"
#include "aggregator/store/clickhouse/binary.h"
#include "common/base/keymap.h"

struct shard {
	struct cluster *cluster;
	const char *url;       /* without a path */
	size_t number;	       /* from 1 */
	bool checked;	       /* it is known to be this shard of this store */
	unsigned format;       /* of its tables, once it has been checked */
	unsigned long release; /* its version as 100 x major + minor, or 0 while that is unknown */
	struct net_client *client;

	struct buffer request; /* after a header: the statement that is being written, or rows to insert */
	struct arena arena;    /* answers and scratch, until the next task */
	uint64_t timeout_ns;   /* of each statement */
	int failure;
	int server_code; /* ClickHouse's own number for the failure, or 0 */
	struct error err;

	/* By hash: the profiles that its tasks have used, and those that this task has had to search for. */
	struct keymap profile_hashes, missing_profiles;
	VECTOR(const struct profile *) profiles;
	struct snapshot *snapshot; /* snapshot.c */
	uint64_t said_ns;	   /* select.c: when the log last told of bad rows */
	struct overview *overview; /* expire.c */
	uint64_t idle_until_ns;	   /* compact.c */
	struct keymap bad_units;   /* compact.c: the units whose sources could not be read */
	uint64_t retry_bad_units_ns;
	struct range slow_kept; /* slow_table.c: the age limits for which nothing is left to drop */
};

struct cluster {
	struct store store;
	struct arena arena;
	const char *database, *user, *name;
	char *password;
	struct shard *shards;
	size_t shard_count;
	unsigned format; /* by the stamp of the server that was asked first */

	/* Guards the profiles, and whatever else the tasks of one cluster_run share. */
	pthread_mutex_t lock;
	struct keymap profile_hashes;
	VECTOR(const struct profile *) profiles;
	struct arena profile_arena;
	uint64_t profiles_since_ns; /* when the cache of profiles was last emptied */
};

static inline struct cluster *cluster_of(struct store *store)
{
	return CONTAINER_OF(store, struct cluster, store);
}

/* Whether its release has the settings that 18.16 lacks. */
static inline bool shard_is_modern(const struct shard *shard)
{
	return shard->release >= 2100;
}

/* Takes the answer of version(). */
void shard_set_release(struct shard *shard, const char *version);
/* Clears its arena, its request and its failure, for a new task. */
void shard_begin(struct shard *shard, uint64_t timeout_ns);
/* Ends its connection, and frees all but its snapshot and overview. */
void shard_release(struct shard *shard);

/* These add to the statement. Text from outside goes only through sql_text and sql_texts. */
void sql_add(struct shard *shard, const char *format, ...) PRINTF(2);
void sql_text(struct shard *shard, const char *text);
/* "('a', 'b')", of at least one. */
void sql_texts(struct shard *shard, const struct strings *texts);
/* " AND host IN (...)", or nothing if there are no hosts. */
void sql_and_host_in(struct shard *shard, const struct strings *hosts);

/* These send the statement. */
void shard_execute(struct shard *shard);
/* For an INSERT ... SELECT whose result may not fit in memory. It is stored in order, but not atomically. */
void shard_execute_in_blocks(struct shard *shard);
struct reader shard_select(struct shard *shard);
/*
 * As shard_select, for an answer of any size. `read_row` is called for each row, reads just that one, and may
 * send statements. The row's text is valid only during the call.
 */
typedef void row_callback(void *context, struct reader *row);
void shard_select_each(struct shard *shard, row_callback *read_row, void *context);
/* Execute and select outside the store's database, which may not exist yet. */
void shard_execute_outside(struct shard *shard);
struct reader shard_select_outside(struct shard *shard);
/* Sends the rows in `request`, if there are any, to "table (columns)". */
void shard_insert(struct shard *shard, const char *target);
void shard_drop_partition(struct shard *shard, const char *table, const char *partition);

/* Whether the server has refused a statement because it cannot read some of the rows. */
bool shard_met_bad_rows(const struct shard *shard);
/* Lets the task go on after a failure. */
void shard_clear_failure(struct shard *shard);

/* Whether another row follows. */
bool shard_next(struct shard *shard, struct reader *rows);
#define shard_fail(shard, code, ...) \
	((void)((shard)->failure || ((shard)->failure = error_set(&(shard)->err, code, __VA_ARGS__))))
/* Fails because `what`, such as "a row", is not as kvmstat writes it. */
void shard_damaged(struct shard *shard, const char *what);
