/* outbox.c: a queue of messages, and the thread that POSTs them. */
#include "aggregator/http_client/outbox.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "aggregator/http_client/curl.h"
#include "aggregator/http_client/loopback.h"
#include "common/base/log.h"
#include "common/base/times.h"
#include "common/cli/config.h"

#define TIMEOUT_NS (10 * NS_PER_S)
#define MAX_PAUSE_NS (20 * NS_PER_S)
#define COMPLAIN_NS (10 * NS_PER_MINUTE)
#define MAX_MESSAGES 10000
/* An array takes no further message beyond this, since proxies usually allow a megabyte. */
#define BATCH_BYTES (256 * 1024)

struct outbox {
	struct destination to;
	char *token;
	struct net_client *client;
	pthread_t thread;
	bool is_local, started;
	atomic_bool stop;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	VECTOR(struct outbox_message) messages;
	size_t sending; /* so many of the first messages are in the request that is under way */
	uint64_t dropped_complaint_ns;
};

int outbox_new(struct outbox **out, const struct destination *destination, struct error *err)
{
	struct outbox *outbox = xcalloc(1, sizeof(*outbox));
	struct arena arena = { 0 };
	int ret = net_client_new(&outbox->client, err);

	outbox->to = *destination;
	/* A proxy would take loopback for its own, so such a receiver is reached directly. */
	outbox->is_local = host_is_loopback(net_url_host(destination->url, &arena) ?: "");
	arena_release(&arena);
	pthread_mutex_init(&outbox->lock, NULL);
	pthread_cond_init(&outbox->changed, NULL);
	if (ret >= 0 && destination->token_file)
		ret = config_read_secret(destination->token_file, &outbox->token, err);
	if (ret < 0) {
		outbox_free(outbox);
		return ret;
	}
	*out = outbox;
	return 0;
}

static void remove_message(struct outbox *outbox, size_t index)
{
	struct outbox_message *message = &outbox->messages.items[index];

	outbox->to.counts->queued -= message->news_ns != NO_NEWS;
	free(message->topic);
	free(message->text);
	memmove(message, message + 1, (--outbox->messages.count - index) * sizeof(*message));
}

void outbox_free(struct outbox *outbox)
{
	if (!outbox)
		return;
	pthread_mutex_lock(&outbox->lock);
	atomic_store(&outbox->stop, true);
	pthread_cond_signal(&outbox->changed);
	pthread_mutex_unlock(&outbox->lock);
	if (outbox->started)
		pthread_join(outbox->thread, NULL);
	while (outbox->messages.count)
		remove_message(outbox, outbox->messages.count - 1);
	free(outbox->messages.items);
	free(outbox->token);
	net_client_free(outbox->client);
	free(outbox);
}

void outbox_post(struct outbox *outbox, struct outbox_message message)
{
	pthread_mutex_lock(&outbox->lock);
	for (size_t i = outbox->messages.count; outbox->to.takes_state && i-- > outbox->sending;) {
		const struct outbox_message *old = &outbox->messages.items[i];

		if (old->part == message.part && !strcmp(old->topic, message.topic)) {
			message.news_ns = MIN(message.news_ns, old->news_ns);
			remove_message(outbox, i);
		}
	}
	if (outbox->messages.count == MAX_MESSAGES) {
		outbox->to.counts->dropped++;
		remove_message(outbox, outbox->sending);
		if (log_is_due(&outbox->dropped_complaint_ns, COMPLAIN_NS))
			log_warning("%s is %d messages behind; dropping the oldest", outbox->to.name,
				    MAX_MESSAGES);
	}
	*VECTOR_PUSH(&outbox->messages) = message;
	outbox->to.counts->queued += message.news_ns != NO_NEWS;
	pthread_cond_signal(&outbox->changed);
	pthread_mutex_unlock(&outbox->lock);
}

void outbox_clear(struct outbox *outbox)
{
	pthread_mutex_lock(&outbox->lock);
	for (size_t i = outbox->messages.count; i-- > outbox->sending;)
		if (!outbox->messages.items[i].stays)
			remove_message(outbox, i);
	pthread_mutex_unlock(&outbox->lock);
}

uint64_t outbox_owed(struct outbox *outbox, FILE *list)
{
	uint64_t oldest_ns = NO_NEWS;

	pthread_mutex_lock(&outbox->lock);
	for (const struct outbox_message *message = outbox->messages.items;
	     message < END_OF(&outbox->messages); message++) {
		oldest_ns = MIN(oldest_ns, message->news_ns);
		if (list && message->news_ns != NO_NEWS)
			fprintf(list, " %s=%" PRIu64, message->topic, message->news_ns);
	}
	pthread_mutex_unlock(&outbox->lock);
	return oldest_ns;
}

/* Returns the request's body, which the caller frees. */
static char *begin_request(struct outbox *outbox)
{
	size_t size_bytes;
	char *body;
	FILE *out;

	if (!outbox->to.takes_arrays)
		return xstrdup(outbox->messages.items[outbox->sending++].text);
	out = open_memstream(&body, &size_bytes);
	for (; outbox->sending < outbox->messages.count && ftell(out) < BATCH_BYTES; outbox->sending++)
		fprintf(out, "%c%s", outbox->sending ? ',' : '[',
			outbox->messages.items[outbox->sending].text);
	fputs("]\n", out);
	fclose(out);
	return body;
}

/* Called with the lock, which it gives up while it waits for the receiver. */
static int send_next(struct outbox *outbox, struct error *err)
{
	static const char *const headers[] = { "Content-Type: application/json", NULL };
	struct outbox_counts *counts = outbox->to.counts;
	char *body = begin_request(outbox);
	struct net_request request = { outbox->to.url,
				       headers,
				       body,
				       strlen(body),
				       .token = outbox->token,
				       .ca_file = outbox->to.ca_file,
				       .timeout_ns = TIMEOUT_NS,
				       .max_bytes = 1024 * 1024,
				       .cancel = &outbox->stop,
				       .direct = outbox->is_local };
	struct net_response response;
	bool is_refused;
	int ret;

	pthread_mutex_unlock(&outbox->lock);
	ret = net_send(outbox->client, &request, &response, err);
	free(body);
	/* A message that is refused for its content is dropped, or it would block all later ones for good. */
	is_refused = response.status == 400 || response.status == 413 || response.status == 422;
	/* The answer is not quoted: error pages repeat the path or headers, which may hold a secret. */
	if (ret == -EPROTO)
		error_format(err, "%s answered with status %ld%s", outbox->to.name, response.status,
			     is_refused ? ", so that message is dropped" : "");
	pthread_mutex_lock(&outbox->lock);
	counts->failed += ret < 0 && ret != -ECANCELED;
	counts->dropped += is_refused * outbox->sending;
	while (outbox->sending && (ret >= 0 || is_refused))
		remove_message(outbox, --outbox->sending);
	outbox->sending = 0;
	return is_refused ? -EBADMSG : ret;
}

int outbox_deliver(struct outbox *outbox, struct error *err)
{
	int ret = 0;

	pthread_mutex_lock(&outbox->lock);
	while (ret >= 0 && outbox->messages.count)
		ret = send_next(outbox, err);
	pthread_mutex_unlock(&outbox->lock);
	return ret;
}

/* Waits out the pause, and then for a message. False once stopped. */
static bool wait_for_work(struct outbox *outbox, uint64_t pause_ns)
{
	uint64_t until_ns = clock_ns(CLOCK_MONOTONIC) + pause_ns;
	struct timespec until = time_as_timespec(until_ns);

	while (!outbox->stop && clock_ns(CLOCK_MONOTONIC) < until_ns)
		pthread_cond_clockwait(&outbox->changed, &outbox->lock, CLOCK_MONOTONIC, &until);
	while (!outbox->stop && !outbox->messages.count)
		pthread_cond_wait(&outbox->changed, &outbox->lock);
	return !outbox->stop;
}

static void *run(void *context)
{
	struct outbox *outbox = context;
	uint64_t pause_ns = 0, complained_ns = 0;

	pthread_mutex_lock(&outbox->lock);
	while (wait_for_work(outbox, pause_ns)) {
		struct error err;
		int ret = send_next(outbox, &err);

		if (outbox->to.emptied && !outbox->messages.count)
			sem_post(outbox->to.emptied);
		if (ret >= 0 && pause_ns) {
			log_info("%s is taking alerts again", outbox->to.name);
			complained_ns = 0;
		} else if (ret == -EBADMSG && !outbox->to.takes_state) {
			/* The receiver takes events, so no later message makes up for this one. */
			log_error("%s", err.message);
		} else if (ret < 0 && ret != -ECANCELED && log_is_due(&complained_ns, COMPLAIN_NS)) {
			log_warning("cannot deliver alerts: %s", err.message);
		}
		pause_ns = ret < 0 ? MIN(2 * pause_ns ?: NS_PER_S, MAX_PAUSE_NS) : 0;
	}
	pthread_mutex_unlock(&outbox->lock);
	return NULL;
}

int outbox_start(struct outbox *outbox, struct error *err)
{
	errno = pthread_create(&outbox->thread, NULL, run, outbox);
	outbox->started = !errno;
	return errno ? error_set(err, -errno, "cannot start a thread: %m") : 0;
}
