/* question.c: puts a command's question to the store, or to a server. */
#include "aggregator/net/question.h"

static bool asks_for(const struct question *question, const struct option_def *wanted)
{
	for (const struct option_group *const *group = question->groups; *group; group++)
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

static const char *with_settings(const char *request, const struct question *question,
				 const struct options *options, struct arena *arena)
{
	size_t count;
	const struct setting *settings = options_settings(options, &count);

	for (size_t i = 0; i < count; i++)
		if (asks_for(question, settings[i].def))
			request = remote_with(request, settings[i].def->name,
					      portable_text(&settings[i], arena), arena);
	return request;
}

static int ask_server(struct remote *remote, const struct question *question, const struct invocation *call,
		      struct error *err)
{
	struct arena arena = { 0 };
	/* The API's default is JSON; a --format that was given comes later, and wins. */
	const char *request = remote_with(question->name, "format", "table", &arena);
	int ret;

	request = with_settings(request, question, call->options, &arena);
	if (call->divided) {
		request = remote_with(request, question->divider, "", &arena);
		request = with_settings(request, question, call->divided, &arena);
	}
	ret = remote_get(remote, request, stdout, err);
	arena_release(&arena);
	return ret;
}

static int ask_store(const struct question *question, const struct invocation *call, struct error *err)
{
	struct asking asking = {
		.options = call->options,
		.divided = call->divided,
		.now_ns = clock_ns(CLOCK_REALTIME),
		.out = stdout,
		.aside = stderr,
	};
	int ret = store_open(&asking.store, options_values(call->options, &store_options), STORE_READ, err);

	if (ret < 0)
		return ret;
	ret = question->answer(&asking, err);
	store_close(asking.store);
	return ret;
}

int question_run(const struct question *question, const struct invocation *call, struct error *err)
{
	struct remote *remote;
	int ret = remote_open(&remote, call->options, err);

	if (ret < 0)
		return ret;
	ret = remote ? ask_server(remote, question, call, err) : ask_store(question, call, err);
	remote_close(remote);
	return ret;
}
