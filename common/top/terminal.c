/* terminal.c: a process has one terminal, and a signal handler must reach it, so the state is static. */
#include "common/top/terminal.h"

#include <curses.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define ESCAPE_DELAY_MS 25

static const int fatal_signals[] = { SIGQUIT, SIGABRT, SIGSEGV, SIGBUS, SIGFPE,
				     SIGILL,  SIGUSR1, SIGUSR2, SIGALRM };
static const int quit_signals[] = { SIGINT, SIGTERM, SIGHUP };

static SCREEN *screen;
static int wait_fd, resize_fd, real_stderr_fd;

static void give_back(void)
{
	char logged[4096];
	ssize_t length;

	endwin();
	lseek(STDERR_FILENO, 0, SEEK_SET);
	while ((length = read(STDERR_FILENO, logged, sizeof(logged))) > 0 &&
	       write(real_stderr_fd, logged, length) > 0)
		;
	dup2(real_stderr_fd, STDERR_FILENO);
}

/* endwin is not safe in a handler, but the process is ending either way. */
static void restore_terminal_and_die(int number)
{
	give_back();
	raise(number);
}

static void quit_tidily(int number)
{
	give_back();
	_exit(EXIT_SUCCESS);
}

static void note_resize(int number)
{
	eventfd_write(resize_fd, 1);
}

static void handle_signals(bool on)
{
	struct sigaction fatal = { .sa_handler = on ? restore_terminal_and_die : SIG_DFL,
				   .sa_flags = SA_RESETHAND };
	struct sigaction quit = { .sa_handler = on ? quit_tidily : SIG_DFL };
	struct sigaction resize = { .sa_handler = on ? note_resize : SIG_DFL, .sa_flags = SA_RESTART };

	for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++)
		sigaction(fatal_signals[i], &fatal, NULL);
	/*
	 * If the caller reads these signals from a descriptor, they are blocked and never reach the handler.
	 */
	for (size_t i = 0; i < ARRAY_SIZE(quit_signals); i++)
		sigaction(quit_signals[i], &quit, NULL);
	sigaction(SIGWINCH, &resize, NULL);
}

static void set_up_colors(void)
{
	const char *no_color = getenv("NO_COLOR");

	if ((no_color && *no_color) || start_color() == ERR)
		return;
	use_default_colors();
	init_pair(COLOR_PAIR_ALERT, COLOR_RED, -1);
	init_pair(COLOR_PAIR_WARNING, COLOR_YELLOW, -1);
	init_pair(COLOR_PAIR_TREND, COLOR_CYAN, -1);
}

static void watch(int fd)
{
	epoll_ctl(wait_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN });
}

static void close_descriptors(void)
{
	close(real_stderr_fd);
	close(resize_fd);
	close(wait_fd);
}

int terminal_open(int signal_fd, struct error *err)
{
	const int log_fd = memfd_create("log", MFD_CLOEXEC);
	int ret = 0;

	real_stderr_fd = dup(STDERR_FILENO);
	resize_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	wait_fd = epoll_create1(EPOLL_CLOEXEC);
	if (log_fd < 0 || real_stderr_fd < 0 || resize_fd < 0 || wait_fd < 0)
		ret = error_set(err, -errno, "cannot set up the screen: %m; see ulimit -n");
	else if (!(screen = newterm(NULL, stdout, stdin)))
		ret = error_set(err, -ENOTTY, "the terminal type '%s' is unknown here; try TERM=xterm",
				getenv("TERM") ?: "");
	if (ret < 0) {
		close(log_fd);
		close_descriptors();
		return ret;
	}
	cbreak();
	noecho();
	nodelay(stdscr, TRUE);
	keypad(stdscr, TRUE);
	set_escdelay(ESCAPE_DELAY_MS);
	curs_set(0);
	set_up_colors();

	dup2(log_fd, STDERR_FILENO);
	close(log_fd);
	handle_signals(true);
	/* With --server, a connection that closes must not end the process. */
	signal(SIGPIPE, SIG_IGN);
	watch(STDIN_FILENO);
	watch(resize_fd);
	if (signal_fd >= 0)
		watch(signal_fd);
	return wait_fd;
}

void terminal_close(void)
{
	handle_signals(false);
	give_back();
	delscreen(screen);
	close_descriptors();
}

bool terminal_update(void)
{
	struct pollfd input = { .fd = STDIN_FILENO };
	struct winsize size;
	eventfd_t resizes;

	if (eventfd_read(resize_fd, &resizes) == 0 && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0) {
		resizeterm(size.ws_row, size.ws_col);
		clearok(curscr, TRUE);
	}
	return poll(&input, 1, 0) <= 0;
}
