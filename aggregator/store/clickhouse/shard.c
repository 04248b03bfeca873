/* shard.c: writes statements, and sends them over HTTP. */
#include "aggregator/store/clickhouse/shard.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "aggregator/http_client/curl.h"
#include "aggregator/http_client/loopback.h"

#define MAX_ANSWER_BYTES ((size_t)2 * 1024 * 1024 * 1024)
/* No row that kvmstat writes is this long. */
#define MAX_ROW_BYTES ((size_t)256 * 1024)
#define QUOTED_BYTES 300

/*
 * The rows of an insert travel as one uncompressed frame of ClickHouse's own compression format: an unchecked
 * checksum, the method, and the two sizes. Without a frame, 18.16 takes a connection that breaks between two
 * rows for the end of the insert, and stores a part of a summary.
 */
#define CHECKSUM_BYTES 16
#define FRAME_HEADER_BYTES (CHECKSUM_BYTES + 9)
#define METHOD_NONE 2
#define FRAME_SETTINGS "&decompress=1&http_native_compression_disable_checksumming_on_decompress=1"

/*
 * - wait_end_of_query: an error comes as a status, and never in the middle of rows.
 * - insert_deduplicate: a row that equals an earlier one may undo a change, so it must not be skipped.
 * - max_read_buffer_size: FINAL holds such a buffer for each column of each part.
 */
#define SETTINGS                                                                                    \
	"wait_end_of_query=1&buffer_size=67108864&max_query_size=33554432&max_ast_elements=4000000" \
	"&max_expanded_ast_elements=4000000&max_bytes_before_external_group_by=500000000"           \
	"&max_bytes_before_external_sort=500000000&insert_deduplicate=0&max_read_buffer_size=65536"
/* An insert is one block as a rule, since a block enters a partition whole or not at all. */
#define ONE_BLOCK                                                               \
	"&max_insert_block_size=100000000&min_insert_block_size_rows=100000000" \
	"&min_insert_block_size_bytes=100000000000"
#define SMALL_BLOCKS "&min_insert_block_size_rows=262144&min_insert_block_size_bytes=134217728"
/* A limit in the user's profile must cause an error, where it might cut an answer short in silence. */
#define NEVER_SHORT                                                                        \
	"&timeout_overflow_mode=throw&read_overflow_mode=throw&result_overflow_mode=throw" \
	"&group_by_overflow_mode=throw&sort_overflow_mode=throw&set_overflow_mode=throw"   \
	"&distinct_overflow_mode=throw&join_overflow_mode=throw&join_use_nulls=0"
#define MODERN_SETTINGS                                                          \
	"&async_insert=0&max_insert_threads=1&max_partitions_per_insert_block=0" \
	"&do_not_merge_across_partitions_select_final=1"
/* From this release on, insert_deduplicate=0 is ignored without this setting. */
#define DEDUPLICATE_RELEASE 2602
#define DEDUPLICATE_SETTING "&deduplicate_insert=disable"

void shard_set_release(struct shard *shard, const char *version)
{
	char *rest;
	unsigned long major = strtoul(version, &rest, 10), minor = *rest ? strtoul(rest + 1, NULL, 10) : 0;

	shard->release = 100 * major + minor;
}

void shard_clear_failure(struct shard *shard)
{
	shard->failure = shard->server_code = 0;
}

void shard_begin(struct shard *shard, uint64_t timeout_ns)
{
	arena_reset(&shard->arena);
	shard_clear_failure(shard);
	keymap_reset(&shard->missing_profiles);
	shard->timeout_ns = timeout_ns;
	VECTOR_RESERVE(&shard->request, FRAME_HEADER_BYTES);
	shard->request.count = FRAME_HEADER_BYTES;
}

void sql_add(struct shard *shard, const char *format, ...)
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
			sql_add(shard, "\\x%02x", *byte);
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

void sql_and_host_in(struct shard *shard, const struct strings *hosts)
{
	if (!hosts->count)
		return;
	sql_add(shard, " AND host IN ");
	sql_texts(shard, hosts);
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

bool shard_met_bad_rows(const struct shard *shard)
{
	switch (shard->server_code) {
	case 33:  /* CANNOT_READ_ALL_DATA */
	case 39:  /* TOO_LARGE_SIZE_COMPRESSED */
	case 40:  /* CHECKSUM_DOESNT_MATCH */
	case 89:  /* UNKNOWN_COMPRESSION_METHOD */
	case 246: /* CORRUPTED_DATA */
	case 271: /* CANNOT_DECOMPRESS */
	case 432: /* UNKNOWN_CODEC */
		return true;
	default:
		/* A histogram whose arrays differ in length has no code of its own. */
		return shard->server_code && strstr(shard->err.message, "izes of keys and values arrays");
	}
}

static void explain_failure(struct shard *shard, const struct net_response *response)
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

/* An answer that is read while it arrives. */
struct row_stream {
	struct shard *shard;
	row_callback *read_row;
	void *context;
	struct buffer unread;
};

/* Reads rows until at most `spare_bytes` are left. A row that begins before those has arrived in full. */
static void read_arrived_rows(struct row_stream *stream, size_t spare_bytes)
{
	struct buffer *unread = &stream->unread;
	struct reader rows = { unread->items, END_OF(unread) };

	while (shard_next(stream->shard, &rows) && (size_t)(rows.end - rows.at) > spare_bytes)
		stream->read_row(stream->context, &rows);
	unread->count = rows.end - rows.at;
	if (unread->count)
		memmove(unread->items, rows.at, unread->count);
}

static int take_data(void *context, const char *data, size_t size_bytes, struct error *err)
{
	struct row_stream *stream = context;

	put_bytes(&stream->unread, data, size_bytes);
	if (stream->unread.count >= 8 * MAX_ROW_BYTES)
		read_arrived_rows(stream, MAX_ROW_BYTES);
	*err = stream->shard->err;
	return stream->shard->failure;
}

/* The server is told the time limit too, or it would go on after we have hung up. */
static const char *url_of(struct shard *shard, uint64_t timeout_ns, const char *parameters)
{
	return arena_printf(&shard->arena, "%s/?%s%s%s&max_execution_time=%" PRIu64 "%s", shard->url,
			    SETTINGS NEVER_SHORT, shard_is_modern(shard) ? MODERN_SETTINGS : "",
			    shard->release >= DEDUPLICATE_RELEASE ? DEDUPLICATE_SETTING : "",
			    timeout_ns / NS_PER_S + 1, parameters);
}

/* Sends the request from `offset` on. The answer goes to `stream` if there is one. */
static struct net_response send_request(struct shard *shard, size_t offset, const char *parameters,
					struct row_stream *stream)
{
	const struct cluster *cluster = shard->cluster;
	struct net_response response = { .body = "" };
	struct net_request request = { .body = shard->request.items + offset,
				       .body_bytes = shard->request.count - offset,
				       .user = cluster->user,
				       .password = cluster->password,
				       .timeout_ns = time_left_ns(shard),
				       .max_bytes = MAX_ANSWER_BYTES,
				       .on_data = stream ? take_data : NULL,
				       .context = stream };
	struct net_client *client;
	struct error err;
	int ret;

	shard->request.count = FRAME_HEADER_BYTES;
	if (!shard->failure && !shard->client)
		shard->failure = net_client_new(&shard->client, &shard->err);
	if (shard->failure)
		return response;
	request.url = url_of(shard, request.timeout_ns, parameters);
	request.direct = host_is_loopback(net_url_host(shard->url, &shard->arena) ?: "");
	/* A statement that is sent while a stream is read finds no client, and makes one of its own. */
	client = shard->client;
	shard->client = NULL;
	ret = net_send(client, &request, &response, &err);
	net_client_free(shard->client);
	shard->client = client;
	if (!ret)
		return response;
	if (!shard->failure) {
		shard->failure = ret;
		shard->err = err;
		explain_failure(shard, &response);
		shard->failure = store_check_deadline(&cluster->store, &shard->err) ?: shard->failure;
	}
	return (struct net_response){ .body = "" };
}

static const char *in_database(struct shard *shard, const char *settings)
{
	return arena_printf(&shard->arena, "%s&database=%s", settings, shard->cluster->database);
}

static struct reader select_rows(struct shard *shard, const char *parameters)
{
	struct net_response response;
	char *copy;

	sql_add(shard, " FORMAT RowBinary");
	response = send_request(shard, FRAME_HEADER_BYTES, parameters, NULL);
	copy = arena_copy(&shard->arena, response.body, response.body_bytes);
	return (struct reader){ copy, copy + response.body_bytes };
}

void shard_execute(struct shard *shard)
{
	send_request(shard, FRAME_HEADER_BYTES, in_database(shard, ONE_BLOCK), NULL);
}

void shard_execute_in_blocks(struct shard *shard)
{
	send_request(shard, FRAME_HEADER_BYTES, in_database(shard, SMALL_BLOCKS), NULL);
}

void shard_execute_outside(struct shard *shard)
{
	send_request(shard, FRAME_HEADER_BYTES, "", NULL);
}

struct reader shard_select(struct shard *shard)
{
	return select_rows(shard, in_database(shard, ""));
}

struct reader shard_select_outside(struct shard *shard)
{
	return select_rows(shard, "");
}

void shard_select_each(struct shard *shard, row_callback *read_row, void *context)
{
	struct row_stream stream = { shard, read_row, context };

	sql_add(shard, " FORMAT RowBinary");
	send_request(shard, FRAME_HEADER_BYTES, in_database(shard, ""), &stream);
	read_arrived_rows(&stream, 0);
	free(stream.unread.items);
}

void shard_insert(struct shard *shard, const char *target)
{
	struct arena *arena = &shard->arena;
	const char *statement = arena_printf(arena, "INSERT INTO %s FORMAT RowBinary", target);
	size_t row_bytes = shard->request.count - FRAME_HEADER_BYTES;

	if (!row_bytes)
		return;
	shard->request.count = 0;
	put_u128(&shard->request, 0);
	put_u8(&shard->request, METHOD_NONE);
	put_u32(&shard->request, FRAME_HEADER_BYTES - CHECKSUM_BYTES + row_bytes);
	put_u32(&shard->request, row_bytes);
	shard->request.count += row_bytes;
	send_request(shard, 0,
		     arena_printf(arena, "%s&query=%s", in_database(shard, ONE_BLOCK FRAME_SETTINGS),
				  net_escape(statement, arena)),
		     NULL);
}

/* By default ClickHouse refuses to drop more than 50 GB at once. */
void shard_drop_partition(struct shard *shard, const char *table, const char *partition)
{
	sql_add(shard, "ALTER TABLE %s DROP PARTITION %s%s", table, partition,
		shard->release >= 2400 ? " SETTINGS max_partition_size_to_drop = 0" : "");
	shard_execute(shard);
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

void shard_release(struct shard *shard)
{
	net_client_free(shard->client);
	free(shard->request.items);
	arena_release(&shard->arena);
	keymap_release(&shard->bad_units);
	keymap_release(&shard->missing_profiles);
	keymap_release(&shard->profile_hashes);
	free(shard->profiles.items);
}
