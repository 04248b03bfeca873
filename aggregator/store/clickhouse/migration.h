/*
 * migration.h: brings every server of a store to the current format. A store yet to be made has format 0.
 *
 * A migration is an ordered list of steps, each of which is done on all servers before the next begins. Every
 * step can be repeated, and the stamps come last. So one that is cut short leaves a store that reads as
 * before, and is finished by the next command that writes.
 */
#pragma once

#include "aggregator/store/clickhouse/cluster.h"

struct migration {
	unsigned from_format;
	const struct server_address *servers; /* by shard and then replica */
	size_t server_count;
	const char *entry_url; /* of the server whose stamp was read */
};

int migration_run(struct cluster *cluster, const struct migration *migration, struct error *err);
