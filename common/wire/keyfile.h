/* keyfile.h: CURVE keys, and the files that hold the secret ones. */
#pragma once

#include <stdio.h>

#include "common/base/error.h"
#include "common/model/summary_check.h"

#define KEY_FILE_VERSION 1
#define KEY_BYTES 32

/* In hexadecimal: unlike ZeroMQ's Z85, that survives INI comments, shells and templates. */
struct key_text {
	char text[2 * KEY_BYTES + 1];
};

struct key {
	uint8_t bytes[KEY_BYTES];
};

struct key_pair {
	struct key public, secret;
};

/* Only after a call that reads a key file, which loads libzmq. */
struct key_pair key_pair_new(void);
struct key_text key_to_text(const struct key *key);
bool key_from_text(const char *text, struct key *key);
/* The short name of a public key in `keys`, `hosts` and logs: the start of its text. */
struct key_text key_id(const struct key *public);

/* All that an agent needs besides the address. */
struct agent_key {
	struct key_pair pair;
	struct key server;
	char host_group[SUMMARY_MAX_HOST_BYTES + 1];
	char host[SUMMARY_MAX_HOST_BYTES + 1]; /* "" if it is good for any host of the group */
};

/* Refuses a file that others can read. */
int agent_key_read(const char *path, struct agent_key *key, struct error *err);
/* Its names must hold no double quote and no control character. */
void agent_key_print(FILE *out, const struct agent_key *key);
/* Makes a ZeroMQ socket, before it connects, a CURVE client with this key. */
void agent_key_apply(const struct agent_key *key, void *socket);

#define SERVER_KEY_FILE "server.key"

/* The aggregator's own, which only its owner may have access to. -ENOENT if there is none. */
int server_key_read(const char *data_dir, struct key_pair *pair, struct error *err);
/* After that failed with -ENOENT. Of two processes that make it at once, both get the first one's. */
int server_key_make(const char *data_dir, struct key_pair *pair, struct error *err);
