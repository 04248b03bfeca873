/* connections.c: follows libzmq's monitor, and applies the limits of connection_table.h in time. */
#include "aggregator/receive/connections.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "aggregator/receive/connection_table.h"
#include "common/base/times.h"
#include "common/wire/zeromq.h"

#define MONITOR_ENDPOINT "inproc://connections"
#define WATCHED_EVENTS                                                           \
	(ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_ACCEPT_FAILED | ZMQ_EVENT_DISCONNECTED | \
	 ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL)
#define TICK_NS (10 * NS_PER_MS)
/*
 * Measuring takes four system calls for each connection, so it waits until the process has grown. A fleet
 * takes more memory the larger it is, so each agent's connection adds to that wait, or the cost would be
 * quadratic.
 */
#define MEASURE_AFTER_BYTES (8 << 20)
#define MEASURE_AFTER_BYTES_PER_AGENT (8 << 10)
#define MEASURE_AFTER_MOST_BYTES (64 << 20)
#define MEASURE_INTERVAL_NS (30 * NS_PER_S)
/* Descriptors that are kept for the store, the HTTP server and notifications. */
#define SPARE_DESCRIPTORS 32
#define ROOM_LASTS_NS NS_PER_MINUTE
/*
 * Out of descriptors, libzmq tries to accept again at once, and reports each failure. It waits while the
 * monitor's queue is full, so taking only a few failures in each tick keeps it from spinning.
 */
#define FAILURES_PER_TICK 32
#define MONITOR_QUEUE 1024 /* libzmq's end has 1,000 of these, and ours the rest */

struct connections {
	void *socket;
	atomic_uint_fast64_t *refused;
	pthread_t thread;
	bool has_thread;
	atomic_bool stopping;
	int statm_fd;

	pthread_mutex_t lock; /* over the rest */
	void *monitor;
	struct connection_table table;
	uint64_t handshakes, open_in_a_row;
	uint64_t descriptor_limit, room_until_ns;
	uint64_t measured_ns, least_resident_bytes; /* the least since then */
};

static void lower_room(struct connections *self, size_t excess)
{
	size_t room = MAX(self->table.count, excess + 1) - excess;

	self->table.room = MIN(self->table.room ?: room, room);
	self->room_until_ns = clock_ns(CLOCK_MONOTONIC) + ROOM_LASTS_NS;
}

static void take_event(struct connections *self, int event, int value)
{
	struct connection_table *table = &self->table;

	if (event == ZMQ_EVENT_ACCEPTED) {
		connection_table_add(table, value, self->handshakes);
		/* Descriptors are given out from the lowest on, so all below this one are in use. */
		if ((uint64_t)value + SPARE_DESCRIPTORS >= self->descriptor_limit)
			lower_room(self, value + SPARE_DESCRIPTORS + 1 - self->descriptor_limit);
	} else if (event == ZMQ_EVENT_DISCONNECTED) {
		connection_table_remove(table, value);
	} else if (event == ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL) {
		table->refused++;
		complain(&table->complaints, "",
			 "refused a connection in the handshake: its key is unknown, being one for another "
			 "aggregator, or it is no agent");
	} else if (value == EMFILE || value == ENFILE) {
		complain(&table->complaints, "",
			 "out of file descriptors, so agents must wait to connect; raise LimitNOFILE= or "
			 "ulimit -Hn");
	}
}

static void take_events(struct connections *self, int max_failures)
{
	int event, value;

	for (int taken = 0;
	     taken < 4 * MONITOR_QUEUE && max_failures && (event = zeromq_next_event(self->monitor, &value));
	     taken++) {
		take_event(self, event, value);
		max_failures -= event == ZMQ_EVENT_ACCEPT_FAILED;
	}
}

static uint64_t resident_bytes(const struct connections *self)
{
	char text[128] = "", *rest;

	if (pread(self->statm_fd, text, sizeof(text) - 1, 0) < 0)
		return 0;
	strtoull(text, &rest, 10);
	return strtoull(rest, NULL, 10) * getpagesize();
}

static uint64_t measure_after_bytes(const struct connection_table *table)
{
	return MIN(MEASURE_AFTER_BYTES +
			   (table->count - table->anonymous_count) * MEASURE_AFTER_BYTES_PER_AGENT,
		   MEASURE_AFTER_MOST_BYTES);
}

static void tick(struct connections *self)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), now_bytes;
	struct connection_table *table = &self->table;

	take_events(self, FAILURES_PER_TICK);
	if (now_ns > self->room_until_ns)
		table->room = 0;
	connection_table_limit_count(table);
	now_bytes = table->count ? resident_bytes(self) : self->least_resident_bytes;
	self->least_resident_bytes = MIN(self->least_resident_bytes, now_bytes);
	if (now_bytes > self->least_resident_bytes + measure_after_bytes(table) ||
	    now_ns > self->measured_ns + MEASURE_INTERVAL_NS) {
		connection_table_limit_memory(table);
		self->measured_ns = now_ns;
		self->least_resident_bytes = now_bytes;
	}
	*self->refused += table->refused;
	table->refused = 0;
}

static void *watch(void *context)
{
	struct connections *self = context;

	while (!self->stopping) {
		pthread_mutex_lock(&self->lock);
		tick(self);
		pthread_mutex_unlock(&self->lock);
		nanosleep(&(struct timespec){ .tv_nsec = TICK_NS }, NULL);
	}
	return NULL;
}

int connections_new(struct connections **out, void *context, void *socket, atomic_uint_fast64_t *refused,
		    struct error *err)
{
	struct connections *self = xcalloc(1, sizeof(*self));
	struct rlimit limit;
	int ret = 0;

	getrlimit(RLIMIT_NOFILE, &limit);
	*self = (struct connections){ socket, refused,
				      .statm_fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC),
				      .lock = PTHREAD_MUTEX_INITIALIZER, .descriptor_limit = limit.rlim_cur };
	if (self->statm_fd < 0)
		ret = error_set(err, -errno, "cannot read /proc/self/statm: %m; is /proc mounted?");
	else if (libzmq.zmq_socket_monitor(socket, MONITOR_ENDPOINT, WATCHED_EVENTS) < 0 ||
		 !(self->monitor = libzmq.zmq_socket(context, ZMQ_PAIR)) ||
		 zeromq_set_option(self->monitor, ZMQ_RCVHWM, MONITOR_QUEUE - 1000) < 0 ||
		 libzmq.zmq_connect(self->monitor, MONITOR_ENDPOINT) < 0)
		ret = error_set(err, -EIO, "cannot watch ZeroMQ's connections: %s",
				libzmq.zmq_strerror(errno));
	else if ((errno = pthread_create(&self->thread, NULL, watch, self)))
		ret = error_set(err, -errno, "cannot start a thread: %m");
	self->has_thread = ret >= 0;
	if (ret < 0)
		connections_free(self);
	else
		*out = self;
	return ret;
}

void connections_free(struct connections *self)
{
	if (!self)
		return;
	/* This waits for libzmq's thread, which may be waiting for ours to take an event. */
	zeromq_stop_monitor(self->socket);
	self->stopping = true;
	if (self->has_thread)
		pthread_join(self->thread, NULL);
	if (self->monitor)
		libzmq.zmq_close(self->monitor);
	if (self->statm_fd >= 0)
		close(self->statm_fd);
	connection_table_release(&self->table);
	free(self);
}

/* libzmq reports a connection before it asks about its key, so the connection is in the table afterwards. */
uint64_t connections_number_handshake(struct connections *self)
{
	uint64_t number;

	pthread_mutex_lock(&self->lock);
	take_events(self, MONITOR_QUEUE);
	number = self->handshakes++;
	pthread_mutex_unlock(&self->lock);
	return number;
}

static void note_taken(struct connection_table *table, struct connection *connection,
		       const struct taken_message *message)
{
	uint64_t wire_bytes = message->wire_bytes;
	uint64_t *held_bytes = connection ? &connection->held_bytes : &table->abandoned_bytes;

	*held_bytes -= MIN(*held_bytes, wire_bytes);
	if (!connection)
		return;
	connection->taken_bytes += wire_bytes;
	if (!*connection->key_id.text) {
		snprintf(connection->key_id.text, sizeof(connection->key_id.text), "%s", message->key_id);
		table->anonymous_count--;
	}
}

bool connections_note_message(struct connections *self, const struct taken_message *message)
{
	struct connection_table *table = &self->table;
	struct connection *connection;

	pthread_mutex_lock(&self->lock);
	connection = connection_table_find(table, message->fd);
	if (connection && message->handshake < connection->first_handshake)
		connection = NULL;
	note_taken(table, connection, message);
	/* Connections take turns, so after a whole round with no message of a closed one, none is left. */
	self->open_in_a_row = connection && table->abandoned_bytes ? self->open_in_a_row + 1 : 0;
	if (self->open_in_a_row > table->count)
		table->abandoned_bytes = 0;
	pthread_mutex_unlock(&self->lock);
	return connection;
}

void connections_note_empty(struct connections *self)
{
	pthread_mutex_lock(&self->lock);
	self->table.abandoned_bytes = 0;
	pthread_mutex_unlock(&self->lock);
}

void connections_close_by_key(struct connections *self, bool (*is_good)(void *context, const char *key_id),
			      void *context)
{
	struct connection_table *table = &self->table;

	pthread_mutex_lock(&self->lock);
	for (size_t fd = 0; fd < table->by_fd.count; fd++) {
		struct connection *connection = table->by_fd.items[fd];

		if (!connection || is_good(context, connection->key_id.text))
			continue;
		if (*connection->key_id.text)
			complain(&table->complaints, connection->key_id.text,
				 "closing the connections of key %s, which was revoked",
				 connection->key_id.text);
		connection_table_close(table, connection);
	}
	pthread_mutex_unlock(&self->lock);
}
