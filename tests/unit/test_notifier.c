/* test_notifier.c: delivery to receivers on loopback that answer only when the test says so. */
#include <arpa/inet.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "aggregator/alerts/notifiers/notifier.h"
#include "aggregator/alerts/notifiers/receiver.h"
#include "aggregator/alerts/storage.h"
#include "tests/unit/store_fixture.h"

#define AT(minute) (EPOCH_NS + (minute)*NS_PER_MINUTE)
#define TIMEOUT_MS 60000
#define QUEUE_LIMIT 10000
#define WEBHOOK "http://127.0.0.1/never-called"

struct peer {
	int listener, caller;
	char url[32], request[4096];
};

static struct place place = { "prod", "hv1" };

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
			       .places = { &place, 1 },
			       .summary = "Exits are slow" };
}

static void a_full_queue_drops_its_oldest(void **state)
{
	struct alert_receiver receiver = { RECEIVER_WEBHOOK };
	struct arena arena = { 0 };
	struct peer webhook;

	peer_listen(&webhook);
	assert_ok(alert_receiver_open(&receiver, (struct destination){ .url = webhook.url }, &arena, &err));
	for (uint64_t minute = 0; minute < QUEUE_LIMIT + 2; minute++) {
		struct alert alert = alert_at(minute);

		alert_receiver_post(&receiver, &alert, true, 0);
	}
	assert_ok(outbox_start(receiver.outbox, &err));
	assert_contains(peer_hear(&webhook), "2026-01-01T00:02:00Z");
	peer_answer(&webhook);
	assert_contains(peer_hear(&webhook), "2026-01-01T00:03:00Z");
	peer_answer(&webhook);
	close(webhook.listener);
	outbox_free(receiver.outbox);
	arena_release(&arena);
}

static void an_alert_is_delivered_though_its_figures_change_before_the_answer(void **state)
{
	struct alert alert = alert_at(0);
	struct alert_receiver receiver = { RECEIVER_ALERTMANAGER };
	struct arena arena = { 0 };
	struct peer manager;

	peer_listen(&manager);
	assert_ok(alert_receiver_open(&receiver, (struct destination){ .url = manager.url }, &arena, &err));
	alert_receiver_post(&receiver, &alert, true, 0);
	assert_ok(outbox_start(receiver.outbox, &err));
	peer_hear(&manager);
	alert_receiver_post(&receiver, &alert, false, 0);
	peer_answer(&manager);
	for (int ms = 0; ms < TIMEOUT_MS && outbox_owed(receiver.outbox, NULL) != NO_NEWS; ms += 10)
		poll(NULL, 0, 10);
	assert_int_equal(outbox_owed(receiver.outbox, NULL), NO_NEWS);
	close(manager.listener);
	outbox_free(receiver.outbox);
	arena_release(&arena);
}

static void the_heartbeat_stops_while_no_receiver_takes_alerts(void **state)
{
	struct scratch scratch = scratch_open();
	struct alert alert = alert_at(0);
	struct delivery_config config = { 0 };
	struct notifier *notifier = NULL;
	struct arena arena = { 0 };
	struct record firing =
		alert_storage_record(ALERT_STORAGE_FIRING, "x/", &(struct alerts){ &alert, 1 }, &arena);
	struct peer webhook, monitor;
	uint64_t minute = 100;

	peer_listen(&webhook);
	peer_listen(&monitor);
	strings_add(&config.webhooks, webhook.url, &arena);
	strings_add(&config.heartbeats, monitor.url, &arena);
	assert_ok(store_put_records(scratch.store, ALERT_STORAGE_KIND, &firing, 1, &err));
	assert_ok(notifier_new(&notifier, &config, &(struct alert_links){ 0 }, NULL, &err));
	assert_ok(notifier_poll(notifier, scratch.store, NULL, NS_PER_MINUTE, AT(0), &err));

	/* Only the newest beat is kept, and nothing is sent yet. */
	notifier_heartbeat(notifier, AT(4));
	notifier_heartbeat(notifier, AT(6));
	assert_ok(notifier_start(notifier, &err));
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
	scratch_close(&scratch);
	arena_release(&arena);
}

/* Two aggregators whose outboxes are never started, so that all that they tell stays queued. */
struct rig {
	struct scratch scratch;
	struct delivery_config config;
	struct notifier *notifiers[2];
	struct arena arena;
};

static int set_up(void **state)
{
	struct rig *rig = *state = xcalloc(1, sizeof(*rig));

	rig->scratch = scratch_open();
	strings_add(&rig->config.webhooks, WEBHOOK, &rig->arena);
	for (size_t i = 0; i < 2; i++)
		assert_ok(notifier_new(&rig->notifiers[i], &rig->config, &(struct alert_links){ 0 }, NULL,
				       &err));
	return 0;
}

static int tear_down(void **state)
{
	struct rig *rig = *state;

	notifier_free(rig->notifiers[0]);
	notifier_free(rig->notifiers[1]);
	scratch_close(&rig->scratch);
	arena_release(&rig->arena);
	free(rig);
	return 0;
}

static uint64_t queued(void)
{
	return notification_counts[RECEIVER_WEBHOOK].queued;
}

static void put_alert(struct rig *rig, const char *prefix, const char *id, uint64_t start_minute,
		      uint64_t end_minute)
{
	struct alert alert = alert_at(start_minute);
	struct record record;

	alert.id = id;
	alert.end_ns = end_minute ? AT(end_minute) : 0;
	record = alert_storage_record(prefix, id, &(struct alerts){ &alert, 1 }, &rig->arena);
	assert_ok(store_put_records(rig->scratch.store, ALERT_STORAGE_KIND, &record, 1, &err));
}

/* Stores the webhook's record of that kind, as a release wrote it. */
static void put_record(struct rig *rig, const char *kind, const char *text)
{
	struct record record = { arena_printf(&rig->arena, "told/%016" PRIx64,
					      (uint64_t)XXH3_64bits(WEBHOOK, strlen(WEBHOOK))),
				 text, strlen(text) };

	assert_ok(store_put_records(rig->scratch.store, kind, &record, 1, &err));
}

/* The times are those of minutes 5 and 1, and just after minute 4. */
static void the_record_of_0_2_0_says_what_a_webhook_is_owed(void **state)
{
	struct rig *rig = *state;

	put_record(rig, "alerts.1",
		   "1767225900000000000; old-and-owed=1767225660000000000 start-told=1767225840000000001");
	put_alert(rig, ALERT_STORAGE_ENDED, "all-told", 1, 2);
	put_alert(rig, ALERT_STORAGE_ENDED, "old-and-owed", 1, 2);
	put_alert(rig, ALERT_STORAGE_ENDED, "end-owed", 1, 6);
	put_alert(rig, ALERT_STORAGE_FIRING, "start-told", 4, 0);
	put_alert(rig, ALERT_STORAGE_FIRING, "unlisted", 3, 0);
	assert_ok(notifier_poll(rig->notifiers[0], rig->scratch.store, NULL, NS_PER_MINUTE, AT(8), &err));
	assert_int_equal(queued(), 4);
}

static void the_lease_of_0_2_0_says_who_tells_a_webhook(void **state)
{
	struct rig *rig = *state;

	put_record(rig, "leases.1", "1767225600000000000 agg1:/var/lib/kvmstat");
	put_alert(rig, ALERT_STORAGE_FIRING, "new", 0, 0);
	assert_ok(notifier_poll(rig->notifiers[1], rig->scratch.store, "agg2:/var/lib/kvmstat", NS_PER_MINUTE,
				AT(1), &err));
	assert_int_equal(queued(), 0);
	assert_ok(notifier_poll(rig->notifiers[0], rig->scratch.store, "agg1:/var/lib/kvmstat", NS_PER_MINUTE,
				AT(1), &err));
	assert_int_equal(queued(), 1);
}

static void the_record_of_0_1_0_says_what_a_webhook_is_owed(void **state)
{
	struct rig *rig = *state;

	put_record(rig, "alerts.1", "1767225900000000000");
	put_alert(rig, ALERT_STORAGE_ENDED, "all-told", 1, 2);
	put_alert(rig, ALERT_STORAGE_ENDED, "end-owed", 1, 6);
	put_alert(rig, ALERT_STORAGE_ENDED, "both-owed", 6, 7);
	put_alert(rig, ALERT_STORAGE_FIRING, "start-told", 4, 0);
	put_alert(rig, ALERT_STORAGE_FIRING, "start-owed", 5, 0);
	assert_ok(notifier_poll(rig->notifiers[0], rig->scratch.store, NULL, NS_PER_MINUTE, AT(8), &err));
	assert_int_equal(queued(), 4);
}

static void a_webhook_that_one_aggregator_cannot_reach_passes_to_the_other(void **state)
{
	static const char *const holders[] = { "first", "second" };
	struct rig *rig = *state;
	struct record *lease = &(struct record){ .data = "" };
	size_t count;
	uint64_t now_ns = AT(0);

	put_alert(rig, ALERT_STORAGE_FIRING, "stuck", 0, 0);
	for (; !strstr(lease->data, "second"); now_ns += NS_PER_S) {
		assert_true(now_ns < AT(7) && queued() <= 1);
		for (size_t i = 0; i < 2; i++)
			assert_ok(notifier_poll(rig->notifiers[i], rig->scratch.store, holders[i],
						NS_PER_MINUTE, now_ns, &err));
		assert_ok(store_get_records(rig->scratch.store, LEASE_KIND, "", &rig->arena, &lease, &count,
					    &err));
	}
	assert_true(now_ns > AT(5));
	assert_ok(notifier_poll(rig->notifiers[0], rig->scratch.store, holders[0], NS_PER_MINUTE,
				now_ns + 10 * NS_PER_S, &err));
	assert_int_equal(queued(), 0);
	assert_ok(notifier_poll(rig->notifiers[1], rig->scratch.store, holders[1], NS_PER_MINUTE,
				now_ns + 10 * NS_PER_S, &err));
	assert_int_equal(queued(), 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_full_queue_drops_its_oldest),
		cmocka_unit_test(an_alert_is_delivered_though_its_figures_change_before_the_answer),
		cmocka_unit_test(the_heartbeat_stops_while_no_receiver_takes_alerts),
		TEST(the_record_of_0_1_0_says_what_a_webhook_is_owed),
		TEST(the_record_of_0_2_0_says_what_a_webhook_is_owed),
		TEST(the_lease_of_0_2_0_says_who_tells_a_webhook),
		TEST(a_webhook_that_one_aggregator_cannot_reach_passes_to_the_other),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
