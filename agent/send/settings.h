/* settings.h: who an agent is and where it sends, worked out from its options and its key file. */
#pragma once

#include "agent/send/sender.h"
#include "common/wire/address.h"
#include "common/wire/keyfile.h"

struct send_settings {
	const struct address *addresses;
	size_t address_count;
	const struct agent_key *key; /* NULL if no address needs one */
	const char *key_path;
	const char *host, *host_group;
	struct labels labels;
	const char *state_dir;
	uint64_t spool_bytes, reply_timeout_ns;
	bool ephemeral;
};

/* All of `settings` lives in `arena`. */
int send_settings_load(struct send_settings *settings, const struct sender_config *config,
		       struct arena *arena, struct error *err);
