/* state.h: a live agent's own folder, and the little that it remembers there from one run to the next. */
#pragma once

#include "common/base/error.h"

#define STORE_ID_BYTES 128
#define SPOOL_SUFFIX ".summary"

enum last_run { LAST_RUN_NONE, LAST_RUN_ENDED, LAST_RUN_KILLED };

struct agent_state {
	char *path;		       /* of the folder */
	int dir_fd;		       /* holds the lock; -1 if there is no folder */
	char store_id[STORE_ID_BYTES]; /* the store that it sends to, or "" */
	char key_id[STORE_ID_BYTES];   /* with this key */
	uint64_t dropped_quanta;
	enum last_run last_run;
};

#define AGENT_STATE_NONE ((struct agent_state){ .dir_fd = -1 })

/* Makes and locks the folder of `host`. On a full disk it says so and goes on without one. */
int agent_state_open(struct agent_state *state, const char *state_dir, const char *host, struct error *err);
/* Whether folders could be made in `state_dir`, which need not exist yet. */
int agent_state_probe(const char *state_dir, struct error *err);
/* False if it could not be written. */
bool agent_state_save(const struct agent_state *state);
void agent_state_close(struct agent_state *state);
