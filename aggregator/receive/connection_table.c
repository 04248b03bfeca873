/* connection_table.c: keeps the list of connections, and chooses those that must go. */
#include "aggregator/receive/connection_table.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/keymap.h"

/*
 * libzmq does not say which connection has completed its handshake, but the bytes that it has written do: 64
 * of greeting and 170 of WELCOME, and then an ERROR of 12 or, only for a good key, a READY of over 60.
 */
#define WRITTEN_ONCE_ADMITTED_BYTES (64 + 170 + 32)
#define LARGE_BYTES (1 << 20)

/* A connection with its place in the order of closing: the highest goes first. */
struct candidate {
	uint64_t rank;
	struct connection *connection;
};

struct connection *connection_table_find(const struct connection_table *table, int fd)
{
	return (size_t)fd < table->by_fd.count ? table->by_fd.items[fd] : NULL;
}

void connection_table_add(struct connection_table *table, int fd, uint64_t first_handshake)
{
	struct connection connection = { .number = table->accepted++,
					 .first_handshake = first_handshake,
					 .fd = fd };

	connection_table_remove(table, fd);
	if (!tcp_socket_peer(fd, &connection.peer))
		return;
	while (table->by_fd.count <= (size_t)fd)
		*VECTOR_PUSH(&table->by_fd) = NULL;
	table->by_fd.items[fd] = xcalloc(1, sizeof(connection));
	*table->by_fd.items[fd] = connection;
	table->count++;
	table->anonymous_count++;
}

void connection_table_remove(struct connection_table *table, int fd)
{
	struct connection *connection = connection_table_find(table, fd);

	if (!connection)
		return;
	table->count--;
	table->anonymous_count -= !*connection->key_id.text;
	table->abandoned_bytes += connection->held_bytes;
	table->by_fd.items[fd] = NULL;
	free(connection);
}

void connection_table_close(struct connection_table *table, struct connection *connection)
{
	tcp_socket_reset(connection->fd, connection->peer.local_port);
	connection_table_remove(table, connection->fd);
	table->refused++;
}

void connection_table_release(struct connection_table *table)
{
	for (size_t fd = 0; fd < table->by_fd.count; fd++)
		free(table->by_fd.items[fd]);
	free(table->by_fd.items);
}

/* The caller frees the list, which has table->count items. */
static struct candidate *list_all(const struct connection_table *table)
{
	struct candidate *list = xcalloc(table->count + 1, sizeof(*list)), *next = list;

	for (size_t fd = 0; fd < table->by_fd.count; fd++)
		if (table->by_fd.items[fd])
			*next++ =
				(struct candidate){ table->by_fd.items[fd]->number, table->by_fd.items[fd] };
	return list;
}

static int by_falling_rank(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return COMPARE(b->rank, a->rank) ?: COMPARE(a->connection->number, b->connection->number);
}

/*
 * An anonymous connection ranks by how many newer ones its address has, so a flood from some addresses
 * displaces only itself. The others rank below all of those, the newest highest.
 */
static void rank_for_room(struct candidate *list, size_t count)
{
	uint32_t *newer = xcalloc(count + 1, sizeof(*newer));
	struct keymap addresses = { 0 };

	qsort(list, count, sizeof(*list), by_falling_rank);
	for (struct candidate *item = list; item < list + count; item++)
		if (!*item->connection->key_id.text)
			item->rank = UINT64_MAX / 2 +
				     newer[keymap_add_text(&addresses, item->connection->peer.address)]++;
	qsort(list, count, sizeof(*list), by_falling_rank);
	keymap_release(&addresses);
	free(newer);
}

void connection_table_limit_count(struct connection_table *table)
{
	size_t allowed = MIN(table->room ?: CONNECTIONS_MAX, CONNECTIONS_MAX), count = table->count;
	/* Closing some more than must go spreads the cost of ranking them. */
	size_t allowed_anonymous = CONNECTIONS_MAX_ANONYMOUS - CONNECTIONS_MAX_ANONYMOUS / 16;
	struct candidate *list;

	if (count <= allowed && table->anonymous_count <= CONNECTIONS_MAX_ANONYMOUS)
		return;
	list = list_all(table);
	rank_for_room(list, count);
	if (count <= allowed || allowed == CONNECTIONS_MAX)
		complain(&table->complaints, "",
			 "too many connections (%zu, of which %zu have shown no key): closing some, first "
			 "from %s",
			 count, table->anonymous_count, list->connection->peer.address);
	else
		complain(
			&table->complaints, "",
			"out of file descriptors with %zu connections (%zu have shown no key): closing some, "
			"first from %s. If all are agents, raise LimitNOFILE= or ulimit -Hn",
			count, table->anonymous_count, list->connection->peer.address);
	for (size_t i = 0; table->count > allowed || table->anonymous_count > allowed_anonymous; i++)
		connection_table_close(table, list[i].connection);
	free(list);
}

/* Returns false if it has sent more than a handshake without having completed one. */
static bool measure(struct connection *connection)
{
	struct tcp_traffic traffic;

	connection->held_bytes = 0;
	if (!tcp_socket_traffic(connection->fd, connection->peer.local_port, &traffic))
		return true;
	if (traffic.written_bytes < WRITTEN_ONCE_ADMITTED_BYTES)
		return traffic.read_bytes <= CONNECTION_HANDSHAKE_BYTES;
	connection->held_bytes =
		traffic.read_bytes - MIN(traffic.read_bytes, connection->taken_bytes) + traffic.unsent_bytes;
	return true;
}

static void close_oversized_handshakes(struct connection_table *table)
{
	for (size_t fd = 0; fd < table->by_fd.count; fd++) {
		struct connection *connection = table->by_fd.items[fd];

		if (!connection || measure(connection))
			continue;
		complain(&table->complaints, connection->peer.address,
			 "closed a connection from %s: it sent too much for a handshake, so it is no agent",
			 connection->peer.address);
		connection_table_close(table, connection);
	}
}

void connection_table_limit_memory(struct connection_table *table)
{
	uint64_t held_bytes = table->abandoned_bytes;
	struct candidate *list;
	size_t count;

	close_oversized_handshakes(table);
	count = table->count;
	list = list_all(table);
	for (struct candidate *item = list; item < list + count; item++)
		held_bytes += item->rank = item->connection->held_bytes;
	if (held_bytes > CONNECTIONS_LARGE_HELD_BYTES)
		qsort(list, count, sizeof(*list), by_falling_rank);
	for (struct candidate *item = list; item < list + count && item->rank; item++) {
		if (held_bytes <=
		    (item->rank > LARGE_BYTES ? CONNECTIONS_LARGE_HELD_BYTES : CONNECTIONS_MAX_HELD_BYTES))
			break;
		complain(&table->complaints, item->connection->peer.address,
			 "closed a connection from %s that held %zu KiB, since all of them held %zu MiB. An "
			 "agent sends again what was not acknowledged",
			 item->connection->peer.address, (size_t)item->rank >> 10, (size_t)held_bytes >> 20);
		held_bytes -= item->rank;
		connection_table_close(table, item->connection);
	}
	free(list);
}
