/* api.h: the read-only API, which takes the command line's options as parameters. */
#pragma once

#include "aggregator/http/readers.h"
#include "aggregator/http/reply.h"

/* `value` is NULL where there was no "=". Both are UTF-8. */
struct parameter {
	const char *name, *value;
};

struct api_request {
	const char *name; /* the path after API_PREFIX */
	const struct parameter *parameters;
	size_t parameter_count;
	struct readers *readers;
	uint64_t deadline_ns; /* CLOCK_MONOTONIC */
	size_t max_rows;
	const char *store_options; /* the server's */
};

/* -ENOSYS if there is no such name. */
int api_answer(const struct api_request *request, struct reply *reply, struct error *err);
