/* hints.c: the columns that join the default ones for people, where the data can fill them. */
#include "common/report/internal.h"

size_t report_hints(const struct report *report, const struct column *columns[REPORT_MAX_HINTS])
{
	bool has_parts = false, has_stops = false;
	struct working_time all = { 0 };
	const char *names[REPORT_MAX_HINTS];
	size_t name_count = 0, count = 0;

	if (!report->query.wants_hints || !report->layout.default_columns)
		return 0;
	for (const struct row *row = report->rows.items; row < report->rows.items + report->rows.count;
	     row++) {
		const struct working_time *time = row->scope->exposure.working;

		has_parts |= row->extras && row->extras->cells.measured & MEASURES_OF_PARTS;
		if (time && report->layout.hints_at_working_time) {
			working_time_merge(&all, time);
			has_stops |= time->stopped_ns > 0;
		}
	}
	if (working_time_basis(&all) == OVERHEAD_WITH_PARTS)
		names[name_count++] = "percent_overhead";
	if (has_stops)
		names[name_count++] = "percent_stopped";
	if (has_parts && !report->layout.shows_shares)
		names[name_count++] = "mostly";
	for (size_t i = 0; i < name_count; i++) {
		const struct column *column = column_find(report_columns, report_column_count, names[i]);
		bool is_shown = false;

		for (size_t shown = 0; shown < report->table.column_count; shown++)
			is_shown |= report->table.columns[shown] == column;
		if (!is_shown)
			columns[count++] = column;
	}
	return count;
}
