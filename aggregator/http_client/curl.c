/* curl.c: HTTP and HTTPS requests through libcurl, which is loaded when the first client is made. */
#include "aggregator/http_client/curl.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include <curl/curl.h>

#include "common/base/lazy.h"
#include "common/base/times.h"

#define CURL_FUNCTIONS(X)      \
	X(curl_global_init)    \
	X(curl_easy_init)      \
	X(curl_easy_reset)     \
	X(curl_easy_setopt)    \
	X(curl_easy_perform)   \
	X(curl_easy_getinfo)   \
	X(curl_easy_header)    \
	X(curl_easy_strerror)  \
	X(curl_easy_cleanup)   \
	X(curl_slist_append)   \
	X(curl_slist_free_all) \
	X(curl_free)           \
	X(curl_url)            \
	X(curl_url_set)        \
	X(curl_url_get)        \
	X(curl_url_strerror)   \
	X(curl_url_cleanup)
LAZY_DECLARE(libcurl, CURL_FUNCTIONS);
LAZY_DEFINE(libcurl, CURL_FUNCTIONS, "libcurl.so.4")

/* The parentheses keep curl.h's macros of the same names away. */
#define SET(option, value) (libcurl.curl_easy_setopt)(client->curl, option, value)
#define CONNECT_TIMEOUT_MS 10000L
#define QUOTED_BODY_BYTES 400

struct net_client {
	CURL *curl;
	VECTOR(char) body;
	char detail[CURL_ERROR_SIZE];

	/* Of the request under way. */
	const struct net_request *request;
	struct error *err;
	int failure;
};

static void start_libcurl(void)
{
	libcurl.curl_global_init(CURL_GLOBAL_DEFAULT);
}

int net_client_new(struct net_client **out, struct error *err)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int ret = libcurl_load(err);
	CURL *curl;

	if (ret < 0)
		return ret;
	pthread_once(&once, start_libcurl);
	curl = libcurl.curl_easy_init();
	if (!curl)
		return error_set(err, -EIO, "libcurl failed to start");
	*out = xcalloc(1, sizeof(**out));
	(*out)->curl = curl;
	return 0;
}

void net_client_free(struct net_client *client)
{
	if (!client)
		return;
	libcurl.curl_easy_cleanup(client->curl);
	free(client->body.items);
	free(client);
}

static long status_of(struct net_client *client)
{
	long status = 0;

	(libcurl.curl_easy_getinfo)(client->curl, CURLINFO_RESPONSE_CODE, &status);
	return status;
}

static size_t take_data(char *data, size_t one, size_t size_bytes, void *context)
{
	struct net_client *client = context;
	const struct net_request *request = client->request;
	size_t max_bytes = request->max_bytes ?: NET_DEFAULT_MAX_BYTES;

	if (request->on_data && status_of(client) / 100 == 2) {
		client->failure = request->on_data(request->context, data, size_bytes, client->err);
	} else if (client->body.count + size_bytes > max_bytes) {
		client->failure = error_set(client->err, -EFBIG, "the answer is over %zu bytes", max_bytes);
	} else {
		VECTOR_RESERVE(&client->body, client->body.count + size_bytes);
		memcpy(client->body.items + client->body.count, data, size_bytes);
		client->body.count += size_bytes;
	}
	return client->failure < 0 ? 0 : size_bytes;
}

static int is_cancelled(void *cancel, curl_off_t to_get, curl_off_t got, curl_off_t to_put, curl_off_t put)
{
	return atomic_load((const atomic_bool *)cancel);
}

static void set_options(struct net_client *client, const struct net_request *request)
{
	SET(CURLOPT_URL, request->url);
	SET(CURLOPT_PROTOCOLS_STR, "http,https");
	SET(CURLOPT_USERAGENT, "kvmstat/" KVMSTAT_VERSION);
	SET(CURLOPT_NOSIGNAL, 1L);
	SET(CURLOPT_TCP_KEEPALIVE, 1L);
	SET(CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
	SET(CURLOPT_TIMEOUT_MS, (long)((request->timeout_ns + NS_PER_MS - 1) / NS_PER_MS));
	SET(CURLOPT_ERRORBUFFER, client->detail);
	SET(CURLOPT_WRITEFUNCTION, take_data);
	SET(CURLOPT_WRITEDATA, client);
	if (request->body) {
		SET(CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_bytes);
		SET(CURLOPT_POSTFIELDS, request->body);
	}
	if (request->token) {
		SET(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
		SET(CURLOPT_XOAUTH2_BEARER, request->token);
	}
	if (request->user)
		SET(CURLOPT_USERNAME, request->user);
	if (request->password)
		SET(CURLOPT_PASSWORD, request->password);
	if (request->ca_file) {
		SET(CURLOPT_CAINFO, request->ca_file);
		SET(CURLOPT_CAPATH, NULL);
	} else if (getenv("SSL_CERT_FILE")) {
		SET(CURLOPT_CAINFO, getenv("SSL_CERT_FILE"));
	}
	if (request->direct)
		SET(CURLOPT_PROXY, "");
	if (request->compressed)
		SET(CURLOPT_ACCEPT_ENCODING, "");
	if (request->cancel) {
		SET(CURLOPT_XFERINFOFUNCTION, is_cancelled);
		SET(CURLOPT_XFERINFODATA, request->cancel);
		SET(CURLOPT_NOPROGRESS, 0L);
	}
}

static int errno_of(CURLcode code)
{
	switch (code) {
	case CURLE_OPERATION_TIMEDOUT:
		return -ETIMEDOUT;
	case CURLE_COULDNT_CONNECT:
		return -ECONNREFUSED;
	case CURLE_ABORTED_BY_CALLBACK:
		return -ECANCELED;
	default:
		return -EIO;
	}
}

static int explain(struct net_client *client, CURLcode code, const struct net_response *response,
		   struct error *err)
{
	struct arena arena = { 0 };
	const char *server = net_url_shown(client->request->url, &arena);
	int ret;

	if (client->failure < 0)
		ret = error_wrap(err, client->failure, "%s: ", server);
	else if (code != CURLE_OK)
		ret = error_set(err, errno_of(code), "%s: %s", server,
				*client->detail ? client->detail : libcurl.curl_easy_strerror(code));
	else
		ret = error_set(err, -EPROTO, "%s answered with status %ld: %.*s", server, response->status,
				(int)MIN(strcspn(response->body, "\r\n"), QUOTED_BODY_BYTES), response->body);
	arena_release(&arena);
	return ret;
}

int net_send(struct net_client *client, const struct net_request *request, struct net_response *response,
	     struct error *err)
{
	/* Without this, libcurl waits for a 100 Continue before a large body. */
	struct curl_slist *headers = libcurl.curl_slist_append(NULL, "Expect:");
	CURLcode code;

	for (const char *const *header = request->headers; header && *header; header++)
		headers = libcurl.curl_slist_append(headers, *header);
	client->request = request;
	client->err = err;
	client->failure = 0;
	client->body.count = 0;
	libcurl.curl_easy_reset(client->curl);
	set_options(client, request);
	SET(CURLOPT_HTTPHEADER, headers);
	code = libcurl.curl_easy_perform(client->curl);
	libcurl.curl_slist_free_all(headers);

	*VECTOR_PUSH(&client->body) = '\0';
	*response = (struct net_response){ status_of(client), client->body.items, client->body.count - 1 };
	return code == CURLE_OK && response->status / 100 == 2 ? 0 : explain(client, code, response, err);
}

const char *net_header(struct net_client *client, const char *name, size_t index)
{
	struct curl_header *header;

	return libcurl.curl_easy_header(client->curl, name, index, CURLH_HEADER, -1, &header) ? NULL
											      : header->value;
}

int net_url_check(const char *url, struct error *err)
{
	int ret = libcurl_load(err);
	CURLUcode code;
	CURLU *parts;

	if (ret < 0)
		return ret;
	if (strncasecmp(url, "http://", 7) && strncasecmp(url, "https://", 8))
		return error_set(err, -EUSAGE, "the URL must start with http:// or https://");
	parts = libcurl.curl_url();
	code = libcurl.curl_url_set(parts, CURLUPART_URL, url, 0);
	libcurl.curl_url_cleanup(parts);
	if (code != CURLUE_OK)
		return error_set(err, -EUSAGE, "the URL is not valid: %s", libcurl.curl_url_strerror(code));
	return 0;
}

/* NULL if the URL is not valid. */
static const char *url_part(const char *url, CURLUPart part, struct arena *arena)
{
	char *text = NULL, *copy;
	struct error err;
	CURLU *parts;

	if (net_url_check(url, &err) < 0)
		return NULL;
	parts = libcurl.curl_url();
	libcurl.curl_url_set(parts, CURLUPART_URL, url, 0);
	libcurl.curl_url_get(parts, part, &text, CURLU_DEFAULT_PORT);
	copy = arena_strdup(arena, text);
	libcurl.curl_free(text);
	libcurl.curl_url_cleanup(parts);
	return copy;
}

const char *net_url_host(const char *url, struct arena *arena)
{
	return url_part(url, CURLUPART_HOST, arena);
}

const char *net_url_shown(const char *url, struct arena *arena)
{
	const char *host = net_url_host(url, arena);

	if (!host)
		return "the server";
	return arena_printf(arena, "%s://%s:%s", url_part(url, CURLUPART_SCHEME, arena), host,
			    url_part(url, CURLUPART_PORT, arena));
}

const char *net_escape(const char *text, struct arena *arena)
{
	static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~";
	char *escaped = arena_zero(arena, 3 * strlen(text) + 1), *end = escaped;

	for (; *text; text++)
		end += sprintf(end, strchr(plain, *text) ? "%c" : "%%%02X", (unsigned char)*text);
	return escaped;
}

const char *net_unescape(const char *text, struct arena *arena)
{
	char *plain = arena_zero(arena, strlen(text) + 1), *end = plain;

	for (; *text; text++) {
		bool is_escape = *text == '%' && strspn(text + 1, "0123456789ABCDEF") >= 2;

		*end++ = is_escape ? (char)strtol((char[]){ text[1], text[2], 0 }, NULL, 16) : *text;
		text += is_escape ? 2 : 0;
	}
	return plain;
}
