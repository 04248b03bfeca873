/* keys.c: the keys of the table, the filter's prompt and the menus. */
#include "common/top/keys.h"

#include <curses.h>
#include <stdlib.h>
#include <string.h>

#define ESCAPE 27
#define ALL_ROWS (1L << 30)

static const char *help[] = {
	"Up Down j k       move; also PgUp, PgDn, Home, End",
	"Enter             drill down: group, host, VM, vCPU, reason, histogram",
	"Esc               clear the filter, or go back",
	"x                 explain what the row's VMs lose time to",
	"s                 sort by any column",
	"< >               sort by the column to the left or right",
	"r                 reverse the order",
	"c                 choose and order the columns",
	"g                 group what is selected by something else",
	"e                 choose the kind of event",
	"i                 hide or show idle exits among the reasons",
	"/                 filter the rows by name",
	"p Space           pause; you can still look around",
	"?                 this help",
	"q                 quit",
	"",
	"A row that a firing alert names is marked with !. A trend is the row's mean",
	"over the window, from its own lowest up to twice that, or to its peak.",
};
static const char *groupings[] = { "ev_name",
				   "class",
				   "vm",
				   "vcpu",
				   "host",
				   "host_group",
				   "label:kernel",
				   "label:cpu",
				   "vm_label:project",
				   "vm_label:pool",
				   "vm_label:namespace" };
#define LOCAL_GROUPINGS 4

static bool is_enter(int key)
{
	return key == '\n' || key == '\r' || key == KEY_ENTER;
}

static bool is_backspace(int key)
{
	return key == KEY_BACKSPACE || key == '\b' || key == 127;
}

/* How many rows a key moves a cursor by. */
static long movement(const struct screen *screen, int key)
{
	const struct {
		int key;
		long rows;
	} moves[] = { { KEY_UP, -1 },
		      { 'k', -1 },
		      { KEY_DOWN, 1 },
		      { 'j', 1 },
		      { KEY_PPAGE, -screen->page_rows },
		      { KEY_NPAGE, screen->page_rows },
		      { KEY_HOME, -ALL_ROWS },
		      { KEY_END, ALL_ROWS } };

	for (size_t i = 0; i < ARRAY_SIZE(moves); i++)
		if (moves[i].key == key)
			return moves[i].rows;
	return 0;
}

static size_t measure_index(const struct view *view, const struct column *column)
{
	size_t i = 0;

	while (i < view->measure_count && view->measures[i] != column)
		i++;
	return i;
}

/* A menu of columns lists the keys (only the menu for sorting), the measures on screen, and the others. */
static const struct column *menu_column(const struct screen *screen, const struct view *view, size_t index)
{
	index += screen->mode == MODE_COLUMNS ? view->keys.column_count : 0;
	if (view_column(view, index))
		return view_column(view, index);
	index -= view->keys.column_count + view->measure_count;
	for (size_t i = 0; i < report_column_count; i++)
		if (report_column_is_measure(&report_columns[i]) &&
		    measure_index(view, &report_columns[i]) == view->measure_count && !index--)
			return &report_columns[i];
	return NULL;
}

static void list_columns(struct screen *screen, struct view *view)
{
	const struct column *column;

	screen->menu = (struct strings){ 0 };
	for (size_t i = 0; (column = menu_column(screen, view, i)); i++) {
		const char *mark = screen->mode == MODE_SORT ? "" : i < view->measure_count ? "[x] " : "[ ] ";

		strings_add(&screen->menu,
			    arena_printf(&view->arena, "%s%-17s %s", mark, column->name, column->help),
			    &view->arena);
	}
}

static void open_menu(struct screen *screen, enum mode mode, const char *title, const char *const *lines,
		      size_t count)
{
	screen->mode = mode;
	screen->menu_title = title;
	screen->menu = (struct strings){ (const char **)lines, count };
	screen->menu_cursor = 0;
}

static void toggle_measure(struct screen *screen, struct view *view)
{
	size_t at = screen->menu_cursor;

	if (at >= view->measure_count) {
		const struct column *column = menu_column(screen, view, at);

		screen->menu_cursor = view->measure_count;
		view->measures[view->measure_count++] = column;
		/* A report holds only what its columns ask for. */
		view_refresh(view);
	} else {
		memmove(&view->measures[at], &view->measures[at + 1],
			(--view->measure_count - at) * sizeof(*view->measures));
	}
}

static void move_measure(struct screen *screen, struct view *view, int by)
{
	size_t from = screen->menu_cursor, to = from + by;
	const struct column *column;

	if (from >= view->measure_count || to >= view->measure_count)
		return;
	column = view->measures[from];
	view->measures[from] = view->measures[to];
	view->measures[to] = column;
	screen->menu_cursor = to;
}

static void choose(struct screen *screen, struct view *view)
{
	if (screen->mode == MODE_SORT) {
		view_sort_by(view, menu_column(screen, view, screen->menu_cursor));
	} else if (screen->mode == MODE_GROUP) {
		view_group_by(view, groupings[screen->menu_cursor]);
	} else if (screen->mode == MODE_EVENT) {
		/* Goes back past any chosen reason, as the new kind of event has no such reason. */
		while (view->depth && selection_narrows(&view_frame(view)->selection, SELECT_REASONS))
			view->depth--;
		for (size_t i = 0; i <= view->depth; i++)
			view->frames[i].selection.event = screen->menu_cursor;
		view_refresh(view);
	}
}

static void press_in_menu(struct screen *screen, struct view *view, int key)
{
	long moved = (long)screen->menu_cursor + movement(screen, key);

	screen->menu_cursor = MAX(0, MIN(moved, (long)screen->menu.count - 1));
	if (screen->mode == MODE_COLUMNS && (key == ' ' || key == '<' || key == '>')) {
		if (key == ' ')
			toggle_measure(screen, view);
		else
			move_measure(screen, view, key == '<' ? -1 : 1);
		list_columns(screen, view);
	}
	if (is_enter(key))
		choose(screen, view);
	if (is_enter(key) || key == ESCAPE || key == 'q' || screen->mode == MODE_HELP)
		screen->mode = MODE_TABLE;
}

/* Drawing keeps the first line within the text, since only it knows how the lines break. */
static void press_in_explanation(struct screen *screen, int key)
{
	screen->menu_cursor = MAX(0, (long)screen->menu_cursor + movement(screen, key));
	if (is_enter(key) || is_backspace(key) || key == ESCAPE || key == KEY_LEFT || key == 'q' ||
	    key == 'x') {
		free(screen->explanation);
		screen->explanation = NULL;
		screen->mode = MODE_TABLE;
	}
}

static void press_in_filter(struct screen *screen, struct view *view, int key)
{
	struct frame *frame = view_frame(view);
	size_t length = strlen(frame->filter);

	if (key == ESCAPE)
		length = 0;
	else if (is_backspace(key))
		while (length && (frame->filter[--length] & 0xc0) == 0x80)
			;
	else if (key >= ' ' && key < 256 && length + 1 < sizeof(frame->filter))
		frame->filter[length++] = key;
	frame->filter[length] = '\0';
	if (key == ESCAPE || is_enter(key))
		screen->mode = MODE_TABLE;
	view_filter(view);
}

static void sort_by_neighbour(struct view *view, int by)
{
	size_t at = 0;

	while (view_column(view, at) && strcmp(view_column(view, at)->name, view->sort_name))
		at++;
	if (view_column(view, at + by))
		view_sort_by(view, view_column(view, at + by));
}

static void press_in_table(struct screen *screen, struct view *view, int key)
{
	switch (is_enter(key) ? KEY_RIGHT : is_backspace(key) ? ESCAPE : key) {
	case KEY_RIGHT:
		view_drill_down(view);
		break;
	case KEY_LEFT:
	case ESCAPE:
		view_go_back(view);
		break;
	case '<':
	case '>':
		sort_by_neighbour(view, key == '<' ? -1 : 1);
		break;
	case 'r':
		view_sort_by(view, report_find_column(view->sort_name, &view->arena));
		break;
	case 's':
	case 'c':
		open_menu(screen, key == 's' ? MODE_SORT : MODE_COLUMNS, key == 's' ? "Sort by" : "Columns",
			  NULL, 0);
		list_columns(screen, view);
		break;
	case 'g':
		open_menu(screen, MODE_GROUP, "Group by", groupings,
			  view->base.local ? LOCAL_GROUPINGS : ARRAY_SIZE(groupings));
		break;
	case 'e':
		if (view->source->has_all_events)
			open_menu(screen, MODE_EVENT, "Kind of event", event_names, EVENT_KIND_COUNT);
		break;
	case 'x':
		open_menu(screen, MODE_EXPLAIN, "Explanation", NULL, 0);
		screen->explanation = view_explain(view, COLS);
		break;
	case 'i':
		view_frame(view)->selection.no_idle ^= true;
		view_refresh(view);
		break;
	case '/':
		screen->mode = MODE_FILTER;
		break;
	case 'p':
	case ' ':
		view->paused ^= true;
		break;
	case '?':
	case 'h':
		open_menu(screen, MODE_HELP, "Keys", help, ARRAY_SIZE(help));
		break;
	default:
		if (movement(screen, key) && !view_frame(view)->is_histogram)
			view_move(view, movement(screen, key));
	}
}

bool keys_press(struct screen *screen, struct view *view, int key)
{
	if (key == KEY_RESIZE)
		return true;
	if (screen->mode == MODE_TABLE && key == 'q')
		return false;
	if (screen->mode == MODE_TABLE)
		press_in_table(screen, view, key);
	else if (screen->mode == MODE_FILTER)
		press_in_filter(screen, view, key);
	else if (screen->mode == MODE_EXPLAIN)
		press_in_explanation(screen, key);
	else
		press_in_menu(screen, view, key);
	return true;
}
