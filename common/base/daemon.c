/* daemon.c: signals as a descriptor, and sd_notify. */
#include "common/base/daemon.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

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

void daemon_notify_ready(void)
{
	sd_notify(0, "READY=1");
}

void daemon_notify_stopping(void)
{
	sd_notify(0, "STOPPING=1");
}

void daemon_notify_alive(void)
{
	sd_notify(0, "WATCHDOG=1");
}
