/* shard.c: sends statements over HTTP, and runs a task on every shard. */
#include "aggregator/store/clickhouse/shard.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <xxhash.h>

#include "aggregator/http_client/curl.h"
#include "aggregator/http_client/loopback.h"
#include "aggregator/store/clickhouse/schema.h"

#define MAX_ANSWER_BYTES ((size_t)2 * 1024 * 1024 * 1024)
#define QUOTED_BYTES 300

/*
 * An error must come as a status, never in the middle of rows. An insert must be one block, since a block
 * enters a partition whole or not at all; and rows that equal earlier ones may be a change back.
 * FINAL holds a read buffer for each column of each part.
 */
#define SETTINGS                                                                                    \
	"wait_end_of_query=1&buffer_size=67108864&max_query_size=33554432&max_ast_elements=4000000" \
	"&max_expanded_ast_elements=4000000&max_bytes_before_external_group_by=1000000000"          \
	"&max_insert_block_size=100000000&min_insert_block_size_rows=100000000"                     \
	"&min_insert_block_size_bytes=100000000000&insert_deduplicate=0&max_read_buffer_size=65536"
/* A user's profile may have a limit cut an answer short in silence. */
#define NEVER_SHORT                                                                        \
	"&timeout_overflow_mode=throw&read_overflow_mode=throw&result_overflow_mode=throw" \
	"&group_by_overflow_mode=throw&sort_overflow_mode=throw&set_overflow_mode=throw"   \
	"&distinct_overflow_mode=throw&join_overflow_mode=throw&join_use_nulls=0"
#define MODERN_SETTINGS                                                          \
	"&async_insert=0&max_insert_threads=1&max_partitions_per_insert_block=0" \
	"&do_not_merge_across_partitions_select_final=1"

void sql(struct shard *shard, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	text = xvasprintf(format, arguments);
	va_end(arguments);
	put_bytes(&shard->request, text, strlen(text));
	free(text);
}

void sql_text(struct shard *shard, const char *text)
{
	put_u8(&shard->request, '\'');
	for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
		if (*byte < ' ' || *byte > '~' || *byte == '\'' || *byte == '\\')
			sql(shard, "\\x%02x", *byte);
		else
			put_u8(&shard->request, *byte);
	}
	put_u8(&shard->request, '\'');
}

void sql_texts(struct shard *shard, const struct strings *texts)
{
	for (size_t i = 0; i < texts->count; i++) {
		put_u8(&shard->request, i ? ',' : '(');
		sql_text(shard, texts->items[i]);
	}
	put_u8(&shard->request, ')');
}

static const char *remedy_for(int server_code)
{
	enum {
		READONLY = 164,
		UNKNOWN_USER = 192,
		WRONG_PASSWORD,
		NO_PASSWORD,
		DENIED = 497,
		NO_LOGIN = 516
	};

	switch (server_code) {
	case UNKNOWN_USER:
	case WRONG_PASSWORD:
	case NO_PASSWORD:
	case NO_LOGIN:
		return "; check --clickhouse-user and --clickhouse-password-file";
	case READONLY:
	case DENIED:
		return "; the user needs all rights on the database, or to only read it, readonly = 2";
	default:
		return "";
	}
}

static void explain(struct shard *shard, const struct net_response *response)
{
	const struct cluster *cluster = shard->cluster;

	if (!strncmp(response->body, "Code: ", 6)) {
		shard->server_code = (int)strtol(response->body + 6, NULL, 10);
		shard->failure = error_set(&shard->err, -EIO, "%s: %.*s%s", shard->url,
					   (int)MIN(strcspn(response->body, "\n"), QUOTED_BYTES),
					   response->body, remedy_for(shard->server_code));
	} else if (shard->failure == -ECONNREFUSED) {
		struct error cause = shard->err;

		error_format(&shard->err, "%s; start the server, or check --clickhouse", cause.message);
	}
	if (cluster->shard_count > 1)
		error_prepend(&shard->err, "ClickHouse shard %zu of %zu: ", shard->number,
			      cluster->shard_count);
	else
		error_prepend(&shard->err, "ClickHouse: ");
}

static uint64_t time_left_ns(const struct shard *shard)
{
	uint64_t deadline_ns = shard->cluster->store.deadline_ns, now_ns = clock_ns(CLOCK_MONOTONIC);

	return deadline_ns ? MIN(shard->timeout_ns, MAX(deadline_ns, now_ns) - now_ns + NS_PER_MS * 10)
			   : shard->timeout_ns;
}

/* The server is told the time limit too: it would go on after we have hung up. */
static struct net_response send_request(struct shard *shard, const char *parameters)
{
	const struct cluster *cluster = shard->cluster;
	struct net_response response = { .body = "" };
	struct net_request request = { .body = shard->request.items,
				       .body_bytes = shard->request.count,
				       .user = cluster->user,
				       .password = cluster->password,
				       .timeout_ns = time_left_ns(shard),
				       .max_bytes = MAX_ANSWER_BYTES };

	shard->request.count = 0;
	if (!shard->failure && !shard->client)
		shard->failure = net_client_new(&shard->client, &shard->err);
	if (shard->failure)
		return response;
	request.url = arena_printf(&shard->arena, "%s/?%s%s&max_execution_time=%" PRIu64 "%s", shard->url,
				   SETTINGS NEVER_SHORT, shard_is_modern(shard) ? MODERN_SETTINGS : "",
				   request.timeout_ns / NS_PER_S + 1, parameters);
	request.direct = host_is_loopback(net_url_host(shard->url, &shard->arena) ?: "");
	shard->failure = net_send(shard->client, &request, &response, &shard->err);
	if (!shard->failure)
		return response;
	explain(shard, &response);
	shard->failure = store_check_deadline(&cluster->store, &shard->err) ?: shard->failure;
	return (struct net_response){ .body = "" };
}

static const char *in_database(struct shard *shard)
{
	return arena_printf(&shard->arena, "&database=%s", shard->cluster->database);
}

static struct reader select_rows(struct shard *shard, const char *parameters)
{
	struct net_response response;
	char *copy;

	sql(shard, " FORMAT RowBinary");
	response = send_request(shard, parameters);
	copy = arena_copy(&shard->arena, response.body, response.body_bytes);
	return (struct reader){ copy, copy + response.body_bytes };
}

void shard_execute(struct shard *shard)
{
	send_request(shard, in_database(shard));
}

void shard_execute_outside(struct shard *shard)
{
	send_request(shard, "");
}

struct reader shard_select(struct shard *shard)
{
	return select_rows(shard, in_database(shard));
}

struct reader shard_select_outside(struct shard *shard)
{
	return select_rows(shard, "");
}

void shard_insert(struct shard *shard, const char *target)
{
	struct arena *arena = &shard->arena;
	const char *statement = arena_printf(arena, "INSERT INTO %s FORMAT RowBinary", target);

	if (shard->request.count)
		send_request(shard, arena_printf(arena, "%s&query=%s", in_database(shard),
						 net_escape(statement, arena)));
}

void shard_damaged(struct shard *shard, const char *what)
{
	shard_fail(shard, -EBADMSG,
		   "ClickHouse at %s gave %s that kvmstat did not write; check that this is a ClickHouse "
		   "server, and that nothing else changes the database %s",
		   shard->url, what, shard->cluster->database);
}

bool shard_next(struct shard *shard, struct reader *rows)
{
	if (rows->cut_short)
		shard_damaged(shard, "an answer");
	return !shard->failure && rows->at < rows->end;
}

struct run {
	struct shard *shard;
	shard_task *task;
	void *context;
	uint64_t timeout_ns;
	pthread_t thread;
	bool threaded;
};

static void *run_task(void *argument)
{
	struct run *run = argument;
	struct shard *shard = run->shard;

	arena_reset(&shard->arena);
	shard->failure = shard->server_code = 0;
	shard->request.count = 0;
	shard->timeout_ns = run->timeout_ns;
	if (!shard->checked)
		schema_check(shard);
	if (!shard->failure)
		run->task(shard, run->context);
	return NULL;
}

int shard_run(struct shard *shard, shard_task *task, void *context, uint64_t timeout_ns, struct error *err)
{
	run_task(&(struct run){ shard, task, context, timeout_ns });
	if (shard->failure)
		*err = shard->err;
	return shard->failure;
}

int cluster_run(struct cluster *cluster, shard_task *task, void *context, uint64_t timeout_ns,
		struct error *err)
{
	struct run *runs = xcalloc(cluster->shard_count, sizeof(*runs));
	int ret = 0;

	for (size_t i = 0; i < cluster->shard_count; i++) {
		runs[i] = (struct run){ &cluster->shards[i], task, context, timeout_ns };
		runs[i].threaded = i && !pthread_create(&runs[i].thread, NULL, run_task, &runs[i]);
	}
	for (struct run *run = runs; run < runs + cluster->shard_count; run++) {
		if (run->threaded)
			pthread_join(run->thread, NULL);
		else
			run_task(run);
		if (!ret && run->shard->failure) {
			ret = run->shard->failure;
			*err = run->shard->err;
		}
	}
	free(runs);
	return ret;
}

struct shard *cluster_shard_of(struct cluster *cluster, const char *host)
{
	return &cluster->shards[XXH3_64bits(host, strlen(host)) % cluster->shard_count];
}

void shard_release(struct shard *shard)
{
	net_client_free(shard->client);
	free(shard->request.items);
	arena_release(&shard->arena);
	keymap_release(&shard->profile_hashes);
	free(shard->profiles.items);
}
