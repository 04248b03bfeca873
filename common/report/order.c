/* order.c: sorts a report's rows and applies its limit. */
#include <math.h>
#include <stdlib.h>

#include "common/report/internal.h"

/* A row with its first sort key at hand, since most comparisons end there. */
struct ranked {
	struct value first;
	const struct row *row;
};

static int compare_by(const struct sort_key *key, const struct row *a, struct value a_value,
		      const struct row *b, struct value b_value)
{
	const struct column_traits *traits = column_traits(key->column);

	if (traits->compare_exactly && a_value.type != VALUE_ABSENT && b_value.type != VALUE_ABSENT &&
	    fabs(a_value.real - b_value.real) <= 1e-12 * a_value.real)
		return key->descending ? traits->compare_exactly(b, a) : traits->compare_exactly(a, b);
	return value_sort_order(a_value, b_value, key->descending);
}

static int compare_rows(const void *any_a, const void *any_b, void *any_layout)
{
	const struct ranked *a = any_a, *b = any_b;
	const struct layout *layout = any_layout;
	int order = compare_by(&layout->sort.items[0], a->row, a->first, b->row, b->first);

	for (size_t i = 1; !order && i < layout->sort.count; i++) {
		const struct column *column = layout->sort.items[i].column;

		order = compare_by(&layout->sort.items[i], a->row, column->value(a->row, column), b->row,
				   column->value(b->row, column));
	}
	return order;
}

/* Leaves the first `wanted` rows in order. Under a small limit, most rows cost one comparison. */
static void rank(struct report *report, struct ranked *ranked, size_t capacity, size_t wanted)
{
	const struct column *first = report->layout.sort.items[0].column;
	size_t held = 0;
	bool pruned = false;

	for (size_t i = 0; i < report->rows.count; i++) {
		const struct row *row = &report->rows.items[i];

		if (held == capacity) {
			qsort_r(ranked, held, sizeof(*ranked), compare_rows, &report->layout);
			held = wanted;
			pruned = true;
		}
		ranked[held] = (struct ranked){ first->value(row, first), row };
		held += !pruned || compare_rows(&ranked[held], &ranked[wanted - 1], &report->layout) < 0;
	}
	qsort_r(ranked, held, sizeof(*ranked), compare_rows, &report->layout);
}

void report_arrange(struct report *report)
{
	size_t count = report->rows.count, wanted = MIN(report->query.shape.limit ?: count, count);
	size_t capacity = MIN(2 * wanted, count);
	struct ranked *ranked = xcalloc(capacity, sizeof(*ranked));
	struct row *rows = xcalloc(wanted, sizeof(*rows));

	rank(report, ranked, capacity, wanted);
	for (size_t i = 0; i < wanted; i++)
		rows[i] = *ranked[i].row;
	free(ranked);
	free(report->rows.items);
	report->rows.items = rows;
	report->rows.count = report->rows.capacity = wanted;
	report->hidden_rows += count - wanted;
	report->table = (struct table){ report->layout.columns.items, report->layout.columns.count, rows,
					wanted, sizeof(*rows) };
}
