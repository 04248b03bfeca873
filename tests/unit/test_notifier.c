/* test_notifier.c: delivery to receivers on loopback that answer only when the test says so. */
#include <arpa/inet.h>
#include <ftw.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "aggregator/alerts/notifiers/notifier.h"
#include "aggregator/alerts/notifiers/outbox.h"
#include "aggregator/alerts/storage.h"
#include "tests/unit/unit.h"

#define AT(minute) (1767225600 * NS_PER_S + (minute)*NS_PER_MINUTE)
#define TIMEOUT_MS 60000
#define QUEUE_LIMIT 10000

struct peer {
	int listener, caller;
	char url[32], request[4096];
};

static struct error err;

#define MUST(call)                                   \
	do {                                         \
		if ((call) < 0)                      \
			fail_msg("%s", err.message); \
	} while (0)

static void peer_listen(struct peer *peer)
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size_bytes = sizeof(address);

	peer->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	assert_return_code(bind(peer->listener, (struct sockaddr *)&address, size_bytes), errno);
	assert_return_code(listen(peer->listener, 8), errno);
	assert_return_code(getsockname(peer->listener, (struct sockaddr *)&address, &size_bytes), errno);
	sprintf(peer->url, "http://127.0.0.1:%d", ntohs(address.sin_port));
}

/* Waits for a request, whose body is one line of JSON. */
static const char *peer_hear(struct peer *peer)
{
	size_t length = 0;

	assert_int_equal(poll(&(struct pollfd){ peer->listener, POLLIN }, 1, TIMEOUT_MS), 1);
	peer->caller = accept4(peer->listener, NULL, NULL, SOCK_CLOEXEC);
	do {
		ssize_t got = read(peer->caller, peer->request + length, sizeof(peer->request) - 1 - length);

		assert_true(got > 0);
		length += got;
		peer->request[length] = '\0';
	} while (!strstr(peer->request, "}\n") && !strstr(peer->request, "]\n"));
	return peer->request;
}

static void peer_answer(struct peer *peer)
{
	dprintf(peer->caller, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
	close(peer->caller);
}

static struct alert alert_at(uint64_t minute)
{
	return (struct alert){ "0123456789ab",
			       "latency",
			       "default",
			       "critical",
			       .start_ns = AT(minute),
			       .summary = "Exits are slow" };
}

static void a_full_queue_drops_its_oldest(void **state)
{
	struct outbox *outbox = NULL;
	struct peer webhook;

	peer_listen(&webhook);
	MUST(outbox_new(&outbox, &(struct destination){ RECEIVER_WEBHOOK, webhook.url }, &err));
	for (uint64_t minute = 0; minute < QUEUE_LIMIT + 2; minute++) {
		struct alert alert = alert_at(minute);

		outbox_post(outbox, &alert, true, 0);
	}
	MUST(outbox_start(outbox, &err));
	assert_contains(peer_hear(&webhook), "2026-01-01T00:02:00Z");
	peer_answer(&webhook);
	assert_contains(peer_hear(&webhook), "2026-01-01T00:03:00Z");
	peer_answer(&webhook);
	close(webhook.listener);
	outbox_free(outbox);
}

static void an_alert_is_delivered_though_its_figures_change_before_the_answer(void **state)
{
	struct alert alert = alert_at(0);
	struct outbox *outbox = NULL;
	struct peer manager;

	peer_listen(&manager);
	MUST(outbox_new(&outbox, &(struct destination){ RECEIVER_ALERTMANAGER, manager.url }, &err));
	outbox_post(outbox, &alert, true, 0);
	MUST(outbox_start(outbox, &err));
	peer_hear(&manager);
	outbox_post(outbox, &alert, false, 0);
	peer_answer(&manager);
	for (int ms = 0; ms < TIMEOUT_MS && outbox_behind_since_ns(outbox) != UINT64_MAX; ms += 10)
		poll(NULL, 0, 10);
	assert_int_equal(outbox_behind_since_ns(outbox), UINT64_MAX);
	close(manager.listener);
	outbox_free(outbox);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return remove(path);
}

static void the_heartbeat_stops_while_no_receiver_takes_alerts(void **state)
{
	char folder[] = "/tmp/kvmstat-notifier-XXXXXX";
	struct alert alert = alert_at(0);
	struct delivery_config config = { 0 };
	struct notifier *notifier = NULL;
	struct store *store = NULL;
	struct arena arena = { 0 };
	struct record firing =
		alert_storage_record(ALERT_STORAGE_FIRING, "x/", &(struct alerts){ &alert, 1 }, &arena);
	struct peer webhook, monitor;
	uint64_t minute = 100;

	peer_listen(&webhook);
	peer_listen(&monitor);
	strings_add(&config.webhooks, webhook.url, &arena);
	strings_add(&config.heartbeats, monitor.url, &arena);
	assert_non_null(mkdtemp(folder));
	MUST(store_open(&store, &(struct store_config){ folder }, STORE_CREATE, &err));
	MUST(store_put_records(store, ALERT_STORAGE_KIND, &firing, 1, &err));
	MUST(notifier_new(&notifier, &config, NULL, &err));
	MUST(notifier_poll(notifier, store, AT(0), &err));

	/* Only the newest beat is kept, and nothing is sent yet. */
	notifier_heartbeat(notifier, AT(4));
	notifier_heartbeat(notifier, AT(6));
	MUST(notifier_start(notifier, &err));
	assert_contains(peer_hear(&monitor), "2026-01-01T00:04:00Z");
	peer_answer(&monitor);

	peer_hear(&webhook);
	peer_answer(&webhook);
	do
		notifier_heartbeat(notifier, AT(minute++));
	while (minute < TIMEOUT_MS / 10 && !poll(&(struct pollfd){ monitor.listener, POLLIN }, 1, 10));
	assert_contains(peer_hear(&monitor), "heartbeat");
	peer_answer(&monitor);

	close(webhook.listener);
	close(monitor.listener);
	notifier_free(notifier);
	store_close(store);
	nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
	arena_release(&arena);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_full_queue_drops_its_oldest),
		cmocka_unit_test(an_alert_is_delivered_though_its_figures_change_before_the_answer),
		cmocka_unit_test(the_heartbeat_stops_while_no_receiver_takes_alerts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
