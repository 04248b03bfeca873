/* endpoint.c: puts a command's endpoint to the store, or to a server. */
#include "aggregator/queries/endpoint.h"

static bool asks_for(const struct endpoint *endpoint, const struct option_def *wanted)
{
	for (const struct option_group *const *group = endpoint->groups; *group; group++)
		for (const struct option_def *def = (*group)->defs; def->name; def++)
			if (def == wanted)
				return true;
	return false;
}

/* "14:05" and "yesterday" are in our zone, which the server does not know. */
static const char *portable_text(const struct setting *setting, struct arena *arena)
{
	struct instant instant;
	struct error err;

	if (setting->def->parse == option_instant &&
	    option_instant(&instant, setting->text, arena, &err) >= 0 && instant.kind == INSTANT_AT)
		return arena_strdup(arena, time_rfc3339(instant.ns).text);
	return setting->text;
}

static const char *with_settings(const char *request, const struct endpoint *endpoint,
				 const struct options *options, struct arena *arena)
{
	size_t count;
	const struct setting *settings = options_settings(options, &count);

	for (size_t i = 0; i < count; i++)
		if (asks_for(endpoint, settings[i].def))
			request = remote_with(request, settings[i].def->name,
					      portable_text(&settings[i], arena), arena);
	return request;
}

static int ask_server(struct remote *remote, const struct endpoint *endpoint, const struct invocation *call,
		      struct error *err)
{
	struct arena arena = { 0 };
	/* The API's default is JSON; a --format that was given comes later, and wins. */
	const char *request = remote_with(endpoint->name, "format", "table", &arena);
	int ret;

	request = with_settings(request, endpoint, call->options, &arena);
	if (call->divided) {
		request = remote_with(request, endpoint->divider, "", &arena);
		request = with_settings(request, endpoint, call->divided, &arena);
	}
	ret = remote_get(remote, request, stdout, err);
	arena_release(&arena);
	return ret;
}

static int ask_store(const struct endpoint *endpoint, const struct invocation *call, struct error *err)
{
	struct endpoint_call request = {
		.options = call->options,
		.divided = call->divided,
		.now_ns = clock_ns(CLOCK_REALTIME),
		.out = stdout,
		.aside = stderr,
	};
	int ret = store_open(&request.store, options_values(call->options, &store_options), STORE_READ, err);

	if (ret < 0)
		return ret;
	ret = endpoint->answer(&request, err);
	store_close(request.store);
	return ret;
}

int endpoint_run(const struct endpoint *endpoint, const struct invocation *call, struct error *err)
{
	struct remote *remote;
	int ret = remote_open(&remote, call->options, err);

	if (ret < 0)
		return ret;
	ret = remote ? ask_server(remote, endpoint, call, err) : ask_store(endpoint, call, err);
	remote_close(remote);
	return ret;
}
