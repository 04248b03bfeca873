/* service.c: the HTTP part of `serve`: its options, connections and TLS. Its header is serve/service.h. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "aggregator/http/connection_deadlines.h"
#include "aggregator/http/listener.h"
#include "aggregator/http/routes.h"
#include "aggregator/queries/token.h"
#include "common/base/log.h"
#include "common/cli/config.h"

#define MAX_CONNECTIONS 256
/* Holds the address, the headers and libmicrohttpd's index of them. */
#define MAX_REQUEST_BYTES (64 * 1024)
#define QUERIES_AT_ONCE 4
#define SCRAPES_AT_ONCE 2
/* Ingest and alerts come first when the CPUs are short. */
#define REQUEST_NICENESS 5
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

struct http_config {
	struct http_address address;
	const char *cert_path, *key_path, *public_url;
	uint64_t timeout_ns, max_rows;
	bool per_vm;
};

static int parse_public_url(void *field, const char *text, struct arena *arena, struct error *err)
{
	const char *host = !strncmp(text, "http://", 7)	   ? text + 7
			   : !strncmp(text, "https://", 8) ? text + 8
							   : "";

	if (!strcspn(host, ":/") || strpbrk(text, "?#@ \t\r\n\"<>"))
		return error_set(err, -EUSAGE,
				 "give an address such as https://kvmstat.example.org/, with no user "
				 "name or parameters");
	*(const char **)field = arena_printf(arena, "%s%s", text, text[strlen(text) - 1] == '/' ? "" : "/");
	return 0;
}

#define FIELD(name) offsetof(struct http_config, name)

const struct option_group http_options = {
	.title = "Web page, API and metrics",
	.values_bytes = sizeof(struct http_config),
	.defs =
		(const struct option_def[]){
			{ "http", "ADDRESS", option_http_address, FIELD(address),
			  "serve them on PORT of loopback, or on HOST:PORT, which needs a certificate unless "
			  "it is loopback too. Clients need the file `token` in the data folder" },
			{ "http-cert", "FILE", option_text, FIELD(cert_path),
			  "speak HTTPS with this certificate chain (PEM); SIGHUP reads it again" },
			{ "http-key", "FILE", option_text, FIELD(key_path),
			  "the certificate's private key (PEM), if it is not in the same file" },
			{ "http-url", "URL", parse_public_url, FIELD(public_url),
			  "the page's address for links in alerts, if people reach it by another name or "
			  "another aggregator serves it" },
			{ "http-timeout", "DURATION", option_duration, FIELD(timeout_ns),
			  "the time that a query may take", "20s" },
			{ "http-max-rows", "N", option_count, FIELD(max_rows),
			  "the rows that a query may make, before any limit", "250000" },
			{ "metrics-per-vm", NULL, option_flag, FIELD(per_vm),
			  "give /metrics series for each VM too" },
			{ 0 },
		},
};

/* PEM texts; both NULL without TLS. */
struct tls_identity {
	char *cert, *key;
};

struct http {
	const struct http_config *config;
	struct site site;
	struct connection_deadlines *deadlines;
	struct tls_identity identity;
	struct MHD_Daemon *daemon;
	int listen_fd;
	char *url;
};

/* The time that a client has to send a request or take an answer. A short --http-timeout does not cut it. */
static uint64_t transfer_ns(const struct http *http)
{
	return MAX(http->config->timeout_ns, 2 * NS_PER_S);
}

static void on_connection(void *context, struct MHD_Connection *connection, void **deadline,
			  enum MHD_ConnectionNotificationCode event)
{
	struct http *http = context;

	if (event == MHD_CONNECTION_NOTIFY_STARTED)
		*deadline = connection_deadline_start(
			http->deadlines,
			libmhd.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)
				->connect_fd,
			transfer_ns(http));
	else
		connection_deadline_end(http->deadlines, *deadline);
}

static struct connection_deadline *deadline_of(struct MHD_Connection *connection)
{
	return libmhd.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static bool has_body(struct MHD_Connection *connection)
{
	const char *length =
		libmhd.MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Content-Length");

	return (length && strcmp(length, "0")) ||
	       libmhd.MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Transfer-Encoding");
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
				  const char *method, const char *version, const char *upload,
				  size_t *upload_bytes, void **seen)
{
	static _Thread_local bool is_nice;
	struct http *http = context;
	struct reply reply;

	/*
	 * libmicrohttpd calls this once for the headers, and again when the request is whole. An answer at
	 * the first call closes the connection, so only a request with a body, which is never read, gets one
	 * then.
	 */
	if (!*seen && !has_body(connection)) {
		*seen = http;
		return MHD_YES;
	}
	if (!is_nice)
		is_nice = nice(REQUEST_NICENESS) != -1;
	connection_deadline_renew(deadline_of(connection), http->config->timeout_ns + transfer_ns(http));
	reply_start(&reply);
	site_answer(&http->site, connection, method, path, &reply);
	connection_deadline_renew(deadline_of(connection), transfer_ns(http));
	return reply_send(&reply, connection);
}

static void on_stored(void *counters, const struct summary *summary)
{
	counters_add(counters, summary, clock_ns(CLOCK_MONOTONIC));
}

static int read_pem(const char *path, char **text, struct error *err)
{
	FILE *file = fopen(path, "re");

	if (!file)
		return error_set(err, -errno, "cannot read %s: %m", path);
	*text = xcalloc(CONFIG_MAX_BYTES + 1, 1);
	*text = xreallocarray(*text, fread(*text, 1, CONFIG_MAX_BYTES, file) + 1, 1);
	fclose(file);
	return 0;
}

static int read_identity(const struct http_config *config, struct tls_identity *identity, struct error *err)
{
	const char *key_path = config->key_path ?: config->cert_path;
	int ret = read_pem(config->cert_path, &identity->cert, err);

	if (ret >= 0)
		ret = read_pem(key_path, &identity->key, err);
	if (ret >= 0 && !strstr(identity->key, "PRIVATE KEY-----"))
		return error_set(err, -EINVAL,
				 "%s holds no private key in PEM; name its file with --http-key", key_path);
	return ret < 0 ? ret : config_check_secret(key_path, err);
}

static void release_identity(struct tls_identity *identity)
{
	free(identity->cert);
	free(identity->key);
}

static struct MHD_Daemon *start_daemon(struct http *http, int fd, const struct tls_identity *identity)
{
	const struct MHD_OptionItem options[] = {
		{ MHD_OPTION_LISTEN_SOCKET, fd },
		{ MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS },
		{ MHD_OPTION_CONNECTION_MEMORY_LIMIT, MAX_REQUEST_BYTES },
		{ MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, http },
		{ identity->cert ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, identity->cert },
		{ MHD_OPTION_HTTPS_MEM_KEY, 0, identity->key },
		/* The list ends above without TLS, where every client has the address of loopback. */
		{ MHD_OPTION_PER_IP_CONNECTION_LIMIT, MAX_CONNECTIONS / 2 },
		{ MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES },
		{ MHD_OPTION_END },
	};

	/* With MHD_USE_ITC, stopping leaves the listening socket up for the next daemon. */
	return libmhd.MHD_start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD |
					       MHD_USE_ITC | (identity->cert ? MHD_USE_TLS : 0),
				       0, NULL, NULL, on_request, http, MHD_OPTION_ARRAY, options,
				       MHD_OPTION_END);
}

/* Starts to answer with the certificate that is on disk now, and only then stops the daemon before. */
static int replace_daemon(struct http *http, struct error *err)
{
	struct tls_identity identity = { 0 };
	struct MHD_Daemon *daemon = NULL;
	int ret = http->config->cert_path ? read_identity(http->config, &identity, err) : 0;

	/* libmicrohttpd closes the socket that it is given, also when it fails. */
	if (ret >= 0)
		daemon = start_daemon(http, fcntl(http->listen_fd, F_DUPFD_CLOEXEC, 0), &identity);
	if (!daemon) {
		release_identity(&identity);
		if (ret >= 0 && http->config->cert_path)
			return error_set(
				err, -EINVAL,
				"cannot use the certificate %s: it and its key must be PEM, belong together, "
				"and have no passphrase",
				http->config->cert_path);
		return ret < 0 ? ret : error_set(err, -EIO, "cannot start the HTTP server: %m");
	}
	if (http->daemon)
		libmhd.MHD_stop_daemon(http->daemon);
	release_identity(&http->identity);
	http->identity = identity;
	http->daemon = daemon;
	return 0;
}

/* Whoever replaces a token wants the old one to stop, so it does even if the new one is refused. */
static int load_token(struct http *http, struct error *err)
{
	const char *folder = http->site.server->store->data_dir;
	char *path = xasprintf("%s/" TOKEN_FILE, folder), *token = NULL;
	int ret = token_create(folder, path, err);

	if (ret >= 0)
		ret = token_read(path, &token, err);
	site_set_token(&http->site, token);
	free(path);
	return ret;
}

static int reload(void *self, struct error *err)
{
	struct http *http = self;

	if (load_token(http, err) < 0)
		log_error("%s; no token is valid until that is mended and `serve` gets another SIGHUP",
			  err->message);
	return http->config->cert_path ? replace_daemon(http, err) : 0;
}

static void stop(void *self)
{
	struct http *http = self;

	if (http->daemon)
		libmhd.MHD_stop_daemon(http->daemon);
	if (http->listen_fd >= 0)
		close(http->listen_fd);
	connection_deadlines_free(http->deadlines);
	release_identity(&http->identity);
	readers_free(http->site.query_readers);
	readers_free(http->site.scrape_readers);
	counters_free(http->site.counters);
	free(http->site.token);
	free(http->url);
	free(http);
}

static int check_config(const struct http_config *config, struct error *err)
{
	if (config->key_path && !config->cert_path)
		return error_set(err, -EUSAGE, "--http-key needs its certificate; give --http-cert too");
	if (!config->address.host && (config->cert_path || config->per_vm))
		return error_set(err, -EUSAGE,
				 "--%s does nothing alone; give --http an address too, such as 9463",
				 config->cert_path ? "http-cert" : "metrics-per-vm");
	return 0;
}

static int start(void **self, struct server *server, struct error *err)
{
	const struct http_config *config = options_values(server->options, &http_options);
	struct http *http;
	int ret = check_config(config, err);

	server->page_url = config->public_url;
	if (ret < 0 || !config->address.host)
		return ret;
	http = xcalloc(1, sizeof(*http));
	http->config = config;
	http->site = (struct site){
		.server = server,
		.counters = counters_new(config->per_vm),
		.query_readers = readers_new(server->store, QUERIES_AT_ONCE, server->query_bytes),
		.scrape_readers = readers_new(server->store, SCRAPES_AT_ONCE, server->query_bytes),
		.timeout_ns = config->timeout_ns,
		.max_rows = config->max_rows,
		.token_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	ret = http->listen_fd = listener_open(&config->address, config->cert_path, &http->url, err);
	if (ret >= 0)
		ret = libmhd_load(err);
	if (ret >= 0)
		ret = connection_deadlines_new(&http->deadlines, err);
	if (ret >= 0)
		ret = load_token(http, err);
	if (ret >= 0)
		ret = replace_daemon(http, err);
	if (ret < 0) {
		stop(http);
		return ret;
	}
	server->page_url = config->public_url ?: http->url;
	server->on_stored = on_stored;
	server->on_stored_context = http->site.counters;
	log_info("web page at %s (any user name; the password is in %s/" TOKEN_FILE ")", http->url,
		 server->store->data_dir);
	*self = http;
	return 0;
}

const struct service http_service = { .start = start, .reload = reload, .stop = stop };
