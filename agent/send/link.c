/* link.c: keeps an agent in touch with one store: greeting, fail-over and back-off. */
#include "agent/send/link.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "agent/send/channel.h"
#include "common/base/log.h"
#include "common/wire/zeromq.h"

#define FIRST_REST_NS (200 * NS_PER_MS)
/* So that a fleet is back well within half a minute of a restart. */
#define LONGEST_REST_NS (10 * NS_PER_S)
#define LONGEST_REST_IF_REFUSED_NS NS_PER_MINUTE
#define REPEAT_INTERVAL_NS (10 * NS_PER_MINUTE)
/* A large message gets this much more time: the slowest line that we allow for carries 100 kB/s. */
#define NS_PER_BYTE 10000

/* What is known of each address. */
struct peer {
	uint64_t failure_hash, failure_told_ns;
	bool other_store;
};

struct unanswered {
	uint64_t token, allowed_ns;
	bool is_backlog;
};

struct link {
	const struct send_settings *settings;
	struct agent_state *state;
	struct true_clock *clock;
	void *context;
	struct channel *channel; /* NULL while resting */
	bool up;
	uint32_t peer_version; /* from its welcome */
	struct peer *peers;
	size_t current, failures_in_round;
	uint64_t rest_ns;
	/* When the rest ends, or when the greeting or the oldest request is overdue. */
	uint64_t due_ns;
	VECTOR(struct unanswered) unanswered;
	struct error refusal;
	struct arena received, sent;
};

int link_new(struct link **out, const struct send_settings *settings, struct agent_state *state,
	     struct true_clock *clock, struct error *err)
{
	struct key_text id = settings->key ? key_id(&settings->key->pair.public) : (struct key_text){ "" };
	int ret = libzmq_load(err);
	struct link *link;
	void *context;

	if (ret < 0)
		return ret;
	context = libzmq.zmq_ctx_new();
	if (!context)
		return error_set(err, -errno, "cannot start ZeroMQ: %m");
	link = xcalloc(1, sizeof(*link));
	*link = (struct link){ .settings = settings, .state = state, .clock = clock, .context = context };
	link->peers = xcalloc(settings->address_count, sizeof(*link->peers));
	/* A new key is the operator's way to say that the store may be another. */
	if (strcmp(state->key_id, id.text))
		state->store_id[0] = '\0';
	snprintf(state->key_id, sizeof(state->key_id), "%s", id.text);
	*out = link;
	return 0;
}

void link_free(struct link *link)
{
	if (!link)
		return;
	channel_free(link->channel);
	zeromq_end(link->context);
	arena_release(&link->received);
	arena_release(&link->sent);
	free(link->unanswered.items);
	free(link->peers);
	free(link);
}

enum link_status link_status(const struct link *link)
{
	if (link->up)
		return LINK_UP;
	return link->channel || link->due_ns <= clock_ns(CLOCK_BOOTTIME) ? LINK_CONNECTING : LINK_RESTING;
}

const char *link_address(const struct link *link)
{
	return link->settings->addresses[link->current].text;
}

size_t link_unanswered(const struct link *link)
{
	return link->unanswered.count;
}

size_t link_unanswered_backlog(const struct link *link)
{
	size_t count = 0;

	for (size_t i = 0; i < link->unanswered.count; i++)
		count += link->unanswered.items[i].is_backlog;
	return count;
}

static size_t transmit(struct link *link, struct request *request)
{
	struct bytes message;

	request->sent_ns = clock_ns(CLOCK_BOOTTIME);
	request->peer_version = link->peer_version;
	message = request_pack(request, &link->sent);
	channel_send(link->channel, message);
	arena_release(&link->sent);
	return message.size;
}

void link_send(struct link *link, struct request *request)
{
	uint64_t allowed_ns = link->settings->reply_timeout_ns + transmit(link, request) * NS_PER_BYTE;

	if (!link->unanswered.count)
		link->due_ns = request->sent_ns + allowed_ns;
	*VECTOR_PUSH(&link->unanswered) =
		(struct unanswered){ request->token, allowed_ns, request->kind == REQUEST_BACKLOG };
}

/*
 * Returns false if no such request was waiting. Only an answer to the oldest request moves the deadline, so
 * one that is never answered still times out.
 */
static bool mark_answered(struct link *link, uint64_t token, uint64_t now_ns)
{
	struct unanswered *items = link->unanswered.items;
	size_t at = 0;

	while (at < link->unanswered.count && items[at].token != token)
		at++;
	if (at == link->unanswered.count)
		return false;
	memmove(&items[at], &items[at + 1], (--link->unanswered.count - at) * sizeof(*items));
	if (!at)
		link->due_ns = link->unanswered.count ? now_ns + items[0].allowed_ns : UINT64_MAX;
	return true;
}

void link_refused(struct link *link, const char *why)
{
	error_format(&link->refusal, "refused: %s", why);
}

/* Doubles with each round of failures. The jitter spreads a fleet that lost its aggregator all at once. */
static uint64_t next_rest_ns(struct link *link, bool refused)
{
	uint64_t half_ms;

	link->rest_ns = MIN(MAX(2 * link->rest_ns, FIRST_REST_NS),
			    refused ? LONGEST_REST_IF_REFUSED_NS : LONGEST_REST_NS);
	half_ms = link->rest_ns / 2 / NS_PER_MS;
	return (half_ms + arc4random_uniform(half_ms)) * NS_PER_MS;
}

static void fail(struct link *link, int code, uint64_t now_ns, struct link_news *news)
{
	struct peer *peer = &link->peers[link->current];
	uint64_t hash = XXH3_64bits(news->err.message, strlen(news->err.message));

	if (hash != peer->failure_hash)
		peer->failure_told_ns = 0;
	peer->failure_hash = hash;
	news->kind = LINK_FAILED;
	news->code = error_wrap(&news->err, code, "%s: ", link_address(link));
	news->is_repeat = !log_is_due(&peer->failure_told_ns, REPEAT_INTERVAL_NS);
	news->ended_round = ++link->failures_in_round == link->settings->address_count;

	channel_free(link->channel);
	link->channel = NULL;
	link->up = false;
	link->unanswered.count = 0;
	link->refusal.message[0] = '\0';
	link->current = (link->current + 1) % link->settings->address_count;
	link->due_ns = now_ns;
	if (news->ended_round) {
		link->failures_in_round = 0;
		link->due_ns += next_rest_ns(link, code == -EKEYREJECTED);
	}
}

/* The first store that answers is the agent's, until every address has turned out to serve another. */
static int accept_store(struct link *link, const char *store_id, struct error *err)
{
	struct agent_state *state = link->state;
	size_t count = link->settings->address_count, others = 0;

	if (!*store_id || strlen(store_id) >= STORE_ID_BYTES || store_id[strcspn(store_id, " \t\r\n")])
		return error_set(err, -EBADMSG, "the answer is not that of a kvmstat aggregator");
	link->peers[link->current].other_store = *state->store_id && strcmp(state->store_id, store_id);
	for (size_t i = 0; i < count; i++)
		others += link->peers[i].other_store;
	if (others == count) {
		log_warning("no aggregator serves store %s any more; from now on sending to store %s",
			    state->store_id, store_id);
		for (size_t i = 0; i < count; i++)
			link->peers[i].other_store = false;
	} else if (link->peers[link->current].other_store) {
		return error_set(
			err, -EXDEV,
			"it serves store %s, but this agent sends to store %s and never splits its data; "
			"list only the aggregators of one store",
			store_id, state->store_id);
	}
	snprintf(state->store_id, sizeof(state->store_id), "%s", store_id);
	return 0;
}

static int take_welcome(struct link *link, struct link_news *news)
{
	int ret;

	if (news->reply.status != REPLY_WELCOME)
		return error_set(&news->err, -EKEYREJECTED, "refused: %s", news->reply.why);
	ret = accept_store(link, news->reply.store_id, &news->err);
	if (ret < 0)
		return ret;
	if (news->reply.version < WIRE_VERSION && news->reply.version != link->peer_version)
		log_warning("%s is an aggregator of an earlier release, and is sent only what it "
			    "understands%s; upgrade it",
			    link_address(link),
			    link->settings->ephemeral ? ", which --ephemeral is not" : "");
	link->peer_version = news->reply.version;
	link->up = true;
	link->due_ns = UINT64_MAX;
	news->kind = LINK_CAME_UP;
	return 0;
}

static int take_reply(struct link *link, struct bytes message, struct link_news *news)
{
	uint64_t now_ns = clock_ns(CLOCK_BOOTTIME);
	const struct wire_reply *reply = &news->reply;
	int ret = reply_unpack(message, &news->reply, &link->received, &news->err);

	if (ret < 0)
		return ret;
	if (reply->status == REPLY_LATER)
		return error_set(&news->err, -EAGAIN, "it cannot store summaries now: %s", reply->why);
	if (!link->up)
		ret = take_welcome(link, news);
	else if (reply->status != REPLY_WELCOME && mark_answered(link, reply->token, now_ns))
		news->kind = LINK_REPLIED;
	else
		ret = error_set(&news->err, -EBADMSG, "it answered what was not asked: %s", reply->why);
	if (ret < 0)
		return ret;
	true_clock_learn(link->clock, reply->sent_ns, reply->now_ns, now_ns);
	/* A welcome alone does not end the back-off: an aggregator with a full disk gives one too. */
	if (reply->status == REPLY_STORED) {
		link->rest_ns = link->failures_in_round = 0;
		link->peers[link->current].failure_hash = 0;
	}
	return 0;
}

static int advance(struct link *link, uint64_t now_ns, struct link_news *news)
{
	const struct send_settings *settings = link->settings;
	struct bytes message;
	int ret;

	if (*link->refusal.message) {
		news->err = link->refusal;
		return -EKEYREJECTED;
	}
	arena_reset(&link->received);
	ret = channel_next(link->channel, &message, &link->received, &news->err);
	if (ret == CHANNEL_MESSAGE)
		return take_reply(link, message, news);
	if (ret == CHANNEL_OPENED)
		transmit(link, &(struct request){ .summary = { settings->host, settings->host_group } });
	else if (ret == CHANNEL_QUIET && now_ns >= link->due_ns)
		return error_set(&news->err, -ETIMEDOUT,
				 "no answer for %s; is the network or the aggregator stuck?",
				 duration_exact(settings->reply_timeout_ns).text);
	return ret;
}

void link_step(struct link *link, struct link_news *news)
{
	uint64_t now_ns = clock_ns(CLOCK_BOOTTIME);
	int ret;

	news->kind = LINK_QUIET;
	if (!link->channel) {
		if (now_ns < link->due_ns)
			return;
		link->channel =
			channel_new(link->context, &link->settings->addresses[link->current], link->settings);
		link->due_ns = now_ns + link->settings->reply_timeout_ns;
	}
	ret = advance(link, now_ns, news);
	if (ret < 0)
		fail(link, ret, now_ns, news);
}

void link_wait(struct link *link, int wake_fd, uint64_t until_ns)
{
	uint64_t now_ns = clock_ns(CLOCK_BOOTTIME);

	until_ns = MIN(until_ns, link->due_ns);
	if (until_ns > now_ns)
		channel_wait(link->channel, wake_fd, until_ns - now_ns);
}
