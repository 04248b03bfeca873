/* listener.c: reads the address of --http, and listens on it. */
#include "aggregator/http/listener.h"

#include <netdb.h>
#include <string.h>
#include <unistd.h>

#include "aggregator/http_client/loopback.h"
#include "common/base/text.h"

#define DEFAULT_HOST "127.0.0.1"
#define DEFAULT_PORT "9463"

int option_http_address(void *field, const char *text, struct arena *arena, struct error *err)
{
	struct http_address *address = field;
	const char *host = text, *rest;
	size_t host_bytes;
	u128 port;

	if (text[0] == '[' && (rest = strchr(text, ']'))) {
		host_bytes = rest++ - ++host;
	} else {
		host_bytes = text[strspn(text, "0123456789")] ? strcspn(text, ":") : 0;
		rest = text + host_bytes;
	}
	address->host = host_bytes ? arena_strndup(arena, host, host_bytes) : DEFAULT_HOST;
	address->port = host_bytes && !*rest ? DEFAULT_PORT : rest + (*rest == ':');
	if (!text_to_u128(address->port, strlen(address->port), &port) || port > UINT16_MAX)
		return error_set(
			err, -EUSAGE,
			"'%s' is no address; give PORT, HOST:PORT or [IPV6]:PORT, such as " DEFAULT_PORT,
			text);
	return 0;
}

static char *page_url(int fd, const char *host, bool tls)
{
	struct sockaddr_storage bound;
	socklen_t bound_bytes = sizeof(bound);
	char port[NI_MAXSERV] = "", machine[NI_MAXHOST] = "";
	bool brackets;

	getsockname(fd, (struct sockaddr *)&bound, &bound_bytes);
	getnameinfo((struct sockaddr *)&bound, bound_bytes, NULL, 0, port, sizeof(port), NI_NUMERICSERV);
	/* Nobody can browse to "every address". */
	if (strcmp(host, "0.0.0.0") == 0 || strcmp(host, "::") == 0) {
		gethostname(machine, sizeof(machine) - 1);
		host = machine;
	}
	brackets = strchr(host, ':');
	return xasprintf("%s://%s%s%s:%s/", tls ? "https" : "http", brackets ? "[" : "", host,
			 brackets ? "]" : "", port);
}

static int listen_on(const struct addrinfo *where, const struct http_address *address, bool tls,
		     struct error *err)
{
	char numeric[NI_MAXHOST] = "";
	int fd, ret;

	getnameinfo(where->ai_addr, where->ai_addrlen, numeric, sizeof(numeric), NULL, 0, NI_NUMERICHOST);
	if (!tls && !host_is_loopback(numeric))
		return error_set(
			err, -EUSAGE,
			"--http: %s is not loopback, so the token would cross the network unencrypted; give "
			"a TLS certificate with --http-cert and --http-key, or use " DEFAULT_HOST,
			address->host);
	fd = socket(where->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
	    bind(fd, where->ai_addr, where->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
		return fd;
	ret = error_set(err, -errno, "cannot listen on %s port %s: %m; choose another address with --http",
			numeric, address->port);
	if (fd >= 0)
		close(fd);
	return ret;
}

int listener_open(const struct http_address *address, bool tls, char **url, struct error *err)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	struct addrinfo *found;
	int ret = getaddrinfo(address->host, address->port, &hints, &found);

	if (ret)
		return error_set(err, -EUSAGE,
				 "--http: cannot look up %s: %s; give an address of this machine",
				 address->host, gai_strerror(ret));
	ret = listen_on(found, address, tls, err);
	if (ret >= 0)
		*url = page_url(ret, address->host, tls);
	freeaddrinfo(found);
	return ret;
}
