/* listener.h: the socket that --http names. */
#pragma once

#include "common/cli/options.h"

struct http_address {
	const char *host; /* without brackets; NULL if none was given */
	const char *port;
};

/* Into a struct http_address: "9463" and ":9463" on loopback, "HOST:9463", "[::1]:9463", or "HOST". */
option_parser option_http_address;

/* Returns a listening socket, and in `*url` its address for a browser. Without `tls`, only on loopback. */
int listener_open(const struct http_address *address, bool tls, char **url, struct error *err);
