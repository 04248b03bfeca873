/* row_reader.h: puts the rows of an answer together into summaries. */
#pragma once

#include "aggregator/store/clickhouse/shard.h"

/*
 * Sends the statement, and hands each summary of a selected host to the scan's visitor. The columns are: a
 * number that tells summaries apart in time, host, profile, run, sequence, ROW_SUBJECT, vcpu, ROW_NUMBERS,
 * and those of `parts`, a set of enum row_part. The rows of a summary come together, its heads first, and the
 * 'vm' rows of a VM before its others.
 *
 * If `is_merged`, all rows of a VM come together, and a large summary is visited in pieces. Only the first
 * piece has the time measured and the losses. Rows that make no sense are noted as damage, and left out.
 */
void row_reader_visit(struct shard *shard, unsigned parts, bool is_merged, const struct scan *scan);
/* Tells the store that the host's data over that time is lacking. `host` is as in struct damage. */
void row_reader_note_damage(struct shard *shard, const char *host, struct range range);
/* Reads a value of the column `vm_labels`. The text stays in the answer. */
struct labels row_reader_get_labels(struct reader *in, struct arena *arena);
