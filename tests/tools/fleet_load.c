/* fleet_load.c: the load generator: sends a made-up fleet to an aggregator, or prints it for a peer. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>
#include <zmq.h>

#include "aggregator/store/jsonl/line.h"
#include "common/cli/command.h"
#include "common/wire/keyfile.h"
#include "common/wire/message.h"
#include "tests/tools/fleet_model.h"

#define MAX_IN_FLIGHT 1500
#define TIMEOUT_NS (60 * NS_PER_S)

struct config {
	uint64_t hosts, vms, quanta, quantum_ns, connections;
	struct instant start;
	const char *endpoint, *key_file, *format;
	bool real_time, is_plain;
};

#define FIELD(name) offsetof(struct config, name)
static const struct option_group load_options = {
	"Fleet",
	(const struct option_def[]){
		{ "hosts", "N", option_count, FIELD(hosts), "how many hosts", "1000" },
		{ "vms", "N", option_count, FIELD(vms), "how many VMs on each, with 12 reasons", "20" },
		{ "quanta", "N", option_count, FIELD(quanta), "how many summaries from each", "6" },
		{ "time-quantum", "T", option_duration, FIELD(quantum_ns), "their length", "10s" },
		{ "start", "TIME", option_instant, FIELD(start), "when the first starts", "10s" },
		{ "aggregator", "ENDPOINT", option_text, FIELD(endpoint), "where to send" },
		{ "key-file", "FILE", option_text, FIELD(key_file), "a key of the group prod" },
		{ "connections", "N", option_count, FIELD(connections), "over how many sockets", "1000" },
		{ "real-time", NULL, option_flag, FIELD(real_time),
		  "send each quantum once it ends, spread as agents do" },
		{ "plain", NULL, option_flag, FIELD(is_plain),
		  "only what 0.1.0 knows, in its protocol: no wake-ups, parts, waits, counters or labels of "
		  "VMs" },
		{ "format", "NAME", option_text, FIELD(format), "jsonl, rowbinary (ClickHouse) or influx",
		  "jsonl" },
		{ 0 },
	},
	sizeof(struct config),
};

static struct model model_of(const struct config *config)
{
	uint64_t start_ns = instant_resolve(config->start, clock_ns(CLOCK_REALTIME), 0);

	return (struct model){ config->hosts, config->vms, time_floor(start_ns, config->quantum_ns),
			       config->quantum_ns, !config->is_plain };
}

struct sender {
	void *context, **sockets;
	size_t socket_count, in_flight;
	int epoll_fd;
	uint32_t peer_version;
	struct arena arena;
	VECTOR(uint64_t) waits_ns;
	uint64_t cells, buckets, samples;
};

static int take_replies(struct sender *sender, void *socket, struct error *err)
{
	uint8_t frame[2048];
	struct wire_reply reply;
	int size;

	while ((size = zmq_recv(socket, frame, sizeof(frame), ZMQ_DONTWAIT)) >= 0) {
		if (reply_unpack((struct bytes){ frame, MIN((size_t)size, sizeof(frame)) }, &reply,
				 &sender->arena, err) < 0)
			return -EBADMSG;
		if (reply.status != REPLY_STORED && reply.status != REPLY_WELCOME)
			return error_set(err, -EIO, "the aggregator did not store a summary: %s", reply.why);
		if (reply.status == REPLY_STORED)
			*VECTOR_PUSH(&sender->waits_ns) = clock_ns(CLOCK_MONOTONIC) - reply.token;
		sender->in_flight--;
	}
	return 0;
}

/* Takes replies until `until_ns` on the wall clock, and until no more than `allowed` are due. */
static int wait_for(struct sender *sender, uint64_t until_ns, size_t allowed, struct error *err)
{
	uint64_t now_ns = clock_ns(CLOCK_REALTIME), give_up_ns = MAX(until_ns, now_ns) + TIMEOUT_NS;
	struct epoll_event events[256];

	do {
		int ready = epoll_wait(sender->epoll_fd, events, ARRAY_SIZE(events),
				       sender->in_flight > allowed || now_ns < until_ns);

		for (int i = 0; i < ready; i++)
			if (take_replies(sender, events[i].data.ptr, err) < 0)
				return -EIO;
		now_ns = clock_ns(CLOCK_REALTIME);
		if (now_ns > give_up_ns)
			return error_set(err, -ETIMEDOUT, "%zu messages got no answer", sender->in_flight);
	} while (sender->in_flight > allowed || now_ns < until_ns);
	return 0;
}

static int send_request(struct sender *sender, void *socket, struct request *request, struct error *err)
{
	struct bytes packed;

	request->token = clock_ns(CLOCK_MONOTONIC);
	request->peer_version = sender->peer_version;
	packed = request_pack(request, &sender->arena);
	zmq_send(socket, packed.data, packed.size, 0);
	sender->in_flight++;
	/* Sending may swallow the edge by which the socket's descriptor tells of a reply. */
	return take_replies(sender, socket, err);
}

static int connect_all(struct sender *sender, const struct config *config, struct error *err)
{
	struct request hello = { REQUEST_HELLO, .summary = { "hv00000", "prod" } };
	struct agent_key key;
	struct rlimit files;
	int ret = agent_key_read(config->key_file, &key, err);

	getrlimit(RLIMIT_NOFILE, &files);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	zmq_ctx_set(sender->context, ZMQ_MAX_SOCKETS, config->connections);
	while (ret >= 0 && sender->socket_count < MIN(config->connections, config->hosts)) {
		void *socket = zmq_socket(sender->context, ZMQ_DEALER);
		int fd, linger = 0;

		if (!socket)
			return error_set(err, -errno, "cannot make a socket: %m; raise ulimit -n");
		sender->sockets[sender->socket_count++] = socket;
		agent_key_apply(&key, socket);
		zmq_setsockopt(socket, ZMQ_LINGER, &linger, sizeof(linger));
		zmq_getsockopt(socket, ZMQ_FD, &fd, &(size_t){ sizeof(fd) });
		epoll_ctl(sender->epoll_fd, EPOLL_CTL_ADD, fd,
			  &(struct epoll_event){ EPOLLIN, { .ptr = socket } });
		if (zmq_connect(socket, config->endpoint) < 0)
			return error_set(err, -errno, "cannot connect to %s: %m", config->endpoint);
		ret = send_request(sender, socket, &hello, err) ?: wait_for(sender, 0, 100, err);
	}
	return ret ?: wait_for(sender, 0, 0, err);
}

static int send_all(struct sender *sender, const struct config *config, struct error *err)
{
	const struct model model = model_of(config);
	const uint64_t step_ns = MIN(500 * NS_PER_US, model.quantum_ns / 2 / MAX(model.hosts, 1));
	uint64_t late_ns = config->real_time ? clock_ns(CLOCK_REALTIME) - model.start_ns : 0;
	int ret = 0;

	for (uint64_t i = 0; model.hosts && i < config->quanta * model.hosts && ret >= 0; i++) {
		uint64_t quantum = i / model.hosts, host = i % model.hosts;
		/* Agents take their turns in another order than the one in which the store first met them. */
		unsigned number = quantum && model.hosts % 7919 ? host * 7919 % model.hosts : host;
		struct request request = { REQUEST_LIVE };

		arena_reset(&sender->arena);
		request.summary = model_summary(&model, number, quantum, &sender->arena);
		for (size_t cell = 0; cell < request.summary.cell_count; cell++) {
			sender->buckets += request.summary.cells[cell].histogram.length;
			sender->samples += request.summary.cells[cell].moments.count;
		}
		sender->cells += request.summary.cell_count;
		if (config->real_time)
			ret = wait_for(sender, request.summary.start_ns + late_ns + host * step_ns, SIZE_MAX,
				       err);
		else
			ret = wait_for(sender, 0, MAX_IN_FLIGHT, err);
		ret = ret
			      ?: send_request(sender, sender->sockets[number % config->connections], &request,
					      err);
	}
	return ret ?: wait_for(sender, 0, 0, err);
}

static int by_value(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static int run_send(const struct invocation *call, struct error *err)
{
	const struct config *config = options_values(call->options, &load_options);
	struct sender sender = { 0 };
	int ret;

	if (!config->endpoint || !config->key_file)
		return error_set(err, -EUSAGE, "give --aggregator and --key-file");
	sender = (struct sender){ zmq_ctx_new(), xcalloc(config->connections, sizeof(void *)),
				  .epoll_fd = epoll_create1(0),
				  .peer_version = config->is_plain ? 1 : WIRE_VERSION };
	ret = connect_all(&sender, config, err);
	if (ret >= 0) {
		fputs("connected\n", stderr);
		ret = send_all(&sender, config, err);
	}
	if (ret >= 0 && sender.waits_ns.count) {
		qsort(sender.waits_ns.items, sender.waits_ns.count, sizeof(uint64_t), by_value);
		printf("{\"cells\": %" PRIu64 ", \"buckets\": %" PRIu64 ", \"samples\": %" PRIu64
		       ", \"ack_p99_ns\": %" PRIu64 "}\n",
		       sender.cells, sender.buckets, sender.samples,
		       sender.waits_ns.items[sender.waits_ns.count * 99 / 100]);
	}
	for (size_t i = 0; i < sender.socket_count; i++)
		zmq_close(sender.sockets[i]);
	zmq_ctx_term(sender.context);
	close(sender.epoll_fd);
	arena_release(&sender.arena);
	free(sender.sockets);
	free(sender.waits_ns.items);
	return ret;
}

static void print_jsonl(const struct summary *summary)
{
	line_write(stdout, summary, &(struct provenance){ ORIGIN_IMPORT, LEVEL_RAW });
}

static void put_size(FILE *out, size_t size)
{
	for (; size >= 0x80; size >>= 7)
		putc_unlocked((int)(size & 0x7f) | 0x80, out);
	putc_unlocked((int)size, out);
}

static void put_text(FILE *out, const char *text)
{
	put_size(out, strlen(text));
	fputs_unlocked(text, out);
}

static void put_number(FILE *out, uint64_t number)
{
	fwrite_unlocked(&number, sizeof(number), 1, out);
}

static void put_measures(FILE *out, const struct measures *measures, uint64_t set)
{
	FOR_EACH_MEASURE(id, set)
		put_number(out, measures_get(measures, id));
}

/* The columns that every table starts with. */
static void put_place(FILE *out, const struct summary *summary, size_t vm)
{
	fwrite_unlocked(&(uint32_t){ summary->start_ns / NS_PER_S }, sizeof(uint32_t), 1, out);
	put_text(out, summary->host_group);
	put_text(out, summary->host);
	put_text(out, summary->vms[vm].name);
}

static void put_cell_rows(FILE *out, const struct summary *summary)
{
	for (const struct cell *cell = summary->cells; cell < summary->cells + summary->cell_count; cell++) {
		const struct moments *moments = &cell->moments;
		const uint64_t numbers[] = { moments->count, moments->total_ns, moments->min_ns,
					     moments->max_ns };

		put_place(out, summary, cell->vm);
		put_text(out, summary->reasons[cell->reason].name);
		fwrite_unlocked(numbers, sizeof(numbers), 1, out);
		fwrite_unlocked(&moments->m2, sizeof(double), 1, out);
		put_measures(out, &cell->measures, MEASURES_OF_PARTS);
		put_size(out, cell->histogram.length);
		fwrite_unlocked(cell->histogram.buckets, sizeof(uint16_t), cell->histogram.length, out);
		put_size(out, cell->histogram.length);
		fwrite_unlocked(cell->histogram.counts, sizeof(uint64_t), cell->histogram.length, out);
	}
}

static void put_vm_rows(FILE *out, const struct summary *summary)
{
	static const char *const keys[] = { "flavor", "name", "project", "project_id" };

	for (size_t i = 0; i < summary->vm_count; i++) {
		put_place(out, summary, i);
		put_text(out, summary->vms[i].id);
		for (size_t key = 0; key < ARRAY_SIZE(keys); key++)
			put_text(out, labels_get(&summary->vms[i].labels, keys[key]) ?: "");
		put_size(out, __builtin_popcountll(MEASURES_OF_VM));
		put_measures(out, &summary->vms[i].measures, MEASURES_OF_VM);
	}
}

static void put_wait_rows(FILE *out, const struct summary *summary)
{
	for (size_t i = 0; i < summary->wait_count; i++) {
		put_place(out, summary, summary->waits[i].vm);
		put_text(out, wait_kind_names[summary->waits[i].kind]);
		put_text(out, summary->waits[i].name);
		put_number(out, summary->waits[i].time_ns);
	}
}

/* The rows of each of the three tables of tests/bench/fleet, after their size, on a little-endian machine. */
static void print_rowbinary(const struct summary *summary)
{
	static void (*const tables[])(FILE *, const struct summary *) = { put_cell_rows, put_vm_rows,
									  put_wait_rows };

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		size_t size_bytes;
		char *rows;
		FILE *out = open_memstream(&rows, &size_bytes);

		tables[i](out, summary);
		fclose(out);
		put_number(stdout, size_bytes);
		fwrite_unlocked(rows, 1, size_bytes, stdout);
		free(rows);
	}
}

/* Five series a cell and no histogram, which flatters the peer. */
static void print_influx(const struct summary *summary)
{
	for (const struct cell *cell = summary->cells; cell < summary->cells + summary->cell_count; cell++)
		printf("exit,group=%s,host=%s,vm=%s,reason=%s count=%" PRIu64 ",time=%" PRIu64 ",min=%" PRIu64
		       ",max=%" PRIu64 ",m2=%.9g %" PRIu64 "\n",
		       summary->host_group, summary->host, summary->vms[cell->vm].name,
		       summary->reasons[cell->reason].name, cell->moments.count,
		       (uint64_t)cell->moments.total_ns, cell->moments.min_ns, cell->moments.max_ns,
		       cell->moments.m2, summary->start_ns);
}

static int run_print(const struct invocation *call, struct error *err)
{
	static const char *const formats[] = { "jsonl", "rowbinary", "influx" };
	static void (*const printers[])(const struct summary *) = { print_jsonl, print_rowbinary,
								    print_influx };
	const struct config *config = options_values(call->options, &load_options);
	const struct model model = model_of(config);
	int format = OPTION_CHOOSE("format", config->format, formats, err);
	struct arena arena = { 0 };

	for (uint64_t i = 0; i < config->quanta * model.hosts && format >= 0; i++) {
		struct summary summary = model_summary(&model, i % model.hosts, i / model.hosts, &arena);

		printers[format](&summary);
		arena_reset(&arena);
	}
	arena_release(&arena);
	return MIN(format, 0);
}

int main(int argc, char **argv)
{
	static const struct command send = { "send",
					     .summary = "send the fleet over CURVE, and print totals as JSON",
					     .description = "", .groups = { &load_options },
					     .run = run_send };
	static const struct command print = { "print", .summary = "print the same data, quantum by quantum",
					      .description = "", .groups = { &load_options },
					      .run = run_print };
	static const struct command *const commands[] = { &send, &print };
	static const struct program program = { "fleet_load", "a load generator", commands,
						ARRAY_SIZE(commands) };

	return program_run(&program, argc, argv);
}
