/* error.h: why something failed and what to do about it, carried up to the one place that prints it. */
#pragma once

#include <errno.h>

#include "common/base/util.h"

/* An errno of our own, for wrong usage. It becomes exit status 2, or HTTP status 400. */
#define EUSAGE 4000

struct error {
	char message[1024];
};

void error_format(struct error *err, const char *format, ...) PRINTF(2);
void error_prepend(struct error *err, const char *format, ...) PRINTF(2);

/*
 * Both yield `code`, so that one statement explains and fails. The code is read first, so it may be
 * -errno, and "%m" works. error_wrap puts context before the message that is there: "agg.conf:3: ".
 */
#define error_set(err, code, ...) ERROR_YIELD(code, error_format(err, __VA_ARGS__))
#define error_wrap(err, code, ...) ERROR_YIELD(code, error_prepend(err, __VA_ARGS__))
#define ERROR_YIELD(code, call)                       \
	({                                            \
		int error_code_ = (code);             \
		call;                                 \
		error_code_ < 0 ? error_code_ : -EIO; \
	})
