/*
 * link.h: keeps an agent in touch with one store, through whichever of its aggregators answers.
 *
 * It greets, fails over, backs off, and keeps the clock true. All times are on CLOCK_BOOTTIME.
 */
#pragma once

#include "agent/send/clock.h"
#include "agent/send/settings.h"
#include "agent/send/state.h"
#include "common/wire/message.h"

struct link;

/* Borrows all three. It sets the store in `state`, and the offset of `clock`. */
int link_new(struct link **out, const struct send_settings *settings, struct agent_state *state,
	     struct true_clock *clock, struct error *err);
void link_free(struct link *link);

enum link_status { LINK_RESTING, LINK_CONNECTING, LINK_UP };
enum link_status link_status(const struct link *link);
/* The address in use, or the one that is tried next. */
const char *link_address(const struct link *link);

struct link_news {
	enum { LINK_QUIET, LINK_CAME_UP, LINK_REPLIED, LINK_FAILED } kind;
	struct wire_reply reply; /* STORED, REFUSED or INVALID; it lasts until the next call */
	/* Of a failure: */
	int code; /* -EKEYREJECTED for a refusal */
	struct error err;
	bool is_repeat;	  /* this address failed in the same way a short while ago */
	bool ended_round; /* each address has now failed */
};

/* Does what is due, without waiting. Call it until it is quiet. */
void link_step(struct link *link, struct link_news *news);
/* Sleeps until there may be news, `wake_fd` is readable, or `until_ns`. */
void link_wait(struct link *link, int wake_fd, uint64_t until_ns);

/* While it is up. If no reply comes in time, it fails. */
void link_send(struct link *link, struct request *request);
size_t link_unanswered(const struct link *link);
size_t link_unanswered_backlog(const struct link *link);
/*
 * Says that the aggregator no longer takes the key. The next link_step drops the connection and reports that.
 */
void link_refused(struct link *link, const char *why);
