/*
 * outbox.c: delivers to one receiver. A webhook gets each piece of news once, in order. Alertmanager
 * forgets what it is not reminded of, so it gets the state of all alerts, again and again.
 */
#include "aggregator/alerts/notifiers/outbox.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "aggregator/alerts/notifiers/payload.h"
#include "aggregator/http_client/curl.h"
#include "aggregator/http_client/loopback.h"
#include "common/base/log.h"
#include "common/cli/config.h"

#define API_PATH "/api/v2/alerts"
#define TIMEOUT_NS (10 * NS_PER_S)
#define REMIND_NS (20 * NS_PER_S)
/* How long Alertmanager goes on with an alert if we fall silent: enough for a restart or an upgrade. */
#define VALID_NS (15 * NS_PER_MINUTE)
#define REPEAT_RESOLVED_NS (5 * NS_PER_MINUTE)
#define MAX_PAUSE_NS (20 * NS_PER_S)
#define COMPLAIN_NS (10 * NS_PER_MINUTE)
#define MAX_MESSAGES 10000

struct queued_message {
	char *key; /* a newer message with the same key replaces it; or NULL */
	char *text;
	uint64_t serial, happened_ns, ends_ns;
	bool delivered;
};

struct outbox {
	struct destination destination;
	const char *name, *url;
	char *token;
	struct net_client *client;
	struct arena arena;
	pthread_t thread;
	bool is_local, started;
	atomic_bool stop;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	VECTOR(struct queued_message) messages;
	uint64_t serial, dropped_complaint_ns;
};

/* People give the address of Alertmanager, or of its API. */
static const char *api_url(const char *url, struct arena *arena)
{
	size_t query_at = strcspn(url, "?#"), length = query_at, api_length = strlen(API_PATH);

	while (url[length - 1] == '/')
		length--;
	if (length >= api_length && !strncmp(url + length - api_length, API_PATH, api_length))
		length -= api_length;
	return arena_printf(arena, "%.*s" API_PATH "%s", (int)length, url, url + query_at);
}

int outbox_new(struct outbox **out, const struct destination *destination, struct error *err)
{
	static const char *const kinds[] = { "Alertmanager", "webhook", "heartbeat" };
	struct outbox *outbox = xcalloc(1, sizeof(*outbox));
	struct arena *arena = &outbox->arena;
	int ret = net_client_new(&outbox->client, err);

	outbox->destination = *destination;
	outbox->url = destination->kind == RECEIVER_ALERTMANAGER ? api_url(destination->url, arena)
								 : destination->url;
	outbox->name =
		arena_printf(arena, "%s %s", kinds[destination->kind], net_url_shown(outbox->url, arena));
	/* A proxy would take loopback for its own, so such a receiver is reached directly. */
	outbox->is_local = host_is_loopback(net_url_host(outbox->url, arena) ?: "");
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
	struct queued_message *message = &outbox->messages.items[index];

	notification_counts[outbox->destination.kind].queued -= !message->delivered;
	free(message->key);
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
	arena_release(&outbox->arena);
	free(outbox);
}

const char *outbox_name(const struct outbox *outbox)
{
	return outbox->name;
}

/*
 * Newer figures are no news, so they take over the old message's serial: a request that is under way with it
 * still counts, however often the figures change before a slow receiver answers.
 */
static void replace_message(struct outbox *outbox, struct queued_message *message, bool is_news)
{
	message->serial = ++outbox->serial;
	for (size_t i = 0; message->key && i < outbox->messages.count; i++) {
		const struct queued_message *old = &outbox->messages.items[i];

		if (strcmp(old->key, message->key))
			continue;
		if (!is_news) {
			message->serial = old->serial;
			message->delivered = old->delivered;
		}
		remove_message(outbox, i);
		return;
	}
}

void outbox_post(struct outbox *outbox, const struct alert *alert, bool is_news, uint64_t lapses_ns)
{
	const struct destination *to = &outbox->destination;
	struct queued_message message = { .happened_ns = alert->end_ns ?: alert->start_ns,
					  .ends_ns = alert->end_ns ?: lapses_ns };

	if (to->kind != RECEIVER_ALERTMANAGER && !is_news)
		return;
	message.key = to->kind == RECEIVER_WEBHOOK ? NULL : payload_labels(alert);
	message.text = (to->kind == RECEIVER_ALERTMANAGER ? payload_alertmanager
							  : payload_webhook)(alert, to->page_url);
	pthread_mutex_lock(&outbox->lock);
	replace_message(outbox, &message, is_news);
	if (outbox->messages.count == MAX_MESSAGES) {
		notification_counts[to->kind].dropped += !outbox->messages.items[0].delivered;
		remove_message(outbox, 0);
		if (log_is_due(&outbox->dropped_complaint_ns, COMPLAIN_NS))
			log_warning("%s is %d alerts behind; dropping the oldest", outbox->name,
				    MAX_MESSAGES);
	}
	*VECTOR_PUSH(&outbox->messages) = message;
	notification_counts[to->kind].queued += !message.delivered;
	pthread_cond_signal(&outbox->changed);
	pthread_mutex_unlock(&outbox->lock);
}

static uint64_t behind_since_ns(const struct outbox *outbox)
{
	uint64_t since_ns = UINT64_MAX;

	for (size_t i = 0; i < outbox->messages.count; i++)
		if (!outbox->messages.items[i].delivered)
			since_ns = MIN(since_ns, outbox->messages.items[i].happened_ns);
	return since_ns;
}

uint64_t outbox_behind_since_ns(struct outbox *outbox)
{
	uint64_t since_ns;

	pthread_mutex_lock(&outbox->lock);
	since_ns = behind_since_ns(outbox);
	pthread_mutex_unlock(&outbox->lock);
	return since_ns;
}

/* The next request's body, which holds the messages up to `*serial`. */
static char *next_body(const struct outbox *outbox, uint64_t now_ns, uint64_t *serial)
{
	const struct queued_message *messages = outbox->messages.items;
	size_t size_bytes;
	char *body;
	FILE *out;

	*serial = messages[0].serial;
	if (outbox->destination.kind != RECEIVER_ALERTMANAGER)
		return xstrdup(messages[0].text);
	out = open_memstream(&body, &size_bytes);
	for (size_t i = 0; i < outbox->messages.count; i++)
		fprintf(out, "%c{%s,\"endsAt\":\"%s\"}", i ? ',' : '[', messages[i].text,
			time_rfc3339(messages[i].ends_ns ?: time_floor(now_ns + VALID_NS, NS_PER_S)).text);
	fputs("]\n", out);
	fclose(out);
	*serial = outbox->serial;
	return body;
}

static void mark_delivered(struct outbox *outbox, uint64_t serial, bool is_refused, uint64_t now_ns)
{
	struct notification_counts *counts = &notification_counts[outbox->destination.kind];

	for (size_t i = outbox->messages.count; i--;) {
		struct queued_message *message = &outbox->messages.items[i];

		if (message->serial > serial)
			continue;
		counts->queued -= !message->delivered;
		counts->dropped += is_refused && !message->delivered;
		message->delivered = true;
		if (outbox->destination.kind != RECEIVER_ALERTMANAGER ||
		    (message->ends_ns && message->ends_ns + REPEAT_RESOLVED_NS < now_ns))
			remove_message(outbox, i);
	}
}

/* Called with the lock, which it gives up while it waits for the receiver. */
static int send_next(struct outbox *outbox, struct error *err)
{
	static const char *const headers[] = { "Content-Type: application/json", NULL };
	uint64_t now_ns = clock_ns(CLOCK_REALTIME), serial;
	char *body = next_body(outbox, now_ns, &serial);
	struct net_request request = { outbox->url,
				       headers,
				       body,
				       strlen(body),
				       .token = outbox->token,
				       .ca_file = outbox->destination.ca_file,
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
	/* The answer's body is not quoted: error pages repeat the path or headers, which may hold a secret.
	 */
	if (ret == -EPROTO)
		error_format(err, "%s answered with status %ld%s", outbox->name, response.status,
			     is_refused ? ", so that message is dropped" : "");
	pthread_mutex_lock(&outbox->lock);
	if (ret >= 0 || is_refused)
		mark_delivered(outbox, serial, is_refused, now_ns);
	notification_counts[outbox->destination.kind].failed += ret < 0 && ret != -ECANCELED;
	return is_refused ? -EBADMSG : ret;
}

int outbox_deliver(struct outbox *outbox, struct error *err)
{
	int ret = 0;

	pthread_mutex_lock(&outbox->lock);
	while (ret >= 0 && behind_since_ns(outbox) != UINT64_MAX)
		ret = send_next(outbox, err);
	pthread_mutex_unlock(&outbox->lock);
	return ret;
}

/* Until `until_ns` on the monotonic clock or, if `for_news`, until there is some. False once stopped. */
static bool wait_until(struct outbox *outbox, uint64_t until_ns, bool for_news)
{
	struct timespec until = { until_ns / NS_PER_S, until_ns % NS_PER_S };

	while (!atomic_load(&outbox->stop) && !(for_news && behind_since_ns(outbox) != UINT64_MAX))
		if (pthread_cond_clockwait(&outbox->changed, &outbox->lock, CLOCK_MONOTONIC, &until))
			break;
	return !atomic_load(&outbox->stop);
}

static void *run(void *context)
{
	struct outbox *outbox = context;
	uint64_t pause_ns = 0, complained_ns = 0;

	pthread_mutex_lock(&outbox->lock);
	while (wait_until(outbox, clock_ns(CLOCK_MONOTONIC) + (pause_ns ?: REMIND_NS), !pause_ns)) {
		struct error err;
		int ret;

		if (!outbox->messages.count) {
			pause_ns = 0;
			continue;
		}
		ret = send_next(outbox, &err);
		if (ret >= 0 && pause_ns) {
			log_info("%s is taking alerts again", outbox->name);
			complained_ns = 0;
		} else if (ret == -EBADMSG && outbox->destination.kind == RECEIVER_WEBHOOK) {
			/* Each of these is a page that is lost for good. */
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
