/*
 * server_key.h: the one key pair that all aggregators of a store must share, since key files name it.
 *
 * The secret half is a file in the data folder. The store has the public half, so that an aggregator with
 * another key, which no agent could reach, is told so.
 */
#pragma once

#include "aggregator/receive/keys.h"

/* Makes the pair, unless agents' keys that are still in force name one. */
int server_key_pair(struct store *store, const char *data_dir, struct key_pair *pair, struct error *err);
/* The same, but it also works in a data folder that lacks the secret half. */
int server_key_public(struct store *store, const char *data_dir, struct key *public, struct error *err);
/* Follows server_key_pair, which leaves the store as it is, once `serve` is sure to run. */
int server_key_record(struct store *store, const struct key *public, struct error *err);
/* Lets the store take whichever key pair it is next served with. */
int server_key_forget(struct store *store, struct error *err);
