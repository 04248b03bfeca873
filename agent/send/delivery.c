/* delivery.c: moves summaries from the spool over the link. */
#include "agent/send/delivery.h"

#include <stdlib.h>
#include <string.h>

#include "agent/send/spool.h"
#include "agent/send/usage.h"
#include "common/base/log.h"

/* What is acknowledged sooner never has to reach the disk. */
#define FLUSH_DELAY_NS (2 * NS_PER_S)
/* An aggregator queues at least this many replies for each peer. */
#define MAX_UNANSWERED 256
/* Backlog goes in bursts, which grow while the aggregator asks for only short pauses. */
#define MAX_BURST 64
#define MAX_BURST_BYTES (1024 * 1024)
#define SHORT_PAUSE_NS (100 * NS_PER_MS)
#define MAX_PAUSE_NS NS_PER_MINUTE
/* Returning agents begin their backlogs at random within this. */
#define BACKLOG_SPREAD_MS 250
/* A replay that has had an answer gives up only after so many reply timeouts, and so outlasts a restart. */
#define REPLAY_REPLY_TIMEOUTS 4
/* A handshake may break by chance. This many, with an aggregator that never answered, mean a wrong key. */
#define REPLAY_HANDSHAKES 4

struct delivery {
	const struct send_settings *settings;
	bool live, winding_down;
	struct agent_state state, saved_state;
	struct true_clock clock;
	struct spool *spool;
	struct link *link;
	struct usage_meter meter;
	struct arena arena;

	/* Numbers of spool entries: this run's first and last, and the first not yet sent live. */
	uint64_t first_number, last_number, next_live;
	uint64_t worked_ns;
	uint64_t flush_ns; /* or UINT64_MAX */
	uint64_t live_ns, spread_ns;
	double spread_share;
	uint64_t backlog_ns, pause_ns;
	size_t burst;
	uint64_t give_up_ns; /* for a replay; 0 while all is well */
	unsigned broken_handshakes;
	bool must_tell_of_connection;
	int64_t told_skew_ns;
	uint64_t set_aside_logged_ns, dropped_logged_ns;
};

int delivery_new(struct delivery **out, const struct send_settings *settings, enum sender_mode mode,
		 struct error *err)
{
	struct delivery *delivery = xcalloc(1, sizeof(*delivery));
	int ret = 0;

	*delivery = (struct delivery){ .settings = settings,
				       .live = mode == SENDER_LIVE,
				       .must_tell_of_connection = mode == SENDER_LIVE,
				       .state = AGENT_STATE_NONE,
				       .give_up_ns = clock_ns(CLOCK_BOOTTIME) + settings->reply_timeout_ns };
	delivery->spread_share = arc4random() / (double)UINT32_MAX;
	true_clock_init(&delivery->clock);
	usage_read(&delivery->meter, &(struct self_report){ 0 });
	if (delivery->live)
		ret = agent_state_open(&delivery->state, settings->state_dir, settings->host, err);
	delivery->saved_state = delivery->state;
	if (ret >= 0)
		ret = link_new(&delivery->link, settings, &delivery->state, &delivery->clock, err);
	if (ret < 0) {
		delivery_free(delivery);
		return ret;
	}
	delivery->spool = spool_new(&delivery->state, delivery->live ? MAX(settings->spool_bytes, 1) : 0);
	delivery->first_number = delivery->next_live = spool_next_number(delivery->spool);
	*out = delivery;
	return 0;
}

static void save_state(struct delivery *delivery)
{
	const struct agent_state *now = &delivery->state, *saved = &delivery->saved_state;

	if ((now->dropped_quanta != saved->dropped_quanta || strcmp(now->store_id, saved->store_id)) &&
	    agent_state_save(now))
		delivery->saved_state = *now;
}

void delivery_free(struct delivery *delivery)
{
	if (!delivery)
		return;
	link_free(delivery->link);
	spool_free(delivery->spool);
	save_state(delivery);
	agent_state_close(&delivery->state);
	arena_release(&delivery->arena);
	free(delivery);
}

void delivery_take(struct delivery *delivery, const struct packed_summary *summary)
{
	uint64_t start_ns = summary->start_ns, now_ns = clock_ns(CLOCK_BOOTTIME);

	if (delivery->live) {
		start_ns = delivery->clock.learned
				   ? true_clock_start_ns(&delivery->clock, start_ns, summary->quantum_ns)
				   : SPOOL_UNDATED;
		delivery->live_ns =
			now_ns + (uint64_t)(delivery->spread_share *
					    (double)MIN(delivery->spread_ns, summary->quantum_ns / 2));
		delivery->flush_ns = MIN(delivery->flush_ns, delivery->live_ns + FLUSH_DELAY_NS);
	}
	if (summary->is_last) {
		delivery->last_number = spool_next_number(delivery->spool);
		delivery->live_ns = 0;
	}
	spool_add(delivery->spool, summary->data, summary->size_bytes, start_ns);
}

void delivery_count_dropped(struct delivery *delivery, uint64_t count)
{
	delivery->state.dropped_quanta += count;
}

static void give_up(struct delivery *delivery, struct spool_entry *entry, const char *why)
{
	if (log_is_due(&delivery->dropped_logged_ns, NS_PER_MINUTE))
		log_error("a summary is dropped, and reports will show a gap: %s", why);
	spool_drop(delivery->spool, entry);
}

/* For an entry that is refused or unreadable for now. It stays busy, and so waits for a new connection. */
static void set_aside(struct delivery *delivery, const char *why)
{
	if (log_is_due(&delivery->set_aside_logged_ns, NS_PER_HOUR))
		log_warning("summaries of an earlier run stay in the spool: %s", why);
}

static struct self_report report_on_self(struct delivery *delivery, const struct spool_entry *entry)
{
	struct self_report status = {
		.skew_ns = true_clock_skew_ns(&delivery->clock),
		.dropped_quanta = delivery->state.dropped_quanta,
		.stopped = entry->number == delivery->last_number,
		.ephemeral = delivery->live && delivery->settings->ephemeral,
	};
	size_t count;

	spool_entries(delivery->spool, &count);
	/* A summary that is only on its way is no backlog. */
	if (delivery->live && count > link_unanswered(delivery->link) + 1)
		status.spooled_bytes = spool_bytes(delivery->spool);
	return status;
}

/* An entry that cannot be read may be removed instead. */
static void send_entry(struct delivery *delivery, struct spool_entry *entry, enum request_kind kind)
{
	struct request request = { .kind = kind, .token = entry->number };
	struct spool_record record;
	struct error err;
	int ret = spool_read(delivery->spool, entry, &record, &delivery->arena, &err);

	entry->busy = true;
	if (ret == -EBADMSG || ret == -ENOENT) {
		give_up(delivery, entry, err.message);
	} else if (ret < 0) {
		set_aside(delivery, err.message);
	} else {
		request.status = report_on_self(delivery, entry);
		request.summary = record.summary;
		request.summary.start_ns = entry->start_ns;
		if (entry->start_ns == SPOOL_UNDATED) {
			request.summary.start_ns =
				true_clock_date(&delivery->clock, &record, request.status.skew_ns);
			spool_date(delivery->spool, entry, request.summary.start_ns);
		}
		if (kind == REQUEST_LIVE)
			usage_read(&delivery->meter, &request.status);
		link_send(delivery->link, &request);
	}
	arena_release(&delivery->arena);
}

/* What was made while the link was up goes in order; and so does all of a replay. */
static void send_in_order(struct delivery *delivery)
{
	while (link_unanswered(delivery->link) < MAX_UNANSWERED) {
		size_t count, at = spool_position(delivery->spool, delivery->next_live);
		struct spool_entry *entries = spool_entries(delivery->spool, &count);

		if (at == count)
			return;
		delivery->next_live = entries[at].number + 1;
		send_entry(delivery, &entries[at], delivery->live ? REQUEST_LIVE : REQUEST_HISTORY);
	}
}

/*
 * Newest first, once the last burst is answered and the pause asked for is over. It does not wait for live
 * summaries: with a slow store, one is always on its way.
 */
static void send_backlog(struct delivery *delivery, uint64_t now_ns)
{
	size_t count, at = spool_position(delivery->spool, delivery->next_live), size_bytes = 0;
	struct spool_entry *entries = spool_entries(delivery->spool, &count);

	if (link_unanswered_backlog(delivery->link) || now_ns < delivery->backlog_ns)
		return;
	while (at-- && link_unanswered_backlog(delivery->link) < delivery->burst &&
	       size_bytes < MAX_BURST_BYTES) {
		if (entries[at].busy)
			continue;
		size_bytes += entries[at].size_bytes;
		send_entry(delivery, &entries[at], REQUEST_BACKLOG);
	}
	/* If none of those could be read, no reply will prompt the next burst. */
	if (size_bytes && !link_unanswered_backlog(delivery->link))
		delivery->backlog_ns = now_ns + NS_PER_MS;
	if (delivery->pause_ns < SHORT_PAUSE_NS)
		delivery->burst = MIN(2 * delivery->burst, MAX_BURST);
	else
		delivery->burst = MAX(delivery->burst / 2, 1);
}

static void tell_of_skew(struct delivery *delivery)
{
	int64_t skew_ns = true_clock_skew_ns(&delivery->clock);

	if (!delivery->live || llabs(skew_ns - delivery->told_skew_ns) < (int64_t)NOTABLE_SKEW_NS)
		return;
	delivery->told_skew_ns = skew_ns;
	if (llabs(skew_ns) >= (int64_t)NOTABLE_SKEW_NS)
		log_warning("this host's clock is %s %s the aggregator's; summaries go by the aggregator's",
			    duration_scaled((double)llabs(skew_ns)).text,
			    skew_ns > 0 ? "ahead of" : "behind");
}

static void start_over(struct delivery *delivery, uint64_t now_ns)
{
	size_t count;
	struct spool_entry *entries = spool_entries(delivery->spool, &count);

	for (size_t i = 0; i < count; i++)
		entries[i].busy = false;
	/* Of a live agent's, only this run's very newest speaks for the host as it is now. */
	delivery->next_live =
		delivery->live ? MAX(spool_next_number(delivery->spool) - 1, delivery->first_number) : 0;
	delivery->burst = 1;
	delivery->pause_ns = 0;
	delivery->backlog_ns = now_ns + arc4random_uniform(BACKLOG_SPREAD_MS) * NS_PER_MS;
	if (delivery->must_tell_of_connection)
		log_info("connected to %s as host %s of group %s", link_address(delivery->link),
			 delivery->settings->host, delivery->settings->host_group);
	delivery->must_tell_of_connection = false;
	save_state(delivery);
}

static int take_reply(struct delivery *delivery, const struct wire_reply *reply, uint64_t now_ns,
		      struct error *err)
{
	/* It may have been dropped for lack of room while it was on its way. */
	struct spool_entry *entry = spool_find(delivery->spool, reply->token);

	delivery->spread_ns = reply->spread_ns;
	if (reply->pause_ns) {
		delivery->pause_ns = MIN(reply->pause_ns, MAX_PAUSE_NS);
		delivery->backlog_ns = now_ns + delivery->pause_ns;
	}
	if (reply->status == REPLY_STORED) {
		delivery->give_up_ns = 0;
		if (entry)
			spool_remove(delivery->spool, entry);
	} else if (reply->status == REPLY_REFUSED) {
		/* The host may have been in another group then, and that must not hold up the rest. */
		if (reply->token < delivery->first_number)
			set_aside(delivery, reply->why);
		else
			link_refused(delivery->link, reply->why);
	} else if (!delivery->live) {
		return error_set(err, -EBADMSG, "%s: refused a summary: %s", link_address(delivery->link),
				 reply->why);
	} else if (entry) {
		give_up(delivery, entry, reply->why);
	}
	return 0;
}

static bool replay_gives_up(struct delivery *delivery, const struct link_news *news, uint64_t now_ns)
{
	if (!delivery->give_up_ns)
		delivery->give_up_ns = now_ns + REPLAY_REPLY_TIMEOUTS * delivery->settings->reply_timeout_ns;
	delivery->broken_handshakes += news->code == -EPROTO;
	return news->ended_round &&
	       (news->code == -EKEYREJECTED || now_ns >= delivery->give_up_ns ||
		(!delivery->clock.learned && delivery->broken_handshakes >= REPLAY_HANDSHAKES));
}

static int take_failure(struct delivery *delivery, const struct link_news *news, uint64_t now_ns,
			struct error *err)
{
	if (!delivery->live && replay_gives_up(delivery, news, now_ns)) {
		*err = news->err;
		return news->code;
	}
	delivery->must_tell_of_connection |= !news->is_repeat;
	if (!news->is_repeat)
		log_warning("%s (%s)", news->err.message,
			    delivery->live ? "spooling, and trying again" : "trying again");
	return 0;
}

static int take_news(struct delivery *delivery, struct error *err)
{
	struct link_news news;
	int ret = 0;

	do {
		uint64_t now_ns = clock_ns(CLOCK_BOOTTIME);

		link_step(delivery->link, &news);
		if (news.kind == LINK_CAME_UP)
			start_over(delivery, now_ns);
		else if (news.kind == LINK_REPLIED)
			ret = take_reply(delivery, &news.reply, now_ns, err);
		else if (news.kind == LINK_FAILED)
			ret = take_failure(delivery, &news, now_ns, err);
		if (news.kind == LINK_CAME_UP || news.kind == LINK_REPLIED)
			tell_of_skew(delivery);
	} while (ret >= 0 && news.kind != LINK_QUIET);
	return ret;
}

int delivery_work(struct delivery *delivery, struct error *err)
{
	int ret = take_news(delivery, err);
	uint64_t now_ns = clock_ns(CLOCK_BOOTTIME);

	if (ret < 0)
		return ret;
	true_clock_follow_host(&delivery->clock, host_clock_offset_ns());
	if (link_status(delivery->link) == LINK_UP) {
		if (now_ns >= delivery->live_ns)
			send_in_order(delivery);
		if (delivery->live && !delivery->winding_down)
			send_backlog(delivery, now_ns);
	}
	if (now_ns >= delivery->flush_ns) {
		delivery->flush_ns = spool_flush(delivery->spool) ? UINT64_MAX : now_ns + FLUSH_DELAY_NS;
		save_state(delivery);
	}
	delivery->worked_ns = now_ns;
	return 0;
}

void delivery_wait(struct delivery *delivery, int wake_fd, uint64_t until_ns)
{
	if (delivery->backlog_ns > delivery->worked_ns && spool_bytes(delivery->spool))
		until_ns = MIN(until_ns, delivery->backlog_ns);
	if (delivery->live_ns > delivery->worked_ns)
		until_ns = MIN(until_ns, delivery->live_ns);
	link_wait(delivery->link, wake_fd, MIN(until_ns, delivery->flush_ns));
}

bool delivery_wind_down(struct delivery *delivery)
{
	size_t count;

	delivery->winding_down = !delivery->settings->ephemeral;
	spool_entries(delivery->spool, &count);
	if (link_status(delivery->link) == LINK_UP &&
	    (delivery->winding_down ? spool_position(delivery->spool, delivery->next_live) : 0) < count)
		return true;
	if (link_status(delivery->link) == LINK_CONNECTING)
		return spool_position(delivery->spool, delivery->first_number) < count;
	return link_unanswered(delivery->link);
}

enum last_run delivery_last_run(const struct delivery *delivery)
{
	return delivery->state.last_run;
}

uint64_t delivery_held_bytes(const struct delivery *delivery)
{
	return spool_bytes(delivery->spool);
}

const struct true_clock *delivery_clock(const struct delivery *delivery)
{
	return &delivery->clock;
}
