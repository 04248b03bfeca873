/* config.h: reads an INI file as people save it: configuration and key files alike. */
#pragma once

#include "common/base/error.h"

#define CONFIG_MAX_BYTES (1024 * 1024)

struct config_entry {
	const char *section; /* its first word, in lower case: "alert"; "" above the first section */
	const char *title;   /* the rest of the section's name, as written; or "" */
	const char *key;     /* in lower case, with - for _; NULL when the entry is the section's own line */
	const char *value;   /* without the quotes and spaces around it */
	int line;
	const char *written_key; /* `key` with its case, dashes and underscores as written */
	char separator;		 /* '=' or ':'; 0 after a key that stands alone */
};

typedef int config_visitor(void *context, const struct config_entry *entry, struct error *err);

/* Stops at the first failure, and puts "PATH:LINE: " before its message. */
int config_read(const char *path, config_visitor *visit, void *context, struct error *err);
/* The same for `length` bytes that have been read from `path`, with a NUL after them. It changes them. */
int config_parse(const char *path, char *text, size_t length, config_visitor *visit, void *context,
		 struct error *err);

/* Refuses a file that users other than its owner and group can read, and gives the chmod to run. */
int config_check_secret(const char *path, struct error *err);
/* The first line of such a file (a password, a token), trimmed. The caller frees `*secret`. */
int config_read_secret(const char *path, char **secret, struct error *err);
