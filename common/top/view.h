/* view.h: what `top` shows and where the user is in it. It knows nothing of terminals. */
#pragma once

#include "common/top/trends.h"

#define VIEW_MAX_DEPTH 12
#define VIEW_MAX_COLUMNS (64 + MEASURE_COUNT)

/* The steps of the drill-down, in order. */
enum view_level { LEVEL_GROUP, LEVEL_HOST, LEVEL_VM, LEVEL_VCPU, LEVEL_REASON, LEVEL_HISTOGRAM };
extern const char *const level_keys[LEVEL_HISTOGRAM];

/* One screen of the drill-down. */
struct frame {
	struct selection selection;
	struct strings group_by;
	bool is_histogram;
	const char *title; /* of the row that led here */
	char filter[64];
	size_t cursor;
	const char *cursor_key; /* of the row that the user moved to: the cursor follows it */
	bool needs_all_rows;	/* the user has gone past the first ones */
};

struct view {
	struct top_source *source;
	struct query base;
	struct frame frames[VIEW_MAX_DEPTH];
	size_t depth; /* the index of the frame on screen */
	/* The columns after the keys, in order. */
	const struct column *measures[VIEW_MAX_COLUMNS];
	size_t measure_count;
	const char *sort_name;
	bool sort_descending;
	bool paused;
	/* The hints that have been added to those. Each is added only once, so the user may hide it. */
	const struct column *hinted[REPORT_MAX_HINTS];
	size_t hinted_count;
	uint64_t now_ns;
	size_t screen_rows; /* how many rows the screen can show at most */
	struct arena arena;

	/* Of the last refresh. */
	struct report *report; /* NULL if it failed */
	struct error failure;
	struct table keys;		 /* the columns that name a row */
	VECTOR(const struct row *) rows; /* those that pass the filter */
	bool has_more_rows;		 /* only the first were fetched */
	struct trends trends;
	size_t trends_first, trends_end; /* the rows that they were fetched for */
	struct top_alerts alerts;
	const char *alerts_failure; /* why they are unknown; or NULL */
	struct arena scratch;
};

void view_init(struct view *view, struct top_source *source, const struct query *query, bool grouping_given);
void view_release(struct view *view);

static inline struct frame *view_frame(struct view *view)
{
	return &view->frames[view->depth];
}

/* The frame's query, with its window as it is now. */
struct query view_query(struct view *view);
/* Asks the source again. A failure is shown, not fatal: the store may be back in a moment. */
void view_refresh(struct view *view);
/* After a change to the frame's filter. */
void view_filter(struct view *view);
/* Makes sure that `trends` covers the rows from `first` up to `end`. */
void view_need_trends(struct view *view, size_t first, size_t end);
/* Whether a firing alert is about this row, or about a part of it. */
bool view_alert_names(struct view *view, const struct row *row);

void view_move(struct view *view, long rows);
void view_drill_down(struct view *view);
/* What `explain` says of the hosts and VMs of the cursor's row, or why it cannot. The caller frees it. */
char *view_explain(struct view *view, unsigned width);
void view_go_back(struct view *view);
void view_group_by(struct view *view, const char *key);
/* By the column's natural direction, or the other way if it sorts by that column already. */
void view_sort_by(struct view *view, const struct column *column);
/* The keys and then the measures; NULL past the end. */
const struct column *view_column(const struct view *view, size_t index);
