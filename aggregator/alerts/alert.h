/* alert.h: an alert as it is stored, listed and sent. */
#pragma once

#include "aggregator/alerts/places.h"
#include "common/base/arena_list.h"

/* The one kind that no rule sets up: see engine/store_alert.h. */
#define ALERT_KIND_STORE "store"

/* A plain value that borrows its text. What does not apply is zeroed, which for a figure means absent. */
struct alert {
	const char *id;	  /* follows from the rule, the scope and the start, so all aggregators agree on it */
	const char *kind; /* the name of a struct alert_kind, or ALERT_KIND_STORE */
	const char *rule, *severity;
	/* When the trouble began, when the alert fired, and when it ended: 0 while it fires. */
	uint64_t onset_ns, start_ns, end_ns;
	uint64_t grown_ns;   /* when a place last joined it, after it had fired; or 0 */
	const char *outcome; /* why it ended: "recovered", "left", "widened", "accepted" or "withdrawn" */

	/* The scope. Each is NULL where the trouble is wider than one of them. */
	const char *host_group, *host, *vm, *vm_id, *ev_name;
	const char *event;
	uint64_t hosts;	      /* how many are affected */
	struct places places; /* at least one, in the order in which they first joined */

	/* The figures are those of the last step that was bad. Of `latency` and `overhead`: */
	struct value ratio, mean_before_ns, mean_now_ns;
	struct value excess_ns; /* of exit time in each second, summed over its hosts */
	struct value percent_runq;
	/* Of `limit`. `overhead` has a column and a value too, and `lossy` a value. */
	const char *column, *limit; /* "p99_t", "p99_t > 2ms" */
	struct value value;

	const char *summary;	 /* one line */
	const char *description; /* sentences */
	const char *command;	 /* shows the trouble; it names no store until alert_for_store */
	const char *query;	 /* the same selection as a URL's query, which the web page takes */

	/* The leading cause, as `explain` names it. */
	const char *cause, *culprit;

	/* These are stored, and not shown. An alert of 0.1.0 has none of them. */
	const char *cause_text; /* the cause in words */
	uint64_t last_bad_ns;	/* the end of its last bad step */
	uint64_t explained_ns;	/* the end of the step in which its cause was last looked for */
};

/*
 * Every field but `places`, for copying, storing and printing. Stores and users' programs know the names:
 * never change one. The table for people has the fields with a header, which come first.
 */
/* clang-format off */
#define ALERT_SHOWN_FIELDS(TEXT, TIME, COUNT, REAL)                                                     \
	TEXT(id, "ID") TEXT(kind, "Kind") TIME("start", start_ns, "Start") TIME("end", end_ns, "End")   \
	TEXT(outcome, "Outcome") TEXT(host_group, "Group") TEXT(host, "Host") TEXT(vm, "VM")            \
	TEXT(ev_name, "Event name") REAL("ratio", ratio, "Ratio", UNIT_AMOUNT)                          \
	TEXT(rule, NULL) TEXT(severity, NULL) TIME("onset", onset_ns, NULL)                             \
	TEXT(vm_id, NULL) TEXT(event, NULL) COUNT(hosts)                                                \
	REAL("mean_before_t", mean_before_ns, NULL, UNIT_DURATION)                                      \
	REAL("mean_now_t", mean_now_ns, NULL, UNIT_DURATION)                                            \
	REAL("excess_t", excess_ns, NULL, UNIT_DURATION)                                                \
	REAL("percent_runq", percent_runq, NULL, UNIT_PERCENT)                                          \
	TEXT(column, NULL) TEXT(limit, NULL) REAL("value", value, NULL, UNIT_AMOUNT)                    \
	TEXT(summary, NULL) TEXT(description, NULL) TEXT(command, NULL) TEXT(query, NULL)               \
	TEXT(cause, NULL) TEXT(culprit, NULL) TIME("grown", grown_ns, NULL)
#define ALERT_FIELDS(TEXT, TIME, COUNT, REAL)                                                           \
	ALERT_SHOWN_FIELDS(TEXT, TIME, COUNT, REAL) TEXT(cause_text, NULL)                              \
	TIME("last_bad", last_bad_ns, NULL) TIME("explained", explained_ns, NULL)
/* clang-format on */

struct alerts {
	struct alert *items;
	size_t count;
};

/* Copies the struct, and borrows its text. */
void alerts_add(struct alerts *list, const struct alert *alert, struct arena *arena);
/* Firing ones first, and then the newest. */
void alerts_sort(struct alerts *list);
struct alert *alerts_find(const struct alerts *list, const char *id);
struct alert alert_copy(const struct alert *alert, struct arena *arena);
/* The alert as it is shown, with a command that ends in the options by which its reader finds the store. */
struct alert alert_for_store(const struct alert *alert, const char *store_words, struct arena *arena);
/* A VM of the alert for people, with the name that its owner gave it: "web-7 (instance-0000a3f1)". */
const char *alert_vm_name(const struct alert *alert, const char *host, const char *vm, const char *vm_id,
			  struct arena *arena);

static inline bool alert_is_of_store(const struct alert *alert)
{
	return !strcmp(alert->kind, ALERT_KIND_STORE);
}

/* When it last had news: it fired, grew or ended. */
static inline uint64_t alert_news_ns(const struct alert *alert)
{
	return alert->end_ns ?: alert->grown_ns ?: alert->start_ns;
}

/* For an alert that is ended from outside its check, and so not at the end of a step. */
void alert_end(struct alert *alert, const char *outcome, uint64_t now_ns);
