/* top.c: the loop of the live view: refresh, draw, wait for a key. */
#include "common/top/top.h"

#include <curses.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/base/daemon.h"
#include "common/top/keys.h"
#include "common/top/terminal.h"

#define LEAST_REFRESH_NS (100 * NS_PER_MS)

static int option_refresh(void *field, const char *text, struct arena *arena, struct error *err)
{
	int ret = option_duration(field, text, arena, err);

	if (ret == 0 && *(uint64_t *)field < LEAST_REFRESH_NS)
		return error_set(err, -EUSAGE,
				 "'%s' is under the limit of 100ms; a bare number is nanoseconds", text);
	return ret;
}

static const struct option_def defs[] = {
	{ "refresh", "TIME", option_refresh, offsetof(struct top_config, refresh_ns),
	  "the time between updates", "2s" },
	{ 0 },
};
const struct option_group top_options = { "View", defs, sizeof(struct top_config) };

int top_check(const struct query *query, struct error *err)
{
	struct query all_keys = *query;
	struct report *report = NULL;
	struct arena arena = { 0 };
	int ret;

	if (strings_contain(&query->shape.group_by, "wait") ||
	    strings_contain(&query->shape.group_by, "wait_kind"))
		return error_set(err, -EUSAGE, "top shows exits; use report --group-by wait");
	/* Any level's keys may be named in --fields and --sort. */
	all_keys.shape.group_by = (struct strings){ 0 };
	for (size_t i = 0; i < LEVEL_HISTOGRAM; i++)
		strings_add(&all_keys.shape.group_by, level_keys[i], &arena);
	for (size_t i = 0; i < query->shape.group_by.count; i++)
		strings_add(&all_keys.shape.group_by, query->shape.group_by.items[i], &arena);
	ret = report_new(&report, &all_keys, err);
	if (ret == 0 && report_needs(report)->quantum_ns)
		ret = error_set(err, -EUSAGE,
				"top shows time as each row's trend; use report for a row for each quantum");
	if (ret == 0 && query->shape.histogram)
		ret = error_set(
			err, -EUSAGE,
			"top shows a histogram when you press Enter on a reason; leave out --histogram");
	if (ret == 0 && (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO)))
		ret = error_set(err, -ENOTTY, "top needs a terminal; use report in a pipe or a script");
	report_free(report);
	arena_release(&arena);
	return ret;
}

static int wait_for_input(struct view *view, uint64_t until_ns, int fd, struct error *err)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (view->source->wait)
		return view->source->wait(view->source, until_ns, fd, view->paused, err);
	poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1,
	     MIN((until_ns - MIN(now_ns, until_ns)) / NS_PER_MS + 1, INT32_MAX));
	return 0;
}

static int loop(struct view *view, uint64_t refresh_ns, int wait_fd, int signal_fd, struct error *err)
{
	struct screen screen = { .page_rows = 1 };
	uint64_t due_ns = 0;
	int ret = 0;

	while (ret >= 0 && (signal_fd < 0 || !daemon_next_signal(signal_fd)) && terminal_update()) {
		view->screen_rows = LINES;
		if (clock_ns(CLOCK_MONOTONIC) >= due_ns) {
			if (!view->paused)
				view_refresh(view);
			due_ns = clock_ns(CLOCK_MONOTONIC) + refresh_ns;
		}
		for (int key; (key = getch()) != ERR;)
			if (!keys_press(&screen, view, key))
				return 0;
		screen_draw(&screen, view);
		ret = wait_for_input(view, due_ns, wait_fd, err);
	}
	free(screen.explanation);
	return MIN(ret, 0);
}

/* Only the data can tell a label's key in --group-by from a slip. Other failures are shown on screen. */
static int check_keys(struct top_source *source, const struct query *query, struct error *err)
{
	struct query probe = { query->selection,
			       { .group_by = query->shape.group_by },
			       .local = query->local };
	struct report *report = NULL;
	int ret = report_new(&report, &probe, err);
	bool has_labels = ret == 0 && report_needs(report)->label_keys.count;

	report_free(report);
	report = NULL;
	if (has_labels && !query->local)
		ret = source->report(source, &probe, &report, err);
	report_free(report);
	return ret == -EUSAGE ? ret : 0;
}

int top_run(struct top_source *source, const struct query *query, const struct options *options,
	    int signal_fd, struct error *err)
{
	const struct top_config *config = options_values(options, &top_options);
	int ret = check_keys(source, query, err);
	int wait_fd = ret < 0 ? ret : terminal_open(signal_fd, err);
	struct view view;

	if (wait_fd < 0)
		return wait_fd;
	view_init(&view, source, query, options_given(options, "group-by"));
	ret = loop(&view, config->refresh_ns, wait_fd, signal_fd, err);
	view_release(&view);
	terminal_close();
	return ret;
}
