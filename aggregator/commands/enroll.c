/* enroll.c: `kvmstat-agg enroll` makes a key file for agents, and has the store accept it. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "aggregator/receive/server_key.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/cli/command.h"

struct enroll_config {
	const char *host_group, *host;
};

static int option_name(void *field, const char *text, struct arena *arena, struct error *err)
{
	if (summary_check_name("the name", text, err) < 0)
		return -EUSAGE;
	if (strchr(text, '"') || strcmp(text_printable(arena, text), text))
		return error_set(err, -EUSAGE, "the name must hold no double quote and no control character");
	return option_text(field, text, arena, err);
}

static const struct option_def defs[] = {
	{ "host-group", "NAME", option_name, offsetof(struct enroll_config, host_group),
	  "the group that the key is good for" },
	{ "host", "NAME", option_name, offsetof(struct enroll_config, host),
	  "the one host that it is good for (default: any of the group)" },
	{ 0 },
};

static const struct option_group enroll_options = { "Key", defs, sizeof(struct enroll_config) };

/* The shell made the file by the umask, and no secret has been written to it yet. */
static int make_output_private(struct error *err)
{
	struct stat status;

	if (fstat(STDOUT_FILENO, &status) < 0 || !S_ISREG(status.st_mode) || !(status.st_mode & S_IRWXO))
		return 0;
	if (fchmod(STDOUT_FILENO, 0600) < 0)
		return error_set(
			err, -errno,
			"others can read the output file, and that cannot be changed: %m; run `umask 077` "
			"first and write to a new file");
	return 0;
}

static int enroll(struct store *store, const struct key *server, const struct enroll_config *config,
		  struct error *err)
{
	struct agent_key file = { .pair = key_pair_new(), .server = *server };
	struct key_text id = key_id(&file.pair.public);
	struct enrolled_key key = { id.text, file.pair.public, config->host_group, config->host ?: "",
				    clock_ns(CLOCK_REALTIME) };
	int ret = keys_put(store, &key, err);

	if (ret < 0)
		return ret;
	snprintf(file.host_group, sizeof(file.host_group), "%s", key.host_group);
	snprintf(file.host, sizeof(file.host), "%s", key.host);
	agent_key_print(stdout, &file);
	if (fflush(stdout))
		return error_set(err, -errno, "cannot write the key file: %m; enroll again, and revoke %s",
				 id.text);
	log_info("enrolled key %s for %s%s of group %s", id.text, *key.host ? "host " : "any host", key.host,
		 key.host_group);
	return 0;
}

static int run(const struct invocation *call, struct error *err)
{
	const struct enroll_config *config = options_values(call->options, &enroll_options);
	const struct store_config *where = options_values(call->options, &store_options);
	struct store *store = NULL;
	struct key server;
	int ret;

	if (!config->host_group)
		return error_set(err, -EUSAGE, "a key is for one group; give --host-group NAME");
	ret = make_output_private(err);
	if (ret >= 0)
		ret = store_open(&store, where, STORE_CREATE, err);
	if (ret >= 0)
		ret = server_key_public(store, where->data_dir, &server, err);
	if (ret >= 0)
		ret = enroll(store, &server, config, err);
	store_close(store);
	return ret;
}

const struct command agg_enroll_command = {
	.name = "enroll",
	.summary = "make a key file with which agents may connect",
	.description =
		"Prints a key file, which holds all that an agent needs besides the address. It works at "
		"once, and `serve` need not be running. The aggregator keeps only the public half.\n\n"
		"  kvmstat-agg enroll --host-group prod > agent.key",
	.groups = { &enroll_options, &store_options },
	.default_config = AGG_DEFAULT_CONFIG,
	.run = run,
};
