/* daemon.h: signals and systemd notifications for long-running commands. */
#pragma once

#include <pthread.h>

#include "common/base/error.h"

/*
 * Blocks SIGINT, SIGTERM and SIGHUP, ignores SIGPIPE, and returns a descriptor that is readable while
 * one of the three is pending. Call it before any thread starts.
 */
int daemon_catch_signals(struct error *err);
/* Takes one pending signal and returns its number, or 0 if there is none. */
int daemon_next_signal(int signal_fd);
/* Starts a thread that takes no signals, even if the caller has yet to block them. False sets errno. */
bool daemon_start_thread(pthread_t *thread, void *(*run)(void *context), void *context);

/* These do nothing unless systemd started the process. */
void daemon_notify_ready(void);
void daemon_notify_stopping(void);
/* Feeds the watchdog. The main loop calls it at least every DAEMON_ALIVE_MS. */
void daemon_notify_alive(void);
#define DAEMON_ALIVE_MS 10000
