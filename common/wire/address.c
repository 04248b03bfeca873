/* address.c: where an aggregator listens, from text as people write it. */
#include "common/wire/address.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/base/text.h"

#define FORMS "write HOST, HOST:PORT, [IPV6]:PORT or ipc://PATH"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

static const char *after(const char *text, const char *prefix)
{
	return strncasecmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

static bool is_ipv6(const char *host, struct arena *arena)
{
	struct in6_addr number;

	return inet_pton(AF_INET6, arena_strndup(arena, host, strcspn(host, "%")), &number) == 1;
}

static bool is_port(const char *text)
{
	u128 number;

	return text_to_u128(text, strlen(text), &number) && number <= UINT16_MAX;
}

/* Cuts `text` in two. False if its brackets are wrong. */
static bool split_port(char *text, struct address *address, struct arena *arena)
{
	char *colon = strrchr(text, ':'), *bracket = strchr(text, ']');

	address->host = text;
	address->port = ADDRESS_DEFAULT_PORT;
	if (*text == '[') {
		if (!bracket || (bracket[1] && bracket + 1 != colon))
			return false;
		if (bracket[1])
			address->port = colon + 1;
		*bracket = '\0';
		address->host = text + 1;
	} else if (*text && !text[strspn(text, "0123456789")]) {
		address->host = "";
		address->port = text;
	} else if (colon && !is_ipv6(text, arena)) {
		*colon = '\0';
		address->port = colon + 1;
	}
	return true;
}

static int parse_tcp(const char *text, struct address *address, struct arena *arena, struct error *err)
{
	const char *rest = after(text, "tcp://") ?: text;
	size_t length = strlen(rest);
	bool ipv6;

	if (strstr(rest, "://"))
		return error_set(err, -EUSAGE, "agents speak ZeroMQ, not the protocol of \"%s\"; " FORMS,
				 text);
	if (length && rest[length - 1] == '/')
		length--;
	if (!length || !split_port(arena_strndup(arena, rest, length), address, arena))
		return error_set(err, -EUSAGE, "\"%s\" is not an address; " FORMS, text);
	if (!*address->host)
		address->host = "*";
	ipv6 = is_ipv6(address->host, arena);
	if (!ipv6 && strcmp(address->host, "*") && address->host[strspn(address->host, NAME_CHARACTERS)])
		return error_set(err, -EUSAGE, "\"%s\" is not an address; " FORMS, text);
	if (!is_port(address->port))
		return error_set(err, -EUSAGE, "the port of \"%s\" must be a number up to 65535", text);
	address->text =
		arena_printf(arena, ipv6 ? "tcp://[%s]:%s" : "tcp://%s:%s", address->host, address->port);
	return 0;
}

int address_parse(const char *text, struct address *address, struct arena *arena, struct error *err)
{
	const char *path = *text == '/' || after(text, "./") ? text : after(text, "ipc://");

	*address = (struct address){ 0 };
	if (!path)
		return parse_tcp(text, address, arena, err);
	if (!*path)
		return error_set(err, -EUSAGE,
				 "ipc:// needs a path, as in ipc:///var/lib/kvmstat/agents.sock");
	address->path = arena_strdup(arena, path);
	address->text = arena_printf(arena, "ipc://%s", path);
	return 0;
}

int address_resolve(const char *host, const char *port, struct addrinfo **found, struct error *err)
{
	int code = getaddrinfo(host, port, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, found);

	if (code)
		return error_set(err, -EHOSTUNREACH, "cannot look up %s: %s; check the name", host,
				 gai_strerror(code));
	return 0;
}

struct endpoint address_endpoint(const struct addrinfo *found)
{
	char host[INET6_ADDRSTRLEN + 32] = "", port[8] = "";
	struct endpoint endpoint;

	getnameinfo(found->ai_addr, found->ai_addrlen, host, sizeof(host), port, sizeof(port),
		    NI_NUMERICHOST | NI_NUMERICSERV);
	snprintf(endpoint.text, sizeof(endpoint.text),
		 found->ai_family == AF_INET6 ? "tcp://[%s]:%s" : "tcp://%s:%s", host, port);
	return endpoint;
}

int address_of_path(const char *path, struct sockaddr_un *name, int *dir_fd)
{
	const int room = sizeof(name->sun_path);
	const char *slash = strrchr(path, '/');
	char *dir;

	*name = (struct sockaddr_un){ .sun_family = AF_UNIX };
	*dir_fd = -1;
	if (snprintf(name->sun_path, room, "%s", path) < room)
		return 0;
	if (!slash || strlen(slash) + sizeof("/proc/self/fd/2147483647") > sizeof(name->sun_path))
		return -ENAMETOOLONG;
	dir = xasprintf("%.*s/", (int)(slash - path), path);
	*dir_fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	free(dir);
	if (*dir_fd < 0)
		return -errno;
	snprintf(name->sun_path, room, "/proc/self/fd/%d%s", *dir_fd, slash);
	return 0;
}
