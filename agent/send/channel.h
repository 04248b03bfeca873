/*
 * channel.h: one connection to one address, from the look-up of its name until it breaks.
 *
 * libzmq gives up for good after some failures and retries others at full speed, and tells neither. So a
 * channel watches its socket, reports the first failure with its cause, and is then only good for freeing.
 */
#pragma once

#include "agent/send/settings.h"
#include "common/wire/codec.h"
#include "common/wire/zeromq.h"

struct channel;

/* Borrows its arguments for as long as it lives. */
struct channel *channel_new(void *zmq_context, const struct address *address,
			    const struct send_settings *settings);
void channel_free(struct channel *channel);

/* Sleeps until there may be news, `wake_fd` is readable, or the time is up. `channel` may be NULL. */
void channel_wait(struct channel *channel, int wake_fd, uint64_t timeout_ns);

enum channel_news { CHANNEL_QUIET, CHANNEL_OPENED, CHANNEL_MESSAGE };

/*
 * The next news, without waiting, or the failure: -EKEYREJECTED if the key was refused, and
 * -EPROTO if the peer broke off the handshake.
 */
int channel_next(struct channel *channel, struct bytes *message, struct arena *arena, struct error *err);
/* Once it has opened. What is lost on the way shows as a failure, or as no answer. */
void channel_send(struct channel *channel, struct bytes message);
