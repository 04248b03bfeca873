/* daemon.c: signals as a descriptor, and sd_notify. */
#include "common/base/daemon.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "common/base/lazy.h"
#include "common/base/log.h"

#define SYSTEMD_FUNCTIONS(X) X(sd_notify)
LAZY_DECLARE(libsystemd, SYSTEMD_FUNCTIONS);
LAZY_DEFINE(libsystemd, SYSTEMD_FUNCTIONS, "libsystemd.so.0")

int daemon_catch_signals(struct error *err)
{
	sigset_t caught;
	int fd;

	sigemptyset(&caught);
	sigaddset(&caught, SIGINT);
	sigaddset(&caught, SIGTERM);
	sigaddset(&caught, SIGHUP);
	sigprocmask(SIG_BLOCK, &caught, NULL);
	signal(SIGPIPE, SIG_IGN);
	fd = signalfd(-1, &caught, SFD_NONBLOCK | SFD_CLOEXEC);
	return fd < 0 ? error_set(err, -errno, "cannot wait for signals: %m") : fd;
}

int daemon_next_signal(int signal_fd)
{
	struct signalfd_siginfo info;

	return read(signal_fd, &info, sizeof(info)) == sizeof(info) ? (int)info.ssi_signo : 0;
}

bool daemon_start_thread(pthread_t *thread, void *(*run)(void *context), void *context)
{
	sigset_t all, before;
	int code;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	code = pthread_create(thread, NULL, run, context);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	errno = code;
	return !code;
}

static void notify(const char *state)
{
	struct error err;

	if (!getenv("NOTIFY_SOCKET"))
		return;
	if (libsystemd_load(&err) < 0)
		log_error("cannot talk to systemd: %s", err.message);
	else
		libsystemd.sd_notify(0, state);
}

void daemon_notify_ready(void)
{
	notify("READY=1");
}

void daemon_notify_stopping(void)
{
	notify("STOPPING=1");
}

void daemon_notify_alive(void)
{
	notify("WATCHDOG=1");
}
