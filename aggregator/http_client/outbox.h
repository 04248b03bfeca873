/* outbox.h: POSTs JSON to one URL, in order and on a thread of its own, and keeps trying what fails. */
#pragma once

#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>

#include "common/base/error.h"

#define NO_NEWS UINT64_MAX

struct outbox_counts {
	atomic_uint_fast64_t queued;  /* news that waits to be delivered now */
	atomic_uint_fast64_t failed;  /* requests that failed, ever */
	atomic_uint_fast64_t dropped; /* messages that were given up, ever */
};

struct destination {
	const char *name; /* for the log, with no secret in it */
	const char *url;
	struct outbox_counts *counts;
	const char *token_file, *ca_file; /* each may be NULL */
	sem_t *emptied;			  /* posted whenever the outbox gets empty; or NULL */
	bool takes_state;  /* a message replaces one of the same topic and part that still waits */
	bool takes_arrays; /* a request is an array of as many messages as fit */
};

struct outbox_message {
	char *topic, *text;
	size_t part;
	uint64_t news_ns; /* when its news happened; NO_NEWS for a reminder */
	bool stays;	  /* outbox_clear keeps it */
};

struct outbox;

/* Borrows what `destination` points to. */
int outbox_new(struct outbox **out, const struct destination *destination, struct error *err);
void outbox_free(struct outbox *outbox);
int outbox_start(struct outbox *outbox, struct error *err);
/* For one that was not started: delivers what it holds, once, on this thread. */
int outbox_deliver(struct outbox *outbox, struct error *err);

/* Takes the message's topic and text, and will free them. */
void outbox_post(struct outbox *outbox, struct outbox_message message);
/* Drops the messages that wait. */
void outbox_clear(struct outbox *outbox);
/*
 * Returns the oldest news_ns among the messages that wait, or NO_NEWS. If `list` is given, it also prints a
 * space and TOPIC=TIME there for each message with news.
 */
uint64_t outbox_owed(struct outbox *outbox, FILE *list);
