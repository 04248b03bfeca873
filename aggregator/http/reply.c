/* reply.c: gathers a body, compresses it, and adds the headers that every answer has. */
#include "aggregator/http/reply.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "aggregator/queries/protocol.h"
#include "common/base/text.h"

#define GZIP_FROM_BYTES 1400
/* Answers wait in memory for their clients. While others take this much, only a small one is made. */
#define MAX_UNSENT_BYTES (128 << 20)
#define SMALL_ANSWER_BYTES (128 << 10)
/* Of the one script that stands in index.html itself. */
#define INDEX_SCRIPT_HASH "sha256-SEW+lzB05gyqWAnABMmDpz+uvtTMX2VcZhnojSbERek="

static atomic_size_t unsent_bytes; /* in the bodies of all replies */

static const char *const fixed_headers[][2] = {
	{ "Content-Security-Policy",
	  "default-src 'none'; script-src 'self' '" INDEX_SCRIPT_HASH "'; "
	  "style-src 'self'; img-src 'self'; connect-src 'self'; "
	  "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'" },
	{ "X-Content-Type-Options", "nosniff" },
	{ "Cross-Origin-Resource-Policy", "same-origin" },
	{ "Referrer-Policy", "no-referrer" },
	{ "Cache-Control", "no-store" },
};

static ssize_t append(void *context, const char *data, size_t size_bytes)
{
	struct reply *reply = context;

	reply->overflowed |= reply->body.count + size_bytes > reply->max_bytes;
	reply->crowded_out |=
		reply->body.count > SMALL_ANSWER_BYTES && unsent_bytes - reply->body.count > MAX_UNSENT_BYTES;
	if (reply->overflowed || reply->crowded_out)
		return size_bytes;
	unsent_bytes += size_bytes;
	VECTOR_RESERVE(&reply->body, reply->body.count + size_bytes);
	memcpy(reply->body.items + reply->body.count, data, size_bytes);
	reply->body.count += size_bytes;
	return size_bytes;
}

void reply_start(struct reply *reply)
{
	*reply = (struct reply){
		.status = MHD_HTTP_OK,
		.type = TYPE_JSON,
		.exit_status = -1,
		.max_bytes = API_MAX_ANSWER_BYTES,
		.size_remedy = "select less, or give a limit",
	};
	reply->out = fopencookie(reply, "w", (cookie_io_functions_t){ .write = append });
	reply->aside = fmemopen(reply->aside_text, sizeof(reply->aside_text) - 1, "w");
	if (!reply->out || !reply->aside)
		abort();
	__fsetlocking(reply->out, FSETLOCKING_BYCALLER);
}

void reply_fail(struct reply *reply, unsigned status, const char *message)
{
	fflush(reply->out);
	unsent_bytes -= reply->body.count;
	reply->body.count = 0;
	reply->overflowed = reply->crowded_out = false;
	reply->status = status;
	reply->exit_status = -1;
	reply->type = TYPE_JSON;
	fputs("{\"error\": ", reply->out);
	text_put_json(reply->out, message);
	fputs("}\n", reply->out);
}

/* False if the body stays as it was. */
static bool gzip(struct reply *reply)
{
	z_stream stream = { .next_in = (Bytef *)reply->body.items, .avail_in = reply->body.count };
	char *packed;

	if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY) != Z_OK)
		return false;
	stream.avail_out = deflateBound(&stream, reply->body.count);
	packed = xreallocarray(NULL, stream.avail_out, 1);
	stream.next_out = (Bytef *)packed;
	deflate(&stream, Z_FINISH);
	free(reply->body.items);
	reply->body.items = packed;
	reply->body.count = stream.total_out;
	deflateEnd(&stream);
	return true;
}

/* In JSON, because a header loses its line ends and indents. */
static void add_note(struct MHD_Response *response, const char *note)
{
	char *json = NULL;
	size_t size_bytes;
	FILE *out = open_memstream(&json, &size_bytes);

	if (!out)
		abort();
	text_put_json(out, note);
	fclose(out);
	libmhd.MHD_add_response_header(response, HEADER_NOTE, json);
	free(json);
}

static void add_headers(struct MHD_Response *response, struct reply *reply, bool gzipped)
{
	if (*reply->aside_text)
		add_note(response, reply->aside_text);
	libmhd.MHD_add_response_header(response, "Content-Type", reply->type);
	for (size_t i = 0; i < ARRAY_SIZE(fixed_headers); i++)
		libmhd.MHD_add_response_header(response, fixed_headers[i][0], fixed_headers[i][1]);
	if (gzipped)
		libmhd.MHD_add_response_header(response, "Content-Encoding", "gzip");
	if (reply->is_last)
		libmhd.MHD_add_response_header(response, "Connection", "close");
	if (reply->exit_status >= 0)
		libmhd.MHD_add_response_header(response, HEADER_EXIT_STATUS,
					       (char[]){ '0' + reply->exit_status, '\0' });
	if (reply->status == MHD_HTTP_UNAUTHORIZED)
		libmhd.MHD_add_response_header(response, "WWW-Authenticate", "Basic realm=\"kvmstat\"");
	if (reply->status == MHD_HTTP_METHOD_NOT_ALLOWED)
		libmhd.MHD_add_response_header(response, "Allow", "GET, HEAD");
}

static void free_body(void *body)
{
	unsent_bytes -= malloc_usable_size(body);
	free(body);
}

enum MHD_Result reply_send(struct reply *reply, struct MHD_Connection *connection)
{
	const char *accepted =
		libmhd.MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Accept-Encoding");
	struct MHD_Response *response;
	enum MHD_Result result;
	size_t made_bytes;
	bool gzipped;

	fflush(reply->out);
	if (reply->overflowed) {
		struct error err;

		error_set(&err, -E2BIG, "the answer is larger than %zu MiB; %s", reply->max_bytes >> 20,
			  reply->size_remedy);
		reply_fail(reply, MHD_HTTP_UNPROCESSABLE_CONTENT, err.message);
	} else if (reply->crowded_out) {
		reply_fail(reply, MHD_HTTP_SERVICE_UNAVAILABLE,
			   "other large answers are waiting for their clients; try again");
	}
	fclose(reply->out);
	fclose(reply->aside);
	made_bytes = reply->body.count;
	gzipped = reply->body.count >= GZIP_FROM_BYTES && accepted && strstr(accepted, "gzip") && gzip(reply);
	reply->body.items = xreallocarray(reply->body.items, reply->body.count, 1);
	unsent_bytes += malloc_usable_size(reply->body.items) - made_bytes;
	response = libmhd.MHD_create_response_from_buffer_with_free_callback(reply->body.count,
									     reply->body.items, free_body);
	if (!response) {
		free_body(reply->body.items);
		return MHD_NO;
	}
	add_headers(response, reply, gzipped);
	result = libmhd.MHD_queue_response(connection, reply->status, response);
	libmhd.MHD_destroy_response(response);
	return result;
}
