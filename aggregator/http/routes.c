/* routes.c: checks the token, and hands a request to the API, the metrics or the page. */
#include "aggregator/http/routes.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "aggregator/http/api.h"
#include "aggregator/http/exposition.h"
#include "aggregator/http/status_metrics.h"
#include "aggregator/queries/protocol.h"
#include "aggregator/queries/token.h"
#include "aggregator/web/assets.h"
#include "common/base/log.h"
#include "common/base/text.h"

#define MAX_ZONE_OFFSET_S (25L * 3600)
#define MAX_ZONE_NAME_BYTES 10

void site_set_token(struct site *site, char *token)
{
	pthread_mutex_lock(&site->token_lock);
	free(site->token);
	site->token = token;
	pthread_mutex_unlock(&site->token_lock);
}

static bool is_token(struct site *site, const char *offered)
{
	bool matches;

	pthread_mutex_lock(&site->token_lock);
	matches = site->token && token_matches(site->token, offered);
	pthread_mutex_unlock(&site->token_lock);
	return matches;
}

static const char *header(struct MHD_Connection *connection, const char *name)
{
	return libmhd.MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static bool is_authorized(struct site *site, struct MHD_Connection *connection)
{
	static const char bearer[] = "Bearer ";
	const char *offer = header(connection, "Authorization");
	char *user, *password = NULL;
	bool authorized;

	if (offer && strncasecmp(offer, bearer, strlen(bearer)) == 0)
		return is_token(site, offer + strlen(bearer) + strspn(offer + strlen(bearer), " "));
	user = libmhd.MHD_basic_auth_get_username_password(connection, &password);
	authorized = user && password && is_token(site, password);
	libmhd.MHD_free(user);
	libmhd.MHD_free(password);
	return authorized;
}

struct parameters {
	VECTOR(struct parameter) list;
	bool malformed;
};

static enum MHD_Result collect_parameter(void *context, enum MHD_ValueKind kind, const char *name,
					 size_t name_bytes, const char *value, size_t value_bytes)
{
	struct parameters *parameters = context;

	parameters->malformed |=
		!text_is_utf8(name, name_bytes) || (value && !text_is_utf8(value, value_bytes));
	if (name_bytes || value)
		*VECTOR_PUSH(&parameters->list) = (struct parameter){ name, value };
	return MHD_YES;
}

/* Tables then show times as the client would. A header that makes no sense is ignored. */
static void use_zone_of(struct MHD_Connection *connection)
{
	char *name;
	long offset_s = strtol(header(connection, HEADER_ZONE) ?: "", &name, 10);
	bool valid = offset_s > -MAX_ZONE_OFFSET_S && offset_s < MAX_ZONE_OFFSET_S && *name++ == ' ' &&
		     strlen(name) <= MAX_ZONE_NAME_BYTES;

	for (const char *c = name; valid && *c; c++)
		valid = isalnum((unsigned char)*c) || *c == '+' || *c == '-';
	time_use_zone((struct time_zone){ offset_s, valid ? name : NULL });
}

static int answer_api(struct site *site, struct MHD_Connection *connection, const char *name,
		      struct reply *reply, struct error *err)
{
	struct parameters parameters = { 0 };
	struct api_request request = {
		.name = name,
		.readers = site->query_readers,
		.deadline_ns = clock_ns(CLOCK_MONOTONIC) + site->timeout_ns,
		.max_rows = site->max_rows,
		.store_options = site->server->store_options,
	};
	int ret;

	libmhd.MHD_get_connection_values_n(connection, MHD_GET_ARGUMENT_KIND, collect_parameter, &parameters);
	request.parameters = parameters.list.items;
	request.parameter_count = parameters.list.count;
	use_zone_of(connection);
	if (parameters.malformed)
		ret = error_set(err, -EUSAGE, "a parameter is not text; percent-encode UTF-8");
	else
		ret = api_answer(&request, reply, err);
	time_use_zone((struct time_zone){ 0 });
	free(parameters.list.items);
	if (ret == -ETIMEDOUT)
		return error_set(
			err, ret,
			"the query took longer than the server's --http-timeout of %s; select less, or "
			"choose a longer time quantum",
			duration_exact(site->timeout_ns).text);
	return ret;
}

static int answer_metrics(struct site *site, struct reply *reply)
{
	reply->type = TYPE_EXPOSITION;
	reply->max_bytes = site->server->query_bytes;
	reply->size_remedy = "raise the server's --query-memory, or turn --metrics-per-vm off";
	counters_print(site->counters, reply->out, clock_ns(CLOCK_MONOTONIC));
	status_metrics_print(reply->out, site->server, site->scrape_readers);
	return 0;
}

static int answer_file(const char *path, struct reply *reply, struct error *err)
{
	const struct asset *asset = asset_find(path);

	if (!asset)
		return error_set(err, -ENOSYS,
				 "no such page; there are /, /metrics, /healthz and " API_PREFIX "report");
	reply->type = asset_type(asset);
	fwrite(asset->start, 1, asset->end - asset->start, reply->out);
	return 0;
}

/* It needs no token, so it gives no detail. Damage alone leaves it 200, since a restart would not help. */
static int answer_health(const struct site *site, struct reply *reply)
{
	const struct store_status status = store_status(site->server->store->monitor);

	reply->type = TYPE_TEXT;
	if (*status.write_failure.message)
		fputs("failing: the store cannot write; see the log\n", reply->out);
	if (*status.upkeep_failure.message)
		fputs("failing: the store cannot roll up or expire; see the log\n", reply->out);
	if (*status.write_failure.message || *status.upkeep_failure.message)
		reply->status = MHD_HTTP_SERVICE_UNAVAILABLE;
	if (status.damaged_pieces)
		fputs("degraded: the store is damaged; run `kvmstat-agg verify`\n", reply->out);
	else if (reply->status == MHD_HTTP_OK)
		fputs("ok\n", reply->out);
	return 0;
}

static int route(struct site *site, struct MHD_Connection *connection, const char *method, const char *path,
		 struct reply *reply, struct error *err)
{
	bool is_probe = strcmp(path, "/healthz") == 0;
	bool has_token = is_authorized(site, connection);

	/* Each request renews the deadline, so a client without the token could keep its connection. */
	reply->is_last = !has_token;
	if (!is_probe && !has_token)
		return error_set(
			err, -EKEYREJECTED,
			"this needs the token in the server's data folder, as a bearer token or as the "
			"password of any user name");
	if (strcmp(method, "GET") && strcmp(method, "HEAD"))
		return error_set(err, -EBADRQC, "this server only answers GET and HEAD");
	if (is_probe)
		return answer_health(site, reply);
	if (strncmp(path, API_PREFIX, strlen(API_PREFIX)) == 0)
		return answer_api(site, connection, path + strlen(API_PREFIX), reply, err);
	if (strcmp(path, "/metrics") == 0)
		return answer_metrics(site, reply);
	return answer_file(path, reply, err);
}

static unsigned status_of(int code)
{
	switch (-code) {
	case EUSAGE:
		return MHD_HTTP_BAD_REQUEST;
	case EKEYREJECTED:
		return MHD_HTTP_UNAUTHORIZED;
	case ENOSYS:
		return MHD_HTTP_NOT_FOUND;
	case EBADRQC:
		return MHD_HTTP_METHOD_NOT_ALLOWED;
	case E2BIG:
	case ENODATA:
		return MHD_HTTP_UNPROCESSABLE_CONTENT;
	case EBUSY:
	case ETIMEDOUT:
		return MHD_HTTP_SERVICE_UNAVAILABLE;
	default:
		return MHD_HTTP_INTERNAL_SERVER_ERROR;
	}
}

void site_answer(struct site *site, struct MHD_Connection *connection, const char *method, const char *path,
		 struct reply *reply)
{
	struct error err;
	int ret;

	/* A proxy that replaces its prefix "/kvmstat" with "/" doubles the slash. */
	while (path[0] == '/' && path[1] == '/')
		path++;
	ret = route(site, connection, method, path, reply, &err);
	if (ret >= 0)
		return;
	reply_fail(reply, status_of(ret), err.message);
	if (reply->status == MHD_HTTP_INTERNAL_SERVER_ERROR)
		log_error("answering %s: %s", path, err.message);
}
