/* endpoint.c: runs a command's endpoint on the store, or with --server on a running aggregator. */
#include "aggregator/queries/endpoint.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "common/base/text.h"

/* It is empty if the server was named in the configuration file. */
static int option_words(void *field, const char *text, struct arena *arena, struct error *err)
{
	*(const char **)field = text_printable(arena, text);
	return 0;
}

const struct option_group endpoint_client_options = {
	"Client",
	(const struct option_def[]){
		{ "store-options", "WORDS", option_words, 0, "what each command in the answer repeats" },
		{ 0 },
	},
	sizeof(const char *),
};

static bool has_option(const struct option_group *group, const struct option_def *wanted)
{
	for (const struct option_def *def = group->defs; def->name; def++)
		if (def == wanted)
			return true;
	return false;
}

static const char *with_whole_path(const struct setting *setting, struct arena *arena)
{
	const char *argument = setting->def->argument ?: "";
	char folder[PATH_MAX];

	if ((strcmp(argument, "DIR") && strcmp(argument, "FILE")) || !*setting->text ||
	    *setting->text == '/' || !getcwd(folder, sizeof(folder)))
		return setting->text;
	return arena_printf(arena, "%s/%s", folder, setting->text);
}

const char *endpoint_store_options(const struct invocation *invocation)
{
	struct arena *arena = options_arena(invocation->options);
	const char *words = "";
	size_t count;
	const struct setting *settings = options_settings(invocation->options, &count);

	for (const struct setting *setting = settings; setting < settings + invocation->typed_count;
	     setting++)
		if (has_option(&store_options, setting->def) || has_option(&remote_options, setting->def) ||
		    !strcmp(setting->def->name, "config"))
			words = arena_printf(
				arena, "%s %s", words,
				option_for_shell(setting->def->name, with_whole_path(setting, arena), arena));
	return words;
}

const char *endpoint_call_store_options(const struct endpoint_call *call)
{
	return options_given(call->options, "store-options")
		       ? *(const char **)options_values(call->options, &endpoint_client_options)
		       : call->store_options;
}

static bool takes_option(const struct api_endpoint *endpoint, const struct option_def *wanted)
{
	for (const struct option_group *const *group = endpoint->groups; *group; group++)
		if (has_option(*group, wanted))
			return true;
	return false;
}

/* `window` changes only as far as the options say, since the second side of a diff inherits the first's. */
static const char *with_settings(const char *request, const struct api_endpoint *endpoint,
				 const struct options *options, struct selection *window, struct arena *arena)
{
	size_t count;
	const struct setting *settings = options_settings(options, &count);

	for (const struct setting *setting = settings; setting < settings + count; setting++) {
		const char *name = setting->def->name;

		if (!takes_option(endpoint, setting->def))
			continue;
		if (!strcmp(name, "since"))
			window->since = *(const struct instant *)options_field(options, name);
		else if (!strcmp(name, "until"))
			window->until = *(const struct instant *)options_field(options, name);
		else
			request = remote_with(request, name, setting->text, arena);
	}
	return remote_with_window(request, window->since, window->until, arena);
}

static int ask_server(struct remote *remote, const struct api_endpoint *endpoint,
		      const struct invocation *invocation, struct error *err)
{
	struct arena arena = { 0 };
	/* The API's default is JSON; a --format that was given comes later, and wins. */
	const char *request = remote_with(endpoint->name, "format", "table", &arena);
	struct selection window = { 0 };
	int ret;

	request = with_settings(request, endpoint, invocation->options, &window, &arena);
	if (takes_option(endpoint, endpoint_client_options.defs))
		request = remote_with(request, "store-options", endpoint_store_options(invocation), &arena);
	if (invocation->divided) {
		request = remote_with(request, endpoint->divider, "", &arena);
		request = with_settings(request, endpoint, invocation->divided, &window, &arena);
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
		.store_options = endpoint_store_options(invocation),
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
