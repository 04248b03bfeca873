/* screen.c: the header, the table, the histogram and the menus, in ncurses. */
#include "common/top/screen.h"

#include <curses.h>
#include <math.h>
#include <string.h>
#include <unistr.h>
#include <uniwidth.h>

#include "common/base/text.h"
#include "common/report/distribution.h"
#include "common/top/terminal.h"

#define GAP 2
#define MAX_ALERT_LINES 2
/* Names up to this long are not cut: OpenStack's and KubeVirt's differ only in their ends. */
#define FAIR_NAME_WIDTH 24

/* Where printable text must end to take at most `width` columns. */
static const char *end_within(const char *text, int width)
{
	const uint8_t *end = (const uint8_t *)text, *next;
	ucs4_t character;

	while ((next = u8_next(&character, end)) && (width -= MAX(uc_width(character, "UTF-8"), 0)) >= 0)
		end = next;
	return (const char *)end;
}

/* Printable text in a field of `width` columns, cut with an ellipsis. */
static void put(int y, int x, int width, bool left, const char *text)
{
	int used = text_width(text);
	bool cut;

	width = MIN(width, COLS - x);
	if (width <= 0)
		return;
	cut = used > width;
	mvaddnstr(y, left || cut ? x : x + width - used, text, end_within(text, width - cut) - text);
	if (cut)
		addstr("\u2026");
}

static void put_line(int y, attr_t attributes, const char *text)
{
	attrset(attributes);
	mvhline(y, 0, ' ' | attributes, COLS);
	put(y, 0, COLS, true, text);
	attrset(A_NORMAL);
}

static const char *path_text(struct view *view, struct arena *arena)
{
	const char *selected = selection_text(&view->base.selection, arena);
	struct strings steps = { 0 };

	strings_add(&steps,
		    arena_printf(arena, "%s%s%s", view->source->title, *selected ? " " : "", selected),
		    arena);
	for (size_t i = 1; i <= view->depth; i++)
		strings_add(&steps, view->frames[i].title, arena);
	return text_join(arena, &steps, " > ");
}

static const char *rate_text(double rate, struct arena *arena)
{
	bool large = rate >= 1e6;

	return arena_printf(
		arena, "%s%s",
		value_for_people(value_real(large ? rate / 1e6 : rate), UNIT_AMOUNT, false, arena),
		large ? " million" : "");
}

static const char *totals_text(struct view *view, struct arena *arena)
{
	const struct coverage *coverage = report_coverage(view->report);
	const struct moments *busy = report_busy_total(view->report);
	const char *event = event_names[view_frame(view)->selection.event];

	if (!busy->count)
		return arena_printf(arena, "%s: no samples%s", event,
				    report_total(view->report)->count ? " but idle ones" : "");
	return arena_printf(
		arena, "%s over %s: %s a second, mean %s%s", event,
		duration_of_window(coverage->until_ns - coverage->since_ns).text,
		rate_text(report_busy_rate(view->report), arena), duration_scaled(moments_mean_ns(busy)).text,
		selection_names(&view_frame(view)->selection, SELECT_REASONS) ? "" : ", idle exits left out");
}

/* The end of the window, which needs its date unless it is now. */
static const char *clock_text(const struct view *view, struct arena *arena)
{
	uint64_t until_ns = selection_until_ns(&view->base.selection, view->now_ns, view->now_ns);
	struct time_text time = time_local(time_floor(until_ns, NS_PER_S));

	return until_ns == view->now_ns ? arena_strdup(arena, strchr(time.text, ' ') + 1)
					: arena_printf(arena, "until %s", time.text);
}

/* These two return the first free line. */
static int draw_alerts(int y, const struct view *view, struct arena *arena)
{
	size_t count = view->alerts.count;

	if (view->alerts_failure)
		put_line(y++, COLOR_PAIR(COLOR_PAIR_WARNING),
			 arena_printf(arena, "Alerts are unknown: %s",
				      text_printable(arena, view->alerts_failure)));
	for (size_t i = 0; i < MIN(count, MAX_ALERT_LINES); i++)
		put_line(y++, COLOR_PAIR(COLOR_PAIR_ALERT) | A_BOLD,
			 arena_printf(arena, "ALERT %s%s",
				      count > MAX_ALERT_LINES ? arena_printf(arena, "%zu/%zu ", i + 1, count)
							      : "",
				      text_printable(arena, view->alerts.items[i].summary)));
	return y;
}

static int draw_header(struct view *view, struct arena *arena)
{
	const char *clock =
		arena_printf(arena, "%s%s", view->paused ? "PAUSED " : "", clock_text(view, arena));
	bool lacking;
	int y = 0;

	attrset(A_BOLD);
	put(y, 0, COLS - text_width(clock) - 1, true, path_text(view, arena));
	put(y++, 0, COLS, false, clock);
	attrset(A_NORMAL);
	if (!view->report)
		return y;
	lacking = coverage_is_lacking(report_coverage(view->report));
	put_line(y++, A_NORMAL, totals_text(view, arena));
	put_line(y++, lacking ? COLOR_PAIR(COLOR_PAIR_WARNING) : A_NORMAL,
		 arena_printf(
			 arena, "%s%s", coverage_text(report_coverage(view->report), view->base.local, arena),
			 view->source->alerts && !view->alerts.count && !view->alerts_failure ? "; no alerts"
											      : ""));
	return draw_alerts(y, view, arena);
}

static int draw_paragraph(int y, const char *text)
{
	mvaddstr(y, 0, text);
	return getcury(stdscr) + 1;
}

/*
 * Draws each mean as a ratio to the row's lowest one. The scale reaches at least twice that mean, so that a
 * steady row is a low, flat line.
 */
static const char *sparkline(const struct trend *trend, struct arena *arena)
{
	static const char *const blocks[] = { "\u2581", "\u2582", "\u2583", "\u2584",
					      "\u2585", "\u2586", "\u2587" };
	char *text = arena_zero(arena, 3 * TREND_POINTS + 1), *end = text;
	double low_ns = INFINITY, peak_ns = 0, doublings;

	if (!trend)
		return text;
	/* fmin and fmax pass over NAN. */
	for (size_t i = 0; i < TREND_POINTS; i++) {
		low_ns = fmin(low_ns, trend->means_ns[i]);
		peak_ns = fmax(peak_ns, trend->means_ns[i]);
	}
	low_ns = fmax(low_ns, 1);
	doublings = fmax(log2(peak_ns / low_ns), 1);
	for (size_t i = 0; i < TREND_POINTS; i++) {
		double height = log2(fmax(trend->means_ns[i], low_ns) / low_ns) / doublings;

		end = stpcpy(end, isnan(trend->means_ns[i]) ? " " : blocks[lround(height * 6)]);
	}
	return text;
}

static const char *heading(const struct view *view, const struct column *column, struct arena *arena)
{
	const char *mark = strcmp(column->name, view->sort_name) ? ""
			   : view->sort_descending		 ? "\u25be"
								 : "\u25b4";

	return arena_printf(arena, "%s%s", column_header(column, false, arena), mark);
}

static const char *cell_text(const struct column *column, const struct row *row, struct arena *arena)
{
	return value_for_people(column->value(row, column), column->unit, false, arena);
}

struct grid {
	int widths[2 * VIEW_MAX_COLUMNS];
	size_t count;
};

static int grid_width(const struct grid *grid)
{
	int width = TREND_POINTS;

	for (size_t i = 0; i < grid->count; i++)
		width += grid->widths[i] + GAP;
	return width;
}

/* Cuts names, to no less than `least_width`, until the grid fits. */
static void cut_names(struct grid *grid, size_t key_count, int least_width)
{
	for (size_t i = 0; i < MIN(key_count, grid->count); i++)
		grid->widths[i] =
			MIN(grid->widths[i], MAX(least_width, grid->widths[i] - (grid_width(grid) - COLS)));
}

/* Fits the columns beside the trend. The last ones go where names would get too short. */
static struct grid lay_out(struct view *view, size_t first, size_t end, struct arena *arena)
{
	struct grid grid = { .count = MIN(view->keys.column_count + view->measure_count,
					  ARRAY_SIZE(grid.widths)) };

	for (size_t i = 0; i < grid.count; i++) {
		const struct column *column = view_column(view, i);

		grid.widths[i] =
			MAX(text_width(heading(view, column, arena)), column_is_left_aligned(column) ? 0 : 6);
		for (size_t row = first; row < end; row++)
			grid.widths[i] = MAX(grid.widths[i],
					     text_width(cell_text(column, view->rows.items[row], arena)));
	}
	for (;; grid.count--) {
		size_t key_count = view->keys.column_count;
		bool is_last = grid.count <= key_count + 1;
		struct grid cut = grid;

		cut_names(&cut, key_count,
			  is_last ? FAIR_NAME_WIDTH / 2
				  : MAX(FAIR_NAME_WIDTH, COLS * 2 / 5 / (int)MAX(key_count, 1)));
		if (is_last || grid_width(&cut) <= COLS)
			return cut;
	}
}

/* Draws the headings instead if `row` is NULL. */
static void draw_row(int y, struct view *view, const struct grid *grid, const struct row *row,
		     attr_t attributes, struct arena *arena)
{
	bool alerted = row && view_alert_names(view, row);
	int x = 0;

	if (alerted)
		attributes |= COLOR_PAIR(COLOR_PAIR_ALERT) | A_BOLD;
	put_line(y, attributes, "");
	attrset(attributes);
	for (size_t i = 0; i < grid->count; x += grid->widths[i++] + GAP) {
		const struct column *column = view_column(view, i);

		put(y, x, grid->widths[i], column_is_left_aligned(column),
		    row ? cell_text(column, row, arena) : heading(view, column, arena));
	}
	if (alerted)
		put(y, x - 1, 1, true, "!");
	/* In reverse video, a trend would read upside down. */
	if (row) {
		attrset(COLOR_PAIR(alerted ? COLOR_PAIR_ALERT : COLOR_PAIR_TREND));
		mvhline(y, x, ' ', COLS);
	}
	put(y, x, TREND_POINTS, true, row ? sparkline(trends_find(&view->trends, row), arena) : "Mean trend");
	attrset(A_NORMAL);
}

static void draw_table(int y, struct screen *screen, struct view *view, struct arena *arena)
{
	size_t cursor = view_frame(view)->cursor, page = MAX(LINES - y - 2, 1), end;
	const struct strings *notes = report_notes(view->report);
	struct grid grid;

	screen->page_rows = page;
	screen->first_row = MIN(screen->first_row, view->rows.count - MIN(view->rows.count, page));
	screen->first_row = MAX(MIN(screen->first_row, cursor) + page, cursor + 1) - page;
	end = MIN(screen->first_row + page, view->rows.count);
	view_need_trends(view, screen->first_row, end);
	grid = lay_out(view, screen->first_row, end, arena);
	draw_row(y++, view, &grid, NULL, A_BOLD | A_UNDERLINE, arena);
	for (size_t i = screen->first_row; i < end; i++)
		draw_row(y++, view, &grid, view->rows.items[i], i == cursor ? A_REVERSE : A_NORMAL, arena);
	y++;
	for (size_t i = 0; i < notes->count && y < LINES - 1; i++)
		y = draw_paragraph(y, text_printable(arena, notes->items[i]));
}

static void draw_histogram(int y, struct view *view, struct arena *arena)
{
	static const char *const names[] = { "min_t", "p50_t", "p90_t", "p99_t", "p999_t", "max_t" };
	const struct row *row = view->rows.items[view_frame(view)->cursor];
	struct strings figures = { 0 }, lines;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const struct column *column = report_find_column(names[i], arena);

		strings_add(&figures,
			    arena_printf(arena, "%.*s %s", (int)strcspn(column->header, " "), column->header,
					 cell_text(column, row, arena)),
			    arena);
	}
	put_line(y++, A_BOLD | A_UNDERLINE, text_join(arena, &figures, "  "));
	lines = distribution_lines(&row->stats, MAX(LINES - y - 1, 1), COLS, false, arena);
	for (size_t i = 0; i < lines.count; i++)
		put_line(y++, A_NORMAL, lines.items[i]);
}

static void draw_menu(const struct screen *screen, struct arena *arena)
{
	size_t page = MAX(LINES - 3, 1), first = screen->menu_cursor / page * page;

	put_line(1, A_BOLD | A_UNDERLINE, screen->menu_title);
	for (size_t i = first; i < MIN(first + page, screen->menu.count); i++)
		put_line(2 + i - first,
			 i == screen->menu_cursor && screen->mode != MODE_HELP ? A_REVERSE : A_NORMAL,
			 text_printable(arena, screen->menu.items[i]));
}

/* Breaks a line to fit the screen, at spaces where it has any. Each piece keeps the line's indent. */
static void add_broken_line(struct strings *lines, const char *line, struct arena *arena)
{
	const int indent = strspn(line, " "), widest_character = 2;
	const char *at = line + indent;

	do {
		const char *end = end_within(at, MAX(COLS - indent, widest_character));

		if (*end)
			end = memrchr(at, ' ', end - at + 1) ?: end;
		strings_add(lines, arena_printf(arena, "%*s%.*s", indent, "", (int)(end - at), at), arena);
		at = end + strspn(end, " ");
	} while (*at);
}

static void draw_explanation(struct screen *screen, struct arena *arena)
{
	size_t page = MAX(LINES - 3, 1);
	struct strings lines = { 0 };

	for (const char *at = screen->explanation, *end; *at; at = end + !!*end) {
		end = strchrnul(at, '\n');
		add_broken_line(&lines, text_printable(arena, arena_strndup(arena, at, end - at)), arena);
	}
	screen->page_rows = page;
	screen->menu_cursor = MIN(screen->menu_cursor, lines.count - MIN(lines.count, page));
	put_line(1, A_BOLD | A_UNDERLINE, screen->menu_title);
	for (size_t i = 0; i < MIN(page, lines.count); i++)
		put_line(2 + i, A_NORMAL, lines.items[screen->menu_cursor + i]);
}

static const char *footer_text(const struct screen *screen, struct view *view, struct arena *arena)
{
	const char *filter = text_printable(arena, view_frame(view)->filter);

	if (screen->mode == MODE_FILTER)
		return arena_printf(arena, "Filter: %s_", filter);
	if (screen->mode == MODE_COLUMNS)
		return "Space show or hide  < > move  Enter done";
	if (screen->mode == MODE_EXPLAIN)
		return "Up Down scroll  Esc back";
	if (screen->mode != MODE_TABLE)
		return screen->mode == MODE_HELP ? "Any key goes back" : "Enter choose  Esc cancel";
	if (*filter)
		return arena_printf(arena, "Filter: %s (%zu rows)  Esc clears it  ? help", filter,
				    view->rows.count);
	return "Enter drill down  Esc back  x explain  s sort  / filter  p pause  ? help  q quit";
}

void screen_draw(struct screen *screen, struct view *view)
{
	struct arena arena = { 0 };
	int y;

	erase();
	y = draw_header(view, &arena);
	if (screen->mode > MODE_FILTER) {
		move(1, 0);
		clrtobot();
		if (screen->mode == MODE_EXPLAIN)
			draw_explanation(screen, &arena);
		else
			draw_menu(screen, &arena);
	} else if (!view->report) {
		draw_paragraph(y + 1, text_printable(&arena, view->failure.message));
	} else if (view_frame(view)->is_histogram && view->rows.count) {
		draw_histogram(y + 1, view, &arena);
	} else {
		draw_table(y + 1, screen, view, &arena);
	}
	put_line(LINES - 1, A_DIM, footer_text(screen, view, &arena));
	refresh();
	arena_release(&arena);
}
