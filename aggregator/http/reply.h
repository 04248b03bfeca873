/* reply.h: collects the body of an HTTP response, up to a limit, and sends it. */
#pragma once

#include <stdio.h>

#include "aggregator/http/mhd.h"

#define TYPE_TEXT "text/plain; charset=utf-8"
#define TYPE_JSON "application/json"

struct reply {
	FILE *out;
	FILE *aside; /* what the command would say on standard error */
	char aside_text[8192];
	const char *type;
	unsigned status;
	int exit_status; /* of the command that the request stands for, or -1 */
	bool is_last;	 /* the connection is closed after it */
	size_t max_bytes;
	const char *size_remedy; /* for an answer that is larger */
	VECTOR(char) body;
	bool overflowed;
	bool crowded_out; /* by other answers */
};

/* Starts a "200 OK". The reply must stay in place until reply_send. */
void reply_start(struct reply *reply);
/* Replaces whatever was written with {"error": message}. */
void reply_fail(struct reply *reply, unsigned status, const char *message);
/* Also frees what the reply holds. */
enum MHD_Result reply_send(struct reply *reply, struct MHD_Connection *connection);
