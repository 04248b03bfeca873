/*
 * schema.h: the tables of one server. Each function does nothing where its work is done already, so it may be
 * repeated after a crash, or run by several aggregators. `replica` is the server's number within its shard.
 */
#pragma once

#include "aggregator/store/clickhouse/shard.h"

void schema_create_database(struct shard *shard);
/* Makes the tables that every format has, with the columns of the current one. */
void schema_create_tables(struct shard *shard, size_t replica, bool is_replicated);
/* The table is replicated if `data` is. */
void schema_create_slow_samples(struct shard *shard, size_t replica);
/* Gives `data` or `all_data` the columns of format 2. Only metadata changes: no row is read or written. */
void schema_add_format_2_columns(struct shard *shard, const char *table);
/* The same for `hosts` or `all_hosts`. */
void schema_add_lossy_column(struct shard *shard, const char *table);
/* Has the tables sync merged parts to disk, where the release can. */
void schema_sync_merges(struct shard *shard);
