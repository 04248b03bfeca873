/* screen.h: draws a view, and the menus over it. */
#pragma once

#include "common/top/view.h"

enum mode {
	MODE_TABLE,
	MODE_FILTER,
	MODE_HELP,
	MODE_SORT,
	MODE_COLUMNS,
	MODE_GROUP,
	MODE_EVENT,
	MODE_EXPLAIN
};

struct screen {
	enum mode mode;
	/* Of a menu: its lines, and which one the cursor is on. */
	const char *menu_title;
	struct strings menu;
	size_t menu_cursor;
	char *explanation; /* in MODE_EXPLAIN, where `menu_cursor` is its first line on screen; else NULL */
	size_t first_row;  /* the table's, on screen */
	int page_rows;
};

void screen_draw(struct screen *screen, struct view *view);
