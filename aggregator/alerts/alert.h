/* alert.h: an alert as it is stored, listed and sent. */
#pragma once

#include "common/base/times.h"
#include "common/table/table.h"

/* A plain value that borrows its text. What does not apply is NULL, or 0. */
struct alert {
	const char *id;	  /* follows from the rule, the scope and the start, so all aggregators agree on it */
	const char *kind; /* "latency", "limit", "silent" or "lossy" */
	const char *rule, *severity;
	/* When the trouble began, when the alert fired, and when it ended: 0 while it fires. */
	uint64_t onset_ns, start_ns, end_ns;
	const char *outcome; /* why it ended: "recovered", "left", "widened", "accepted" or "withdrawn" */

	/* The scope. Each is NULL where the trouble is wider than one of them. */
	const char *host_group, *host, *vm, *vm_id, *ev_name;
	const char *event;
	uint64_t hosts; /* how many are affected */

	/* The figures are those of the last step that was bad. latency: */
	double ratio, mean_before_ns, mean_now_ns;
	double excess_ns; /* a second, over all its hosts */
	double percent_runq;
	/* limit: */
	const char *column, *limit; /* "p99_t", "p99_t > 2ms" */
	double value;

	const char *summary;	 /* one line */
	const char *description; /* sentences */
	const char *command;	 /* that shows it */
	const char *query;	 /* the same selection as a URL's query, which the web page takes */
};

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

/* JSON ({"alerts": [...]}) and CSV have every field. The table has a few, and what fires is told in full. */
void alerts_print(FILE *out, const struct alerts *list, const struct output *output);
/* One alert as a JSON object. */
void alert_print_json(FILE *out, const struct alert *alert);
/* Appends those of a document that alerts_print wrote as JSON. */
int alerts_parse(const char *json, size_t size_bytes, struct arena *arena, struct alerts *list,
		 struct error *err);
