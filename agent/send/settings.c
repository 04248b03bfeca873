/* settings.c: the options of the commands that send, and their defaults. */
#include "agent/send/settings.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/send/state.h"

#define DEFAULT_KEY_FILE "/etc/kvmstat/agent.key"
#define DEFAULT_GROUP "default"
/* The rest of SUMMARY_MAX_LABELS is for those that the agent adds. */
#define MAX_USER_LABELS 100
/* Less than these is a number whose unit was forgotten. */
#define LEAST_SPOOL_BYTES (16 * 1024)
#define LEAST_TIMEOUT_NS (10 * NS_PER_MS)

struct sender_config {
	struct strings aggregators;
	const char *key_file, *host, *host_group, *state_dir;
	struct labels labels;
	uint64_t spool_bytes, reply_timeout_ns;
	bool ephemeral;
};

static const char *trimmed(const char *text, size_t length, struct arena *arena)
{
	for (; length && *text == ' '; length--)
		text++;
	while (length && text[length - 1] == ' ')
		length--;
	return arena_strndup(arena, text, length);
}

static int option_label(void *field, const char *text, struct arena *arena, struct error *err)
{
	const char *equals = strchr(text, '=');
	struct labels *labels = field;

	if (!equals || equals == text)
		return error_set(err, -EUSAGE, "\"%s\" is not a label; write KEY=VALUE, as in rack=b12",
				 text);
	if (labels->count >= MAX_USER_LABELS)
		return error_set(err, -EUSAGE, "more than the limit of %d labels", MAX_USER_LABELS);
	labels_set(labels, trimmed(text, equals - text, arena),
		   trimmed(equals + 1, strlen(equals + 1), arena), arena);
	return 0;
}

int sender_option_quantum(void *field, const char *text, struct arena *arena, struct error *err)
{
	int ret = option_duration(field, text, arena, err);

	if (ret >= 0 && NS_PER_HOUR % *(uint64_t *)field)
		return error_set(err, -EUSAGE,
				 "%s does not divide a minute or an hour; try 1s, 10s, 1m or 5m", text);
	return ret;
}

static int option_spool_size(void *field, const char *text, struct arena *arena, struct error *err)
{
	int ret = option_bytes(field, text, arena, err);

	if (ret >= 0 && *(uint64_t *)field < LEAST_SPOOL_BYTES)
		return error_set(err, -EUSAGE, "%s is less than %dK; write a number and a unit, as in 256M",
				 text, LEAST_SPOOL_BYTES / 1024);
	return ret;
}

static int option_timeout(void *field, const char *text, struct arena *arena, struct error *err)
{
	int ret = option_duration(field, text, arena, err);

	if (ret >= 0 && *(uint64_t *)field < LEAST_TIMEOUT_NS)
		return error_set(err, -EUSAGE, "%s is too short; write a number and a unit, as in 15s",
				 duration_exact(*(uint64_t *)field).text);
	return ret;
}

#define FIELD(name) offsetof(struct sender_config, name)

static const struct option_def defs[] = {
	{ "aggregator", "ENDPOINT", option_list, FIELD(aggregators),
	  "where to send: HOST, HOST:PORT or ipc://PATH. Several are tried in order, and must serve one "
	  "store" },
	{ "key-file", "FILE", option_text, FIELD(key_file),
	  "the key from `kvmstat-agg enroll`, which TCP needs (default: " DEFAULT_KEY_FILE ")" },
	{ "host", "NAME", option_text, FIELD(host),
	  "this host's name in reports (default: the key's host, or else the machine's name)" },
	{ "host-group", "NAME", option_text, FIELD(host_group),
	  "this host's group (default: the key's group, or else \"" DEFAULT_GROUP "\")" },
	{ "label", "KEY=VALUE", option_label, FIELD(labels), "a label for this host; repeatable" },
	{ "ephemeral", NULL, option_flag, FIELD(ephemeral),
	  "when `run` stops cleanly, retire this host at once, as for one that is autoscaled; otherwise it "
	  "is expected back" },
	{ "state-dir", "DIR", option_text, FIELD(state_dir),
	  "where `run` spools what is not yet acknowledged, in a folder for each --host",
	  "/var/lib/kvmstat-agent" },
	{ "spool-size", "SIZE", option_spool_size, FIELD(spool_bytes),
	  "the most that the spool may hold; past that the oldest summaries go", "256M" },
	{ "reply-timeout", "DURATION", option_timeout, FIELD(reply_timeout_ns),
	  "how long an aggregator may take to answer before the next is tried", "15s" },
	{ 0 },
};

const struct option_group sender_options = { "Sending", defs, sizeof(struct sender_config) };

bool sender_is_configured(const struct sender_config *config)
{
	return config->aggregators.count;
}

int sender_probe_spool(const struct sender_config *config, struct error *err)
{
	return agent_state_probe(config->state_dir, err);
}

static int parse_address(const char *text, struct address *address, struct arena *arena, struct error *err)
{
	struct stat status;

	if (address_parse(text, address, arena, err) < 0)
		return -EUSAGE;
	if (!address->path && !strcmp(address->host, "*"))
		return error_set(err, -EUSAGE, "\"%s\" names no host; write HOST:%s", text, address->port);
	if (!address->path && !address->port[strspn(address->port, "0")])
		return error_set(err, -EUSAGE, "\"%s\" has port 0; give the one that `serve` logs", text);
	if (address->path && stat(address->path, &status) == 0 && S_ISDIR(status.st_mode))
		return address_parse(arena_printf(arena, "%s/" ADDRESS_SOCKET_FILE, address->text), address,
				     arena, err);
	return 0;
}

static int load_addresses(struct send_settings *settings, const struct strings *texts, struct arena *arena,
			  struct error *err)
{
	struct address *addresses = ARENA_NEW(arena, struct address, texts->count);

	if (!texts->count)
		return error_set(err, -EUSAGE,
				 "no aggregator to send to; give --aggregator HOST, or set it "
				 "in " AGENT_DEFAULT_CONFIG);
	for (size_t i = 0; i < texts->count; i++)
		if (parse_address(texts->items[i], &addresses[i], arena, err) < 0)
			return error_wrap(err, -EUSAGE, "--aggregator: ");
	settings->addresses = addresses;
	settings->address_count = texts->count;
	return 0;
}

static int load_key(struct send_settings *settings, const char *path, struct arena *arena, struct error *err)
{
	struct agent_key *key = ARENA_NEW(arena, struct agent_key, 1);
	bool needed = false;

	for (size_t i = 0; i < settings->address_count; i++)
		needed |= !settings->addresses[i].path;
	if (!path && !needed)
		return 0;
	if (!path && access(DEFAULT_KEY_FILE, F_OK) < 0 && errno == ENOENT)
		return error_set(err, -EUSAGE,
				 "sending over TCP needs a key: on the aggregator run `kvmstat-agg enroll "
				 "--host-group NAME > agent.key`, and give that file as --key-file");
	settings->key_path = arena_strdup(arena, path ?: DEFAULT_KEY_FILE);
	settings->key = key;
	return agent_key_read(settings->key_path, key, err);
}

static int load_identity(struct send_settings *settings, const struct sender_config *config,
			 struct arena *arena, struct error *err)
{
	const struct agent_key *key = settings->key;
	char machine[HOST_NAME_MAX + 1] = "";
	const char *usual_host = key && *key->host ? key->host : machine;
	const char *usual_group = key ? key->host_group : DEFAULT_GROUP;
	struct summary empty = { .length_ns = 1 };

	gethostname(machine, sizeof(machine) - 1);
	empty.host = settings->host = arena_strdup(arena, config->host ?: usual_host);
	empty.host_group = settings->host_group = arena_strdup(arena, config->host_group ?: usual_group);
	empty.labels = settings->labels = labels_copy(&config->labels, arena);
	return summary_check(&empty, err) < 0 ? -EUSAGE : 0;
}

int send_settings_load(struct send_settings *settings, const struct sender_config *config,
		       struct arena *arena, struct error *err)
{
	int ret;

	*settings = (struct send_settings){ .state_dir = arena_strdup(arena, config->state_dir),
					    .spool_bytes = config->spool_bytes,
					    .reply_timeout_ns = config->reply_timeout_ns,
					    .ephemeral = config->ephemeral };
	ret = load_addresses(settings, &config->aggregators, arena, err);
	if (ret >= 0)
		ret = load_key(settings, config->key_file, arena, err);
	return ret < 0 ? ret : load_identity(settings, config, arena, err);
}
