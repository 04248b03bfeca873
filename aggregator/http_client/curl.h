/* curl.h: HTTP and HTTPS requests through libcurl, which is loaded when the first client is made. */
#pragma once

#include <stdatomic.h>

#include "common/base/arena.h"
#include "common/base/error.h"

#define NET_DEFAULT_MAX_BYTES ((size_t)256 * 1024 * 1024)

/* Only `url` and `timeout_ns` are needed. Certificates are always checked, and redirects never followed. */
struct net_request {
	const char *url;	    /* may hold USER:PASSWORD@ */
	const char *const *headers; /* "Name: value", ending with NULL */
	const void *body;	    /* NULL for a GET, else it is POSTed */
	size_t body_bytes;
	const char *user, *password; /* basic authentication */
	const char *token;	     /* or a bearer token */
	const char *ca_file;	     /* trusted in place of the system's authorities */
	uint64_t timeout_ns;	     /* for all of it; 0 limits only the wait for a connection */
	size_t max_bytes;	     /* of a collected response; 0 is NET_DEFAULT_MAX_BYTES */
	const atomic_bool *cancel;   /* once true, the request ends within a second with -ECANCELED */
	bool direct;		     /* through no proxy, whatever the environment says */
	bool compressed;	     /* lets the server compress the response */

	/* Takes the body of a 2xx response piece by piece, so that it is not collected. May fail. */
	int (*on_data)(void *context, const char *data, size_t size_bytes, struct error *err);
	void *context;
};

struct net_response {
	long status; /* 0 if there was no answer */
	/* Followed by a NUL. The client owns it, until its next request. */
	const char *body;
	size_t body_bytes;
};

/* Belongs to one thread at a time, and keeps its connections open. */
struct net_client;

int net_client_new(struct net_client **out, struct error *err);
void net_client_free(struct net_client *client);

/*
 * Returns 0 for a 2xx status. Any other is -EPROTO, with `response` filled in and the start of its body in
 * the message. With no answer: -ETIMEDOUT, -ECONNREFUSED, -EFBIG, -ECANCELED, -EIO or what on_data returned.
 * Messages name the server as net_url_shown does.
 */
int net_send(struct net_client *client, const struct net_request *request, struct net_response *response,
	     struct error *err);

/* The header of that name and `index` in the last response, until the next call on the client; or NULL. */
const char *net_header(struct net_client *client, const char *name, size_t index);

/* Fails with -EUSAGE unless it is an http:// or https:// URL. The message does not repeat it. */
int net_url_check(const char *url, struct error *err);
/* "https://host:port", for people: the user, the path and the query may all hold secrets. */
const char *net_url_shown(const char *url, struct arena *arena);
/* NULL if the URL is not valid. */
const char *net_url_host(const char *url, struct arena *arena);
/* Percent-encodes a name or a value of a query. Needs no libcurl. */
const char *net_escape(const char *text, struct arena *arena);
/* Undoes that. */
const char *net_unescape(const char *text, struct arena *arena);
