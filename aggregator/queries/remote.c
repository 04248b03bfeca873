/* remote.c: the HTTP client behind --server. */
#include "aggregator/queries/remote.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "aggregator/http_client/curl.h"
#include "aggregator/http_client/loopback.h"
#include "aggregator/queries/protocol.h"
#include "aggregator/queries/token.h"
#include "common/base/text.h"

#define TOKEN_VARIABLE "KVMSTAT_TOKEN"
#define TOKEN_WANTED "--server needs the server's token, in --token-file or $" TOKEN_VARIABLE
#define ANSWER_TIMEOUT_NS (10 * NS_PER_MINUTE)

struct remote_config {
	const char *url, *token_path, *ca_path;
};

#define FIELD(name) offsetof(struct remote_config, name)

const struct option_group remote_options = {
	.title = "Asking a server",
	.values_bytes = sizeof(struct remote_config),
	.defs =
		(const struct option_def[]){
			{ "server", "URL", option_text, FIELD(url),
			  "ask the `serve --http` at this address, instead of opening the store" },
			{ "token-file", "FILE", option_text, FIELD(token_path),
			  "the server's token; otherwise $" TOKEN_VARIABLE ", or for loopback `" TOKEN_FILE
			  "` in the data folder" },
			{ "server-ca", "FILE", option_text, FIELD(ca_path),
			  "trust this certificate (PEM) for the server, instead of the system's" },
			{ 0 },
		},
};

struct remote {
	struct net_client *client;
	const char *url; /* with no slash at its end */
	const char *ca_path;
	bool is_loopback;
	char *token;
	const char *token_source;
	struct arena arena;
};

/* Messages quote the address only once it is known to hold no password. */
static int read_url(struct remote *remote, const char *text, struct error *err)
{
	char *url = arena_printf(&remote->arena, "%s%s", strstr(text, "://") ? "" : "http://", text);
	const char *host;

	for (char *end = url + strlen(url); end[-1] == '/';)
		*--end = '\0';
	if (strpbrk(url, "@?#") || net_url_check(url, err) < 0 || !(host = net_url_host(url, &remote->arena)))
		return error_set(
			err, -EUSAGE,
			"--server: give an address such as https://agg.example.org:9463, with no parameters "
			"and no password; the token goes in --token-file or $" TOKEN_VARIABLE);
	remote->url = url;
	remote->is_loopback = host_is_loopback(host);
	if (!remote->is_loopback && strncasecmp(url, "https:", 6))
		return error_set(
			err, -EUSAGE,
			"--server: %s would get the token unencrypted; use https://, or a tunnel to loopback",
			url);
	return 0;
}

static int find_token(struct remote *remote, const struct options *options, struct error *err)
{
	const struct remote_config *config = options_values(options, &remote_options);
	const struct store_config *store = options_values(options, &store_options);
	const char *variable = getenv(TOKEN_VARIABLE);
	int ret;

	if (config->token_path) {
		remote->token_source = config->token_path;
		return token_read(config->token_path, &remote->token, err);
	}
	if (variable && *variable) {
		remote->token_source = "$" TOKEN_VARIABLE;
		remote->token = xstrdup(variable);
		return token_check(variable, remote->token_source, err);
	}
	/* The data folder's token opens this machine's server, so it is never sent to another machine. */
	if (!remote->is_loopback)
		return error_set(err, -EUSAGE, TOKEN_WANTED);
	remote->token_source = arena_printf(&remote->arena, "%s/" TOKEN_FILE, store->data_dir);
	ret = token_read(remote->token_source, &remote->token, err);
	return ret < 0 ? error_wrap(err, ret, TOKEN_WANTED ": ") : 0;
}

int remote_open(struct remote **out, const struct options *options, struct error *err)
{
	const struct remote_config *config = options_values(options, &remote_options);
	struct remote *remote;
	int ret;

	*out = NULL;
	if (!config->url)
		return 0;
	remote = xcalloc(1, sizeof(*remote));
	remote->ca_path = config->ca_path;
	ret = net_client_new(&remote->client, err);
	if (ret >= 0)
		ret = read_url(remote, config->url, err);
	if (ret >= 0)
		ret = find_token(remote, options, err);
	if (ret >= 0)
		*out = remote;
	else
		remote_close(remote);
	return ret;
}

void remote_close(struct remote *remote)
{
	if (!remote)
		return;
	net_client_free(remote->client);
	free(remote->token);
	arena_release(&remote->arena);
	free(remote);
}

int remote_refuse(const struct options *options, const char *what, struct error *err)
{
	const struct remote_config *config = options_values(options, &remote_options);

	if (!config->url)
		return 0;
	return error_set(err, -EUSAGE, "%s does not work through --server; run it where the store is", what);
}

const char *remote_with(const char *request, const char *name, const char *value, struct arena *arena)
{
	return arena_printf(arena, "%s%c%s=%s", request, strchr(request, '?') ? '&' : '?', name,
			    net_escape(value, arena));
}

static int explain_refusal(struct remote *remote, const struct net_response *response, struct error *err)
{
	json_t *answer = json_loadb(response->body, response->body_bytes, 0, NULL);
	long status = response->status;
	const char *message = json_string_value(json_object_get(answer, "error"));
	int ret;

	if (status == 401)
		ret = error_set(err, -EACCES,
				"%s refused the token in %s; it wants the file `" TOKEN_FILE
				"` of its data folder",
				remote->url, remote->token_source);
	else if (status == 400 && message)
		ret = error_set(err, -EUSAGE, "%s", message);
	else if (status != 404 && message)
		ret = error_set(err, -EREMOTEIO, "%s: %s", remote->url, message);
	else if (status == 414 || status == 431)
		ret = error_set(err, -EUSAGE, "the request is too long for %s; select with globs",
				remote->url);
	else
		ret = error_set(err, -EPROTO,
				"%s gave no answer of kvmstat's (HTTP status %ld); give the address that "
				"`serve --http` printed",
				remote->url, status);
	json_decref(answer);
	return ret;
}

/* Returns the answer's exit status. */
static int fetch(struct remote *remote, const char *path, struct net_response *response, struct error *err)
{
	char *url = xasprintf("%s" API_PREFIX "%s", remote->url, path);
	char zone[80];
	const struct net_request request = {
		.url = url,
		.headers = (const char *const[]){ zone, NULL },
		.token = remote->token,
		.ca_file = remote->ca_path,
		.timeout_ns = ANSWER_TIMEOUT_NS,
		.max_bytes = API_MAX_ANSWER_BYTES,
		.direct = remote->is_loopback,
		.compressed = !remote->is_loopback,
	};
	const char *exit_status;
	struct tm now;
	int ret;

	localtime_r(&(time_t){ time(NULL) }, &now);
	snprintf(zone, sizeof(zone), HEADER_ZONE ": %ld %s", now.tm_gmtoff, now.tm_zone);
	ret = net_send(remote->client, &request, response, err);
	free(url);
	if (ret < 0 && ret != -EPROTO) {
		const struct error cause = *err;

		return error_set(
			err, ret,
			"cannot ask %s; check that `serve --http` runs there, and that a certificate which "
			"the system does not trust is given as --server-ca",
			cause.message);
	}
	/* Only kvmstat sends this header, so a proxy's login page is not taken for an answer. */
	exit_status = net_header(remote->client, HEADER_EXIT_STATUS, 0);
	if (ret < 0 || !exit_status)
		return explain_refusal(remote, response, err);
	return (int)(strtoul(exit_status, NULL, 10) & 0x7f);
}

static void print_note(const char *header)
{
	json_t *json = json_loads(header, JSON_DECODE_ANY, NULL);
	struct arena arena = { 0 };
	char *rest = arena_strdup(&arena, json_string_value(json));

	while (rest && *rest)
		fprintf(stderr, "%s\n", text_printable(&arena, strsep(&rest, "\n")));
	arena_release(&arena);
	json_decref(json);
}

int remote_get(struct remote *remote, const char *request, FILE *out, struct error *err)
{
	struct net_response response;
	int ret = fetch(remote, request, &response, err);

	if (ret < 0)
		return ret;
	fwrite(response.body, 1, response.body_bytes, out);
	print_note(net_header(remote->client, HEADER_NOTE, 0) ?: "");
	return ret;
}

static const char *with_instant(const char *request, const char *name, struct instant instant,
				struct arena *arena)
{
	if (instant.kind == INSTANT_AT)
		return remote_with(request, name, time_rfc3339(instant.ns).text, arena);
	if (instant.kind == INSTANT_AGO)
		return remote_with(request, name, instant.ns ? duration_exact(instant.ns).text : "now",
				   arena);
	return request;
}

const char *remote_with_window(const char *request, struct instant since, struct instant until,
			       struct arena *arena)
{
	uint64_t now_ns = clock_ns(CLOCK_REALTIME);

	request = with_instant(request, "since", instant_as_since(since, now_ns), arena);
	return with_instant(request, "until", instant_as_until(until, since, now_ns), arena);
}

/* From the query rather than from the options, because `top` changes it as the user drills down. */
static const char *report_request(const struct query *query, struct arena *arena)
{
	const struct selection *selection = &query->selection;
	const struct report_shape *shape = &query->shape;
	const struct {
		const char *name;
		const struct strings *values;
	} lists[] = {
		{ "group-by", &shape->group_by },
		{ "sort", &shape->sort },
		{ "fields", &shape->fields },
	};
	size_t count;
	const struct setting *selected = selection_settings(selection, SELECT_ALL_PARTS, &count, arena);
	const char *request =
		arena_printf(arena, API_PACKED_REPORT "?event=%s&no-idle=%d&histogram=%d",
			     event_names[selection->event], selection->no_idle, shape->histogram);

	for (size_t i = 0; i < count; i++)
		request = remote_with(request, selected[i].def->name, selected[i].text, arena);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		for (size_t j = 0; j < lists[i].values->count; j++)
			request = remote_with(request, lists[i].name, lists[i].values->items[j], arena);
	if (shape->quantum_ns)
		request = remote_with(request, "time-quantum", duration_exact(shape->quantum_ns).text, arena);
	if (shape->limit)
		request = arena_printf(arena, "%s&limit=%llu", request, (unsigned long long)shape->limit);
	return remote_with_window(request, selection->since, selection->until, arena);
}

int remote_fill_report(struct remote *remote, struct report *report, struct error *err)
{
	struct net_response response;
	struct arena arena = { 0 };
	int ret = fetch(remote, report_request(report_query(report), &arena), &response, err);

	if (ret >= 0)
		ret = report_unpack(report, (const uint8_t *)response.body, response.body_bytes, err);
	arena_release(&arena);
	return ret;
}
