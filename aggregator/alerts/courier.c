/*
 * courier.c: delivers to one receiver. A webhook gets each piece of news once, in order. Alertmanager
 * forgets what it is not reminded of, so it gets the state of all alerts, again and again.
 */
#include "aggregator/alerts/courier.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "aggregator/alerts/payload.h"
#include "aggregator/net/curl.h"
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
#define MAX_LETTERS 10000

struct letter {
	char *key; /* a newer letter with the same key replaces it; or NULL */
	char *text;
	uint64_t serial, happened_ns, ends_ns;
	bool delivered;
};

struct courier {
	struct destination destination;
	const char *name, *url;
	char *token;
	struct net_client *client;
	struct arena arena;
	pthread_t thread;
	bool started;
	atomic_bool stop;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	VECTOR(struct letter) letters;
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

int courier_new(struct courier **out, const struct destination *destination, struct error *err)
{
	static const char *const kinds[] = { "Alertmanager", "webhook", "heartbeat" };
	struct courier *courier = xcalloc(1, sizeof(*courier));
	struct arena *arena = &courier->arena;
	int ret = net_client_new(&courier->client, err);

	courier->destination = *destination;
	courier->url = destination->kind == RECEIVER_ALERTMANAGER ? api_url(destination->url, arena)
								  : destination->url;
	courier->name =
		arena_printf(arena, "%s %s", kinds[destination->kind], net_url_shown(courier->url, arena));
	pthread_mutex_init(&courier->lock, NULL);
	pthread_cond_init(&courier->changed, NULL);
	if (ret >= 0 && destination->token_file)
		ret = config_read_secret(destination->token_file, &courier->token, err);
	if (ret < 0) {
		courier_free(courier);
		return ret;
	}
	*out = courier;
	return 0;
}

static void remove_letter(struct courier *courier, size_t index)
{
	struct letter *letter = &courier->letters.items[index];

	free(letter->key);
	free(letter->text);
	memmove(letter, letter + 1, (--courier->letters.count - index) * sizeof(*letter));
}

void courier_free(struct courier *courier)
{
	if (!courier)
		return;
	pthread_mutex_lock(&courier->lock);
	atomic_store(&courier->stop, true);
	pthread_cond_signal(&courier->changed);
	pthread_mutex_unlock(&courier->lock);
	if (courier->started)
		pthread_join(courier->thread, NULL);
	while (courier->letters.count)
		remove_letter(courier, courier->letters.count - 1);
	free(courier->letters.items);
	free(courier->token);
	net_client_free(courier->client);
	arena_release(&courier->arena);
	free(courier);
}

const char *courier_name(const struct courier *courier)
{
	return courier->name;
}

const struct destination *courier_destination(const struct courier *courier)
{
	return &courier->destination;
}

static void replace_letter(struct courier *courier, struct letter *letter)
{
	for (size_t i = 0; letter->key && i < courier->letters.count; i++) {
		if (!strcmp(courier->letters.items[i].key, letter->key)) {
			letter->delivered &= courier->letters.items[i].delivered;
			remove_letter(courier, i);
			return;
		}
	}
	letter->delivered = false;
}

void courier_post(struct courier *courier, const struct alert *alert, bool is_news, uint64_t lapses_ns)
{
	const struct destination *to = &courier->destination;
	struct letter letter = { .happened_ns = alert->end_ns ?: alert->start_ns,
				 .ends_ns = alert->end_ns ?: lapses_ns,
				 .delivered = !is_news };

	if (to->kind != RECEIVER_ALERTMANAGER && !is_news)
		return;
	letter.key = to->kind == RECEIVER_WEBHOOK ? NULL : payload_labels(alert);
	letter.text = (to->kind == RECEIVER_ALERTMANAGER ? payload_alertmanager
							 : payload_webhook)(alert, to->page_url);
	pthread_mutex_lock(&courier->lock);
	replace_letter(courier, &letter);
	if (courier->letters.count == MAX_LETTERS) {
		remove_letter(courier, 0);
		if (log_is_due(&courier->dropped_complaint_ns, COMPLAIN_NS))
			log_warning("%s is %d alerts behind; dropping the oldest", courier->name,
				    MAX_LETTERS);
	}
	letter.serial = ++courier->serial;
	*VECTOR_PUSH(&courier->letters) = letter;
	pthread_cond_signal(&courier->changed);
	pthread_mutex_unlock(&courier->lock);
}

static uint64_t behind_since_ns(const struct courier *courier)
{
	uint64_t since_ns = UINT64_MAX;

	for (size_t i = 0; i < courier->letters.count; i++)
		if (!courier->letters.items[i].delivered)
			since_ns = MIN(since_ns, courier->letters.items[i].happened_ns);
	return since_ns;
}

uint64_t courier_behind_since_ns(struct courier *courier)
{
	uint64_t since_ns;

	pthread_mutex_lock(&courier->lock);
	since_ns = behind_since_ns(courier);
	pthread_mutex_unlock(&courier->lock);
	return since_ns;
}

/* The next request's body, which holds the letters up to `*serial`. */
static char *next_body(const struct courier *courier, uint64_t now_ns, uint64_t *serial)
{
	const struct letter *letters = courier->letters.items;
	size_t size_bytes;
	char *body;
	FILE *out;

	*serial = letters[0].serial;
	if (courier->destination.kind != RECEIVER_ALERTMANAGER)
		return xstrdup(letters[0].text);
	out = open_memstream(&body, &size_bytes);
	for (size_t i = 0; i < courier->letters.count; i++)
		fprintf(out, "%c{%s,\"endsAt\":\"%s\"}", i ? ',' : '[', letters[i].text,
			time_rfc3339(letters[i].ends_ns ?: time_floor(now_ns + VALID_NS, NS_PER_S)).text);
	fputs("]\n", out);
	fclose(out);
	*serial = courier->serial;
	return body;
}

static void mark_delivered(struct courier *courier, uint64_t serial, uint64_t now_ns)
{
	for (size_t i = courier->letters.count; i--;) {
		struct letter *letter = &courier->letters.items[i];

		if (letter->serial > serial)
			continue;
		letter->delivered = true;
		if (courier->destination.kind != RECEIVER_ALERTMANAGER ||
		    (letter->ends_ns && letter->ends_ns + REPEAT_RESOLVED_NS < now_ns))
			remove_letter(courier, i);
	}
}

/* Called with the lock, which it gives up while it waits for the receiver. */
static int send_next(struct courier *courier, struct error *err)
{
	static const char *const headers[] = { "Content-Type: application/json", NULL };
	uint64_t now_ns = clock_ns(CLOCK_REALTIME), serial;
	char *body = next_body(courier, now_ns, &serial);
	struct net_request request = { courier->url,
				       headers,
				       body,
				       strlen(body),
				       .token = courier->token,
				       .ca_file = courier->destination.ca_file,
				       .timeout_ns = TIMEOUT_NS,
				       .max_bytes = 1024 * 1024,
				       .cancel = &courier->stop };
	struct net_response response;
	int ret;

	pthread_mutex_unlock(&courier->lock);
	ret = net_send(courier->client, &request, &response, err);
	free(body);
	/* Error pages repeat the path or the headers, which may be the secret. */
	if (ret == -EPROTO)
		error_format(err, "%s answered with status %ld", courier->name, response.status);
	pthread_mutex_lock(&courier->lock);
	/* What is refused for its content would hold up all that follows, for good. */
	if (ret >= 0 || response.status == 400 || response.status == 413 || response.status == 422)
		mark_delivered(courier, serial, now_ns);
	return ret;
}

int courier_deliver(struct courier *courier, struct error *err)
{
	int ret = 0;

	pthread_mutex_lock(&courier->lock);
	while (ret >= 0 && behind_since_ns(courier) != UINT64_MAX)
		ret = send_next(courier, err);
	pthread_mutex_unlock(&courier->lock);
	return ret;
}

/* Until `until_ns` on the monotonic clock or, if `for_news`, until there is some. False once stopped. */
static bool wait_until(struct courier *courier, uint64_t until_ns, bool for_news)
{
	struct timespec until = { until_ns / NS_PER_S, until_ns % NS_PER_S };

	while (!atomic_load(&courier->stop) && !(for_news && behind_since_ns(courier) != UINT64_MAX))
		if (pthread_cond_clockwait(&courier->changed, &courier->lock, CLOCK_MONOTONIC, &until))
			break;
	return !atomic_load(&courier->stop);
}

static void *run(void *context)
{
	struct courier *courier = context;
	uint64_t pause_ns = 0, complained_ns = 0;

	pthread_mutex_lock(&courier->lock);
	while (wait_until(courier, clock_ns(CLOCK_MONOTONIC) + (pause_ns ?: REMIND_NS), !pause_ns)) {
		struct error err;
		int ret;

		if (!courier->letters.count) {
			pause_ns = 0;
			continue;
		}
		ret = send_next(courier, &err);
		if (ret >= 0 && pause_ns) {
			log_info("%s is taking alerts again", courier->name);
			complained_ns = 0;
		} else if (ret < 0 && ret != -ECANCELED && log_is_due(&complained_ns, COMPLAIN_NS)) {
			log_warning("cannot deliver alerts: %s; trying again", err.message);
		}
		pause_ns = ret < 0 ? MIN(2 * pause_ns ?: NS_PER_S, MAX_PAUSE_NS) : 0;
	}
	pthread_mutex_unlock(&courier->lock);
	return NULL;
}

int courier_start(struct courier *courier, struct error *err)
{
	errno = pthread_create(&courier->thread, NULL, run, courier);
	courier->started = !errno;
	return errno ? error_set(err, -errno, "cannot start a thread: %m") : 0;
}
