/* row_reader.h: puts the rows of an answer together into summaries. */
#pragma once

#include "aggregator/store/clickhouse/shard.h"

/*
 * Hands each summary of a selected host to the scan's visitor. The columns are: a number that tells summaries
 * apart in time, host, profile, run, sequence, ROW_SUBJECT, vcpu, ROW_NUMBERS, and those of `parts`, a set of
 * enum row_part. The rows of a summary come together: its head, then its VMs, and then the others.
 */
void row_reader_visit(struct shard *shard, struct reader rows, unsigned parts, const struct scan *scan);
/* Reads a value of the column `vm_labels`. The text stays in the answer. */
struct labels row_reader_get_labels(struct reader *in, struct arena *arena);
