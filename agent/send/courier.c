/* courier.c: moves summaries from the spool over the link. */
#include "agent/send/courier.h"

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
/* In reply timeouts: a replay that got through once sits out a restart of the aggregator. */
#define REPLAY_PATIENCE 4
/* One may break by chance. This many, from an aggregator that never answered, mean a wrong key. */
#define REPLAY_HANDSHAKES 4
#define NOTABLE_SKEW_NS NS_PER_S

struct courier {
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

int courier_new(struct courier **out, const struct send_settings *settings, enum sender_mode mode,
		struct error *err)
{
	struct courier *courier = xcalloc(1, sizeof(*courier));
	int ret = 0;

	*courier = (struct courier){ .settings = settings,
				     .live = mode == SENDER_LIVE,
				     .must_tell_of_connection = mode == SENDER_LIVE,
				     .state = AGENT_STATE_NONE,
				     .give_up_ns = clock_ns(CLOCK_BOOTTIME) + settings->reply_timeout_ns };
	courier->spread_share = arc4random() / (double)UINT32_MAX;
	true_clock_init(&courier->clock);
	usage_read(&courier->meter, &(struct self_report){ 0 });
	if (courier->live)
		ret = agent_state_open(&courier->state, settings->state_dir, settings->host, err);
	courier->saved_state = courier->state;
	if (ret >= 0)
		ret = link_new(&courier->link, settings, &courier->state, &courier->clock, err);
	if (ret < 0) {
		courier_free(courier);
		return ret;
	}
	courier->spool = spool_new(&courier->state, courier->live ? MAX(settings->spool_bytes, 1) : 0);
	courier->first_number = courier->next_live = spool_next_number(courier->spool);
	*out = courier;
	return 0;
}

static void save_state(struct courier *courier)
{
	const struct agent_state *now = &courier->state, *saved = &courier->saved_state;

	if ((now->dropped_quanta != saved->dropped_quanta || strcmp(now->store_id, saved->store_id)) &&
	    agent_state_save(now))
		courier->saved_state = *now;
}

void courier_free(struct courier *courier)
{
	if (!courier)
		return;
	link_free(courier->link);
	spool_free(courier->spool);
	save_state(courier);
	agent_state_close(&courier->state);
	arena_release(&courier->arena);
	free(courier);
}

void courier_take(struct courier *courier, const struct parcel *parcel)
{
	uint64_t start_ns = parcel->start_ns, now_ns = clock_ns(CLOCK_BOOTTIME);

	if (courier->live) {
		start_ns = courier->clock.learned
				   ? true_clock_start_ns(&courier->clock, start_ns, parcel->length_ns)
				   : SPOOL_UNDATED;
		courier->live_ns =
			now_ns + (uint64_t)(courier->spread_share *
					    (double)MIN(courier->spread_ns, parcel->length_ns / 2));
		courier->flush_ns = MIN(courier->flush_ns, courier->live_ns + FLUSH_DELAY_NS);
	}
	if (parcel->is_last) {
		courier->last_number = spool_next_number(courier->spool);
		courier->live_ns = 0;
	}
	spool_add(courier->spool, parcel->data, parcel->size_bytes, start_ns);
}

void courier_count_dropped(struct courier *courier, uint64_t count)
{
	courier->state.dropped_quanta += count;
}

static void give_up(struct courier *courier, struct spool_entry *entry, const char *why)
{
	if (log_is_due(&courier->dropped_logged_ns, NS_PER_MINUTE))
		log_error("a summary is dropped, and reports will show a gap: %s", why);
	spool_drop(courier->spool, entry);
}

/* It stays busy, and so is not sent again until the next connection. */
static void set_aside(struct courier *courier, const char *why)
{
	if (log_is_due(&courier->set_aside_logged_ns, NS_PER_HOUR))
		log_warning("summaries of an earlier run stay in the spool: %s", why);
}

static struct self_report report_on_self(struct courier *courier, const struct spool_entry *entry)
{
	struct self_report status = {
		.skew_ns = true_clock_skew_ns(&courier->clock),
		.dropped_quanta = courier->state.dropped_quanta,
		.stopped = entry->number == courier->last_number,
	};
	size_t count;

	spool_entries(courier->spool, &count);
	/* A summary that is only on its way is no backlog. */
	if (courier->live && count > link_unanswered(courier->link) + 1)
		status.spooled_bytes = spool_bytes(courier->spool);
	return status;
}

/* An entry that cannot be read may be removed instead. */
static void send_entry(struct courier *courier, struct spool_entry *entry, enum request_kind kind)
{
	struct request request = { .kind = kind, .token = entry->number };
	struct spool_record record;
	struct error err;
	int ret = spool_read(courier->spool, entry, &record, &courier->arena, &err);

	entry->busy = true;
	if (ret == -EBADMSG || ret == -ENOENT) {
		give_up(courier, entry, err.message);
	} else if (ret < 0) {
		set_aside(courier, err.message);
	} else {
		request.status = report_on_self(courier, entry);
		request.summary = record.summary;
		request.summary.start_ns = entry->start_ns;
		if (entry->start_ns == SPOOL_UNDATED) {
			request.summary.start_ns =
				true_clock_date(&courier->clock, &record, request.status.skew_ns);
			spool_date(courier->spool, entry, request.summary.start_ns);
		}
		if (kind == REQUEST_LIVE)
			usage_read(&courier->meter, &request.status);
		link_send(courier->link, &request);
	}
	arena_release(&courier->arena);
}

/* What was made while the link was up goes in order; and so does all of a replay. */
static void send_in_order(struct courier *courier)
{
	while (link_unanswered(courier->link) < MAX_UNANSWERED) {
		size_t count, at = spool_position(courier->spool, courier->next_live);
		struct spool_entry *entries = spool_entries(courier->spool, &count);

		if (at == count)
			return;
		courier->next_live = entries[at].number + 1;
		send_entry(courier, &entries[at], courier->live ? REQUEST_LIVE : REQUEST_HISTORY);
	}
}

/*
 * Newest first, once the last burst is answered and the pause asked for is over. It does not wait for live
 * summaries: with a slow store, one is always on its way.
 */
static void send_backlog(struct courier *courier, uint64_t now_ns)
{
	size_t count, at = spool_position(courier->spool, courier->next_live), size_bytes = 0;
	struct spool_entry *entries = spool_entries(courier->spool, &count);

	if (link_unanswered_backlog(courier->link) || now_ns < courier->backlog_ns)
		return;
	while (at-- && link_unanswered_backlog(courier->link) < courier->burst &&
	       size_bytes < MAX_BURST_BYTES) {
		if (entries[at].busy)
			continue;
		size_bytes += entries[at].size_bytes;
		send_entry(courier, &entries[at], REQUEST_BACKLOG);
	}
	/* If none of those could be read, no reply will prompt the next burst. */
	if (size_bytes && !link_unanswered_backlog(courier->link))
		courier->backlog_ns = now_ns + NS_PER_MS;
	if (courier->pause_ns < SHORT_PAUSE_NS)
		courier->burst = MIN(2 * courier->burst, MAX_BURST);
	else
		courier->burst = MAX(courier->burst / 2, 1);
}

static void tell_of_skew(struct courier *courier)
{
	int64_t skew_ns = true_clock_skew_ns(&courier->clock);

	if (!courier->live || llabs(skew_ns - courier->told_skew_ns) < (int64_t)NOTABLE_SKEW_NS)
		return;
	courier->told_skew_ns = skew_ns;
	if (llabs(skew_ns) >= (int64_t)NOTABLE_SKEW_NS)
		log_warning("this host's clock is %s %s the aggregator's; summaries go by the aggregator's",
			    duration_scaled((double)llabs(skew_ns)).text,
			    skew_ns > 0 ? "ahead of" : "behind");
}

static void start_over(struct courier *courier, uint64_t now_ns)
{
	size_t count;
	struct spool_entry *entries = spool_entries(courier->spool, &count);

	for (size_t i = 0; i < count; i++)
		entries[i].busy = false;
	/* Of a live agent's, only this run's very newest speaks for the host as it is now. */
	courier->next_live =
		courier->live ? MAX(spool_next_number(courier->spool) - 1, courier->first_number) : 0;
	courier->burst = 1;
	courier->pause_ns = 0;
	courier->backlog_ns = now_ns + arc4random_uniform(BACKLOG_SPREAD_MS) * NS_PER_MS;
	if (courier->must_tell_of_connection)
		log_info("connected to %s as host %s of group %s", link_address(courier->link),
			 courier->settings->host, courier->settings->host_group);
	courier->must_tell_of_connection = false;
	save_state(courier);
}

static int take_reply(struct courier *courier, const struct reply *reply, uint64_t now_ns, struct error *err)
{
	/* It may have been dropped for lack of room while it was on its way. */
	struct spool_entry *entry = spool_find(courier->spool, reply->token);

	courier->spread_ns = reply->spread_ns;
	if (reply->pause_ns) {
		courier->pause_ns = MIN(reply->pause_ns, MAX_PAUSE_NS);
		courier->backlog_ns = now_ns + courier->pause_ns;
	}
	if (reply->verdict == VERDICT_STORED) {
		courier->give_up_ns = 0;
		if (entry)
			spool_remove(courier->spool, entry);
	} else if (reply->verdict == VERDICT_REFUSED) {
		/* The host may have been in another group then, and that must not hold up the rest. */
		if (reply->token < courier->first_number)
			set_aside(courier, reply->why);
		else
			link_refused(courier->link, reply->why);
	} else if (!courier->live) {
		return error_set(err, -EBADMSG, "%s: refused a summary: %s", link_address(courier->link),
				 reply->why);
	} else if (entry) {
		give_up(courier, entry, reply->why);
	}
	return 0;
}

static bool replay_gives_up(struct courier *courier, const struct link_news *news, uint64_t now_ns)
{
	if (!courier->give_up_ns)
		courier->give_up_ns = now_ns + REPLAY_PATIENCE * courier->settings->reply_timeout_ns;
	courier->broken_handshakes += news->code == -EPROTO;
	return news->ended_round &&
	       (news->code == -EKEYREJECTED || now_ns >= courier->give_up_ns ||
		(!courier->clock.learned && courier->broken_handshakes >= REPLAY_HANDSHAKES));
}

static int take_failure(struct courier *courier, const struct link_news *news, uint64_t now_ns,
			struct error *err)
{
	if (!courier->live && replay_gives_up(courier, news, now_ns)) {
		*err = news->err;
		return news->code;
	}
	courier->must_tell_of_connection |= !news->is_repeat;
	if (!news->is_repeat)
		log_warning("%s (%s)", news->err.message,
			    courier->live ? "spooling, and trying again" : "trying again");
	return 0;
}

static int take_news(struct courier *courier, struct error *err)
{
	struct link_news news;
	int ret = 0;

	do {
		uint64_t now_ns = clock_ns(CLOCK_BOOTTIME);

		link_step(courier->link, &news);
		if (news.kind == LINK_CAME_UP)
			start_over(courier, now_ns);
		else if (news.kind == LINK_REPLIED)
			ret = take_reply(courier, &news.reply, now_ns, err);
		else if (news.kind == LINK_FAILED)
			ret = take_failure(courier, &news, now_ns, err);
		if (news.kind == LINK_CAME_UP || news.kind == LINK_REPLIED)
			tell_of_skew(courier);
	} while (ret >= 0 && news.kind != LINK_QUIET);
	return ret;
}

int courier_work(struct courier *courier, struct error *err)
{
	int ret = take_news(courier, err);
	uint64_t now_ns = clock_ns(CLOCK_BOOTTIME);

	if (ret < 0)
		return ret;
	true_clock_follow_host(&courier->clock, host_clock_offset_ns());
	if (link_status(courier->link) == LINK_UP) {
		if (now_ns >= courier->live_ns)
			send_in_order(courier);
		if (courier->live && !courier->winding_down)
			send_backlog(courier, now_ns);
	}
	if (now_ns >= courier->flush_ns) {
		courier->flush_ns = spool_flush(courier->spool) ? UINT64_MAX : now_ns + FLUSH_DELAY_NS;
		save_state(courier);
	}
	courier->worked_ns = now_ns;
	return 0;
}

void courier_wait(struct courier *courier, int wake_fd, uint64_t until_ns)
{
	if (courier->backlog_ns > courier->worked_ns && spool_bytes(courier->spool))
		until_ns = MIN(until_ns, courier->backlog_ns);
	if (courier->live_ns > courier->worked_ns)
		until_ns = MIN(until_ns, courier->live_ns);
	link_wait(courier->link, wake_fd, MIN(until_ns, courier->flush_ns));
}

bool courier_wind_down(struct courier *courier)
{
	size_t count;

	courier->winding_down = true;
	spool_entries(courier->spool, &count);
	if (link_status(courier->link) == LINK_UP &&
	    spool_position(courier->spool, courier->next_live) < count)
		return true;
	if (link_status(courier->link) == LINK_CONNECTING)
		return spool_position(courier->spool, courier->first_number) < count;
	return link_unanswered(courier->link);
}

enum last_run courier_last_run(const struct courier *courier)
{
	return courier->state.last_run;
}

uint64_t courier_held_bytes(const struct courier *courier)
{
	return spool_bytes(courier->spool);
}

const struct true_clock *courier_clock(const struct courier *courier)
{
	return &courier->clock;
}
