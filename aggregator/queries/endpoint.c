/* endpoint.c: runs a command's endpoint on the store, or with --server on a running aggregator. */
#include "aggregator/queries/endpoint.h"

static bool takes_option(const struct api_endpoint *endpoint, const struct option_def *wanted)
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

static const char *with_settings(const char *request, const struct api_endpoint *endpoint,
				 const struct options *options, struct arena *arena)
{
	size_t count;
	const struct setting *settings = options_settings(options, &count);

	for (size_t i = 0; i < count; i++)
		if (takes_option(endpoint, settings[i].def))
			request = remote_with(request, settings[i].def->name,
					      portable_text(&settings[i], arena), arena);
	return request;
}

static int ask_server(struct remote *remote, const struct api_endpoint *endpoint,
		      const struct invocation *invocation, struct error *err)
{
	struct arena arena = { 0 };
	/* The API's default is JSON; a --format that was given comes later, and wins. */
	const char *request = remote_with(endpoint->name, "format", "table", &arena);
	int ret;

	request = with_settings(request, endpoint, invocation->options, &arena);
	if (invocation->divided) {
		request = remote_with(request, endpoint->divider, "", &arena);
		request = with_settings(request, endpoint, invocation->divided, &arena);
	}
	ret = remote_get(remote, request, stdout, err);
	arena_release(&arena);
	return ret;
}

static int ask_store(const struct api_endpoint *endpoint, const struct invocation *invocation,
		     struct error *err)
{
	struct endpoint_call call = {
		.options = invocation->options,
		.divided = invocation->divided,
		.now_ns = clock_ns(CLOCK_REALTIME),
		.out = stdout,
		.aside = stderr,
	};
	int ret =
		store_open(&call.store, options_values(invocation->options, &store_options), STORE_READ, err);

	if (ret < 0)
		return ret;
	ret = endpoint->answer(&call, err);
	store_close(call.store);
	return ret;
}

int endpoint_run(const struct api_endpoint *endpoint, const struct invocation *invocation, struct error *err)
{
	struct remote *remote;
	int ret = remote_open(&remote, invocation->options, err);

	if (ret < 0)
		return ret;
	ret = remote ? ask_server(remote, endpoint, invocation, err) : ask_store(endpoint, invocation, err);
	remote_close(remote);
	return ret;
}
