/* ports.c: the ZeroMQ sockets on which an aggregator listens, and their limits. */
#include "aggregator/receive/ports.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/descriptors.h"
#include "common/base/log.h"
#include "common/wire/address.h"
#include "common/wire/codec.h"
#include "common/wire/zeromq.h"

/* For each peer. A peer that sends faster is held back by TCP; one that does not read loses replies. */
#define QUEUED_REQUESTS 4
#define QUEUED_REPLIES 1024
#define LISTEN_BACKLOG 8192
#define HANDSHAKE_MS 20000
#define LINGER_MS 200
#define KEEPALIVE_IDLE_S 60
#define KEEPALIVE_INTERVAL_S 10
#define ZAP_ENDPOINT "inproc://zeromq.zap.01"
#define ZAP_DOMAIN "kvmstat"

/* No ZMTP heartbeats: with a full queue they can abort libzmq 4.3.4. TCP's own find dead peers. */
static void *new_router(void *context)
{
	void *socket = libzmq.zmq_socket(context, ZMQ_ROUTER);

	if (!socket)
		return NULL;
	zeromq_set_option(socket, ZMQ_RCVHWM, QUEUED_REQUESTS);
	zeromq_set_option(socket, ZMQ_SNDHWM, QUEUED_REPLIES);
	zeromq_set_option(socket, ZMQ_BACKLOG, LISTEN_BACKLOG);
	zeromq_set_option(socket, ZMQ_HANDSHAKE_IVL, HANDSHAKE_MS);
	zeromq_set_option(socket, ZMQ_LINGER, LINGER_MS);
	zeromq_set_option(socket, ZMQ_TCP_KEEPALIVE, 1);
	zeromq_set_option(socket, ZMQ_TCP_KEEPALIVE_IDLE, KEEPALIVE_IDLE_S);
	zeromq_set_option(socket, ZMQ_TCP_KEEPALIVE_INTVL, KEEPALIVE_INTERVAL_S);
	/* A CURVE box is a little larger than the message in it. */
	libzmq.zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &(int64_t){ WIRE_MAX_BYTES + 64 }, sizeof(int64_t));
	return socket;
}

/* With no handler bound, libzmq would admit anyone who knows the server's public key. */
static int open_sockets(struct ports *ports, const struct key_pair *pair, struct error *err)
{
	if (!(ports->context = libzmq.zmq_ctx_new()) ||
	    !(ports->zap = libzmq.zmq_socket(ports->context, ZMQ_REP)) ||
	    zeromq_set_option(ports->zap, ZMQ_LINGER, 0) < 0 ||
	    libzmq.zmq_bind(ports->zap, ZAP_ENDPOINT) < 0 || !(ports->local = new_router(ports->context)) ||
	    !(ports->remote = new_router(ports->context)) ||
	    zeromq_set_option(ports->remote, ZMQ_CURVE_SERVER, 1) < 0 ||
	    libzmq.zmq_setsockopt(ports->remote, ZMQ_CURVE_SECRETKEY, pair->secret.bytes, KEY_BYTES) < 0 ||
	    libzmq.zmq_setsockopt(ports->remote, ZMQ_ZAP_DOMAIN, ZAP_DOMAIN, strlen(ZAP_DOMAIN)) < 0)
		return error_set(err, -EIO, "cannot set up ZeroMQ with CURVE: %s",
				 libzmq.zmq_strerror(errno));
	return 0;
}

static int bind_endpoint(struct ports *ports, const char *endpoint, bool ipv6)
{
	struct endpoint bound = { "" };

	zeromq_set_option(ports->remote, ZMQ_IPV6, ipv6);
	if (libzmq.zmq_bind(ports->remote, endpoint) < 0)
		return -errno;
	/* It has the real port in the place of 0. */
	libzmq.zmq_getsockopt(ports->remote, ZMQ_LAST_ENDPOINT, bound.text, &(size_t){ sizeof(bound.text) });
	log_info("listening for agents on %s", bound.text);
	return 0;
}

/* A name may have several addresses, and this machine need not have them all. */
static int bind_all(struct ports *ports, const struct addrinfo *found)
{
	int ret = -EADDRNOTAVAIL;
	struct strings bound = { 0 };

	for (; found; found = found->ai_next) {
		const char *endpoint = arena_strdup(&ports->arena, address_endpoint(found).text);
		int one;

		if (strings_contain(&bound, endpoint))
			continue;
		strings_add(&bound, endpoint, &ports->arena);
		one = bind_endpoint(ports, endpoint, found->ai_family == AF_INET6);
		if (one == -EADDRINUSE || one == -EACCES)
			return one;
		ret = one < 0 ? ret : 0;
	}
	return ret;
}

static int listen_tcp(struct ports *ports, const struct address *address, struct error *err)
{
	struct addrinfo *found;
	int ret;

	if (!strcmp(address->host, "*")) {
		ret = bind_endpoint(ports, address->text, true);
	} else {
		ret = address_resolve(address->host, address->port, &found, err);
		if (ret < 0)
			return error_wrap(err, ret, "--listen: ");
		ret = bind_all(ports, found);
		freeaddrinfo(found);
	}
	if (ret < 0)
		return error_set(err, ret, "cannot listen on %s: %s; %s", address->text,
				 libzmq.zmq_strerror(-ret),
				 ret == -EADDRINUSE
					 ? "stop the program that has the port, or give another with --listen"
					 : "give --listen a port above 1023 and an address of this machine");
	return 0;
}

/* Removes the socket that a killed aggregator left. -EADDRINUSE if one is listening on it. */
static int clear_path(const struct sockaddr_un *name)
{
	struct stat status;
	int fd, ret;

	if (lstat(name->sun_path, &status) < 0)
		return 0;
	if (!S_ISSOCK(status.st_mode))
		return -EEXIST;
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0)
		return -errno;
	ret = connect(fd, (const struct sockaddr *)name, sizeof(*name)) == 0 || errno == EAGAIN ? -EADDRINUSE
												: 0;
	close(fd);
	return ret < 0 || unlink(name->sun_path) == 0 ? ret : -errno;
}

/* Not left to libzmq, which would take the path from a running aggregator and go by the umask. */
static int open_private_socket(const struct sockaddr_un *name)
{
	int fd, ret = clear_path(name);

	if (ret < 0)
		return ret;
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0)
		return -errno;
	if (fchmod(fd, 0600) == 0 && bind(fd, (const struct sockaddr *)name, sizeof(*name)) == 0 &&
	    listen(fd, LISTEN_BACKLOG) == 0)
		return fd;
	ret = -errno;
	close(fd);
	return ret;
}

static int listen_local(struct ports *ports, const char *path, struct error *err)
{
	struct sockaddr_un name;
	int dir_fd, fd = address_of_path(path, &name, &dir_fd);

	if (strings_contain(&ports->socket_paths, path))
		fd = -EALREADY;
	if (fd >= 0)
		fd = open_private_socket(&name);
	if (dir_fd >= 0)
		close(dir_fd);
	if (fd == -EADDRINUSE)
		log_warning("another aggregator listens on ipc://%s, so this one does not", path);
	if (fd == -EADDRINUSE || fd == -EALREADY)
		return 0;
	if (fd < 0)
		return error_set(err, fd,
				 "cannot listen on ipc://%s: %s; check the path, and who owns its folder",
				 path, strerror(-fd));
	strings_add(&ports->socket_paths, path, &ports->arena);
	if (zeromq_set_option(ports->local, ZMQ_USE_FD, fd) < 0 ||
	    libzmq.zmq_bind(ports->local, arena_printf(&ports->arena, "ipc://descriptor-%d", fd)) < 0)
		return error_set(err, -EIO, "cannot listen on ipc://%s: %s", path,
				 libzmq.zmq_strerror(errno));
	log_info("listening for agents on ipc://%s", path);
	return 0;
}

static int listen_on(struct ports *ports, const char *text, struct error *err)
{
	struct address address;

	if (!strcasecmp(text, "none"))
		return 0;
	if (address_parse(text, &address, &ports->arena, err) < 0)
		return error_wrap(err, -EUSAGE, "--listen: ");
	return address.path ? listen_local(ports, address.path, err) : listen_tcp(ports, &address, err);
}

int ports_open(struct ports *ports, const char *data_dir, const struct key_pair *pair,
	       const struct strings *listen, atomic_uint_fast64_t *refused, struct error *err)
{
	int ret = libzmq_load(err);

	descriptors_raise_limit();
	if (ret >= 0)
		ret = open_sockets(ports, pair, err);
	if (ret >= 0)
		ret = connections_new(&ports->connections, ports->context, ports->remote, refused, err);
	for (size_t i = 0; i < listen->count && ret >= 0; i++)
		ret = listen_on(ports, listen->items[i], err);
	if (ret >= 0)
		ret = listen_local(ports, arena_printf(&ports->arena, "%s/" ADDRESS_SOCKET_FILE, data_dir),
				   err);
	return ret;
}

void ports_close(struct ports *ports)
{
	void *sockets[] = { ports->local, ports->remote, ports->zap };

	connections_free(ports->connections);
	for (size_t i = 0; i < ports->socket_paths.count; i++)
		unlink(ports->socket_paths.items[i]);
	for (size_t i = 0; i < ARRAY_SIZE(sockets); i++)
		if (sockets[i])
			libzmq.zmq_close(sockets[i]);
	zeromq_end(ports->context);
	arena_release(&ports->arena);
}
