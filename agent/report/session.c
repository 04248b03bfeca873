/* session.c: measures this host once: for a time, until Ctrl-C, or while a command runs. */
#include "agent/report/session.h"

#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/daemon.h"
#include "common/base/log.h"

struct session {
	const struct session_plan *plan;
	struct session_outcome *outcome;
	struct monitor *monitor;
	int signal_fd;
	pid_t child; /* while it runs */
	bool stopping;
};

/* One descriptor for the signals that end a session, and for the end of the command. */
static int catch_signals(struct error *err)
{
	int fd = daemon_catch_signals(err);
	sigset_t signals;

	if (fd < 0)
		return fd;
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, NULL, &signals);
	sigaddset(&signals, SIGCHLD);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	signalfd(fd, &signals, 0);
	return fd;
}

/* Its output goes to standard error, so that the report can be piped. */
static int start_command(struct session *session, char **command, struct error *err)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none, ignored;
	int code;

	sigemptyset(&none);
	sigemptyset(&ignored);
	sigaddset(&ignored, SIGPIPE);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &ignored);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
	code = posix_spawnp(&session->child, command[0], &actions, &attributes, command, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return code ? error_set(err, -code, "cannot run %s: %s", command[0], strerror(code)) : 0;
}

static void take_signal(struct session *session)
{
	struct error *failure = &session->outcome->command_failure;
	int signal = daemon_next_signal(session->signal_fd), status;

	session->stopping = signal && signal != SIGCHLD;
	if (signal != SIGCHLD || !session->child || waitpid(session->child, &status, WNOHANG) <= 0)
		return;
	session->child = 0;
	session->stopping = true;
	if (WIFEXITED(status) && WEXITSTATUS(status))
		error_format(failure, "%s ended with status %d", session->plan->command[0],
			     WEXITSTATUS(status));
	else if (WIFSIGNALED(status) && WTERMSIG(status) != SIGINT)
		error_format(failure, "%s was ended by a signal: %s", session->plan->command[0],
			     strsignal(WTERMSIG(status)));
}

static int measure_until(struct session *session, uint64_t until_ns, struct error *err)
{
	int ret = 1;

	while (ret > 0 && !session->stopping) {
		ret = monitor_measure(session->monitor, until_ns, session->signal_fd, err);
		if (ret > 0)
			take_signal(session);
	}
	return MIN(ret, 0);
}

static int measure_quanta(struct session *session, summary_visitor *visit, void *context, struct error *err)
{
	const struct session_plan *plan = session->plan;
	uint64_t begun_ns = monitor_begun_ns(session->monitor), quantum_ns = plan->quantum_ns;
	uint64_t end_ns = plan->duration_ns ? begun_ns + plan->duration_ns : MONITOR_FOREVER;
	uint64_t to_wall_ns = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_MONOTONIC);
	int ret = 0;

	while (ret == 0 && !session->stopping && begun_ns < end_ns) {
		uint64_t wall_ns = begun_ns + to_wall_ns;
		uint64_t until_ns =
			quantum_ns ? MIN(end_ns, begun_ns + quantum_ns - wall_ns % quantum_ns) : end_ns;
		struct summary *summary;

		ret = measure_until(session, until_ns, err);
		if (ret < 0)
			break;
		summary = monitor_summary(session->monitor);
		/* On our own grid, whatever is done to the wall clock meanwhile. */
		summary->start_ns = wall_ns;
		ret = visit(context, summary, err);
		begun_ns = MAX(until_ns, monitor_begun_ns(session->monitor));
	}
	return ret;
}

int session_run(const struct session_plan *plan, summary_visitor *visit, void *context,
		struct session_outcome *outcome, struct error *err)
{
	struct session session = { plan, outcome, .signal_fd = catch_signals(err) };
	int ret = MIN(session.signal_fd, 0);

	if (ret < 0)
		return ret;
	ret = monitor_open(&session.monitor, &plan->what, err);
	if (ret == 0 && plan->command)
		ret = start_command(&session, plan->command, err);
	else if (ret == 0 && !plan->duration_ns)
		log_info("measuring; Ctrl-C ends it");
	if (ret == 0)
		ret = measure_quanta(&session, visit, context, err);
	if (ret == 0)
		error_format(&outcome->why_empty, "%s", monitor_why_empty(session.monitor) ?: "");
	if (session.child)
		kill(session.child, SIGTERM);
	monitor_close(session.monitor);
	close(session.signal_fd);
	return ret;
}
