/* loopback.h: the one place where the token may travel without TLS. */
#pragma once

#include <arpa/inet.h>
#include <stdbool.h>
#include <strings.h>

/* `host` is a name, or an address without brackets. */
static inline bool host_is_loopback(const char *host)
{
	struct in_addr v4;
	struct in6_addr v6;

	if (inet_pton(AF_INET, host, &v4) == 1)
		return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
	if (inet_pton(AF_INET6, host, &v6) == 1)
		return IN6_IS_ADDR_LOOPBACK(&v6);
	return strcasecmp(host, "localhost") == 0;
}
