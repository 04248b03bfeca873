/* keyfile.c: CURVE keys, and the files that hold the secret ones. */
#include "common/wire/keyfile.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/owner.h"
#include "common/cli/config.h"
#include "common/cli/options.h"
#include "common/wire/zeromq.h"

#define ID_DIGITS 12
#define LONGEST_WORD_SHOWN 20
#define Z85_BYTES 41

enum field { FIELD_VERSION, FIELD_SECRET, FIELD_SERVER, FIELD_GROUP, FIELD_HOST, FIELD_ID, FIELD_COUNT };

static const char *const field_names[FIELD_COUNT] = { "version",    "secret-key", "server-key",
						      "host-group", "host",	  "id" };

/* What either kind of file holds. */
struct key_file {
	struct agent_key key;
	struct key_text id;
	bool has[FIELD_COUNT];
};

static void derive_public(struct key_pair *pair)
{
	char secret[Z85_BYTES], public[Z85_BYTES];

	libzmq.zmq_z85_encode(secret, pair->secret.bytes, KEY_BYTES);
	/* It fails only in a libzmq built without CURVE, where nothing of ours could be kept secret. */
	if (libzmq.zmq_curve_public(public, secret) < 0)
		abort();
	libzmq.zmq_z85_decode(pair->public.bytes, public);
}

struct key_pair key_pair_new(void)
{
	struct key_pair pair;

	arc4random_buf(pair.secret.bytes, KEY_BYTES);
	derive_public(&pair);
	return pair;
}

struct key_text key_to_text(const struct key *key)
{
	struct key_text hex;

	for (size_t i = 0; i < KEY_BYTES; i++)
		snprintf(hex.text + 2 * i, 3, "%02x", key->bytes[i]);
	return hex;
}

bool key_from_text(const char *text, struct key *key)
{
	if (strlen(text) != 2 * KEY_BYTES || strspn(text, "0123456789abcdefABCDEF") != 2 * KEY_BYTES)
		return false;
	for (size_t i = 0; i < KEY_BYTES; i++)
		key->bytes[i] = strtoul((char[]){ text[2 * i], text[2 * i + 1], 0 }, NULL, 16);
	return true;
}

struct key_text key_id(const struct key *public)
{
	struct key_text id = key_to_text(public);

	id.text[ID_DIGITS] = 0;
	return id;
}

static int read_name(const struct config_entry *entry, char *name, struct error *err)
{
	if (summary_check_name(entry->key, entry->value, err) < 0)
		return -EINVAL;
	snprintf(name, SUMMARY_MAX_HOST_BYTES + 1, "%s", entry->value);
	return 0;
}

static int read_key(const struct config_entry *entry, struct key *key, struct error *err)
{
	if (!key_from_text(entry->value, key))
		return error_set(err, -EINVAL, "%s must be %d hexadecimal digits; copy the file again",
				 entry->key, 2 * KEY_BYTES);
	return 0;
}

static int read_entry(void *context, const struct config_entry *entry, struct error *err)
{
	struct key_file *file = context;
	int field = entry->key ? OPTION_CHOOSE("key", entry->key, field_names, err) : FIELD_COUNT;

	/* A long word that is out of place may be the secret, which must not reach a log. */
	if (field < 0 && strlen(entry->key) > LONGEST_WORD_SHOWN)
		error_format(err, "each line must be NAME = VALUE");
	if (field < 0)
		return error_wrap(err, -EINVAL, "not a key file from `kvmstat-agg enroll`: ");
	if (field == FIELD_COUNT)
		return 0;
	if (file->has[field])
		return error_set(err, -EINVAL, "%s is there twice; a key file holds one key", entry->key);
	file->has[field] = true;
	switch (field) {
	case FIELD_VERSION:
		if (strcmp(entry->value, "1"))
			return error_set(
				err, -EINVAL,
				"the key file is of version %.8s, and this release reads version %d; "
				"upgrade it",
				entry->value, KEY_FILE_VERSION);
		return 0;
	case FIELD_SECRET:
		return read_key(entry, &file->key.pair.secret, err);
	case FIELD_SERVER:
		return read_key(entry, &file->key.server, err);
	case FIELD_GROUP:
		return read_name(entry, file->key.host_group, err);
	case FIELD_HOST:
		return read_name(entry, file->key.host, err);
	default:
		snprintf(file->id.text, sizeof(file->id.text), "%s", entry->value);
		return 0;
	}
}

/* The fields up to `last_needed` must be there. */
static int read_file(const char *path, enum field last_needed, struct key_file *file, struct error *err)
{
	int ret = libzmq_load(err);

	if (ret >= 0)
		ret = config_check_secret(path, err);
	if (ret >= 0)
		ret = config_read(path, read_entry, file, err);
	if (ret < 0)
		return ret == -EUSAGE ? -EINVAL : ret;
	for (enum field field = 0; field <= last_needed; field++)
		if (!file->has[field])
			return error_set(err, -EINVAL, "%s has no %s; %s", path, field_names[field],
					 last_needed == FIELD_SECRET ? "restore it from a backup"
								     : "make a key file with `kvmstat-agg "
								       "enroll --host-group NAME > FILE`");
	derive_public(&file->key.pair);
	if (file->has[FIELD_ID] && strcasecmp(file->id.text, key_id(&file->key.pair.public).text))
		return error_set(err, -EINVAL,
				 "%s is damaged: its secret-key is not that of its id; copy it again", path);
	return 0;
}

int agent_key_read(const char *path, struct agent_key *key, struct error *err)
{
	struct key_file file = { 0 };
	int ret = read_file(path, FIELD_GROUP, &file, err);

	if (ret >= 0)
		*key = file.key;
	return ret;
}

static void print_secret(FILE *out, const struct key_pair *pair)
{
	fprintf(out, "version = %d\nid = %s\nsecret-key = %s\n", KEY_FILE_VERSION, key_id(&pair->public).text,
		key_to_text(&pair->secret).text);
}

static void print_name(FILE *out, const char *key, const char *name)
{
	bool plain = !name[strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_")];

	fprintf(out, plain ? "%s = %s\n" : "%s = \"%s\"\n", key, name);
}

void agent_key_print(FILE *out, const struct agent_key *key)
{
	fputs("# A key for `kvmstat-agent --key-file`. Keep it secret: chmod 600.\n", out);
	print_secret(out, &key->pair);
	fprintf(out, "server-key = %s\n", key_to_text(&key->server).text);
	print_name(out, "host-group", key->host_group);
	if (*key->host)
		print_name(out, "host", key->host);
}

void agent_key_apply(const struct agent_key *key, void *socket)
{
	/* Going on without them would mean sending in the clear. */
	if (libzmq.zmq_setsockopt(socket, ZMQ_CURVE_SERVERKEY, key->server.bytes, KEY_BYTES) < 0 ||
	    libzmq.zmq_setsockopt(socket, ZMQ_CURVE_PUBLICKEY, key->pair.public.bytes, KEY_BYTES) < 0 ||
	    libzmq.zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, key->pair.secret.bytes, KEY_BYTES) < 0)
		abort();
}

int server_key_read(const char *data_dir, struct key_pair *pair, struct error *err)
{
	char *path = xasprintf("%s/" SERVER_KEY_FILE, data_dir);
	struct key_file file = { 0 };
	struct stat status;
	int ret;

	/* Stricter than for other secrets: the folder's group may run reports, and no more. */
	if (stat(path, &status) == 0 && status.st_mode & (S_IRWXG | S_IRWXO))
		ret = error_set(err, -EPERM, "%s is secret, but others can read it; run: chmod 600 %s", path,
				path);
	else
		ret = read_file(path, FIELD_SECRET, &file, err);
	if (ret >= 0)
		*pair = file.key.pair;
	free(path);
	return ret;
}

int server_key_make(const char *data_dir, struct key_pair *pair, struct error *err)
{
	struct key_pair made = key_pair_new();
	char *draft = xasprintf("%s/" SERVER_KEY_FILE ".XXXXXX", data_dir);
	int dir_fd = open(data_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int fd = dir_fd < 0 ? -1 : mkostemp(draft, O_CLOEXEC);
	FILE *out = fd < 0 ? NULL : fdopen(fd, "w");
	int ret = 0;

	if (out) {
		owner_inherit(fd, data_dir);
		fputs("# The secret key of kvmstat-agg. Without it, every agent needs a new key file.\n",
		      out);
		print_secret(out, &made);
	}
	/* A link makes the file appear whole, and never replaces one. */
	if (!out || fflush(out) || fsync(fd) < 0 ||
	    (linkat(AT_FDCWD, draft, dir_fd, SERVER_KEY_FILE, 0) < 0 && errno != EEXIST) || fsync(dir_fd) < 0)
		ret = error_set(err, -errno,
				"cannot make %s/" SERVER_KEY_FILE
				": %m; run this as the owner of that folder",
				data_dir);
	if (out) {
		fclose(out);
		unlink(draft);
	}
	if (dir_fd >= 0)
		close(dir_fd);
	free(draft);
	return ret < 0 ? ret : server_key_read(data_dir, pair, err);
}
