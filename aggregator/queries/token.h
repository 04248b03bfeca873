/* token.h: the secret that opens the HTTP API. */
#pragma once

#include "common/base/error.h"

/* In the data folder. */
#define TOKEN_FILE "token"

/* Refuses what is short enough to guess, or cannot stand in a header. `source` names it in the message. */
int token_check(const char *token, const char *source, struct error *err);
/* The caller frees `*token`. */
int token_read(const char *path, char **token, struct error *err);
/* Writes a random one to `path`, which is in `folder`, unless the file exists. */
int token_create(const char *folder, const char *path, struct error *err);
/* Compares in constant time, so that timing does not tell how much of a guess was right. */
bool token_matches(const char *token, const char *offered);
