/* loopback.h: recognizes loopback, the only destination to which a secret may go without TLS. */
#pragma once

#include <arpa/inet.h>
#include <stdbool.h>
#include <stdio.h>
#include <strings.h>

/* `host` is a name, or an address, which may be in a URL's brackets. */
static inline bool host_is_loopback(const char *host)
{
	char bare[64];
	struct in_addr v4;
	struct in6_addr v6;

	if (sscanf(host, "[%63[^]]]", bare) == 1)
		host = bare;
	if (inet_pton(AF_INET, host, &v4) == 1)
		return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
	if (inet_pton(AF_INET6, host, &v6) == 1)
		return IN6_IS_ADDR_LOOPBACK(&v6);
	return strcasecmp(host, "localhost") == 0;
}
