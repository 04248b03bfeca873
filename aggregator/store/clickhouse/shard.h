/*
 * shard.h: one ClickHouse server, and the statements that are sent to it.
 *
 * Each shard is a whole store for the hosts that hash to it, so all work is done shard by shard, in
 * parallel. A shard's first failure sticks: later statements are not sent, and their answers are empty.
 */
#pragma once

#include <pthread.h>

#include "aggregator/store/backend.h"
#include "aggregator/store/clickhouse/binary.h"
#include "common/base/keymap.h"

struct shard {
	struct cluster *cluster;
	const char *url; /* without a path */
	size_t number;	 /* from 1 */
	bool checked;	 /* it is known to be this shard of this store */
	long release;	 /* the first number of its version, or 0 while that is unknown */
	struct net_client *client;

	struct buffer request; /* the statement that is being written, or the rows of an insert */
	struct arena arena;    /* answers and scratch, until the next cluster_run */
	uint64_t timeout_ns;   /* of each statement */
	int failure;
	int server_code; /* ClickHouse's own number for the failure, or 0 */
	struct error err;

	/* The profiles that it is known to hold, by their hash. */
	struct keymap profile_hashes;
	VECTOR(const struct profile *) profiles;
	struct snapshot *snapshot; /* snapshot.c */
	struct overview *overview; /* expire.c */
	uint64_t idle_until_ns;	   /* compact.c */
};

struct cluster {
	struct store store;
	struct arena arena;
	const char *database, *user, *name;
	char *password;
	struct shard *shards;
	size_t shard_count;

	/* Guards the profiles, and whatever else the tasks of one cluster_run share. */
	pthread_mutex_t lock;
	struct keymap profile_hashes;
	VECTOR(const struct profile *) profiles;
};

static inline struct cluster *cluster_of(struct store *store)
{
	return CONTAINER_OF(store, struct cluster, store);
}

/* Whether its release has the settings that 18.16 lacks. */
static inline bool shard_is_modern(const struct shard *shard)
{
	return shard->release >= 21;
}

/* What the receiver can wait for; and reports and rollups. */
#define BRIEF_NS (20 * NS_PER_S)
#define PATIENT_NS (5 * NS_PER_MINUTE)

typedef void shard_task(struct shard *shard, void *context);

/* Runs the task on all shards at once. Returns the failure of the first that failed. */
int cluster_run(struct cluster *cluster, shard_task *task, void *context, uint64_t timeout_ns,
		struct error *err);
int shard_run(struct shard *shard, shard_task *task, void *context, uint64_t timeout_ns, struct error *err);
struct shard *cluster_shard_of(struct cluster *cluster, const char *host);
/* Ends its connection, and frees what this file gave it. */
void shard_release(struct shard *shard);

/* These add to the statement. Text from outside goes only through sql_text and sql_texts. */
void sql(struct shard *shard, const char *format, ...) PRINTF(2);
void sql_text(struct shard *shard, const char *text);
/* "('a', 'b')", of at least one. */
void sql_texts(struct shard *shard, const struct strings *texts);

/* These send it. */
void shard_execute(struct shard *shard);
struct reader shard_select(struct shard *shard);
/* The same outside the store's database, which may not exist yet. */
void shard_execute_outside(struct shard *shard);
struct reader shard_select_outside(struct shard *shard);
/* Sends the rows in `request`, if there are any, to "table (columns)". */
void shard_insert(struct shard *shard, const char *target);

/* Whether another row follows. */
bool shard_next(struct shard *shard, struct reader *rows);
#define shard_fail(shard, code, ...) \
	((void)((shard)->failure || ((shard)->failure = error_set(&(shard)->err, code, __VA_ARGS__))))
void shard_damaged(struct shard *shard, const char *what);
