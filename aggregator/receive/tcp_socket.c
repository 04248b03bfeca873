/* tcp_socket.c: what the kernel knows of a TCP connection. */
#include "aggregator/receive/tcp_socket.h"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netdb.h>
#include <sys/ioctl.h>

/* It is 0 for what is not an Internet socket. */
static uint16_t local_port(int fd)
{
	struct sockaddr_in6 name = { 0 };

	if (getsockname(fd, (struct sockaddr *)&name, &(socklen_t){ sizeof(name) }) < 0)
		return 0;
	/* Both families have the port in the same place. */
	return name.sin6_family == AF_INET || name.sin6_family == AF_INET6 ? ntohs(name.sin6_port) : 0;
}

bool tcp_socket_peer(int fd, struct tcp_peer *peer)
{
	struct sockaddr_storage name;
	socklen_t size = sizeof(name);

	peer->local_port = local_port(fd);
	return peer->local_port && !getpeername(fd, (struct sockaddr *)&name, &size) &&
	       !getnameinfo((struct sockaddr *)&name, size, peer->address, sizeof(peer->address), NULL, 0,
			    NI_NUMERICHOST);
}

bool tcp_socket_traffic(int fd, uint16_t port, struct tcp_traffic *traffic)
{
	struct tcp_info info = { 0 };
	int unread, unsent;

	/* In this order, traffic between the calls can only make the bytes read seem fewer. */
	if (local_port(fd) != port ||
	    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) }) < 0 ||
	    ioctl(fd, SIOCINQ, &unread) < 0 || ioctl(fd, SIOCOUTQ, &unsent) < 0)
		return false;
	traffic->read_bytes = info.tcpi_bytes_received - MIN(info.tcpi_bytes_received, (uint64_t)unread);
	traffic->written_bytes = info.tcpi_bytes_acked + unsent;
	traffic->unsent_bytes = unsent;
	return true;
}

/* After shutdown(), libzmq would still read the megabytes that the kernel has queued. */
void tcp_socket_reset(int fd, uint16_t port)
{
	if (local_port(fd) == port)
		(void)connect(fd, &(struct sockaddr){ .sa_family = AF_UNSPEC }, sizeof(struct sockaddr));
}
