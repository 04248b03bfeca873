/* terminal.h: takes the terminal over for ncurses, and gives it back however the program ends. */
#pragma once

#include "common/base/error.h"

enum color { COLOR_PAIR_ALERT = 1, COLOR_PAIR_WARNING, COLOR_PAIR_TREND };

/*
 * Returns a descriptor that is readable when a key, a resize or `signal_fd` is waiting. With -1 for that,
 * SIGINT, SIGTERM and SIGHUP end the process.
 */
int terminal_open(int signal_fd, struct error *err);
/* Also prints what was logged meanwhile, which would have torn the screen. */
void terminal_close(void);
/* Follows a resize, if there was one. Returns false once the terminal is gone. */
bool terminal_update(void);
